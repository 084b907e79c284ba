//! From each entity to the tests that execute it, so that a change in one entity costs only the
//! tests that it concerns.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rustc_hash::FxHashMap;

use crate::model::Spectrum;

/// The tests of all entities in one list. A test is a position among the spectra that were given.
pub struct Holders {
    /// Where each entity's tests start in `tests`, and last where that list ends.
    starts: Vec<usize>,
    tests: Vec<u32>,
}

impl Holders {
    /// Entities that are not `wanted` get no tests.
    pub fn new(spectra: &[&Spectrum], entities: usize, wanted: impl Fn(usize) -> bool) -> Self {
        let mut starts = vec![0; entities + 1];
        for spectrum in spectra {
            for entity in spectrum.entities().map(|entity| entity.index()).filter(|&e| wanted(e)) {
                starts[entity] += 1;
            }
        }
        // Each is its entity's end for now, and moves down to the start as the tests are put in.
        for entity in 1..starts.len() {
            starts[entity] += starts[entity - 1];
        }
        let mut tests = vec![0; starts[entities]];
        for (test, spectrum) in spectra.iter().enumerate().rev() {
            for entity in spectrum.entities().map(|entity| entity.index()).filter(|&e| wanted(e)) {
                starts[entity] -= 1;
                tests[starts[entity]] = test as u32;
            }
        }
        Self { starts, tests }
    }

    pub fn of(&self, entity: usize) -> impl Iterator<Item = usize> {
        self.tests[self.starts[entity]..self.starts[entity + 1]].iter().map(|&test| test as usize)
    }
}

/// A random key for each test. Sums of keys tell sets of tests apart, whatever the user's seed.
pub fn keys() -> impl Iterator<Item = u64> {
    let mut generator = ChaCha8Rng::seed_from_u64(0);
    std::iter::repeat_with(move || generator.random())
}

/// Groups the entities that the same tests execute. The first of a group gets its size, and the
/// others get 0.
pub fn group_sizes(spectra: &[&Spectrum], entities: usize) -> Vec<u32> {
    let mut signatures = vec![0u64; entities];
    for (spectrum, key) in spectra.iter().zip(keys()) {
        for entity in spectrum.entities() {
            signatures[entity.index()] = signatures[entity.index()].wrapping_add(key);
        }
    }
    let mut first_by_signature = FxHashMap::default();
    let mut sizes = vec![0; entities];
    for (entity, signature) in signatures.into_iter().enumerate() {
        let first = *first_by_signature.entry(signature).or_insert(entity);
        sizes[first] += 1;
    }
    sizes
}
