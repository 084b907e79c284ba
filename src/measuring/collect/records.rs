//! From the attempts of one run to records for the log, and to runs for the history.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::decoder::Decoded;
use crate::model::{
    Continuity, EntityKind, History, Measured, Occasion, Part, PastRun, RunId, SourceTree, Test,
    TestResult,
};
use crate::passes::Present;
use crate::passes::fact::{Fact, FactId, Subject};
use crate::passes::finder::FactFinder;
use crate::passes::judgement::{Case, Judgement};
use crate::passes::log::{Logs, Record, RecordTag};
use crate::passes::spectra::{AnchoredSpectra, Layout};
use crate::passes::verdict::{Reason, Verdict};
use crate::selecting::changes;

const UNRECORDED: &str = "it was not recorded; the disk is full, or its wrapper script needs \
    `target-runner = \"around-wrapper\"`";

/// A record names no more causes than this, and then says how many it leaves out.
const CAUSES_KEPT: usize = 3;

pub struct RunWriter<'a> {
    judgement: &'a Judgement,
    finder: FactFinder,
    present: &'a mut Present,
    run: RunId,
    occasion: Occasion,
    runs: History,
    held: BTreeSet<RecordTag>,
}

/// What a test met and executed, in the terms of its binary's new log.
pub struct AttemptRecord {
    facts: Vec<FactId>,
    /// Or the reason that there are none.
    pub spectra: Result<AnchoredSpectra, String>,
}

impl<'a> RunWriter<'a> {
    pub fn new(
        judgement: &'a Judgement,
        finder: FactFinder,
        present: &'a mut Present,
        source: &SourceTree,
    ) -> Self {
        let (run, occasion) = judgement.new_run(source);
        let runs = History::default();
        Self { judgement, finder, present, run, occasion, runs, held: BTreeSet::new() }
    }

    /// Notes the pass of a test that has not run, if one holds.
    pub fn leave_out(&mut self, case: &Case) {
        self.held.extend(self.judgement.tag_of_pass(case));
    }

    /// Adds the facts that do not come from watching the test. `kinds` are those of the decoded spectra.
    pub fn attempt(
        &mut self,
        case: &Case,
        decoded: Option<Decoded>,
        has_setup_script: bool,
        layout: &Layout,
        kinds: &[EntityKind],
    ) -> AttemptRecord {
        let test = &case.name;
        let (mut facts, spectra) = match decoded {
            Some(Decoded { facts, spectra, .. }) => (facts.iter().collect(), spectra),
            None => {
                let facts = self.finder.widened(self.present, test, "they were not recorded");
                (facts, Err(UNRECORDED.to_owned()))
            }
        };
        if has_setup_script {
            facts.extend(self.finder.widened(self.present, test, "a setup script prepares them"));
        }
        let writer = self.finder.writer(test);
        facts.extend(
            case.terms.rules.iter().map(|rule| writer.fact(self.present.fact(rule.clone()))),
        );
        let spectra =
            spectra.map(|spectra| writer.spectra(layout, kinds.iter().copied().zip(&spectra)));
        AttemptRecord { facts, spectra }
    }

    /// Adds a test's record to the log. Returns the test as the collection is to have it.
    pub fn add(
        &mut self,
        case: &Case,
        result: &TestResult,
        attempt: AttemptRecord,
        causes: Vec<String>,
    ) -> Test {
        let AttemptRecord { mut facts, spectra } = attempt;
        let TestResult { name, outcome, seconds, attempts } = result.clone();
        if !result.failed() {
            facts.extend(self.facts_of_other_paths(case));
        }
        let writer = self.finder.writer(&name);
        let settings = case.terms.met(attempts > 1);
        facts.extend(settings.map(|(setting, state)| {
            writer.fact(Fact { subject: Subject::Setting(setting), state })
        }));
        let run = self.run;
        let occasion = self.occasion.clone();
        let measured = Measured { run, occasion: occasion.clone(), is_current: true };
        let measured = spectra.is_ok().then_some(measured);
        let continuity = self.continuity(case);
        let past = PastRun { occasion: occasion.clone(), outcome, seconds, attempts, continuity };
        self.runs.0.insert(name.clone(), vec![past]);
        let record = Record {
            test: name.test.clone(),
            run,
            occasion,
            seconds,
            outcome,
            is_retired: false,
            facts: facts.into_iter().collect(),
            spectra: spectra.ok(),
            causes,
        };
        if record.is_pass() {
            self.held.insert(record.tag());
        }
        self.finder.writer(&name).push(record);
        Test { name, seconds, outcome: Some(outcome), measured }
    }

