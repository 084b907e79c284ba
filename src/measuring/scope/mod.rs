//! Working out a scope: what its entries and operations can reach and its workloads and usage
//! execute, less what it excludes, within its packages. docs/scopes.md has the rules.

mod call_sites;
mod declarations;
mod entry;
mod exclusion;
mod fingerprint;
mod graph;
mod objects;
pub mod operations;
mod owners;
pub mod packages;
mod pattern;
mod reach;
mod workload;

use std::collections::{BTreeMap, BTreeSet};

use entry::Calls;
use exclusion::Exclusion;
use operations::{Explorer, Reach};

use crate::config::Definition;
use crate::error::Result;
use crate::model::scope::{Entities, Packages, Scope, ScopeStatus, ScopeStatuses};
use crate::model::{Entity, EntityKind, Origin, Request};
use crate::store::Store;
use crate::text;
use crate::toolchain::driver::Confinement;
use crate::toolchain::workspace::Workspace;

/// What each source of in-scope entities works from.
#[derive(Clone, Copy)]
pub struct ScopeContext<'a> {
    pub definition: Definition<'a>,
    pub workspace: &'a Workspace,
    /// What the store was collected for.
    pub request: &'a Request,
    pub entities: &'a Entities,
    pub packages: &'a Packages,
    pub confinement: Confinement,
}

impl ScopeContext<'_> {
    fn functions(&self) -> &[Entity] {
        self.entities.get(&EntityKind::Function).map_or(&[], Vec::as_slice)
    }
}

/// A store, and the workspace that it describes if that is at hand.
pub struct ScopeResolver<'a> {
    pub store: &'a Store,
    pub origin: &'a Origin,
    pub entities: &'a Entities,
    pub packages: &'a Packages,
    pub workspace: Option<&'a Workspace>,
    pub used: &'a UsageLookup<'a>,
    /// For the calls of a scope's operations.
    pub confinement: Confinement,
}

/// Finds what the usage at a path from the workspace root executed, with a note if it is stale.
pub type UsageLookup<'a> = dyn Fn(&str) -> Result<(ScopeStatuses, Option<String>)> + 'a;

