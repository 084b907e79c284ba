//! The scope that a command counts coverage in.

use super::project::Project;
use super::usage::{LearnedUsage, UsageFile};
use crate::error::Result;
use crate::events::{self, Event};
use crate::measuring::scope::{ScopeResolver, packages};
use crate::model::scope::Scope;
use crate::store::Stored;

/// Works out the scope with this `name`. Without a name, that is the workspace's own code.
pub fn resolve(project: &Project, stored: &Stored, name: Option<&str>) -> Result<Scope> {
    let has_reused =
        stored.origin.request().is_some_and(|request| !request.measures.reused.is_empty());
    match name {
        None if !has_reused => Ok(Scope::default()),
        None => with_subject(project, stored, |subject| Ok(subject.default_scope())),
        Some(name) => {
            let definition = project.config()?.scope(name)?;
            let scope = with_subject(project, stored, |subject| subject.scope(definition))?;
            events::emit(Event::Scoped(&scope));
            scope.notes.iter().for_each(events::warn);
            Ok(scope)
        }
    }
}

/// Gathers all that a scope is worked out from, and lends it to `work`.
pub fn with_subject<T>(
    project: &Project,
    stored: &Stored,
    work: impl FnOnce(ScopeResolver<'_>) -> Result<T>,
) -> Result<T> {
    let store = &project.store()?;
    let workspace = project.find_workspace()?;
    let origin = &stored.origin;
    let entities = &stored.entities()?;
    let packages = &packages::of(origin, workspace);
    let used = &|path: &str| {
        let file = UsageFile::named(project.root()?.join(path))?;
        Ok(LearnedUsage::new(project, stored, file)?.standings(entities))
    };
    let confinement = project.confinement();
    work(ScopeResolver { store, origin, entities, packages, workspace, used, confinement })
}
