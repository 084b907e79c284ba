//! Between the store and the [folders of passes](crate::store::folder) that a command was given.

use super::project::Project;
use super::wanted::{Surroundings, Wanted};
use crate::error::Result;
use crate::events;
use crate::passes::inputs;
use crate::store::folder::{Likeness, Offer};
use crate::toolchain::{git, secret};

/// Copies what other worktrees and other jobs have learned into the store.
pub fn take_in(project: &Project, wanted: &Wanted) -> Result<()> {
    project.sharing()?.iter().for_each(|sharing| sharing.take_in());
    let folders = project.folders();
    if folders.all().next().is_none() {
        return Ok(());
    }
    let Some(workspace) = project.find_workspace()? else { return Ok(()) };
    let store = project.store()?;
    if store.path().exists() && !store.is_writable() {
        return Err(store.unwritable());
    }
    let wanted = wanted.with_cargo_args(project)?;
    let request = wanted.request(&Surroundings::of(project)?, &wanted.nextest(project)?.config)?;
    let source = project.scan([])?;
    let source_at = |commit: &str| {
        // A shallow clone lacks the commit. Tests are then ranked without the diff.
        let older = git::commit(workspace.root(), commit)
            .and_then(|commit| git::older_files(workspace.root(), &commit))
            .and_then(|older| inputs::with_older_files(&source, older));
        events::survive("read the source that the shared passes describe", older)
    };
    store.take_from(folders, &Likeness::new(&request, &source, secret::key()), &source, &source_at)
}

/// Lets other worktrees and other jobs learn of what the store has just been given. The tests have run,
/// so a folder that cannot be written is no reason to fail.
pub fn give_out(project: &Project, offer: &Offer<'_>) -> Result<()> {
    project.sharing()?.iter().for_each(|sharing| sharing.give_out(offer.records));
    if let Some(folder) = &project.folders().shared
        && let Err(error) = project.store()?.give_to(folder, offer)
    {
        events::warn(format!("other jobs will not learn of this run: {error}"));
    }
    Ok(())
}
