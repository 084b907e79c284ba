//! `packages`: whose code is instrumented, and whose a scope counts.

use std::collections::{BTreeMap, BTreeSet};

use crate::config::{Config, Definition};
use crate::error::Result;
use crate::model::Origin;
use crate::model::scope::{Entities, Packages, ScopeStatus, ScopeStatuses};
use crate::text;
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::workspace::Workspace;

/// The dependencies that any scope names, by directory. Cargo is asked only if there are some.
pub fn reused(config: &Config, workspace: &Workspace) -> Result<BTreeMap<String, String>> {
    let members = workspace.member_names();
    let mut reused = BTreeMap::new();
    for definition in config.scopes() {
        for item in definition.packages().iter().filter(|item| !members.contains(item.get_ref())) {
            let packages = workspace.all_packages(&CargoConfig::load()?)?;
            let named: Vec<_> =
                packages.iter().filter(|package| is_named(item.get_ref(), &package.name)).collect();
            if named.is_empty() {
                let message =
                    format!("`{item}` is neither in the workspace nor a dependency of it");
                let names = packages.iter().map(|package| package.name.as_str());
                let nearest = text::nearest(item.get_ref(), names);
                return Err(definition
                    .error(item, message)
                    .hint(format!("the nearest are {nearest}")));
            }
            for package in named.into_iter().filter(|package| !workspace.is_member(package)) {
                reused.insert(workspace.directory_of(package), package.name.to_string());
            }
        }
    }
    Ok(reused)
}

/// The packages whose code is in a store of this origin, as far as they are known.
pub fn of(origin: &Origin, workspace: Option<&Workspace>) -> Packages {
    let mut packages = Packages::default();
    if let Some(workspace) = workspace {
        for member in workspace.members() {
            packages.members.insert(workspace.directory_of(member), member.name.to_string());
        }
    }
    if let Origin::Collected { request, .. } = origin {
        packages.reused.clone_from(&request.measures.reused);
    }
    packages
}

/// The packages that a scope's `packages` matches. An empty set stands for the workspace.
pub(super) fn named<'a>(
    definition: Definition<'_>,
    packages: &'a Packages,
) -> Result<BTreeSet<&'a str>> {
    let mut names = BTreeSet::new();
    for item in definition.packages() {
        let known = packages.members.values().chain(packages.reused.values());
        let named: Vec<_> = known.filter(|name| is_named(item.get_ref(), name)).collect();
        if named.is_empty() {
            let error = definition.error(item, format!("the store does not measure `{item}`"));
            return Err(error.hint("run `cargo covrel collect` with this configuration"));
        }
        names.extend(named.into_iter().map(String::as_str));
    }
    Ok(names)
}

/// Whether a scope counts a file.
pub(super) fn measured<'a>(
    definition: Definition<'_>,
    packages: &'a Packages,
) -> Result<impl Fn(&str) -> bool + use<'a>> {
    let names = named(definition, packages)?;
    Ok(move |path: &str| {
        if names.is_empty() {
            return !packages.is_reused(path);
        }
        // A `#[path]` can lead out of every package's directory.
        packages.name_of(path).is_none_or(|name| names.contains(name))
    })
}

/// Names the packages of a scope that have no code in the store, as the figures say nothing of them.
pub(super) fn note_on_absent(
    definition: Definition<'_>,
    packages: &Packages,
    entities: &Entities,
) -> Result<Option<String>> {
    let mut absent = named(definition, packages)?;
    let places = entities.values().next().into_iter().flatten().flat_map(|entity| &entity.place);
    let files: BTreeSet<&str> = places.map(|place| &*place.path).collect();
    for name in files.into_iter().filter_map(|file| packages.name_of(file)) {
        absent.remove(name);
    }
    let text = "no collected test links code of these packages, so no figure counts them";
    Ok(super::note(text, absent.into_iter()))
}

/// Marks the entities of files that are not measured.
pub(super) fn limit(
    standings: &mut ScopeStatuses,
    entities: &Entities,
    is_measured: impl Fn(&str) -> bool,
) {
    let mut known = BTreeMap::new();
    for (standings, entities) in standings.values_mut().zip(entities.values()) {
        for (standing, entity) in standings.iter_mut().zip(entities) {
            let path = entity.place.as_ref().map_or("", |place| &place.path);
            if !*known.entry(path).or_insert_with(|| is_measured(path)) {
                *standing = ScopeStatus::Unmeasured;
            }
        }
    }
}

/// As on crates.io, a hyphen and an underscore are the same.
fn is_named(pattern: &str, name: &str) -> bool {
    text::matches_glob(&pattern.replace('_', "-"), &name.replace('_', "-"))
}
