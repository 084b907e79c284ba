//! `--scope`, for every command that takes it.

use super::project::Project;
use crate::config::Config;
use crate::error::Result;
use crate::model::scope::{Entities, Scope, Standing};
use crate::model::{Origin, Suite};
use crate::scope::{self, Subject};
use crate::store::Snapshot;
use crate::{console, text};

#[derive(clap::Args)]
pub struct ScopeFlag {
    /// Count only the code in this scope of covrel.toml
    #[arg(id = "scope", long = "scope", value_name = "NAME")]
    name: Option<String>,
}

impl ScopeFlag {
    /// Finds a wrong name before a collection is spent on it.
    pub fn check(&self, config: &Config) -> Result<()> {
        self.name.iter().try_for_each(|name| config.scope(name).map(drop))
    }

    /// Closes the snapshot, since working a scope out can take a build and writes to the store.
    pub fn resolve(&self, project: &Project, snapshot: Snapshot) -> Result<(Origin, Suite, Scope)> {
        let has_reused = !scope::packages::of(&snapshot.origin, None).reused.is_empty();
        if self.name.is_none() && !has_reused {
            let (origin, suite) = snapshot.close();
            return Ok((origin, suite, Scope::default()));
        }
        let entities = snapshot.kinds.iter().map(|&kind| Ok((kind, snapshot.entities(kind)?)));
        let entities = &entities.collect::<Result<Entities>>()?;
        let (origin, suite) = snapshot.close();
        let (store, workspace) = (&project.store()?, project.find_workspace()?);
        let packages = &scope::packages::of(&origin, workspace);
        let subject = Subject { store, origin: &origin, entities, packages, workspace };
        let scope = match &self.name {
            Some(name) => subject.scope(project.config()?.scope(name)?)?,
            None => subject.default_scope(),
        };
        announce(&scope);
        Ok((origin, suite, scope))
    }
}

fn announce(scope: &Scope) {
    let Some(name) = &scope.name else { return };
    let shares = scope.standings.iter().map(|(kind, standings)| {
        let inside = standings.iter().filter(|standing| standing.is_in_scope()).count();
        let measured =
            standings.iter().filter(|standing| **standing != Standing::Unmeasured).count();
        format!("{inside} of {}", text::count(measured, kind))
    });
    console::status("Scope", format!("{name} holds {}", Vec::from_iter(shares).join(", ")));
    scope.notes.iter().for_each(console::warn);
}
