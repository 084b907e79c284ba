//! The chance that some tests catch a fault in an edit, given that the suite can catch it at all.
//! docs/confidence.md describes the model to users. All of it is pure.
//!
//! A fault has a *trigger*: a condition that a test must meet to fail, such as "runs this region four
//! times". [`triggers`] lists the likely ones for an edit, [`odds`] works out the chance that a fault is
//! still hidden, and [`choose`] takes the tests that lower that chance most for their cost.

mod bits;
mod choose;
mod edits;
mod odds;
#[cfg(test)]
mod tests;
mod triggers;

pub use choose::{Chooser, Costs};
pub use edits::{Edit, Locator};
use odds::Odds;
use serde::Serialize;
pub use triggers::{EditModel, Modeller};

use crate::events;
use crate::model::TestId;
use crate::text;

/// While an affected test is left, no more than this is claimed.
const NEARLY_CERTAIN: f64 = 0.999;

/// What is known of the edits before any test runs. Each list of tests is in ascending order.
#[derive(Clone, Default)]
pub struct Forecast {
    pub edits: Vec<EditModel>,
    /// The tests that a plain `--changed` would take.
    pub affected: Vec<TestId>,
    /// The affected tests that the model cannot speak for, such as new ones. They always run.
    pub required: Vec<TestId>,
    /// The tests that have passed on the edited code already.
    pub passed: Vec<TestId>,
}

/// How sure of the edits a selection makes us.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Assurance {
    /// The lowest confidence among the edits. It is 0 while a required test is left.
    pub reached: f64,
    pub edits: usize,
    /// How many affected tests are not taken.
    pub tests_left: usize,
    #[serde(skip)]
    required_left: usize,
}

impl Forecast {
    pub fn is_required(&self, test: TestId) -> bool {
        self.required.binary_search(&test).is_ok()
    }

    /// How sure of the edits we can be if these tests pass.
    pub fn assurance(&self, tests: impl IntoIterator<Item = TestId>) -> Assurance {
        let mut taken: Vec<TestId> = tests.into_iter().collect();
        taken.sort_unstable();
        let count_left = |tests: &[TestId]| {
            tests.iter().filter(|test| taken.binary_search(test).is_err()).count()
        };
        let tests_left = count_left(&self.affected);
        let required_left = count_left(&self.required);
        let reached = match (tests_left, required_left) {
            (0, _) => 1.0,
            (_, 0) => {
                let odds = self.odds_after(&taken);
                odds.iter().map(Odds::confidence).fold(NEARLY_CERTAIN, f64::min)
            }
            _ => 0.0,
        };
        Assurance { reached, edits: self.edits.len(), tests_left, required_left }
    }

    /// The odds of each edit, once `tests` have passed too.
    fn odds_after(&self, tests: &[TestId]) -> Vec<Odds<'_>> {
        let mut by_edit: Vec<_> = self.edits.iter().map(Odds::new).collect();
        for odds in &mut by_edit {
            for &test in self.passed.iter().chain(tests) {
                odds.pass(test);
            }
        }
        by_edit
    }
}

impl Assurance {
    pub fn tell(&self) {
        if let Some(words) = self.in_words() {
            events::conclude("Confidence", words);
        }
    }

    /// A sentence for the user, or `None` if every affected test is taken.
    pub fn in_words(&self) -> Option<String> {
        if self.tests_left == 0 {
            return None;
        }
        let left = text::count(self.tests_left, "affected test");
        // Rounding must not claim more than was reached.
        let chance = text::percent((self.reached * 1000.0).floor() / 1000.0);
        let message = match (self.required_left, self.edits) {
            (0, 0) => format!("{chance}, as no test runs the edited code; {left} left"),
            (0, 1) => format!("{chance} of catching a fault in the edit; {left} left"),
            (0, edits) => {
                format!(
                    "{chance} or more of catching a fault in each of {edits} edits; {left} left"
                )
            }
            (required, _) => {
                format!("unknown: {left} left, and no other test can stand for {required} of them")
            }
        };
        Some(message)
    }
}
