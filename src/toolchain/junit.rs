//! Reading and merging nextest's JUnit reports, its stable source of outcomes and durations.
//! <https://nexte.st/docs/machine-readable/junit/>

use std::collections::BTreeMap;
use std::io::BufReader;

use camino::Utf8Path;
use quick_junit::{Report, TestCase, TestCaseStatus, TestSuite};

use super::output_file;
use crate::error::{Error, Result};
use crate::model::{Outcome, TestName, TestResult};

/// The reports of one or more nextest runs, as one.
#[derive(Default)]
pub struct Junit(Option<Report>);

impl Junit {
    pub fn empty() -> Self {
        Self(Some(Report::new("nextest-run")))
    }

    /// Adds the report at `path`, and returns the tests that ran in it.
    pub fn add(&mut self, path: &Utf8Path) -> Result<Vec<TestResult>> {
        let report =
            Report::deserialize(BufReader::new(fs_err::File::open(path)?)).map_err(|error| {
                Error::unfinished(format!("cannot read nextest's JUnit report: {error}"))
            })?;
        let results = results_in(&report);
        match &mut self.0 {
            Some(earlier) => {
                earlier.time = earlier.time.zip(report.time).map(|(a, b)| a + b);
                earlier.add_test_suites(report.test_suites);
            }
            None => self.0 = Some(report),
        }
        Ok(results)
    }

    /// Adds tests that have not run, each with the reason.
    pub fn add_skipped<'a>(&mut self, tests: impl Iterator<Item = (&'a TestName, &'a str)>) {
        let Some(report) = &mut self.0 else { return };
        let mut by_binary = BTreeMap::<&str, BTreeMap<&str, &str>>::new();
        for (name, reason) in tests {
            by_binary.entry(name.binary.as_str()).or_default().insert(&name.test, reason);
        }
        let skipped = |binary: &str, (test, reason): (&str, &str)| {
            let mut status = TestCaseStatus::skipped();
            status.set_message(format!("left out by cargo covrel: {reason}"));
            let mut case = TestCase::new(test, status);
            case.set_classname(binary);
            case
        };
        // quick-junit updates a report's totals only when a suite is added, so we build a new report.
        let mut suites = std::mem::take(&mut report.test_suites);
        let mut whole = Report::new("");
        whole.name = report.name.take();
        whole.uuid = report.uuid;
        whole.timestamp = report.timestamp;
        whole.time = report.time;
        for (binary, mut tests) in by_binary {
            let known = suites.iter().position(|suite| suite.name.as_str() == binary);
            let position = known.unwrap_or_else(|| {
                suites.push(TestSuite::new(binary));
                suites.len() - 1
            });
            let suite = &mut suites[position];
            // A test that the report already has is not added again.
            for case in &suite.test_cases {
                tests.remove(case.name.as_str());
            }
            suite.add_test_cases(tests.into_iter().map(|test| skipped(binary, test)));
        }
        whole.add_test_suites(suites);
        *report = whole;
    }

    pub fn save(&self, path: &Utf8Path) -> Result<()> {
        let Some(report) = &self.0 else { return Ok(()) };
        let xml = report.to_string().map_err(Error::unfinished)?;
        output_file::replace(path, |out| out.write_all(xml.as_bytes()))
    }
}

/// One result for each test that ran.
fn results_in(report: &Report) -> Vec<TestResult> {
    // Setup scripts are reported as suites too, under names that start with `@`.
    let suites = report.test_suites.iter().filter(|suite| !suite.name.starts_with('@'));
    let all_rounds =
        suites.flat_map(|suite| suite.test_cases.iter().filter_map(|case| result_of(suite, case)));

    // A stress test has a result for each round. The first failure stands for them all.
    let mut results = Vec::<TestResult>::new();
    let mut positions = BTreeMap::new();
    for result in all_rounds {
        let Some(&position) = positions.get(&result.name) else {
            positions.insert(result.name.clone(), results.len());
            results.push(result);
            continue;
        };
        if result.outcome != Outcome::Passed && !results[position].failed() {
            results[position] = result;
        }
    }
    results
}

/// `None` if the test was skipped.
fn result_of(suite: &TestSuite, case: &TestCase) -> Option<TestResult> {
    let (outcome, retries) = match &case.status {
        TestCaseStatus::Success { flaky_runs } if flaky_runs.is_empty() => (Outcome::Passed, 0),
        TestCaseStatus::Success { flaky_runs } => (Outcome::Flaky, flaky_runs.len()),
        TestCaseStatus::NonSuccess { reruns, .. } => (Outcome::Failed, reruns.runs.len()),
        TestCaseStatus::Skipped { .. } => return None,
    };
    let binary = suite.name.split_once("@stress-").map_or(suite.name.as_str(), |(id, _)| id);
    Some(TestResult {
        name: TestName::new(binary, &case.name),
        seconds: case.time.map(|time| (time.as_secs_f64() * 1000.0).round() / 1000.0),
        outcome,
        attempts: 1 + retries as u32,
    })
}
