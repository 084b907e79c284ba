//! What /proc tells of a stopped thread.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

/// Makes absolute a path that a stopped `thread` has given relative to the descriptor `directory`.
pub fn absolute(thread: u32, directory: i32, path: Vec<u8>) -> io::Result<PathBuf> {
    let path = PathBuf::from(OsString::from_vec(path));
    if path.is_absolute() {
        return Ok(path);
    }
    let link = match directory {
        libc::AT_FDCWD => format!("/proc/{thread}/cwd"),
        descriptor => format!("/proc/{thread}/fd/{descriptor}"),
    };
    let start = Path::new(&link).read_link()?;
    // A pipe or a socket has no path.
    if !start.is_absolute() {
        return Err(io::Error::from_raw_os_error(libc::ENOENT));
    }
    Ok(start.join(path).components().collect())
}

/// A number from a thread's `status`.
pub fn status_field(thread: u32, name: &str) -> Option<i32> {
    field(&format!("/proc/{thread}/status"), name)?.parse().ok()
}

/// `SigCgt` has a bit for each signal that the process catches.
/// <https://man7.org/linux/man-pages/man5/proc_pid_status.5.html>
pub fn has_handler(thread: u32, signal: i32) -> bool {
    let caught = field(&format!("/proc/{thread}/status"), "SigCgt:");
    let caught = caught.and_then(|bits| u64::from_str_radix(&bits, 16).ok());
    caught.is_some_and(|bits| (bits >> (signal - 1)) & 1 == 1)
}

pub fn is_blocking(thread: u32, descriptor: i32) -> bool {
    let flags = field(&format!("/proc/{thread}/fdinfo/{descriptor}"), "flags:");
    let flags = flags.and_then(|bits| i32::from_str_radix(&bits, 8).ok());
    flags.is_none_or(|bits| bits & libc::O_NONBLOCK == 0)
}

fn field(file: &str, name: &str) -> Option<String> {
    let bytes = fs_err::read(file).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    text.lines().find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()))
}
