//! Taking tests until every edit has the confidence that was asked for.
//!
//! The edit with the lowest confidence gets the next test, so a small one does not drown among large
//! ones. That test is the one that adds most for the seconds that it costs.

use std::collections::{BTreeMap, BinaryHeap};

use super::Forecast;
use super::odds::Odds;
use crate::model::{Confidence, Suite, TestId};
use crate::selecting::strategy::{Pick, Reason};

/// What any test costs beside its own duration: a process, and our watching it.
const SECONDS_PER_TEST: f64 = 0.05;
/// A test is taken if it is nearly the best. To prove it the best would mean scoring all of them again.
const NEARLY: f64 = 0.9;

/// Past its target, an edit still takes a bargain: a test that removes this share of the risk that the
/// user allows, for no more than these seconds. To leave the last of four quick tests would save nothing.
const BARGAIN_SHARE: f64 = 0.25;
const BARGAIN_SECONDS: f64 = 1.0;

/// How many seconds it costs to run each test, including the build of its binary.
pub struct Costs<'a> {
    suite: &'a Suite,
    /// See [`Suite::durations`].
    seconds: Option<&'a [f64]>,
    /// How long it takes to compile each binary that is not built yet.
    builds: BTreeMap<&'a str, f64>,
}

impl<'a> Costs<'a> {
    pub fn new(
        suite: &'a Suite,
        seconds: Option<&'a [f64]>,
        builds: &'a BTreeMap<String, f64>,
    ) -> Self {
        let builds = builds.iter().map(|(binary, &seconds)| (binary.as_str(), seconds)).collect();
        Self { suite, seconds, builds }
    }

    fn of(&self, test: TestId) -> f64 {
        let build = self.builds.get(self.binary(test)).unwrap_or(&0.0);
        let duration = self.seconds.map_or(0.0, |seconds| seconds[test.index()]);
        SECONDS_PER_TEST + duration + build
    }

    /// Counts the test's binary as built. Returns whether that makes its other tests cheaper.
    fn pay_for(&mut self, test: TestId) -> bool {
        self.builds.remove(self.binary(test)).is_some()
    }

    fn binary(&self, test: TestId) -> &'a str {
        self.suite[test].name.binary.as_str()
    }
}

/// Gives out the tests that raise the confidence most, until every edit has reached the target.
pub struct Chooser<'a> {
    target: f64,
    costs: Costs<'a>,
    /// For each test of the suite, whether it may be chosen.
    is_available: Vec<bool>,
    /// The edits that may still need a test.
    edits: Vec<OpenEdit<'a>>,
}

struct OpenEdit<'a> {
    odds: Odds<'a>,
    /// A test's worth only falls as others pass, so an old score is an upper bound. `None` until the
    /// edit needs a test.
    queue: Option<BinaryHeap<Score>>,
}

/// What one test is worth to one edit. The greater score is the better.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Score {
    /// The bits of a float that is not negative, which sort as it does.
    worth: u64,
    /// Tests with similar names are alike, so ties are spread over the suite.
    scattered: usize,
    /// The test's position among those of the edit.
    position: usize,
}

impl<'a> Chooser<'a> {
    /// The required tests are assumed to run first. Only `available` ones are chosen.
    pub fn new(
        forecast: &'a Forecast,
        target: Confidence,
        mut costs: Costs<'a>,
        available: impl IntoIterator<Item = TestId>,
    ) -> Self {
        let mut is_available = vec![false; costs.suite.tests.len()];
        for test in available {
            is_available[test.index()] = true;
        }
        for &test in &forecast.required {
            costs.pay_for(test);
        }
        let odds = forecast.odds_after(&forecast.required);
        let edits = odds.into_iter().map(|odds| OpenEdit { odds, queue: None }).collect();
        Self { target: target.chance(), costs, is_available, edits }
    }

    /// The next test for the edit at `index`, or `None` if that edit is done.
    fn test_for(&mut self, index: usize) -> Option<TestId> {
        let edit = &mut self.edits[index];
        let confidence = edit.odds.confidence();
        if confidence < self.target {
            return edit.best(&self.costs, &self.is_available).map(|(test, _)| test);
        }
        let least_gain = BARGAIN_SHARE * (1.0 - self.target);
        if 1.0 - confidence < least_gain {
            return None;
        }
        let (test, gain) = edit.best(&self.costs, &self.is_available)?;
        let is_bargain = gain >= least_gain && self.costs.of(test) <= BARGAIN_SECONDS;
        is_bargain.then_some(test)
    }
}

impl Iterator for Chooser<'_> {
    type Item = Pick;

    fn next(&mut self) -> Option<Pick> {
        loop {
            let confidence = |&position: &usize| self.edits[position].odds.confidence();
            let weakest =
                (0..self.edits.len()).min_by(|a, b| confidence(a).total_cmp(&confidence(b)))?;
            let Some(test) = self.test_for(weakest) else {
                self.edits.remove(weakest);
                continue;
            };
            let is_newly_built = self.costs.pay_for(test);
            for edit in &mut self.edits {
                edit.odds.pass(test);
                if is_newly_built {
                    edit.score_again(self.costs.binary(test), &self.costs, &self.is_available);
                }
            }
            let confidence = self.edits[weakest].odds.confidence();
            return Some(Pick { test, reason: Reason::RaisesConfidence(confidence) });
        }
    }
}

impl OpenEdit<'_> {
    /// The test that adds most for its cost, with what it adds to the confidence.
    fn best(&mut self, costs: &Costs<'_>, is_available: &[bool]) -> Option<(TestId, f64)> {
        let tests = &self.odds.edit.tests;
        let queue = self.queue.get_or_insert_with(|| {
            let available =
                (0..tests.len()).filter(|&position| is_available[tests[position].index()]);
            available.filter_map(|position| score(&self.odds, position, costs)).collect()
        });
        loop {
            // A test that has passed since it was queued has no score any more.
            let Some(fresh) = score(&self.odds, queue.pop()?.position, costs) else { continue };
            let rival = queue.peek().map_or(0.0, |next| f64::from_bits(next.worth));
            if f64::from_bits(fresh.worth) >= NEARLY * rival {
                return Some((tests[fresh.position], self.odds.gain(fresh.position)?));
            }
            queue.push(fresh);
        }
    }

    /// Queues the tests of a binary again, now that it is built and they cost less.
    fn score_again(&mut self, binary: &str, costs: &Costs<'_>, is_available: &[bool]) {
        let Some(queue) = &mut self.queue else { return };
        for (position, &test) in self.odds.edit.tests.iter().enumerate() {
            if is_available[test.index()] && costs.binary(test) == binary {
                queue.extend(score(&self.odds, position, costs));
            }
        }
    }
}

fn score(odds: &Odds<'_>, position: usize, costs: &Costs<'_>) -> Option<Score> {
    let worth = odds.gain(position)? / costs.of(odds.edit.tests[position]);
    // The sum of no gains is minus zero.
    Some(Score { worth: worth.abs().to_bits(), scattered: position.reverse_bits(), position })
}
