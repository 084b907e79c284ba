//! `risk`: the test that removes the most risk comes next.
//!
//! A *feature* is an entity having run at least 1, 2, 4 or 16 times. It is worth the chance that
//! real use reaches it, over (1 + the times it has been tested)³. Features that the same tests
//! have cannot fail apart, so they count once.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rustc_hash::FxHashSet;

use super::{Pick, Problem, Reason};
use crate::model::{Spectrum, TestId};

const LEVELS: [u64; 4] = [1, 2, 4, 16];

pub struct Risk<'a> {
    candidates: Vec<Candidate<'a>>,
    chance: Vec<f64>,
    times_tested: Vec<u32>,
    covered: Vec<bool>,
    /// Each remaining candidate, under the worth that it had when last counted. Worth only falls,
    /// and is never negative, so its bits sort as it does.
    queue: BinaryHeap<(u64, Reverse<usize>)>,
}

struct Candidate<'a> {
    test: TestId,
    spectrum: &'a Spectrum,
    features: Vec<u32>,
    cost: f64,
}

impl<'a> Risk<'a> {
    pub fn new(problem: &Problem<'a>) -> Self {
        let slots = problem.coverage.entities.len() * LEVELS.len();
        let (mut chance, mut signature) = (vec![0.0; slots], vec![0u64; slots]);
        // A sum of random keys tells sets of tests apart, whatever the user's seed.
        let mut keys = ChaCha8Rng::seed_from_u64(0);
        for pool in &problem.pools {
            // A partition that is never used still wants its tests in a good order.
            let each = pool.usage.max(1e-12) / pool.tests.len() as f64;
            for &test in &pool.tests {
                let key: u64 = keys.random();
                for slot in slots_of(problem.spectrum(test)) {
                    chance[slot] += each;
                    signature[slot] = signature[slot].wrapping_add(key);
                }
            }
        }
        let mut seen = FxHashSet::default();
        let is_distinct: Vec<bool> =
            signature.into_iter().map(|signature| seen.insert(signature)).collect();

        let candidates = problem.tests().into_iter().map(|test| {
            let spectrum = problem.spectrum(test);
            let features = slots_of(spectrum)
                .filter(|&slot| is_distinct[slot])
                .map(|slot| slot as u32)
                .collect();
            let seconds = problem.seconds.filter(|_| problem.charges_time);
            Candidate {
                test,
                spectrum,
                features,
                cost: seconds.map_or(1.0, |seconds| seconds[test.index()]),
            }
        });
        let candidates: Vec<_> = candidates.collect();
        let queue = (0..candidates.len()).map(|index| (u64::MAX, Reverse(index))).collect();
        let covered = vec![false; problem.coverage.entities.len()];
        Self { candidates, chance, times_tested: vec![0; slots], covered, queue }
    }

    fn worth(&self, candidate: &Candidate<'_>) -> f64 {
        let worth = candidate.features.iter().fold(0.0, |worth, &feature| {
            let tested = f64::from(1 + self.times_tested[feature as usize]);
            worth + self.chance[feature as usize] / (tested * tested * tested)
        });
        worth / candidate.cost
    }

    fn take(&mut self, index: usize) -> Pick {
        let Candidate { test, spectrum, features, .. } = &self.candidates[index];
        let added = spectrum
            .entities()
            .filter(|entity| !std::mem::replace(&mut self.covered[entity.index()], true))
            .count();
        let least_tested =
            features.iter().map(|&feature| self.times_tested[feature as usize]).min();
        features.iter().for_each(|&feature| self.times_tested[feature as usize] += 1);
        let reason =
            least_tested.filter(|_| added == 0).map_or(Reason::Adds(added), Reason::Retests);
        Pick { test: *test, reason }
    }
}

impl Iterator for Risk<'_> {
    type Item = Pick;

    fn next(&mut self) -> Option<Pick> {
        loop {
            let (_, Reverse(index)) = self.queue.pop()?;
            let entry = (self.worth(&self.candidates[index]).to_bits(), Reverse(index));
            if self.queue.peek().is_none_or(|runner_up| entry > *runner_up) {
                return Some(self.take(index));
            }
            self.queue.push(entry);
        }
    }
}

/// The features of a spectrum, before equal ones are merged.
fn slots_of(spectrum: &Spectrum) -> impl Iterator<Item = usize> {
    spectrum.counts().flat_map(|(entity, count)| {
        let reached = LEVELS.iter().filter(|&&level| count >= level).count();
        entity.index() * LEVELS.len()..entity.index() * LEVELS.len() + reached
    })
}
