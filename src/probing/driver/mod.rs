//! The generated program that calls operations in process. It is a crate of its own in our target
//! directory, so the user's sources, manifest and lock file are only read.

mod complaints;
pub mod counters;
mod generated_main;
mod manifest;
mod profile;
#[path = "runtime/wire.rs"]
pub mod wire;
mod worker;

use std::collections::BTreeSet;
use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use cargo_metadata::{DependencyKind, Package};
pub use manifest::library;
pub use worker::{Ask, Novelty, Outcome, Route, Sifted, Worker};

use self::generated_main::{GeneratedMain, Parts};
use crate::error::{Error, Result};
use crate::events::{self, Event};
use crate::model::Features;
use crate::model::operation::{Operation, Operations, Type};
use crate::platform::Reporting;
use crate::text;
pub use crate::toolchain::driver::Confinement;
use crate::toolchain::driver::{Compiler, Environment};
use crate::toolchain::scratch::Scratch;
use crate::toolchain::workspace::Workspace;

/// The function of the runtime that makes the call.
pub const START: &str = "covrel_runtime::measure";

/// The cargo profile whose `debug-assertions` and `overflow-checks` a driver has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Checks {
    Test,
    Release,
}

impl Checks {
    /// The name of the user's profile.
    fn user_profile(self) -> &'static str {
        match self {
            Self::Test => "test",
            Self::Release => "release",
        }
    }

    /// The name of the driver's profile, which inherits from the user's.
    fn driver_profile(self) -> &'static str {
        match self {
            Self::Test => "covrel",
            Self::Release => "covrel-release",
        }
    }
}

/// What the driver records of each call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavour {
    /// Coverage counters. The IR is one file, std included.
    Counters,
    /// The blocks in order, and counters. The IR is a file for each crate, with debug information.
    Trace,
    /// Only whether the call took a new edge. It is optimized, and its IR is of no use.
    Edges,
}

#[derive(Clone)]
pub struct Build {
    pub flavour: Flavour,
    pub checks: Checks,
    /// The packages to instrument, which may be dependencies. An empty set means the workspace's.
    pub measured: BTreeSet<String>,
    pub features: Features,
    /// Whether counters are to tell branches apart, with an unstable compiler option.
    pub branch: bool,
    pub confinement: Confinement,
}

pub struct Driver {
    pub executable: Utf8PathBuf,
    /// The driver's own IR comes first.
    pub ir: Vec<Utf8PathBuf>,
    /// The measured packages that the operations depend on, each with its directory.
    pub packages: Vec<(String, Utf8PathBuf)>,
    /// The directories of the other packages, the driver's own among them.
    pub unmeasured: Vec<Utf8PathBuf>,
    /// The triple of the host.
    pub target: String,
    /// For each operation, its timeout and the types of its derived inputs.
    operations: Vec<(Duration, Vec<Type>)>,
    /// Where calls run: the root of the workspace.
    directory: Utf8PathBuf,
    environment: Environment,
    confinement: Confinement,
    reporting: Reporting,
    scratch: Scratch,
}

/// `extern "C-unwind" fn(buffer: *const u8) -> u8`, for the operation at `index`. It returns 0 if
/// the call passed, 1 for a buffer outside the domain, and 2 if `check` is false. It calls
/// `covrel_call_begins` and `covrel_call_ends` round the call; a panic before those means outside.
pub fn entry_symbol(index: usize) -> String {
    format!("covrel_operation_{index}")
}

/// How long a call's threads may go on after it, and still fail it. The wait is part of the timeout.
pub fn wait_for_threads(operation: &Operation) -> Duration {
    (operation.timeout / 10).min(Duration::from_millis(500))
}

impl Flavour {
    fn flags(self) -> Vec<String> {
        let (flags, sanitizer): (&[_], &[_]) = match self {
            Self::Counters => (&["-Cinstrument-coverage"], &[]),
            Self::Trace => (
                &[
                    "-Cinstrument-coverage",
                    "-Cpasses=sancov-module",
                    "-Cdebuginfo=2",
                    "--emit=llvm-ir",
                    // The last mapping wins, so files keep their real paths whatever the user's flags say.
                    "--remap-path-prefix=/=/",
                ],
                &["level=3", "trace-pc-guard", "pc-table", "prune-blocks=0"],
            ),
            Self::Edges => (
                // Conditions that are folded into one would be one edge.
                &["-Cpasses=sancov-module", "-Cllvm-args=-simplifycfg-branch-fold-threshold=0"],
                &["level=3", "inline-8bit-counters"],
            ),
        };
        let sanitizer =
            sanitizer.iter().map(|option| format!("-Cllvm-args=-sanitizer-coverage-{option}"));
        flags.iter().map(|&flag| flag.to_owned()).chain(sanitizer).collect()
    }

