//! What the observer has seen of one attempt at a test.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::Access;

#[derive(Default, Serialize, Deserialize)]
pub struct Seen {
    /// The files that the test has used, by their resolved paths. Each link on the way has its own entry.
    pub files: BTreeMap<PathBuf, FileUse>,
    /// Each program that was started, and whether its counts have reached a profile each time.
    pub programs: BTreeMap<PathBuf, bool>,
    /// Whether the test has started any program, which includes a second copy of its own binary.
    pub has_children: bool,
    pub variables: BTreeSet<String>,
    /// The variables that libtest reads to find the terminal, if they were read before the test began. They
    /// are not in [`Self::variables`].
    pub variables_of_harness: BTreeSet<String>,
    /// Whether the test has got the metadata of a file that it has made. Its mode depends on the umask.
    pub looks_at_new_file: bool,
    /// Whether some program ran that could read variables without our knowing which.
    pub reads_any_variable: bool,
    /// The paths in the repository that the test has written, made or removed.
    pub written: BTreeSet<PathBuf>,
    /// Describes a service that the test has connected to, but did not start.
    pub service: Option<String>,
    /// Whether the kernel's watcher was missing. These notes are then complete only if the test's code
    /// cannot get past a recorder.
    pub has_only_recorders: bool,
    /// Why these notes may be incomplete, if they may.
    pub hidden: Option<String>,
    /// Whether being watched may have changed the outcome.
    pub is_disturbed: bool,
    /// Whether a signal has woken a thread only because we traced it. That may explain a failure.
    pub was_woken: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileUse {
    pub asked: BTreeSet<Access>,
    /// Whether the test's own code got the file's metadata, or could get it. The abilities of that code
    /// tell which parts of it matter.
    pub gives_metadata: bool,
    /// Whether the test reached the file through `..`, so that another checkout would reach another file.
    pub is_above: bool,
    pub before: Before,
}

/// The state that the test found a file in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Before {
    Missing,
    /// The test has not changed it, so it is still the same unless someone else has.
    Unchanged,
    /// The test has changed it. These digests are from before that, and any other is unknown.
    Kept(BTreeMap<Access, u64>),
}

impl FileUse {
    pub fn existed(&self) -> bool {
        self.before != Before::Missing
    }

    /// Whether its contents count.
    pub fn is_read(&self) -> bool {
        self.asked.contains(&Access::Opened) || self.asked.contains(&Access::LookedAt)
    }
}
