//! The observer: a process around nextest that notes what each attempt at a test depends on.

mod bounds;
mod bypasses;
mod files;
mod links;
mod names;
mod notes;
mod seen;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use bounds::Bounds;
pub use bypasses::bypass_by;
use notes::Notes;
pub use notes::{SEEN, TERMINAL};
pub use seen::{Before, FileUse, Seen};

use super::process;
use crate::error::{Error, Exit, Result};
use crate::platform;

/// The first argument that tells `main` to act as the observer.
pub const ROLE: &str = "__observer";

/// A path for the observer's socket, in a directory that the observer removes. `None` if tests cannot
/// be watched here. The path of a socket must be short, so it cannot be in the workspace.
pub fn socket() -> Option<PathBuf> {
    if !platform::CAN_OBSERVE {
        return None;
    }
    let directory = tempfile::tempdir().ok()?;
    Some(directory.keep().join("covrel"))
}

/// Wraps nextest's command in one that starts the observer.
pub fn around(nextest: &Command, bounds: &Bounds) -> Result<Command> {
    let mut command = Command::new(process::own_executable()?);
    command.arg(ROLE).arg(serde_json::to_string(bounds).map_err(Error::unfinished)?);
    command.arg(nextest.get_program()).args(nextest.get_args());
    command.envs(nextest.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Ok(command)
}

/// The arguments are the [`Bounds`], and nextest's command.
pub fn main(args: &[OsString]) -> Result<Exit> {
    let bounds = args.first().and_then(|json| serde_json::from_str(json.to_str()?).ok());
    let mut bounds: Bounds =
        bounds.ok_or_else(|| Error::usage("the observer is not for direct use"))?;
    let usual = std::env::temp_dir();
    let temporary = [&usual, Path::new("/tmp"), Path::new("/var/tmp"), Path::new("/dev/shm")];
    bounds.temporary =
        temporary.iter().filter_map(|folder| dunce::canonicalize(folder).ok()).collect();

    let mut nextest = process::command(&args[1..])?;
    let code = platform::observe(&bounds.socket, &mut nextest, |name| Notes::new(&bounds, name));
    let _ = fs_err::remove_dir_all(bounds.socket.with_file_name(""));
    std::process::exit(code?)
}
