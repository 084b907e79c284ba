//! Opening the store for a command's flags, and collecting first if it must.

use super::collect::collect_into;
use super::flags::SuiteFlags;
use super::project::Project;
use crate::collect::CollectOptions;
use crate::console;
use crate::error::{Error, Result};
use crate::model::{EntityKind, Origin, Request};
use crate::store::Snapshot;
use crate::toolchain::nextest::NextestOptions;

/// An open store, and what the command asks of it.
pub struct Spectra {
    pub snapshot: Snapshot,
    pub request: Request,
    /// Flags that the store was collected with, and that this command took over.
    pub inherited: Vec<String>,
    /// Whether the workspace has tests that the collection left out.
    pub partial: bool,
}

impl Spectra {
    /// Opens the store, after collecting if it is missing or cannot answer the flags.
    pub fn open(
        project: &Project,
        flags: &SuiteFlags,
        nextest: &NextestOptions,
        entity: Option<EntityKind>,
    ) -> Result<Self> {
        let store = project.store()?;
        let mut options = CollectOptions {
            branch: entity == Some(EntityKind::Branch),
            on_demand: true,
            ..Default::default()
        };
        let request = match store.open()? {
            // A path that was typed and is not there is more likely a slip than a wish to collect.
            None if project.names_store() || project.find_workspace()?.is_none() => {
                return Err(store.missing());
            }
            None => {
                let request = flags.workspace_request(project, &nextest.config)?;
                console::note("there are no spectra yet, so the whole suite runs once");
                request
            }
            Some(snapshot) => {
                options.branch |= snapshot.kinds.contains(&EntityKind::Branch);
                let spectra = Self::new(snapshot, project, flags, nextest)?;
                let Origin::Collected { request: stored, on_demand } = &spectra.snapshot.origin
                else {
                    return Ok(spectra);
                };
                let Some(gap) = stored.lacks(&spectra.request) else { return Ok(spectra) };
                if !on_demand || project.find_workspace()?.is_none() {
                    return Err(Error::usage(format!("the store `{}` was collected {gap}", store.path()))
                        .hint("run `cargo covrel collect` with the flags of this command, or leave them out"));
                }
                console::note(format!(
                    "the spectra were collected {gap}, so the whole suite runs again"
                ));
                spectra.request
            }
        };
        collect_into(&store, project.workspace()?, &request, nextest, options)?;
        Self::new(store.open_existing()?, project, flags, nextest)
    }

    fn new(
        snapshot: Snapshot,
        project: &Project,
        flags: &SuiteFlags,
        nextest: &NextestOptions,
    ) -> Result<Self> {
        let known = snapshot.suite.packages.keys().cloned().collect();
        let Origin::Collected { request: stored, on_demand } = &snapshot.origin else {
            let request = flags.request(&known, known.clone(), &nextest.config)?;
            return Ok(Self { snapshot, request, inherited: Vec::new(), partial: false });
        };
        let workspace = project.find_workspace()?;
        let mut request = match workspace {
            Some(_) => flags.workspace_request(project, &nextest.config)?,
            None => flags.request(&known, stored.packages.clone(), &nextest.config)?,
        };
        if workspace.is_some_and(|workspace| workspace.member_names().is_disjoint(&known))
            && (!on_demand || project.names_store())
        {
            return Err(Error::unfinished(format!(
                "the store `{}` describes another workspace",
                project.store()?.path()
            ))
            .hint("give `--store` another path, or replace it with `cargo covrel collect`"));
        }
        let mut inherited = Vec::new();
        if !on_demand || workspace.is_none() {
            let keeps_packages = flags.names_packages()
                || workspace.is_some_and(|workspace| !workspace.is_at_root());
            inherited = request.inherit(stored, &known, keeps_packages);
            if !inherited.is_empty() {
                console::note(format!(
                    "using `{}`, as the store was collected",
                    inherited.join(" ")
                ));
            }
        }
        let partial = stored.packages != known || !stored.is_whole();
        Ok(Self { snapshot, request, inherited, partial })
    }
}
