//! Which files git tracks and which it ignores, and what the worktrees of a repository have in common.
//!
//! If git cannot answer, no file counts as tracked or as ignored. That is safe: we then read more
//! files, and seal more digests with the user's key.

use std::collections::BTreeSet;

use camino::{Utf8Path, Utf8PathBuf};

use super::git;
use super::paths::canonical;
use crate::events;

/// The mode of a symbolic link in git's index.
const LINK: &str = "120000 ";

/// The files that the repository and its submodules track, relative to `root`. Symbolic links are
/// left out, because one can lead to a private file.
pub fn tracked(root: &Utf8Path) -> BTreeSet<String> {
    let mut listed = ask(root, &["ls-files", "-z", "--stage", "--recurse-submodules", "--", ":/"]);
    if listed.is_empty() {
        // Git accepts `--stage` with `--recurse-submodules` only since 2.36.
        listed = ask(root, &["ls-files", "-z", "--stage", "--", ":/"]);
    }
    let files = listed.iter().filter(|entry| !entry.starts_with(LINK));
    files.filter_map(|entry| Some(entry.split_once('\t')?.1.to_owned())).collect()
}

/// The paths under `directory` that git ignores, relative to it. A folder ends in a slash, and its
/// contents are not listed.
pub fn ignored(directory: &Utf8Path) -> Vec<String> {
    ask(
        directory,
        &["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"],
    )
}

fn ask(directory: &Utf8Path, args: &[&str]) -> Vec<String> {
    if !is_in_repository(directory) {
        return Vec::new();
    }
    events::survive("ask git about files", git::listed(directory, args)).unwrap_or_default()
}

fn is_in_repository(directory: &Utf8Path) -> bool {
    git::top(&canonical(directory)).is_some() || std::env::var_os("GIT_DIR").is_some()
}

/// One worktree of a repository.
pub struct Worktree {
    /// The `.git` directory that all worktrees share.
    pub common: Utf8PathBuf,
    /// Whether `git worktree add` has made it.
    pub is_linked: bool,
    /// The directory that was asked about, relative to the top of the worktree.
    pub prefix: String,
}

impl Worktree {
    /// The worktree that holds `directory`, if there is one.
    pub fn around(directory: &Utf8Path) -> Option<Self> {
        if !is_in_repository(directory) {
            return None;
        }
        let args = ["rev-parse", "--git-dir", "--git-common-dir", "--show-prefix"];
        let lines = events::survive("ask git about worktrees", git::line(directory, &args))?;
        let mut lines = lines.lines();
        let git_dir = canonical(&directory.join(lines.next()?));
        let common = canonical(&directory.join(lines.next()?));
        let prefix = lines.next().unwrap_or_default().to_owned();
        Some(Self { is_linked: git_dir != common, common, prefix })
    }
}
