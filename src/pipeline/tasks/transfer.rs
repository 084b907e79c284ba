//! `import`, `export` and `merge`: spectra in and out of the store.

use std::collections::{BTreeMap, BTreeSet};

use camino::{Utf8Path, Utf8PathBuf};

use crate::error::{Error, Result};
use crate::model::{Collection, Compilation, Coverage, EntityKind, History, Origin, Suite};
use crate::passes::inventory::Inventory;
use crate::passes::writer::LogWriter;
use crate::pipeline::{Project, choice, load, record, refresh};
use crate::store::{Rank, Store, Stored, Update, jsonl, merge};
use crate::{events, text};

const MIXED: &str = "one was imported and the other collected";

/// Replaces the store's spectra with those in `file`, or on stdin for `-`.
pub fn import(project: &Project, file: &Utf8Path) -> Result<()> {
    let collection = match file.as_str() {
        "-" => jsonl::read("stdin", text::decode(std::io::stdin()))?,
        name => jsonl::read(name, text::decode(fs_err::File::open(file).map_err(Error::usage)?))?,
    };
    record::imported(project, &collection)
}

pub fn export(
    project: &Project,
    compilation: Option<&Compilation>,
    entity: Option<EntityKind>,
) -> Result<(Suite, Coverage)> {
    let stored = load::latest(project, compilation)?;
    refresh::caveats(&stored, &[]).iter().for_each(events::warn);
    let coverage = stored.coverage(stored.kind(entity)?)?;
    Ok((stored.suite, coverage))
}

/// Joins the stores of several shards into the project's store.
pub fn merge(
    project: &Project,
    first: &Utf8Path,
    others: &[Utf8PathBuf],
    allows_missing: bool,
) -> Result<()> {
    let (stored, mut runs) = read(first)?;
    let Some(mut joined) = stored.inventory()? else {
        return merge_imported(project, first, stored.collection()?, others);
    };
    // Each shard's machine kept the measured dependencies in its own place. They must agree on one.
    let measures =
        joined.origin.request().map(|request| request.measures.clone()).unwrap_or_default();
    let workspace = if measures.reused.is_empty() { None } else { project.find_workspace()? };
    let here = match workspace {
        Some(workspace) => workspace.reused_here(&measures)?,
        None => measures.reused,
    };
    joined.move_dependencies(&here);

    let mut writers = BTreeMap::<String, LogWriter>::new();
    let mut held = BTreeSet::new();
    let mut add_passes = |stored: &Stored, inventory: &Inventory| -> Result<()> {
        for (binary, log) in stored.logs()?.iter() {
            writers.entry(binary.clone()).or_default().join(log);
        }
        if let Some(commit) = &inventory.stamp.commit {
            held.extend(stored.held_at(commit)?.into_iter().flatten());
        }
        Ok(())
    };
    add_passes(&stored, &joined)?;
    for path in others {
        let (stored, more_runs) = read(path)?;
        let mut shard = stored.inventory()?.ok_or_else(|| different(first, path, MIXED))?;
        shard.move_dependencies(&here);
        if let Some(reason) = merge::mismatch(&joined, &shard) {
            return Err(different(first, path, &reason));
        }
        add_passes(&stored, &shard)?;
        joined = merge::join(joined, shard);
        runs.join(more_runs);
    }
    let missing = text::some_of(joined.origin.missing_shards());
    if !missing.is_empty() && !allows_missing {
        return Err(Error::unfinished(format!("these shards are missing:{missing}"))
            .hint("name their stores too, or go on without them with `--allow-missing`"));
    }
    let records = writers.into_iter().map(|(binary, writer)| (binary, writer.finish())).collect();
    let update = Update { inventory: joined, records, runs, held, witnesses: Default::default() };
    record::collection(project, &update, Rank::Latest)?;
    Ok(())
}

fn merge_imported(
    project: &Project,
    first: &Utf8Path,
    mut joined: Collection,
    others: &[Utf8PathBuf],
) -> Result<()> {
    for path in others {
        let (stored, _) = read(path)?;
        if stored.origin != Origin::Imported {
            return Err(different(first, path, MIXED));
        }
        let both = merge::join_imported(&joined, &stored.collection()?);
        joined = both.ok_or_else(|| different(first, path, merge::OTHER_ENTITIES))?;
    }
    record::imported(project, &joined)
}

fn different(first: &Utf8Path, other: &Utf8Path, reason: &str) -> Error {
    Error::unfinished(format!("`{first}` and `{other}` are from different builds: {reason}"))
        .hint("collect every shard from one `cargo covrel archive`, with the same flags")
}

/// Reads a store's latest collection, with the history of its build.
fn read(path: &Utf8Path) -> Result<(Stored, History)> {
    let store = Store::new(path.to_owned());
    let snapshot = store.open_as_it_is()?.ok_or_else(|| store.missing())?;
    if snapshot.labels.len() > 1 {
        events::note(format!("`{path}` holds several builds; the one collected last is taken"));
    }
    let stored = snapshot.load(choice::in_order(&snapshot.labels, false)[0])?;
    let history = match stored.origin.request() {
        Some(request) => snapshot.history(&request.build.compilation)?,
        None => History::default(),
    };
    Ok((stored, history))
}
