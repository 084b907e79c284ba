//! All that differs between operating systems. No other module has a `cfg` for one.

mod call;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub mod confine;
pub mod files;
pub mod group;
pub mod imports;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod observe;
pub mod shim;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(not(unix), path = "other.rs")]
mod system;
#[cfg(unix)]
mod terminal;
#[cfg(target_os = "linux")]
pub mod watchdog;

pub use call::{Address, Call, Interest, Source, Use, Witness};
pub use observe::{LINGER_ROLE, linger, observe, observe_one};
pub use system::{
    Socket, can_be_written, ending_signal, file_stamp, has_ended, mode, open_without_waiting,
    owner_mode, replace_process, socket_pair, symlink, system_version, write_idle_program,
};
pub use terminal::SingleKeys;

/// Whether counters can live in the profile itself, which keeps them exact through aborts, kills
/// and forks. Elsewhere a program writes its profile as it exits.
pub const HAS_CONTINUOUS_PROFILES: bool = cfg!(target_os = "linux");
/// Whether [`observe`] works.
pub const CAN_OBSERVE: bool =
    cfg!(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")));
/// Whether [`socket_pair`] works.
pub const HAS_SOCKET_PAIRS: bool = cfg!(unix);
/// The longest single argument that the system passes to a program, less some room to spare.
pub const LONGEST_ARGUMENT: usize = if cfg!(windows) { 32_000 } else { 131_000 };
/// The program that shows a file as a double click would.
pub const OPENER: &str = if cfg!(windows) {
    "explorer"
} else if cfg!(target_os = "macos") {
    "open"
} else {
    "xdg-open"
};

/// Names the directory in which programs keep what they remember of a user.
pub const STATE_DIRECTORY_VARIABLE: &str =
    if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_STATE_HOME" };

/// What the system knows of a file that no write can leave as it was.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct FileStamp {
    /// Device and inode.
    pub identity: (u64, u64),
    pub bytes: u64,
    /// Since 1970. Unlike the date of modification, no program can set this one.
    pub changed: std::time::Duration,
}

impl FileStamp {
    /// Whether any write after `time`, which is since 1970, is sure to change the stamp. A second write
    /// within one tick of the file system's clock leaves it as it is.
    pub fn is_settled_at(&self, time: std::time::Duration) -> bool {
        let keeps_fractions = self.changed.subsec_nanos() != 0;
        let tick = std::time::Duration::from_millis(if keeps_fractions { 50 } else { 2000 });
        self.changed + tick < time
    }
}

/// Tells a file from what was at its path before, without reading it.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct FileVersion {
    stamp: Option<FileStamp>,
    modified: Option<std::time::SystemTime>,
    bytes: u64,
}

/// `None` if there is no such file.
pub fn file_version(path: &std::path::Path) -> Option<FileVersion> {
    let file = path.metadata().ok()?;
    Some(FileVersion {
        stamp: file_stamp(&file),
        modified: file.modified().ok(),
        bytes: file.len(),
    })
}

/// Whether the linker gets ELF objects, whose code we can compare.
pub const HAS_ELF: bool = cfg!(target_os = "linux");

/// Which of a confined program's refusals we learn of. What is refused is the same either way.
#[derive(Clone, Copy, PartialEq)]
pub enum Reporting {
    Complete,
    /// Not those of writing, making, renaming and removing files, which then cost next to no time.
    Partial,
}

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
mod observe {
    use std::io;

    pub const LINGER_ROLE: &str = "__linger";

    pub fn observe<W: super::Witness>(
        _: &std::path::Path,
        _: &mut std::process::Command,
        _: impl Fn(&str) -> W,
    ) -> io::Result<i32> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn observe_one(
        command: &mut std::process::Command,
        _: super::Interest,
        _: impl FnMut(super::Call),
    ) -> io::Result<i32> {
        Ok(command.status()?.code().unwrap_or(1))
    }

    pub fn linger() -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
pub mod confine {
    use std::io;
    use std::path::Path;
    use std::process::{Child, Command};

    pub fn spawn(
        _: &mut Command,
        _: &Path,
        _: &Path,
        _: super::Reporting,
        _: impl FnMut(String) + Send + 'static,
    ) -> io::Result<io::Result<Child>> {
        Err(io::Error::other("that takes Linux on x86-64 or AArch64"))
    }
}

/// Here keys come with the end of their line.
#[cfg(not(unix))]
mod terminal {
    pub struct SingleKeys;

    impl SingleKeys {
        pub fn start() -> std::io::Result<Self> {
            Ok(Self)
        }
    }
}

/// There is no list of processes to read here, so our children outlive a kill.
#[cfg(not(target_os = "linux"))]
pub mod watchdog {
    pub const ROLE: &str = "__watchdog";

    pub fn watch(_: &mut std::process::Command) {}

    pub fn dismiss() {}

    pub fn end_children() {}

    pub fn main(_: &[std::ffi::OsString]) -> crate::error::Result<crate::error::Exit> {
        Err(crate::error::Error::usage("the watchdog runs on Linux only"))
    }
}
