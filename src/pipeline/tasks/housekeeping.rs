//! `init`, `clean` and `prune`.

use std::fmt::Display;

use camino::{Utf8Path, Utf8PathBuf};

use crate::error::Result;
use crate::events;
use crate::model::scope::Scope;
use crate::pipeline::load::{self, Invocation, Lookup};
use crate::pipeline::refresh::{self, Freshness};
use crate::pipeline::usage::LearnedUsage;
use crate::pipeline::{Project, SuiteOptions, UsageChoice};
use crate::selecting::draft;
use crate::store::Store;
use crate::store::folder::{self, PruneLimits};
use crate::text;
use crate::toolchain::paths::canonical;
use crate::toolchain::{nextest, relocation};

/// Drafts a covrel.toml for the stored suite, or else for the tests that nextest lists. Also
/// returns whether the partitions' shares were fitted to a learned usage, which takes spectra.
pub fn draft(
    project: &Project,
    suite_options: &SuiteOptions,
    usage: &UsageChoice,
) -> Result<(String, bool)> {
    let usage = usage.read(project)?;
    let stored = match project.open_store()? {
        Some(snapshot) => snapshot.load(load::position(project, &snapshot, None)?)?,
        None if usage.is_some() => {
            let invocation = load::afresh(project, suite_options)?;
            refresh::refresh(project, &invocation, Lookup::Empty, Freshness::Description)?.stored
        }
        None => {
            let Invocation { request, nextest, .. } = load::afresh(project, suite_options)?;
            let suite = nextest::list(project.workspace()?, &request, &nextest)?;
            return Ok((draft::draft(&suite, None), false));
        }
    };
    let Some(usage) = usage else { return Ok((draft::draft(&stored.suite, None), false)) };
    let coverage = stored.coverage(stored.kind(None)?)?;
    let in_use =
        LearnedUsage::new(project, &stored, usage)?.in_use(&coverage, &Scope::default())?;
    let learned = in_use.as_ref().map(|in_use| (&coverage, &in_use.chances[..]));
    Ok((draft::draft(&stored.suite, learned), learned.is_some()))
}

/// Removes what we keep in the target directory, with or without the store.
pub fn clean(project: &Project, keeps_store: bool) -> Result<()> {
    let store = project.store()?;
    let workspace = project.find_workspace()?.filter(|workspace| workspace.target_dir().is_dir());
    // No other command may use the builds while they are removed.
    let _lock = workspace.map(|workspace| workspace.vacate()).transpose()?;
    if !keeps_store {
        remove_store(project, &store)?;
        remove_shared_passes(project)?;
    }
    let own_dir = workspace.map(|workspace| workspace.own_dir());
    let Some(own_dir) = own_dir.filter(|directory| directory.is_dir()) else { return Ok(()) };
    // `--store` can name a path within one of these directories.
    let kept = canonical(store.path());
    for entry in fs_err::read_dir(own_dir)? {
        let entry = entry?;
        let path = entry.path();
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with(events::DEBUG_LOG) {
            fs_err::remove_file(&path)?;
            announce_removal("the debug log", path.display());
        } else if name == relocation::TAG {
            fs_err::remove_file(&path)?;
        } else if path.is_dir() && !kept.starts_with(path.canonicalize()?) {
            fs_err::remove_dir_all(&path)?;
            let what = if name.starts_with("build-") { "an instrumented build" } else { "a cache" };
            announce_removal(what, path.display());
        }
    }
    Ok(())
}

pub fn prune(folder: &Utf8PathBuf, limits: PruneLimits) -> Result<()> {
    let [removed, kept] = folder::prune(folder, limits)?.map(|tally| {
        format!("{} with {:.1} MB", text::count(tally.files, "file"), tally.bytes as f64 / 1e6)
    });
    events::conclude("Removed", format!("{removed} from {folder}, and kept {kept}"));
    Ok(())
}

/// Removes the store even if it is damaged, since that is when `clean` is needed most.
fn remove_store(project: &Project, store: &Store) -> Result<()> {
    if !store.path().exists() {
        return Ok(());
    }
    match store.open_as_it_is() {
        Ok(Some(snapshot))
            if !project.names_store() && project.is_foreign(&snapshot.labels[0])? =>
        {
            return Err(project.foreign_store_error()?);
        }
        // Whatever is at the default path is ours, and a path that was typed may be a slip.
        Err(error) if project.names_store() && !store.has_our_header() => return Err(error),
        _ => {}
    }
    fs_err::remove_file(store.path())?;
    // SQLite would play the journal of a killed write into the next store.
    // https://www.sqlite.org/howtocorrupt.html#_mispairing_database_files_and_hot_journals
    let journal = format!("{}-journal", store.path());
    if Utf8Path::new(&journal).exists() {
        fs_err::remove_file(journal)?;
    }
    announce_removal("the store, with its passes, spectra and history", store.path());
    Ok(())
}

fn remove_shared_passes(project: &Project) -> Result<()> {
    let Some(sharing) = project.sharing()? else { return Ok(()) };
    if let Some(path) = sharing.shared_store() {
        fs_err::remove_file(&path)?;
        announce_removal("the passes that linked worktrees have shared", path);
    }
    if let Some(path) = sharing.main_store() {
        events::note(format!(
            "the passes of the main worktree still count here; `cargo covrel clean` there removes `{path}`"
        ));
    }
    Ok(())
}

fn announce_removal(what: &str, path: impl Display) {
    events::conclude("Removed", format!("{what}: {path}"));
}
