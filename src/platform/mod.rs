//! All that differs between operating systems. No other module has a `cfg` for one.

mod call;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub mod confine;
pub mod files;
pub mod group;
pub mod imports;
mod journal;
mod linker_line;
#[cfg_attr(
    all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")),
    path = "observe/mod.rs"
)]
#[cfg_attr(
    not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))),
    path = "polling/mod.rs"
)]
mod observe;
#[cfg(unix)]
mod processes;
pub mod shim;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;
#[cfg(unix)]
mod terminal;
#[cfg_attr(unix, path = "watchdog.rs")]
#[cfg_attr(windows, path = "job.rs")]
pub mod watchdog;

use std::path::{Path, PathBuf};

pub use call::{Address, Call, CallSink, Interest, Source, Use};
pub use linker_line::LinkerLine;
pub use observe::{LINGER_ROLE, linger, observe, observe_one};
pub use system::{
    Socket, can_be_written, ending_signal, file_stamp, has_ended, link_program, mode,
    open_without_waiting, owner_mode, replace_process, socket_pair, system_version,
    write_idle_program,
};
pub use terminal::SingleKeys;

/// An operating system. Each has its own linker, format of object files and recorder.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum System {
    Linux,
    MacOs,
    Windows,
    Other,
}

/// The system that we run on.
pub const SYSTEM: System = if cfg!(target_os = "linux") {
    System::Linux
} else if cfg!(target_os = "macos") {
    System::MacOs
} else if cfg!(windows) {
    System::Windows
} else {
    System::Other
};

/// Whether counters can live in the profile itself, which keeps them exact through aborts, kills
/// and forks. Elsewhere a program writes its profile as it exits.
pub const HAS_CONTINUOUS_PROFILES: bool = cfg!(target_os = "linux");
/// Whether [`observe`] works.
pub const CAN_OBSERVE: bool = cfg!(any(
    all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")),
    all(target_os = "macos", target_arch = "aarch64"),
    all(windows, target_arch = "x86_64"),
));
/// Whether programs can tell of their panics, and build scripts of what they read.
pub const HAS_ALL_PROBES: bool = cfg!(target_os = "linux");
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

/// The metadata of a file that every write changes.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct FileStamp {
    /// Device and inode.
    pub identity: (u64, u64),
    pub bytes: u64,
    /// The `ctime`, since the Unix epoch. Unlike the date of modification, no program can set it.
    /// <https://man7.org/linux/man-pages/man7/inode.7.html>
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
pub fn file_version(path: &Path) -> Option<FileVersion> {
    let file = path.metadata().ok()?;
    Some(FileVersion {
        stamp: file_stamp(&file),
        modified: file.modified().ok(),
        bytes: file.len(),
    })
}

/// Whether we can stand in for the linker and compare the code that it gets. `host` is the compiler's.
pub fn can_compare_code(host: &str) -> bool {
    SYSTEM == System::Linux || (CAN_OBSERVE && knows_linker_for(host))
}

/// Outside Linux we know the linker for one target only.
pub fn knows_linker_for(target: &str) -> bool {
    match SYSTEM {
        System::Linux => true,
        System::MacOs => target == "aarch64-apple-darwin",
        System::Windows => target == "x86_64-pc-windows-msvc",
        System::Other => false,
    }
}

/// Adds `.exe` on Windows to the path of a program, unless it has an extension already.
pub fn program_file(output: &Path) -> PathBuf {
    match output.extension() {
        None if cfg!(windows) => output.with_added_extension(std::env::consts::EXE_EXTENSION),
        _ => output.to_owned(),
    }
}

/// The reverse of [`program_file`].
pub fn program_stem(program: &Path) -> PathBuf {
    let has_ending = cfg!(windows) && program.extension().is_some_and(|end| end == "exe");
    if has_ending { program.with_extension("") } else { program.to_owned() }
}

/// Normalizes the name of an environment variable. Windows ignores its case.
pub fn variable_name(name: &str) -> String {
    if cfg!(windows) { name.to_ascii_uppercase() } else { name.to_owned() }
}

/// On systems where a file can go by several spellings, returns the one that is stored: in its letter case,
/// and on Windows with its long name and its real drive. `path` must not lead through a symbolic link.
pub fn stored_spelling(path: &Path) -> Option<PathBuf> {
    if SYSTEM == System::Linux || path.is_symlink() {
        return None;
    }
    dunce::canonicalize(path).ok()
}

/// Which of a confined program's refusals we learn of. What is refused is the same either way.
#[derive(Clone, Copy, PartialEq)]
pub enum Reporting {
    Complete,
    /// Refusals to write, create, rename or remove a file are not reported, which makes those calls much faster.
    Partial,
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

/// On Windows, keys arrive only once the user has pressed Enter.
#[cfg(not(unix))]
mod terminal {
    pub struct SingleKeys;

    impl SingleKeys {
        pub fn start() -> std::io::Result<Self> {
            Ok(Self)
        }
    }
}
