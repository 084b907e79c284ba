//! What the observer has seen of one attempt at a test.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::Access;

#[derive(Default, Serialize, Deserialize)]
pub struct Seen {
    /// By paths that lead through no link. Each link on the way is a file of its own here.
    pub files: BTreeMap<PathBuf, FileUse>,
    /// Each program that was started, and whether its counts have reached a profile each time.
    pub programs: BTreeMap<PathBuf, bool>,
    /// Whether it has started any program but its own binary, or that a second time.
    pub has_children: bool,
    pub variables: BTreeSet<String>,
    /// Whether a program had the environment that does not tell us which variables it reads.
    pub reads_any_variable: bool,
    /// What it has written, made or removed in the repository.
    pub written: BTreeSet<PathBuf>,
    /// What it has connected to that it did not start, in words.
    pub service: Option<String>,
    /// Whether there was no kernel's watcher. Then this is all only if its code cannot get past a recorder.
    pub has_only_recorders: bool,
    /// Why this may not be all.
    pub hidden: Option<String>,
    /// Whether being watched may have changed the outcome.
    pub is_disturbed: bool,
    /// Whether it may have, if the outcome is a failure.
    pub was_woken: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileUse {
    pub asked: BTreeSet<Access>,
    /// Whether the test's own code got its metadata, or could. That code tells how much it can learn.
    pub gives_metadata: bool,
    /// Whether the test came to it by `..`, so that it is another from another checkout.
    pub is_above: bool,
    pub before: Before,
}

/// The state that the test found a file in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Before {
    Missing,
    /// The test has not changed it, so it is still the same unless someone else has.
    Unchanged,
    /// The digest for each question, from before the test changed it. That of any other is not known.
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
