//! Whether some packages, built alone, get the same features as in the whole build. Cargo unifies features
//! over all that it builds: <https://doc.rust-lang.org/cargo/reference/features.html#feature-unification>

use std::collections::{BTreeMap, BTreeSet};

use super::process;
use super::workspace::Workspace;
use crate::error::{Exit, Result};
use crate::model::BuildSpec;

/// A package that has other features in `part` than in `whole`, if there is one.
pub fn first_difference(
    workspace: &Workspace,
    part: &BuildSpec,
    whole: &BuildSpec,
) -> Result<Option<String>> {
    let (part, whole) = rayon::join(|| resolved(workspace, part), || resolved(workspace, whole));
    let part = part?;
    let whole = whole?;
    let differing = part.into_iter().find(|(package, sets)| whole.get(package) != Some(sets));
    Ok(differing.and_then(|(package, _)| Some(package.split(' ').next()?.to_owned())))
}

/// Each package that is compiled, with its features. One that build scripts use too can have two sets.
fn resolved(
    workspace: &Workspace,
    build: &BuildSpec,
) -> Result<BTreeMap<String, BTreeSet<String>>> {
    let mut compilation = build.compilation.clone();
    compilation.profile = None;
    let mut command = process::cargo();
    command.args(["tree", "--prefix=none", "--color=never", "--format={p}|{f}|"]);
    workspace.options.apply(&mut command);
    command.args(workspace.package_flags(&build.packages)).args(compilation.flags()?);
    let tree = process::stdout(&mut command, "`cargo tree`", Exit::BuildFailed)?;

    let mut packages: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for line in String::from_utf8_lossy(&tree).lines() {
        // A path can hold a bar, and a feature's name cannot.
        let fields: Vec<_> = line.rsplitn(3, '|').collect();
        if let [_, features, package] = fields[..] {
            packages.entry(package.to_owned()).or_default().insert(features.to_owned());
        }
    }
    Ok(packages)
}
