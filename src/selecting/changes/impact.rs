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

/// Stands for a path, where tests could not be followed.
const ANY_EDIT: &str = "any edit";
const SERVICE: &str = "a service";

pub struct Impact {
    /// For each stored test, why it is affected, if it is.
    pub tests: Vec<Option<Urgency>>,
    pub causes: Vec<Cause>,
    /// The edits to Rust files, as the stored source has them.
    pub hunks: Vec<Place>,
    /// See [`rank::edited_words`].
    pub words: BTreeSet<String>,
    /// Whether only a build can tell how far an edit reaches. Its words are then the one hint.
    pub is_open: bool,
    /// For each test, the sum of its broken facts, each divided among the tests that share it.
    weights: Vec<f64>,
}

/// One change, and how far it reaches.
#[derive(Serialize)]
pub struct Cause {
    pub path: String,
    pub why: String,
    pub tests: usize,
    /// Nothing tells which tests depend on it, so more are taken.
    pub widened: bool,
    #[serde(skip)]
    pub reached: BTreeSet<TestId>,
}

impl Impact {
    pub fn new(suite: &Suite) -> Self {
        let tests = suite.tests.len();
        let (causes, hunks, words, is_open) = Default::default();
        Self { tests: vec![None; tests], causes, hunks, words, is_open, weights: vec![0.0; tests] }
    }

    /// Takes each test of `suite` that its verdict does.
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

    /// For an estimate, which is there to rank. It only counts the tests that have no pass, and those
    /// that go with any edit: to take them would put them all before the tests that run the edit.
    pub fn add_estimated_verdicts(&mut self, suite: &Suite, judgement: &Judgement) {
        self.add_broken_facts(suite, judgement, false);
        let tests = |is_meant: fn(&Reason) -> bool| {
            let cases = judgement.cases().iter().filter_map(|case| match &case.verdict {
                Verdict::Run(reason) if is_meant(reason) => suite.find(&case.name),
                _ => None,
            });
            cases.filter(|&test| !suite[test].failed()).collect::<Vec<_>>()
        };
        let unproven = tests(|why| matches!(why, Reason::NoPass | Reason::Cancelled { .. }));
        if !unproven.is_empty() {
            self.explain("the log", "has no pass of some tests", false, unproven);
        }
        let edited = tests(|why| matches!(why, Reason::NewRule | Reason::EditedSince { .. }));
        self.mark(edited, Urgency::AFFECTED);
    }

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
            let is_taken = takes_unwatched
                || !subject.is_catch_all() && !matches!(subject, Subject::Service(_));
            if is_taken {
                for test in &tests {
                    self.weights[test.index()] += 1.0 / tests.len() as f64;
                }
                let is_own_code = matches!(subject, Subject::Code { part: Part::Test(_), .. });
                let urgency = if is_own_code { Urgency::Edited } else { Urgency::AFFECTED };
                self.mark(tests.iter().copied(), urgency);
            }
            let widened = match subject {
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

    /// Takes `tests`, because of `path`. A file has one cause, with the first reason that it got.
    pub fn add(&mut self, path: &str, why: &str, widened: bool, tests: Vec<TestId>) {
        self.mark(tests.iter().copied(), Urgency::AFFECTED);
        self.explain(path, why, widened, tests);
    }

    /// Like [`Self::add`], but only counts the tests.
    pub fn explain(&mut self, path: &str, why: &str, widened: bool, tests: Vec<TestId>) {
        let at = self.causes.binary_search_by(|cause| match cause.path.as_str().cmp(path) {
            Ordering::Equal if path == ANY_EDIT || path == SERVICE => cause.why.as_str().cmp(why),
            order => order,
        });
        let at = at.unwrap_or_else(|at| {
            let path = path.to_owned();
            let why = why.to_owned();
            let reached = BTreeSet::new();
            self.causes.insert(at, Cause { path, why, tests: 0, widened, reached });
            at
        });
        let cause = &mut self.causes[at];
        cause.reached.extend(tests);
        (cause.tests, cause.widened) = (cause.reached.len(), cause.widened || widened);
    }

    /// How many tests are taken, or counted for a cause.
    pub fn reach(&self) -> usize {
        let is_counted =
            |test| self.causes.iter().any(|cause| cause.reached.contains(&TestId::new(test)));
        (0..self.tests.len()).filter(|&test| self.tests[test].is_some() || is_counted(test)).count()
    }

    /// The tests that execute a function with one of `hunks` in it, and whether each is in one.
    /// `functions` are the product's and the tests' own.
    pub fn executing(functions: &[Coverage; 2], hunks: &[Place]) -> (Vec<TestId>, bool) {
        let places =
            || functions.iter().flat_map(|kind| &kind.entities).flat_map(|entity| &entity.place);
        let is_inside = |hunk: &Place| places().any(|function| hunk.is_within(function));
        let scores = functions.each_ref().map(|coverage| rank::scores(coverage, hunks));
        let tests = (0..scores[0].len()).filter(|&test| scores[0][test] + scores[1][test] > 0.0);
        (tests.map(TestId::new).collect(), hunks.iter().all(is_inside))
    }

    /// Puts first the affected tests whose own code was edited.
    pub fn mark_edited(&mut self, test_functions: &Coverage) {
        let scores = rank::scores(test_functions, &self.hunks);
        let edited = self.tests.iter_mut().zip(scores).filter(|(_, score)| *score > 0.0);
        edited.for_each(|(urgency, _)| {
            *urgency = urgency.map(|urgency| urgency.min(Urgency::Edited))
        });
    }

    /// Ranks the other affected tests, by how much of the edits they reach and how few others do.
    pub fn sharpen(&mut self, suite: &Suite, coverage: &Coverage) {
        let scores = rank::scores(coverage, &self.hunks);
        let echoes = rank::echoes(suite, &self.words);
        if self.is_open {
            self.mark(suite.ids().filter(|test| echoes[test.index()] > 0.0), Urgency::AFFECTED);
        }
        let affected = self.tests.iter_mut().enumerate();
        for (at, urgency) in affected.filter(|(_, urgency)| **urgency == Some(Urgency::AFFECTED)) {
            let echo = rank::level(echoes[at]);
            *urgency = Some(match scores[at] > 0.0 {
                true => Urgency::RunsEdit(rank::level(scores[at]), echo),
                false => Urgency::Affected(rank::level(self.weights[at]), echo),
            });
        }
    }

    pub fn mark(&mut self, tests: impl IntoIterator<Item = TestId>, urgency: Urgency) {
        for test in tests {
            let marked = &mut self.tests[test.index()];
            *marked = Some(marked.map_or(urgency, |earlier| earlier.min(urgency)));
        }
    }
}

/// What a broken fact is about, and words to follow that. `state` is the one that it had.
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
