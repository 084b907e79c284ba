//! Warnings of code that a call can run and the driver cannot show, so that it seems unreachable.

use std::collections::BTreeSet;

use cargo_metadata::{Dependency, DependencyKind, Package};

use crate::model::Features;

/// A warning if the tests have features that the driver lacks. Cargo unites the features that the
/// `tested` members ask for. The driver has only those that `flags` and its `linked` members ask
/// for.
pub fn features(
    members: &[Package],
    tested: &BTreeSet<String>,
    linked: &BTreeSet<&str>,
    flags: &Features,
) -> Option<String> {
    let asked = |dependency: &Dependency| -> Vec<String> {
        let features = dependency.features.iter();
        features.map(|feature| format!("{}/{feature}", dependency.name)).collect()
    };
    let mut off = BTreeSet::new();
    let mut on = BTreeSet::new();
    for member in members {
        let is_linked = linked.contains(member.name.as_str());
        for dependency in &member.dependencies {
            let is_member = members.iter().any(|other| *other.name == dependency.name);
            if is_linked && dependency.kind == DependencyKind::Normal {
                on.extend(asked(dependency));
            } else if is_member
                && linked.contains(dependency.name.as_str())
                && tested.contains(member.name.as_str())
                && dependency.kind != DependencyKind::Build
                && !dependency.optional
            {
                off.extend(asked(dependency));
            }
        }
        let defaults = member.features.get("default").filter(|_| !flags.no_default);
        let lists = defaults.into_iter().flatten().chain(&flags.names);
        for name in lists.flat_map(|list| list.split([' ', ','])) {
            on.extend([name.to_owned(), format!("{}/{name}", member.name)]);
        }
    }
    let off = off.difference(&on).map(String::as_str).collect::<Vec<_>>().join(",");
    (!off.is_empty() && !flags.all).then(|| {
        format!(
            "the tests were built with features that the operations may lack, and code behind \
             those is called unreachable; pass `--features {off}`"
        )
    })
}
