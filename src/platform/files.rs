//! What only some systems can tell of a file, and what it takes to put a new file in the place of an old one.

#![expect(clippy::disallowed_types, reason = "these files have no path for fs-err to name")]

use std::fs::{File, Metadata};
use std::io;
use std::path::Path;

/// Makes a write past `ulimit -f` fail with an error, where SIGXFSZ would end us without a word.
/// Unlike ignoring the signal, a handler is not passed on to the programs that we start.
pub fn survive_size_limit() -> io::Result<()> {
    #[cfg(unix)]
    signal_hook::flag::register(signal_hook::consts::SIGXFSZ, std::sync::Arc::default())?;
    Ok(())
}

/// Whether the entries of `directory`, which has no links in its path, stand for files that a
/// process has open. `/dev/stdout` leads to such an entry.
pub fn holds_descriptors(directory: &Path) -> bool {
    directory == Path::new("/dev/fd") || directory.starts_with("/proc") && directory.ends_with("fd")
}

#[cfg(unix)]
pub fn is_named_pipe(path: &Path) -> bool {
    use std::os::unix::fs::FileTypeExt;
    path.symlink_metadata().is_ok_and(|file| file.file_type().is_fifo())
}

/// The recorder reports those of Windows as sockets.
#[cfg(not(unix))]
pub fn is_named_pipe(_path: &Path) -> bool {
    false
}

/// The permissions that new files do not get, as text. It is empty where only a change to it would tell.
/// <https://man7.org/linux/man-pages/man2/umask.2.html#NOTES>
pub fn umask() -> String {
    status_lines("Umask:")
}

/// What Linux says of this process in the lines that begin with `start`. It is empty on other systems.
/// <https://man7.org/linux/man-pages/man5/proc_pid_status.5.html>
pub(super) fn status_lines(start: &str) -> String {
    let status = fs_err::read_to_string("/proc/self/status").unwrap_or_default();
    status.lines().filter(|line| line.starts_with(start)).collect()
}

/// Gives `file` the owner and the group of `model`, as far as we may.
#[cfg(unix)]
pub fn copy_owner(model: &Metadata, file: &File) {
    use std::os::unix::fs::{MetadataExt, fchown};
    // Only root may give a file away, but any member of a group may choose that group.
    let _ = fchown(file, None, Some(model.gid()));
    let _ = fchown(file, Some(model.uid()), None);
}

#[cfg(not(unix))]
pub fn copy_owner(_model: &Metadata, _file: &File) {}

pub use unnamed::{create_unnamed, give_name};

/// See `O_TMPFILE` in <https://man7.org/linux/man-pages/man2/open.2.html>.
#[cfg(target_os = "linux")]
mod unnamed {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::path::Path;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    /// A file with the umask's mode, which vanishes with us unless it is given a name. `None` if
    /// there can be no such file in `directory`.
    pub fn create_unnamed(directory: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(directory, flags, Mode::from(0o666)).ok()?);
        Path::new(&entry_of(&file)).exists().then_some(file)
    }

    pub fn give_name(file: &File, path: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, entry_of(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
    }

    fn entry_of(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use std::fs::File;
    use std::io;
    use std::path::Path;

    pub fn create_unnamed(_directory: &Path) -> Option<File> {
        None
    }

    pub fn give_name(_file: &File, _path: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
