//! `run --changed --audit`: every test has run, and those that would have been left out must have passed.

use std::time::Duration;

use serde::Serialize;

use super::account::Roster;
use super::execute::RunOutcome;
use crate::events;
use crate::model::TestName;
use crate::text::{self, count};
use crate::toolchain::filterset;

#[derive(Serialize)]
pub struct Audit {
    pub missed: Vec<Miss>,
    /// How many tests `--changed` would have left out.
    pub tests_left_out: usize,
    /// What `--changed` would have saved compared with plain nextest. It can be negative.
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
        outcome: &RunOutcome,
        always: Option<&str>,
        until_verdicts: Duration,
    ) -> Self {
        let left_out: Vec<_> =
            outcome.tests.iter().filter(|test| roster.with_pass.contains(&test.name)).collect();
        let failed: Vec<&TestName> =
            left_out.iter().filter(|test| test.failed()).map(|test| &test.name).collect();
        let missed = failed
            .iter()
            .map(|&name| Miss { name: name.clone(), always: always_line(always, &[name]) })
            .collect();
        Self {
            missed,
            tests_left_out: left_out.len(),
            seconds_saved: roster.seconds_saved_by_passes(outcome, until_verdicts),
            remedy: (!failed.is_empty()).then(|| always_line(always, &failed)),
        }
    }

    pub fn in_words(&self) -> String {
        let time = text::duration(self.seconds_saved.abs());
        let gain = if self.seconds_saved >= 0.0 {
            format!("saved about {time}")
        } else {
            format!("taken about {time} longer than plain nextest")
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
        if self.missed.len() > 1
            && let Some(remedy) = &self.remedy
        {
            events::note(format!("this line prevents all of those:\n  {remedy}"));
        }
        events::conclude("Audited", self.in_words());
    }
}

/// A line of TOML that sets `always` to the `earlier` filterset and these tests.
fn always_line(earlier: Option<&str>, tests: &[&TestName]) -> String {
    let mut filtersets = Vec::new();
    filtersets.extend(earlier.map(str::to_owned));
    filtersets.extend(tests.iter().map(|test| filterset::of_one(test)));
    format!("always = {}", toml::Value::from(filtersets.join(" | ")))
}
