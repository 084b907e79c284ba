//! Building the generated driver with cargo, and starting it.

use std::io::{Read, Seek, SeekFrom};
#[cfg(not(unix))]
pub use std::net::TcpStream as Socket;
#[cfg(unix)]
pub use std::os::unix::net::UnixStream as Socket;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use camino::{Utf8Path, Utf8PathBuf};
use cargo_metadata::diagnostic::{Diagnostic, DiagnosticLevel};
use cargo_metadata::{Message, Metadata};

use super::cargo_config::CargoConfig;
use super::process;
use super::workspace::Workspace;
use super::wrapper::Instrumentation;
use crate::error::{Error, Exit, Result};

const NAME: &str = "covrel-driver";

/// Cargo, for the driver's crate. It runs in the current directory, so the user's settings apply.
pub struct Compiler<'a> {
    workspace: &'a Workspace,
    directory: &'a Utf8Path,
    config: CargoConfig,
    host: String,
}

pub struct Built {
    pub executable: Utf8PathBuf,
    /// The driver's, then that of each library for which the flags asked for it.
    pub ir: Vec<Utf8PathBuf>,
}

#[derive(Default)]
pub struct Failed {
    pub in_driver: Vec<Diagnostic>,
    /// All errors, as cargo would print them.
    pub log: String,
}

impl<'a> Compiler<'a> {
    pub fn new(workspace: &'a Workspace, directory: &'a Utf8Path) -> Result<Self> {
        // The driver's copy of the lock file must change, so the original is checked instead.
        if workspace.options.lock_flags.iter().any(|&flag| flag != "--offline") {
            let mut command = process::cargo();
            workspace.options.apply(command.args(["update", "--workspace"]));
            process::stdout(&mut command, "checking Cargo.lock", Exit::BuildFailed)?;
        }
        let config = CargoConfig::load()?;
        let host = config.ask_rustc("-vV")?;
        let host = host.lines().find_map(|line| line.strip_prefix("host: ")).unwrap_or_default();
        Ok(Self { workspace, directory, config, host: host.to_owned() })
    }

    fn cargo(&self, subcommand: &str) -> Command {
        let mut command = process::cargo();
        command.arg(subcommand).arg("--manifest-path").arg(self.directory.join("Cargo.toml"));
        if self.workspace.options.lock_flags.iter().any(|&flag| flag != "--locked") {
            command.arg("--offline");
        }
        command
    }

    /// The name and directory of each package that the driver depends on.
    pub fn packages(&self) -> Result<Vec<(String, Utf8PathBuf)>> {
        let mut command = self.cargo("metadata");
        command.args(["--format-version=1", "--filter-platform", &self.host]);
        let json = process::stdout(&mut command, "resolving dependencies", Exit::BuildFailed)?;
        let metadata: Metadata = serde_json::from_slice(&json).map_err(Error::unfinished)?;
        let packages = metadata.packages.iter().filter_map(|package| {
            Some((package.name.to_string(), package.manifest_path.parent()?.to_owned()))
        });
        Ok(packages.filter(|(_, root)| !root.starts_with(self.directory)).collect())
    }

