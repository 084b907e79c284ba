//! `risk`: the test that removes the most risk comes next.
//!
//! A feature's risk is how likely it is to hold a fault, times the chance that real use reaches
//! it, over (1 + the times it has been tested)⁴. A test is worth the risk of its features.
//! bench/risk_constants.py checks the constants here and in `features`.

mod features;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use features::{Features, LANES, RAN, REPEATED, RowMask, TURNED};

use super::{Pick, Problem, Reason};
use crate::model::{Spectrum, TestId};

/// Until its first test, code that is used at all gains the chance of this many average tests.
const UNTESTED_BONUS: f32 = 2.0;
/// A partition that is never used still wants its tests in a good order.
const LEAST_USAGE: f64 = 1e-12;
/// Beside learned usage, the chances that partitions give count this much: what a recording lacks
/// may still be used.
const UNSEEN: f32 = 0.1;
/// Added to each duration. Below it, one run's timings tell more of the machine than of the tests.
const NOISE_SECONDS: f64 = 0.025;

/// Finding the best test can take a recount of all of them, which would be quadratic. So recounts
/// are rationed, in rows read. Suites of a few thousand tests stay within the first amount.
const FREE_ROWS: usize = 1 << 28;
const RECOUNTS_PER_TEST: usize = 2;
const RECOUNTS_PER_PICK: usize = 32;

/// A test's worth, then its place by name. Worth is never negative, so its bits sort as it does.
type Rank = (u64, Reverse<usize>);

pub struct Risk<'a> {
    candidates: Vec<Candidate<'a>>,
    /// Each feature's risk now. It is kept apart from the rest, since a recount reads nothing else.
    risks: Vec<Lanes>,
    /// Each feature's weight times its chance.
    stakes: Vec<[f32; LANES]>,
    times_tested: Vec<[u16; LANES]>,
    /// For each entity, whether a picked test executes it.
    covered: Vec<bool>,
    /// Each remaining candidate, under the worth that it had when last counted. Worth only falls.
    queue: BinaryHeap<Rank>,
    recounts_left: usize,
}

struct Candidate<'a> {
    test: TestId,
    spectrum: &'a Spectrum,
    /// The features that the test has.
    held: Box<[RowMask]>,
    cost: f64,
}

/// A row's values, padded to suit vector instructions and cache lines.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Lanes([f32; 8]);

/// For each mask, 1 in the lanes that it has.
static SELECTED: [Lanes; 1 << LANES] = {
    let mut table = [Lanes([0.0; 8]); 1 << LANES];
    let mut cell = 0;
    while cell < table.len() * LANES {
        let mask = cell / LANES;
        let lane = cell % LANES;
        table[mask].0[lane] = (mask >> lane & 1) as f32;
        cell += 1;
    }
    table
};

impl Lanes {
    /// Adds those of the `values` that are in the lanes of `held`.
    fn add(&mut self, values: &Self, held: RowMask) {
        let selected = &SELECTED[held.mask()];
        self.0 = std::array::from_fn(|lane| self.0[lane] + values.0[lane] * selected.0[lane]);
    }
}

impl<'a> Risk<'a> {
    pub fn new(problem: &Problem<'a>) -> Self {
        let tests = problem.tests();
        let entities = problem.coverage.entities.len();
        let spectra: Vec<_> = tests.iter().map(|&test| problem.spectrum(test)).collect();
        let Features { weights, used, held } = Features::of(&spectra, entities, problem.chances);

        let chances = chances(problem, &tests, &held, weights.len());
        let (mut stakes, mut risks) = untested(problem, tests.len(), weights, chances);
        // Learned usage takes the lead, and the partitions' chances only break its ties.
        for (row, used) in used.iter().flatten().enumerate() {
            for (lane, used) in used.iter().enumerate() {
                stakes[row][lane] = used + UNSEEN * stakes[row][lane];
                risks[row].0[lane] = used + UNSEEN * risks[row].0[lane];
            }
        }

        let rows_per_test = held.iter().map(|held| held.len()).sum::<usize>() / tests.len().max(1);
        let recounts_left = FREE_ROWS / rows_per_test.max(1) + RECOUNTS_PER_TEST * tests.len();
        let seconds = if problem.charges_time { problem.seconds } else { None };
        let candidates = tests.into_iter().zip(held).map(|(test, held)| Candidate {
            test,
            spectrum: problem.spectrum(test),
            held,
            cost: seconds.map_or(1.0, |seconds| seconds[test.index()] + NOISE_SECONDS),
        });
        let mut risk = Self {
            candidates: candidates.collect(),
            times_tested: vec![[0; LANES]; risks.len()],
            risks,
            stakes,
            covered: vec![false; entities],
            queue: BinaryHeap::new(),
            recounts_left,
        };
        risk.queue = (0..risk.candidates.len()).map(|index| risk.recount(index)).collect();
        risk
    }

    /// Works out what a candidate is worth now.
    fn recount(&self, index: usize) -> Rank {
        let Candidate { held, cost, .. } = &self.candidates[index];
        let mut sums = Lanes::default();
        for &held in held {
            sums.add(&self.risks[held.row()], held);
        }
        let worth = sums.0.iter().fold(0.0, |worth, &sum| worth + f64::from(sum));
        ((worth / cost).to_bits(), Reverse(index))
    }

