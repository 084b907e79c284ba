//! nextest's JUnit report, its stable source of outcomes and durations.

use std::io::{BufReader, BufWriter};

use camino::Utf8Path;
use quick_junit::{Report, TestCaseStatus};

use crate::error::{Error, Result};
use crate::model::{Outcome, Test, TestName};

/// The reports of one or more nextest runs, as one.
#[derive(Default)]
pub struct Junit(Option<Report>);

impl Junit {
    /// Adds the report at `path`, and returns the tests that ran in it.
    pub fn add(&mut self, path: &Utf8Path) -> Result<Vec<Test>> {
        let report =
            Report::deserialize(BufReader::new(fs_err::File::open(path)?)).map_err(|error| {
                Error::unfinished(format!("cannot read nextest's JUnit report: {error}"))
            })?;
        let tests = tests(&report);
        match &mut self.0 {
            Some(earlier) => {
                earlier.time = earlier.time.zip(report.time).map(|(a, b)| a + b);
                earlier.add_test_suites(report.test_suites);
            }
            none => *none = Some(report),
        }
        Ok(tests)
    }

    pub fn save(&self, path: &Utf8Path) -> Result<()> {
        let Some(report) = &self.0 else { return Ok(()) };
        fs_err::create_dir_all(path.parent().unwrap_or(path))?;
        report.serialize(BufWriter::new(fs_err::File::create(path)?)).map_err(Error::unfinished)
    }
}

fn tests(report: &Report) -> Vec<Test> {
    // Setup scripts are reported as suites too, under names that start with `@`.
    let suites = report.test_suites.iter().filter(|suite| !suite.name.starts_with('@'));
    let cases = suites.flat_map(|suite| suite.test_cases.iter().map(move |case| (suite, case)));
    let tests = cases.filter_map(|(suite, case)| {
        let outcome = match &case.status {
            TestCaseStatus::Success { flaky_runs } if flaky_runs.is_empty() => Outcome::Passed,
            TestCaseStatus::Success { .. } => Outcome::Flaky,
            TestCaseStatus::NonSuccess { .. } => Outcome::Failed,
            TestCaseStatus::Skipped { .. } => return None,
        };
        Some(Test {
            name: TestName::new(&suite.name, &case.name),
            seconds: case.time.map(|time| (time.as_secs_f64() * 1000.0).round() / 1000.0),
            outcome: Some(outcome),
        })
    });
    tests.collect()
}
