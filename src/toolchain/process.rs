//! Starting programs, with errors that name them.

use std::ffi::OsString;
use std::io;
use std::process::{Child, Command, Output, Stdio};

use camino::Utf8PathBuf;

use crate::error::{Error, Exit, Result};

/// The cargo that started us, so that `cargo +nightly covrel` stays on nightly.
pub fn cargo() -> Command {
    Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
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

fn watched(command: &mut Command) -> &mut Command {
    #[cfg(target_os = "linux")]
    super::watchdog::watch(command);
    command
}

/// Returns a command's stdout. If it fails, the error has its stderr and the code `exit`.
pub fn stdout(command: &mut Command, what: &str, exit: Exit) -> Result<Vec<u8>> {
    let output = output(command.stdin(Stdio::null()))?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    Err(Error::new(exit, format!("{what} failed ({}):\n{}", output.status, stderr.trim_end())))
}

/// Becomes the command, so that signals and the exit status pass through untouched. `finished`
/// is called only on platforms where this process must wait instead.
pub fn replace_with(mut command: Command, finished: impl FnOnce()) -> Result<Exit> {
    #[cfg(unix)]
    {
        drop(finished);
        let error = std::os::unix::process::CommandExt::exec(&mut command);
        Err(not_started(&command, &error))
    }
    #[cfg(not(unix))]
    {
        let status = command.status().map_err(|error| not_started(&command, &error))?;
        finished();
        std::process::exit(status.code().unwrap_or(1))
    }
}

fn not_started(command: &Command, error: &io::Error) -> Error {
    Error::unfinished(format!("cannot start `{}`: {error}", command.get_program().display()))
        .hint("check that it is installed and on PATH")
}
