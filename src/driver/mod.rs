//! The generated program that calls operations in process. It is a crate of its own in our target
//! directory, so the user's sources, manifest and lock file are only read.

mod manifest;
mod source;
#[path = "runtime/wire.rs"]
mod wire;
mod worker;

use std::collections::BTreeSet;
use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use cargo_metadata::diagnostic::Diagnostic;
use tempfile::TempDir;

pub use worker::{Ask, Outcome, Worker};

use self::source::Source;
use crate::error::{Error, Exit, Result};
use crate::model::operation::{Operations, Type};
use crate::toolchain::driver::{Compiler, Failed};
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
    /// For each operation, its timeout and the types of its derived inputs.
    operations: Vec<(Duration, Vec<Type>)>,
    /// Where calls run: the root of the workspace.
    directory: Utf8PathBuf,
    /// Holds copies of the files above, which a later build cannot change.
    scratch: TempDir,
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
                .map(str::to_owned)
                .into_iter()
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
        let _lock = lock(&directory)?;
        let source = Source::new(&operations.list);
        write_crate(&directory, workspace, operations, build, &source)?;
        console::status("Building", "the driver that calls the operations");
        let scratch = tempfile::Builder::new().prefix("running-").tempdir_in(&directory)?;
        let copies = Utf8Path::from_path(scratch.path()).unwrap_or(&directory);
        let compiler = Compiler::new(workspace, &directory)?;
        let packages = measured(workspace, compiler.packages()?, &build.measured)?;
        let mut flags = build.flavour.flags();
        flags.extend(build.branch.then(|| "-Zcoverage-options=branch".to_owned()));
        let built = compiler.build(&packages, flags, copies)?;
        let built = built.map_err(|failed| explain(&failed, workspace, operations, &source))?;
        let copy = |path: &Utf8PathBuf| -> Result<Utf8PathBuf> {
            let copy = copies.join(path.file_name().unwrap_or_default());
            fs_err::copy(path, &copy)?;
            Ok(copy)
        };
        let operations = operations.list.iter().map(|operation| {
            let derived = operation.inputs.iter().filter(|input| input.derivation().is_some());
            (operation.timeout, derived.map(|input| input.ty).collect())
        });
        Ok(Self {
            executable: copy(&built.executable)?,
            ir: built.ir.iter().map(copy).collect::<Result<_>>()?,
            packages,
            operations: operations.collect(),
            directory: workspace.root().to_owned(),
            scratch,
        })
    }
}

/// Keeps other commands out of the crate until it is built.
fn lock(directory: &Utf8Path) -> Result<fs_err::File> {
    fs_err::create_dir_all(directory)?;
    let file = fs_err::File::create(directory.join(".lock"))?;
    file.file().lock()?;
    Ok(file)
}

fn write_crate(
    directory: &Utf8Path,
    workspace: &Workspace,
    operations: &Operations,
    build: &Build,
    source: &Source<'_>,
) -> Result<()> {
    let manifest = manifest::driver(workspace, &operations.list, &build.features, build.flavour)?;
    let runtime = "[package]\nname = \"covrel-runtime\"\nversion = \"0.0.0\"\nedition = \"2021\"\n";
    let files = [
        ("Cargo.toml", &*manifest.to_string()),
        ("src/main.rs", &source.text),
        ("runtime/Cargo.toml", runtime),
        ("runtime/src/lib.rs", include_str!("runtime/lib.rs")),
        ("runtime/src/wire.rs", include_str!("runtime/wire.rs")),
        ("runtime/src/evidence.rs", build.flavour.parts().1),
    ];
    for (name, text) in files {
        let path = directory.join(name);
        // Cargo rebuilds whatever is newer.
        if fs_err::read(&path).ok().as_deref() != Some(text.as_bytes()) {
            fs_err::create_dir_all(path.parent().unwrap_or(directory))?;
            fs_err::write(path, text)?;
        }
    }
    let lock_file = workspace.root().join("Cargo.lock");
    if lock_file.exists() {
        fs_err::write(directory.join("Cargo.lock"), fs_err::read(lock_file)?)?;
    }
    Ok(())
}

fn measured(
    workspace: &Workspace,
    mut linked: Vec<(String, Utf8PathBuf)>,
    wanted: &BTreeSet<String>,
) -> Result<Vec<(String, Utf8PathBuf)>> {
    let mut known = workspace.member_names();
    known.extend(linked.iter().map(|(name, _)| name.clone()));
    if let Some(name) = wanted.difference(&known).next() {
        return Err(Error::usage(format!("the operations depend on no package `{name}`"))
            .hint(format!("the nearest are {}", text::nearest(name, &known))));
    }
    let is_member = |root: &Utf8Path| {
        workspace.members().iter().any(|member| member.manifest_path.parent() == Some(root))
    };
    linked.retain(
        |(name, root)| if wanted.is_empty() { is_member(root) } else { wanted.contains(name) },
    );
    Ok(linked)
}

/// Shows rustc's first complaint about an expression against its line in the TOML file.
fn explain(
    failed: &Failed,
    workspace: &Workspace,
    operations: &Operations,
    source: &Source<'_>,
) -> Error {
    let located = failed.in_driver.iter().find_map(|diagnostic| {
        let primary = diagnostic.spans.iter().find(|span| span.is_primary)?;
        let outward =
            std::iter::successors(Some(primary), |span| Some(&span.expansion.as_ref()?.span));
        let span = outward.last()?;
        let origin = source.origin(span.byte_start as usize..span.byte_end as usize)?;
        Some((diagnostic, origin))
    });
    let Some((diagnostic, (expression, part))) = located else {
        return Error::new(
            Exit::BuildFailed,
            format!("the build failed:\n{}", failed.log.trim_end()),
        );
    };
    // The place inside the expression carries over only if the string has no escapes.
    let whole = expression.span.clone();
    let start = operations.source[whole.clone()].find(&expression.text).map(|at| whole.start + at);
    let span = start.zip(part).map_or(whole, |(start, part)| start + part.start..start + part.end);
    let labels = diagnostic.spans.iter().filter_map(|span| span.label.as_ref());
    let message = labels.fold(diagnostic.message.clone(), |all, label| format!("{all}\n{label}"));
    operations.error(span, message).hint(advice(diagnostic, workspace))
}

fn advice(diagnostic: &Diagnostic, workspace: &Workspace) -> String {
    let libraries: Vec<_> = workspace.members().iter().filter_map(manifest::library).collect();
    let help = diagnostic.children.iter().find_map(|child| {
        let replacement = child.spans.iter().find_map(|span| span.suggested_replacement.as_ref());
        match replacement {
            Some(code) => Some(format!("{}: `{code}`", child.message)),
            None => child.spans.is_empty().then(|| child.message.clone()),
        }
    });
    match (diagnostic.code.as_ref().map(|code| code.code.as_str()), help) {
        (Some("E0433"), _) if libraries.is_empty() => {
            "operations call libraries, and the workspace has none; move the code to src/lib.rs"
                .to_owned()
        }
        (Some("E0433"), _) => {
            format!(
                "start each path with a crate's name, such as {}",
                text::nearest(&diagnostic.message, libraries)
            )
        }
        (Some("E0596"), _) => {
            "inputs are immutable; write `let mut x = x;` before the call".to_owned()
        }
        (_, Some(help)) => help,
        _ => "an expression sees the inputs, and the public items of the workspace's libraries"
            .to_owned(),
    }
}
