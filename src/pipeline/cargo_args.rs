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

/// Parses the words of `cargo_args`, or returns a message. `commands` supplies it, as only that
/// module knows how flags are spelled.
pub type FlagParser = fn(&[String]) -> Result<CargoArgs, String>;

/// Drops the features that none of the chosen packages has, since cargo would refuse them.
pub fn keep_known_features(
    features: &mut Features,
    packages: &PackageChoice,
    workspace: &Workspace,
) -> Result<()> {
    let chosen = packages.choose(&workspace.member_names())?;
    let chosen = chosen.unwrap_or_else(|| workspace.default_members());
    let members: Vec<_> =
        workspace.members().iter().filter(|member| chosen.contains(member.name.as_str())).collect();
    features.names.retain(|feature| members.iter().any(|member| has_feature(member, feature)));
    Ok(())
}

/// Whether `--features` can name `feature` for this member. In `package/feature`, the package is
/// the member itself or one of its dependencies.
fn has_feature(member: &cargo_metadata::Package, feature: &str) -> bool {
    let Some((package, _)) = feature.split_once('/') else {
        return member.features.contains_key(feature);
    };
    let is_named = |dependency: &cargo_metadata::Dependency| {
        dependency.rename.as_ref().unwrap_or(&dependency.name) == package
    };
    *member.name == package || member.dependencies.iter().any(is_named)
}
