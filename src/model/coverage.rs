//! Which entities each test of a suite executes.

use super::{Entity, EntityId, EntityKind, Spectrum, TestId};

/// The spectra of a suite over one kind of entity.
#[derive(Clone, Debug, PartialEq)]
pub struct Coverage {
    pub kind: EntityKind,
    /// All entities, including those that no test executes.
    pub entities: Vec<Entity>,
    /// One spectrum for each test. `None` means that what the test executes is unknown, which
    /// differs from executing nothing.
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
            for entity in spectrum.entities() {
                covered[entity.index()] = true;
            }
        }
        covered
    }

    /// For each entity, whether one of `tests` may have executed it, and none is known to.
    pub fn in_doubt(&self, tests: &[TestId]) -> Vec<bool> {
        let spectra = || tests.iter().filter_map(|&test| self.spectrum(test));
        let mut in_doubt = vec![false; self.entities.len()];
        for entity in spectra().flat_map(Spectrum::doubts) {
            in_doubt[entity.index()] = true;
        }
        // Doubts are rare, and the second pass reads every spectrum in full.
        if in_doubt.contains(&true) {
            for entity in spectra().flat_map(Spectrum::proven) {
                in_doubt[entity.index()] = false;
            }
        }
        in_doubt
    }

    /// The tests that execute one of `entities`.
    pub fn running(&self, entities: &[EntityId]) -> impl Iterator<Item = TestId> {
        let mut is_meant = vec![false; self.entities.len()];
        for entity in entities {
            is_meant[entity.index()] = true;
        }
        (0..self.spectra.len()).map(TestId::new).filter(move |&test| {
            let mut executed = self.spectrum(test).into_iter().flat_map(Spectrum::entities);
            executed.any(|entity| is_meant[entity.index()])
        })
    }

    /// How many entities `tests` execute between them.
    pub fn count_covered(&self, tests: impl IntoIterator<Item = TestId>) -> usize {
        self.covered_by(tests).into_iter().filter(|&covered| covered).count()
    }
}
