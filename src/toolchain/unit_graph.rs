//! All that a build would compile, and what each piece depends on. Cargo tells that without compiling.
//!
//! <https://doc.rust-lang.org/cargo/reference/unstable.html#unit-graph>. The format has a version, and
//! has not changed since 2020. If we cannot read it, no build is skipped.

use std::collections::{BTreeMap, BTreeSet};

use camino::{Utf8Path, Utf8PathBuf};
use nextest_metadata::{RustBinaryId, RustTestBinaryKind};
use serde::{Deserialize, Serialize};

use super::cargo_config::CargoConfig;
use super::workspace::Workspace;
use super::{inheritance, process, resolution};
use crate::error::{Error, Exit, Result};
use crate::model::{BuildSpec, Component, CrateKind, Target, digest, index_type};

index_type! {
    /// A position among the units of a [`UnitGraph`].
    #[derive(Serialize, Deserialize)]
    UnitId
}

#[derive(Default, Serialize, Deserialize)]
pub struct UnitGraph {
    pub roots: Vec<Root>,
    units: Vec<Unit>,
    pub packages: Vec<Package>,
    /// As nextest lists them: the targets, then the host.
    pub triples: Vec<String>,
    has_lto: bool,
}

/// A target that the build is asked for, as opposed to one that it needs as a dependency.
#[derive(Serialize, Deserialize)]
pub struct Root {
    /// For a test binary, this is nextest's binary id.
    pub id: String,
    pub kind: RootKind,
    /// The flag that asks cargo for it.
    pub target: Target,
    pub crate_name: String,
    /// The directory of its package.
    pub package: Utf8PathBuf,
    pub source: Utf8PathBuf,
    /// The names of the programs that cargo builds for its tests.
    pub programs: BTreeSet<String>,
    /// A digest of its manifest, features and profile.
    pub own_recipe: u64,
    /// A digest of [`Self::own_recipe`] and of the recipes of all its dependencies.
    pub recipe: u64,
    unit: UnitId,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum RootKind {
    TestBinary,
    /// An example, which cargo builds to see that it compiles.
    Program,
    /// A library's doctests. For those, cargo builds only the library and its dependencies.
    Libraries,
}

#[derive(Serialize, Deserialize)]
struct Unit {
    component: Component,
    is_local: bool,
    /// Whether it is a procedural macro or a shared library, so that no linker shows us its code.
    is_dynamic: bool,
    /// Whether it runs during the build, so that its dependencies are compiled for the host.
    is_for_host: bool,
    dependencies: Vec<UnitId>,
}

/// The JSON that `--unit-graph` prints.
#[derive(Deserialize)]
struct Printed {
    version: u32,
    units: Vec<serde_json::Value>,
    roots: Vec<usize>,
}

#[derive(Deserialize)]
struct PrintedUnit {
    pkg_id: String,
    target: PrintedTarget,
    platform: Option<String>,
    mode: String,
    dependencies: Vec<PrintedDependency>,
}

#[derive(Deserialize)]
struct PrintedTarget {
    kind: Vec<String>,
    name: String,
    src_path: Utf8PathBuf,
}

#[derive(Deserialize)]
struct PrintedDependency {
    index: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Package {
    /// Cargo's package id.
    pub id: String,
    name: String,
    pub directory: Utf8PathBuf,
    /// See [`Component::package`].
    pub key: String,
    /// A digest of its manifest, if the user can edit that.
    manifest: Option<u64>,
}

impl UnitGraph {
    /// Asks cargo for the graph, unless the cache has it.
    pub fn of(workspace: &Workspace, build: &BuildSpec, config: &CargoConfig) -> Result<Self> {
        let mut flags = workspace.package_flags(&build.packages);
        flags.extend(build.targets.iter().map(Target::flag));
        flags.extend(build.compilation.cargo_flags()?);
        // The flags alone are no key: without any, cargo builds the package that it is started in.
        let question = digest(format!("{flags:?} {:?}", build.packages));
        let name = format!("units-{question:x}");
        resolution::remembered(workspace, &build.compilation, &name, config.rust_minor(), || {
            let mut command = process::cargo();
            command.args(["test", "--no-run", "-Zunstable-options", "--unit-graph"]).args(&flags);
            workspace.options.apply(&mut command);
            // Cargo caches rustc's answers in the target directory, and `RUSTC_BOOTSTRAP` changes them.
            // So this call gets a directory apart.
            command.env("CARGO_TARGET_DIR", workspace.own_dir().join("cache/units"));
            command.env("RUSTC_BOOTSTRAP", "1").env("RUSTC_WRAPPER", "");
            let json = process::stdout(&mut command, "`cargo --unit-graph`", Exit::BuildFailed)?;
            let graph = Self::read(&json, workspace, build, config)?;
            let manifests =
                graph.packages.iter().map(|package| package.directory.join("Cargo.toml"));
            // Cargo takes a new `build.rs` for a build script, though no manifest names it.
            // <https://doc.rust-lang.org/cargo/reference/manifest.html#the-build-field>
            let local = graph.packages.iter().filter(|package| package.manifest.is_some());
            let scripts = local.map(|package| package.directory.join("build.rs"));
            Ok((manifests.chain(scripts).collect(), graph))
        })
    }

