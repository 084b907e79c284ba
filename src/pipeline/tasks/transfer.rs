//! `import`, `export` and `merge`: spectra in and out of the store.

use camino::{Utf8Path, Utf8PathBuf};

use crate::error::{Error, Result};
use crate::model::{Collection, Compilation, Coverage, EntityKind, History, Suite};
use crate::pipeline::{Project, choice, load, record, refresh};
use crate::store::{Rank, Store, jsonl, merge};
use crate::{events, text};

/// `-` is stdin.
pub fn import(project: &Project, file: &Utf8Path) -> Result<()> {
    let collection = match file.as_str() {
        "-" => jsonl::read("stdin", text::decode(std::io::stdin()))?,
        name => jsonl::read(name, text::decode(fs_err::File::open(file).map_err(Error::usage)?))?,
    };
    record::spectra(project, collection, History::default(), Rank::Latest).map(drop)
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

pub fn merge(
    project: &Project,
    first: &Utf8Path,
    others: &[Utf8PathBuf],
    allows_missing: bool,
) -> Result<()> {
    let (mut joined, mut history) = read(first)?;
    let measures = joined.origin.request().map(|own| own.measures.clone()).unwrap_or_default();
    let workspace = if measures.reused.is_empty() { None } else { project.find_workspace()? };
    let here = workspace.map(|own| own.reused_here(&measures)).transpose()?;
    let here = here.unwrap_or(measures.reused);
    joined.move_dependencies(&here);
    for path in others {
        let (mut shard, runs) = read(path)?;
        shard.move_dependencies(&here);
        if let Some(reason) = merge::mismatch(&joined, &shard) {
            return Err(Error::unfinished(format!(
                "`{first}` and `{path}` are from different builds: {reason}"
            ))
            .hint("collect every shard from one `cargo covrel archive`, with the same flags"));
        }
        joined = merge::join(joined, shard);
        history.join(runs);
    }
    let missing = text::some_of(joined.origin.missing_shards());
    if !missing.is_empty() && !allows_missing {
        return Err(Error::unfinished(format!("these shards are missing:{missing}"))
            .hint("name their stores too, or go on without them with `--allow-missing`"));
    }
    record::spectra(project, joined, history, Rank::Latest).map(drop)
}

/// A store's latest collection, with the history of its build.
fn read(path: &Utf8Path) -> Result<(Collection, History)> {
    let store = Store::new(path.to_owned());
    let snapshot = store.open_as_it_is()?.ok_or_else(|| store.missing())?;
    if snapshot.labels.len() > 1 {
        events::note(format!("`{path}` holds several builds; the one collected last is taken"));
    }
    let stored = snapshot.load(choice::in_order(&snapshot.labels, false)[0])?;
    let history = stored.origin.request().map(|own| snapshot.history(&own.build.compilation));
    Ok((stored.collection()?, history.transpose()?.unwrap_or_default()))
}
