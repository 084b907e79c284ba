//! What a collection holds: a suite, and its spectra for each kind of entity.

use serde::{Deserialize, Serialize};

use super::{Entity, EntityKind, Request, Shards, Source, Spectrum, Suite, TestId};

/// The spectra of a suite over one kind of entity.
#[derive(Clone, Debug, PartialEq)]
pub struct Coverage {
    pub kind: EntityKind,
    /// Entities that no test executes are here too.
    pub entities: Vec<Entity>,
    /// One for each test. `None` means that what the test executes is unknown, which differs from
    /// executing nothing.
    pub spectra: Vec<Option<Spectrum>>,
}

impl Coverage {
    pub fn spectrum(&self, test: TestId) -> Option<&Spectrum> {
        self.spectra[test.index()].as_ref()
    }

    /// For each entity, whether one of `tests` executes it.
    pub fn covered_by(&self, tests: impl IntoIterator<Item = TestId>) -> Vec<bool> {
        let mut covered = vec![false; self.entities.len()];
        for spectrum in tests.into_iter().filter_map(|test| self.spectrum(test)) {
            spectrum.entities().for_each(|entity| covered[entity.index()] = true);
        }
        covered
    }

    /// How many entities `tests` execute between them.
    pub fn count_covered(&self, tests: impl IntoIterator<Item = TestId>) -> usize {
        self.covered_by(tests).into_iter().filter(|&covered| covered).count()
    }
}

/// Where a store's spectra came from.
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

#[derive(Clone, Debug, PartialEq)]
pub struct Collection {
    pub origin: Origin,
    pub suite: Suite,
    /// Sorted by kind.
    pub coverage: Vec<Coverage>,
    /// Imported spectra have none.
    pub source: Option<Source>,
}

impl Origin {
    /// The shards that a collection still lacks.
    pub fn missing_shards(&self) -> Vec<String> {
        match self {
            Self::Collected { shards: Some(shards), .. } => shards.missing(),
            _ => Vec::new(),
        }
    }
}
