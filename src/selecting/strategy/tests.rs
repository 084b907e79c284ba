use clap::ValueEnum;
use proptest::collection::vec;
use proptest::{prop_assert_eq, proptest};

use super::StrategyName::*;
use super::*;
use crate::testing::coverage;

/// A problem whose partitions take the tests in turn: each has a usage and a number of tests.
pub fn problem<'a>(coverage: &'a Coverage, partitions: &[(f64, usize)]) -> Problem<'a> {
    let mut tests = (0..).map(TestId::new);
    let pools = partitions
        .iter()
        .map(|&(usage, size)| Pool { usage, tests: tests.by_ref().take(size).collect() });
    Problem {
        pools: pools.collect(),
        coverage,
        seconds: None,
        charges_time: false,
        outside_scope: None,
        chances: None,
        settings: CovrelSettings::default(),
        seed: 0,
    }
}

fn order(name: StrategyName, problem: Problem<'_>) -> Vec<usize> {
    let mut strategy = name.start(problem);
    let mut order = Vec::new();
    loop {
        let batch = strategy.next_batch();
        if batch.is_empty() {
            return order;
        }
        for pick in batch {
            strategy.observe(pick.test, false);
            order.push(pick.test.index());
        }
    }
}

/// Greedy-additional as textbooks give it: every gain is counted again at every step.
fn textbook(rows: &[Vec<u64>]) -> Vec<usize> {
    let mut order = Vec::new();
    let mut covered = [false; 6];
    while order.len() < rows.len() {
        let gain = |test: usize| {
            (0..6).filter(|&entity| rows[test][entity] > 0 && !covered[entity]).count()
        };
        let rest = (0..rows.len()).filter(|test| !order.contains(test));
        let best = rest.min_by_key(|&test| std::cmp::Reverse(gain(test))).unwrap();
        if gain(best) == 0 && covered.contains(&true) {
            covered = [false; 6];
        } else {
            (0..6).for_each(|entity| covered[entity] |= rows[best][entity] > 0);
            order.push(best);
        }
    }
    order
}

proptest! {
    #![proptest_config(crate::testing::seeded())]
    #[test]
    fn every_strategy_gives_each_test_once(rows in vec(vec(0..3u64, 6), 3..30), usage in 0..3u8, seed: u64) {
        let coverage = coverage(&rows);
        for &name in StrategyName::value_variants() {
            let problem = problem(&coverage, &[(usage.into(), 1), (0.0, 1), (1.0, rows.len() - 2)]);
            let mut order = order(name, Problem { seed, ..problem });
            order.sort_unstable();
            prop_assert_eq!(order, (0..rows.len()).collect::<Vec<_>>(), "{}", name);
        }
    }

    #[test]
    fn greedy_additional_is_the_textbook_algorithm(rows in vec(vec(0..2u64, 6), 1..20)) {
        prop_assert_eq!(order(GreedyAdditional, problem(&coverage(&rows), &[(1.0, rows.len())])), textbook(&rows));
    }
}

/// These strategies never change, not even with a new release of `rand`.
#[test]
fn seeded_orders_are_fixed() {
    let rows: Vec<Vec<u64>> =
        (0..12).map(|test| (1..8).map(|entity| (test * entity + test / 5) % 4).collect()).collect();
    let coverage = coverage(&rows);
    let order = |name| order(name, problem(&coverage, &[(0.7, 6), (0.3, 6)]));
    assert_eq!(
        [order(Random), order(Operational), order(GreedyTotal), order(Covrel)],
        [
            [2, 8, 6, 1, 9, 5, 7, 11, 0, 10, 3, 4],
            [10, 4, 0, 2, 11, 3, 5, 9, 1, 8, 6, 7],
            [8, 6, 1, 3, 9, 5, 7, 11, 2, 10, 0, 4],
            [10, 4, 3, 8, 1, 6, 2, 11, 5, 0, 9, 7]
        ]
    );
}

