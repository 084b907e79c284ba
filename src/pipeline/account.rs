//! The last line of a run: what it did and left out, and about how much time that saved.

use std::collections::BTreeSet;
use std::time::Duration;

use super::execute::Ran;
use crate::model::{Suite, TestId, TestName};
use crate::text::{self, count};

/// How long an ordinary build takes, as a share of an instrumented one with its prints.
const PLAIN_BUILD_SHARE: f64 = 0.65;

pub struct Account {
    /// Those that plain nextest would run, each with its duration.
    tests: Vec<(TestName, f64)>,
    threads: usize,
}

impl Account {
    pub fn new(suite: &Suite, tests: impl Iterator<Item = TestId>, threads: usize) -> Self {
        let seconds = suite.durations();
        let duration = |test: TestId| seconds.as_ref().map_or(0.0, |all| all[test.index()]);
        Self {
            tests: tests.map(|test| (suite[test].name.clone(), duration(test))).collect(),
            threads,
        }
    }

    /// `is_instrumented` unless the run was on the ordinary build, which is plain nextest's.
    pub fn of(&self, ran: &Ran, is_instrumented: bool, took: Duration) -> String {
        let names: BTreeSet<&TestName> = ran.tests.iter().map(|test| &test.name).collect();
        let left_out: Vec<f64> = self
            .tests
            .iter()
            .filter(|(name, _)| !names.contains(name))
            .map(|(_, time)| *time)
            .collect();
        let mut seconds_saved = left_out.iter().sum::<f64>() / self.threads as f64;
        let mut parts = Vec::new();
        if is_instrumented {
            let builds = ran.builds;
            parts.push(match (builds.built, builds.skipped) {
                (0, _) => "built no test binary".to_owned(),
                (built, skipped) => {
                    format!("built {} and skipped {skipped}", count(built, "test binary"))
                }
            });
            let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get());
            let whole_build = builds.seconds + builds.seconds_skipped / cores as f64;
            let in_tests = ran.tests.iter().filter_map(|test| test.seconds).sum::<f64>();
            let beside_tests = took.as_secs_f64() - in_tests / self.threads as f64;
            seconds_saved += PLAIN_BUILD_SHARE * whole_build - beside_tests;
        }
        parts.push(format!(
            "ran {} and left out {}",
            count(ran.tests.len(), "test"),
            left_out.len()
        ));

        let time = text::duration(seconds_saved.abs());
        // Plain nextest would have stopped at the same failure, and nothing says when.
        parts.extend(ran.passed.then(|| match seconds_saved >= 0.0 {
            true => format!("saved about {time}"),
            false => format!("took about {time} longer than plain nextest"),
        }));
        parts.join("; ")
    }
}
