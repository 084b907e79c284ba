//! Reading a `mutants.out` directory.

use std::collections::{BTreeMap, BTreeSet};

use camino::{Utf8Path, Utf8PathBuf};
use serde::Deserialize;

use super::log::{self, Gap};
use crate::error::{Error, Result};
use crate::model::{Place, Span, Suite, TestName};
use crate::text;

/// The results of one run of cargo-mutants. Both maps are keyed by the mutant's name.
#[derive(Default)]
pub struct MutantsOut {
    pub fates: BTreeMap<String, MutantFate>,
    pub sites: BTreeMap<String, Site>,
    pub baseline: Baseline,
}

pub struct Site {
    pub package: String,
    /// `None` for a mutant of a constant.
    pub function: Option<Place>,
}

/// The packages whose tests passed before any mutation.
pub enum Baseline {
    Workspace,
    Packages(BTreeSet<String>),
}

impl Default for Baseline {
    fn default() -> Self {
        Self::Packages(BTreeSet::new())
    }
}

impl Baseline {
    /// Reads the packages from the command that ran the tests.
    fn of(argv: &[String]) -> Self {
        if argv.iter().any(|flag| flag == "--workspace") {
            return Self::Workspace;
        }
        let packages = argv.iter().filter_map(|flag| flag.strip_prefix("--package="));
        Self::Packages(packages.filter_map(|id| id.split('@').next()).map(str::to_owned).collect())
    }

    pub fn covers(&self, package: &str) -> bool {
        match self {
            Self::Workspace => true,
            Self::Packages(packages) => packages.contains(package),
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum MutantFate {
    /// These tests failed, and no others. There is at least one.
    Caught(Vec<TestName>),
    Missed,
    /// It does not build.
    Unviable,
    /// It hung or crashed the run, so some tests have no outcome.
    Unfinished,
}

impl MutantFate {
    pub fn catchers(&self) -> &[TestName] {
        if let Self::Caught(tests) = self { tests } else { &[] }
    }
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
    Mutant(Mutant),
}

/// Older releases of cargo-mutants leave out some of these fields.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Mutant {
    name: Option<String>,
    package: String,
    file: String,
    function: Option<serde_json::Value>,
}

impl Mutant {
    fn site(&self) -> Site {
        let line = |end: &str| {
            let function = self.function.as_ref()?;
            let number = function["span"][end]["line"].as_u64()?;
            number.try_into().ok()
        };
        let function = line("start").zip(line("end")).map(|(first, last)| Place {
            path: self.file.as_str().into(),
            span: Span::new([first, 0, last, 0]),
        });
        Site { package: self.package.clone(), function }
    }
}

#[derive(Deserialize)]
struct Phase {
    argv: Vec<String>,
}

/// Takes a `mutants.out` or the directory that holds one.
pub fn read(directory: &Utf8Path, suite: &Suite) -> Result<MutantsOut> {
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
    let mut out = MutantsOut::default();
    for outcome in &outcomes {
        let Scenario::Mutant(mutant) = &outcome.scenario else {
            if outcome.summary != "Success" {
                return Err(Error::usage(format!("in `{directory}`, the unmutated tests failed"))
                    .hint("mend them, then run cargo-mutants again"));
            }
            out.baseline = Baseline::of(outcome.test_command());
            continue;
        };
        let fate = match outcome.summary.as_str() {
            "CaughtMutant" => outcome.catchers(directory, suite)?,
            "MissedMutant" => MutantFate::Missed,
            "Unviable" => MutantFate::Unviable,
            _ => MutantFate::Unfinished,
        };
        let name = mutant.name.as_ref().unwrap_or(&outcome.log_path);
        out.fates.insert(name.clone(), fate);
        out.sites.insert(name.clone(), mutant.site());
    }
    Ok(out)
}

impl Outcome {
    fn test_command(&self) -> &[String] {
        self.phase_results.last().map_or(&[], |phase| &phase.argv)
    }

    fn catchers(&self, directory: &Utf8Path, suite: &Suite) -> Result<MutantFate> {
        let path: Utf8PathBuf = directory.join(self.log_path.replace('\\', "/"));
        let bytes = fs_err::read(&path).map_err(Error::usage)?;
        // Tests may print anything, and cargo may have been told to use colour.
        let log = anstream::adapter::strip_str(&String::from_utf8_lossy(&bytes)).to_string();
        let argv = self.test_command();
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
