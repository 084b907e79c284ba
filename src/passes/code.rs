//! The programs of an instrumented build: their prints, and the variables that their tests get.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{MAIN_SEPARATOR, Path};
use std::sync::Arc;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use super::proofs::{Proof, Witness};
use crate::error::Result;
use crate::llvm::code::PathPrefixes;
use crate::model::{Part, Prints, digest};
use crate::platform;
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::paths::canonical;
use crate::toolchain::{linker, secret};

/// How the names of those variables start which say where and how a run takes place, and nothing about the
/// workspace.
const INCIDENTAL: [&str; 9] = [
    "CARGO",
    "RUSTUP_",
    "RUST_RECURSION_COUNT",
    "NEXTEST",
    "__NEXTEST",
    "LLVM_",
    "COVREL_",
    "SSL_CERT_",
    "LD_LIBRARY_PATH",
];

/// What cargo and nextest set, beside the paths of programs, from the manifest and its own directories.
/// <https://doc.rust-lang.org/cargo/reference/environment-variables.html#environment-variables-cargo-sets-for-crates>
const PUBLIC: [&str; 21] = [
    "CARGO",
    "CARGO_MANIFEST_DIR",
    "CARGO_MANIFEST_PATH",
    "CARGO_PKG_AUTHORS",
    "CARGO_PKG_DESCRIPTION",
    "CARGO_PKG_HOMEPAGE",
    "CARGO_PKG_LICENSE",
    "CARGO_PKG_LICENSE_FILE",
    "CARGO_PKG_NAME",
    "CARGO_PKG_README",
    "CARGO_PKG_REPOSITORY",
    "CARGO_PKG_RUST_VERSION",
    "CARGO_PKG_VERSION",
    "CARGO_PKG_VERSION_MAJOR",
    "CARGO_PKG_VERSION_MINOR",
    "CARGO_PKG_VERSION_PATCH",
    "CARGO_PKG_VERSION_PRE",
    "CARGO_TARGET_TMPDIR",
    "LD_LIBRARY_PATH",
    "NEXTEST_PROFILE",
    "OUT_DIR",
];

/// Whether cargo decides the variable's value, so that it holds no secret and needs no key.
pub fn is_public(variable: &str) -> bool {
    PUBLIC.contains(&variable)
        || ["CARGO_BIN_EXE_", "NEXTEST_BIN_EXE_"].iter().any(|start| variable.starts_with(start))
}

/// The variables that a binary's tests get from cargo and nextest, in the place of the user's.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Overrides(BTreeMap<String, u64>);

impl Overrides {
    /// `variables` is the whole environment in which nextest listed the binary's tests.
    pub fn new(variables: &BTreeMap<String, String>, roots: &PathPrefixes) -> Self {
        let is_users = |name: &str, value: &str| {
            !name.starts_with("CARGO_PKG_") && std::env::var(name).is_ok_and(|ours| ours == value)
        };
        let overrides = variables.iter().filter(|(name, value)| !is_users(name, value));
        let digests = overrides.map(|(name, value)| {
            let assignment = [name.as_bytes(), &roots.strip(value.as_bytes())].join(&b'=');
            (name.clone(), digest(assignment))
        });
        Self(digests.collect())
    }

    /// Whether none comes from `[env]` or from a build script.
    pub fn are_public(&self) -> bool {
        self.significant().all(|(name, _)| is_public(name))
    }

    /// The variables that count for a test which lists its environment.
    fn significant(&self) -> impl Iterator<Item = (&str, u64)> {
        let is_significant = |name: &str| {
            name.starts_with("CARGO_PKG_")
                || name != "PATH" && !INCIDENTAL.iter().any(|start| name.starts_with(start))
        };
        let all = self.0.iter().map(|(name, digest)| (name.as_str(), *digest));
        all.filter(move |(name, _)| is_significant(name))
    }
}

/// The user's target runner for each platform.
#[derive(Debug)]
pub struct Runners(pub Vec<(String, Vec<String>)>);

impl Runners {
    pub fn of(config: &CargoConfig, triples: &[String]) -> Result<Self> {
        let runners = triples.iter().map(|triple| Ok((triple.clone(), config.runner(triple)?)));
        runners.collect::<Result<_>>().map(Self)
    }

    /// The digest is the same wherever the workspace's `root` is.
    pub fn digest(&self, root: &Utf8Path) -> u64 {
        digest(format!("{:?}", self.0).replace(root.as_str(), ""))
    }
}

