//! The verdict beside a plain model, over random sequences of edits, reverts, failures, cut runs,
//! joins and pruning.

use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;

use super::{Finding, Reason, Situation, Verdict, verdict};
use crate::model::{Access, Key, Occasion, Outcome, RunId};
use crate::passes::fact::{Fact, Setting, State, Subject};
use crate::passes::log::{Log, Record};
use crate::passes::retention::{self, PASSES_KEPT, StillNeeded};
use crate::passes::terms::{Always, TestTerms};
use crate::passes::writer::LogWriter;

const FILES: usize = 4;
const TESTS: usize = 3;

/// The contents of each file.
type World = [u64; FILES];
/// The files that one run of a test has read, with their contents.
type Reading = BTreeMap<usize, u64>;

#[derive(Clone, Debug)]
enum Step {
    Edit {
        file: usize,
        contents: u64,
    },
    /// Go back to the world of so many steps ago.
    Revert(usize),
    /// The run is cut after so many tests. With `takes_all`, the verdict spares none.
    Run {
        cut_after: usize,
        fails: [bool; TESTS],
        takes_all: bool,
    },
    Prune,
    /// Take in an old copy of the log, as from another worktree.
    JoinCopy(usize),
}

fn step() -> impl Strategy<Value = Step> {
    let fails = proptest::array::uniform(proptest::bool::weighted(0.2));
    let run = (1..2 * TESTS, fails, proptest::bool::weighted(0.2));
    prop_oneof![
        5 => (0..FILES, 1..5u64).prop_map(|(file, contents)| Step::Edit { file, contents }),
        2 => (0..30usize).prop_map(Step::Revert),
        6 => run.prop_map(|(cut_after, fails, takes_all)| Step::Run { cut_after, fails, takes_all }),
        1 => Just(Step::Prune),
        1 => (0..30usize).prop_map(Step::JoinCopy),
    ]
}

/// As in real code, what a test reads first decides what it reads next.
fn reading(test: usize, world: &World) -> Reading {
    let second = (test + world[test] as usize) % FILES;
    [test, second].into_iter().map(|file| (file, world[file])).collect()
}

fn subject(file: usize) -> Subject {
    Subject::File { path: file.to_string(), access: Access::Opened }
}

/// The odd files are private.
fn state(file: usize, contents: u64) -> State {
    State::new(&file.to_string(), contents, file % 2 == 1, &Key::from_secret(b"a key"))
}

fn findings(log: &Log, world: &World) -> Vec<Finding> {
    let finding = |(about, then): (&Subject, State)| {
        let holds = |file| *about == subject(file) && then == state(file, world[file]);
        if (0..FILES).any(holds) { Finding::Holds } else { Finding::Broken }
    };
    log.facts().map(finding).collect()
}

fn verdict_on(log: &Log, test: usize, findings: &[Finding], rules: &[Subject]) -> Verdict {
    let records = log.by_test().remove(test.to_string().as_str()).unwrap_or_default();
    let terms = &TestTerms { rules: rules.to_vec(), ..TestTerms::default() };
    verdict(log, &records, Situation { findings, terms, held_at_revision: None })
}

fn add(log: Log, test: usize, at: u64, outcome: Outcome, facts: Vec<Fact>) -> Log {
    let mut writer = LogWriter::new(log);
    let facts = facts.into_iter().map(|fact| writer.fact(fact)).collect();
    writer.push(Record {
        test: test.to_string(),
        run: RunId(at),
        occasion: Occasion { at, version: String::new() },
        seconds: None,
        outcome,
        is_retired: false,
        facts,
        spectra: None,
        causes: Vec::new(),
    });
    writer.finish()
}

fn facts(reading: &Reading) -> Vec<Fact> {
    let fact = |(&file, &contents)| Fact { subject: subject(file), state: state(file, contents) };
    reading.iter().map(fact).collect()
}

/// What each test has passed on and not failed on since, the latest last.
#[derive(Default)]
struct Model {
    /// A pass that has made room is marked: another copy of the log can bring it back.
    passes: [Vec<(Reading, bool)>; TESTS],
}

impl Model {
    fn run(&mut self, test: usize, reading: Reading, fails: bool) {
        self.passes[test].retain(|(earlier, _)| *earlier != reading);
        self.passes[test].extend((!fails).then_some((reading, true)));
    }

    fn prune(&mut self) {
        for passes in &mut self.passes {
            passes.iter_mut().rev().skip(PASSES_KEPT).for_each(|(_, is_kept)| *is_kept = false);
        }
    }

