//! The affected tests: how urgent each is, and what it is affected by.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::rank;
use crate::model::{Access, Coverage, Part, Place, Suite, TestId, Urgency};
use crate::passes::fact::{Setting, State, Subject};
use crate::passes::judgement::{Case, Judgement};
use crate::passes::terms::Always;
use crate::passes::verdict::{Reason, Verdict};

/// These stand in place of a path, in the causes of tests that we could not follow.
const ANY_EDIT: &str = "any edit";
const SERVICE: &str = "a service";

/// What the changes since the collection mean for its tests.
pub struct Impact {
    /// For each stored test, why it is affected, if it is.
    pub tests: Vec<Option<Urgency>>,
    pub causes: Vec<Cause>,
    /// The edits to Rust files, as the stored source has them.
    pub hunks: Vec<Place>,
    /// See [`rank::edited_words`].
    pub words: BTreeSet<String>,
    /// Whether only a build can tell how far an edit reaches. The edited words are then our only
    /// hint.
    pub is_open: bool,
    /// For each test, a score of its broken facts. Each fact is worth 1, divided among its tests.
    weights: Vec<f64>,
}

/// One change, and how far it reaches.
#[derive(Serialize)]
pub struct Cause {
    pub path: String,
    pub why: String,
    pub tests: usize,
    /// Whether nothing tells which tests depend on the change, so that more are taken.
    pub widened: bool,
    #[serde(skip)]
    pub reached: BTreeSet<TestId>,
}

impl Impact {
    pub fn new(suite: &Suite) -> Self {
        Self {
            tests: vec![None; suite.tests.len()],
            causes: Vec::new(),
            hunks: Vec::new(),
            words: BTreeSet::new(),
            is_open: false,
            weights: vec![0.0; suite.tests.len()],
        }
    }

    /// Marks each test of `suite` that must run by its verdict, and notes the causes.
    pub fn add_verdicts(&mut self, suite: &Suite, judgement: &Judgement) {
        let taken = judgement.cases().iter().filter(|case| case.must_run());
        self.mark(taken.filter_map(|case| suite.find(&case.name)), Urgency::AFFECTED);
        self.add_broken_facts(suite, judgement, true);
        let is_named = |case: &&Case| {
            matches!(case.verdict, Verdict::Run(Reason::Always { why: Always::Named, .. }))
        };
        let named = judgement.cases().iter().filter(is_named);
        let named: Vec<TestId> = named.filter_map(|case| suite.find(&case.name)).collect();
        if !named.is_empty() {
            self.explain("[passes] always", "names tests that are never left out", true, named);
        }
    }

    /// Like [`Self::add_verdicts`], for an estimate, which only ranks. Tests that have no pass, or
    /// that any edit affects, are counted but not marked: they would crowd out the tests that run
    /// the edit.
    pub fn add_estimated_verdicts(&mut self, suite: &Suite, judgement: &Judgement) {
        self.add_broken_facts(suite, judgement, false);
        let mut unproven = Vec::new();
        for case in judgement.cases() {
            let Verdict::Run(reason) = &case.verdict else { continue };
            let Some(test) = suite.find(&case.name) else { continue };
            // A test that failed last time is urgent for that reason already.
            if suite[test].failed() {
                continue;
            }
            match reason {
                Reason::NoPass | Reason::Cancelled { .. } => unproven.push(test),
                Reason::NewRule | Reason::EditedSince { .. } => {
                    self.mark([test], Urgency::AFFECTED)
                }
                _ => {}
            }
        }
        if !unproven.is_empty() {
            self.explain("the log", "has no pass of some tests", false, unproven);
        }
    }

