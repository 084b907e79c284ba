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
/// Where `probe/build_time.rs` looks for a variable.
const VARIABLES: &str = "/proc/covrel";

/// What a compiler or a build script has been seen to read so far.
#[derive(Default)]
pub struct Reading {
    files: BTreeSet<PathBuf>,
    /// Those of them whose contents it has got.
    read: BTreeSet<PathBuf>,
    /// What it has written without reading it first.
    changed: BTreeSet<PathBuf>,
    variables: BTreeSet<String>,
    /// Whether only probes have told of it, as there is no kernel's watcher.
    has_only_probes: bool,
    /// Whether it may have read more than we were told of.
    is_partial: bool,
}

/// What a compiler or a build script has used.
#[derive(Default, Serialize, Deserialize)]
pub struct Used {
    pub files: BTreeSet<PathBuf>,
    pub variables: BTreeSet<String>,
    /// Whether that is the whole repository and the whole environment, as we could not follow it.
    pub is_assumed: bool,
}

impl Reading {
    /// Of code that can read without our being told.
    pub fn unfollowed() -> Self {
        Self { is_partial: true, ..Self::default() }
    }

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
            Call::ReadsVariable(name) => drop(self.variables.insert(name)),
            Call::ReadsAnyVariable => drop(self.variables.insert(ANY_VARIABLE.to_owned())),
            Call::Spawns(_) | Call::Hidden(_) => self.is_partial = true,
            _ => {}
        }
    }

    fn see_file(&mut self, path: PathBuf, how: Use) {
        let package = std::env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from);
        let is_in_git = path.iter().any(|part| part == ".git");
        let is_passed =
            || how == Use::ReadLink || is_in_git || package.is_some_and(|it| it.starts_with(&path));
        match how {
            // For any other folder that it looks at, the names in it stand for its being there.
            _ if how != Use::Read && path.is_dir() && (how.can_change() || is_passed()) => {}
            // Git renews its index as it reads it.
            _ if how.can_change() && (how != Use::Update || is_in_git || !path.exists()) => {
                if is_in_git || !path.exists() || !self.read.contains(&path) {
                    self.changed.insert(path);
                }
            }
            _ => {
                self.read.extend(matches!(how, Use::Read | Use::Update).then(|| path.clone()));
                self.files.insert(path);
            }
        }
    }

    /// Takes in what the script or the macro in this `file` can do that no call shows.
    pub fn see_code(&mut self, file: &Path) {
        // Elsewhere only a library that is not the system's is told of.
        if !platform::HAS_ALL_PROBES {
            self.is_partial = true;
            return;
        }
        let bytes = fs_err::read(file).unwrap_or_default();
        let linked = LinkedFile::parse(&bytes).ok();
        // One that has the C library linked in imports nothing, whatever it calls.
        let names = linked.as_ref().and_then(|linked| linked.imports().ok());
        let names = names.filter(|names| !names.is_empty());

        // std uses this to list the variables, and to hand them to a child.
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

    /// Leaves out its own output, and what it has `told` cargo of. `top` is that of the repository.
    pub fn finish(mut self, top: &Path, told: &BTreeSet<PathBuf>) -> Used {
        if self.is_partial {
            self.files.extend(all_under(top));
            self.variables.insert(ANY_VARIABLE.to_owned());
        }
        let real = |path: &PathBuf| dunce::canonicalize(path).unwrap_or_else(|_| path.clone());
        let others: BTreeSet<PathBuf> = told.iter().chain(&self.changed).map(real).collect();
        let untold = self.files.iter().filter(|path| !others.contains(&real(path)));
        // A link on the way to a file can come to lead elsewhere, so both paths count.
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
