//! Record: keeping what a run found in the store.

use super::project::Project;
use crate::error::{Error, Result};
use crate::events::{self, Event, Stage};
use crate::measuring::collect::Collected;
use crate::model::{BuildSpec, Collection, Covered, History, Occasion, Origin, Shard, TestResult};
use crate::store::{Rank, Stored, merge};
use crate::text;

pub fn collection(project: &Project, collected: Collected, rank: Rank) -> Result<Stored> {
    let stored = spectra(project, collected.collection, collected.runs, rank)?;
    warn_of_failures(&stored);
    Ok(stored)
}

/// For spectra that come from elsewhere too.
pub fn spectra(
    project: &Project,
    collection: Collection,
    runs: History,
    rank: Rank,
) -> Result<Stored> {
    let _timer = Stage::Record.start();
    let (store, covered) = (project.store()?, collection.covered());
    let stored = store.pack(collection);
    store.write(&stored, runs, rank)?;
    tell_of(project, &stored, &covered)?;
    Ok(stored)
}

pub fn shard(project: &Project, collected: Collected, shard: &Shard) -> Result<()> {
    let _timer = Stage::Record.start();
    let Collected { collection, runs, .. } = collected;
    let build = collection.origin.request().cloned().unwrap_or_default().build;
    let mut covered = Vec::new();
    let stored = project.store()?.update(&build, runs, |held| {
        add_shard(held, collection, shard).inspect(|joined| covered = joined.covered())
    })?;
    tell_of(project, &stored, &covered)?;
    warn_of_failures(&stored);
    Ok(())
}

/// The tests have run, so a store that cannot take their results is no reason to fail.
pub fn results(project: &Project, build: &BuildSpec, results: &[TestResult], occasion: &Occasion) {
    let _timer = Stage::Record.start();
    if !results.is_empty()
        && let Err(error) = project.store().and_then(|store| store.record(build, results, occasion))
    {
        events::warn(format!("outcomes and durations were not recorded: {error}"));
    }
}

/// Like [`results`], for a run that has measured.
pub fn renewal(project: &Project, Collected { collection, runs, .. }: Collected, rank: Rank) {
    let _timer = Stage::Record.start();
    if let Err(error) =
        project.store().and_then(|store| store.write(&store.pack(collection), runs, rank))
    {
        events::warn(format!("this run was not recorded, so its tests stay affected: {error}"));
    }
}

fn tell_of(project: &Project, stored: &Stored, covered: &[Covered]) -> Result<()> {
    let (tests, store) = (stored.suite.tests.len(), project.store()?);
    events::emit(Event::Stored { tests, covered, store: store.path() });
    let missing = text::some_of(stored.origin.missing_shards());
    if !missing.is_empty() {
        events::note(format!("the store does not have these shards yet:{missing}"));
    }
    Ok(())
}

fn warn_of_failures(stored: &Stored) {
    let failed = stored.suite.tests.iter().filter(|test| test.failed());
    let failed = Vec::from_iter(failed.map(|test| &test.name));
    if !failed.is_empty() {
        let count = text::count(failed.len(), "test");
        events::warn(format!("{count} failed:{}", text::some_of(failed)));
    }
}

/// A shard joins the others of its build. It replaces anything but those of another build.
fn add_shard(
    held: Option<Collection>,
    collection: Collection,
    shard: &Shard,
) -> Result<Collection> {
    let Some(mut held) = held else { return Ok(collection) };
    if let Some(request) = collection.origin.request() {
        held.move_dependencies(&request.measures.reused);
    }
    let has_others = matches!(&held.origin, Origin::Collected { shards: Some(shards), .. } if shards.present != [shard.number].into());
    match merge::mismatch(&held, &collection) {
        None => Ok(merge::join(held, collection)),
        Some(reason) if has_others => {
            Err(Error::unfinished(format!("the store holds shards of another build: {reason}"))
                .hint(
                    "give `--store` another path, or drop those shards with `cargo covrel clean`",
                ))
        }
        Some(_) => Ok(collection),
    }
}
