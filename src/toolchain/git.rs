//! What git knows of a workspace.

mod checkout;

use std::collections::BTreeSet;
use std::env;
use std::path::PathBuf;
use std::process::Command;

use camino::Utf8Path;
pub(super) use checkout::{Base, Checkout};

use super::{paths, process};
use crate::error::{Error, Exit, Result};
use crate::model::SourceTree;
use crate::text;

/// Git sets some of these for a hook, where they hold only at the top of that one work tree. In a
/// subfolder, `GIT_DIR` makes git take the subfolder for the top.
/// <https://git-scm.com/docs/githooks#_description>
const LOCATION_VARIABLES: [&str; 6] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
];

/// Each changes which files our patterns match, or the form of a patch. An editor that runs
/// `git --literal-pathspecs commit` passes the first on to the hooks.
const SYNTAX_VARIABLES: [&str; 5] = [
    "GIT_LITERAL_PATHSPECS",
    "GIT_GLOB_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_DIFF_OPTS",
];

/// Git, for the repository that holds `directory`. Every call of git starts here.
pub(super) fn command(directory: &Utf8Path, args: &[&str]) -> Command {
    let mut command = Command::new("git");
    for name in LOCATION_VARIABLES.into_iter().chain(SYNTAX_VARIABLES) {
        command.env_remove(name);
    }
    if is_found_by_variables(directory) {
        for name in ["GIT_DIR", "GIT_WORK_TREE"] {
            // A relative path starts from our directory, and git runs in another.
            if let Some(path) = env::var_os(name).and_then(|path| std::path::absolute(path).ok()) {
                command.env(name, path);
            }
        }
    }
    // `git status` would lock and write the index, and could make the user's own git fail.
    // <https://git-scm.com/docs/git-status#_background_refresh>
    command.current_dir(directory).arg("--no-optional-locks").args(args);
    command
}

/// Whether `directory` is in a work tree that has no `.git`, so that only `GIT_DIR` leads to its
/// repository.
fn is_found_by_variables(directory: &Utf8Path) -> bool {
    if env::var_os("GIT_DIR").is_none() {
        return false;
    }
    let directory = paths::canonical(directory);
    let Some(top) = top(&directory) else { return true };
    // A hook gets `.`, which is wrong once the hook has changed its directory.
    let named = env::var_os("GIT_WORK_TREE").map(PathBuf::from).filter(|path| path.is_absolute());
    let named = named.and_then(|path| dunce::canonicalize(path).ok());
    named.is_some_and(|named| directory.starts_with(&named) && !top.starts_with(&named))
}

fn git(root: &Utf8Path, args: &[&str]) -> Result<Vec<u8>> {
    process::stdout(&mut command(root, args), "git", Exit::Usage)
}

/// Runs git, and returns its output without the final newline.
pub(super) fn line(root: &Utf8Path, args: &[&str]) -> Result<String> {
    Ok(text::name_of(&git(root, args)?).trim_end_matches('\n').to_owned())
}

/// Runs a git command that has `-z`, and returns the entries that it prints.
pub(super) fn listed(root: &Utf8Path, args: &[&str]) -> Result<Vec<String>> {
    Ok(entries(&git(root, args)?))
}

/// Splits what git prints under `-z`.
fn entries(output: &[u8]) -> Vec<String> {
    output.split(|&byte| byte == 0).filter(|entry| !entry.is_empty()).map(text::name_of).collect()
}

/// The top of the repository that `root` is in.
pub fn top(root: &Utf8Path) -> Option<&Utf8Path> {
    root.ancestors().find(|above| above.join(".git").exists())
}

/// The files and folders that say which commit is checked out, and which branches and tags there are.
pub fn places_of_references(root: &Utf8Path) -> Vec<std::path::PathBuf> {
    let places = ["HEAD", "packed-refs", "refs/heads", "refs/tags"].into_iter();
    let places = places.filter_map(|place| line(root, &["rev-parse", "--git-path", place]).ok());
    places.map(|place| root.join(place).into()).collect()
}

/// `root`, relative to the top of the repository.
pub(super) fn prefix(root: &Utf8Path) -> Result<String> {
    line(root, &["rev-parse", "--show-prefix"])
}

/// The hash of the commit that `revision` names. The caller adds a hint on how to fetch a missing one.
pub(super) fn resolve(root: &Utf8Path, revision: &str) -> Result<String> {
    line(root, &["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")])
        .map_err(|_| Error::usage(format!("git does not know the revision `{revision}`")))
}

/// The hash of the commit that the user has given to `--since`.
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
    let commit = resolve(root, "HEAD").ok()?;
    let is_code = |path: &String| path.ends_with(".rs") && source.hashes.contains_key(path);
    for checkout in Checkout::all(root, Some(&commit)).ok()? {
        let mut new_files = checkout.untracked.clone();
        match &checkout.base {
            Base::Commit(base) if checkout.changed_since(base).ok()?.is_empty() => {}
            Base::Absent => new_files.extend(checkout.tracked.iter().cloned()),
            Base::Commit(_) | Base::NotFetched(_) => return None,
        }
        if new_files.iter().any(|path| is_code(&checkout.path_from_root(path))) {
            return None;
        }
    }
    Some(commit)
}

/// Whether `older` is `newer` or one of its ancestors.
pub fn is_ancestor(root: &Utf8Path, older: &str, newer: &str) -> bool {
    git(root, &["merge-base", "--is-ancestor", "--end-of-options", older, newer]).is_ok()
}

/// The files of the repository and its submodules that git tracks or does not ignore, relative to `root`.
pub fn files(root: &Utf8Path) -> Result<BTreeSet<String>> {
    let mut files = BTreeSet::new();
    for checkout in Checkout::all(root, None)? {
        let paths = checkout.tracked.iter().chain(&checkout.untracked);
        files.extend(paths.map(|path| checkout.path_from_root(path)));
    }
    Ok(files)
}

/// Each file of the repository and its submodules that differs from `commit`, with its contents
/// there if it had any. Paths start at `root`.
pub fn older_files(root: &Utf8Path, commit: &str) -> Result<Vec<(String, Option<Vec<u8>>)>> {
    let mut files = Vec::new();
    for checkout in Checkout::all(root, Some(commit))? {
        let as_new = |path: &String| (checkout.path_from_root(path), None);
        files.extend(checkout.untracked.iter().map(as_new));
        let Base::Commit(base) = &checkout.base else {
            // With nothing to compare them with, all files count as new.
            files.extend(checkout.tracked.iter().map(as_new));
            continue;
        };
        for path in checkout.changed_since(base)? {
            let object = format!("{base}:{path}");
            let contents = git(&checkout.top, &["cat-file", "--filters", &object]).ok();
            files.push((checkout.path_from_root(&path), contents));
        }
    }
    Ok(files)
}