#[test]
fn operational_draws_partitions_by_usage() {
    let coverage = coverage(&[[1]; 2000]);
    let order = order(Operational, problem(&coverage, &[(0.8, 1000), (0.2, 1000)]));
    let from_first = order[..1000].iter().filter(|&&test| test < 1000).count();
    assert!((760..=840).contains(&from_first), "{from_first}");
}

#[test]
fn risk_follows_usage_counts_and_cost() {
    let apart = coverage(&[[1, 0], [0, 1]]);
    assert_eq!(order(Risk, problem(&apart, &[(0.2, 1), (0.8, 1)])), [1, 0]);

    let timed = Problem { seconds: Some(&[1.0, 9.0]), ..problem(&apart, &[(0.2, 1), (0.8, 1)]) };
    assert_eq!(order(Risk, Problem { charges_time: true, ..timed }), [0, 1]);

    let looping = coverage(&[[1], [20]]);
    assert_eq!(order(Risk, problem(&looping, &[(1.0, 2)])), [1, 0]);
}

#[test]
fn relevant_breaks_ties_by_what_lies_outside_the_scope() {
    let coverage = coverage(&[[1], [1], [1]]);
    let problem = || Problem { outside_scope: Some(&[5, 2, 2]), ..problem(&coverage, &[(1.0, 3)]) };
    assert_eq!(order(Relevant, problem()), [1, 2, 0]);
    assert_eq!(order(GreedyAdditional, problem()), [0, 1, 2]);
}

#[test]
fn risk_is_not_thrown_by_a_few_milliseconds() {
    let coverage = coverage(&[[1, 0, 0, 0, 0], [0, 1, 1, 1, 1]]);
    let timed =
        |seconds| Problem { seconds, charges_time: true, ..problem(&coverage, &[(1.0, 2)]) };
    assert_eq!(order(Risk, timed(Some(&[0.002, 0.009]))), [1, 0]);
    assert_eq!(order(Risk, timed(Some(&[0.2, 0.9]))), [0, 1]);
}

#[test]
fn risk_leaves_code_that_is_never_used_for_last() {
    let coverage = coverage(&[[1, 1, 0], [0, 0, 1], [0, 0, 1], [0, 0, 1]]);
    assert_eq!(order(Risk, problem(&coverage, &[(0.0, 1), (1.0, 3)])), [1, 2, 3, 0]);
}

#[test]
fn risk_goes_by_learned_chances_and_then_by_partitions() {
    let apart = coverage(&[[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]);
    let problem = problem(&apart, &[(0.1, 1), (0.7, 1), (0.1, 1), (0.1, 1)]);
    assert_eq!(
        order(Risk, Problem { chances: Some(&[0.0, 0.0, 0.2, 0.9]), ..problem }),
        [3, 2, 1, 0]
    );
}

#[test]
fn risk_prizes_repetition_only_where_use_repeats() {
    let coverage = coverage(&[[1, 0, 0], [0, 0, 1], [0, 0, 20]]);
    let first = |chances| order(Risk, Problem { chances, ..problem(&coverage, &[(1.0, 3)]) })[0];
    assert_eq!([first(Some(&[0.5, 0.0, 0.9])), first(Some(&[0.5, 0.0, 0.1]))], [2, 0]);
}

#[test]
fn risk_says_why() {
    let coverage = coverage(&[[1, 1, 1], [1, 1, 1], [2, 2, 2], [1, 0, 1], [0, 0, 0], [4, 4, 0]]);
    let picks = risk::Risk::new(&problem(&coverage, &[(1.0, 6)]));
    let why =
        picks.map(|pick| format!("{} {}", pick.test.index(), pick.reason.describe(coverage.kind)));
    assert_eq!(
        why.collect::<Vec<_>>(),
        [
            "2 adds 3 lines",
            "5 runs covered code more times over",
            "3 takes a new path through covered code",
            "0 retests code that has had 2 tests",
            "1 retests code that has had 3 tests",
            "4 executes no measured code"
        ]
    );
}
