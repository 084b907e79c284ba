//! The chance that a fault in one edit is still hidden, as tests pass.
//!
//! Say that `n` tests meet the fault's trigger, and `Z(m)` is the chance that `m` of them all pass. The
//! suite can catch the fault, so not all `n` pass. After `m` passes, the fault is hidden with the chance
//! `(Z(m) - Z(n)) / (1 - Z(n))`. We add that up over the triggers, each by its own chance.

use super::triggers::{EditModel, FailureRate};
use crate::model::TestId;

pub struct Odds<'a> {
    pub edit: &'a EditModel,
    /// `Z(m)` for each `m`.
    all_pass: Vec<f64>,
    /// For each test of the edit, whether it has passed.
    has_passed: Vec<bool>,
    /// For each trigger, how many of its tests have passed.
    passes: Vec<usize>,
    /// For each trigger, what one more pass takes off the chance of a hidden fault.
    gains: Vec<f64>,
    /// The chance that a fault would have been caught.
    caught: f64,
    tests_left: usize,
}

impl<'a> Odds<'a> {
    pub fn new(edit: &'a EditModel) -> Self {
        // The beta-binomial distribution at zero failures, as a product that is exact everywhere:
        // <https://en.wikipedia.org/wiki/Beta-binomial_distribution>
        let FailureRate { alpha, beta } = edit.rate;
        let mut all_pass = vec![1.0];
        for passes in 0..=edit.tests.len() {
            let earlier = passes as f64;
            all_pass.push(all_pass[passes] * (beta + earlier) / (alpha + beta + earlier));
        }
        let mut odds = Self {
            edit,
            all_pass,
            has_passed: vec![false; edit.tests.len()],
            passes: vec![0; edit.triggers.len()],
            gains: Vec::new(),
            caught: 0.0,
            tests_left: edit.tests.len(),
        };
        odds.gains = (0..edit.triggers.len()).map(|trigger| odds.next_gain(trigger)).collect();
        odds
    }

    pub fn confidence(&self) -> f64 {
        if self.tests_left == 0 { 1.0 } else { self.caught }
    }

    /// What the edit's test at `position` would add to the confidence, or `None` if it has passed
    /// already.
    pub fn gain(&self, position: usize) -> Option<f64> {
        if self.has_passed[position] {
            return None;
        }
        Some(self.edit.met[position].iter().map(|trigger| self.gains[trigger]).sum())
    }

    /// Takes a pass into account. A test that cannot catch the fault, or has passed before, changes
    /// nothing.
    pub fn pass(&mut self, test: TestId) {
        let Ok(position) = self.edit.tests.binary_search(&test) else { return };
        if self.has_passed[position] {
            return;
        }
        self.has_passed[position] = true;
        self.tests_left -= 1;
        for trigger in self.edit.met[position].iter() {
            self.caught += self.gains[trigger];
            self.passes[trigger] += 1;
            self.gains[trigger] = self.next_gain(trigger);
        }
    }

    fn next_gain(&self, position: usize) -> f64 {
        let trigger = &self.edit.triggers[position];
        let passes = self.passes[position];
        let first_failure = self.all_pass[passes] - self.all_pass[passes + 1];
        trigger.chance * first_failure / (1.0 - self.all_pass[trigger.tests])
    }
}
