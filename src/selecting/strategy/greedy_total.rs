//! `greedy-total`: most entities first; ties by seed.

use std::cmp::Reverse;

use super::{Pick, Problem, Reason, random};

pub fn order(problem: &Problem<'_>) -> Vec<Pick> {
    let size = |test| problem.spectrum(test).len();
    let mut tests = random::shuffled(problem);
    tests.sort_by_key(|&test| Reverse(size(test)));
    tests.into_iter().map(|test| Pick { test, reason: Reason::Covers(size(test)) }).collect()
}
