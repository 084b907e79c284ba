//! Exchanges passes between the store, other worktrees and the [folders of
//! passes](crate::store::folder).

use super::project::Project;
use super::suite_options::{SuiteOptions, WorkspaceDefaults};
use crate::error::Result;
use crate::events;
use crate::passes::inputs;
use crate::store::folder::{Likeness, Offer};
use crate::toolchain::{git, secret};

/// Copies what other worktrees and other jobs have learned into the store.
pub fn take_in(project: &Project, suite_options: &SuiteOptions) -> Result<()> {
    if let Some(sharing) = project.sharing()? {
        sharing.take_in();
    }
    let folders = project.folders();
    if folders.all().next().is_none() {
        return Ok(());
    }
    let Some(workspace) = project.find_workspace()? else { return Ok(()) };
    let store = project.store()?;
    if store.path().exists() && !store.is_writable() {
        return Err(store.unwritable());
    }
    let suite_options = suite_options.with_cargo_args(project)?;
    let nextest = suite_options.nextest(project)?;
    let request = suite_options.request(&WorkspaceDefaults::of(project)?, &nextest.config)?;
    let source = project.scan([])?;
    let source_at = |commit: &str| {
        // A shallow clone lacks the commit. Tests are then ranked without the diff.
        let older = git::commit(workspace.root(), commit)
            .and_then(|commit| git::older_files(workspace.root(), &commit))
            .and_then(|older| inputs::with_older_files(&source, older));
        events::survive("read the source that the shared passes describe", older)
    };
    let likeness = Likeness::new(&request, &source, secret::key());
    store.take_from(folders, &likeness, &source, &source_at)
}

/// Shares new records with other worktrees and other jobs. The tests have run by now, so a folder
/// that cannot be written is no reason to fail.
pub fn give_out(project: &Project, offer: &Offer<'_>) -> Result<()> {
    if let Some(sharing) = project.sharing()? {
        sharing.give_out(offer.records);
    }
    if let Some(folder) = &project.folders().shared
        && let Err(error) = project.store()?.give_to(folder, offer)
    {
        events::warn(format!("other jobs will not learn of this run: {error}"));
    }
    Ok(())
}