    /// Marks the tests whose passes rest on a broken fact. Facts that stand in for what we could
    /// not watch count only if it `takes_unwatched`.
    fn add_broken_facts(&mut self, suite: &Suite, judgement: &Judgement, takes_unwatched: bool) {
        let mut holders: BTreeMap<(&Subject, State), Vec<TestId>> = BTreeMap::new();
        for case in judgement.cases() {
            let Verdict::Run(Reason::Changed { facts, .. }) = &case.verdict else { continue };
            let Some(test) = suite.find(&case.name) else { continue };
            let log = judgement.log(&case.name);
            for &fact in facts {
                holders.entry(log.fact(fact)).or_default().push(test);
            }
        }
        for ((subject, state), tests) in holders {
            let is_unwatched = subject.is_catch_all() || matches!(subject, Subject::Service(_));
            if takes_unwatched || !is_unwatched {
                for test in &tests {
                    self.weights[test.index()] += 1.0 / tests.len() as f64;
                }
                let is_own_code = matches!(subject, Subject::Code { part: Part::Test(_), .. });
                let urgency = if is_own_code { Urgency::Edited } else { Urgency::AFFECTED };
                self.mark(tests.iter().copied(), urgency);
            }
            let widened = match subject {
                // The diff explains edited code by file, which says more than a function's digest.
                Subject::Code { part: Part::Test(_) | Part::Function(_), .. } => continue,
                Subject::Repository => continue,
                Subject::Code { part: Part::Startup | Part::Whole, .. } => true,
                Subject::AllSettings | Subject::Toolchain => true,
                Subject::Source(_) | Subject::Service(_) => true,
                _ => false,
            };
            let (path, why) = describe(subject, state);
            self.explain(&path, &why, widened, tests);
        }
    }

    /// Marks `tests` as affected by `path`. A file has one cause, with the first reason that it
    /// got.
    pub fn add(&mut self, path: &str, why: &str, widened: bool, tests: Vec<TestId>) {
        self.mark(tests.iter().copied(), Urgency::AFFECTED);
        self.explain(path, why, widened, tests);
    }

    /// Like [`Self::add`], but only counts the tests, and does not mark them.
    pub fn explain(&mut self, path: &str, why: &str, widened: bool, tests: Vec<TestId>) {
        let found = self.causes.binary_search_by(|cause| match cause.path.as_str().cmp(path) {
            // These are no files, and have a cause for each reason.
            Ordering::Equal if path == ANY_EDIT || path == SERVICE => cause.why.as_str().cmp(why),
            order => order,
        });
        let index = found.unwrap_or_else(|index| {
            let path = path.to_owned();
            let why = why.to_owned();
            let reached = BTreeSet::new();
            self.causes.insert(index, Cause { path, why, tests: 0, widened, reached });
            index
        });
        let cause = &mut self.causes[index];
        cause.reached.extend(tests);
        cause.tests = cause.reached.len();
        cause.widened |= widened;
    }

    /// How many tests are taken, or counted for a cause.
    pub fn reach(&self) -> usize {
        let is_counted =
            |test| self.causes.iter().any(|cause| cause.reached.contains(&TestId::new(test)));
        (0..self.tests.len()).filter(|&test| self.tests[test].is_some() || is_counted(test)).count()
    }

    /// Returns the tests that execute a function with one of `hunks` in it, and whether every hunk
    /// is within a function. `functions` are those of the product, and those of the tests.
    pub fn executing(functions: &[Coverage; 2], hunks: &[Place]) -> (Vec<TestId>, bool) {
        let places =
            || functions.iter().flat_map(|kind| &kind.entities).flat_map(|entity| &entity.place);
        let is_inside = |hunk: &Place| places().any(|function| hunk.is_within(function));
        let [in_product, in_tests] = functions.each_ref().map(|kind| rank::scores(kind, hunks));
        let tests = (0..in_product.len()).filter(|&test| in_product[test] + in_tests[test] > 0.0);
        (tests.map(TestId::new).collect(), hunks.iter().all(is_inside))
    }

    /// Puts first the affected tests whose own code was edited.
    pub fn mark_edited(&mut self, test_functions: &Coverage) {
        let scores = rank::scores(test_functions, &self.hunks);
        for (urgency, score) in self.tests.iter_mut().zip(scores) {
            if score > 0.0 {
                *urgency = urgency.map(|urgency| urgency.min(Urgency::Edited));
            }
        }
    }