impl ScopeResolver<'_> {
    /// The workspace's own code.
    pub fn default_scope(&self) -> Scope {
        let mut standings = self.uniform(ScopeStatus::Inside);
        packages::limit(&mut standings, self.entities, |path| !self.packages.is_reused(path));
        Scope { standings, ..Scope::default() }
    }

    pub fn scope(&self, definition: Definition<'_>) -> Result<Scope> {
        self.scope_with(definition, None)
    }

    /// Works out a scope. If its operations have just been `explored`, that result replaces what
    /// the store holds.
    pub fn scope_with(
        &self,
        definition: Definition<'_>,
        explored: Option<&Reach>,
    ) -> Result<Scope> {
        let name = definition.name;
        let mut notes = Vec::new();
        let is_measured = packages::measured(definition, self.packages)?;
        let exclusion = Exclusion::new(definition, self.entities, self.packages, &mut notes)?;
        let mut scope = if definition.has_sources() {
            let context = self.context(definition)?;
            let fingerprint = fingerprint::of(&context)?;
            let name = format!("scope `{name}`");
            let work_out = || self.reach(&context, &exclusion, explored);
            if explored.is_some() {
                let scope = work_out()?;
                self.store.keep(&name, &fingerprint, &scope);
                scope
            } else {
                self.store.remember(&name, &fingerprint, work_out)?
            }
        } else {
            let start = if definition.usage().is_some() {
                ScopeStatus::Outside
            } else {
                ScopeStatus::Inside
            };
            Scope { standings: self.uniform(start), ..Scope::default() }
        };
        if let Some(path) = definition.usage() {
            let (used, note) = (self.used)(path.get_ref())?;
            widen(&mut scope.standings, &used);
            notes.extend(note);
        }
        scope.name = Some(name.to_string());
        scope.notes.extend(notes);
        scope.notes.extend(packages::note_on_absent(definition, self.packages, self.entities)?);

        let functions = self.entities.get(&EntityKind::Function).into_iter().flatten();
        let kept: Vec<bool> = functions.map(|function| !exclusion.has_entity(function)).collect();
        let mut kept = owners::spread(self.entities, &kept);
        for (kept, entities) in kept.values_mut().zip(self.entities.values()) {
            for (is_kept, entity) in kept.iter_mut().zip(entities) {
                *is_kept &= !exclusion.has_file_of(entity);
            }
        }
        narrow(&mut scope.standings, &kept);
        packages::limit(&mut scope.standings, self.entities, is_measured);
        if !scope.standings.values().flatten().any(|standing| standing.is_in_scope()) {
            let error = definition.error(name, format!("scope `{name}` holds no measured code"));
            return Err(error.hint("check that it reaches its `packages`, and what it excludes"));
        }
        Ok(scope)
    }

    /// Joins the sources of in-scope entities.
    fn reach(
        &self,
        context: &ScopeContext<'_>,
        exclusion: &Exclusion<'_>,
        explored: Option<&Reach>,
    ) -> Result<Scope> {
        let definition = context.definition;
        let mut scope = Scope { standings: self.uniform(ScopeStatus::Outside), ..Scope::default() };
        // Each source that runs code widens the scope here, before exclusions are traced.
        let mut outside = BTreeSet::new();
        if !definition.workload().is_empty() {
            let observed = workload::observe(context)?;
            widen(&mut scope.standings, &observed.standings);
            scope.notes.extend(observed.note);
            outside = observed.unmeasured_words;
        }
        if definition.has_operations() {
            let reach = match explored {
                Some(reach) => reach.clone(),
                None => Explorer::build(*context, self.store)?.recall()?,
            };
            widen(&mut scope.standings, &reach.standings);
            scope.notes.extend(reach.notes);
            for operation in definition.operations()?.list {
                let code = operation.assume.iter().chain(&operation.check).chain([&operation.call]);
                outside.extend(code.flat_map(|code| text::words(&code.text)).map(str::to_owned));
            }
        }

        let functions = scope.standings.get(&EntityKind::Function).into_iter().flatten();
        let ran: Vec<bool> = functions.map(|standing| standing.is_in_scope()).collect();
        let mut functions = context.functions().iter().zip(&ran);
        let ran_excluded = functions.any(|(function, &ran)| ran && exclusion.has_entity(function));
        if definition.entry().is_empty() && !ran_excluded {
            return Ok(scope);
        }
        let calls = Calls::build(context, exclusion)?;
        if ran_excluded {
            let kept = calls.reach_without_excluded(&ran, &outside);
            narrow(&mut scope.standings, &owners::spread(self.entities, &kept));
        }
        if !definition.entry().is_empty() {
            let mut found = self.uniform(ScopeStatus::Inside);
            let reached = calls.reach_from_entries(&mut scope)?;
            narrow(&mut found, &owners::spread(self.entities, &reached));
            widen(&mut scope.standings, &found);
        }
        Ok(scope)
    }

    pub fn context<'a>(&'a self, definition: Definition<'a>) -> Result<ScopeContext<'a>> {
        let entities = self.entities;
        let packages = self.packages;
        let name = definition.name;
        let error = |lack| definition.error(name, format!("scope `{name}` needs {lack}"));
        match (self.origin, self.workspace) {
            (Origin::Collected { request, .. }, Some(workspace)) => {
                let confinement = self.confinement;
                Ok(ScopeContext { definition, workspace, request, entities, packages, confinement })
            }
            (Origin::Collected { .. }, None) => Err(error("the workspace's source")
                .hint("run this in the workspace, or name it with `--manifest-path`")),
            _ => Err(error("collected spectra, and these were imported")
                .hint("run `cargo covrel collect`, or define the scope by `exclude` alone")),
        }
    }

    /// Gives every entity the same standing.
    fn uniform(&self, standing: ScopeStatus) -> ScopeStatuses {
        let kinds = self.entities.iter();
        kinds.map(|(&kind, entities)| (kind, vec![standing; entities.len()])).collect()
    }
}

/// Adds what one more source has found.
fn widen(standings: &mut ScopeStatuses, found: &ScopeStatuses) {
    for (kind, standings) in standings {
        let found = found.get(kind).into_iter().flatten();
        for (standing, &found) in standings.iter_mut().zip(found) {
            *standing = found.max(*standing);
        }
    }
}

/// Puts outside what is not `kept`.
fn narrow(standings: &mut ScopeStatuses, kept: &BTreeMap<EntityKind, Vec<bool>>) {
    for (kind, standings) in standings {
        for (standing, &is_kept) in standings.iter_mut().zip(&kept[kind]) {
            if !is_kept {
                *standing = ScopeStatus::Outside;
            }
        }
    }
}

/// A note that gives a few names, if there are any.
fn note<'a>(text: &str, names: impl Iterator<Item = &'a str>) -> Option<String> {
    let names: BTreeSet<_> = names.collect();
    (!names.is_empty()).then(|| format!("{text}:{}", text::some_of(names)))
}
