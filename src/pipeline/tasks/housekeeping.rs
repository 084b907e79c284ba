//! `init` and `clean`.

use crate::error::Result;
use crate::events::{self, Event};
use crate::model::scope::Scope;
use crate::pipeline::load::{self, Asked, Held};
use crate::pipeline::refresh::{self, Freshness};
use crate::pipeline::usage::Learned;
use crate::pipeline::{Project, UsageChoice, Wanted};
use crate::selecting::draft;
use crate::toolchain::nextest;
use crate::toolchain::paths::canonical;

/// A covrel.toml for the stored suite, or else for the tests that nextest lists. The second result
/// is whether its usage was fitted to what is learned, which takes spectra.
pub fn draft(project: &Project, wanted: &Wanted, usage: &UsageChoice) -> Result<(String, bool)> {
    let usage = usage.read(project)?;
    let stored = match project.open_store()? {
        Some(snapshot) => snapshot.load(load::position(project, &snapshot, None)?)?,
        None if usage.is_some() => {
            let asked = load::afresh(project, wanted)?;
            refresh::refresh(project, &asked, Held::Nothing, Freshness::Describing)?.stored
        }
        None => {
            let Asked { request, nextest, .. } = load::afresh(project, wanted)?;
            let suite = nextest::list(project.workspace()?, &request, &nextest)?;
            return Ok((draft::draft(&suite, None), false));
        }
    };
    let Some(usage) = usage else { return Ok((draft::draft(&stored.suite, None), false)) };
    let coverage = stored.coverage(stored.kind(None)?)?;
    let in_use = Learned::new(project, &stored, usage)?.in_use(&coverage, &Scope::default())?;
    let learned = in_use.as_ref().map(|in_use| (&coverage, &in_use.chances[..]));
    Ok((draft::draft(&stored.suite, learned), learned.is_some()))
}

pub fn clean(project: &Project, keeps_store: bool) -> Result<()> {
    let (store, workspace) = (project.store()?, project.find_workspace()?);
    let workspace = workspace.filter(|workspace| workspace.target_dir().is_dir());
    let _alone = workspace.map(|workspace| workspace.vacate()).transpose()?;
    // Opening refuses a file that is not ours to remove.
    if !keeps_store && project.open_store()?.is_some() {
        fs_err::remove_file(store.path())?;
        events::emit(Event::Removed(store.path().as_std_path()));
    }
    let own_dir = workspace.map(|workspace| workspace.own_dir());
    let Some(own_dir) = own_dir.filter(|directory| directory.is_dir()) else { return Ok(()) };
    let kept = canonical(store.path());
    for entry in fs_err::read_dir(own_dir)? {
        let path = entry?.path();
        if path.is_dir() && !kept.starts_with(path.canonicalize()?) {
            fs_err::remove_dir_all(&path)?;
            events::emit(Event::Removed(&path));
        }
    }
    Ok(())
}
