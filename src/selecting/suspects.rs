//! The places most likely at fault when tests fail: edits that the failing tests run, and few others.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use serde::Serialize;

use super::changes::edited_entities;
use crate::model::{Coverage, EntityKind, Place, Suite, Test, TestId};
use crate::text;

/// More would be a list of the edits.
const MOST: usize = 3;

/// Functions by their path and their label, which outlive an edit above them.
pub type Edited = BTreeSet<(String, String)>;

#[derive(Debug, PartialEq, Serialize)]
pub struct Suspect {
    pub path: String,
    pub line: u32,
    /// `None` for an edit outside any function, of which nothing tells who runs it.
    pub function: Option<String>,
    /// For people.
    pub reason: String,
    /// How many of the tests that have failed run it, and how many of those that pass.
    pub failing: Option<usize>,
    pub passing: Option<usize>,
    #[serde(skip)]
    score: f64,
}

/// A suite after a run.
pub struct Scene<'a> {
    pub suite: &'a Suite,
    pub coverage: &'a [Coverage],
    /// Those that have failed in this run.
    pub failed: &'a [TestId],
    /// The edits since the run before, as the source has them now.
    pub hunks: &'a [Place],
    /// Those before, which the failed tests have not passed on either.
    pub earlier: &'a Edited,
}

impl Scene<'_> {
    /// Best first; and the edited functions that failed tests run, for the next time.
    pub fn suspects(&self) -> (Vec<Suspect>, Edited) {
        let of_kind = |kind| self.coverage.iter().find(|coverage| coverage.kind == kind);
        let regions = of_kind(EntityKind::Region);
        let mut suspects = Vec::new();
        let mut edited = Edited::new();
        let mut outside = BTreeSet::from_iter(self.hunks);
        let kinds = [EntityKind::Function, EntityKind::TestFunction];
        for functions in kinds.into_iter().filter_map(of_kind) {
            let mut hunks_in = BTreeMap::<_, Vec<_>>::new();
            for hunk in self.hunks {
                if let Some(at) = innermost(functions, hunk) {
                    outside.remove(hunk);
                    hunks_in.entry(at).or_default().push(hunk.clone());
                }
            }
            for (at, function) in functions.entities.iter().enumerate() {
                let Some(place) = &function.place else { continue };
                let key = || (place.path.to_string(), function.label.to_string());
                let hunks = hunks_in.remove(&at).unwrap_or_default();
                if hunks.is_empty() && (self.earlier.is_empty() || !self.earlier.contains(&key())) {
                    continue;
                }
                let whole = self.tally(functions, &|entity| entity == at);
                if whole.0 == 0 {
                    continue;
                }
                edited.insert(key());
                // An edit can also break a test that no longer gets to it, so that only counts less.
                let exact = regions.filter(|_| functions.kind == EntityKind::Function);
                let exact = exact.filter(|_| !hunks.is_empty()).map(|regions| {
                    let is_edited = edited_entities(regions, &hunks);
                    self.tally(regions, &|entity| is_edited[entity])
                });
                let (tally, weight) = match exact {
                    Some((0, _)) => (whole, 0.5),
                    exact => (exact.unwrap_or(whole), 1.0),
                };
                suspects.push(Suspect {
                    path: place.path.to_string(),
                    line: hunks.first().unwrap_or(place).span.start.line,
                    function: function.paths().next().map(str::to_owned),
                    reason: self.reason(tally),
                    failing: Some(tally.0),
                    passing: Some(tally.1),
                    score: weight * self.ochiai(tally),
                });
            }
        }
        suspects.sort_by(|a, b| b.score.total_cmp(&a.score));
        suspects.truncate(MOST);
        let lines = outside.into_iter().map(|hunk| (&*hunk.path, hunk.span.start.line));
        let lines = BTreeSet::from_iter(lines.filter(|&(_, line)| line < u32::MAX));
        if suspects.len() + lines.len() <= MOST {
            suspects.extend(lines.into_iter().map(|(path, line)| Suspect::outside(path, line)));
        }
        (suspects, edited)
    }

    /// Those that are known to pass on this code.
    fn passed(&self) -> impl Iterator<Item = TestId> {
        let has_passed = |test: &Test| !test.failed() && test.measured.is_some();
        let is_known =
            move |&test: &TestId| has_passed(&self.suite[test]) && !self.suite[test].is_outdated();
        self.suite.ids().filter(is_known)
    }

    /// How many of the failed tests run an entity that `counts`, and how many of the passed.
    fn tally(&self, coverage: &Coverage, counts: &dyn Fn(usize) -> bool) -> (usize, usize) {
        let runs = |test: &TestId| {
            coverage
                .spectrum(*test)
                .is_some_and(|spectrum| spectrum.entities().any(|e| counts(e.index())))
        };
        (self.failed.iter().copied().filter(runs).count(), self.passed().filter(runs).count())
    }

    fn ochiai(&self, (failing, passing): (usize, usize)) -> f64 {
        failing as f64 / ((self.failed.len() * (failing + passing)) as f64).sqrt()
    }

    fn reason(&self, (failing, passing): (usize, usize)) -> String {
        let failed = match self.failed.len() {
            1 => "the failing test".to_owned(),
            all if all == failing => format!("all {all} failing tests"),
            all => format!("{failing} of {}", text::count(all, "failing test")),
        };
        format!("edited; run by {failed} and {passing} of {} passing", self.passed().count())
    }
}

/// The position of the function that an edit starts in.
fn innermost(functions: &Coverage, hunk: &Place) -> Option<usize> {
    let places = functions.entities.iter().enumerate();
    let places = places.filter_map(|(at, function)| Some((function.place.as_ref()?, at)));
    let around =
        places.filter(|(place, _)| place.path == hunk.path && place.span.contains(hunk.span.start));
    around.max_by_key(|(place, _)| place.span.start).map(|(_, at)| at)
}

impl Suspect {
    fn outside(path: &str, line: u32) -> Self {
        let path = path.to_owned();
        let reason = "edited, outside any function".to_owned();
        Self { path, line, function: None, reason, failing: None, passing: None, score: 0.0 }
    }
}

impl Display for Suspect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.path, self.line)?;
        self.function.iter().try_for_each(|function| write!(f, " in {function}"))?;
        write!(f, " ({})", self.reason)
    }
}