    fn reporting(self) -> Reporting {
        match self {
            Self::Counters | Self::Trace => Reporting::Complete,
            // It makes nearly all calls, and what it finds counts only once another driver has run it.
            Self::Edges => Reporting::Partial,
        }
    }

    /// The features of the runtime that it needs. The first is its name.
    fn features(self) -> &'static [&'static str] {
        match self {
            Self::Counters => &["counters"],
            Self::Trace => &["trace", "counters"],
            Self::Edges => &["edges"],
        }
    }
}

impl Driver {
    pub fn build(workspace: &Workspace, operations: &Operations, build: &Build) -> Result<Self> {
        if !crate::platform::HAS_SOCKET_PAIRS {
            return Err(Error::unfinished("operations can be run on Unix systems only"));
        }
        let mut name = format!("driver-{}", build.flavour.features()[0]);
        let purpose = match (build.flavour, build.checks) {
            (Flavour::Edges, _) => "again, optimized for the random search",
            (_, Checks::Release) => "again, with the checks of a release build",
            (_, Checks::Test) => "that calls the operations",
        };
        if build.checks == Checks::Release {
            name += "-release";
        }
        let directory = workspace.own_dir().join(name);
        let scratch = Scratch::claim(workspace, &directory)?;
        let package = manifest::main_package(workspace, &operations.list);
        let home = package.and_then(|package| package.manifest_path.parent());
        let generated = |parts| {
            GeneratedMain::new(&operations.list, home.unwrap_or(workspace.root()).as_str(), parts)
        };
        let domain = (build.checks == Checks::Release).then(|| directory.join("domain"));
        let source = generated(if domain.is_some() { Parts::Guarded } else { Parts::All });
        write_sources(&directory, &source)?;
        events::emit(Event::BuildingDriver { purpose });
        let compiler = Compiler::new(workspace, &directory, build.flavour == Flavour::Edges)?;
        let write_manifest = |linked: &[Package]| {
            let mut manifest = manifest::driver(workspace, &operations.list, build, linked)?;
            if let Some(domain) = &domain {
                write(&domain.join("src/lib.rs"), &generated(Parts::Domain).text)?;
                write(
                    &domain.join("Cargo.toml"),
                    &manifest::add_domain(&mut manifest).to_string(),
                )?;
            }
            write(&directory.join("Cargo.toml"), &manifest.to_string())
        };
        write_manifest(&[])?;
        let mut linked = resolve(&compiler, workspace, &directory)?;
        // Only now is it known which libraries are not named after their packages.
        if write_manifest(&linked)? {
            linked = resolve(&compiler, workspace, &directory)?;
        }
        let [mut packages, mut unmeasured] =
            measured(workspace, &linked, &build.measured, &directory)?;
        if build.flavour == Flavour::Edges {
            // The way to a failure may lead through any dependency.
            packages.extend(unmeasured.extract_if(.., |(_, root)| !root.starts_with(&directory)));
        }
        // The driver shares the instances of generic code that this crate has compiled.
        packages.extend(unmeasured.extract_if(.., |(_, root)| Some(&*root) == domain.as_ref()));
        let mut flags = build.flavour.flags();
        if build.branch {
            flags.push("-Zcoverage-options=branch".to_owned());
        }
        let mut instrumented = packages.clone();
        if build.flavour == Flavour::Counters {
            // A generic or inline function has counters only if the crate that calls it has.
            let users = dependents(&linked, &packages);
            let outside = unmeasured.iter().filter(|(_, root)| !root.starts_with(&directory));
            instrumented.extend(outside.filter(|(name, _)| users.contains(name.as_str())).cloned());
        }
        let built =
            compiler.build(build.checks.driver_profile(), &instrumented, flags, &scratch.path)?;
        let built =
            built.map_err(|failed| complaints::explain(&failed, workspace, operations, &source))?;
        if build.flavour != Flavour::Edges && build.checks == Checks::Test {
            complaints::check_lazy(&built.unused, operations, &source)?;
        }
        let operations = operations.list.iter().map(|operation| {
            let derived = operation.inputs.iter().filter(|input| input.derivation().is_some());
            (operation.timeout, derived.map(|input| input.ty).collect())
        });
        Ok(Self {
            executable: scratch.copy_program(&built.executable)?,
            ir: built.ir.iter().map(|ir| scratch.copy(ir)).collect::<Result<_>>()?,
            packages,
            unmeasured: unmeasured.into_iter().map(|(_, root)| root).collect(),
            environment: compiler.environment(&built, package)?,
            confinement: build.confinement,
            reporting: build.flavour.reporting(),
            target: compiler.host()?.to_owned(),
            operations: operations.collect(),
            directory: workspace.root().to_owned(),
            scratch: scratch.shared(),
        })
    }
}

