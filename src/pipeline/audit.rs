//! `run --changed --audit`: every test has run, and those that would have been left out must have passed.

use std::time::Duration;

use serde::Serialize;

use super::account::Roster;
use super::execute::Ran;
use crate::events;
use crate::model::TestName;
use crate::text::{self, count};
use crate::toolchain::filterset;

#[derive(Serialize)]
pub struct Audit {
    pub missed: Vec<Miss>,
    /// How many tests `--changed` would have left out.
    pub tests_left_out: usize,
    /// Beside plain nextest. It is negative if `--changed` would have taken longer.
    pub seconds_saved: f64,
    /// The line for `[passes]` that prevents all the misses.
    #[serde(skip)]
    pub remedy: Option<String>,
}

/// A test that has failed, and would have been left out.
#[derive(Serialize)]
pub struct Miss {
    #[serde(flatten)]
    pub name: TestName,
    /// The line for `[passes]` that prevents it.
    pub always: String,
}

impl Audit {
    /// `always` is the filterset that covrel.toml has now.
    pub fn new(
        roster: &Roster<'_>,
        ran: &Ran,
        always: Option<&str>,
        until_verdicts: Duration,
    ) -> Self {
        let left_out = || ran.tests.iter().filter(|test| roster.with_pass.contains(&test.name));
        let failed = left_out().filter(|test| test.failed());
        let missed: Vec<&TestName> = failed.map(|test| &test.name).collect();
        let miss = |&name: &&TestName| Miss { name: name.clone(), always: line(always, &[name]) };
        Self {
            remedy: (!missed.is_empty()).then(|| line(always, &missed)),
            missed: missed.iter().map(miss).collect(),
            tests_left_out: left_out().count(),
            seconds_saved: roster.seconds_saved_by_passes(ran, until_verdicts),
        }
    }

    pub fn in_words(&self) -> String {
        let time = text::duration(self.seconds_saved.abs());
        let gain = match self.seconds_saved >= 0.0 {
            true => format!("saved about {time}"),
            false => format!("taken about {time} longer than plain nextest"),
        };
        let misses = match self.missed.len() {
            0 => "no miss".to_owned(),
            1 => "1 miss".to_owned(),
            misses => format!("{misses} misses"),
        };
        let tests = count(self.tests_left_out, "test");
        format!("{misses}; `--changed` would have left out {tests}, and {gain}")
    }

    pub fn tell(&self) {
        for Miss { name, always } in &self.missed {
            events::warn(format!(
                "{name} fails, and `--changed` would have left it out; this line under `[passes]` in \
                 covrel.toml prevents that:\n  {always}"
            ));
        }
        if let Some(remedy) = self.remedy.as_ref().filter(|_| self.missed.len() > 1) {
            events::note(format!("this line prevents all of those:\n  {remedy}"));
        }
        events::conclude("Audited", self.in_words());
    }
}

/// TOML that sets `always` to the `earlier` filterset and these tests.
fn line(earlier: Option<&str>, tests: &[&TestName]) -> String {
    let tests = tests.iter().map(|test| filterset::of_one(test));
    let all: Vec<String> = earlier.map(str::to_owned).into_iter().chain(tests).collect();
    format!("always = {}", toml::Value::from(all.join(" | ")))
}
