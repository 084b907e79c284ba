//! What differs from the collected source, and which tests that can affect.
//!
//! A test that executes no edited function, and no function that names an edited item, does just
//! what it did. So stale spectra are enough to rule it out. docs/changes.md says when that fails.

mod carry;
mod code;
mod executions;
mod files;
mod layout;
mod scan;
mod spread;
mod taint;

use std::collections::BTreeSet;

use serde::Serialize;

use crate::model::{Coverage, Place, Source, Suite, TestId, Urgency};
pub use carry::Renumbering;
use code::Code;
use executions::Executions;
use files::Effect;
pub use files::InputRule;
pub use layout::{Layout, Paths};
pub use scan::{add_files, scan, scan_again, with_older_files};
use spread::{Reach, Spread};

/// The source then and now, and what was recorded of it then.
pub struct Analysis<'a> {
    code: Code<'a>,
    suite: &'a Suite,
    executions: Executions<'a>,
    rules: &'a [InputRule],
}

#[derive(Default)]
pub struct Impact {
    /// For each stored test, why the edits can affect it, if they can.
    pub tests: Vec<Option<Urgency>>,
    pub causes: Vec<Cause>,
    /// The edited lines of function bodies, as the stored source has them.
    pub lines: Vec<Place>,
}

/// One changed file, and how far its change reaches.
#[derive(Serialize)]
pub struct Cause {
    pub path: String,
    pub why: String,
    pub tests: usize,
    /// Coverage could not say which tests depend on it, so whole packages were taken.
    pub widened: bool,
    /// Whether the change can matter to any test, old or new.
    #[serde(skip)]
    pub matters: bool,
}

impl Impact {
    pub fn matters(&self) -> bool {
        self.causes.iter().any(|cause| cause.matters)
    }

    fn mark(&mut self, tests: impl IntoIterator<Item = TestId>, urgency: Urgency) {
        for test in tests {
            let marked = &mut self.tests[test.index()];
            *marked = Some(marked.map_or(urgency, |earlier| earlier.min(urgency)));
        }
    }

    /// Puts ahead those affected tests that, by `coverage`, execute the edited lines themselves.
    pub fn sharpen(&mut self, coverage: &Coverage) {
        let overlaps = |a: &Place, b: &Place| {
            a.path == b.path
                && a.span.start.line <= b.span.end.line
                && b.span.start.line <= a.span.end.line
        };
        let places = coverage.entities.iter().map(|entity| entity.place.as_ref());
        let is_edited: Vec<bool> = places
            .map(|place| {
                place.is_some_and(|place| self.lines.iter().any(|edit| overlaps(place, edit)))
            })
            .collect();
        for (urgency, spectrum) in self.tests.iter_mut().zip(&coverage.spectra) {
            let runs_edit = || {
                spectrum
                    .iter()
                    .flat_map(|spectrum| spectrum.entities())
                    .any(|entity| is_edited[entity.index()])
            };
            if *urgency == Some(Urgency::Affected) && runs_edit() {
                *urgency = Some(Urgency::RunsEdit);
            }
        }
    }
}

impl<'a> Analysis<'a> {
    /// `functions` are the spectra of the product's functions and of the tests' own.
    pub fn new(
        [stored, current]: [&'a Source; 2],
        layout: &'a Layout,
        suite: &'a Suite,
        functions: [&'a Coverage; 2],
        rules: &'a [InputRule],
    ) -> Self {
        Self {
            code: Code::new(stored, current, layout),
            suite,
            executions: Executions::new(functions),
            rules,
        }
    }

    /// The impact of all that changed since the spectra were collected.
    pub fn since_collection(&self) -> Impact {
        self.impact(self.code.stored, Reach::Executed)
    }

    /// The impact of what changed since `base`, which need not be the collected source.
    /// `drift` is what [`Self::since_collection`] gives.
    pub fn since(&self, base: &Source, drift: &Impact) -> Impact {
        let mut impact = self.impact(base, Reach::Executed);
        // The spectra of tests that other changes affect are out of date: those tests may have come
        // to execute the edits. Only the lack of any chain of names can rule them out.
        let could_reach = self.impact(base, Reach::Possible);
        let is_doubtful = |test: &TestId| {
            let at = test.index();
            impact.tests[at].is_none()
                && drift.tests[at].is_some()
                && could_reach.tests[at].is_some()
        };
        let doubtful: Vec<_> = self.suite.ids().filter(is_doubtful).collect();
        if !doubtful.is_empty() {
            let why =
                "was collected before other changes, through which tests may now reach these edits"
                    .to_owned();
            impact.causes.push(Cause {
                path: "the store".to_owned(),
                why,
                tests: doubtful.len(),
                widened: true,
                matters: true,
            });
        }
        impact.mark(doubtful, Urgency::Affected);
        impact
    }

    fn impact(&self, base: &Source, reach: Reach) -> Impact {
        let mut impact = Impact { tests: vec![None; self.suite.tests.len()], ..Impact::default() };
        let mut effects: Vec<_> = (base.paths_that_differ(self.code.current).into_iter())
            .map(|path| (path, files::effect(&self.code, self.suite, base, self.rules, path)))
            .collect();
        if base.toolchain != self.code.current.toolchain {
            effects
                .push(("the toolchain", Effect::everything("has another version or other flags")));
        }
        for (path, effect) in effects {
            let matters = effect.matters();
            let mut spread = Spread::new(&self.code, self.suite, &self.executions, reach);
            effect.seeds.iter().for_each(|seed| spread.start(seed));
            let found = spread.finish();
            let mut tests: BTreeSet<_> =
                found.affected.union(&found.edited).chain(&effect.tests).copied().collect();
            tests.extend(effect.packages.iter().flat_map(|package| {
                self.executions.users_of(package, self.suite, self.code.layout)
            }));
            tests.extend(
                self.suite
                    .ids()
                    .filter(|&test| effect.is_total || matters && self.executions.is_unknown(test)),
            );
            let widened = effect.is_total || !effect.packages.is_empty();
            impact.causes.push(Cause {
                path: path.to_owned(),
                why: effect.why,
                tests: tests.len(),
                widened,
                matters,
            });
            impact.mark(tests, Urgency::Affected);
            impact.mark(found.edited, Urgency::Edited);
            impact.lines.extend(effect.lines);
        }
        impact
    }
}