    /// `None` if the test has no pass on this world, and otherwise whether the log must still have it.
    fn pass(&self, test: usize, world: &World) -> Option<bool> {
        let now = reading(test, world);
        self.passes[test].iter().find(|(then, _)| *then == now).map(|(_, is_kept)| *is_kept)
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]
    #[test]
    fn a_test_is_left_out_just_while_a_pass_holds(steps in vec(step(), 1..120)) {
        let mut world: World = [1; FILES];
        let mut log = Log::default();
        let mut model = Model::default();
        let mut past = vec![(world, log.clone())];
        for (at, step) in (1..).zip(steps) {
            let earlier = |back: usize| &past[past.len().saturating_sub(back + 1)];
            match step {
                Step::Edit { file, contents } => world[file] = contents,
                Step::Revert(back) => world = earlier(back).0,
                Step::Run { cut_after, fails, takes_all } => {
                    let findings = findings(&log, &world);
                    let is_taken = |&test: &usize| {
                        takes_all || matches!(verdict_on(&log, test, &findings, &[]), Verdict::Run(_))
                    };
                    for test in (0..TESTS).filter(is_taken).take(cut_after).collect::<Vec<_>>() {
                        let outcome = if fails[test] { Outcome::Failed } else { Outcome::Passed };
                        log = add(log, test, at, outcome, facts(&reading(test, &world)));
                        model.run(test, reading(test, &world), fails[test]);
                    }
                }
                Step::Prune => {
                    let needs = StillNeeded { records: Default::default(), tests: Default::default(), now: at };
                    log = retention::prune(&log, &needs);
                    model.prune();
                }
                Step::JoinCopy(back) => {
                    let mut writer = LogWriter::new(log);
                    writer.join(&earlier(back).1);
                    log = writer.finish();
                }
            }
            past.push((world, log.clone()));

            let findings = findings(&log, &world);
            for test in 0..TESTS {
                let is_left_out = matches!(verdict_on(&log, test, &findings, &[]), Verdict::LeaveOut(_));
                match model.pass(test, &world) {
                    None => prop_assert!(!is_left_out, "test {test} has no pass at step {at}"),
                    Some(true) => prop_assert!(is_left_out, "test {test} has a pass at step {at}"),
                    Some(false) => {}
                }
            }
        }
    }
}

fn plain(file: usize, contents: u64) -> Fact {
    Fact { subject: subject(file), state: State::Plain(contents) }
}

#[test]
fn a_failure_cancels_a_pass_for_good_though_it_met_more() {
    let log = add(Log::default(), 0, 1, Outcome::Passed, vec![plain(0, 1)]);
    let log = add(log, 0, 2, Outcome::Failed, vec![plain(0, 1), plain(2, 1)]);
    let verdict = verdict_on(&log, 0, &[Finding::Holds, Finding::Broken], &[]);
    assert!(matches!(verdict, Verdict::Run(Reason::Cancelled { .. })), "{verdict:?}");
}

#[test]
fn a_test_whose_path_varies_depends_on_every_path() {
    let log = add(Log::default(), 0, 1, Outcome::Passed, vec![plain(0, 1)]);
    let log = add(log, 0, 2, Outcome::Passed, vec![plain(0, 1), plain(2, 1)]);
    let verdict = verdict_on(&log, 0, &[Finding::Holds, Finding::Broken], &[]);
    assert!(matches!(verdict, Verdict::Run(Reason::Changed { .. })), "{verdict:?}");
}

#[test]
fn what_nobody_has_checked_spares_no_test() {
    let log = add(Log::default(), 0, 1, Outcome::Passed, vec![plain(0, 1)]);
    assert_eq!(verdict_on(&log, 0, &[Finding::Unchecked], &[]), Verdict::Run(Reason::Unchecked));
    let without_facts = add(Log::default(), 0, 1, Outcome::Passed, Vec::new());
    assert_eq!(verdict_on(&without_facts, 0, &[], &[]), Verdict::Run(Reason::NoPass));
}

#[test]
fn a_rule_counts_while_it_names_the_test() {
    let rule = Subject::Rule(vec!["data".to_owned()]);
    let rules = std::slice::from_ref(&rule);
    let before = add(Log::default(), 0, 1, Outcome::Passed, vec![plain(0, 1)]);
    assert_eq!(verdict_on(&before, 0, &[Finding::Holds], rules), Verdict::Run(Reason::NewRule));

    let met = vec![plain(0, 1), Fact { subject: rule.clone(), state: State::Plain(1) }];
    let under = add(Log::default(), 0, 1, Outcome::Passed, met);
    let edited = [Finding::Holds, Finding::Broken];
    assert!(matches!(verdict_on(&under, 0, &edited, rules), Verdict::Run(Reason::Changed { .. })));
    assert!(matches!(verdict_on(&under, 0, &edited, &[]), Verdict::LeaveOut(_)));
}

#[test]
fn a_setting_is_held_against_the_tests_own_and_a_failure_under_another_cancels_nothing() {
    let under = |limit| {
        vec![Fact { subject: Subject::Setting(Setting::Running), state: State::Plain(limit) }]
    };
    let log = add(Log::default(), 0, 1, Outcome::Passed, under(60));
    let log = add(log, 0, 2, Outcome::Failed, under(1));
    let verdict_under = |limit, always| {
        let settings = vec![(Setting::Running, State::Plain(limit))];
        let terms = &TestTerms { settings, always, ..TestTerms::default() };
        let now = Situation { findings: &[Finding::PerTest; 2], terms, held_at_revision: None };
        verdict(&log, &log.by_test()["0"], now)
    };
    assert!(matches!(verdict_under(60, None), Verdict::LeaveOut(_)));
    assert!(matches!(verdict_under(1, None), Verdict::Run(Reason::Changed { .. })));
    assert!(matches!(verdict_under(60, Some(Always::Named)), Verdict::Run(Reason::Always { .. })));
}
