//! The places most likely at fault when tests fail: edits that the failing tests run, and few others.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use serde::Serialize;

use super::changes::edited_entities;
use crate::model::{Coverage, Entity, EntityKind, Place, Suite, TestId};
use crate::text;

/// The most suspects that we name. More would be just a list of the edits.
const MOST: usize = 3;

/// Edited functions, each by its file and its label. Unlike a line, those outlive an edit above
/// them.
pub type EditedFunctions = BTreeSet<(String, String)>;

#[derive(Debug, PartialEq, Serialize)]
pub struct Suspect {
    pub path: String,
    pub line: u32,
    /// This is `None` for an edit outside any function, where nothing tells which tests run it.
    pub function: Option<String>,
    /// Why it is suspect, in words for the user.
    pub reason: String,
    /// How many of the failing tests run it.
    pub failing: Option<usize>,
    /// How many of the passing tests run it.
    pub passing: Option<usize>,
    #[serde(skip)]
    score: f64,
}

/// A suite after a run.
pub struct Scene<'a> {
    pub suite: &'a Suite,
    pub coverage: &'a [Coverage],
    /// The tests that have failed in this run.
    pub failed: &'a [TestId],
    /// The edits since the run before, as the source has them now.
    pub hunks: &'a [Place],
    /// The functions that were edited before that, and on which the failed tests have not passed
    /// either.
    pub earlier: &'a EditedFunctions,
}

/// How many of the failing tests run some code, and how many of the passing ones.
#[derive(Clone, Copy)]
struct RunBy {
    failing: usize,
    passing: usize,
}

impl Scene<'_> {
    /// Returns the suspects, the likeliest first. Also returns all edited functions that failing
    /// tests run, which are `earlier` next time.
    pub fn suspects(&self) -> (Vec<Suspect>, EditedFunctions) {
        let mut suspects = Vec::new();
        let mut edited = EditedFunctions::new();
        let mut outside: BTreeSet<&Place> = self.hunks.iter().collect();
        for kind in [EntityKind::Function, EntityKind::TestFunction] {
            let Some(functions) = self.coverage_of(kind) else { continue };
            let mut hunks_by_function = BTreeMap::<_, Vec<_>>::new();
            for hunk in self.hunks {
                if let Some(index) = innermost(functions, hunk) {
                    outside.remove(hunk);
                    hunks_by_function.entry(index).or_default().push(hunk.clone());
                }
            }
            for (index, function) in functions.entities.iter().enumerate() {
                let Some(place) = &function.place else { continue };
                let key = || (place.path.to_string(), function.label.to_string());
                let hunks = hunks_by_function.remove(&index).unwrap_or_default();
                let was_edited_earlier = !self.earlier.is_empty() && self.earlier.contains(&key());
                if hunks.is_empty() && !was_edited_earlier {
                    continue;
                }
                let whole = self.run_by(functions, &|entity| entity == index);
                if whole.failing > 0 {
                    edited.insert(key());
                    suspects.push(self.suspect(kind, function, place, &hunks, whole));
                }
            }
        }
        suspects.sort_by(|a, b| b.score.total_cmp(&a.score));
        suspects.truncate(MOST);

        // Nothing ranks the edits outside functions, so they are named only if all of them fit.
        // What was removed at the end of a file has no line.
        let lines: BTreeSet<_> = outside
            .into_iter()
            .map(|hunk| (&*hunk.path, hunk.span.start.line))
            .filter(|&(_, line)| line < u32::MAX)
            .collect();
        if suspects.len() + lines.len() <= MOST {
            suspects.extend(lines.into_iter().map(|(path, line)| Suspect::outside(path, line)));
        }
        (suspects, edited)
    }

    fn coverage_of(&self, kind: EntityKind) -> Option<&Coverage> {
        self.coverage.iter().find(|coverage| coverage.kind == kind)
    }

    /// Scores an edited function by the tests that run its edited regions, or else the `whole` of
    /// it.
    fn suspect(
        &self,
        kind: EntityKind,
        function: &Entity,
        place: &Place,
        hunks: &[Place],
        whole: RunBy,
    ) -> Suspect {
        let mut run_by = whole;
        let mut weight = 1.0;
        if kind == EntityKind::Function
            && !hunks.is_empty()
            && let Some(regions) = self.coverage_of(EntityKind::Region)
        {
            let is_edited = edited_entities(regions, hunks);
            let exact = self.run_by(regions, &|entity| is_edited[entity]);
            if exact.failing > 0 {
                run_by = exact;
            } else {
                // An edit can also break a test that no longer gets to it, so it only counts less.
                weight = 0.5;
            }
        }
        Suspect {
            path: place.path.to_string(),
            line: hunks.first().unwrap_or(place).span.start.line,
            function: function.paths().next().map(str::to_owned),
            reason: self.reason(run_by),
            failing: Some(run_by.failing),
            passing: Some(run_by.passing),
            score: weight * self.ochiai(run_by),
        }
    }

    /// The tests that are known to pass on this code.
    fn passed(&self) -> impl Iterator<Item = TestId> {
        self.suite.ids().filter(|&id| {
            let test = &self.suite[id];
            !test.failed() && test.measured.is_some() && !test.is_outdated()
        })
    }

    /// Counts the tests that run an entity which `is_meant`.
    fn run_by(&self, coverage: &Coverage, is_meant: &dyn Fn(usize) -> bool) -> RunBy {
        let runs = |test: &TestId| {
            coverage
                .spectrum(*test)
                .is_some_and(|spectrum| spectrum.entities().any(|entity| is_meant(entity.index())))
        };
        RunBy {
            failing: self.failed.iter().copied().filter(runs).count(),
            passing: self.passed().filter(runs).count(),
        }
    }

    /// The Ochiai coefficient. It is 1 for code that all failing tests run, and no passing one.
    fn ochiai(&self, RunBy { failing, passing }: RunBy) -> f64 {
        failing as f64 / ((self.failed.len() * (failing + passing)) as f64).sqrt()
    }

    fn reason(&self, RunBy { failing, passing }: RunBy) -> String {
        let failed = match self.failed.len() {
            1 => "the failing test".to_owned(),
            total if total == failing => format!("all {total} failing tests"),
            total => format!("{failing} of {}", text::count(total, "failing test")),
        };
        format!("edited; run by {failed} and {passing} of {} passing", self.passed().count())
    }
}

/// The index of the innermost function that an edit starts in.
fn innermost(functions: &Coverage, hunk: &Place) -> Option<usize> {
    functions
        .entities
        .iter()
        .enumerate()
        .filter_map(|(index, function)| Some((index, function.place.as_ref()?)))
        .filter(|(_, place)| place.path == hunk.path && place.span.contains(hunk.span.start))
        .max_by_key(|(_, place)| place.span.start)
        .map(|(index, _)| index)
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
        if let Some(function) = &self.function {
            write!(f, " in {function}")?;
        }
        write!(f, " ({})", self.reason)
    }
}
