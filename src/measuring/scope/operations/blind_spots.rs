//! Warnings of code that a call can run and the driver cannot show, so that it seems unreachable.

use std::collections::BTreeSet;

use cargo_metadata::{Dependency, DependencyKind, Package};

use crate::model::Features;
use crate::text;

/// Cargo unites the features that the `tested` members ask for. The driver has only those that
/// `flags` and its `linked` members do.
pub fn features(
    members: &[Package],
    tested: &BTreeSet<String>,
    linked: &BTreeSet<&str>,
    flags: &Features,
) -> Option<String> {
    let asked = |dependency: &Dependency| {
        let features = dependency.features.iter();
        Vec::from_iter(features.map(|feature| format!("{}/{feature}", dependency.name)))
    };
    let (mut off, mut on) = (BTreeSet::new(), BTreeSet::new());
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
    let off = Vec::from_iter(off.difference(&on).map(String::as_str)).join(",");
    (!off.is_empty() && !flags.all).then(|| {
        format!(
            "the tests were built with features that the operations may lack, and code behind \
             those is called unreachable; pass `--features {off}`"
        )
    })
}

/// The packages in the driver's `ir` that use `measured` ones without being measured.
pub fn dependents(all: &[Package], measured: &BTreeSet<String>, ir: &str) -> Option<String> {
    let uses_measured = |package: &&Package| {
        let mut dependencies = package.dependencies.iter();
        dependencies.any(|d| d.kind == DependencyKind::Normal && measured.contains(&d.name))
    };
    // Each scheme of mangling writes a crate's name after its length.
    let is_linked = |package: &&Package| {
        let mut libraries = package.targets.iter().filter(|t| t.is_lib() || t.is_rlib());
        libraries.any(|t| ir.contains(&format!("{}{}", t.name.len(), t.name.replace('-', "_"))))
    };
    let others = all.iter().filter(|package| !measured.contains(package.name.as_str()));
    let names =
        BTreeSet::from_iter(others.filter(uses_measured).filter(is_linked).map(|p| &p.name));
    (!names.is_empty()).then(|| {
        format!(
            "generic and inline code is called unreachable if it is compiled only into these, \
             unless `packages` names them too:{}",
            text::some_of(names)
        )
    })
}
