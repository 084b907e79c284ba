//! Listing the files under a directory, without those that are no part of the project.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use camino::Utf8Path;

use super::paths::Paths;
use crate::toolchain::paths::normalized;
use crate::toolchain::tracking;
use crate::{events, text};

/// What version control, editors and other tools keep among the source.
const TOOLS_FILES: [&str; 6] =
    [".git", ".hg", ".jj", ".DS_Store", "mutants.out", "mutants.out.old"];
const TOOLS_ENDINGS: [&str; 5] = ["~", ".swp", ".swo", ".profraw", crate::model::PARCEL_ENDING];

#[derive(Clone, Copy, PartialEq)]
pub enum Ignoring {
    /// Whatever git ignores, by a rule anywhere.
    AsGit,
    /// Only by a `.gitignore` within the directory, as the user has named the directory itself.
    Within,
}

#[derive(Default)]
pub struct Tree {
    /// By their names in the store.
    pub files: BTreeMap<String, PathBuf>,
    pub folders: Vec<PathBuf>,
}

impl Tree {
    /// `directory` starts at the workspace root.
    pub fn under(paths: &Paths, directory: &str, ignoring: Ignoring) -> Self {
        let top = paths.root.join(directory);
        let mut skipped = match ignoring {
            Ignoring::AsGit => ignored_by_git(&top),
            Ignoring::Within => BTreeSet::new(),
        };
        skipped.insert(paths.target_dir.clone().into());

        // Git says nothing of submodules, of linked folders, or where there is no repository.
        let mut walker = ignore::WalkBuilder::new(&top);
        walker.standard_filters(false).require_git(false).follow_links(true);
        walker.git_ignore(true).git_exclude(true).git_global(ignoring == Ignoring::AsGit);
        walker.current_dir(&top);
        walker.filter_entry(move |entry| !skipped.contains(entry.path()) && !is_tools(entry));

        let mut tree = Self::default();
        for entry in walker.build().filter_map(|entry| events::survive("list a folder", entry)) {
            let Some(kind) = entry.file_type() else { continue };
            let Ok(within) = entry.path().strip_prefix(&top) else { continue };
            if kind.is_dir() {
                tree.folders.push(entry.into_path());
            } else if kind.is_file() {
                let name = text::name_of(within.as_os_str().as_encoded_bytes());
                let name = normalized(&Utf8Path::new(directory).join(name));
                tree.files.insert(name, entry.into_path());
            }
        }
        tree
    }
}

fn ignored_by_git(directory: &Utf8Path) -> BTreeSet<PathBuf> {
    let ignored = tracking::ignored(directory);
    // A package that is ignored whole lies within another project, whose rules are not about it.
    if ignored.iter().any(|path| matches!(path.as_str(), "./" | "Cargo.toml")) {
        return BTreeSet::new();
    }
    ignored.into_iter().map(|path| directory.join(path).into()).collect()
}

/// Whether an entry belongs to a tool, not to the project.
fn is_tools(entry: &ignore::DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
    TOOLS_FILES.contains(&&*name)
        || name.starts_with(".#")
        || TOOLS_ENDINGS.iter().any(|end| name.ends_with(end))
        || is_folder && entry.path().join("CACHEDIR.TAG").exists()
}
