//! The programs of an instrumented build: their prints, and the variables that their tests get.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use camino::{Utf8Path, Utf8PathBuf};

use super::linker;
use super::paths::canonical;
use super::shim::Listing;
use crate::llvm::code::Roots;
use crate::model::{Part, Prints, digest};

/// Variables that say where and how a run takes place, and nothing of the workspace.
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

/// A test binary goes by its id, and any other program by its path in the build's directory.
pub struct Programs {
    pub directory: Utf8PathBuf,
    tests: BTreeMap<String, Utf8PathBuf>,
    prints: BTreeMap<String, Option<Arc<Prints>>>,
    /// For each test binary, the digest of each variable, and under `None` of all that cargo sets.
    variables: BTreeMap<String, BTreeMap<Option<String>, u64>>,
    /// Where nextest has the loader look for shared libraries.
    pub library_paths: Vec<PathBuf>,
    /// A digest of the user's target runners.
    pub runners: u64,
}

impl Programs {
    pub fn new(directory: &Utf8Path, tests: BTreeMap<String, Utf8PathBuf>) -> Self {
        let (prints, variables, library_paths) = Default::default();
        Self {
            directory: canonical(directory),
            tests,
            prints,
            variables,
            library_paths,
            runners: 0,
        }
    }

    /// Takes the variables from the calls by which nextest listed the tests.
    pub fn learn_variables(&mut self, listings: Vec<Listing>, roots: &Roots) {
        for Listing { words, variables } in listings {
            let binary = self.tests.iter().find(|(_, path)| words.iter().any(|word| word == *path));
            let Some((id, _)) = binary else { continue };
            let searched =
                variables.get("LD_LIBRARY_PATH").into_iter().flat_map(std::env::split_paths);
            self.library_paths.extend(searched.filter(|path| path.starts_with(&self.directory)));
            let is_cargos = |name: &str, value: &str| {
                name.starts_with("CARGO_PKG_")
                    || !INCIDENTAL.iter().any(|own| name.starts_with(own))
                        && name != "PATH"
                        && std::env::var(name).ok().as_deref() != Some(value)
            };
            let (mut states, mut all) = (BTreeMap::new(), 0u64);
            for (name, value) in variables {
                let state = digest([name.as_bytes(), &roots.strip(value.as_bytes())].join(&b'='));
                all = all.wrapping_add(if is_cargos(&name, &value) { state } else { 0 });
                states.insert(Some(name), state);
            }
            states.insert(None, all);
            self.variables.insert(id.clone(), states);
        }
        self.library_paths.sort();
        self.library_paths.dedup();
    }

    /// `None` if the file is not in the build's directory.
    pub fn name_of(&self, file: &Path) -> Option<String> {
        let within = file.strip_prefix(&self.directory).ok()?;
        let test = self
            .tests
            .iter()
            .find(|(_, path)| path.as_std_path().ends_with(within) && path.is_file());
        test.map(|(id, _)| id.clone()).or_else(|| Some(within.to_str()?.to_owned()))
    }

    pub fn path_of(&self, name: &str) -> Utf8PathBuf {
        self.tests.get(name).cloned().unwrap_or_else(|| self.directory.join(name))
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
        self.prints.extend(prints.into_iter().map(|(name, own)| (name, Some(Arc::new(own)))));
    }

    /// The names of those that have been asked for, and have prints.
    pub fn known(&self) -> impl Iterator<Item = &str> {
        self.prints.iter().filter(|(_, prints)| prints.is_some()).map(|(name, _)| name.as_str())
    }

    /// `None` if the program has no such part.
    pub fn state(&mut self, name: &str, part: &Part) -> Option<u64> {
        let runners = self.runners;
        match part {
            Part::Variable(variable) => self.variables.get(name)?.get(variable).copied(),
            Part::Function(function) => Some(self.prints(name)?.functions.get(function)?.digest),
            Part::Test(test) => Some(self.prints(name)?.tests.get(test)?.digest),
            Part::Startup => Some(self.prints(name)?.startup.digest ^ runners),
            Part::Whole => Some(self.prints(name)?.whole ^ runners),
        }
    }
}