    fn read(
        json: &[u8],
        workspace: &Workspace,
        build: &BuildSpec,
        config: &CargoConfig,
    ) -> Result<Self> {
        let unknown = || Error::unfinished("cargo's unit graph is in an unknown format");
        let printed: Printed = serde_json::from_slice(json).map_err(|_| unknown())?;
        let units = printed.units.iter().map(PrintedUnit::deserialize);
        let units: Vec<PrintedUnit> = units.collect::<Result<_, _>>().map_err(|_| unknown())?;
        let edges = units.iter().flat_map(|unit| &unit.dependencies).map(|edge| &edge.index);
        let has_bad_index = edges.chain(&printed.roots).any(|&index| index >= units.len());
        if printed.version != 1 || has_bad_index {
            return Err(unknown());
        }
        let platforms: BTreeSet<&String> = units.iter().flat_map(|unit| &unit.platform).collect();
        let mut triples: Vec<String> = platforms.into_iter().cloned().collect();
        triples.push(config.host_triple()?.to_owned());
        triples.dedup();

        let known = packages(workspace, &triples, build)?;
        let packages = units.iter().map(|unit| known.get(&unit.pkg_id).ok_or_else(unknown));
        let packages: Vec<&Package> = packages.collect::<Result<_>>()?;
        let mut graph = Self { triples, ..Self::default() };
        let mut own_digests = Vec::new();
        for ((unit, package), json) in units.iter().zip(&packages).zip(printed.units) {
            graph.packages.push(Package::clone(package));
            graph.has_lto |= !matches!(json["profile"]["lto"].as_str(), Some("false" | "off"));
            graph.units.push(Unit::new(unit, package));
            own_digests.push(own_digest(json, unit, package));
        }
        graph.packages.sort_by(|a, b| a.directory.cmp(&b.directory));
        graph.packages.dedup_by(|a, b| a.id == b.id);

        let mut recipes = vec![None; units.len()];
        for index in printed.roots {
            let id = UnitId::new(index);
            let unit = &units[index];
            let recipe = graph.recipe(id, &own_digests, &mut recipes);
            let dependencies = unit.dependencies.iter().map(|edge| &units[edge.index].target);
            let programs = dependencies.filter(|target| target.kind == ["bin"]);
            graph.roots.push(Root {
                programs: programs.map(|target| target.name.clone()).collect(),
                own_recipe: own_digests[index],
                ..Root::new(unit, packages[index], id, recipe)
            });
        }
        graph.roots.sort_by(|a, b| a.id.cmp(&b.id));
        if graph.roots.windows(2).any(|pair| pair[0].id == pair[1].id) {
            return Err(Error::unfinished("a target is built twice"));
        }
        Ok(graph)
    }

    /// A digest of a unit and of all that it depends on. `known` caches the result for each unit.
    fn recipe(&self, unit: UnitId, own_digests: &[u64], known: &mut [Option<u64>]) -> u64 {
        if let Some(recipe) = known[unit.index()] {
            return recipe;
        }
        let dependencies = self.units[unit.index()].dependencies.iter();
        let dependencies = dependencies.map(|&id| self.recipe(id, own_digests, known));
        // A sum does not depend on the order in which cargo lists them.
        let sum = dependencies.fold(0, u64::wrapping_add);
        let recipe = digest([own_digests[unit.index()], sum].map(u64::to_le_bytes).as_flattened());
        known[unit.index()] = Some(recipe);
        recipe
    }

