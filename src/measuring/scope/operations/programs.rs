//! The code of the workspace's programs. A call that starts one runs it where no counter of the
//! driver shows it.

use std::collections::BTreeSet;

use cargo_metadata::{DependencyKind, Package, Target};

use crate::error::Result;
use crate::measuring::scope::ScopeContext;
use crate::model::scope::{ScopeStatus, ScopeStatuses};
use crate::toolchain::cargo_config::CargoConfig;

/// The packages that are part of a program, or of a library that can be loaded.
pub fn packages<'a>(context: &ScopeContext<'a>) -> Result<BTreeSet<&'a str>> {
    let workspace = context.workspace;
    let can_start = |target: &Target| {
        target.is_bin() || target.is_example() || target.is_cdylib() || target.is_dylib()
    };
    let members = workspace.members().iter();
    let mut pending: Vec<&Package> =
        members.filter(|member| member.targets.iter().any(can_start)).collect();
    let mut found: BTreeSet<&str> = pending.iter().map(|member| member.name.as_str()).collect();
    if found.is_empty() {
        return Ok(found);
    }
    let packages = workspace.all_packages(&CargoConfig::load()?)?;
    while let Some(package) = pending.pop() {
        let has_examples =
            workspace.is_member(package) && package.targets.iter().any(Target::is_example);
        for dependency in &package.dependencies {
            let is_linked = dependency.kind == DependencyKind::Normal
                || (dependency.kind == DependencyKind::Development && has_examples);
            if is_linked && found.insert(&dependency.name) {
                pending.extend(packages.iter().filter(|other| *other.name == dependency.name));
            }
        }
    }
    Ok(found)
}

/// Makes unknown what is outside and belongs to these `packages`.
pub fn allow_for(
    standings: &mut ScopeStatuses,
    context: &ScopeContext<'_>,
    packages: &BTreeSet<&str>,
) {
    if packages.is_empty() {
        return;
    }
    for (kind, standings) in standings {
        for (standing, entity) in standings.iter_mut().zip(&context.entities[kind]) {
            let package =
                entity.place.as_ref().and_then(|place| context.packages.name_of(&place.path));
            // A `#[path]` can lead out of every package's directory.
            if *standing == ScopeStatus::Outside
                && package.is_none_or(|name| packages.contains(name))
            {
                *standing = ScopeStatus::Unknown;
            }
        }
    }
}
