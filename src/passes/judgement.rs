//! The verdicts on a whole suite: each log's facts are looked up once, and then each test is asked.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Present;
use super::fact::{Fact, State};
use super::inventory::{Check, Checks};
use super::log::{Log, Logs, Record, RecordId, RecordTag};
use super::spectra::{Layout, Translation};
use super::terms::{Terms, TestTerms};
use super::verdict::{self, Finding, Reason, RecordFilter, Situation, Verdict};
use super::writer::LogWriter;
use crate::events::{self, Stage};
use crate::model::{
    Measured, Occasion, RunId, SourceTree, Suite, Test, TestName, TestResult, digest,
};
use crate::toolchain::secret;

/// All that verdicts go by, beside the [`Present`].
pub struct VerdictInputs<'a> {
    pub suite: &'a Suite,
    pub logs: &'a Arc<Logs>,
    /// What an earlier build found. That still counts for a program which has not been rebuilt since.
    pub checks: &'a Checks,
    pub terms: &'a Terms,
    /// See [`Situation::held_at_revision`].
    pub held_at_revision: Option<RecordFilter<'a>>,
}

pub struct Judgement {
    logs: Arc<Logs>,
    /// Stands for the log of a binary that has never run.
    empty_log: Log,
    /// One for each test of the suite.
    cases: Vec<Case>,
    pub checks: Checks,
}

/// What the log says of one test.
pub struct Case {
    pub name: TestName,
    pub verdict: Verdict,
    /// The test's records, the latest first.
    pub records: Vec<RecordId>,
    /// The records, passes or not, in which the test met what it would meet now.
    pub holding: Vec<RecordId>,
    pub terms: TestTerms,
    /// The present state of a few subjects that have changed since the test's nearest pass.
    differences: Vec<Fact>,
}

impl Judgement {
    pub fn new(inputs: &VerdictInputs<'_>, present: &mut Present) -> Self {
        let _timer = Stage::Verdict.start();
        let VerdictInputs { suite, logs, held_at_revision, .. } = *inputs;
        present.take_terms(inputs.terms);
        let empty_log = Log::default();
        let mut cases = Vec::with_capacity(suite.tests.len());
        let mut checks = Checks::new();
        for tests in suite.tests.chunk_by(|a, b| a.name.binary == b.name.binary) {
            let binary = tests[0].name.binary.as_str();
            let log = logs.get(binary).unwrap_or(&empty_log);
            let (findings, check) = present.findings(binary, log, inputs.checks.get(binary));
            checks.insert(binary.to_owned(), check);
            let mut by_test = log.by_test();
            for Test { name, .. } in tests {
                let terms = inputs.terms.of(name);
                let records = by_test.remove(name.test.as_str()).unwrap_or_default();
                let now = Situation { findings: &findings, terms: &terms, held_at_revision };
                let verdict = verdict::verdict(log, &records, now);
                let holding = records.iter().copied().filter(|&id| verdict::holds(log, id, now));
                let holding = holding.collect();
                events::debug(format!("verdict on {name}: {}", summary(log, &verdict)));
                let differences = differences(log, &verdict, &findings, present);
                cases.push(Case {
                    name: name.clone(),
                    verdict,
                    records,
                    holding,
                    terms,
                    differences,
                });
            }
        }
        Self { logs: Arc::clone(logs), empty_log, cases, checks }
    }

    /// In the order of the suite.
    pub fn cases(&self) -> &[Case] {
        &self.cases
    }

    pub fn find(&self, name: &TestName) -> Option<&Case> {
        let position = self.cases.binary_search_by(|case| case.name.cmp(name)).ok()?;
        Some(&self.cases[position])
    }

    pub fn logs(&self) -> &Logs {
        &self.logs
    }

    pub fn log(&self, test: &TestName) -> &Log {
        self.logs.get(test.binary.as_str()).unwrap_or(&self.empty_log)
    }

    /// The tag of each test's pass that holds.
    pub fn held(&self) -> BTreeSet<RecordTag> {
        self.cases.iter().filter_map(|case| self.tag_of_pass(case)).collect()
    }

