//! Record: keeping what a run found in the store.

use super::folders;
use super::project::Project;
use crate::error::{Error, Result};
use crate::events::{self, Event, Stage};
use crate::model::{Collection, Origin, Request, Shard, SourceTree, Test, TestResult};
use crate::passes::inventory::Inventory;
use crate::passes::judgement::Judgement;
use crate::passes::log::Logs;
use crate::passes::proofs::Witnesses;
use crate::store::folder::Offer;
use crate::store::{Rank, Stored, Update, merge};
use crate::text;

/// Like [`run`], and says what was stored. This is for a command whose result is the collection.
pub fn collection(project: &Project, update: &Update, rank: Rank) -> Result<Stored> {
    let stored = run(project, update, rank)?;
    announce_stored(project, &stored)?;
    warn_of_failures(&stored);
    Ok(stored)
}

/// Adds the run's records to the log, and its build as a collection.
pub fn run(project: &Project, update: &Update, rank: Rank) -> Result<Stored> {
    let _timer = Stage::Record.start();
    let stored = project.store()?.write(update, rank)?;
    share(project, update)?;
    Ok(stored)
}

/// Adds the run's records to the log, and leaves the collection with the source that it has.
pub fn passes(project: &Project, update: &Update, results: &[TestResult]) -> Result<()> {
    let _timer = Stage::Record.start();
    project.store()?.write_passes(update, results)?;
    share(project, update)
}

/// Replaces the store's spectra with imported ones.
pub fn imported(project: &Project, collection: &Collection) -> Result<()> {
    let _timer = Stage::Record.start();
    let stored = project.store()?.import(collection)?;
    announce_stored(project, &stored)
}

/// Adds one shard of a collection to those that the store has.
pub fn shard(project: &Project, update: Update, shard: &Shard) -> Result<()> {
    let _timer = Stage::Record.start();
    let request = update.inventory.origin.request().cloned().unwrap_or_default();
    let source = update.inventory.source.clone();
    let held = update.held.clone();
    let records = update.records.clone();
    let stored = project.store()?.write_combined(&request.build, |earlier| {
        Ok(Update { inventory: add_shard(earlier, update.inventory, shard)?, ..update })
    })?;
    let offer = Offer { request: &request, source: &source, held: &held, records: &records };
    folders::give_out(project, &offer)?;
    announce_stored(project, &stored)?;
    warn_of_failures(&stored);
    Ok(())
}

/// Records the outcomes of a run on the ordinary build. The tests have run by now, so a store that
/// cannot take their results is no reason to fail.
pub fn results(
    project: &Project,
    request: &Request,
    results: &[TestResult],
    judgement: &Judgement,
    source: &SourceTree,
) {
    let _timer = Stage::Record.start();
    if results.is_empty() {
        return;
    }
    let (run, occasion) = judgement.new_run(source);
    let failures = judgement.unwatched_failures(results, run, &occasion);
    let write = || {
        project.store()?.record(&request.build, results, &occasion, &failures)?;
        let held = &judgement.held();
        folders::give_out(project, &Offer { request, source, held, records: &failures })
    };
    if let Err(error) = write() {
        events::warn(format!("outcomes and durations were not recorded: {error}"));
    }
}

/// Points the collection to other records of the log, which a command has found to hold without a
/// build.
pub fn tests(project: &Project, stored: &Stored, tests: &[Test]) {
    if tests != stored.suite.tests {
        let written = project.store().and_then(|store| store.write_tests(stored, tests));
        events::survive("point the collection to the passes that hold", written);
    }
}

/// Keeps the witnesses of a command that has linked nothing, but has proved binaries anew.
pub fn witnesses(project: &Project, new: &Witnesses) {
    if !new.by_root.is_empty() {
        let _timer = Stage::Record.start();
        let written = project.store().and_then(|store| store.write_witnesses(new));
        events::survive("keep the witnesses", written);
    }
}

/// Shares the passes that hold after a command that has run no test. The shared folder may lack
/// them.
pub fn no_run(
    project: &Project,
    request: &Request,
    judgement: &Judgement,
    source: &SourceTree,
) -> Result<()> {
    if project.folders().shared.is_none() {
        return Ok(());
    }
    let offer = Offer { request, source, held: &judgement.held(), records: &Logs::new() };
    folders::give_out(project, &offer)
}

fn share(project: &Project, update: &Update) -> Result<()> {
    let Update { inventory, held, records, .. } = update;
    let request = &inventory.origin.request().cloned().unwrap_or_default();
    folders::give_out(project, &Offer { request, source: &inventory.source, held, records })
}

fn announce_stored(project: &Project, stored: &Stored) -> Result<()> {
    let store = project.store()?;
    let tests = stored.suite.tests.len();
    events::emit(Event::Stored { tests, covered: &stored.covered()?, store: store.path() });
    let missing = text::some_of(stored.origin.missing_shards());
    if !missing.is_empty() {
        events::note(format!("the store does not have these shards yet:{missing}"));
    }
    Ok(())
}

fn warn_of_failures(stored: &Stored) {
    let failed: Vec<_> =
        stored.suite.tests.iter().filter(|test| test.failed()).map(|test| &test.name).collect();
    if !failed.is_empty() {
        let count = text::count(failed.len(), "test");
        events::warn(format!("{count} failed:{}", text::some_of(failed)));
    }
}

/// Joins a `new` shard with the `earlier` ones of its build. It replaces anything else, except
/// shards of another build: that would silently lose what other jobs have collected.
fn add_shard(earlier: Option<Inventory>, new: Inventory, shard: &Shard) -> Result<Inventory> {
    let Some(mut earlier) = earlier else { return Ok(new) };
    if let Some(request) = new.origin.request() {
        earlier.move_dependencies(&request.measures.reused);
    }
    let has_others = match &earlier.origin {
        Origin::Collected { shards: Some(shards), .. } => shards.present != [shard.number].into(),
        _ => false,
    };
    match merge::mismatch(&earlier, &new) {
        None => Ok(merge::join(earlier, new)),
        Some(reason) if has_others => {
            Err(Error::unfinished(format!("the store holds shards of another build: {reason}"))
                .hint(
                    "give `--store` another path, or drop those shards with `cargo covrel clean`",
                ))
        }
        Some(_) => Ok(new),
    }
}
