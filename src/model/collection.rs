//! A collection: the spectra of one build's tests, and where they came from.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Coverage, EntityKind, Request, Shards, SourceTree, Suite};

#[derive(Clone, Debug, PartialEq)]
pub struct Collection {
    pub origin: Origin,
    pub suite: Suite,
    /// The spectra over each kind of entity, sorted by kind.
    pub coverage: Vec<Coverage>,
    /// The source that they describe. Imported spectra have none.
    pub source: Option<SourceTree>,
}

/// How many of one kind of entity a suite executes.
pub struct Covered {
    pub kind: EntityKind,
    pub executed: usize,
    pub all: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "source", rename_all = "snake_case")]
pub enum Origin {
    Imported,
    Collected {
        request: Box<Request>,
        /// Whether another command needed the spectra, and nobody asked for this collection by
        /// name.
        on_demand: bool,
        /// The shards that it has so far, or `None` if every test of the request is there.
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

    /// Whether the workspace had tests that a collection of this `suite` left out.
    pub fn is_partial(&self, suite: &Suite) -> bool {
        let Self::Collected { request, shards, .. } = self else { return false };
        !request.build.packages.iter().eq(suite.packages.keys())
            || !request.is_whole()
            || shards.is_some()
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
        if older.is_foreign_to(&self.members) {
            return true;
        }
        if !new.build.compiles_as(&old.build) {
            return false;
        }
        let has_all_of_old = new.lacks(&old).is_none();
        if self.origin.is_on_demand() {
            // What the user has collected by name never gives way to what nobody asked for.
            older.origin.is_on_demand() && has_all_of_old
        } else {
            new.build.targets == old.build.targets || has_all_of_old
        }
    }
}

/// The name of each file in a folder of passes ends in this.
pub const PARCEL_ENDING: &str = ".covrel-passes";

/// Whether a file's bytes are a store's, by the application id in SQLite's header.
/// <https://www.sqlite.org/fileformat.html#application_id>
pub fn is_store(bytes: &[u8]) -> bool {
    bytes.starts_with(b"SQLite format 3\0") && bytes.get(68..72) == Some(b"CVRL")
}
