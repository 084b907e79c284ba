//! What past runs say of each test: whether it is flaky, failing, slow or slowing.

use std::io::{self, Write};

use serde::Serialize;

use crate::model::{Continuity, History, Outcome, PastRun, TestName};
use crate::text;
use crate::text::table::Table;

/// How many tests of each list the text shows. JSON has them all, except that the list of slow
/// tests would have no end.
const SHOWN: usize = 10;
/// Less than this is within what starting a process varies by.
const NOTICEABLE_SECONDS: f64 = 0.1;
/// A test is slowing if its last passes take this many times as long as its first.
const SLOWING: f64 = 1.5;
/// How many of the first passes are compared with as many of the last.
const ENDS: usize = 3;

/// The tests whose history deserves a look, the worst of each kind first.
#[derive(Serialize)]
pub struct Overview<'a> {
    tests: usize,
    flaky: Vec<TestFigures<'a>>,
    failing: Vec<TestFigures<'a>>,
    slow: Vec<TestFigures<'a>>,
    slowing: Vec<TestFigures<'a>>,
}

/// The figures of one test's history.
#[derive(Clone, Serialize)]
pub struct TestFigures<'a> {
    #[serde(flatten)]
    name: &'a TestName,
    runs: usize,
    /// This includes the failures that a retry has made up for.
    failures: usize,
    failures_in_a_row: usize,
    flaky: bool,
    /// The median duration of its last passes.
    seconds: Option<f64>,
    /// The median duration of its first passes, if it has enough.
    seconds_before: Option<f64>,
}

/// One test's runs, oldest first.
#[derive(Serialize)]
pub struct TestHistory<'a> {
    #[serde(flatten)]
    figures: TestFigures<'a>,
    history: Vec<RunRow<'a>>,
}

#[derive(Serialize)]
struct RunRow<'a> {
    /// When the test ran, in seconds since 1970.
    at: u64,
    outcome: Outcome,
    seconds: Option<f64>,
    attempts: u32,
    /// A digest of the source.
    version: &'a str,
    /// Whether an earlier run of the same code and files ended otherwise.
    flaky: bool,
}

impl<'a> TestFigures<'a> {
    fn of(name: &'a TestName, runs: &[PastRun]) -> Self {
        let passes = runs.iter().filter(|run| run.outcome == Outcome::Passed);
        let times: Vec<_> = passes.filter_map(|run| run.seconds).collect();
        let (first, last) = times.split_at(times.len().saturating_sub(ENDS));
        Self {
            name,
            runs: runs.len(),
            failures: runs.iter().filter(|run| run.outcome != Outcome::Passed).count(),
            failures_in_a_row: runs.iter().rev().take_while(|run| run.failed()).count(),
            flaky: (0..runs.len()).any(|index| is_flaky(&runs[index], &runs[..index])),
            seconds: median(last),
            seconds_before: first.get(..ENDS).and_then(median),
        }
    }

    /// How much longer the test takes than it did, if it is slowing.
    fn seconds_gained(&self) -> Option<f64> {
        let now = self.seconds?;
        let before = self.seconds_before?;
        (now >= SLOWING * before && now - before >= NOTICEABLE_SECONDS).then_some(now - before)
    }
}

/// Whether a run passed only on a retry, or ended otherwise than an `earlier` run of the same code.
fn is_flaky(run: &PastRun, earlier: &[PastRun]) -> bool {
    let is_same = |other: &PastRun| match run.continuity {
        Continuity::SameAs(at) if at == other.occasion.at => true,
        Continuity::Changed => false,
        _ => other.occasion.version == run.occasion.version,
    };
    run.outcome == Outcome::Flaky
        || earlier.iter().any(|other| other.failed() != run.failed() && is_same(other))
}

fn median(seconds: &[f64]) -> Option<f64> {
    let mut sorted = seconds.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.get(sorted.len() / 2).copied()
}

fn time(seconds: Option<f64>) -> String {
    seconds.map_or_else(|| "-".to_owned(), text::duration)
}