    /// The units that must be compiled before this root.
    pub fn needed_by(&self, root: &Root) -> BTreeSet<UnitId> {
        self.closure(self.units[root.unit.index()].dependencies.clone())
    }

    pub fn component(&self, unit: UnitId) -> &Component {
        &self.units[unit.index()].component
    }

    pub fn package_of(&self, root: &Root) -> &str {
        &self.component(root.unit).package
    }

    /// The key of the package in a directory.
    pub fn package_in(&self, directory: &Utf8Path) -> Option<&str> {
        let found =
            self.packages.binary_search_by(|package| package.directory.as_path().cmp(directory));
        Some(&self.packages[found.ok()?].key)
    }

    /// Whether the user can edit the package with this key.
    pub fn is_local(&self, key: &str) -> bool {
        self.packages.iter().any(|package| package.key == key && package.manifest.is_some())
    }

    pub fn has_local_script(&self) -> bool {
        self.units.iter().any(|unit| unit.is_local && unit.component.kind == CrateKind::BuildScript)
    }

    /// Pairs of packages, where the first one's build script is told what the second one's has printed.
    /// Cargo passes that on if the second has a `links` key.
    /// <https://doc.rust-lang.org/cargo/reference/build-scripts.html#the-links-manifest-key>
    pub fn linked_scripts(&self) -> impl Iterator<Item = (&str, &str)> {
        let is_script = |component: &&Component| component.kind == CrateKind::BuildScript;
        let scripts = self.units.iter().filter(move |unit| is_script(&&unit.component));
        let pairs = scripts.flat_map(move |unit| {
            let others = unit.dependencies.iter().map(|&id| self.component(id)).filter(is_script);
            others.map(|other| (unit.component.package.as_str(), other.package.as_str()))
        });
        pairs.filter(|(user, used)| user != used)
    }

    /// Whether cargo, asked for these roots alone, compiles their dependencies as in the whole build.
    ///
    /// A library that serves only macros and build scripts gets another profile than one that a test
    /// uses too: <https://doc.rust-lang.org/cargo/reference/profiles.html#build-dependencies>. Under
    /// link-time optimization, a library's flags depend on every target that uses it.
    pub fn compiles_alike(&self, roots: &[&Root]) -> bool {
        let needed = self.closure(roots.iter().map(|root| root.unit).collect());
        let linked_in_whole_build = self.linked_into(self.roots.iter());
        let linked_alone = self.linked_into(roots.iter().copied());
        !self.has_lto && &linked_in_whole_build & &needed == linked_alone
    }

    /// These roots and the units whose code they link: all but those that only serve the build.
    fn linked_into<'a>(&self, roots: impl Iterator<Item = &'a Root>) -> BTreeSet<UnitId> {
        let mut reached = BTreeSet::new();
        let mut pending: Vec<UnitId> = roots.map(|root| root.unit).collect();
        while let Some(id) = pending.pop() {
            let unit = &self.units[id.index()];
            if !unit.is_for_host && reached.insert(id) {
                pending.extend(&unit.dependencies);
            }
        }
        reached
    }

    /// The components under a root whose edits no outline shows: those that cargo has downloaded, the
    /// macros and shared libraries, those that are `opaque`, and all that any of these depends on.
    pub fn hidden_from(&self, root: &Root, opaque: &BTreeSet<Component>) -> BTreeSet<&Component> {
        let is_hidden = |id: &UnitId| {
            let unit = &self.units[id.index()];
            !unit.is_local || unit.is_dynamic || opaque.contains(&unit.component)
        };
        let hidden = self.closure(self.needed_by(root).into_iter().filter(is_hidden).collect());
        hidden.into_iter().map(|unit| self.component(unit)).collect()
    }

    /// The packages that cargo may compile for these, in this build or for another of its roots.
    pub fn with_dependencies<'a>(&'a self, mut packages: BTreeSet<&'a str>) -> BTreeSet<&'a str> {
        let roots: BTreeSet<UnitId> = self.roots.iter().map(|root| root.unit).collect();
        loop {
            let count_before = packages.len();
            for (position, unit) in self.units.iter().enumerate() {
                if packages.contains(unit.component.package.as_str())
                    && !roots.contains(&UnitId::new(position))
                {
                    let dependencies = unit.dependencies.iter();
                    packages.extend(dependencies.map(|&id| self.component(id).package.as_str()));
                }
            }
            if packages.len() == count_before {
                return packages;
            }
        }
    }

