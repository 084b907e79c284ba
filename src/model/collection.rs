//! A collection: the spectra of one build's tests, and where they came from.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Coverage, EntityKind, Evidence, Moves, Request, Shards, SourceTree, Suite};

#[derive(Clone, Debug, PartialEq)]
pub struct Collection {
    pub origin: Origin,
    pub suite: Suite,
    /// Sorted by kind.
    pub coverage: Vec<Coverage>,
    /// Imported spectra have none.
    pub source: Option<SourceTree>,
    pub evidence: Evidence,
}

/// How many of one kind of entity a suite executes.
pub struct Covered {
    pub kind: EntityKind,
    pub executed: usize,
    pub all: usize,
}

impl Collection {
    pub fn covered(&self) -> Vec<Covered> {
        let own = self.coverage.iter().filter(|coverage| coverage.kind != EntityKind::TestFunction);
        let covered = own.map(|coverage| Covered {
            kind: coverage.kind,
            executed: coverage.count_covered(self.suite.ids()),
            all: coverage.entities.len(),
        });
        covered.collect()
    }

    /// Puts the dependencies that it measures where another machine has them. `there` is as
    /// [`Measures::reused`](super::Measures::reused).
    pub fn move_dependencies(&mut self, there: &BTreeMap<String, String>) {
        let Origin::Collected { request, .. } = &mut self.origin else { return };
        let reused = &mut request.measures.reused;
        let moves = Moves::of_packages(reused, there);
        if !moves.changes_nothing() {
            *reused = reused.iter().map(|(own, name)| (moves.apply(own), name.clone())).collect();
            self.coverage.iter_mut().for_each(|coverage| coverage.move_files(&moves));
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "source", rename_all = "snake_case")]
pub enum Origin {
    Imported,
    Collected {
        request: Box<Request>,
        /// Another command needed the spectra; nobody asked for this collection by name.
        on_demand: bool,
        /// `None` if every test of the request is there.
        shards: Option<Shards>,
    },
}

impl Origin {
    pub fn request(&self) -> Option<&Request> {
        match self {
            Self::Collected { request, .. } => Some(request),
            Self::Imported => None,
        }
    }

    pub fn is_on_demand(&self) -> bool {
        matches!(self, Self::Collected { on_demand: true, .. })
    }

    /// The shards that a collection still lacks.
    pub fn missing_shards(&self) -> Vec<String> {
        match self {
            Self::Collected { shards: Some(shards), .. } => shards.missing(),
            _ => Vec::new(),
        }
    }
}

/// As much of a collection as it takes to choose among several.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub origin: Origin,
    /// The workspace's packages at the time.
    pub members: BTreeSet<String>,
}

impl Label {
    pub fn new(origin: &Origin, suite: &Suite) -> Self {
        Self { origin: origin.clone(), members: suite.packages.keys().cloned().collect() }
    }

    /// What was collected, for a workspace that now has `members`.
    pub fn request_among(&self, members: &BTreeSet<String>) -> Option<Request> {
        let request = self.origin.request()?;
        Some(Request { build: request.build.among(&self.members, members), ..request.clone() })
    }

    /// Whether it was collected from a workspace that has none of these `members`.
    pub fn is_foreign_to(&self, members: &BTreeSet<String>) -> bool {
        self.origin != Origin::Imported && self.members.is_disjoint(members)
    }

    /// Whether a store that gains this collection has no more use for `older`.
    pub fn replaces(&self, older: &Self) -> bool {
        let (Some(new), Some(old)) = (self.origin.request(), older.request_among(&self.members))
        else {
            return true;
        };
        let is_covered = || match self.origin.is_on_demand() {
            true => older.origin.is_on_demand() && new.lacks(&old).is_none(),
            false => new.build.targets == old.build.targets || new.lacks(&old).is_none(),
        };
        older.is_foreign_to(&self.members) || new.build.compiles_as(&old.build) && is_covered()
    }
}
