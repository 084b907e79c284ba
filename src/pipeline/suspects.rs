//! After a run that has measured: holding its failures against the edits.

use std::collections::BTreeMap;

use super::project::Project;
use crate::error::Result;
use crate::measuring::collect::Collected;
use crate::model::{EntityKind, TestId, TestResult};
use crate::selecting::changes;
use crate::selecting::suspects::{Edited, Scene, Suspect};
use crate::store::Stored;

const FINDING: &str = "the edits under failing tests";

/// For each failing test, the edited functions that it has not passed on.
type Remembered = BTreeMap<String, Edited>;

/// `before` is what the store had when the run began, and `written` what it has now, if it was written.
pub fn find(
    project: &Project,
    before: &Stored,
    written: Option<Stored>,
    collected: &Collected,
) -> Result<Vec<Suspect>> {
    if !collected.results.iter().any(TestResult::failed) {
        return Ok(Vec::new());
    }
    let store = project.store()?;
    let after = written.map_or_else(|| store.preview(&collected.update), Ok)?;
    let suite = &after.suite;
    let failed = collected.results.iter().filter(|result| result.failed());
    let failed: Vec<TestId> = failed.filter_map(|result| suite.find(&result.name)).collect();
    let mut hunks = Vec::new();
    let now = &collected.update.inventory.source;
    for path in before.source.iter().flat_map(|then| then.paths_that_differ(now)) {
        if let Some((then, now)) = before.text(path)?.zip(now.texts.get(path)) {
            hunks.extend(changes::hunks(path, now, &then).unwrap_or_default());
        }
    }

    let mut remembered: Remembered = store.recall(FINDING, "")?.unwrap_or_default();
    let failing = before.suite.tests.iter().filter(|test| test.failed());
    let failing = failing.filter_map(|test| remembered.remove_entry(&test.name.to_string()));
    let mut remembered = Remembered::from_iter(failing);
    let names: Vec<_> = failed.iter().map(|&test| suite[test].name.to_string()).collect();
    let earlier = names.iter().filter_map(|name| remembered.remove(name)).flatten().collect();
    let mut coverage = Vec::from(after.functions()?);
    coverage.push(after.coverage(EntityKind::Region)?);
    let scene =
        Scene { suite, coverage: &coverage, failed: &failed, hunks: &hunks, earlier: &earlier };
    let (suspects, edited) = scene.suspects();
    remembered.extend(names.into_iter().map(|name| (name, edited.clone())));
    if store.is_writable() {
        store.keep(FINDING, "", &remembered);
    }
    Ok(suspects)
}