    /// Builds with `flags` for the driver itself and the `measured` packages.
    pub fn build(
        &self,
        measured: &[(String, Utf8PathBuf)],
        flags: Vec<String>,
        scratch: &Utf8Path,
    ) -> Result<Result<Built, Failed>> {
        let roots = measured.iter().map(|(_, root)| root.clone()).collect();
        let instrumentation =
            Instrumentation::with_flags(self.workspace, &self.config, roots, flags.clone(), true);
        let ir = instrumentation.target_dir.join("covrel-driver.ll");
        let mut command = self.cargo("rustc");
        command.args(["--profile=covrel", "--message-format=json", "--color=never"]);
        command.args(["--bin", NAME, "--target", &self.host, "--"]);
        // Only the wrapper can pass unstable options, and `--emit` follows.
        command.args(flags.iter().filter(|flag| flag.starts_with("-C")));
        // A path cannot follow `--emit` if it has a comma, unless it is relative to the crate.
        let relative = pathdiff::diff_utf8_paths(&ir, self.directory).unwrap_or_else(|| ir.clone());
        command.arg(format!("--emit=llvm-ir={relative}"));
        instrumentation.apply(&mut command, scratch)?;
        let output = process::output(command.stdin(Stdio::null()))?;

        let (mut built, mut failed) =
            (Built { executable: "".into(), ir: vec![ir] }, Failed::default());
        for message in Message::parse_stream(output.stdout.as_slice()) {
            match message? {
                Message::CompilerArtifact(artifact) if artifact.target.name == NAME => {
                    built.executable = artifact.executable.unwrap_or_default();
                }
                Message::CompilerArtifact(artifact) => {
                    built.ir.extend(artifact.filenames.iter().find_map(|file| ir_beside(file)));
                }
                Message::CompilerMessage(said) if said.message.level == DiagnosticLevel::Error => {
                    failed.log.extend(said.message.rendered.clone());
                    failed.in_driver.extend((said.target.name == NAME).then_some(said.message));
                }
                _ => {}
            }
        }
        let stderr = String::from_utf8_lossy(&output.stderr);
        failed.log += &stderr[stderr.find("error").unwrap_or(0)..];
        Ok(if output.status.success() { Ok(built) } else { Err(failed) })
    }
}

/// `deps/NAME-HASH.ll` for `deps/libNAME-HASH.rlib`, if it exists.
fn ir_beside(library: &Utf8Path) -> Option<Utf8PathBuf> {
    let name = library.file_name()?.strip_prefix("lib")?.strip_suffix(".rlib")?;
    Some(library.with_file_name(format!("{name}.ll"))).filter(|path| path.exists())
}

/// A running driver, which is killed when this is dropped.
pub struct Process {
    child: Child,
    stderr: tempfile::NamedTempFile,
    has_ended: bool,
}

impl Process {
    /// The driver talks through a socket, which leaves stdout to the code that it calls.
    pub fn start(
        executable: &Utf8Path,
        directory: &Utf8Path,
        scratch: &Path,
    ) -> Result<(Self, Socket)> {
        let stderr = tempfile::Builder::new().append(true).tempfile_in(scratch)?;
        let (ours, theirs) = socket_pair()?;
        let child = Command::new(executable)
            .current_dir(directory)
            .env("LLVM_PROFILE_FILE", "/dev/null")
            .stdin(theirs)
            .stdout(Stdio::null())
            .stderr(stderr.as_file().try_clone()?)
            .spawn()
            .map_err(|error| Error::unfinished(format!("cannot start `{executable}`: {error}")))?;
        Ok((Self { child, stderr, has_ended: false }, ours))
    }

    pub fn is_running(&self) -> bool {
        !self.has_ended
    }

    /// Keeps talkative code from filling the disk.
    pub fn forget_stderr(&self) -> Result<()> {
        Ok(self.stderr.as_file().set_len(0)?)
    }

    /// Kills the process unless it has ended. Returns its status and its last line on stderr.
    pub fn end(&mut self) -> Result<String> {
        self.has_ended = true;
        self.child.kill()?;
        let status = self.child.wait()?;
        let len = self.stderr.seek(SeekFrom::End(0))?;
        self.stderr.seek(SeekFrom::Start(len.saturating_sub(500)))?;
        let mut tail = Vec::new();
        self.stderr.read_to_end(&mut tail)?;
        Ok(match String::from_utf8_lossy(&tail).trim().lines().last() {
            Some(line) => format!("{status}, after printing: {line}"),
            None => status.to_string(),
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.end();
    }
}

#[cfg(unix)]
fn socket_pair() -> std::io::Result<(Socket, Stdio)> {
    let (ours, theirs) = Socket::pair()?;
    Ok((ours, std::os::fd::OwnedFd::from(theirs).into()))
}

#[cfg(not(unix))]
fn socket_pair() -> std::io::Result<(Socket, Stdio)> {
    Err(std::io::ErrorKind::Unsupported.into())
}
