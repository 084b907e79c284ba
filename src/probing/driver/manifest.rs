//! The driver's `Cargo.toml`. It depends on the crates that the operations name, and takes over
//! what cargo reads from the root of a workspace only: patches, the resolver and the profile.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8Path;
use cargo_metadata::{Dependency, DependencyKind, Edition, Package, TargetKind};
use proc_macro2::{TokenStream, TokenTree};
use toml::{Table, Value, toml};

use super::{Build, profile};
use crate::error::{Error, Result};
use crate::model::Features;
use crate::model::operation::Operation;
use crate::text;
use crate::toolchain::workspace::Workspace;

/// The driver's manifest. `linked` are the packages whose libraries' names are known.
pub fn driver(
    workspace: &Workspace,
    operations: &[Operation],
    build: &Build,
    linked: &[Package],
) -> Result<Table> {
    let path = workspace.root().join("Cargo.toml");
    let source = text::read(&path)?;
    let user: Value =
        toml::from_str(&source).map_err(|error| Error::toml(&path, &source, &error))?;
    let resolver =
        ["workspace", "package"].iter().find_map(|table| user.get(table)?.get("resolver"));
    let resolver = resolver.cloned().unwrap_or_else(|| implied_resolver(workspace, &path).into());
    let names = Names { roots: path_roots(operations), linked };
    let mut dependencies = dependencies(workspace.members(), &names, &build.features)?;
    // libFuzzer's crate brings this one along, so a fuzz target's package need not name it.
    if names.roots.contains("arbitrary") && !dependencies.contains_key("arbitrary") {
        dependencies.extend(toml! { arbitrary = { version = "1", features = ["derive"] } });
    }
    let features = build.flavour.features().to_vec();
    dependencies.extend(toml! { covrel-runtime = { path = "runtime", features = features } });
    let outside =
        linked.iter().filter(|package| !workspace.member_names().contains(&*package.name));
    let profiles =
        profile::table(&user, build, &outside.map(|package| package.name.as_str()).collect());
    let mut manifest = toml! {
        [package]
        name = "covrel-driver"
        version = "0.0.0"
        edition = "2021"
        [workspace]
        resolver = resolver
    };
    manifest.insert("profile".to_owned(), profiles.into());
    manifest.insert("dependencies".to_owned(), dependencies.into());
    for key in ["patch", "replace"] {
        if let Some(mut table) = user.get(key).cloned() {
            anchor_paths(&mut table, workspace.root());
            manifest.insert(key.to_owned(), table);
        }
    }
    Ok(manifest)
}

/// Makes the `driver` depend on the crate that has the domain, and returns that crate's manifest.
pub fn add_domain(driver: &mut Table) -> Table {
    let mut dependencies = driver["dependencies"].clone();
    dependencies["covrel-runtime"]["path"] = "../runtime".into();
    if let Some(of_driver) = driver["dependencies"].as_table_mut() {
        of_driver.extend(toml! { covrel-domain.path = "domain" });
    }
    toml! {
        dependencies = dependencies
        [package]
        name = "covrel-domain"
        version = "0.0.0"
        edition = "2021"
    }
}

fn implied_resolver(workspace: &Workspace, root_manifest: &Utf8Path) -> &'static str {
    let root = workspace.members().iter().find(|member| member.manifest_path == root_manifest);
    match root.map(|package| package.edition) {
        None | Some(Edition::E2015 | Edition::E2018) => "1",
        Some(Edition::E2021) => "2",
        Some(_) => "3",
    }
}

fn anchor_paths(value: &mut Value, root: &Utf8Path) {
    for (key, value) in value.as_table_mut().into_iter().flatten() {
        match value {
            Value::String(path) if key == "path" => *path = root.join(&*path).into_string(),
            _ => anchor_paths(value, root),
        }
    }
}

/// The package whose tests the operations are most like: the one at the root if they name it, or
/// else the first that they name.
pub fn main_package<'a>(workspace: &'a Workspace, operations: &[Operation]) -> Option<&'a Package> {
    let roots = path_roots(operations);
    workspace.members().iter().min_by_key(|member| {
        let is_named = library(member).is_some_and(|name| roots.contains(&name));
        (!is_named, member.manifest_path.parent() != Some(workspace.root()))
    })
}

/// The names that stand before `::` in the operations, among which are the crates that they use.
fn path_roots(operations: &[Operation]) -> BTreeSet<String> {
    let code = operations.iter().flat_map(Operation::code);
    let mut pending: Vec<TokenStream> = code.filter_map(|code| code.parse().ok()).collect();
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

/// Which crates the operations name.
struct Names<'a> {
    roots: BTreeSet<String>,
    linked: &'a [Package],
}

