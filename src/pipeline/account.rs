//! The account of a run: what it has built, run and left out, and about how much time that saved.

use std::collections::BTreeSet;
use std::time::Duration;

use super::execute::RunOutcome;
use crate::measuring::collect::BuildTally;
use crate::model::{Suite, TestId, TestName};
use crate::selecting::budget::{self, Plan};
use crate::text::{self, count};

/// How long an ordinary build takes, as a share of an instrumented one with its prints.
const PLAIN_BUILD_SHARE: f64 = 0.65;

/// The tests that plain nextest would run.
pub struct Roster<'a> {
    pub suite: &'a Suite,
    pub tests: Vec<TestId>,
    /// The tests that have a pass which still holds, and so may be left out.
    pub with_pass: &'a BTreeSet<TestName>,
    pub threads: usize,
}

pub struct Account {
    /// What was built and skipped. It is `None` for a run on the ordinary build, which skips
    /// nothing.
    pub builds: Option<BuildTally>,
    pub tests_run: usize,
    pub left_out: Vec<(TestName, Omission)>,
    /// The time saved compared with plain nextest. It is `None` after a failure: nextest would have
    /// stopped early too, and we cannot know when.
    pub seconds_saved: Option<f64>,
}

/// Why a test has not run.
#[derive(Clone, Copy, PartialEq)]
pub enum Omission {
    HasPass,
    NotChosen,
    Stopped,
}

impl Omission {
    pub const ALL: [Self; 3] = [Self::HasPass, Self::NotChosen, Self::Stopped];

    pub fn in_words(self) -> &'static str {
        match self {
            Self::HasPass => "it has passed on the same code, files and settings",
            Self::NotChosen => "the selection ended without it",
            Self::Stopped => "the run stopped before it",
        }
    }
}

impl<'a> Roster<'a> {
    pub fn of(plan: &'a Plan) -> Self {
        Self {
            suite: &plan.suite,
            tests: plan.candidates.clone(),
            with_pass: &plan.with_pass,
            threads: plan.threads,
        }
    }

    /// Accounts for a run. `took` is the time of the whole command.
    pub fn account(&self, outcome: &RunOutcome, is_instrumented: bool, took: Duration) -> Account {
        let has_run = outcome.names();
        let omission = |name: &TestName| {
            if self.with_pass.contains(name) {
                Omission::HasPass
            } else if outcome.passed {
                Omission::NotChosen
            } else {
                Omission::Stopped
            }
        };
        let left_out = self
            .names()
            .filter(|name| !has_run.contains(name))
            .map(|name| (name.clone(), omission(name)))
            .collect();

        let [suite_seconds, run_seconds] = self.wall_times(outcome, |name| has_run.contains(name));
        let mut seconds_saved = suite_seconds - run_seconds;
        if is_instrumented {
            // Plain nextest would have built the skipped binaries too, on all cores. Against that
            // stands all the time that we have spent outside the tests.
            let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get());
            let whole_build =
                outcome.builds.seconds + outcome.builds.seconds_skipped / cores as f64;
            let overhead = took.as_secs_f64() - run_seconds;
            seconds_saved += PLAIN_BUILD_SHARE * whole_build - overhead;
        }
        Account {
            builds: is_instrumented.then_some(outcome.builds),
            tests_run: outcome.tests.len(),
            left_out,
            seconds_saved: outcome.passed.then_some(seconds_saved),
        }
    }

    /// How much time `--changed` would have saved in an audit, which has built and run everything.
    /// `until_verdicts` is how long it took to learn which tests have a pass.
    pub fn seconds_saved_by_passes(&self, outcome: &RunOutcome, until_verdicts: Duration) -> f64 {
        let [suite_seconds, affected_seconds] =
            self.wall_times(outcome, |name| !self.with_pass.contains(name));
        let with_nextest = PLAIN_BUILD_SHARE * outcome.builds.seconds + suite_seconds;
        let with_changed = until_verdicts.as_secs_f64() + affected_seconds;
        with_nextest - with_changed
    }

    fn names(&self) -> impl Iterator<Item = &TestName> {
        self.tests.iter().map(|&test| &self.suite[test].name)
    }

    /// The wall time of all tests, and of those that are taken. For a test that has just run, the
    /// duration of that run replaces the stored one.
    fn wall_times(&self, outcome: &RunOutcome, is_taken: impl Fn(&TestName) -> bool) -> [f64; 2] {
        let mut seconds = self.suite.durations().unwrap_or(vec![0.0; self.suite.tests.len()]);
        for result in &outcome.tests {
            if let Some(test) = self.suite.find(&result.name)
                && let Some(duration) = result.seconds
            {
                seconds[test.index()] = duration;
            }
        }
        let taken = self.tests.iter().filter(|&&test| is_taken(&self.suite[test].name));
        let duration = |test: &TestId| seconds[test.index()];
        [
            budget::wall_time(self.tests.iter().map(duration), self.threads),
            budget::wall_time(taken.map(duration), self.threads),
        ]
    }
}

impl Account {
    pub fn in_words(&self) -> String {
        let mut parts = Vec::new();
        match self.builds {
            None => {}
            Some(BuildTally { built: 0, .. }) => parts.push("built no test binary".to_owned()),
            Some(BuildTally { built, skipped, .. }) => {
                parts.push(format!("built {} and skipped {skipped}", count(built, "test binary")));
            }
        }
        let tests = count(self.tests_run, "test");
        parts.push(format!("ran {tests} and left out {}", self.left_out.len()));
        if let Some(seconds) = self.seconds_saved {
            parts.push(if seconds >= 0.0 {
                format!("saved about {}", text::duration(seconds))
            } else {
                format!("took about {} longer than plain nextest", text::duration(-seconds))
            });
        }
        parts.join("; ")
    }
}
