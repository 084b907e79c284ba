//! Reading a `mutants.out` directory.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use serde::Deserialize;

use super::log::{self, Gap};
use crate::error::{Error, Result};
use crate::model::{Suite, TestName};
use crate::text;

#[derive(Debug, PartialEq)]
pub enum MutantFate {
    /// By these tests, of which there is at least one, and by no others.
    Caught(Vec<TestName>),
    Missed,
    /// It does not build.
    Unviable,
    /// It hung or crashed the run, so some tests have no outcome.
    Unfinished,
}

/// As much of `outcomes.json` as is needed.
#[derive(Deserialize)]
struct Outcomes {
    outcomes: Vec<Outcome>,
}

#[derive(Deserialize)]
struct Outcome {
    scenario: Scenario,
    summary: String,
    log_path: String,
    phase_results: Vec<Phase>,
}

#[derive(Deserialize)]
enum Scenario {
    Baseline,
    Mutant {
        /// Older releases give none.
        name: Option<String>,
    },
}

#[derive(Deserialize)]
struct Phase {
    argv: Vec<String>,
}

/// Each mutant's verdict by its name, from a `mutants.out` or the directory that holds one.
pub fn read(directory: &Utf8Path, suite: &Suite) -> Result<BTreeMap<String, MutantFate>> {
    let places = [directory.to_owned(), directory.join("mutants.out")];
    let directory = places.iter().find(|place| place.join("outcomes.json").exists());
    let directory = directory.ok_or_else(|| {
        Error::usage(format!("there is no `outcomes.json` in `{}`", places[0]))
            .hint("name a `mutants.out` directory, or give `--mutants` alone to run cargo-mutants")
    })?;
    let path = directory.join("outcomes.json");
    let Outcomes { outcomes } = serde_json::from_str(&text::read(&path)?).map_err(|error| {
        Error::usage(format!("cannot read `{path}`: {error}")).hint("run cargo-mutants again")
    })?;
    let mut verdicts = BTreeMap::new();
    for outcome in &outcomes {
        let verdict = match (&outcome.scenario, outcome.summary.as_str()) {
            (Scenario::Baseline, "Success") => continue,
            (Scenario::Baseline, _) => {
                return Err(Error::usage(format!("in `{directory}`, the unmutated tests failed"))
                    .hint("mend them, then run cargo-mutants again"));
            }
            (_, "CaughtMutant") => outcome.catchers(directory, suite)?,
            (_, "MissedMutant") => MutantFate::Missed,
            (_, "Unviable") => MutantFate::Unviable,
            _ => MutantFate::Unfinished,
        };
        let name = match &outcome.scenario {
            Scenario::Mutant { name: Some(name) } => name,
            _ => &outcome.log_path,
        };
        verdicts.insert(name.clone(), verdict);
    }
    Ok(verdicts)
}

impl Outcome {
    fn catchers(&self, directory: &Utf8Path, suite: &Suite) -> Result<MutantFate> {
        let path: Utf8PathBuf = directory.join(self.log_path.replace('\\', "/"));
        let bytes = fs_err::read(&path).map_err(Error::usage)?;
        // Tests may print anything, and cargo may have been told to use colour.
        let log = anstream::adapter::strip_str(&String::from_utf8_lossy(&bytes)).to_string();
        let argv = self.phase_results.last().map_or(&[][..], |phase| &phase.argv);
        let failed = if argv.get(1).is_some_and(|subcommand| subcommand == "nextest") {
            log::of_nextest(&log)
        } else {
            log::of_cargo_test(&log, argv.iter().any(|flag| flag == "--no-fail-fast"), suite)
        };
        match failed {
            // Only a doctest caught it, and nextest does not run those.
            Ok(tests) if tests.is_empty() => Ok(MutantFate::Missed),
            Ok(tests) => Ok(MutantFate::Caught(tests)),
            Err(Gap::Crashed) => Ok(MutantFate::Unfinished),
            Err(Gap::FailedFast) => Err(Error::usage(format!(
                "the run in `{path}` stopped at its first failure, so other tests that catch the \
                 mutant are unknown"
            ))
            .hint("run `cargo mutants --test-tool=nextest --cargo-test-arg=--no-fail-fast`")),
            Err(Gap::Unlisted) => {
                Err(Error::usage(format!("`{path}` does not list every test that failed")).hint(
                    "run `cargo mutants --test-tool=nextest --cargo-test-arg=--no-fail-fast \
                     --cargo-test-arg=--final-status-level=fail`",
                ))
            }
        }
    }
}
