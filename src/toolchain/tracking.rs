//! Which files git tracks and which it ignores, and what the worktrees of a repository have in common.
//!
//! Where git cannot say, nothing is tracked and nothing is ignored. More is then read and sealed.

use std::collections::BTreeSet;

use camino::{Utf8Path, Utf8PathBuf};

use super::git;
use super::paths::canonical;
use crate::events;

/// The mode of a symbolic link in git's index.
const LINK: &str = "120000 ";

/// The files that the repository and its submodules track, from `root`. Links are left out, as one
/// can lead to a private file.
pub fn tracked(root: &Utf8Path) -> BTreeSet<String> {
    let mut listed = ask(root, &["ls-files", "-z", "--stage", "--recurse-submodules", "--", ":/"]);
    if listed.is_empty() {
        // Git takes those two flags together only since 2.36.
        listed = ask(root, &["ls-files", "-z", "--stage", "--", ":/"]);
    }
    let files = listed.iter().filter(|entry| !entry.starts_with(LINK));
    files.filter_map(|entry| Some(entry.split_once('\t')?.1.to_owned())).collect()
}

/// What git ignores under `directory`, from there. A folder ends in a slash, and stands for all in it.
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
    /// The `.git` directory that all of them share.
    pub common: Utf8PathBuf,
    /// Whether `git worktree add` has made it.
    pub is_linked: bool,
    /// The way from its top to the directory that was asked about.
    pub prefix: String,
}

impl Worktree {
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
