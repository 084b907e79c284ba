//! Adding to a log: each subject, fact and anchor gets its id once.

use rustc_hash::{FxHashMap, FxHashSet};

use super::fact::{Fact, FactId, FactSet, State, Subject, SubjectId};
use super::log::{Log, Record};
use super::spectra::{AnchoredSpectra, Layout, Slots};
use crate::model::{EntityKind, RunId, Spectrum};

#[derive(Default)]
pub struct LogWriter {
    log: Log,
    subject_ids: FxHashMap<Subject, SubjectId>,
    fact_ids: FxHashMap<(SubjectId, State), FactId>,
    slots: Slots,
}

impl LogWriter {
    pub fn new(log: Log) -> Self {
        let subject_ids = log.subjects.iter().cloned().zip((0..).map(SubjectId::new)).collect();
        let fact_ids = log.facts.iter().copied().zip((0..).map(FactId::new)).collect();
        let slots = Slots::new(&log.anchors);
        Self { log, subject_ids, fact_ids, slots }
    }

    pub fn fact(&mut self, Fact { subject, state }: Fact) -> FactId {
        let Log { subjects, facts, .. } = &mut self.log;
        let subject = *self.subject_ids.entry(subject).or_insert_with_key(|subject| {
            subjects.push(subject.clone());
            SubjectId::new(subjects.len() - 1)
        });
        *self.fact_ids.entry((subject, state)).or_insert_with(|| {
            facts.push((subject, state));
            FactId::new(facts.len() - 1)
        })
    }

    /// Renumbers spectra from the entities of `layout` to this log's, which outlive an edit.
    pub fn spectra<'a>(
        &mut self,
        layout: &Layout,
        spectra: impl IntoIterator<Item = (EntityKind, &'a Spectrum)>,
    ) -> AnchoredSpectra {
        self.slots.anchor(&mut self.log.anchors, layout, spectra)
    }

    /// The record's facts and spectra must have come from this writer.
    pub fn push(&mut self, record: Record) {
        self.log.records.push(record);
    }

    /// Adds records of another log.
    pub fn copy<'a>(&mut self, from: &Log, records: impl IntoIterator<Item = &'a Record>) {
        let mut fact_ids: Vec<Option<FactId>> = vec![None; from.facts.len()];
        let their_slots = Slots::new(&from.anchors);
        for record in records {
            let facts = record.facts.iter().map(|id| {
                *fact_ids[id.index()].get_or_insert_with(|| {
                    let (subject, state) = from.fact(id);
                    self.fact(Fact { subject: subject.clone(), state })
                })
            });
            let facts: FactSet = facts.collect();
            let spectra = record.spectra.as_ref().and_then(|spectra| {
                self.slots.adopt(&mut self.log.anchors, spectra, &from.anchors, &their_slots)
            });
            self.push(Record { facts, spectra, ..record.clone() });
        }
    }

    /// Adds the records of `other` that this log lacks.
    pub fn join(&mut self, other: &Log) {
        let known = self.log.records.iter().map(|record| (record.run, record.test.as_str()));
        let known: FxHashSet<(RunId, &str)> = known.collect();
        let is_new = |record: &&Record| !known.contains(&(record.run, record.test.as_str()));
        // This log has dropped its failures from before the horizon, and one may have cancelled such a pass.
        let is_safe = |record: &&Record| !record.is_pass() || record.occasion.at > self.log.horizon;
        let new: Vec<&Record> = other.records.iter().filter(is_new).filter(is_safe).collect();
        self.copy(other, new);
    }

    pub fn finish(self) -> Log {
        self.log
    }
}
