//! The generated program that calls operations in process. It is a crate of its own in our target
//! directory, so the user's sources, manifest and lock file are only read.

mod complaints;
mod manifest;
mod source;
#[path = "runtime/wire.rs"]
mod wire;
mod worker;

use std::collections::BTreeSet;
use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use cargo_metadata::Package;

pub use worker::{Ask, Outcome, Worker};

use self::source::Source;
use crate::error::{Error, Result};
use crate::model::operation::{Operations, Type};
use crate::toolchain::driver::{Compiler, Environment};
use crate::toolchain::scratch::Scratch;
use crate::toolchain::workspace::Workspace;
use crate::{console, text};

/// What the driver records of each call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavour {
    /// Coverage counters. The IR is one file, std included.
    Counters,
    /// The blocks in order. The IR is a file for each crate, with full debug information.
    Trace,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Compilation")]
pub struct Features {
    /// Features to activate, separated by spaces or commas
    #[arg(long, short = 'F')]
    pub features: Vec<String>,
    /// Activate all features
    #[arg(long)]
    pub all_features: bool,
    /// Do not activate the `default` feature
    #[arg(long)]
    pub no_default_features: bool,
}

pub struct Build {
    pub flavour: Flavour,
    /// The packages to instrument, which may be dependencies. None means the workspace's.
    pub measured: BTreeSet<String>,
    pub features: Features,
    /// Whether counters are to tell branches apart, with an unstable compiler option.
    pub branch: bool,
}

pub struct Driver {
    pub executable: Utf8PathBuf,
    /// The driver's own IR comes first.
    pub ir: Vec<Utf8PathBuf>,
    /// The measured packages that the operations depend on, each with its directory.
    pub packages: Vec<(String, Utf8PathBuf)>,
    /// The directories of the other packages, the driver's own among them.
    pub unmeasured: Vec<Utf8PathBuf>,
    /// For each operation, its timeout and the types of its derived inputs.
    operations: Vec<(Duration, Vec<Type>)>,
    /// Where calls run: the root of the workspace.
    directory: Utf8PathBuf,
    environment: Environment,
    scratch: Scratch,
}

/// `extern "C-unwind" fn(buffer: *const u8) -> u8`, for the operation at `index`. It returns 0 if
/// the call passed, 1 for a buffer outside the domain, and 2 if `check` is false. It calls
/// `covrel_call_begins` and `covrel_call_ends` round the call; a panic before those means outside.
pub fn entry_symbol(index: usize) -> String {
    format!("covrel_operation_{index}")
}

impl Flavour {
    fn flags(self) -> Vec<String> {
        let sanitizer = ["level=3", "trace-pc-guard", "pc-table", "prune-blocks=0"];
        match self {
            Self::Counters => vec!["-Cinstrument-coverage".to_owned()],
            Self::Trace => ["-Cpasses=sancov-module", "-Cdebuginfo=2", "--emit=llvm-ir"]
                .into_iter()
                // The last mapping wins, so files keep their real paths whatever the user's flags say.
                .chain(["--remap-path-prefix=/=/"])
                .map(str::to_owned)
                .chain(sanitizer.map(|option| format!("-Cllvm-args=-sanitizer-coverage-{option}")))
                .collect(),
        }
    }

    /// The crate's directory, and the source of its `evidence` module.
    fn parts(self) -> (&'static str, &'static str) {
        match self {
            Self::Counters => ("driver-counters", include_str!("runtime/counters.rs")),
            Self::Trace => ("driver-trace", include_str!("runtime/trace.rs")),
        }
    }
}

impl Driver {
    pub fn build(workspace: &Workspace, operations: &Operations, build: &Build) -> Result<Self> {
        if cfg!(not(unix)) {
            return Err(Error::unfinished("operations can be run on Unix systems only"));
        }
        let directory = workspace.own_dir().join(build.flavour.parts().0);
        let scratch = Scratch::claim(&directory)?;
        let source = Source::new(&operations.list);
        write_sources(&directory, build.flavour, &source)?;
        console::status("Building", "the driver that calls the operations");
        let compiler = Compiler::new(workspace, &directory)?;
        let write_manifest = |linked: &[Package]| {
            let manifest = manifest::driver(workspace, &operations.list, build, linked)?;
            write(&directory.join("Cargo.toml"), &manifest.to_string())
        };
        write_manifest(&[])?;
        let mut linked = resolve(&compiler, workspace, &directory)?;
        // Only now is it known which libraries are not named after their packages.
        if write_manifest(&linked)? {
            linked = resolve(&compiler, workspace, &directory)?;
        }
        let [packages, unmeasured] = measured(workspace, &linked, &build.measured, &directory)?;
        let mut flags = build.flavour.flags();
        flags.extend(build.branch.then(|| "-Zcoverage-options=branch".to_owned()));
        let built = compiler.build(&packages, flags, &scratch.path)?;
        let built =
            built.map_err(|failed| complaints::explain(&failed, workspace, operations, &source))?;
        complaints::check_lazy(&built.unused, operations, &source)?;
        let operations = operations.list.iter().map(|operation| {
            let derived = operation.inputs.iter().filter(|input| input.derivation().is_some());
            (operation.timeout, derived.map(|input| input.ty).collect())
        });
        Ok(Self {
            executable: scratch.copy(&built.executable)?,
            ir: built.ir.iter().map(|ir| scratch.copy(ir)).collect::<Result<_>>()?,
            packages,
            unmeasured: unmeasured.into_iter().map(|(_, root)| root).collect(),
            environment: compiler.environment(&built)?,
            operations: operations.collect(),
            directory: workspace.root().to_owned(),
            scratch: scratch.shared(),
        })
    }
}

fn write_sources(directory: &Utf8Path, flavour: Flavour, source: &Source<'_>) -> Result<()> {
    let runtime = "[package]\nname = \"covrel-runtime\"\nversion = \"0.0.0\"\nedition = \"2021\"\n";
    let files = [
        ("src/main.rs", &*source.text),
        ("runtime/Cargo.toml", runtime),
        ("runtime/src/lib.rs", include_str!("runtime/lib.rs")),
        ("runtime/src/wire.rs", include_str!("runtime/wire.rs")),
        ("runtime/src/evidence.rs", flavour.parts().1),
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

/// Returns whether the file changed. If not it is left alone, as cargo rebuilds whatever is newer.
fn write(path: &Utf8Path, text: &str) -> Result<bool> {
    let differs = fs_err::read(path).ok().as_deref() != Some(text.as_bytes());
    if differs {
        fs_err::create_dir_all(path.parent().unwrap_or(path))?;
        fs_err::write(path, text)?;
    }
    Ok(differs)
}

/// The name and directory of each linked package that is measured, and of each that is not.
fn measured(
    workspace: &Workspace,
    linked: &[Package],
    wanted: &BTreeSet<String>,
    own: &Utf8Path,
) -> Result<[Vec<(String, Utf8PathBuf)>; 2]> {
    let theirs = linked.iter().filter(|package| !package.manifest_path.starts_with(own));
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
