//! Running the real selection against a fault matrix. A test that fails has all of its faults
//! removed, so a later test fails only if it reveals another.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::Experiment;
use super::faults::Faults;
use super::measures::{ReplayedOrders, Trial};
use crate::model::{Budget, Profile, TestId};
use crate::selecting::budget::{Plan, Selector};

/// For each strategy, a trial for each repetition. Repetition `i` has the plan's seed plus `i`, so
/// it does not matter which thread runs it.
pub fn all(experiment: &Experiment, plan: &Plan, faults: &Faults) -> Vec<Vec<Trial>> {
    let Experiment { strategies, repetitions, random_profiles, .. } = experiment;
    let by_strategy = strategies.iter().map(|&strategy| {
        // Without chance every repetition is the same, so one is run and then copied.
        let distinct = if *random_profiles || strategy.is_seeded() { *repetitions } else { 1 };
        // Each job clones the plan, so there are only a few for each thread.
        let share = distinct.div_ceil(2 * rayon::current_num_threads());
        let trials = (0..distinct).into_par_iter().with_min_len(share).map_init(
            || Plan { strategy, ..plan.clone() },
            |copy, repetition| {
                copy.seed = plan.seed.wrapping_add(repetition as u64);
                if *random_profiles {
                    draw_usage(&mut copy.profile, copy.seed);
                }
                trial(copy, faults)
            },
        );
        trials.collect::<Vec<_>>().into_iter().cycle().take(*repetitions).collect()
    });
    by_strategy.collect()
}

/// Draws each partition's usage as section IV.B does: uniform in the unit interval, then
/// normalized.
fn draw_usage(profile: &mut Profile, seed: u64) {
    let mut generator = ChaCha8Rng::seed_from_u64(seed);
    // The strategies draw from stream 0 of the same seed.
    generator.set_stream(1);
    let drawn: Vec<f64> =
        profile.partitions.iter().map(|_| 1.0 - generator.random::<f64>()).collect();
    let total: f64 = drawn.iter().sum();
    for (partition, usage) in profile.partitions.iter_mut().zip(drawn) {
        partition.usage = usage / total;
    }
}

fn trial(plan: &mut Plan, faults: &Faults) -> Trial {
    let is_timed_apart = plan.strategy.weighs_time() && plan.seconds.is_some();
    let mut replay = |budget| {
        plan.budget = budget;
        order(plan, faults)
    };
    let by_count = replay(Budget::Percent(100.0));
    let by_time = is_timed_apart.then(|| replay(Budget::Everything));
    let adequate = replay(Budget::Adequate);
    let orders = ReplayedOrders {
        by_count: &by_count,
        by_time: by_time.as_ref().unwrap_or(&by_count),
        adequate: &adequate,
    };
    Trial::new(&orders, faults, &chances(plan), plan.seconds.as_deref(), &plan.candidates)
}

/// Replays a selection: an adequate one in full, and any other as far as its last fault.
fn order(plan: &Plan, faults: &Faults) -> Vec<TestId> {
    let mut selector = Selector::new(plan);
    let mut order = Vec::new();
    let mut is_found = vec![false; faults.len()];
    let mut left = faults.len();
    while left > 0 || plan.budget == Budget::Adequate {
        let Some(batch) = selector.next_batch() else { break };
        for pick in batch {
            let left_before = left;
            for &fault in faults.revealed_by(pick.test) {
                if !is_found[fault] {
                    is_found[fault] = true;
                    left -= 1;
                }
            }
            selector.observe(pick.test, left < left_before);
            order.push(pick.test);
        }
    }
    order
}

/// Each test's chance in operation: its partition's usage over the partition's size.
fn chances(plan: &Plan) -> Vec<f64> {
    let members = plan.profile.members(plan.candidates.iter().copied());
    let pools = || plan.profile.partitions.iter().zip(&members);
    let in_play = pools().filter(|(_, tests)| !tests.is_empty());
    let total: f64 = in_play.map(|(partition, _)| partition.usage).sum();
    let mut chances = vec![0.0; plan.suite.tests.len()];
    for (partition, tests) in pools().filter(|(partition, _)| partition.usage > 0.0) {
        for test in tests {
            chances[test.index()] = partition.usage / total / tests.len() as f64;
        }
    }
    chances
}
