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

pub struct Costs<'a> {
    suite: &'a Suite,
    /// See [`Suite::durations`].
    seconds: Option<&'a [f64]>,
    /// Of each binary that is not built.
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
        SECONDS_PER_TEST + self.seconds.map_or(0.0, |all| all[test.index()]) + build
    }

    /// Returns whether that makes the other tests of its binary cheaper.
    fn pay_for(&mut self, test: TestId) -> bool {
        self.builds.remove(self.binary(test)).is_some()
    }

    fn binary(&self, test: TestId) -> &'a str {
        self.suite[test].name.binary.as_str()
    }
}

pub struct Chooser<'a> {
    target: f64,
    costs: Costs<'a>,
    /// For each test of the suite.
    is_available: Vec<bool>,
    /// Those that may still need a test.
    edits: Vec<OpenEdit<'a>>,
}

struct OpenEdit<'a> {
    odds: Odds<'a>,
    /// A test's worth only falls as others pass, so an old score is an upper bound. `None` until the
    /// edit needs a test.
    queue: Option<BinaryHeap<Score>>,
}

/// The greater is the better.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Score {
    /// The bits of a float that is not negative, which sort as it does.
    worth: u64,
    /// Tests with similar names are alike, so ties are spread over the suite.
    scattered: usize,
    /// Among the tests of the edit.
    position: usize,
}

impl<'a> Chooser<'a> {
    /// The required tests are taken to run first. Only `available` ones are chosen.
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
}

impl Iterator for Chooser<'_> {
    type Item = Pick;

    fn next(&mut self) -> Option<Pick> {
        loop {
            let confidence = |&position: &usize| self.edits[position].odds.confidence();
            let weakest =
                (0..self.edits.len()).min_by(|a, b| confidence(a).total_cmp(&confidence(b)))?;
            let edit = &mut self.edits[weakest];
            let risk_left = 1.0 - edit.odds.confidence();
            let is_needed = edit.odds.confidence() < self.target;
            let least_gain = BARGAIN_SHARE * (1.0 - self.target);
            let best = (is_needed || risk_left >= least_gain)
                .then(|| edit.best(&self.costs, &self.is_available))
                .flatten();
            let is_bargain =
                |test, gain| gain >= least_gain && self.costs.of(test) <= BARGAIN_SECONDS;
            let Some((test, _)) = best.filter(|&(test, gain)| is_needed || is_bargain(test, gain))
            else {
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
    /// With what it adds to the confidence.
    fn best(&mut self, costs: &Costs<'_>, is_available: &[bool]) -> Option<(TestId, f64)> {
        let tests = &self.odds.edit.tests;
        let queue = self.queue.get_or_insert_with(|| {
            let available = (0..tests.len()).filter(|&at| is_available[tests[at].index()]);
            available.filter_map(|position| score(&self.odds, position, costs)).collect()
        });
        loop {
            let Some(fresh) = score(&self.odds, queue.pop()?.position, costs) else { continue };
            let rival = queue.peek().map_or(0.0, |next| f64::from_bits(next.worth));
            if f64::from_bits(fresh.worth) >= NEARLY * rival {
                return Some((tests[fresh.position], self.odds.gain(fresh.position)?));
            }
            queue.push(fresh);
        }
    }

    /// For the tests of a binary that has become cheaper.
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
