//! Starting programs, with errors that name them.

use std::ffi::OsString;
use std::io::{self, Read, Seek};
use std::process::{Child, Command, Output, Stdio};

use camino::Utf8PathBuf;

use crate::error::{Error, Exit, Result};
use crate::events::{self, Event};
use crate::platform;

/// The cargo that started us, so that `cargo +nightly covrel` stays on nightly.
pub fn cargo() -> Command {
    Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

/// The cargo for a user's command with these arguments. Only rustup's `cargo` on `PATH` understands
/// `+nightly`: <https://rust-lang.github.io/rustup/overrides.html#toolchain-override-shorthand>
pub fn cargo_for(arguments: &[String]) -> Command {
    let names_toolchain = arguments.first().is_some_and(|word| word.starts_with('+'));
    if names_toolchain { Command::new("cargo") } else { cargo() }
}

pub fn own_stderr() -> Stdio {
    io::stderr().into()
}

pub fn own_executable() -> Result<Utf8PathBuf> {
    Utf8PathBuf::try_from(std::env::current_exe()?).map_err(Error::unfinished)
}

/// A command from a program followed by its arguments.
pub fn command(words: impl IntoIterator<Item = impl Into<OsString>>) -> Result<Command> {
    let mut words = words.into_iter().map(Into::into);
    let mut command =
        Command::new(words.next().ok_or_else(|| Error::usage("no program was given"))?);
    command.args(words);
    Ok(command)
}

/// Runs a command to its end, whatever its status. Streams that it has not set are captured.
pub fn output(command: &mut Command) -> Result<Output> {
    watched(command).output().map_err(|error| not_started(command, &error))
}

pub fn spawn(command: &mut Command) -> Result<Child> {
    watched(command).spawn().map_err(|error| not_started(command, &error))
}

/// Where the stdout of a [`relayed`] command goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Stdout {
    /// It is data, which the caller reads.
    Captured,
    /// It is progress, like the stderr.
    Relayed,
}

/// Runs a tool such as cargo, and passes its progress and errors on to the user. Under `--quiet`, they
/// are held back unless the command fails.
pub fn relayed(command: &mut Command, stdout: Stdout) -> Result<Output> {
    // Unlike a pipe, a file does not make us wait for a daemon that the command starts.
    let mut held_back =
        if events::child_output().is_quiet { Some(tempfile::tempfile()?) } else { None };
    let stream = || match &held_back {
        Some(file) => file.try_clone().map(Stdio::from),
        None => Ok(io::stderr().into()),
    };
    command.stderr(stream()?);
    if stdout == Stdout::Relayed {
        command.stdout(stream()?);
    }
    let output = output(colored(command))?;
    if let Some(file) = &mut held_back
        && !output.status.success()
    {
        let mut printed = Vec::new();
        file.rewind()?;
        file.read_to_end(&mut printed)?;
        events::emit(Event::ChildFailed(&printed));
    }
    Ok(output)
}

/// Passes our choice of colour on to cargo, or to a tool that reads cargo's variable.
pub fn colored(command: &mut Command) -> &mut Command {
    let choice = if events::child_output().has_color { "always" } else { "never" };
    command.env("CARGO_TERM_COLOR", choice)
}

/// Logs the command, and has the watchdog end it if we are killed.
pub(super) fn watched(command: &mut Command) -> &mut Command {
    events::emit(Event::Spawning(command));
    platform::watchdog::watch(command);
    command
}

/// Returns a command's stdout. If it fails, the error has its stderr and the code `exit`.
pub fn stdout(command: &mut Command, what: &str, exit: Exit) -> Result<Vec<u8>> {
    checked(output(command.stdin(Stdio::null()))?, what, exit)
}

/// As [`stdout`], for a command that has ended.
pub fn checked(output: Output, what: &str, exit: Exit) -> Result<Vec<u8>> {
    if output.status.success() {
        return Ok(output.stdout);
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    Err(Error::new(exit, format!("{what} failed ({}):\n{}", output.status, stderr.trim_end())))
}

/// See [`platform::replace_process`].
pub fn replace_with(mut command: Command) -> Result<Exit> {
    let error = platform::replace_process(&mut command);
    Err(not_started(&command, &error))
}

pub(super) fn not_started(command: &Command, error: &io::Error) -> Error {
    Error::unfinished(format!("cannot start `{}`: {error}", command.get_program().display()))
        .hint("check that it is installed and on PATH")
}
