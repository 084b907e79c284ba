//! `greedy-additional`: most uncovered entities first; ties by name; starts afresh when the
//! remaining tests add nothing. `relevant` first breaks ties by fewest entities outside the scope
//! (Miranda and Bertolino's relevant-coverage paper, section IV.C).
//!
//! Covering an entity lowers the gain of just the tests that execute it, so a pass over the code
//! reads each pair of a test and an entity once.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::holders::{Holders, group_sizes};
use super::{Pick, Problem, Reason};
use crate::model::{Spectrum, TestId};

pub struct GreedyAdditional<'a> {
    /// The tests, in the order that breaks ties. All other lists of tests follow it.
    tests: Vec<TestId>,
    spectra: Vec<&'a Spectrum>,
    /// How many entities each entity stands for. See [`group_sizes`].
    sizes: Vec<u32>,
    holders: Holders,
    /// The last pass in which each entity was covered.
    covered_in: Vec<usize>,
    /// For each test, how many entities it would add in this pass.
    gains: Vec<u32>,
    /// Each remaining test, under a gain that it once had in this pass. Gains only fall.
    queue: BinaryHeap<(u32, Reverse<u32>)>,
    pass: usize,
    /// Whether this pass has covered anything.
    has_covered: bool,
}

impl<'a> GreedyAdditional<'a> {
    pub fn new(problem: &Problem<'a>) -> Self {
        let mut tests = problem.tests();
        let entities = problem.coverage.entities.len();
        tests.sort_by_key(|test| problem.outside_scope.map(|outside| outside[test.index()]));
        let spectra: Vec<_> = tests.iter().map(|&test| problem.spectrum(test)).collect();
        let sizes = group_sizes(&spectra, entities);
        let mut greedy = Self {
            holders: Holders::new(&spectra, entities, |entity| sizes[entity] > 0),
            covered_in: vec![0; entities],
            gains: Vec::new(),
            queue: (0..tests.len() as u32).map(|index| (0, Reverse(index))).collect(),
            pass: 0,
            has_covered: false,
            tests,
            spectra,
            sizes,
        };
        greedy.start_pass();
        greedy
    }

    fn start_pass(&mut self) {
        self.gains = self.spectra.iter().map(|spectrum| spectrum.len() as u32).collect();
        let rest = self.queue.iter().map(|&(_, index)| (self.gains[index.0 as usize], index));
        self.queue = rest.collect();
        self.pass += 1;
        self.has_covered = false;
    }

    /// Brings the best test to the front of the queue, and returns its gain.
    fn settle(&mut self) -> Option<u32> {
        loop {
            let mut front = self.queue.peek_mut()?;
            let (queued_gain, Reverse(index)) = *front;
            let gain = self.gains[index as usize];
            if gain == queued_gain {
                return Some(gain);
            }
            // The heap moves the test down when `front` is dropped.
            *front = (gain, Reverse(index));
        }
    }

    fn cover(&mut self, index: usize) {
        for entity in self.spectra[index].entities().map(|entity| entity.index()) {
            if self.covered_in[entity] == self.pass {
                continue;
            }
            self.covered_in[entity] = self.pass;
            for test in self.holders.of(entity) {
                self.gains[test] -= self.sizes[entity];
            }
        }
    }
}

impl Iterator for GreedyAdditional<'_> {
    type Item = Pick;

    fn next(&mut self) -> Option<Pick> {
        if self.settle()? == 0 && self.has_covered {
            self.start_pass();
        }
        let (gain, Reverse(index)) = self.queue.pop()?;
        self.cover(index as usize);
        self.has_covered |= gain > 0;
        let reason = if self.pass == 1 || gain == 0 {
            Reason::Adds(gain as usize)
        } else {
            Reason::AddsAgain { entities: gain as usize, pass: self.pass }
        };
        Some(Pick { test: self.tests[index as usize], reason })
    }
}