    /// Ranks the other affected tests, by how much of the edits they reach and how few others do.
    pub fn sharpen(&mut self, suite: &Suite, coverage: &Coverage) {
        let scores = rank::scores(coverage, &self.hunks);
        let echoes = rank::echoes(suite, &self.words);
        if self.is_open {
            self.mark(suite.ids().filter(|test| echoes[test.index()] > 0.0), Urgency::AFFECTED);
        }
        for (test, urgency) in self.tests.iter_mut().enumerate() {
            if *urgency != Some(Urgency::AFFECTED) {
                continue;
            }
            let echo = rank::level(echoes[test]);
            *urgency = Some(if scores[test] > 0.0 {
                Urgency::RunsEdit(rank::level(scores[test]), echo)
            } else {
                Urgency::Affected(rank::level(self.weights[test]), echo)
            });
        }
    }

    /// Gives the tests this urgency, unless they have a higher one.
    pub fn mark(&mut self, tests: impl IntoIterator<Item = TestId>, urgency: Urgency) {
        for test in tests {
            let marked = &mut self.tests[test.index()];
            *marked = Some(marked.map_or(urgency, |earlier| earlier.min(urgency)));
        }
    }
}

/// Describes a broken fact as a subject and the rest of a sentence. `state` is what the pass
/// recorded.
pub fn describe(subject: &Subject, state: State) -> (String, String) {
    let (what, why) = match subject {
        Subject::File { path, access } | Subject::Built { path, access } => (
            if path.is_empty() { ".".to_owned() } else { path.clone() },
            match (state, access) {
                (State::Missing, _) => "was not there when tests looked for it",
                (State::Unsettled, _) => "changed while tests were using it",
                (_, Access::Opened) => "has changed since tests read it",
                (_, Access::Date) => "has another date than when tests looked at it",
                _ => "has changed since tests used it",
            },
        ),
        Subject::Variable(name) | Subject::Code { part: Part::Variable(Some(name)), .. } => {
            (format!("${name}"), "has changed since tests read it")
        }
        Subject::Code { part: Part::Variable(None), .. } => (
            "the variables that cargo sets".to_owned(),
            "have changed, and tests can read them all",
        ),
        Subject::Code { program, part } => (
            program.clone(),
            match part {
                Part::Startup => "starts or links differently",
                Part::Whole => "has changed, and ran without leaving counts",
                Part::Test(_) => "declares the test differently",
                _ => "has other code",
            },
        ),
        Subject::VariableNames => {
            ("the environment".to_owned(), "has other variables, and tests can read them all")
        }
        Subject::Lines { path, .. } => {
            (path.clone(), "has code on other lines, and tests can learn where it is")
        }
        Subject::Service(service) => {
            return (
                SERVICE.to_owned(),
                format!("that tests did not start may have changed: they connect to {service}"),
            );
        }
        Subject::Umask => {
            ("the umask".to_owned(), "has changed, and tests look at files that they make")
        }
        Subject::Toolchain => ("the toolchain".to_owned(), "has another version or other flags"),
        Subject::Setting(setting) => (
            "nextest".to_owned(),
            match setting {
                Setting::Running => "has other settings or flags for some tests",
                Setting::Retries => "has other retries, and some tests passed only on a retry",
                Setting::Serial => "runs tests at once that have passed only one at a time",
            },
        ),
        Subject::AllSettings => (
            "the toolchain".to_owned(),
            "has another version or other flags, or nextest other settings",
        ),
        Subject::Source(reason) => {
            return (ANY_EDIT.to_owned(), format!("counts for some tests, as {reason}"));
        }
        Subject::Rule(paths) => (paths.join(", "), "has changed, and is an input by covrel.toml"),
        Subject::Repository => ("the repository".to_owned(), "has changed"),
    };
    (what, why.to_owned())
}