/// A test binary that is not there, but whose code is known to be as a witness has it.
pub struct Proved {
    pub proof: Proof,
    pub witness: Arc<Witness>,
}

/// The programs of one build. A test binary goes by its id, and any other program by its path in the build's directory.
pub struct Programs {
    pub directory: Utf8PathBuf,
    tests: BTreeMap<String, Utf8PathBuf>,
    prints: BTreeMap<String, Option<Arc<Prints>>>,
    /// For each test binary.
    pub overrides: BTreeMap<String, Overrides>,
    /// See [`Runners::digest`].
    pub runners: u64,
    /// The test binaries that are not built, by their ids.
    pub proved: BTreeMap<String, Proved>,
    /// If only some were built, their names. Any other is missing, or is left from an earlier build.
    built: Option<BTreeSet<String>>,
    /// Whether all that tests can use in the build's directory is up to date, test binaries apart.
    pub has_all_outputs: bool,
}

impl Programs {
    pub fn new(directory: &Utf8Path, tests: BTreeMap<String, Utf8PathBuf>) -> Self {
        Self {
            directory: canonical(directory),
            tests,
            prints: BTreeMap::new(),
            overrides: BTreeMap::new(),
            runners: 0,
            proved: BTreeMap::new(),
            built: None,
            has_all_outputs: true,
        }
    }

    /// For a build that has made only these `programs`.
    pub fn set_partial(
        &mut self,
        proved: BTreeMap<String, Proved>,
        programs: impl IntoIterator<Item = Utf8PathBuf>,
    ) {
        let names = programs.into_iter().filter_map(|path| self.name_of(canonical(&path).as_ref()));
        self.built = Some(names.collect());
        self.proved = proved;
        self.has_all_outputs = false;
    }

    /// Whether this build tells what a program's code is, or that there is no such program.
    pub fn knows(&self, name: &str) -> bool {
        // Only the names of test binaries have no folder.
        let is_test_binary = name.contains("::") || !name.contains('/');
        self.built.as_ref().is_none_or(|built| built.contains(name))
            || self.has_all_outputs && !is_test_binary
    }

    /// `None` if the file is not in the build's directory.
    pub fn name_of(&self, file: &Path) -> Option<String> {
        let within = file.strip_prefix(&self.directory).ok()?;
        let test = self
            .tests
            .iter()
            .find(|(_, path)| path.as_std_path().ends_with(within) && path.is_file());
        test.map(|(id, _)| id.clone())
            .or_else(|| Some(within.to_str()?.replace(MAIN_SEPARATOR, "/")))
    }

    pub fn path_of(&self, name: &str) -> Utf8PathBuf {
        self.tests.get(name).cloned().unwrap_or_else(|| self.directory.join(name))
    }

    /// While this is the same, the program has not been built again, and its prints need not be read.
    pub fn version(&self, name: &str) -> u64 {
        let file = platform::file_version(self.path_of(name).as_ref());
        // With another key, sealed facts come out otherwise.
        secret::key().seal(name, digest(format!("{file:?} {}", self.runners)))
    }

    /// `None` for what was not linked through us.
    pub fn prints(&mut self, name: &str) -> Option<&Arc<Prints>> {
        if !self.prints.contains_key(name) {
            let prints = linker::prints(self.path_of(name).as_ref());
            self.prints.insert(name.to_owned(), prints.map(Arc::new));
        }
        self.prints[name].as_ref()
    }

    /// For programs that were built elsewhere.
    pub fn set_prints(&mut self, prints: BTreeMap<String, Prints>) {
        self.prints.extend(prints.into_iter().map(|(name, prints)| (name, Some(Arc::new(prints)))));
    }

    /// The names of the programs whose prints have been read.
    pub fn known(&self) -> impl Iterator<Item = &str> {
        self.prints.iter().filter(|(_, prints)| prints.is_some()).map(|(name, _)| name.as_str())
    }

    /// `None` if the program has no such part.
    pub fn digest(&mut self, name: &str, part: &Part) -> Option<u64> {
        let runners = self.runners;
        match part {
            Part::Variable(Some(variable)) => self.overrides.get(name)?.0.get(variable).copied(),
            Part::Variable(None) => {
                let digests = self.overrides.get(name)?.significant().map(|(_, digest)| digest);
                Some(digests.fold(0, u64::wrapping_add))
            }
            _ => self.prints(name)?.digest_of(part, runners),
        }
    }
}
