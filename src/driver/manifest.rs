//! The driver's `Cargo.toml`. It depends on the crates that the operations name, and takes over
//! what cargo reads from the root of a workspace only: patches, the resolver and the profile.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8Path;
use cargo_metadata::{Dependency, DependencyKind, Package, TargetKind};
use proc_macro2::{TokenStream, TokenTree};
use toml::{Table, Value, toml};

use super::{Features, Flavour};
use crate::error::{Error, Result};
use crate::model::operation::Operation;
use crate::text;
use crate::toolchain::workspace::Workspace;

pub fn driver(
    workspace: &Workspace,
    operations: &[Operation],
    features: &Features,
    flavour: Flavour,
) -> Result<Table> {
    let path = workspace.root().join("Cargo.toml");
    let source = text::read(&path)?;
    let user: Value =
        toml::from_str(&source).map_err(|error| Error::toml(&path, &source, &error))?;
    let resolver =
        ["workspace", "package"].iter().find_map(|table| user.get(table)?.get("resolver"));
    let resolver = resolver.cloned().unwrap_or("2".into());
    let dependencies = dependencies(workspace.members(), &path_roots(operations), features)?;
    let profile = profile(&user, flavour);
    let mut manifest = toml! {
        [package]
        name = "covrel-driver"
        version = "0.0.0"
        edition = "2021"
        [workspace]
        resolver = resolver
        [profile]
        covrel = profile
    };
    manifest.insert("dependencies".to_owned(), dependencies.into());
    for key in ["patch", "replace"] {
        if let Some(mut table) = user.get(key).cloned() {
            anchor_paths(&mut table, workspace.root());
            manifest.insert(key.to_owned(), table);
        }
    }
    Ok(manifest)
}

/// A profile under a name of our own, which the user's `CARGO_PROFILE_DEV_*` cannot optimize.
fn profile(user: &Value, flavour: Flavour) -> Table {
    let mut profile = toml! {
        inherits = "dev"
        opt-level = 0
        codegen-units = 1
        incremental = false
        panic = "unwind"
        strip = false
        split-debuginfo = "off"
    };
    profile.extend(match flavour {
        Flavour::Counters => toml! { lto = "fat" debug = 0 },
        Flavour::Trace => toml! { lto = "off" debug = 0 package.covrel-runtime.opt-level = 2 },
    });
    // These two decide what panics.
    for key in ["debug-assertions", "overflow-checks"] {
        let set = ["test", "dev"].iter().find_map(|name| user.get("profile")?.get(name)?.get(key));
        profile.extend(set.map(|value| (key.to_owned(), value.clone())));
    }
    profile
}

fn anchor_paths(value: &mut Value, root: &Utf8Path) {
    for (key, value) in value.as_table_mut().into_iter().flatten() {
        match value {
            Value::String(path) if key == "path" => *path = root.join(&*path).into_string(),
            _ => anchor_paths(value, root),
        }
    }
}

/// The names that stand before `::` in the operations, among which are the crates that they use.
fn path_roots(operations: &[Operation]) -> BTreeSet<String> {
    let expressions = operations.iter().flat_map(Operation::expressions);
    let mut pending: Vec<TokenStream> =
        expressions.filter_map(|expression| expression.text.parse().ok()).collect();
    let mut roots = BTreeSet::new();
    while let Some(stream) = pending.pop() {
        let mut tokens = stream.into_iter().peekable();
        while let Some(token) = tokens.next() {
            match (token, tokens.peek()) {
                (TokenTree::Group(group), _) => pending.push(group.stream()),
                (TokenTree::Ident(name), Some(TokenTree::Punct(next))) if next.as_char() == ':' => {
                    roots.insert(name.to_string());
                }
                _ => {}
            }
        }
    }
    roots
}

