//! Finds the edits that are likeliest to have caused the failures of an instrumented run.

use std::collections::BTreeMap;

use super::project::Project;
use crate::error::Result;
use crate::measuring::collect::Collected;
use crate::model::{EntityKind, Place, SourceTree, TestId, TestResult};
use crate::selecting::changes;
use crate::selecting::suspects::{EditedFunctions, Scene, Suspect};
use crate::store::Stored;

/// The store keeps [`Remembered`] under this name.
const FINDING: &str = "the edits under failing tests";

/// For each failing test, the edited functions that it has not passed on.
type Remembered = BTreeMap<String, EditedFunctions>;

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
    let after = match written {
        Some(stored) => stored,
        None => store.preview(&collected.update)?,
    };
    let suite = &after.suite;
    let failed: Vec<TestId> = collected
        .results
        .iter()
        .filter(|result| result.failed())
        .filter_map(|result| suite.find(&result.name))
        .collect();
    let hunks = hunks_in_new_source(before, &collected.update.inventory.source)?;

    // A test that fails again is no longer in the diff's reach: the collection has taken in the
    // edit that broke it. So we remember its edits for as long as it fails.
    let mut recalled: Remembered = store.recall(FINDING, "")?.unwrap_or_default();
    let mut remembered: Remembered = before
        .suite
        .tests
        .iter()
        .filter(|test| test.failed())
        .filter_map(|test| recalled.remove_entry(&test.name.to_string()))
        .collect();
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

/// The edits since the collection, as places in the source `now`. The new spectra are of that
/// source.
fn hunks_in_new_source(before: &Stored, now: &SourceTree) -> Result<Vec<Place>> {
    let mut hunks = Vec::new();
    for path in before.source.iter().flat_map(|then| then.paths_that_differ(now)) {
        if let Some(old_text) = before.text(path)?
            && let Some(new_text) = now.texts.get(path)
        {
            // Hunks are placed in the first text, so the new one goes first.
            hunks.extend(changes::hunks(path, new_text, &old_text).unwrap_or_default());
        }
    }
    Ok(hunks)
}
