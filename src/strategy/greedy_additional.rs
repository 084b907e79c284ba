//! `greedy-additional`: most uncovered entities first; ties by name; starts afresh when the
//! remaining tests add nothing. `relevant` first breaks ties by fewest entities outside the scope
//! (Miranda and Bertolino's relevant-coverage paper, section IV.C).
//!
//! Within a pass a test's gain only falls, so a gain is recounted only when it leads the queue.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Pick, Problem, Reason};
use crate::model::TestId;

pub struct GreedyAdditional<'a> {
    problem: Problem<'a>,
    covered: Vec<bool>,
    /// Each remaining test, under the gain that it had when last counted, and its tie-breaks.
    queue: BinaryHeap<(usize, Reverse<(usize, TestId)>)>,
    pass: usize,
}

impl<'a> GreedyAdditional<'a> {
    pub fn new(problem: Problem<'a>) -> Self {
        let (tests, covered) = (problem.tests(), vec![false; problem.coverage.entities.len()]);
        let mut greedy = Self { problem, covered, queue: BinaryHeap::new(), pass: 0 };
        greedy.start_pass(tests);
        greedy
    }

    fn start_pass(&mut self, tests: Vec<TestId>) {
        self.covered.fill(false);
        let outside = |test: TestId| self.problem.outside_scope.map_or(0, |all| all[test.index()]);
        self.queue = tests
            .into_iter()
            .map(|test| (self.problem.spectrum(test).len(), Reverse((outside(test), test))))
            .collect();
        self.pass += 1;
    }
}

impl Iterator for GreedyAdditional<'_> {
    type Item = Pick;

    fn next(&mut self) -> Option<Pick> {
        loop {
            let (bound, ties @ Reverse((_, test))) = self.queue.pop()?;
            let spectrum = self.problem.spectrum(test);
            let gain = spectrum.entities().filter(|entity| !self.covered[entity.index()]).count();
            if gain < bound {
                self.queue.push((gain, ties));
            } else if gain == 0 && self.covered.contains(&true) {
                let rest =
                    self.queue.drain().map(|(_, Reverse((_, test)))| test).chain([test]).collect();
                self.start_pass(rest);
            } else {
                spectrum.entities().for_each(|entity| self.covered[entity.index()] = true);
                let is_first = self.pass == 1 || gain == 0;
                let reason = if is_first {
                    Reason::Adds(gain)
                } else {
                    Reason::AddsAgain { entities: gain, pass: self.pass }
                };
                return Some(Pick { test, reason });
            }
        }
    }
}
