//! Finding the file that a stopped thread names, as the kernel will.
//! <https://man7.org/linux/man-pages/man7/path_resolution.7.html>

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};

use super::calls::Operand;
use super::kernel::{Stop, peek};

/// The kernel's `MAXSYMLINKS`.
const MOST_LINKS: usize = 40;

/// Fails on a system where the functions here cannot work.
pub fn check_access() -> io::Result<()> {
    let process = std::process::id();
    fs_err::read_link(format!("/proc/{process}/cwd"))?;
    let sample = [0_u8];
    peek(process, sample.as_ptr() as u64, &mut [0])
        .map_err(|error| io::Error::other(format!("it refuses `process_vm_readv`: {error}")))?;
    Ok(())
}

/// A file as a system call names it.
pub struct Named {
    pub thread: u32,
    /// Where a relative path starts, or `AT_FDCWD`.
    pub descriptor: i32,
    /// Empty for the descriptor's file.
    pub path: PathBuf,
}

impl Named {
    pub fn read(stop: &Stop, operand: Operand) -> io::Result<Self> {
        let arguments = stop.data.args;
        let (descriptor, address) = match operand {
            Operand::Path(path) => (libc::AT_FDCWD, arguments[path]),
            Operand::At(directory) => (arguments[directory] as i32, arguments[directory + 1]),
            Operand::Descriptor(file) => (arguments[file] as i32, 0),
        };
        let path = if address == 0 { PathBuf::new() } else { read_path(stop.pid, address)? };
        Ok(Self { thread: stop.pid, descriptor, path })
    }

    /// Returns the absolute path with its links resolved. A link in the last name is resolved only if
    /// `follows`, and that name need not exist. `known` is a folder without links, which saves lookups.
    pub fn resolve(&self, follows: bool, known: &Path) -> io::Result<PathBuf> {
        let is_empty = self.path.as_os_str().is_empty();
        if is_empty && self.descriptor == libc::AT_FDCWD {
            return Err(io::Error::from_raw_os_error(libc::ENOENT));
        }
        // `components` drops these endings, with which the last name is a directory on the way.
        let bytes = self.path.as_os_str().as_encoded_bytes();
        let follows = follows || is_empty || bytes.ends_with(b"/") || bytes.ends_with(b"/.");

        let mut walk = Walk { thread: self.thread, position: PathBuf::new(), links: 0 };
        let mut rest = self.path.as_path();
        if let Ok(within) = rest.strip_prefix(known) {
            walk.position = known.to_owned();
            rest = within;
        } else if rest.is_relative() {
            walk.position = self.start()?;
        }
        walk.along(rest, follows)?;
        Ok(walk.position)
    }

    fn start(&self) -> io::Result<PathBuf> {
        if self.descriptor == libc::AT_FDCWD {
            return Path::new(&format!("/proc/{}/cwd", self.thread)).read_link();
        }
        let descriptors = descriptors_of(self.thread);
        Ok(descriptors.join(descriptors.join(self.descriptor.to_string()).read_link()?))
    }
}

/// A pipe or a socket has no path, and so resolves to a name in this folder, such as `pipe:[7]`.
pub fn descriptors_of(thread: u32) -> PathBuf {
    format!("/proc/{thread}/fd").into()
}

struct Walk {
    thread: u32,
    position: PathBuf,
    links: usize,
}

impl Walk {
    fn along(&mut self, path: &Path, follows: bool) -> io::Result<()> {
        let mut components = path.components().peekable();
        while let Some(component) = components.next() {
            let is_last = components.peek().is_none();
            match component {
                Component::CurDir => {}
                Component::ParentDir => {
                    self.position.pop();
                }
                _ => self.position.push(component),
            }
            if matches!(component, Component::Normal(_)) && (follows || !is_last) {
                self.follow(is_last)?;
            }
        }
        Ok(())
    }

    /// Goes on to where the position leads, if it is a link.
    fn follow(&mut self, may_be_missing: bool) -> io::Result<()> {
        // Read by us, these links would lead to our own process. `/dev/stderr` and `/dev/fd` go through the first.
        if ["/proc/self", "/proc/thread-self"].iter().any(|link| self.position.as_os_str() == *link)
        {
            self.position.set_file_name(self.thread.to_string());
            return Ok(());
        }
        match self.position.read_link() {
            Ok(_) if self.links == MOST_LINKS => Err(io::Error::from_raw_os_error(libc::ELOOP)),
            Ok(target) => {
                self.links += 1;
                self.position.pop();
                self.along(&target, true)
            }
            Err(error) => match error.raw_os_error() {
                // The file is not a link.
                Some(libc::EINVAL) => Ok(()),
                Some(libc::ENOENT) if may_be_missing => Ok(()),
                _ => Err(error),
            },
        }
    }
}

fn read_path(thread: u32, address: u64) -> io::Result<PathBuf> {
    // Most paths are short, and copying costs time.
    for most in [256, libc::PATH_MAX as usize] {
        let mut bytes = vec![0; most];
        let len = peek(thread, address, &mut bytes)?;
        if let Some(end) = memchr::memchr(0, &bytes[..len]) {
            bytes.truncate(end);
            return Ok(OsString::from_vec(bytes).into());
        }
    }
    Err(io::Error::from_raw_os_error(libc::ENAMETOOLONG))
}