fn write_sources(directory: &Utf8Path, source: &GeneratedMain) -> Result<()> {
    let runtime = "[package]\nname = \"covrel-runtime\"\nversion = \"0.0.0\"\nedition = \"2021\"\n\
                   [features]\ncounters = []\nedges = []\ntrace = []\n";
    let files = [
        ("src/main.rs", &*source.text),
        ("runtime/Cargo.toml", runtime),
        ("runtime/src/lib.rs", include_str!("runtime/lib.rs")),
        ("runtime/src/wire.rs", include_str!("runtime/wire.rs")),
        ("runtime/src/counters.rs", include_str!("runtime/counters.rs")),
        ("runtime/src/edges.rs", include_str!("runtime/edges.rs")),
        ("runtime/src/refusals.rs", include_str!("runtime/refusals.rs")),
        ("runtime/src/threads.rs", include_str!("runtime/threads.rs")),
        ("runtime/src/returned.rs", include_str!("runtime/returned.rs")),
        ("runtime/src/trace.rs", include_str!("runtime/trace.rs")),
    ];
    for (name, text) in files {
        write(&directory.join(name), text)?;
    }
    Ok(())
}

/// Has cargo resolve the driver's manifest, from the user's locked versions.
fn resolve(
    compiler: &Compiler<'_>,
    workspace: &Workspace,
    directory: &Utf8Path,
) -> Result<Vec<Package>> {
    let lock_file = workspace.root().join("Cargo.lock");
    if lock_file.exists() {
        fs_err::write(directory.join("Cargo.lock"), fs_err::read(lock_file)?)?;
    }
    compiler.packages()
}

/// Writes a file, and returns whether it changed. A file that has this text already is left alone,
/// as cargo rebuilds whatever is newer.
fn write(path: &Utf8Path, text: &str) -> Result<bool> {
    let differs = fs_err::read(path).ok().as_deref() != Some(text.as_bytes());
    if differs {
        fs_err::create_dir_all(path.parent().unwrap_or(path))?;
        fs_err::write(path, text)?;
    }
    Ok(differs)
}

/// The names of the `measured` packages, and of the `linked` ones that depend on them in any way.
fn dependents<'a>(
    linked: &'a [Package],
    measured: &'a [(String, Utf8PathBuf)],
) -> BTreeSet<&'a str> {
    let mut found = BTreeSet::new();
    let mut pending: Vec<&str> = measured.iter().map(|(name, _)| name.as_str()).collect();
    while let Some(name) = pending.pop() {
        if found.insert(name) {
            let users = linked.iter().filter(|package| {
                let mut dependencies = package.dependencies.iter();
                dependencies.any(|used| used.kind == DependencyKind::Normal && used.name == name)
            });
            pending.extend(users.map(|package| package.name.as_str()));
        }
    }
    found
}

/// The name and directory of each linked package that is measured, and of each that is not.
fn measured(
    workspace: &Workspace,
    linked: &[Package],
    wanted: &BTreeSet<String>,
    driver_dir: &Utf8Path,
) -> Result<[Vec<(String, Utf8PathBuf)>; 2]> {
    let theirs = linked.iter().filter(|package| !package.manifest_path.starts_with(driver_dir));
    let mut known = workspace.member_names();
    known.extend(theirs.map(|package| package.name.to_string()));
    if let Some(name) = wanted.difference(&known).next() {
        return Err(Error::usage(format!("the operations depend on no package `{name}`"))
            .hint(format!("the nearest are {}", text::nearest(name, &known))));
    }
    let is_member = |root: &Utf8Path| {
        workspace.members().iter().any(|member| member.manifest_path.parent() == Some(root))
    };
    let places = linked.iter().filter_map(|package| {
        Some((package.name.to_string(), package.manifest_path.parent()?.to_owned()))
    });
    let is_measured = |(name, root): &(String, Utf8PathBuf)| {
        if wanted.is_empty() { is_member(root) } else { wanted.contains(name) }
    };
    Ok(places.partition(is_measured).into())
}