    /// These units, and all that they depend on at any depth.
    fn closure(&self, mut pending: Vec<UnitId>) -> BTreeSet<UnitId> {
        let mut reached = BTreeSet::new();
        while let Some(unit) = pending.pop() {
            if reached.insert(unit) {
                pending.extend(&self.units[unit.index()].dependencies);
            }
        }
        reached
    }
}

impl Unit {
    fn new(unit: &PrintedUnit, package: &Package) -> Self {
        let is = |wanted: &str| unit.target.kind.iter().any(|kind| kind == wanted);
        let kind = if is("custom-build") {
            CrateKind::BuildScript
        } else if is("bin") {
            CrateKind::Programs
        } else {
            CrateKind::Library
        };
        Self {
            component: Component { package: package.key.clone(), kind },
            is_local: package.manifest.is_some(),
            is_dynamic: is("proc-macro") || is("dylib"),
            is_for_host: is("proc-macro") || is("custom-build"),
            dependencies: unit.dependencies.iter().map(|edge| UnitId::new(edge.index)).collect(),
        }
    }
}

impl Root {
    fn new(unit: &PrintedUnit, package: &Package, id: UnitId, recipe: u64) -> Self {
        let name = &unit.target.name;
        let is_kind = |wanted: &&str| unit.target.kind.iter().any(|kind| kind == wanted);
        let binary_kind =
            ["bin", "test", "bench", "example", "proc-macro"].into_iter().find(is_kind);
        let binary_kind = binary_kind.unwrap_or("lib");
        let binary = RustBinaryId::from_parts(
            &package.name,
            &RustTestBinaryKind::new(binary_kind.to_owned()),
            name,
        );
        let (kind, suffix) = match unit.mode.as_str() {
            "test" => (RootKind::TestBinary, ""),
            "doctest" => (RootKind::Libraries, " (library)"),
            _ => (RootKind::Program, " (program)"),
        };
        Self {
            id: format!("{binary}{suffix}"),
            kind,
            target: Target::of(binary_kind, name),
            crate_name: name.replace('-', "_"),
            package: package.directory.clone(),
            source: unit.target.src_path.clone(),
            programs: BTreeSet::new(),
            own_recipe: 0,
            recipe,
            unit: id,
        }
    }
}

/// A digest of all that cargo says of one unit. It leaves out positions in the graph and absolute
/// paths, so that it is the same in another checkout.
fn own_digest(mut json: serde_json::Value, unit: &PrintedUnit, package: &Package) -> u64 {
    json["pkg_id"] = serde_json::json!([package.key, package.manifest]);
    let source = pathdiff::diff_utf8_paths(&unit.target.src_path, &package.directory);
    json["target"]["src_path"] = serde_json::json!(source);
    for dependency in json["dependencies"].as_array_mut().into_iter().flatten() {
        dependency["index"].take();
    }
    digest(json.to_string())
}

/// Every package that the build can use, by cargo's package id.
fn packages(
    workspace: &Workspace,
    triples: &[String],
    build: &BuildSpec,
) -> Result<BTreeMap<String, Package>> {
    let resolved = resolution::resolve(workspace, triples, &build.compilation)?;
    let metadata: cargo_metadata::Metadata =
        serde_json::from_slice(&resolved.json).map_err(Error::unfinished)?;
    let of_members = inheritance::inherited_keys(&workspace.root().join("Cargo.toml"));
    let mut packages = BTreeMap::new();
    for package in metadata.packages {
        let directory = package.manifest_path.parent().unwrap_or(workspace.root()).to_owned();
        let (key, manifest) = match &package.source {
            Some(source) => (format!("{} {} {source}", package.name, package.version), None),
            None => {
                let text = fs_err::read(&package.manifest_path)?;
                let inherited = if metadata.workspace_members.contains(&package.id) {
                    of_members
                } else {
                    inheritance::inherited_keys(&package.manifest_path)
                };
                (workspace.directory_of(&package), Some(digest(text) ^ inherited))
            }
        };
        let name = package.name.to_string();
        let id = package.id.repr;
        packages.insert(id.clone(), Package { id, name, directory, key, manifest });
    }
    Ok(packages)
}