/// The name by which code refers to a package's library, if it has one that we can link.
pub fn library(package: &Package) -> Option<String> {
    let is_library = |kind: &TargetKind| matches!(kind, TargetKind::Lib | TargetKind::RLib);
    let target = package.targets.iter().find(|target| target.kind.iter().any(is_library))?;
    Some(target.name.replace('-', "_"))
}

fn dependencies(
    members: &[Package],
    roots: &BTreeSet<String>,
    features: &Features,
) -> Result<Table> {
    let mut table = toml! { covrel-runtime.path = "runtime" };
    let mut unused: BTreeSet<&str> = features.names().collect();
    let is_member = |name: &String| members.iter().filter_map(library).any(|other| other == *name);
    let mut outside: BTreeMap<String, &Dependency> = BTreeMap::new();
    for member in members {
        let mut is_needed = false;
        for dependency in member.dependencies.iter().filter(|d| d.kind != DependencyKind::Build) {
            let name = dependency.rename.as_ref().unwrap_or(&dependency.name);
            let is_named = roots.contains(&name.replace('-', "_"))
                || features
                    .names()
                    .any(|feature| feature.split_once('/').is_some_and(|(owner, _)| owner == name));
            if is_named && !is_member(&name.replace('-', "_")) {
                outside.entry(name.clone()).or_insert(dependency);
                // The member's own features may turn on more of the dependency's.
                is_needed = true;
            }
        }
        let mut chosen =
            features.of(&member.name, |name| member.features.contains_key(name), &mut unused);
        let Some(name) = library(member) else { continue };
        if is_needed || roots.contains(&name) || !chosen.is_empty() {
            chosen.extend(member.features.keys().filter(|_| features.all_features).cloned());
            let (package, defaults) = (member.name.as_str(), !features.no_default_features);
            let path = member.manifest_path.parent().map_or("", Utf8Path::as_str);
            let entry = toml! { package = package path = path features = chosen default-features = defaults };
            table.insert(name, entry.into());
        }
    }
    for (name, dependency) in outside {
        let mut chosen = features.of(&name, |_| false, &mut unused);
        chosen.extend(dependency.features.iter().cloned());
        table.insert(name, declaration(dependency, chosen).into());
    }
    match unused.first() {
        None => Ok(table),
        Some(name) => {
            Err(Error::usage(format!("no package of the workspace has the feature `{name}`"))
                .hint("name a dependency's feature as PACKAGE/FEATURE"))
        }
    }
}

/// A member's dependency, as the driver's own.
fn declaration(dependency: &Dependency, features: Vec<String>) -> Table {
    let (package, defaults) = (dependency.name.as_str(), dependency.uses_default_features);
    let mut table = toml! { package = package features = features default-features = defaults };
    let mut set = |key: &str, value: &str| table.insert(key.to_owned(), value.into());
    let git = dependency.source.as_ref().and_then(|source| source.repr.strip_prefix("git+"));
    if let Some(path) = &dependency.path {
        set("path", path.as_str());
    } else if let Some(git) = git {
        let (url, query) = git.split_once('?').unwrap_or((git, ""));
        set("git", url);
        query.split_once('=').map(|(key, name)| set(key, &name.replace("%2F", "/")));
    } else {
        set("version", &dependency.req.to_string());
        dependency.registry.as_ref().map(|index| set("registry-index", index));
    }
    table
}

impl Features {
    fn names(&self) -> impl Iterator<Item = &str> {
        self.features.iter().flat_map(|list| list.split([' ', ','])).filter(|name| !name.is_empty())
    }

    /// Those meant for `package`, which are then no longer `unused`.
    fn of(
        &self,
        package: &str,
        has: impl Fn(&str) -> bool,
        unused: &mut BTreeSet<&str>,
    ) -> Vec<String> {
        let own = self.names().filter_map(|name| {
            let feature = match name.split_once('/') {
                Some((owner, feature)) => (owner == package).then_some(feature),
                None => has(name).then_some(name),
            }?;
            unused.remove(name);
            Some(feature.to_owned())
        });
        own.collect()
    }
}
