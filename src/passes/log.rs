//! The log: what the tests of one binary met each time that they ran, and how they ended.
//!
//! A log belongs to no build, branch or checkout. Records are only ever added to it, until
//! [`retention`](super::retention) drops old ones.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::fact::{FactId, FactSet, State, Subject, SubjectId};
use super::spectra::{Anchor, AnchoredSpectra, Layout, Translation};
use crate::model::{Occasion, Outcome, RunId, Test, digest, index_type};

index_type! {
    /// A position among the records of one [`Log`].
    RecordId
}

/// By the id of the test binary.
pub type Logs = BTreeMap<String, Log>;

/// One run of one test: a pass or a failure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub test: String,
    pub run: RunId,
    pub occasion: Occasion,
    pub seconds: Option<f64>,
    pub outcome: Outcome,
    /// The test passed, but this record no longer lets it be left out. It stays for its spectra.
    pub is_retired: bool,
    /// What the test met. A failure on the ordinary build was not watched, so it has only a few facts
    /// by which it is known to differ from earlier passes.
    pub facts: FactSet,
    /// `None` if the test left no counts.
    pub spectra: Option<AnchoredSpectra>,
    /// Why the test was run, for people.
    pub causes: Vec<String>,
}

impl Record {
    pub fn is_failure(&self) -> bool {
        self.outcome == Outcome::Failed
    }

    pub fn is_pass(&self) -> bool {
        !self.is_failure() && !self.is_retired
    }

    pub fn tag(&self) -> RecordTag {
        RecordTag::new(&self.test, self.run)
    }

    pub fn key(&self) -> RecordKey {
        RecordKey::new(&self.test, self.run)
    }
}

/// Names a record among all those of its binary, on any machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RecordKey(#[serde(with = "postcard::fixint::le")] u64);

impl RecordKey {
    pub fn new(test: &str, run: RunId) -> Self {
        Self(digest(test) ^ run.0)
    }
}

/// Names a record outside its log. It is short, because a commit lists one for each test. Two
/// records can share a tag, so no tag ever lets a test be left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RecordTag(#[serde(with = "postcard::fixint::le")] u32);