impl Names<'_> {
    /// The name by which the operations refer to a dependency, if they do.
    fn of(&self, dependency: &Dependency) -> Option<String> {
        let packages = self.linked.iter().filter(|package| *package.name == dependency.name);
        let libraries = packages.filter_map(library).filter(|_| dependency.rename.is_none());
        let mut names = [key(dependency).replace('-', "_")].into_iter().chain(libraries);
        names.find(|name| self.roots.contains(name))
    }
}

/// What a dependency is called in its manifest, and so in `--features`.
fn key(dependency: &Dependency) -> &str {
    dependency.rename.as_ref().unwrap_or(&dependency.name)
}

fn dependencies(members: &[Package], names: &Names<'_>, features: &Features) -> Result<Table> {
    let mut table = Table::new();
    let mut unused: BTreeSet<&str> = features.names.iter().map(String::as_str).collect();
    let is_member = |name: &str| members.iter().filter_map(library).any(|other| other == name);
    for member in members {
        let mut chosen = meant_for(
            features,
            &member.name,
            |name| member.features.contains_key(name),
            &mut unused,
        );
        let mut outside: BTreeMap<String, Vec<&Dependency>> = BTreeMap::new();
        let linked = member.dependencies.iter();
        for dependency in linked.filter(|dependency| dependency.kind != DependencyKind::Build) {
            let key = key(dependency);
            let has_features =
                !meant_for(features, key, |_| false, &mut BTreeSet::new()).is_empty();
            // As in cargo, a feature of an optional dependency turns that dependency on.
            if has_features && dependency.optional && member.features.contains_key(key) {
                chosen.push(key.to_owned());
            }
            let name = names.of(dependency).or_else(|| has_features.then(|| key.replace('-', "_")));
            if let Some(name) = name.filter(|name| !is_member(name)) {
                outside.entry(name).or_default().push(dependency);
            }
        }
        // The member's own features may turn on more of a dependency's.
        let is_needed = !outside.is_empty() || !chosen.is_empty();
        if let Some(name) = library(member).filter(|name| is_needed || names.roots.contains(name)) {
            if features.all {
                chosen.extend(member.features.keys().cloned());
            }
            let package = member.name.as_str();
            let defaults = !features.no_default;
            let path = member.manifest_path.parent().map_or("", Utf8Path::as_str);
            let entry = toml! { package = package path = path features = chosen default-features = defaults };
            table.insert(name, entry.into());
        }
        for (name, declared) in outside {
            let chosen = meant_for(features, key(declared[0]), |_| false, &mut unused);
            table.entry(name).or_insert_with(|| declaration(&declared, chosen).into());
        }
    }
    match unused.first() {
        None => Ok(table),
        Some(name) => {
            Err(Error::usage(format!("no package of the workspace has the feature `{name}`"))
                .hint("name a dependency's feature as PACKAGE/FEATURE"))
        }
    }
}

/// A member's dependency, as the driver's own. Like its tests, the driver gets the features of each
/// declaration that holds on every platform.
fn declaration(declared: &[&Dependency], mut features: Vec<String>) -> Table {
    let general: Vec<_> = declared.iter().copied().filter(|entry| entry.target.is_none()).collect();
    let declared = if general.is_empty() { &declared[..1] } else { &general };
    features.extend(declared.iter().flat_map(|entry| entry.features.clone()));
    let dependency = declared[0];
    let package = dependency.name.as_str();
    let defaults = declared.iter().any(|entry| entry.uses_default_features);
    let mut table = toml! { package = package features = features default-features = defaults };
    let mut set = |key: &str, value: &str| table.insert(key.to_owned(), value.into());
    let git = dependency.source.as_ref().and_then(|source| source.repr.strip_prefix("git+"));
    if let Some(path) = &dependency.path {
        set("path", path.as_str());
    } else if let Some(git) = git {
        let (url, query) = git.split_once('?').unwrap_or((git, ""));
        set("git", url);
        if let Some((key, name)) = query.split_once('=') {
            set(key, &name.replace("%2F", "/"));
        }
    } else {
        set("version", &dependency.req.to_string());
        if let Some(index) = &dependency.registry {
            set("registry-index", index);
        }
    }
    table
}

/// The features that are meant for `package`, which are then no longer `unused`.
fn meant_for(
    features: &Features,
    package: &str,
    has: impl Fn(&str) -> bool,
    unused: &mut BTreeSet<&str>,
) -> Vec<String> {
    let mut meant = Vec::new();
    for name in &features.names {
        let feature = match name.split_once('/') {
            Some((owner, feature)) if owner == package => feature,
            None if has(name) => name,
            _ => continue,
        };
        unused.remove(name.as_str());
        meant.push(feature.to_owned());
    }
    meant
}
