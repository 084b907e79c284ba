//! `fastest`: shortest first; ties by name.

use super::{Pick, Problem, Reason};
use crate::model::TestId;

pub fn order(problem: &Problem<'_>) -> Vec<Pick> {
    let seconds = |test: TestId| problem.seconds.map_or(0.0, |seconds| seconds[test.index()]);
    let mut tests = problem.tests();
    tests.sort_by(|&a, &b| seconds(a).total_cmp(&seconds(b)));
    tests.into_iter().map(|test| Pick { test, reason: Reason::Duration(seconds(test)) }).collect()
}
