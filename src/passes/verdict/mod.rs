//! The verdict: whether one test must run, and why. It is the only place that decides so.

#[cfg(test)]
mod tests;

use super::fact::{FactId, Subject};
use super::log::{Log, Record, RecordId};
use super::terms::{Always, TestTerms};

/// Whether one fact of an earlier run is still true.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finding {
    Holds,
    Broken,
    /// The fact is about compiled code, and its binary has not been built.
    Unchecked,
    /// The fact is a setting. Settings differ between tests, so the verdict looks in the test's terms.
    PerTest,
}

pub type RecordFilter<'a> = &'a dyn Fn(&Log, &Record) -> bool;

/// What is there now, as far as one test can tell.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    /// A finding for each fact of the log, in the order of their ids.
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

/// Decides on one test, given its `records` with the latest first. Any one pass that holds is enough to
/// leave the test out, unless a later record has taken that pass's place.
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
        let later_records = &records[..position];
        match log.successor(id, later_records) {
            None if is_edited_since(log, records, now) => {
                return Verdict::Run(Reason::EditedSince { pass: id });
            }
            None => {
                return match now.terms.always {
                    Some(why) => Verdict::Run(Reason::Always { pass: id, why }),
                    None => Verdict::LeaveOut(id),
                };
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

/// Says how the present differs from what the test met in this record. `None` if it does not.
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
    let has_fact_for = |rule: &Subject| log.facts_of(record).any(|(subject, _)| subject == rule);
    if !broken.is_empty() {
        Some(Reason::Changed { pass: id, facts: broken })
    } else if !now.terms.rules.iter().all(has_fact_for) {
        Some(Reason::NewRule)
    } else if is_unchecked {
        Some(Reason::Unchecked)
    } else {
        None
    }
}

/// For `--since`. The edits have not affected a test if one of its records held at the revision, and holds now.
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
