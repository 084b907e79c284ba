//! Where a path is, as far as that decides whether it counts. docs/promise.md prints these lists.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf, is_separator};

use serde::{Deserialize, Serialize};

use crate::toolchain::file_state::Checkout;

/// What is the process's own, or tells how many processors it may use.
const OF_THE_PROCESS: [&str; 9] = [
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

/// How the names start of the files that every program loads.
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

/// How the names start of the folders in which glibc's loader looks for libraries that suit the processor.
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

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Bounds {
    pub socket: PathBuf,
    pub attempts: PathBuf,
    /// The workspace's.
    pub root: PathBuf,
    /// The repository, and any member outside it.
    pub homes: Vec<PathBuf>,
    /// Cargo's, where nothing is the user's source.
    pub target_dir: PathBuf,
    /// Those of cargo and of the toolchain. Versions stand for what is in them.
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
    pub fn checkout(&self) -> Checkout<'_> {
        Checkout { root: &self.root, target_dir: &self.target_dir }
    }

    pub fn is_home(&self, path: &Path) -> bool {
        self.homes.iter().any(|home| is_under(path, home))
    }

    /// `path` must lead through no link.
    pub fn place(&self, path: &Path) -> Place {
        let kinds = [
            (&self.temporary[..], Place::Scratch),
            (&self.tools[..], Place::Ignored),
            (&self.homes[..], Place::Source),
            (std::slice::from_ref(&self.target_dir), Place::Scratch),
        ];
        let folders = kinds
            .into_iter()
            .flat_map(|(all, place)| all.iter().map(move |folder| (folder, place)));
        // The innermost decides, as a repository can be in /tmp, and cargo's home in a repository.
        let around = folders.filter(|(folder, _)| is_under(path, folder));
        match around.max_by_key(|(folder, _)| folder.as_os_str().len()) {
            Some((_, place)) if self.is_home(path) => place,
            _ if is_the_runtimes(path) => Place::Ignored,
            Some((_, place)) => place,
            None => Place::Elsewhere,
        }
    }

    /// The rest of a path that is in one of the system's temporary folders, and in no checkout there.
    pub fn within_temporary<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let is_scratch = self.place(path) == Place::Scratch && !is_under(path, &self.target_dir);
        let mut folders = self.temporary.iter().filter(|_| is_scratch);
        folders.find_map(|folder| path.strip_prefix(folder).ok())
    }

    /// Whether it is a folder that is there on every machine, though under another name.
    pub fn is_on_the_way(&self, path: &Path) -> bool {
        let ends = self.homes.iter().chain(&self.temporary).chain(&self.tools);
        ends.chain([&self.attempts]).any(|end| end.starts_with(path))
    }

    /// Every program starts with a hundred of these. A library that is found counts as any file does.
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

pub fn is_the_processes_own(path: &Path) -> bool {
    OF_THE_PROCESS.iter().any(|folder| is_under(path, Path::new(folder)))
}

pub fn is_c_runtime(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    C_RUNTIME.iter().any(|start| name.starts_with(start.as_bytes()))
}

/// Whether every test uses it before its own code runs. libtest looks its terminal up.
fn is_the_runtimes(path: &Path) -> bool {
    let in_proc = path.as_os_str().as_encoded_bytes().strip_prefix(b"/proc/");
    in_proc.is_some_and(|rest| rest.first().is_some_and(u8::is_ascii_digit))
        || is_the_processes_own(path)
        || is_c_runtime(path)
        || path.iter().any(|part| part == "terminfo" || part == ".terminfo")
}

/// Faster than [`Path::starts_with`], and the same for a `directory` in its usual spelling.
pub fn is_under(path: &Path, directory: &Path) -> bool {
    let rest =
        path.as_os_str().as_encoded_bytes().strip_prefix(directory.as_os_str().as_encoded_bytes());
    rest.is_some_and(|rest| rest.first().is_none_or(|&next| is_separator(next.into())))
}