impl RecordTag {
    pub fn new(test: &str, run: RunId) -> Self {
        Self((digest(test) ^ run.0) as u32)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Log {
    pub(super) subjects: Vec<Subject>,
    pub(super) facts: Vec<(SubjectId, State)>,
    /// The functions that the records' spectra are numbered by.
    pub(super) anchors: Vec<Anchor>,
    pub(super) records: Vec<Record>,
    /// The time of the latest failure that has been dropped from this log. An older pass from another
    /// log is not taken in, as that failure may have cancelled it.
    pub(super) horizon: u64,
}

/// How long each list of a log is.
#[derive(Clone, Copy)]
pub struct Extent {
    subjects: usize,
    facts: usize,
    anchors: usize,
    records: usize,
}

impl Log {
    pub fn fact(&self, id: FactId) -> (&Subject, State) {
        let (subject, state) = self.facts[id.index()];
        (&self.subjects[subject.index()], state)
    }

    pub fn subjects(&self) -> &[Subject] {
        &self.subjects
    }

    /// Every fact that a record of this log has, in the order of their ids.
    pub fn facts(&self) -> impl Iterator<Item = (&Subject, State)> {
        (0..self.facts.len()).map(|index| self.fact(FactId::new(index)))
    }

    pub fn facts_of<'a>(
        &'a self,
        record: &'a Record,
    ) -> impl Iterator<Item = (&'a Subject, State)> {
        record.facts.iter().map(|id| self.fact(id))
    }

    pub fn record(&self, id: RecordId) -> &Record {
        &self.records[id.index()]
    }

    pub fn records(&self) -> &[Record] {
        &self.records
    }

    /// The records of each test, the latest first.
    pub fn by_test(&self) -> FxHashMap<&str, Vec<RecordId>> {
        let mut by_test = FxHashMap::<&str, Vec<RecordId>>::default();
        for (index, record) in self.records.iter().enumerate() {
            by_test.entry(&record.test).or_default().push(RecordId::new(index));
        }
        for ids in by_test.values_mut() {
            // Of a pass and a failure in the same millisecond, the failure counts as the later.
            ids.sort_by_key(|&id| (self.record(id).occasion.at, self.record(id).is_failure(), id));
            ids.reverse();
        }
        by_test
    }

    /// The record among `later` ones that takes the place of `pass`, if one does.
    ///
    /// A failure cancels a pass unless it is known to have met something else. A pass replaces one
    /// with which it agrees in all that both have met: a test whose path varies must depend on every
    /// path that it has been seen to take, and the later pass has the facts of both.
    pub fn successor(&self, pass: RecordId, later: &[RecordId]) -> Option<RecordId> {
        if later.is_empty() {
            return None;
        }
        let met = self.record(pass).facts.iter().map(|id| self.facts[id.index()]);
        let met: FxHashMap<SubjectId, State> = met.collect();
        let is_on_same_facts = |record: &Record| {
            let facts = record.facts.iter().map(|id| self.facts[id.index()]);
            // For each subject that both records have: its state in the later one, and in the pass.
            let mut both = facts.filter_map(|(subject, state)| Some((state, *met.get(&subject)?)));
            if record.is_failure() {
                !both.any(|(state, earlier)| state.contradicts(earlier))
            } else {
                record.is_pass() && both.all(|(state, earlier)| state == earlier)
            }
        };
        later.iter().copied().find(|&id| is_on_same_facts(self.record(id)))
    }

    /// What turns the records' spectra into those of a build.
    pub fn translation(&self, layout: &Layout) -> Translation {
        Translation::new(&self.anchors, layout)
    }

    pub fn extent(&self) -> Extent {
        Extent {
            subjects: self.subjects.len(),
            facts: self.facts.len(),
            anchors: self.anchors.len(),
            records: self.records.len(),
        }
    }

    /// What has been added since the log had this extent. [`Self::append`] puts it back.
    pub fn since(&self, extent: Extent) -> Self {
        Self {
            subjects: self.subjects[extent.subjects..].to_vec(),
            facts: self.facts[extent.facts..].to_vec(),
            anchors: self.anchors[extent.anchors..].to_vec(),
            records: self.records[extent.records..].to_vec(),
            horizon: self.horizon,
        }
    }

    pub fn append(&mut self, mut addition: Self) {
        // Most logs have one segment, which need not be copied.
        if *self == Self::default() {
            *self = addition;
            return;
        }
        self.subjects.append(&mut addition.subjects);
        self.facts.append(&mut addition.facts);
        self.anchors.append(&mut addition.anchors);
        self.records.append(&mut addition.records);
        self.horizon = self.horizon.max(addition.horizon);
    }

    /// Checks a log that was read from a file: whether each id in it stands for something.
    pub fn is_consistent(&self) -> bool {
        self.facts.iter().all(|(subject, _)| subject.index() < self.subjects.len())
            && self.records.iter().all(|record| record.facts.is_within(self.facts.len()))
            && Anchor::are_plausible(&self.anchors)
    }
}

/// For each of some sorted tests, the record that its spectrum comes from.
pub fn measured_records<'a>(logs: &'a Logs, tests: &[Test]) -> Vec<Option<(&'a Log, &'a Record)>> {
    let mut found = Vec::with_capacity(tests.len());
    for tests in tests.chunk_by(|a, b| a.name.binary == b.name.binary) {
        let log = logs.get(tests[0].name.binary.as_str());
        let records = log.iter().flat_map(|log| &log.records);
        let records: FxHashMap<_, _> =
            records.map(|record| ((&*record.test, record.run), record)).collect();
        found.extend(tests.iter().map(|test| {
            Some((log?, *records.get(&(&*test.name.test, test.measured.as_ref()?.run))?))
        }));
    }
    found
}
