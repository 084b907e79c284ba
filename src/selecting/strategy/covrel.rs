//! `covrel`: Bertolino, Miranda, Pietrantuono and Russo, "Adaptive Coverage and Operational
//! Profile-based Testing for Reliability Improvement", section III.
//!
//! Each batch is shared out among the partitions by importance sampling, and each share is filled
//! with the tests that execute the entities run least so far.

use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use rustc_hash::FxHashMap;
use statrs::distribution::{ChiSquared, ContinuousCDF};

use super::holders::Holders;
use super::{Pick, Pool, Problem, Reason, Strategy, operational};
use crate::model::settings::CovrelSettings;
use crate::model::{Spectrum, TestId};

pub struct Covrel<'a> {
    /// The pools of this problem hold the tests that are not yet given out.
    problem: Problem<'a>,
    generator: ChaCha8Rng,
    /// Each pool's share of a batch, which is the paper's π.
    allocation: Vec<f64>,
    /// How each pool's tests have fared so far.
    results: Vec<PoolResults>,
    /// The cumulative count spectrum.
    counts: Vec<u64>,
    third_sizes: ThirdSizes,
    /// The pool of each test in the last batch.
    last_batch: FxHashMap<TestId, usize>,
    batches: usize,
}

#[derive(Clone, Default)]
struct PoolResults {
    run: u32,
    failed: u32,
}

/// How many entities of each third every test executes. Few entities change their third from one
/// batch to the next, so only their tests are counted again.
struct ThirdSizes {
    holders: Holders,
    /// For each entity, which third it is in. See [`thirds`].
    thirds: Vec<u8>,
    /// For each test of the suite, how many entities of each third it executes.
    sizes: Vec<[u32; 3]>,
}

impl ThirdSizes {
    fn new(problem: &Problem<'_>) -> Self {
        let nothing = Spectrum::default();
        let entities = problem.coverage.entities.len();
        let mut spectra = vec![&nothing; problem.coverage.spectra.len()];
        for test in problem.tests() {
            spectra[test.index()] = problem.spectrum(test);
        }
        Self {
            holders: Holders::new(&spectra, entities, |_| true),
            thirds: vec![0; entities],
            sizes: spectra.iter().map(|spectrum| [spectrum.len() as u32, 0, 0]).collect(),
        }
    }

    fn update(&mut self, counts: &[u64]) {
        let before = std::mem::replace(&mut self.thirds, thirds(counts));
        for (entity, (from, &to)) in before.into_iter().zip(&self.thirds).enumerate() {
            if from == to {
                continue;
            }
            for test in self.holders.of(entity) {
                self.sizes[test][usize::from(from)] -= 1;
                self.sizes[test][usize::from(to)] += 1;
            }
        }
    }
}

impl<'a> Covrel<'a> {
    pub fn new(problem: Problem<'a>) -> Self {
        Self {
            generator: problem.generator(),
            allocation: normalized(problem.pools.iter().map(|pool| pool.usage).collect()),
            results: vec![PoolResults::default(); problem.pools.len()],
            counts: vec![0; problem.coverage.entities.len()],
            third_sizes: ThirdSizes::new(&problem),
            last_batch: FxHashMap::default(),
            batches: 0,
            problem,
        }
    }

    /// Iteration 0: as many tests as there are partitions, drawn by usage.
    fn first_batch(&mut self) -> Vec<(usize, Pick)> {
        let draws = (0..self.problem.pools.len())
            .map_while(|_| operational::draw(&mut self.problem.pools, &mut self.generator));
        draws.map(|(pool, test)| (pool, Pick { test, reason: Reason::DrawnByUsage })).collect()
    }

    fn later_batch(&mut self) -> Vec<(usize, Pick)> {
        self.update_allocation();
        let mut drawn_from: Vec<_> = self.last_batch.values().collect();
        drawn_from.sort_unstable();
        drawn_from.dedup();
        let size = batch_size(drawn_from.len(), &self.problem.settings);
        let room: Vec<_> = self.problem.pools.iter().map(|pool| pool.tests.len()).collect();
        let turns = share_out(size, &self.allocation, &room);

        self.third_sizes.update(&self.counts);
        let mut ranked = vec![None; room.len()];
        let mut batch = Vec::new();
        for pool in turns {
            // `rank` sorts the pool as it does the picks, so the last of each is the same test.
            let ranked = ranked[pool].get_or_insert_with(|| self.rank(pool));
            batch.extend(ranked.pop().map(|pick| (pool, pick)));
            self.problem.pools[pool].tests.pop();
        }
        batch
    }

    /// Moves the allocation away from the pools whose tests have failed, by the paper's equation 1.
    fn update_allocation(&mut self) {
        let failures_in_use = |(pool, results): (&Pool, &PoolResults)| {
            pool.usage * f64::from(results.failed) / f64::from(results.run.max(1))
        };
        let theta =
            normalized(self.problem.pools.iter().zip(&self.results).map(failures_in_use).collect());
        let gamma = self.problem.settings.gamma;
        for (pi, theta) in self.allocation.iter_mut().zip(theta) {
            *pi = gamma * *pi + (1.0 - gamma) * (1.0 - theta);
        }
        self.allocation = normalized(std::mem::take(&mut self.allocation));
    }

