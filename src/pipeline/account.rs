//! What a run has done and left out, and about how much time that saved.

use std::collections::BTreeSet;
use std::time::Duration;

use super::execute::Ran;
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
    /// Those whose verdicts let them be left out.
    pub with_pass: &'a BTreeSet<TestName>,
    pub threads: usize,
}

pub struct Account {
    /// `None` if the run was on the ordinary build, which is plain nextest's.
    pub builds: Option<BuildTally>,
    pub ran: usize,
    pub left_out: Vec<(TestName, Omission)>,
    /// Beside plain nextest. After a failure it is `None`: that would have stopped too, and nothing says when.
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

    /// `took` is the time of the whole command.
    pub fn account(&self, ran: &Ran, is_instrumented: bool, took: Duration) -> Account {
        let names = ran.names();
        let omission = |name: &TestName| match (self.with_pass.contains(name), ran.passed) {
            (true, _) => Omission::HasPass,
            (false, true) => Omission::NotChosen,
            (false, false) => Omission::Stopped,
        };
        let left_out = self.names().filter(|name| !names.contains(name));

        let [all, taken] = self.wall_times(ran, |name| names.contains(name));
        let mut seconds_saved = all - taken;
        if is_instrumented {
            let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get());
            let whole_build = ran.builds.seconds + ran.builds.seconds_skipped / cores as f64;
            seconds_saved += PLAIN_BUILD_SHARE * whole_build - (took.as_secs_f64() - taken);
        }
        Account {
            builds: is_instrumented.then_some(ran.builds),
            ran: ran.tests.len(),
            left_out: left_out.map(|name| (name.clone(), omission(name))).collect(),
            seconds_saved: ran.passed.then_some(seconds_saved),
        }
    }

    /// For an audit, which has built and run everything: what a run would have saved that took only the
    /// tests without a pass. Those were known `until_verdicts` after the start.
    pub fn seconds_saved_by_passes(&self, ran: &Ran, until_verdicts: Duration) -> f64 {
        let [all, taken] = self.wall_times(ran, |name| !self.with_pass.contains(name));
        PLAIN_BUILD_SHARE * ran.builds.seconds + all - until_verdicts.as_secs_f64() - taken
    }

    fn names(&self) -> impl Iterator<Item = &TestName> {
        self.tests.iter().map(|&test| &self.suite[test].name)
    }

    /// Of all tests, and of those that are taken. A test that has just run has the duration of that run.
    fn wall_times(&self, ran: &Ran, is_taken: impl Fn(&TestName) -> bool) -> [f64; 2] {
        let mut seconds = self.suite.durations().unwrap_or(vec![0.0; self.suite.tests.len()]);
        for result in &ran.tests {
            if let Some((test, duration)) = self.suite.find(&result.name).zip(result.seconds) {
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
        parts.extend(self.builds.map(|builds| match builds.built {
            0 => "built no test binary".to_owned(),
            built => {
                format!("built {} and skipped {}", count(built, "test binary"), builds.skipped)
            }
        }));
        parts.push(format!("ran {} and left out {}", count(self.ran, "test"), self.left_out.len()));
        parts.extend(self.seconds_saved.map(|seconds| match seconds >= 0.0 {
            true => format!("saved about {}", text::duration(seconds)),
            false => format!("took about {} longer than plain nextest", text::duration(-seconds)),
        }));
        parts.join("; ")
    }
}