    /// Takes the best candidate out of the queue or, once the ration is spent, the best of those
    /// that looked most promising.
    fn best(&mut self) -> Option<usize> {
        self.recounts_left += RECOUNTS_PER_PICK;
        let (_, Reverse(first)) = self.queue.pop()?;
        let mut best = self.recount(first);
        let mut beaten = Vec::new();
        while self.recounts_left > 0 && self.queue.peek().is_some_and(|rival| *rival > best) {
            let (_, Reverse(index)) = self.queue.pop()?;
            let rival = self.recount(index);
            beaten.push(best.min(rival));
            best = best.max(rival);
            self.recounts_left -= 1;
        }
        self.queue.extend(beaten);
        let (_, Reverse(index)) = best;
        Some(index)
    }

    /// Counts a candidate's features as tested once more, and says what it has added.
    fn pick(&mut self, index: usize) -> Pick {
        let Candidate { test, spectrum, held, .. } = &self.candidates[index];
        let mut added = 0;
        for entity in spectrum.entities() {
            if !self.covered[entity.index()] {
                self.covered[entity.index()] = true;
                added += 1;
            }
        }
        let mut least_tested = [u16::MAX; LANES];
        for (row, lane) in held.iter().flat_map(|held| held.lanes().map(|lane| (held.row(), lane)))
        {
            let times = &mut self.times_tested[row][lane];
            least_tested[lane] = least_tested[lane].min(*times);
            *times = times.saturating_add(1);
            let square = (1.0 + f32::from(*times)) * (1.0 + f32::from(*times));
            self.risks[row].0[lane] = self.stakes[row][lane] / (square * square);
        }
        let reason = if added > 0 || held.is_empty() {
            Reason::Adds(added)
        } else if least_tested[REPEATED].contains(&0) {
            Reason::Repeats
        } else if least_tested[TURNED].contains(&0) {
            Reason::Turns
        } else {
            Reason::Retests(least_tested[RAN].into())
        };
        Pick { test: *test, reason }
    }
}

impl Iterator for Risk<'_> {
    type Item = Pick;

    fn next(&mut self) -> Option<Pick> {
        self.best().map(|index| self.pick(index))
    }
}

/// The chance that use reaches each feature. Each test adds its partition's usage over the
/// partition's size.
fn chances(
    problem: &Problem<'_>,
    tests: &[TestId],
    held: &[Box<[RowMask]>],
    rows: usize,
) -> Vec<Lanes> {
    let mut chances = vec![Lanes::default(); rows];
    for pool in &problem.pools {
        let each = Lanes([(pool.usage.max(LEAST_USAGE) / pool.tests.len() as f64) as f32; 8]);
        for test in &pool.tests {
            let index = tests.binary_search(test).expect("the tests are those of the pools");
            for &held in &held[index] {
                chances[held.row()].add(&each, held);
            }
        }
    }
    chances
}

/// Each row's stakes, and its risks before any test has run.
fn untested(
    problem: &Problem<'_>,
    tests: usize,
    weights: Vec<[f32; LANES]>,
    chances: Vec<Lanes>,
) -> (Vec<[f32; LANES]>, Vec<Lanes>) {
    let usage: f64 = problem.pools.iter().map(|pool| pool.usage).sum();
    let bonus = UNTESTED_BONUS * (usage / tests as f64) as f32;
    // More than all the partitions that are never used can add up to.
    let least_used = (2.0 * LEAST_USAGE * problem.pools.len() as f64) as f32;
    let rows = weights.into_iter().zip(chances).map(|(weights, Lanes(chances))| {
        let stakes: [f32; LANES] = std::array::from_fn(|lane| weights[lane] * chances[lane]);
        let mut risks = Lanes::default();
        risks.0[..LANES].copy_from_slice(&stakes);
        if chances[RAN] > least_used {
            risks.0[RAN] += weights[RAN] * bonus;
        }
        (stakes, risks)
    });
    rows.unzip()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::selecting::strategy::tests::problem;
    use crate::testing::coverage;

    proptest! {
        #![proptest_config(crate::testing::seeded())]
        #[test]
        fn each_pick_is_the_best_that_is_left(rows in vec(vec(0..6u64, 8), 2..25)) {
            let coverage = coverage(&rows);
            let mut risk = Risk::new(&problem(&coverage, &[(0.3, 1), (0.7, rows.len() - 1)]));
            while let Some(best) = risk.queue.iter().map(|rank| risk.recount(rank.1.0)).max() {
                prop_assert_eq!(risk.next().map(|pick| pick.test.index()), Some(best.1.0));
            }
        }
    }

    #[test]
    fn a_spent_ration_loses_no_test() {
        let coverage = coverage(&[[1, 2]; 200]);
        let mut risk = Risk::new(&problem(&coverage, &[(1.0, 200)]));
        risk.recounts_left = 0;
        let mut order: Vec<_> = risk.by_ref().take(100).map(|pick| pick.test.index()).collect();
        assert_eq!(risk.recounts_left, 0);
        order.extend(risk.map(|pick| pick.test.index()));
        order.sort_unstable();
        assert_eq!(order, (0..200).collect::<Vec<_>>());
    }
}
