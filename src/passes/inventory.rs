//! What a command leaves behind of an instrumented build, so that later ones need not build.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8Path;
use serde::{Deserialize, Serialize};

use super::fact::{self, State, Subject};
use super::log::{Log, Record, RecordKey};
use super::spectra::Layout;
use crate::model::{Moves, Origin, SourceTree, Suite};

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

/// What one build has shown of a log's facts about compiled code. Later commands use it in place of a build.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// The records whose facts were checked. A log can gain more records of a run that it has, so the
    /// run alone would not do.
    pub records: BTreeSet<RecordKey>,
    /// The [keys](super::fact::key) of the facts that did not hold.
    pub broken: BTreeSet<u64>,
    /// The [version](super::code::Programs::version) of each program that the facts are about.
    pub programs: BTreeMap<String, u64>,
}

impl Check {
    /// For each fact of the log, whether it was there when the check was made.
    pub fn covers(&self, log: &Log) -> Vec<bool> {
        let is_known = |record: &&Record| self.records.contains(&record.key());
        if log.records().iter().all(|record| is_known(&record)) {
            return vec![true; log.facts.len()];
        }
        let mut was_checked = vec![false; log.facts.len()];
        for fact in log.records().iter().filter(is_known).flat_map(|record| record.facts.iter()) {
            was_checked[fact.index()] = true;
        }
        was_checked
    }

    pub fn is_broken(&self, subject: &Subject, state: State) -> bool {
        !self.broken.is_empty() && self.broken.contains(&fact::key(subject, state))
    }

    /// The facts that it covers, and has not found broken.
    pub fn holding<'a>(&'a self, log: &'a Log) -> impl Iterator<Item = (&'a Subject, State)> {
        let covered = log.facts().zip(self.covers(log)).filter(|(_, is_covered)| *is_covered);
        covered.map(|(fact, _)| fact).filter(|&(subject, state)| !self.is_broken(subject, state))
    }

    /// For a check that is shared. A version describes a file on this machine, and means nothing elsewhere.
    pub fn without_versions(&self) -> Self {
        Self { programs: BTreeMap::new(), ..self.clone() }
    }
}

/// What a build came from. While all that is the same, it need not be repeated.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BuildStamp {
    /// The files and directories that it read, beside Rust source and manifests.
    pub files: BTreeSet<String>,
    /// The inputs that a scan of the source would miss, with their states: what macros read without telling
    /// cargo, the folders that build scripts name, and what harnesses read to list their tests.
    pub untold: BTreeMap<String, State>,
    /// The variables that the compiler, the build scripts and the harnesses read, and those of `[env]`.
    pub variables: BTreeMap<String, State>,
    /// The state of cargo's configuration, wherever that comes from.
    pub configuration: Option<State>,
    /// Whether a variable or an untracked file can be compiled in. The fingerprints of the code would
    /// then confirm a guess at it, so they are sealed.
    pub has_private_input: bool,
    /// False if a file was written while the build ran, or some of its input is not known.
    pub is_settled: bool,
    /// For each binary whose entities the collection has, the [id](super::proofs::Witness::id) of what it
    /// was built from.
    pub included: BTreeMap<String, u64>,
    /// Whether the collection lacks the entities of a binary that was skipped, in files that were edited.
    pub has_skipped_binaries: bool,
    /// The commit that was checked out, if the tree was clean.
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
