//! Opening the store for a command's flags, and collecting first if it must.

use super::collect::keep;
use super::edits;
use super::flags::SuiteFlags;
use super::project::Project;
use crate::collect::{self, CollectOptions, Earlier};
use crate::console;
use crate::error::{Error, Result};
use crate::model::{EntityKind, Origin, Request};
use crate::store::Snapshot;
use crate::toolchain::nextest::NextestOptions;
use crate::toolchain::workspace::Workspace;

/// An open store, and what the command asks of it.
pub struct Spectra {
    pub snapshot: Snapshot,
    pub request: Request,
    /// Flags that the store was collected with, and that this command took over.
    pub inherited: Vec<String>,
    /// Whether this command has just collected them.
    pub is_new: bool,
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
                let Origin::Collected { request: stored, on_demand, .. } = &spectra.snapshot.origin
                else {
                    return Ok(spectra);
                };
                // A package that has been added since is an edit, and its tests are new.
                let mut wanted = spectra.request.clone();
                let known = &spectra.snapshot.suite.packages;
                if wanted.packages.iter().any(|package| known.contains_key(package)) {
                    wanted.packages.retain(|package| known.contains_key(package));
                }
                let Some(gap) = stored.lacks(&wanted) else { return Ok(spectra) };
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
        keep(&store, collect::collect(project.workspace()?, &request, nextest, options)?, None)?;
        Ok(Self { is_new: true, ..Self::new(store.open_existing()?, project, flags, nextest)? })
    }

    /// For a command that has no way to allow for edits: brings up to date the spectra that were
    /// collected on demand, and warns of any others that are stale.
    pub fn renewed(
        self,
        project: &Project,
        flags: &SuiteFlags,
        nextest: &NextestOptions,
    ) -> Result<Self> {
        let edited = edits::edited_code(project, &self.snapshot)?;
        let renewable = match &self.snapshot.origin {
            Origin::Collected { request, on_demand: true, .. } if !edited.is_empty() => request,
            _ => {
                edits::warn_if_stale(&self.snapshot, &edited);
                return Ok(self);
            }
        };
        console::note("the source has changed, so the tests that this can affect run again");
        let (workspace, store) = (project.workspace()?, project.store()?);
        let before = self.snapshot.suite.packages.keys().cloned().collect();
        let request = renewable.among(&before, &workspace.member_names());
        let branch = self.snapshot.kinds.contains(&EntityKind::Branch);
        let earlier = self.into_earlier(project, &request, branch)?;
        let options = CollectOptions {
            branch,
            on_demand: true,
            earlier: earlier.as_ref(),
            ..Default::default()
        };
        keep(&store, collect::collect(workspace, &request, nextest, options)?, None)?;
        Self::new(store.open_existing()?, project, flags, nextest)
    }

    /// What a collection for `request` can keep of these spectra.
    pub fn into_earlier(
        self,
        project: &Project,
        request: &Request,
        branch: bool,
    ) -> Result<Option<Earlier>> {
        let rules =
            project.config()?.input_rules(&self.snapshot.suite, self.snapshot.is_partial())?;
        Ok(Earlier::new(self.snapshot.collection()?, rules, request, branch))
    }

    pub fn new(
        snapshot: Snapshot,
        project: &Project,
        flags: &SuiteFlags,
        nextest: &NextestOptions,
    ) -> Result<Self> {
        let known = snapshot.suite.packages.keys().cloned().collect();
        let Origin::Collected { request: stored, on_demand, .. } = &snapshot.origin else {
            let request = flags.request(&known, known.clone(), &nextest.config)?;
            return Ok(Self { snapshot, request, inherited: Vec::new(), is_new: false });
        };
        let workspace = project.find_workspace()?;
        let mut request = match workspace {
            Some(_) => flags.workspace_request(project, &nextest.config)?,
            None => flags.request(&known, stored.packages.clone(), &nextest.config)?,
        };
        if project.is_foreign(&snapshot)? && (!on_demand || project.names_store()) {
            return Err(project.foreign()?);
        }
        let mut inherited = Vec::new();
        if !on_demand || workspace.is_none() {
            let keeps_packages = flags.names_packages()
                || workspace.is_some_and(|workspace| !workspace.is_at_root());
            let members = workspace.map_or_else(|| known.clone(), Workspace::member_names);
            inherited = request.inherit(&stored.among(&known, &members), &members, keeps_packages);
            if !inherited.is_empty() {
                console::note(format!(
                    "using `{}`, as the store was collected",
                    inherited.join(" ")
                ));
            }
        }
        Ok(Self { snapshot, request, inherited, is_new: false })
    }
}
