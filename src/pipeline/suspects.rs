//! After a run that has measured: holding its failures against the edits.

use std::collections::BTreeMap;

use super::project::Project;
use crate::error::Result;
use crate::measuring::collect::Collected;
use crate::selecting::changes;
use crate::selecting::suspects::{Edited, Scene, Suspect};
use crate::store::Stored;

const FINDING: &str = "the edits under failing tests";

/// For each failing test, the edited functions that it has not passed on.
type Remembered = BTreeMap<String, Edited>;

/// `before` is what the store had when the run began.
pub fn find(project: &Project, before: &Stored, after: &Collected) -> Result<Vec<Suspect>> {
    let (collection, store) = (&after.collection, project.store()?);
    let suite = &collection.suite;
    let failed = after.runs.0.keys().filter_map(|name| suite.find(name));
    let failed = Vec::from_iter(failed.filter(|&test| suite[test].failed()));
    let Some(now) = collection.source.as_ref().filter(|_| !failed.is_empty()) else {
        return Ok(Vec::new());
    };
    let mut hunks = Vec::new();
    for (path, then) in before.texts()? {
        let now = now.texts.get(&path).filter(|now| **now != then);
        hunks.extend(now.and_then(|now| changes::hunks(&path, now, &then)).unwrap_or_default());
    }

    let mut remembered: Remembered = store.recall(FINDING, "")?.unwrap_or_default();
    let failing = before.suite.tests.iter().filter(|test| test.failed());
    let failing = failing.filter_map(|test| remembered.remove_entry(&test.name.to_string()));
    let mut remembered = Remembered::from_iter(failing);
    let names = Vec::from_iter(failed.iter().map(|&test| suite[test].name.to_string()));
    let earlier = names.iter().filter_map(|name| remembered.remove(name)).flatten().collect();
    let (coverage, failed, hunks, earlier) = (&collection.coverage, &failed, &hunks, &earlier);
    let (suspects, edited) = Scene { suite, coverage, failed, hunks, earlier }.suspects();
    remembered.extend(names.into_iter().map(|name| (name, edited.clone())));
    if store.is_writable() {
        store.keep(FINDING, "", &remembered);
    }
    Ok(suspects)
}
