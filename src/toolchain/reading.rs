//! What a compiler or a build script is seen to read, which cargo may know nothing of.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use camino::Utf8Path;
use serde::{Deserialize, Serialize};

use super::{git, paths, probe};
use crate::llvm::code::LinkedFile;
use crate::platform::{self, Call, SYSTEM, Use, imports};

/// Stands for the whole environment among the names of variables.
pub const ANY_VARIABLE: &str = "*";
/// `probe/build_time.rs` reports that a variable is read by looking up its name under this path.
const VARIABLES: &str = "/proc/covrel";

/// What a compiler or a build script has been seen to read so far.
#[derive(Default)]
pub struct Reading {
    files: BTreeSet<PathBuf>,
    /// The files among those whose contents it has read.
    read: BTreeSet<PathBuf>,
    /// What it has written without reading it first.
    changed: BTreeSet<PathBuf>,
    /// What it has made only because it was missing, such as a default configuration. The user can edit
    /// that, and the next run then keeps it.
    defaults: BTreeSet<PathBuf>,
    variables: BTreeSet<String>,
    /// Whether the kernel's watcher is missing, so that we know only what the probes report.
    has_only_probes: bool,
    /// Whether it may have read more than we were told of.
    is_partial: bool,
}

/// What a compiler or a build script has used.
#[derive(Default, Serialize, Deserialize)]
pub struct Used {
    pub files: BTreeSet<PathBuf>,
    pub variables: BTreeSet<String>,
    /// Whether we could not follow it, and assume that it used the whole repository and environment.
    pub is_assumed: bool,
}

impl Reading {
    /// For code that can read files without our seeing it.
    pub fn unfollowed() -> Self {
        Self { is_partial: true, ..Self::default() }
    }

    /// Records one call. A file is recorded only if it `counts`.
    pub fn see(&mut self, call: Call, counts: impl FnOnce(&Path) -> bool) {
        match call {
            Call::Names { path, how, .. } => match path.strip_prefix(VARIABLES) {
                Ok(name) => self.variables.extend(name.to_str().map(str::to_owned)),
                Err(_) if counts(&path) => self.see_file(path, how),
                Err(_) => {}
            },
            Call::Alone => self.has_only_probes = true,
            Call::Loads(file) => self.see_code(&file),
            Call::Invokes(function) => self.is_partial |= !imports::is_harmless(SYSTEM, &function),
            Call::ReadsVariable(name) => {
                self.variables.insert(name);
            }
            Call::ReadsAnyVariable => {
                self.variables.insert(ANY_VARIABLE.to_owned());
            }
            Call::Spawns(_) | Call::Hidden(_) => self.is_partial = true,
            _ => {}
        }
    }

    fn see_file(&mut self, path: PathBuf, how: Use) {
        let is_in_git = path.iter().any(|part| part == ".git");

        // A folder is no input if it is changed, or only passed on the way to a file. Any other folder
        // that is looked at is recorded, and the names in it stand for its existence.
        if how != Use::Read && path.is_dir() {
            let package = std::env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from);
            let holds_package = package.is_some_and(|package| package.starts_with(&path));
            if how.can_change() || how == Use::ReadLink || is_in_git || holds_package {
                return;
            }
        }

        let is_missing = how.can_change() && !path.exists();
        let has_asked = matches!(how, Use::Create | Use::Update) || self.files.contains(&path);
        if is_missing && has_asked && !is_in_git && !self.changed.contains(&path) {
            self.defaults.insert(path);
            return;
        }
        if how.can_change() {
            // Git rewrites its index as it reads it, so a write there never makes an input.
            let is_output = is_in_git || is_missing;
            if is_output || how != Use::Update {
                if is_output || !self.read.contains(&path) {
                    self.changed.insert(path);
                }
                return;
            }
        }

        if matches!(how, Use::Read | Use::Update) {
            self.read.insert(path.clone());
        }
        self.files.insert(path);
    }

    /// Checks the imports of the build script or macro in `file`, for reads that no call would show.
    pub fn see_code(&mut self, file: &Path) {
        // Outside Linux, we are only told of a library that is not the system's, and cannot check it.
        if !platform::HAS_ALL_PROBES {
            self.is_partial = true;
            return;
        }
        let bytes = fs_err::read(file).unwrap_or_default();
        let linked = LinkedFile::parse(&bytes).ok();
        // A file that has the C library linked in imports nothing, whatever it calls.
        let names = linked.as_ref().and_then(|linked| linked.imports().ok());
        let names = names.filter(|names| !names.is_empty());

        // std uses `environ` to list the variables, and to hand them to a child.
        if names.as_ref().is_none_or(|names| names.iter().any(|name| name.ends_with("environ"))) {
            self.variables.insert(ANY_VARIABLE.to_owned());
        }
        if self.has_only_probes {
            let is_known =
                |name: &&str| probe::is_logged(name) || imports::is_harmless(SYSTEM, name);
            self.is_partial |= names.is_none_or(|names| !names.iter().all(is_known))
                || linked.is_none_or(|linked| linked.may_call_kernel());
        }
    }

    /// Returns the inputs that cargo does not know of: it leaves out the program's own output, and the
    /// files that it has `told` cargo of. `top` is the top of the repository.
    pub fn finish(mut self, top: &Path, told: &BTreeSet<PathBuf>) -> Used {
        if self.is_partial {
            self.files.extend(all_under(top));
            self.variables.insert(ANY_VARIABLE.to_owned());
        }
        // What it has made and removed again was a temporary file.
        self.changed.extend(self.defaults.into_iter().filter(|path| !path.exists()));
        let real = |path: &PathBuf| dunce::canonicalize(path).unwrap_or_else(|_| path.clone());
        let left_out: BTreeSet<PathBuf> = told.iter().chain(&self.changed).map(real).collect();
        let untold = self.files.iter().filter(|path| !left_out.contains(&real(path)));
        // A link on the way to a file can later point elsewhere, so both paths count.
        let untold = untold.flat_map(|path| [real(path), paths::tidied(path)]);
        Used {
            files: untold.filter(|path| path.to_str().is_some()).collect(),
            variables: self.variables,
            is_assumed: self.is_partial,
        }
    }
}

/// The files and folders that git does not ignore, and those in which it keeps its commit and its tags.
fn all_under(top: &Path) -> impl Iterator<Item = PathBuf> {
    let mut walk = ignore::WalkBuilder::new(top);
    walk.hidden(false).ignore(false).parents(false).require_git(false);
    // A target directory has this tag.
    walk.filter_entry(|entry| {
        entry.file_name() != ".git" && !entry.path().join("CACHEDIR.TAG").exists()
    });
    for place in Utf8Path::from_path(top).into_iter().flat_map(git::places_of_references) {
        walk.add(place);
    }
    walk.build().flatten().map(ignore::DirEntry::into_path)
}
