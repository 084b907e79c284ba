//! Building the generated driver with cargo.

mod refusals;
mod running;

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::SystemTime;

use camino::{Utf8Path, Utf8PathBuf};
use cargo_metadata::diagnostic::{Diagnostic, DiagnosticLevel};
use cargo_metadata::{Message, Metadata, Package};

pub use self::running::{Confinement, Environment, Process};
use super::cargo_config::CargoConfig;
use super::process;
use super::workspace::Workspace;
use super::wrapper::Instrumentation;
use crate::error::{Error, Exit, Result};

const NAME: &str = "covrel-driver";
const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";
/// Flags that override the user's. Their lints are not meant for generated code, and a crate's IR must be
/// one file and keep its symbols.
const OVERRULING: [&str; 3] = ["--cap-lints=allow", "-Ccodegen-units=1", "-Cstrip=none"];

/// Cargo, for the driver's crate. It runs in the current directory, so the user's settings apply.
pub struct Compiler<'a> {
    workspace: &'a Workspace,
    directory: &'a Utf8Path,
    config: CargoConfig,
    /// The user's rustflags for the host.
    rustflags: Vec<String>,
    is_optimized: bool,
}

#[derive(Default)]
pub struct Built {
    pub executable: Utf8PathBuf,
    /// The files of LLVM IR: the driver's, then that of each library for which the flags asked for one.
    pub ir: Vec<Utf8PathBuf>,
    /// What rustc says of values that the driver leaves unused.
    pub unused: Vec<Diagnostic>,
    /// Where the build left shared libraries.
    libraries: Vec<Utf8PathBuf>,
}

#[derive(Default)]
pub struct Failed {
    pub in_driver: Vec<Diagnostic>,
    /// All errors, as cargo would print them.
    pub log: String,
}

impl<'a> Compiler<'a> {
    pub fn new(
        workspace: &'a Workspace,
        directory: &'a Utf8Path,
        is_optimized: bool,
    ) -> Result<Self> {
        // Our copy of the lock file must change, so `--locked` is checked against the original instead.
        if workspace.options.lock_flags.iter().any(|&flag| flag != "--offline") {
            let mut command = process::cargo();
            workspace.options.apply(command.args(["update", "--workspace"]));
            process::stdout(&mut command, "checking Cargo.lock", Exit::BuildFailed)?;
        }
        let config = CargoConfig::load()?;
        let rustflags = config.host_rustflags()?;
        Ok(Self { workspace, directory, config, rustflags, is_optimized })
    }

    pub fn host(&self) -> Result<&str> {
        self.config.host_triple()
    }

    fn cargo(&self, subcommand: &str) -> Command {
        let mut command = process::cargo();
        command.arg(subcommand).arg("--manifest-path").arg(self.directory.join("Cargo.toml"));
        if self.workspace.options.lock_flags.iter().any(|&flag| flag != "--locked") {
            command.arg("--offline");
        }
        command
    }

    /// The driver, and all that it depends on.
    pub fn packages(&self) -> Result<Vec<Package>> {
        let mut command = self.cargo("metadata");
        command.args(["--format-version=1", "--filter-platform", self.config.host_triple()?]);
        let json = process::stdout(&mut command, "resolving dependencies", Exit::BuildFailed)?;
        let metadata: Metadata = serde_json::from_slice(&json).map_err(Error::unfinished)?;
        Ok(metadata.packages)
    }

    /// Builds with `flags` for the driver itself and the `measured` packages.
    pub fn build(
        &self,
        profile: &str,
        measured: &[(String, Utf8PathBuf)],
        flags: Vec<String>,
        scratch: &Utf8Path,
    ) -> Result<Result<Built, Failed>> {
        let roots = measured.iter().map(|(_, root)| root.clone()).collect();
        let instrumentation =
            Instrumentation::with_flags(self.workspace, &self.config, roots, flags.clone(), true);
        // Drivers for two profiles share a target directory, so the IR file is named after the crate's folder.
        let folder_name = self.directory.file_name().unwrap_or(NAME);
        let ir = instrumentation.target_dir.join(format!("{folder_name}.ll"));
        let mut command = self.cargo("rustc");
        command.args(["--profile", profile, "--message-format=json", "--color=never"]);
        command.args(["--bin", NAME, "--target", self.config.host_triple()?, "--"]);
        // Unstable options are left to the wrapper, which alone can allow them. We add `--emit` below.
        command.args(flags.iter().filter(|flag| flag.starts_with("-C")));
        // rustc splits `--emit` at commas, which an absolute path may hold, so we pass a relative one.
        let relative = pathdiff::diff_utf8_paths(&ir, self.directory).unwrap_or_else(|| ir.clone());
        command.args([&format!("--emit=llvm-ir={relative}"), "--force-warn=unused_must_use"]);
        if let Some(flags) = self.overruled_rustflags() {
            command.env("CARGO_ENCODED_RUSTFLAGS", flags);
        }
        instrumentation.apply(&mut command, scratch)?;

        let outcome = run(&mut command, &ir)?;
        // Cargo keeps a program for each set of features or flags, but there is only one IR file.
        // rustc writes the IR before it links, so a newer IR file is another program's. Touching
        // `main.rs` then forces a rebuild.
        let modified = |path: &Utf8Path| fs_err::metadata(path)?.modified();
        if let Ok(built) = &outcome
            && (!ir.exists() || modified(&ir)? > modified(&built.executable)?)
        {
            let main =
                fs_err::File::options().append(true).open(self.directory.join("src/main.rs"))?;
            main.file().set_modified(SystemTime::now())?;
            return run(&mut command, &ir);
        }
        Ok(outcome)
    }

