//! What git knows of a workspace.

use std::collections::BTreeSet;
use std::process::Command;

use camino::Utf8Path;

use super::{paths, process};
use crate::error::{Error, Exit, Result};
use crate::model::SourceTree;
use crate::text;

pub(super) fn command(root: &Utf8Path, args: &[&str]) -> Command {
    let mut command = Command::new("git");
    // `status` would write the index, where the user's own git may be at work.
    command.current_dir(root).arg("--no-optional-locks").args(args);
    command
}

fn git(root: &Utf8Path, args: &[&str]) -> Result<Vec<u8>> {
    process::stdout(&mut command(root, args), "git", Exit::Usage)
}

pub(super) fn line(root: &Utf8Path, args: &[&str]) -> Result<String> {
    Ok(text::name_of(&git(root, args)?).trim_end_matches('\n').to_owned())
}

fn listed(root: &Utf8Path, args: &[&str]) -> Result<Vec<String>> {
    let listed = git(root, args)?;
    Ok(listed.split(|&byte| byte == 0).filter(|path| !path.is_empty()).map(text::name_of).collect())
}

pub(super) fn untracked(root: &Utf8Path) -> Result<Vec<String>> {
    listed(root, &["ls-files", "-z", "--others", "--exclude-standard", "--", ":/"])
}

/// The top of the repository that `root` is in.
pub fn top(root: &Utf8Path) -> Option<&Utf8Path> {
    root.ancestors().find(|above| above.join(".git").exists())
}

/// The way from the top of the repository to `root`.
pub(super) fn prefix(root: &Utf8Path) -> Result<String> {
    line(root, &["rev-parse", "--show-prefix"])
}

/// The caller's hint says how to come by a revision that git lacks.
pub(super) fn resolve(root: &Utf8Path, revision: &str) -> Result<String> {
    line(root, &["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")])
        .map_err(|_| Error::usage(format!("git does not know the revision `{revision}`")))
}

/// The commit that a user means.
pub fn commit(root: &Utf8Path, revision: &str) -> Result<String> {
    prefix(root)
        .map_err(|error| error.hint("`--since` needs a git repository; `--changed` does not"))?;
    resolve(root, revision).map_err(|error| {
        error.hint("a shallow clone must fetch it first; `--changed` needs no history")
    })
}

/// The commit that is checked out, if no file that git tracks differs from it, and git tracks all
/// Rust files of the `source`.
pub fn clean_commit(root: &Utf8Path, source: &SourceTree) -> Option<String> {
    top(root)?;
    let status =
        line(root, &["status", "--porcelain=v2", "--branch", "--untracked-files=no"]).ok()?;
    let commit = status.lines().find_map(|line| line.strip_prefix("# branch.oid "))?;
    let is_clean = status.lines().all(|line| line.starts_with('#')) && commit != "(initial)";
    let is_code = |path: &String| path.ends_with(".rs") && source.hashes.contains_key(path);
    (is_clean && !untracked(root).ok()?.iter().any(is_code)).then(|| commit.to_owned())
}

/// A commit is its own ancestor.
pub fn is_ancestor(root: &Utf8Path, older: &str, newer: &str) -> bool {
    git(root, &["merge-base", "--is-ancestor", "--end-of-options", older, newer]).is_ok()
}

/// All that the repository and its submodules track, and what else git does not ignore, from `root`.
pub fn files(root: &Utf8Path) -> Result<BTreeSet<String>> {
    let tracked = listed(root, &["ls-files", "-z", "--recurse-submodules", "--", ":/"])?;
    Ok(tracked.into_iter().chain(untracked(root)?).collect())
}

/// Each file of the repository that differs from `commit`, with its contents there if it had any.
/// Paths start at `root`.
pub fn older_files(root: &Utf8Path, commit: &str) -> Result<Vec<(String, Option<Vec<u8>>)>> {
    let prefix = prefix(root)?;
    let mut files = Vec::from_iter(untracked(root)?.into_iter().map(|path| (path, None)));
    let diff = ["diff", "-z", "--name-only", "--no-renames", "--no-relative", commit, "--"];
    for from_top in listed(root, &diff)? {
        let Some(path) = paths::relative(from_top.as_ref(), prefix.as_ref()) else { continue };
        let contents = git(root, &["cat-file", "--filters", &format!("{commit}:{from_top}")]).ok();
        // Of a submodule git gives only the directory, so all that is in it counts as new.
        if root.join(&path).join(".git").exists() {
            let inside = listed(root, &["ls-files", "-z", "--recurse-submodules", "--", &path])?;
            files.extend(inside.into_iter().map(|path| (path, None)));
        }
        files.push((path, contents));
    }
    Ok(files)
}
