//! `random`: a shuffle, as the baseline that the others must beat.

use rand::seq::SliceRandom;

use super::{Pick, Problem, Reason};
use crate::model::TestId;

pub fn order(problem: &Problem<'_>) -> Vec<Pick> {
    shuffled(problem).into_iter().map(|test| Pick { test, reason: Reason::Drawn }).collect()
}

/// The tests in an order that the seed decides. A stable sort of it breaks ties by seed.
pub fn shuffled(problem: &Problem<'_>) -> Vec<TestId> {
    let mut tests = problem.tests();
    tests.shuffle(&mut problem.generator());
    tests
}
