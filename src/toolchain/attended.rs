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
const INTERVAL: Duration = Duration::from_millis(20);

pub struct Attended<'a> {
    /// Not empty.
    pub words: &'a [String],
    /// Of the programs that are built for a command that is not cargo.
    pub features: &'a Features,
    /// Whether our stdout is taken, so that the command's goes to stderr.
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
            let own = instrumentation.target_dir.join("debug");
            self.build(built.as_deref(), workspace, instrumentation, scratch)?;
            let path = std::env::var_os("PATH").unwrap_or_default();
            let path = [own.clone().into()].into_iter().chain(std::env::split_paths(&path));
            let mut command = Command::new(built.map_or(program.into(), |built| own.join(built)));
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
        match process::relayed(&mut build, Stdout::Relayed)?.status.success() {
            true => Ok(()),
            false => Err(Error::new(Exit::BuildFailed, "the instrumented build failed")),
        }
    }
}

/// For a program in the ordinary target directory, which need not exist, its path from the
/// directory of its profile.
fn built_path(program: &str, workspace: &Workspace) -> Option<Utf8PathBuf> {
    let path = canonical(&canonical(".".into()).join(program));
    let within = path.strip_prefix(canonical(workspace.target_dir())).ok()?;
    let rest = Utf8PathBuf::from_iter(within.components().skip(1));
    let parent = rest.parent()?;
    (parent == "" || parent == "examples").then_some(rest)
}

/// Runs a prepared command in the current directory.
pub fn run(mut command: Command, scratch: &Utf8Path) -> Result<Ended> {
    let directory = tempfile::tempdir_in(scratch)?.keep();
    command.env("LLVM_PROFILE_FILE", directory.join(PROFILE_NAME));
    let [is_interrupted, is_over] = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, is_over.clone())?;
        flag::register(signal, is_interrupted.clone())?;
    }
    let status = wait(process::spawn(&mut command)?, &is_interrupted)?;
    let is_interrupted = is_interrupted.load(Ordering::SeqCst);
    if is_interrupted {
        watchdog::end_children();
    }
    // Ctrl-C has told it that we are gone, and it would end what we start next.
    watchdog::dismiss();
    is_over.store(true, Ordering::SeqCst);
    let profiles = fs_err::read_dir(directory)?.map(|entry| Ok(entry?.path()));
    let failure = (!status.success() && !is_interrupted && !was_stopped(status)).then_some(status);
    Ok(Ended { profiles: profiles.collect::<Result<_>>()?, failure })
}

/// Whether the command alone was told to stop, as with `kill`. A shell passes that on as the code
/// 128 plus the signal.
fn was_stopped(status: ExitStatus) -> bool {
    let signal = ending_signal(status).or(status.code().and_then(|code| code.checked_sub(128)));
    matches!(signal, Some(SIGINT | SIGTERM))
}

/// Ctrl-C reaches the child too. A signal to us alone does not, and a child may ignore it.
fn wait(mut child: Child, is_interrupted: &AtomicBool) -> Result<ExitStatus> {
    let mut since = None;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        if is_interrupted.load(Ordering::SeqCst)
            && since.get_or_insert_with(Instant::now).elapsed() > GRACE
        {
            watchdog::end_children();
        }
        std::thread::sleep(INTERVAL);
    }
}