    /// Sorts a pool by rank, best last, and returns its tests in that order.
    fn rank(&mut self, pool: usize) -> Vec<Pick> {
        self.problem.pools[pool].tests.shuffle(&mut self.generator);
        let rank = |&test: &TestId| {
            let sizes = self.third_sizes.sizes[test.index()].map(|size| size as usize);
            let rank: f64 = sizes
                .iter()
                .zip(self.problem.settings.weights)
                .map(|(&size, weight)| size as f64 * weight)
                .sum();
            let reason = Reason::RarelyRun { batch: self.batches + 1, entities: sizes[0] };
            (rank, Pick { test, reason })
        };
        let mut ranked: Vec<_> = self.problem.pools[pool].tests.iter().map(rank).collect();
        ranked.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        self.problem.pools[pool].tests = ranked.iter().map(|(_, pick)| pick.test).collect();
        ranked.into_iter().map(|(_, pick)| pick).collect()
    }
}

impl Strategy for Covrel<'_> {
    fn next_batch(&mut self) -> Vec<Pick> {
        let batch = if self.batches == 0 { self.first_batch() } else { self.later_batch() };
        self.batches += 1;
        self.last_batch = batch.iter().map(|(pool, pick)| (pick.test, *pool)).collect();
        batch.into_iter().map(|(_, pick)| pick).collect()
    }

    fn observe(&mut self, test: TestId, failed: bool) {
        let Some(&pool) = self.last_batch.get(&test) else { return };
        self.results[pool].run += 1;
        if failed {
            self.results[pool].failed += 1;
        }
        for (entity, count) in self.problem.spectrum(test).counts() {
            let sum = &mut self.counts[entity.index()];
            *sum = sum.saturating_add(count);
        }
    }
}

/// The size of a batch that follows one drawn from this many `partitions`, by the paper's equation
/// 2.
fn batch_size(partitions: usize, settings: &CovrelSettings) -> usize {
    let freedom = partitions.saturating_sub(1).max(1);
    let chi_squared = ChiSquared::new(freedom as f64).expect("freedom is positive");
    let size = chi_squared.inverse_cdf(1.0 - settings.delta) / (2.0 * settings.xi);
    (size.ceil() as usize).max(1)
}

/// The partition of each place in a batch. Every place goes to the partition that is furthest
/// below its share and has room, so an exhausted partition's share goes to the others.
fn share_out(size: usize, shares: &[f64], room: &[usize]) -> Vec<usize> {
    let mut given = vec![0; shares.len()];
    let turns = (0..size).map_while(|_| {
        let claim = |pool: usize| shares[pool] / (given[pool] as f64 + 0.5);
        let open = (0..shares.len()).filter(|&pool| given[pool] < room[pool]);
        let pool = open.min_by(|&a, &b| claim(b).total_cmp(&claim(a)))?;
        given[pool] += 1;
        Some(pool)
    });
    turns.collect()
}

/// Each entity's third by count, 0 for the least run. Equal counts share the lowest third that they
/// reach, so entities that never ran are always lowest.
fn thirds(counts: &[u64]) -> Vec<u8> {
    if counts.is_empty() {
        return Vec::new();
    }
    let mut sorted = counts.to_vec();
    let mut highest_in = |thirds: usize| {
        let last = (counts.len() * thirds).div_ceil(3) - 1;
        let (_, highest, _) = sorted.select_nth_unstable(last);
        *highest
    };
    let low = highest_in(1);
    let medium = highest_in(2);
    let third_of = |&count: &u64| match count {
        _ if count <= low => 0,
        _ if count <= medium => 1,
        _ => 2,
    };
    counts.iter().map(third_of).collect()
}

/// Scales to a sum of 1, unless all are 0.
fn normalized(mut values: Vec<f64>) -> Vec<f64> {
    let total: f64 = values.iter().sum();
    if total > 0.0 {
        for value in &mut values {
            *value /= total;
        }
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batch_sizes_follow_equation_2() {
        assert_eq!(
            [1, 2, 3, 4].map(|rho| batch_size(rho, &CovrelSettings::default())),
            [10, 10, 15, 20]
        );
    }

    #[test]
    fn an_exhausted_share_goes_to_the_others() {
        assert_eq!(share_out(4, &[0.7, 0.3], &[9, 9]), [0, 1, 0, 0]);
        assert_eq!(share_out(9, &[0.7, 0.3], &[1, 3]), [0, 1, 1, 1]);
    }

    #[test]
    fn entities_that_never_ran_are_lowest() {
        assert_eq!(thirds(&[6, 1, 2, 5, 4, 3]), [2, 0, 0, 2, 1, 1]);
        assert_eq!(thirds(&[0, 0, 0, 0, 0, 3]), [0, 0, 0, 0, 0, 2]);
    }

    #[test]
    fn failures_move_the_allocation_by_equation_1() {
        let coverage = crate::testing::coverage(&[[1]; 4]);
        let mut covrel = Covrel::new(crate::selecting::strategy::tests::problem(
            &coverage,
            &[(0.75, 2), (0.25, 2)],
        ));
        covrel.update_allocation();
        assert_eq!(covrel.allocation, [0.875 / 1.5, 0.625 / 1.5]);
        covrel.allocation = vec![0.5, 0.5];
        covrel.results[0] = PoolResults { run: 2, failed: 1 };
        covrel.update_allocation();
        assert_eq!(covrel.allocation, [0.25, 0.75]);
    }
}
