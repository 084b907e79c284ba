//! Processes, sockets and files on Unix.

use std::fs::Metadata;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
pub use std::os::unix::net::UnixStream as Socket;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, test_kill_process};

use super::FileStamp;

/// Becomes the command, so that signals and the exit status pass through untouched. Returns only if
/// it cannot start.
pub fn replace_process(command: &mut Command) -> io::Error {
    command.exec()
}

/// Names the kernel, and says whether we run under a filter such as a container's.
pub fn system_version() -> String {
    let filters = super::files::status_lines("Seccomp");
    format!("{:?} {filters}", rustix::system::uname().release())
}

pub fn ending_signal(status: std::process::ExitStatus) -> Option<i32> {
    std::os::unix::process::ExitStatusExt::signal(&status)
}

/// `None` if the system cannot say.
pub fn has_ended(process: i32) -> Option<bool> {
    let process = Pid::from_raw(process)?;
    Some(test_kill_process(process) == Err(rustix::io::Errno::SRCH))
}

/// Returns our end of a new pair of sockets, and the other end as a child's stdin.
pub fn socket_pair() -> io::Result<(Socket, Stdio)> {
    let (ours, theirs) = Socket::pair()?;
    Ok((ours, OwnedFd::from(theirs).into()))
}

pub fn file_stamp(file: &Metadata) -> Option<FileStamp> {
    let seconds = file.ctime().try_into().ok()?;
    let nanoseconds = file.ctime_nsec().try_into().ok()?;
    let changed = Duration::new(seconds, nanoseconds);
    Some(FileStamp { identity: (file.dev(), file.ino()), bytes: file.len(), changed })
}

/// Gives a program a second name, unless that is taken.
pub fn link_program(program: &std::path::Path, link: &std::path::Path) -> io::Result<()> {
    std::os::unix::fs::symlink(program, link)
}

/// Makes a program that does nothing, and succeeds.
pub fn write_idle_program(path: &std::path::Path) -> io::Result<()> {
    fs_err::write(path, "#!/bin/sh\n")?;
    fs_err::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))
}

/// The owner's permission bits. The others depend on the umask of whoever made the checkout.
pub fn owner_mode(file: &Metadata) -> u32 {
    file.mode() & 0o700
}

pub fn mode(file: &Metadata) -> u32 {
    file.mode()
}

pub fn can_be_written(file: &Metadata) -> bool {
    !file.is_dir() && file.mode() & 0o200 != 0
}

/// Opens a file so that a read fails instead of blocking, as it would on a pipe.
pub fn open_without_waiting(path: &std::path::Path) -> io::Result<fs_err::File> {
    use fs_err::os::unix::fs::OpenOptionsExt;
    let flags = rustix::fs::OFlags::NONBLOCK.bits().cast_signed();
    fs_err::OpenOptions::new().read(true).custom_flags(flags).open(path)
}