    /// `None` unless the test has a pass that holds.
    pub fn tag_of_pass(&self, case: &Case) -> Option<RecordTag> {
        Some(self.log(&case.name).record(case.pass()?).tag())
    }

    /// The tests that may be left out.
    pub fn with_pass(&self) -> BTreeSet<TestName> {
        self.cases.iter().filter(|case| !case.must_run()).map(|case| case.name.clone()).collect()
    }

    /// Whether a build could spare a test that is taken now.
    pub fn needs_build(&self) -> bool {
        self.cases.iter().any(|case| case.verdict == Verdict::Run(Reason::Unchecked))
    }

    /// The tests as the log has them for what is there now: each with the spectrum and the outcome of
    /// the record that comes nearest. `known` has what runs on the ordinary build have added since.
    pub fn tests(&self, layout: &Layout, known: &Suite) -> Vec<Test> {
        let mut tests = Vec::with_capacity(self.cases.len());
        for cases in self.cases.chunk_by(|a, b| a.name.binary == b.name.binary) {
            let log = self.log(&cases[0].name);
            let translation = log.translation(layout);
            let known = |case: &Case| known.find(&case.name).map(|id| &known[id]);
            tests.extend(cases.iter().map(|case| case.test(log, &translation, known(case))));
        }
        tests
    }

    /// The id and the occasion of a run that comes after every record, even if a clock was wrong.
    pub fn new_run(&self, source: &SourceTree) -> (RunId, Occasion) {
        let mut occasion = Occasion::now(source.version(secret::key()));
        let records = self.logs.values().flat_map(Log::records);
        let times = records.map(|record| record.occasion.at.saturating_add(1));
        occasion.at = times.fold(occasion.at, u64::max);
        (RunId(digest(secret::random())), occasion)
    }

    /// Records for the failures among the `results` of a run on the ordinary build. We have not seen what
    /// those tests met, so each cancels every pass from which it was not known to differ.
    pub fn unwatched_failures(
        &self,
        results: &[TestResult],
        run: RunId,
        occasion: &Occasion,
    ) -> Logs {
        let mut writers = BTreeMap::<String, LogWriter>::new();
        for result in results.iter().filter(|result| result.failed()) {
            let writer = writers.entry(result.name.binary.to_string()).or_default();
            let differences =
                self.find(&result.name).into_iter().flat_map(|case| &case.differences);
            let facts = differences.map(|fact| writer.fact(fact.clone())).collect();
            writer.push(Record {
                test: result.name.test.clone(),
                run,
                occasion: occasion.clone(),
                seconds: result.seconds,
                outcome: result.outcome,
                is_retired: false,
                facts,
                spectra: None,
                causes: vec!["it was chosen for a run on the ordinary build".to_owned()],
            });
        }
        writers.into_iter().map(|(binary, writer)| (binary, writer.finish())).collect()
    }

    /// Extends the checks to the records of a run that has just been made on the present build.
    pub fn check_too(&mut self, new: &Logs, present: &mut Present) {
        for (binary, log) in new {
            let (_, Check { records, broken, programs }) = present.findings(binary, log, None);
            let check = self.checks.entry(binary.clone()).or_default();
            check.records.extend(records);
            check.broken.extend(broken);
            check.programs.extend(programs);
        }
    }
}

impl Case {
    /// The pass that holds, whether or not the test is taken all the same.
    pub fn pass(&self) -> Option<RecordId> {
        match self.verdict {
            Verdict::LeaveOut(pass)
            | Verdict::Run(Reason::EditedSince { pass } | Reason::Always { pass, .. }) => {
                Some(pass)
            }
            Verdict::Run(_) => None,
        }
    }

    pub fn must_run(&self) -> bool {
        matches!(self.verdict, Verdict::Run(_))
    }

