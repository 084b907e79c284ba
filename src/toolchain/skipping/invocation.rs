//! One call of the compiler by cargo.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::model::digest;
use crate::platform::{self, FileVersion};
use crate::toolchain::inputs::{Inputs, SEEN_BY_COMPILER};
use crate::toolchain::{arguments, linker};

/// The starts of the variables that differ from one command or shell to the next.
const FLEETING_VARIABLES: [&str; 8] = [
    "CARGO_MAKEFLAGS=",
    "CARGO_TERM_",
    "COVREL_",
    "LLVM_PROFILE_FILE=",
    "OLDPWD=",
    "PWD=",
    "SHLVL=",
    "_=",
];

pub struct Invocation<'a> {
    pub words: &'a [OsString],
    /// The path after which rustc names all that it writes.
    pub output: PathBuf,
    /// Since 1970.
    started: Duration,
}

impl<'a> Invocation<'a> {
    pub fn new(words: &'a [OsString]) -> Option<Self> {
        let started = SystemTime::UNIX_EPOCH.elapsed().ok()?;
        Some(Self { words, output: arguments::output(words)?, started })
    }

    pub fn crate_name(&self) -> &str {
        arguments::after(self.words, "--crate-name").unwrap_or_default()
    }

    fn texts(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.words.iter().filter_map(|word| word.to_str())
    }

    /// The values of a flag, whether they are attached to it or follow it.
    fn values(&self, flag: &'a str) -> impl Iterator<Item = &'a str> + use<'a> {
        let following = self.texts().skip(1).chain([""]);
        self.texts().zip(following).filter_map(move |(word, next)| {
            match word.strip_prefix(flag)? {
                "" => Some(next),
                attached => Some(attached.trim_start_matches('=')),
            }
        })
    }

    pub fn is_test_binary(&self) -> bool {
        self.values("--crate-type").next().is_none()
    }

    /// The `.rlib`, if it makes one.
    pub fn library(&self) -> Option<PathBuf> {
        let name = format!("lib{}.rlib", self.output.file_name()?.to_str()?);
        let is_rlib = self.values("--crate-type").any(|kind| matches!(kind, "lib" | "rlib"));
        is_rlib.then(|| self.output.with_file_name(name))
    }

    /// The file of each dependency.
    pub fn externs(&self) -> impl Iterator<Item = &'a Path> + use<'a> {
        self.values("--extern").filter_map(|value| Some(Path::new(value.split_once('=')?.1)))
    }

    /// Whether each function that a program can run keeps a symbol of its own there. Optimization
    /// inlines and merges functions, and an unstable flag can do anything.
    pub fn keeps_functions_apart(&self) -> bool {
        let optimizes = |option: &str| match option.split_once('=').unwrap_or((option, "")) {
            ("opt-level" | "opt_level", level) => level != "0",
            ("lto", kind) => kind != "off",
            (name, _) => ["linker-plugin-lto", "llvm-args", "passes"].contains(&name),
        };
        !self.values("-C").chain(self.values("--codegen")).any(optimizes)
            && !self.texts().any(|word| word == "-O" || word.starts_with('@'))
            && self.values("-Z").next().is_none()
    }

    /// A digest of the flags, and of the native libraries and linker scripts that they point to.
    pub fn digest(&self) -> u64 {
        let is_for_terminal =
            |word: &&str| word.starts_with("--diagnostic-width") || word.starts_with("--json=");
        let flags: Vec<&str> = self.texts().filter(|word| !is_for_terminal(word)).collect();

        let searched = self.values("-L").filter(|value| !value.starts_with("dependency="));
        let folders = searched.map(|value| value.split_once('=').map_or(value, |(_, path)| path));
        let entries = folders.flat_map(fs_err::read_dir).flatten().flatten();
        let mut files: BTreeSet<PathBuf> = entries.map(|entry| entry.path()).collect();
        let for_linker = self.values("-C").filter(|option| option.starts_with("link-arg"));
        let parts = for_linker.flat_map(|option| option.split([',', '=', ' ']));
        files.extend(parts.map(|part| PathBuf::from(part.trim_start_matches("-T"))));
        let files = files.iter().filter(|path| path.is_file());
        let versions: Vec<_> = files.map(|path| (path, platform::file_version(path))).collect();
        digest(format!("{flags:?} {versions:?}"))
    }

    /// A digest of the variables. A macro can read any of them without telling anyone.
    pub fn environment() -> u64 {
        let all = std::env::vars_os();
        let all = all.map(|(name, value)| format!("{}={}", name.display(), value.display()));
        let lasting =
            all.filter(|one| !FLEETING_VARIABLES.iter().any(|start| one.starts_with(start)));
        lasting.map(digest).fold(0, u64::wrapping_add)
    }

    /// Once the compiler has ended: the files that it has read. `None` if one was written meanwhile.
    pub fn sources(&self) -> Option<Vec<(PathBuf, Option<FileVersion>)>> {
        let dep_info = self.output.with_added_extension("d");
        let mut files = Inputs::of_crate(&dep_info).files;
        if files.is_empty() {
            return None;
        }
        let untold = linker::load::<Vec<PathBuf>>(&dep_info.with_extension(SEEN_BY_COMPILER));
        files.extend(untold.into_iter().flatten());
        // A build script has written these just now, and has ended.
        let is_generated =
            |path: &Path| std::env::var_os("OUT_DIR").is_some_and(|out| path.starts_with(out));
        let version = |path: PathBuf| {
            let version = platform::file_version(&path);
            let file = path.metadata().ok().filter(|_| !is_generated(&path));
            let stamp = file.and_then(|file| platform::file_stamp(&file));
            stamp.is_none_or(|stamp| stamp.is_settled_at(self.started)).then_some((path, version))
        };
        files.into_iter().map(version).collect()
    }
}
