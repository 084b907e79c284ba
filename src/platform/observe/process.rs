//! What /proc tells of a stopped thread.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

/// A path that a stopped `thread` has given, from the `directory` with this descriptor.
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

/// A number from a thread's `status` in /proc.
pub fn status_field(thread: u32, name: &str) -> Option<i32> {
    let status = fs_err::read(format!("/proc/{thread}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok())
}