    /// The test with the spectrum, outcome and duration that describe it best. `known` is the test as the
    /// last collection has it.
    fn test(&self, log: &Log, translation: &Translation, known: Option<&Test>) -> Test {
        let pass = self.pass().map(|pass| log.record(pass));
        let known_run = known.and_then(|test| test.measured.as_ref()).map(|measured| measured.run);
        let current = self.current_record(log, translation);
        let with_spectra = current.or_else(|| self.stale_record(log, known_run));
        let measured = with_spectra.map(|record| Measured {
            run: record.run,
            occasion: record.occasion.clone(),
            is_current: current.is_some(),
        });

        // The collection also knows of later runs on the ordinary build, so it wins unless the log has
        // another record for the present source.
        let up_to_date = pass.or(current);
        let known = known.filter(|_| up_to_date.is_none_or(|record| Some(record.run) == known_run));
        let mut test = known.cloned().unwrap_or_else(|| {
            let record = up_to_date.or(self.records.first().map(|&id| log.record(id)));
            let seconds = record.and_then(|record| record.seconds);
            let outcome = record.map(|record| record.outcome);
            Test { seconds, outcome, ..Test::new(self.name.clone()) }
        });
        if let Some(pass) = pass
            && test.failed()
        {
            test.outcome = Some(pass.outcome);
        }
        Test { measured, ..test }
    }

    /// The latest record whose spectra are true of the present source.
    fn current_record<'a>(&self, log: &'a Log, translation: &Translation) -> Option<&'a Record> {
        self.holding.iter().map(|&id| log.record(id)).find(|record| {
            // A failure stops short, so its spectrum serves only where no pass holds.
            record.is_failure() == self.pass().is_none()
                && record.spectra.as_ref().is_some_and(|spectra| translation.fits(spectra))
        })
    }

    /// A record with spectra of other source, which can still rank the test: that of the run which the
    /// last collection shows, or else the latest.
    fn stale_record<'a>(&self, log: &'a Log, known_run: Option<RunId>) -> Option<&'a Record> {
        // A test that passed and left no counts would leave none again.
        if self.pass().is_some_and(|pass| log.record(pass).spectra.is_none()) {
            return None;
        }
        let records = self.records.iter().map(|&id| log.record(id));
        let mut with_spectra = records.filter(|record| record.spectra.is_some());
        let shown = with_spectra.clone().find(|record| Some(record.run) == known_run);
        shown.or_else(|| with_spectra.next())
    }
}

/// One difference is enough to tell a failure from a pass, and a few tell it from most other passes too.
fn differences(
    log: &Log,
    verdict: &Verdict,
    findings: &[Finding],
    present: &mut Present,
) -> Vec<Fact> {
    const ENOUGH: usize = 4;
    let Verdict::Run(Reason::Changed { facts, .. }) = verdict else { return Vec::new() };
    let mut differences = Vec::new();
    for &id in facts.iter().take(ENOUGH) {
        let (subject, _) = log.fact(id);
        let mut fact = present.fact(subject.clone());
        // The binary is not built, but another record may have met what is there now.
        if fact.state == State::Unsettled {
            let holding = log
                .facts()
                .zip(findings)
                .find(|((other, _), finding)| *other == subject && **finding == Finding::Holds);
            if let Some(((_, state), _)) = holding {
                fact.state = state;
            }
        }
        differences.push(fact);
    }
    differences
}

/// For the debug log. It names subjects, and never gives their states.
fn summary(log: &Log, verdict: &Verdict) -> String {
    let time = |id: &RecordId| log.record(*id).occasion.at;
    match verdict {
        Verdict::LeaveOut(pass) => format!("left out, by its pass at {}", time(pass)),
        Verdict::Run(Reason::Changed { pass, facts }) => {
            let (first, _) = log.fact(facts[0]);
            format!(
                "run, as {} facts of its pass at {} are broken: {first:?}",
                facts.len(),
                time(pass)
            )
        }
        Verdict::Run(Reason::Cancelled { failure }) => {
            format!("run, as its failure at {} has cancelled its pass", time(failure))
        }
        Verdict::Run(Reason::Always { why, .. }) => format!("run, as {}", why.in_words()),
        Verdict::Run(Reason::NoPass) => "run, as it has no pass".to_owned(),
        Verdict::Run(Reason::NewRule) => "run, as a new rule names it".to_owned(),
        Verdict::Run(Reason::Unchecked) => "run, unless a build shows that a pass holds".to_owned(),
        Verdict::Run(Reason::EditedSince { .. }) => "run, for edits since the revision".to_owned(),
    }
}
