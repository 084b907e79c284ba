//! Ending a child together with all that it has started.

use std::process::{Child, Command};

/// Makes the command the leader of a process group, where there are those.
pub fn lead(command: &mut Command) -> &mut Command {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    command
}

/// Kills the group of `leader`. It must not have been waited for, or its id could be another's by now.
#[cfg(unix)]
pub fn kill(leader: &Child) {
    use rustix::process::{Pid, Signal, kill_process_group};
    // It fails only if nothing is left to kill.
    let _ = kill_process_group(Pid::from_child(leader), Signal::KILL);
}

/// Only a driver leads a group, and none runs on Windows.
#[cfg(not(unix))]
pub fn kill(_leader: &Child) {}
