//! Sorts paths by where they lie, which decides whether a test depends on them. docs/promise.md prints
//! these lists.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf, is_separator};

use serde::{Deserialize, Serialize};

use crate::toolchain::file_state::CheckoutDirs;

/// Paths that describe the process itself, or tell how many processors it may use.
const PROCESS_PATHS: [&str; 9] = [
    "/dev/fd",
    "/dev/pts",
    "/dev/stderr",
    "/dev/stdin",
    "/dev/stdout",
    "/dev/tty",
    "/proc/mounts",
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
];

/// Prefixes of the names of the files that every program loads.
const C_RUNTIME: [&str; 9] = [
    "ld-linux",
    "ld.so.",
    "libc.so",
    "libdl.so",
    "libgcc_s.so",
    "libm.so",
    "libpthread.so",
    "librt.so",
    "libstd-",
];

/// Prefixes of the names of the folders in which glibc's loader looks for libraries that suit the
/// processor. See "Hardware capabilities" in <https://man7.org/linux/man-pages/man8/ld.so.8.html>.
const LOADERS_FOLDERS: [&str; 9] = [
    "glibc-hwcaps",
    "x86-64-v",
    "tls",
    "x86_64",
    "haswell",
    "xeon_phi",
    "avx512_1",
    "aarch64",
    "atomics",
];

/// The folders that the observer has to tell apart.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Bounds {
    /// Where the shim announces each attempt.
    pub socket: PathBuf,
    /// The folder that has a directory for each attempt.
    pub attempts: PathBuf,
    /// The root of the workspace.
    pub root: PathBuf,
    /// The repository, and any member outside it.
    pub homes: Vec<PathBuf>,
    /// Cargo's target directory, in which nothing is the user's source.
    pub target_dir: PathBuf,
    /// The folders of cargo and of the toolchain. We compare their versions instead of their files.
    pub tools: Vec<PathBuf>,
    /// The directories that nextest has the loader search for shared libraries.
    pub library_paths: Vec<PathBuf>,
    /// The file names of the workspace's shared libraries.
    pub own_libraries: BTreeSet<String>,
    /// The system's temporary folders. The first is the one that tests are told of.
    #[serde(skip)]
    pub temporary: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// In the repository.
    Source,
    /// A temporary folder, or the target directory. What a test makes there does not count.
    Scratch,
    Elsewhere,
    /// Nothing there counts.
    Ignored,
}

impl Bounds {
    pub fn checkout(&self) -> CheckoutDirs<'_> {
        CheckoutDirs { root: &self.root, target_dir: &self.target_dir }
    }

    pub fn is_home(&self, path: &Path) -> bool {
        self.homes.iter().any(|home| is_under(path, home))
    }

    /// `path` must not lead through a symbolic link.
    pub fn place(&self, path: &Path) -> Place {
        let kinds = [
            (&self.temporary[..], Place::Scratch),
            (&self.tools[..], Place::Ignored),
            (&self.homes[..], Place::Source),
            (std::slice::from_ref(&self.target_dir), Place::Scratch),
        ];
        let folders = kinds
            .into_iter()
            .flat_map(|(folders, place)| folders.iter().map(move |folder| (folder, place)));
        // The innermost folder decides, as a repository can be in /tmp, and cargo's home in a repository.
        let enclosing = folders.filter(|(folder, _)| is_under(path, folder));
        match enclosing.max_by_key(|(folder, _)| folder.as_os_str().len()) {
            Some((_, place)) if self.is_home(path) => place,
            _ if is_used_by_runtime(path) => Place::Ignored,
            Some((_, place)) => place,
            None => Place::Elsewhere,
        }
    }

    /// Returns `path` relative to the system's temporary folder that contains it. Returns `None` for a
    /// path in a checkout or in the target directory, even if that lies in a temporary folder.
    pub fn within_temporary<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let is_scratch = self.place(path) == Place::Scratch && !is_under(path, &self.target_dir);
        if !is_scratch {
            return None;
        }
        self.temporary.iter().find_map(|folder| path.strip_prefix(folder).ok())
    }

    /// Whether `path` is one of the folders that we know, or an ancestor of one. Every machine has such a
    /// folder, though under another name.
    pub fn is_or_contains_known_folder(&self, path: &Path) -> bool {
        let known_folders = self.homes.iter().chain(&self.temporary).chain(&self.tools);
        known_folders.chain([&self.attempts]).any(|folder| folder.starts_with(path))
    }

    /// Whether `path` is a place where the loader has looked for a library in vain. Every program tries
    /// about a hundred of those as it starts. A library that is found counts like any other file.
    pub fn is_loaders_guess(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_library = name.contains(".so") && !self.own_libraries.contains(&*name);
        let is_folder = LOADERS_FOLDERS.iter().any(|start| name.starts_with(start))
            || self.library_paths.iter().any(|directory| directory == path);
        (is_library || is_folder)
            && self.library_paths.iter().any(|directory| is_under(path, directory))
            && !path.exists()
    }
}

pub fn describes_process(path: &Path) -> bool {
    PROCESS_PATHS.iter().any(|folder| is_under(path, Path::new(folder)))
}

pub fn is_c_runtime(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    C_RUNTIME.iter().any(|start| name.starts_with(start.as_bytes()))
}

/// Whether every test uses this path before its own code runs. For example, libtest looks up its
/// terminal in terminfo.
fn is_used_by_runtime(path: &Path) -> bool {
    let in_proc = path.as_os_str().as_encoded_bytes().strip_prefix(b"/proc/");
    in_proc.is_some_and(|rest| rest.first().is_some_and(u8::is_ascii_digit))
        || describes_process(path)
        || is_c_runtime(path)
        || path.iter().any(|part| part == "terminfo" || part == ".terminfo")
}

/// Faster than [`Path::starts_with`], and the same for a `directory` in its usual spelling.
pub fn is_under(path: &Path, directory: &Path) -> bool {
    let rest =
        path.as_os_str().as_encoded_bytes().strip_prefix(directory.as_os_str().as_encoded_bytes());
    rest.is_some_and(|rest| rest.first().is_none_or(|&next| is_separator(next.into())))
}
