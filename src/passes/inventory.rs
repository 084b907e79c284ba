//! What a command leaves behind of an instrumented build, so that later ones need not build.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8Path;
use serde::{Deserialize, Serialize};

use super::fact::State;
use super::spectra::Layout;
use crate::model::{Moves, Origin, RunId, SourceTree, Suite};

/// A build's tests, entities and source. The spectra are in the log, where each test's
/// [`Measured`](crate::model::Measured) points.
pub struct Inventory {
    pub origin: Origin,
    pub suite: Suite,
    /// It is [sealed](SourceTree::seal).
    pub source: SourceTree,
    pub layout: Layout,
    pub stamp: BuildStamp,
    pub checks: Checks,
}

/// By the id of the test binary.
pub type Checks = BTreeMap<String, Check>;

/// How those facts of one log came out that it takes a build to check.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// The runs whose facts were checked.
    pub runs: BTreeSet<RunId>,
    /// The [fingerprints](super::fact::fingerprint) of those that did not hold.
    pub broken: BTreeSet<u64>,
    /// The [version](super::code::Programs::version) of each program that the facts are about.
    pub programs: BTreeMap<String, u64>,
}

/// What a build came from. While all that is the same, it need not be repeated.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BuildStamp {
    /// The files and directories that it read, beside Rust source and manifests.
    pub files: BTreeSet<String>,
    /// With their states, those of which the source tells too little: what macros read without telling
    /// cargo, the folders that build scripts name, and what harnesses read to list their tests.
    pub untold: BTreeMap<String, State>,
    /// The variables that the compiler, the build scripts and the harnesses read, and those of `[env]`.
    pub variables: BTreeMap<String, State>,
    /// Of cargo's configuration, wherever that comes from.
    pub configuration: Option<State>,
    /// Whether a variable or an untracked file can be compiled in. The fingerprints of the code would
    /// then confirm a guess at it, so they are sealed.
    pub has_private_input: bool,
    /// False if a file was written while the build ran, or some of its input is not known.
    pub is_settled: bool,
    /// Whether it has [skipped](crate::toolchain::skipping) test binaries. The collection then lacks
    /// the entities of edited files that only those have.
    pub has_skipped_binaries: bool,
    /// If the source was just as git has it there.
    pub commit: Option<String>,
}

impl BuildStamp {
    /// Whether adding, changing or removing this file can change the build.
    pub fn depends_on(&self, path: &str) -> bool {
        self.names(path)
            || Utf8Path::new(path).ancestors().any(|above| self.files.contains(above.as_str()))
    }

    /// Whether one of the variables or of the files that it has so far is private.
    pub fn reads_private_input(&self, source: &SourceTree) -> bool {
        let mut states = self.variables.values().chain(self.untold.values());
        let mut files = self.files.iter().filter(|path| source.hashes.contains_key(*path));
        states.any(|state| matches!(state, State::Sealed(_)))
            || files.any(|path| source.is_private(path))
    }

    /// Whether the file is an input itself, not through its directory.
    pub fn names(&self, path: &str) -> bool {
        [".rs", "Cargo.toml", "Cargo.lock"].iter().any(|end| path.ends_with(end))
            || self.files.contains(path)
            || self.untold.contains_key(path)
    }
}

impl Inventory {
    /// Puts the dependencies that it measures where another machine has them. `there` is as
    /// [`Measures::reused`](crate::model::Measures::reused).
    pub fn move_dependencies(&mut self, there: &BTreeMap<String, String>) {
        let Origin::Collected { request, .. } = &mut self.origin else { return };
        let reused = &mut request.measures.reused;
        let moves = Moves::of_packages(reused, there);
        if moves.changes_nothing() {
            return;
        }
        *reused = reused.iter().map(|(path, name)| (moves.apply(path), name.clone())).collect();
        let files = self.layout.files().iter();
        let files = files.map(|(path, file)| (moves.apply(path).into(), file.clone()));
        self.layout = Layout::of_files(files.collect(), &request.measures);
    }
}
