//! Which tests failed, from the log of one mutant. cargo-mutants records that nowhere else, so
//! each list is checked against the runner's own count.

use std::collections::BTreeSet;

use crate::model::{Suite, TestName};

/// Why a log does not name all the tests that fail.
#[derive(Debug, PartialEq)]
pub enum Gap {
    /// The run stopped at its first failure.
    FailedFast,
    /// The runner, or a binary with many tests in it, ended without a report.
    Crashed,
    /// The report does not name as many failures as it counts.
    Unlisted,
}

/// Reads the lines that end a run:
///
/// ```text
///      Summary [   1.110s] 34 tests run: 33 passed, 1 failed, 0 skipped
///         FAIL [   0.141s] (16/34) semver::test_version_req test_caret
/// ```
pub fn of_nextest(log: &str) -> Result<Vec<TestName>, Gap> {
    let (_, report) = log.rsplit_once("\n     Summary [").ok_or(Gap::Crashed)?;
    let mut lines = report.lines();
    let first_line = lines.next().ok_or(Gap::Unlisted)?;
    let (_, summary) = first_line.split_once("] ").ok_or(Gap::Unlisted)?;
    let run = summary.split(' ').next().unwrap_or_default();
    // A run that was cut short says so as in `7/9 tests run`.
    if run.contains('/') {
        return Err(Gap::FailedFast);
    }
    let failed: BTreeSet<_> = lines.filter_map(nextest_failure).collect();
    let counted = number_before(" passed", summary).map(|passed| passed + failed.len());
    if failed.is_empty() || counted != run.parse().ok() {
        return Err(Gap::Unlisted);
    }
    Ok(failed.into_iter().collect())
}

fn nextest_failure(line: &str) -> Option<TestName> {
    let (status, rest) = line.split_once(" [")?;
    // nextest right-aligns each status to the twelfth column. A test's own output seldom looks like that.
    let is_status = status.len() == 12 && !status.contains(char::is_lowercase);
    let fails = ["FAIL", "FL+LK", "SIG", "ABORT", "TIMEOUT", "TMT", "TRY"];
    let is_failure = fails.iter().any(|word| status.contains(word))
        && !["PASS", "SLOW"].iter().any(|word| status.contains(word));
    if !is_status || !is_failure {
        return None;
    }
    let (_, rest) = rest.split_once("] ")?;
    let name = if rest.starts_with('(') { rest.split_once(") ")?.1 } else { rest };
    name.split_once(' ').map(|(binary, test)| TestName::new(binary, test))
}

/// Reads the lines that end each binary that fails:
///
/// ```text
/// failures:
///     test_caret
///
/// test result: FAILED. 19 passed; 1 failed; 0 ignored; 0 measured; 0 filtered out
///
/// error: test failed, to rerun pass `-p semver --test test_version_req`
/// ```
pub fn of_cargo_test(log: &str, keeps_going: bool, suite: &Suite) -> Result<Vec<TestName>, Gap> {
    const RERUN: &str = "error: test failed, to rerun pass `";
    let mut binaries = suite.tests.chunk_by(|a, b| a.name.binary == b.name.binary);
    let mut failed = Vec::new();
    for (end, _) in log.match_indices(RERUN) {
        if !keeps_going && binaries.nth(1).is_some() {
            return Err(Gap::FailedFast);
        }
        let flags = log[end + RERUN.len()..].split('`').next().unwrap_or_default();
        let binary = binary_id(flags).ok_or(Gap::Unlisted)?;
        let output = log[..end].rsplit("\n     Running ").next().unwrap_or_default();
        let (output, result) = output.rsplit_once("\ntest result: FAILED").ok_or(Gap::Crashed)?;
        let (_, names) = output.rsplit_once("\nfailures:").ok_or(Gap::Unlisted)?;
        let names: Vec<_> = names.lines().filter_map(|line| line.strip_prefix("    ")).collect();
        if number_before(" failed", result) != Some(names.len()) {
            return Err(Gap::Unlisted);
        }
        failed.extend(names.into_iter().map(|test| TestName::new(&binary, test)));
    }
    if failed.is_empty() && !log.contains("error: doctest failed") {
        return Err(Gap::Crashed);
    }
    Ok(failed)
}

/// nextest's name for the binary that cargo's flags pick.
fn binary_id(flags: &str) -> Option<String> {
    match flags.split(' ').collect::<Vec<_>>()[..] {
        ["-p", package, "--lib"] => Some(package.to_owned()),
        ["-p", package, "--test", name] => Some(format!("{package}::{name}")),
        ["-p", package, kind, name] => {
            Some(format!("{package}::{}/{name}", kind.strip_prefix("--")?))
        }
        _ => None,
    }
}

fn number_before(word: &str, text: &str) -> Option<usize> {
    let (before, _) = text.split_once(word)?;
    before.rsplit(' ').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(found: Result<Vec<TestName>, Gap>) -> Result<String, Gap> {
        found.map(|tests| tests.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
    }

    #[test]
    fn nextest_fails_in_many_ways() {
        let log = "
        FAIL [   0.1s] (1/7) a before_the_summary
     Summary [   1.1s] 7 tests run: 3 passed (1 slow, 1 flaky), 3 failed, 1 timed out, 0 skipped
        SLOW [  61.0s] (1/7) a slow
   FLAKY 2/2 [   0.1s] (2/7) a flaky
  TRY 2 FAIL [   0.1s] (3/7) a retried
     SIGABRT [   0.1s] (4/7) a::b aborts
     TIMEOUT [   9.0s] (5/7) a hangs
        FAIL [   0.1s] a::bin/c with (odd) [name] too
error: test run failed";
        let expected = "a hangs, a retried, a::b aborts, a::bin/c with (odd) [name] too";
        assert_eq!(names(of_nextest(log)).unwrap(), expected);
        assert_eq!(of_nextest(&log.replace("] 7 tests", "] 7/9 tests")), Err(Gap::FailedFast));
        assert_eq!(of_nextest(&log.replace("SIGABRT", "UNKNOWN")), Err(Gap::Unlisted));
        assert_eq!(of_nextest(&log[..50]), Err(Gap::Crashed));
    }

    #[test]
    fn cargo_test_names_the_binary_after_its_failures() {
        let log = "
     Running `target/debug/deps/a-1`
failures:

---- m::one stdout ----
    printed

failures:
    m::one

test result: FAILED. 3 passed; 1 failed; 0 ignored

error: test failed, to rerun pass `-p a --bin c`
";
        let one = crate::testing::suite(["a x"]);
        let two = crate::testing::suite(["a x", "b x"]);
        assert_eq!(names(of_cargo_test(log, true, &two)).unwrap(), "a::bin/c m::one");
        assert_eq!(names(of_cargo_test(log, false, &one)).unwrap(), "a::bin/c m::one");
        assert_eq!(of_cargo_test(log, false, &two), Err(Gap::FailedFast));
        let crash =
            format!("{log}     Running `b`\nerror: test failed, to rerun pass `-p a --lib`");
        assert_eq!(of_cargo_test(&crash, true, &two), Err(Gap::Crashed));
        assert_eq!(of_cargo_test("error: doctest failed", false, &two), Ok(Vec::new()));
    }
}