    /// A test whose path varies depends on all that it has been seen to meet on this code. So a pass
    /// takes over the facts of the one that it replaces, unless we could not watch the test then.
    fn facts_of_other_paths(&mut self, case: &Case) -> Vec<FactId> {
        let log = self.judgement.log(&case.name);
        let facts = || case.pass().into_iter().flat_map(|pass| log.facts_of(log.record(pass)));
        if facts().any(|(subject, _)| subject.is_catch_all()) {
            return Vec::new();
        }
        let writer = self.finder.writer(&case.name);
        // This run has terms of its own.
        let facts = facts().filter(|(subject, _)| {
            !matches!(subject, Subject::Rule(_) | Subject::Setting(_) | Subject::AllSettings)
        });
        facts
            .map(|(subject, state)| writer.fact(Fact { subject: subject.clone(), state }))
            .collect()
    }

    fn continuity(&self, case: &Case) -> Continuity {
        let log = self.judgement.log(&case.name);
        let has_facts = |&id: &_| !log.record(id).facts.is_empty();
        match case.holding.first() {
            Some(&same) => Continuity::SameAs(log.record(same).occasion.at),
            None if case.records.iter().any(has_facts) => Continuity::Changed,
            None => Continuity::Unknown,
        }
    }

    /// The new records, the same as runs, and the tags of all passes that hold now.
    pub fn finish(self) -> (Logs, History, BTreeSet<RecordTag>) {
        let logs = self.finder.into_writers().map(|(binary, writer)| (binary, writer.finish()));
        (logs.collect(), self.runs, self.held)
    }
}

/// The functions for whose changed code tests are taken. A fact has only a digest of a function's name,
/// and later nothing could tell which it was.
#[derive(Default)]
pub struct ChangedFunctions {
    /// The digest of each function's name, by the hash that profiles have.
    digests: FxHashMap<u64, u64>,
    /// Each function's path, by the digest of its name.
    names: FxHashMap<u64, String>,
}

impl ChangedFunctions {
    pub fn find(judgement: &Judgement, present: &mut Present) -> Self {
        let mut changed = FxHashMap::<&str, FxHashSet<u64>>::default();
        for case in judgement.cases() {
            let Verdict::Run(Reason::Changed { facts, .. }) = &case.verdict else { continue };
            for &fact in facts.iter().take(CAUSES_KEPT) {
                if let (Subject::Code { program, part: Part::Function(name) }, _) =
                    judgement.log(&case.name).fact(fact)
                {
                    changed.entry(program).or_default().insert(*name);
                }
            }
        }
        let mut functions = Self::default();
        for (program, digests) in changed {
            let prints = present.programs.as_mut().and_then(|programs| programs.prints(program));
            let names = prints.iter().flat_map(|prints| prints.names.iter().copied());
            functions.digests.extend(names.filter(|(_, digest)| digests.contains(digest)));
        }
        functions
    }

    pub fn hashes(&self) -> FxHashSet<u64> {
        self.digests.keys().copied().collect()
    }

    /// `names` are by the hash that profiles have.
    pub fn name(&mut self, names: &FxHashMap<u64, String>) {
        let named = names.iter().filter_map(|(hash, name)| Some((*self.digests.get(hash)?, name)));
        self.names.extend(named.map(|(digest, name)| (digest, name.clone())));
    }

    /// Why a test is run, in words that stay true afterwards.
    pub fn causes(&self, judgement: &Judgement, case: &Case) -> Vec<String> {
        let cause = match &case.verdict {
            Verdict::Run(Reason::Changed { facts, .. }) => {
                let log = judgement.log(&case.name);
                let shown = facts.iter().take(CAUSES_KEPT).map(|&fact| match log.fact(fact) {
                    (Subject::Code { part: Part::Function(name), .. }, _) => {
                        match self.names.get(name) {
                            Some(name) => format!("`{name}` has compiled to other code"),
                            None => "a function that it ran is gone".to_owned(),
                        }
                    }
                    (subject, state) => {
                        let (what, why) = changes::describe(subject, state);
                        format!("{what} {why}")
                    }
                });
                let mut causes: Vec<String> = shown.collect();
                causes.dedup();
                let more = facts.len().saturating_sub(CAUSES_KEPT);
                if more > 0 {
                    causes.push(format!("and {more} more of what it depends on"));
                }
                return causes;
            }
            Verdict::Run(Reason::NoPass) => "it had no pass",
            Verdict::Run(Reason::Cancelled { .. }) => "it had failed on the same code and files",
            Verdict::Run(Reason::Always { why, .. }) => why.in_words(),
            Verdict::Run(Reason::NewRule) => "a new rule in covrel.toml named it",
            Verdict::Run(Reason::EditedSince { .. }) => "edits since the revision affected it",
            Verdict::Run(Reason::Unchecked) | Verdict::LeaveOut(_) => {
                "the command asked for it, though a pass held"
            }
        };
        vec![cause.to_owned()]
    }
}