    /// The user's rustflags followed by ours that must override them, or `None` if the user has none.
    /// They are joined as `CARGO_ENCODED_RUSTFLAGS` wants them.
    fn overruled_rustflags(&self) -> Option<String> {
        if self.rustflags.is_empty() {
            return None;
        }
        let mut flags: Vec<_> =
            self.rustflags.iter().map(String::as_str).chain(OVERRULING).collect();
        // Only override a level that the user has set. The runtime is faster with its profile's level.
        if self.rustflags.iter().any(|flag| flag == "-O" || flag.contains("opt-level")) {
            flags.push(if self.is_optimized { "-Copt-level=2" } else { "-Copt-level=0" });
        }
        Some(flags.join("\x1f"))
    }

    /// The variables for running the driver as if it were a test of `package`.
    /// <https://doc.rust-lang.org/cargo/reference/environment-variables.html#dynamic-library-paths>
    pub fn environment(&self, built: &Built, package: Option<&Package>) -> Result<Environment> {
        let mut directories: Vec<_> = built.libraries.iter().map(PathBuf::from).collect();
        if self.rustflags.iter().any(|flag| flag.contains("prefer-dynamic")) {
            directories.push(self.config.ask_rustc("--print=target-libdir")?.trim_end().into());
        }
        let mut environment = self.config.environment();
        if let Some(Package { name, version, manifest_path, .. }) = package {
            let variables = [
                ("CARGO_MANIFEST_DIR", manifest_path.parent().unwrap_or(manifest_path).to_string()),
                ("CARGO_MANIFEST_PATH", manifest_path.to_string()),
                ("CARGO_PKG_NAME", name.to_string()),
                ("CARGO_PKG_VERSION", version.to_string()),
            ];
            environment.extend(variables.map(|(name, value)| (name.to_owned(), value.into())));
        }
        if !directories.is_empty() {
            directories
                .extend(std::env::var_os(LIBRARY_PATH).iter().flat_map(std::env::split_paths));
            // A directory with the separator in its name cannot be listed, by cargo either.
            if let Ok(path) = std::env::join_paths(directories) {
                environment.push((LIBRARY_PATH.to_owned(), path));
            }
        }
        Ok(environment)
    }
}

/// Runs a build that leaves the driver's IR at `ir`, in its target directory.
fn run(command: &mut Command, ir: &Utf8Path) -> Result<Result<Built, Failed>> {
    let output = process::output(command.stdin(Stdio::null()))?;
    let mut built = Built { ir: vec![ir.to_owned()], ..Built::default() };
    let mut failed = Failed::default();
    for message in Message::parse_stream(output.stdout.as_slice()) {
        match message? {
            Message::CompilerArtifact(artifact) if artifact.target.name == NAME => {
                built.executable = artifact.executable.unwrap_or_default();
            }
            Message::CompilerArtifact(artifact) => {
                built.ir.extend(artifact.filenames.iter().find_map(|file| ir_beside(file)));
            }
            Message::BuildScriptExecuted(script) => {
                let paths = script.linked_paths.iter().map(|path| without_kind(path));
                let is_in_target_dir =
                    |path: &&Utf8Path| ir.parent().is_some_and(|folder| path.starts_with(folder));
                built.libraries.extend(paths.filter(is_in_target_dir).map(Utf8Path::to_owned));
            }
            Message::CompilerMessage(report) if report.message.level == DiagnosticLevel::Error => {
                failed.log.extend(report.message.rendered.clone());
                if report.target.name == NAME {
                    failed.in_driver.push(report.message);
                }
            }
            Message::CompilerMessage(report) if report.target.name == NAME => {
                built.unused.push(report.message);
            }
            _ => {}
        }
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    // Leave out cargo's progress before its first error.
    let first_error = stderr.find("error").unwrap_or(0);
    failed.log += &stderr[first_error..];
    Ok(if output.status.success() { Ok(built) } else { Err(failed) })
}

/// `PATH` for a build script's `native=PATH`.
fn without_kind(path: &Utf8Path) -> &Utf8Path {
    match path.as_str().split_once('=') {
        Some((_kind, rest)) if path.is_relative() => rest.into(),
        _ => path,
    }
}

/// `deps/NAME-HASH.ll` for `deps/libNAME-HASH.rlib`, if it exists.
fn ir_beside(library: &Utf8Path) -> Option<Utf8PathBuf> {
    let name = library.file_name()?.strip_prefix("lib")?.strip_suffix(".rlib")?;
    Some(library.with_file_name(format!("{name}.ll"))).filter(|path| path.exists())
}
