//! The verdict: whether one test must run, and why. It is the only place that decides so.

#[cfg(test)]
mod tests;

use super::fact::{FactId, Subject};
use super::log::{Log, Record, RecordId};
use super::terms::{Always, TestTerms};

/// What has become of a fact.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finding {
    Holds,
    Broken,
    /// It takes a build to tell.
    Unchecked,
    /// It is a setting, which each test has in its terms.
    PerTest,
}

pub type RecordFilter<'a> = &'a dyn Fn(&Log, &Record) -> bool;

/// What is there now, as far as one test can tell.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    /// One for each fact of the log.
    pub findings: &'a [Finding],
    pub terms: &'a TestTerms,
    /// With `--since`: whether a record is known to have held at that revision.
    pub held_at_revision: Option<RecordFilter<'a>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// The test has passed on the same code, files and settings as it would meet now.
    LeaveOut(RecordId),
    Run(Reason),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    /// The log has no pass of the test.
    NoPass,
    /// It has passed on what is there now, and then failed on the same.
    Cancelled { failure: RecordId },
    /// These facts of its nearest pass no longer hold.
    Changed { pass: RecordId, facts: Vec<FactId> },
    /// A rule names the test, and its passes do not say what the rule's files were.
    NewRule,
    /// A pass may hold, but it takes a build to tell.
    Unchecked,
    /// A pass holds, but the edits since the revision of `--since` affect the test.
    EditedSince { pass: RecordId },
    /// A pass holds, but none lets this test be left out.
    Always { pass: RecordId, why: Always },
}

/// `records` are those of one test, the latest first.
pub fn verdict(log: &Log, records: &[RecordId], now: Situation<'_>) -> Verdict {
    let mut reasons = Vec::new();
    for (position, &id) in records.iter().enumerate() {
        if !log.record(id).is_pass() {
            continue;
        }
        if let Some(reason) = objection_to(log, id, now) {
            reasons.push(reason);
            continue;
        }
        match log.successor(id, &records[..position]) {
            None if is_edited_since(log, records, now) => {
                return Verdict::Run(Reason::EditedSince { pass: id });
            }
            None => {
                let always = |why| Verdict::Run(Reason::Always { pass: id, why });
                return now.terms.always.map_or(Verdict::LeaveOut(id), always);
            }
            Some(failure) if log.record(failure).is_failure() => {
                reasons.push(Reason::Cancelled { failure });
            }
            // The pass that has replaced it is later, and so has given its reason already.
            Some(_) => {}
        }
    }
    Verdict::Run(reasons.into_iter().min_by_key(distance).unwrap_or(Reason::NoPass))
}

/// Whether the test would meet all that it met in this record.
pub fn holds(log: &Log, id: RecordId, now: Situation<'_>) -> bool {
    objection_to(log, id, now).is_none()
}

/// Why a record is not of what is there now, if it is not.
fn objection_to(log: &Log, id: RecordId, now: Situation<'_>) -> Option<Reason> {
    let record = log.record(id);
    // A record without facts says nothing of what the test met.
    if record.facts.is_empty() {
        return Some(Reason::NoPass);
    }
    let mut broken = Vec::new();
    let mut is_unchecked = false;
    for fact in record.facts.iter().filter(|fact| now.findings[fact.index()] != Finding::Holds) {
        let is_no_objection = match log.fact(fact) {
            // The rule has been withdrawn.
            (rule @ Subject::Rule(_), _) => !now.terms.rules.contains(rule),
            (Subject::Setting(setting), state) => now.terms.settings.contains(&(*setting, state)),
            _ => false,
        };
        match now.findings[fact.index()] {
            _ if is_no_objection => {}
            Finding::Unchecked => is_unchecked = true,
            _ => broken.push(fact),
        }
    }
    let has = |rule: &Subject| log.facts_of(record).any(|(subject, _)| subject == rule);
    if !broken.is_empty() {
        Some(Reason::Changed { pass: id, facts: broken })
    } else if !now.terms.rules.iter().all(has) {
        Some(Reason::NewRule)
    } else {
        is_unchecked.then_some(Reason::Unchecked)
    }
}

/// The edits since a revision spare a test if one of its records held then, and holds now.
fn is_edited_since(log: &Log, records: &[RecordId], now: Situation<'_>) -> bool {
    let Some(held_then) = now.held_at_revision else { return false };
    !records.iter().any(|&id| held_then(log, log.record(id)) && holds(log, id, now))
}

/// Of several passes that do not hold, the one that comes nearest explains best.
fn distance(reason: &Reason) -> (u8, usize) {
    match reason {
        // This comes first, so that the caller learns that a build could spare the test.
        Reason::Unchecked => (0, 0),
        Reason::Cancelled { .. } | Reason::EditedSince { .. } | Reason::Always { .. } => (1, 0),
        Reason::NewRule => (2, 0),
        Reason::Changed { facts, .. } => (3, facts.len()),
        Reason::NoPass => (4, 0),
    }
}
