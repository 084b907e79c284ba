//! Running a command with the user at the terminal, on an instrumented build, until it ends or is
//! interrupted.

use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use camino::{Utf8Path, Utf8PathBuf};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use super::paths::canonical;
use super::process::{self, Stdout};
use super::workspace::Workspace;
use super::wrapper::{Instrumentation, PROFILE_NAME};
use crate::error::{Error, Exit, Result};
use crate::model::Features;
use crate::platform::{ending_signal, watchdog};

/// How long an interrupted command has to end by itself.
const GRACE: Duration = Duration::from_secs(3);
/// How often we check whether the command has ended.
const INTERVAL: Duration = Duration::from_millis(20);

pub struct Attended<'a> {
    /// The program and its arguments. It is never empty.
    pub words: &'a [String],
    /// The features to build the workspace's programs with, if the command is not cargo.
    pub features: &'a Features,
    /// Whether our own output goes to stdout, so that the command's stdout must go to stderr.
    pub spares_stdout: bool,
}

pub struct Ended {
    pub profiles: Vec<PathBuf>,
    /// `None` if it succeeded or was interrupted.
    pub failure: Option<ExitStatus>,
}

impl Attended<'_> {
    /// Builds what the command needs, and returns it ready for [`run`].
    pub fn prepare(
        &self,
        workspace: &Workspace,
        instrumentation: &Instrumentation,
        scratch: &Utf8Path,
    ) -> Result<Command> {
        let program = &self.words[0];
        let arguments = &self.words[1..];
        let mut command = if program == "cargo" {
            if self.features.flags().next().is_some() {
                return Err(Error::usage(
                    "cargo builds this command, so `learn` cannot choose its features",
                )
                .hint("move the feature flags into the command"));
            }
            process::cargo_for(arguments)
        } else {
            let built = built_path(program, workspace);
            self.build(built.as_deref(), workspace, instrumentation, scratch)?;
            let instrumented_dir = instrumentation.target_dir.join("debug");
            let mut command = match built {
                Some(built) => Command::new(instrumented_dir.join(built)),
                None => Command::new(program),
            };
            // A script that starts one of the programs by name must get the instrumented one.
            let path = std::env::var_os("PATH").unwrap_or_default();
            let path = [instrumented_dir.into()].into_iter().chain(std::env::split_paths(&path));
            command.env("PATH", std::env::join_paths(path).map_err(Error::unfinished)?);
            command
        };
        instrumentation.apply(&mut command, scratch)?;
        command.args(arguments);
        if self.spares_stdout {
            command.stdout(process::own_stderr());
        }
        Ok(command)
    }

    /// Builds the workspace's programs, or the example that `built` is.
    fn build(
        &self,
        built: Option<&Utf8Path>,
        workspace: &Workspace,
        instrumentation: &Instrumentation,
        scratch: &Utf8Path,
    ) -> Result<()> {
        let example =
            built.filter(|path| path.starts_with("examples")).and_then(Utf8Path::file_stem);
        let mut build = process::cargo();
        workspace.options.apply(build.args(["build", "--workspace"]));
        build.args(self.features.flags()).args(example.map(|name| format!("--example={name}")));
        instrumentation.apply(&mut build, scratch)?;
        if !process::relayed(&mut build, Stdout::Relayed)?.status.success() {
            return Err(Error::new(Exit::BuildFailed, "the instrumented build failed"));
        }
        Ok(())
    }
}

/// If `program` is in the ordinary target directory, its path below the profile's directory:
/// `target/release/examples/a` gives `examples/a`. The program need not exist.
fn built_path(program: &str, workspace: &Workspace) -> Option<Utf8PathBuf> {
    let path = canonical(&canonical(".".into()).join(program));
    let within = path.strip_prefix(canonical(workspace.target_dir())).ok()?;
    let rest: Utf8PathBuf = within.components().skip(1).collect();
    let parent = rest.parent()?;
    (parent == "" || parent == "examples").then_some(rest)
}

/// Runs a prepared command in the current directory.
pub fn run(mut command: Command, scratch: &Utf8Path) -> Result<Ended> {
    let directory = tempfile::tempdir_in(scratch)?.keep();
    command.env("LLVM_PROFILE_FILE", directory.join(PROFILE_NAME));
    // While the command runs, a signal only sets a flag. Once it is over, a signal ends us as usual.
    let is_interrupted = Arc::new(AtomicBool::new(false));
    let is_over = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, is_over.clone())?;
        flag::register(signal, is_interrupted.clone())?;
    }
    let status = wait(process::spawn(&mut command)?, &is_interrupted)?;
    let is_interrupted = is_interrupted.load(Ordering::SeqCst);
    if is_interrupted {
        watchdog::end_children();
    }
    // Ctrl-C has told the watchdog that we are gone, and it would end what we start next.
    watchdog::dismiss();
    is_over.store(true, Ordering::SeqCst);
    let profiles = fs_err::read_dir(directory)?.map(|entry| Ok(entry?.path()));
    let has_failed = !status.success() && !is_interrupted && !was_stopped(status);
    let failure = has_failed.then_some(status);
    Ok(Ended { profiles: profiles.collect::<Result<_>>()?, failure })
}

/// Whether the command alone was told to stop, as with `kill`. A shell passes that on as the code
/// 128 plus the signal.
fn was_stopped(status: ExitStatus) -> bool {
    let signal = ending_signal(status).or(status.code().and_then(|code| code.checked_sub(128)));
    matches!(signal, Some(SIGINT | SIGTERM))
}

/// Waits for the child, and ends it if it outlives an interruption by [`GRACE`]. Ctrl-C reaches the
/// child too, but a signal sent to us alone does not, and a child may ignore it.
fn wait(mut child: Child, is_interrupted: &AtomicBool) -> Result<ExitStatus> {
    let mut interrupted_at = None;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        if is_interrupted.load(Ordering::SeqCst)
            && interrupted_at.get_or_insert_with(Instant::now).elapsed() > GRACE
        {
            watchdog::end_children();
        }
        std::thread::sleep(INTERVAL);
    }
}
