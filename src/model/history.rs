//! How each test has fared, run by run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Occasion, Outcome, TestName};

/// This many runs show a test that fails one time in five, with a chance of 99%.
pub const RUNS_KEPT: usize = 20;

/// How one test ended under nextest.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TestResult {
    #[serde(flatten)]
    pub name: TestName,
    pub outcome: Outcome,
    pub seconds: Option<f64>,
    /// How often it was started, which is more than once if it was retried.
    pub attempts: u32,
}

impl TestResult {
    pub fn failed(&self) -> bool {
        self.outcome == Outcome::Failed
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct PastRun {
    pub occasion: Occasion,
    pub outcome: Outcome,
    pub seconds: Option<f64>,
    pub attempts: u32,
    pub continuity: Continuity,
}

impl PastRun {
    pub fn failed(&self) -> bool {
        self.outcome == Outcome::Failed
    }
}

/// Whether a test met the same code and files as when it was last measured.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Continuity {
    Unknown,
    Changed,
    /// It met the same as in the run at this time.
    SameAs(u64),
}

/// The latest runs of each test of one build, oldest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History(pub BTreeMap<TestName, Vec<PastRun>>);

impl History {
    pub fn of(results: &[TestResult], occasion: &Occasion) -> Self {
        let runs = results.iter().map(|&TestResult { ref name, outcome, seconds, attempts }| {
            let occasion = occasion.clone();
            let continuity = Continuity::Unknown;
            (name.clone(), vec![PastRun { occasion, outcome, seconds, attempts, continuity }])
        });
        Self(runs.collect())
    }

    /// Adds the runs of `other`. A run that both have counts once, so stores that share a past can
    /// be merged.
    pub fn join(&mut self, other: Self) {
        for (test, more) in other.0 {
            let runs = self.0.entry(test).or_default();
            runs.extend(more);
            runs.sort_by(|a, b| a.occasion.cmp(&b.occasion));
            runs.dedup_by(|a, b| a.occasion == b.occasion);
            runs.drain(..runs.len().saturating_sub(RUNS_KEPT));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_runs_are_kept_once_each_in_whatever_order_they_come() {
        let name = TestName::new("a", "b");
        let result =
            TestResult { name: name.clone(), outcome: Outcome::Passed, seconds: None, attempts: 1 };
        let mut history = History::default();
        for at in (0..30).rev().chain(25..35) {
            let occasion = Occasion { at, version: String::new() };
            history.join(History::of(std::slice::from_ref(&result), &occasion));
        }
        let times: Vec<_> = history.0[&name].iter().map(|run| run.occasion.at).collect();
        assert_eq!(times, (15..35).collect::<Vec<_>>());
    }
}
