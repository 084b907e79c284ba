//! Which entities each test of a suite executes.

use super::{Entity, EntityId, EntityKind, Moves, Spectrum, TestId};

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

    /// For each entity, whether one of `tests` may have executed it, and none is known to.
    pub fn in_doubt(&self, tests: &[TestId]) -> Vec<bool> {
        let spectra = || tests.iter().filter_map(|&test| self.spectrum(test));
        let mut in_doubt = vec![false; self.entities.len()];
        spectra().flat_map(Spectrum::doubts).for_each(|entity| in_doubt[entity.index()] = true);
        if in_doubt.contains(&true) {
            spectra()
                .flat_map(Spectrum::proven)
                .for_each(|entity| in_doubt[entity.index()] = false);
        }
        in_doubt
    }

    /// How many entities `tests` execute between them.
    pub fn count_covered(&self, tests: impl IntoIterator<Item = TestId>) -> usize {
        self.covered_by(tests).into_iter().filter(|&covered| covered).count()
    }

    /// Keeps the entities in the order of their places.
    pub fn move_files(&mut self, moves: &Moves) {
        for place in self.entities.iter_mut().flat_map(|entity| &mut entity.place) {
            place.path = moves.apply(&place.path).into();
        }
        let mut sorted = Vec::from_iter(std::mem::take(&mut self.entities).into_iter().zip(0..));
        sorted.sort();
        let mut new_ids = vec![EntityId::new(0); sorted.len()];
        for (new, (entity, old)) in sorted.into_iter().enumerate() {
            new_ids[old] = EntityId::new(new);
            self.entities.push(entity);
        }
        for spectrum in self.spectra.iter_mut().flatten() {
            *spectrum = spectrum.renumbered(|old| Some(new_ids[old.index()]));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_follow_a_file_that_moves_past_another() {
        let coverage = |names: [&str; 2], counts: [u64; 2]| Coverage {
            kind: EntityKind::Line,
            entities: names.map(Entity::from_name).into(),
            spectra: vec![None, Some(Spectrum::new((0..).map(EntityId::new).zip(counts)))],
        };
        let (mut moved, mut moves) = (coverage(["a/x.rs:1", "b/x.rs:2"], [3, 4]), Moves::default());
        moves.add("a".into(), "c".into());
        moved.move_files(&moves);
        assert_eq!(moved, coverage(["b/x.rs:2", "c/x.rs:1"], [4, 3]));
    }
}