impl<'a> Overview<'a> {
    pub fn new(history: &'a History) -> Self {
        let tests: Vec<_> =
            history.0.iter().map(|(name, runs)| TestFigures::of(name, runs)).collect();
        let worst_first = |score: fn(&TestFigures<'_>) -> Option<f64>| {
            let mut scored: Vec<_> =
                tests.iter().filter_map(|test| Some((score(test)?, test))).collect();
            scored.sort_by(|(a, _), (b, _)| b.total_cmp(a));
            scored.into_iter().map(|(_, test)| test.clone()).collect::<Vec<_>>()
        };
        let mut slow =
            worst_first(|test| test.seconds.filter(|seconds| *seconds >= NOTICEABLE_SECONDS));
        slow.truncate(SHOWN);
        Self {
            tests: tests.len(),
            flaky: worst_first(|test| {
                test.flaky.then_some(test.failures as f64 / test.runs as f64)
            }),
            failing: worst_first(|test| {
                (test.failures_in_a_row > 0).then_some(test.failures_in_a_row as f64)
            }),
            slowing: worst_first(|test| test.seconds_gained()),
            slow,
        }
    }

    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        type Cell = fn(&TestFigures<'_>) -> String;
        let lists: [(_, _, _, Cell); 4] = [
            ("Flaky: passed and failed on the same code", &self.flaky, ">failed", |test| {
                format!("{} of {}", test.failures, test.runs)
            }),
            ("Failing", &self.failing, ">in a row", |test| test.failures_in_a_row.to_string()),
            ("Slowest", &self.slow, ">time", |test| time(test.seconds)),
            ("Slowing", &self.slowing, ">time", |test| {
                format!("{} to {}", time(test.seconds_before), time(test.seconds))
            }),
        ];
        for (title, tests, heading, cell) in lists {
            if tests.is_empty() {
                continue;
            }
            let mut table = Table::new([heading, "test"]);
            for test in tests.iter().take(SHOWN) {
                table.row([&cell(test), &test.name]);
            }
            write!(out, "{title}\n{table}")?;
            match tests.len().saturating_sub(SHOWN) {
                0 => writeln!(out)?,
                more => writeln!(out, "and {more} more; `--format json` has them all\n")?,
            }
        }
        let flaky = self.flaky.len();
        let failing = self.failing.len();
        let slowing = self.slowing.len();
        let tests = text::count(self.tests, "test");
        writeln!(out, "Of {tests}: {flaky} flaky, {failing} failing, {slowing} slowing.")
    }
}

impl<'a> TestHistory<'a> {
    pub fn new(name: &'a TestName, runs: &'a [PastRun]) -> Self {
        let rows = runs.iter().enumerate().map(|(index, run)| RunRow {
            at: run.occasion.at / 1000,
            outcome: run.outcome,
            seconds: run.seconds,
            attempts: run.attempts,
            version: &run.occasion.version,
            flaky: is_flaky(run, &runs[..index]),
        });
        Self { figures: TestFigures::of(name, runs), history: rows.collect() }
    }

    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut table = Table::new(["when", "source", ">time", "outcome"]);
        for row in &self.history {
            let outcome = match (row.outcome, row.flaky) {
                (Outcome::Flaky, _) => &format!("passed at attempt {}", row.attempts),
                (Outcome::Passed, false) => "passed",
                (Outcome::Failed, false) => "failed",
                (Outcome::Passed, true) => "passed, on code that it had failed on",
                (Outcome::Failed, true) => "failed, on code that it had passed on",
            };
            let version = row.version.get(..8).unwrap_or(row.version);
            table.row([&text::age(row.at), &version, &time(row.seconds), &outcome]);
        }
        let TestFigures { name, flaky, .. } = self.figures;
        write!(out, "{name}{}\n{table}", if flaky { " is flaky" } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Occasion;

    /// Each word is a run: `+` or `-` for its outcome, its version, and `=` or `!` if it is known to
    /// have met the same as the run before, or not.
    fn runs(words: &str) -> Vec<PastRun> {
        let runs = (1..).zip(words.split(' ')).map(|(at, word)| PastRun {
            occasion: Occasion { at, version: word[1..2].to_owned() },
            outcome: if word.starts_with('+') { Outcome::Passed } else { Outcome::Failed },
            seconds: None,
            attempts: 1,
            continuity: match &word[2..] {
                "=" => Continuity::SameAs(at - 1),
                "!" => Continuity::Changed,
                _ => Continuity::Unknown,
            },
        });
        runs.collect()
    }

    #[test]
    fn only_two_outcomes_on_the_same_code_are_flaky() {
        let name = TestName::new("a", "b");
        let is_flaky = |words| TestFigures::of(&name, &runs(words)).flaky;
        for words in ["+a +a -a +a", "+a -b +c -a", "+a -b! +c="] {
            assert!(is_flaky(words), "{words}");
        }
        for words in ["+a -b +c", "+a -b -b +a", "+a -a! +a!", "-a -b= +c!"] {
            assert!(!is_flaky(words), "{words}");
        }
    }

    #[test]
    fn a_test_is_slowing_only_if_that_lasts_and_matters() {
        let name = TestName::new("a", "b");
        let gained = |times: [f64; 6]| {
            let mut runs = runs("+a +a +a +a +a +a");
            runs.iter_mut().zip(times).for_each(|(run, time)| run.seconds = Some(time));
            TestFigures::of(&name, &runs).seconds_gained()
        };
        assert_eq!(gained([1.0, 9.0, 1.0, 2.0, 1.0, 3.0]), Some(1.0));
        assert_eq!(gained([1.0, 1.0, 1.0, 1.0, 1.0, 9.0]), None);
        assert_eq!(gained([0.01, 0.01, 0.01, 0.05, 0.05, 0.05]), None);
    }
}
