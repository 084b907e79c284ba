//! `cargo_args` in covrel.toml: the package, target and feature flags of a command that is given none.

use std::collections::BTreeSet;

use super::packages::PackageChoice;
use crate::error::Result;
use crate::model::{Compilation, Features, Target};
use crate::toolchain::workspace::Workspace;

#[derive(Clone, Default)]
pub struct CargoArgs {
    pub packages: PackageChoice,
    pub targets: BTreeSet<Target>,
    pub doctests: bool,
    pub compilation: Compilation,
}

/// Only `commands` knows how flags are spelled. An error is a message.
pub type FlagParser = fn(&[String]) -> Result<CargoArgs, String>;

/// Cargo refuses a feature that none of the chosen packages has.
pub fn keep_known_features(
    features: &mut Features,
    packages: &PackageChoice,
    workspace: &Workspace,
) -> Result<()> {
    let chosen = packages.choose(&workspace.member_names())?;
    let chosen = chosen.unwrap_or_else(|| workspace.default_members());
    let members = workspace.members().iter().filter(|member| chosen.contains(member.name.as_str()));
    features.names.retain(|feature| {
        members.clone().any(|member| match feature.split_once('/') {
            Some((package, _)) => {
                let mut dependencies = member.dependencies.iter();
                *member.name == package
                    || dependencies.any(|one| one.rename.as_ref().unwrap_or(&one.name) == package)
            }
            None => member.features.contains_key(feature),
        })
    });
    Ok(())
}
