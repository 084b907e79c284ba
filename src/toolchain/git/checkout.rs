//! The work tree of a repository, and those of the repositories within it.
//!
//! We run git in each repository separately. When git itself descends into a submodule, it obeys settings
//! that hide the submodule, drops most of our flags, and leaves out untracked files.

use std::path::{Path, PathBuf};
use std::process::Command;

use camino::{Utf8Path, Utf8PathBuf};

use super::{command, entries, line, listed, prefix, resolve};
use crate::error::{Exit, Result};
use crate::toolchain::{paths, process};

/// The mode of a submodule in a tree or an index.
const GITLINK: &str = "160000 ";

/// Settings for the commands that work on our copy of the index. <https://git-scm.com/docs/git-config>
const INDEX_SETTINGS: [&str; 4] = [
    // A split index keeps a part in the user's `.git`.
    "core.splitIndex=false",
    // A sparse checkout refuses new files outside of its folders.
    "core.sparseCheckout=false",
    // `git add` would otherwise mark the new files as `assume-unchanged`.
    "core.ignoreStat=false",
    // Otherwise a file with a new date counts as edited.
    "diff.autoRefreshIndex=true",
];

/// The work tree of one repository. The paths of its files are relative to `top`.
pub struct Checkout {
    pub top: Utf8PathBuf,
    pub base: Base,
    pub tracked: Vec<String>,
    /// Without the files that git ignores.
    pub untracked: Vec<String>,
    /// Tracked files whose edits git overlooks: they are marked `assume-unchanged` or
    /// `skip-worktree`.
    overlooked: Vec<String>,
    /// Submodules, and clones that were never added.
    nested: Vec<String>,
    /// The workspace's root.
    root: Utf8PathBuf,
}

/// What a checkout held at some commit of the outermost repository.
pub enum Base {
    Commit(String),
    /// The checkout did not exist at that commit.
    Absent,
    /// A commit that the clone lacks, as a shallow one may.
    NotFetched(String),
}

impl Checkout {
    /// Lists the checkout that contains `root`, and then every checkout nested in it. The base of each is
    /// what it held at `commit` of the outermost one.
    pub fn all(root: &Utf8Path, commit: Option<&str>) -> Result<Vec<Self>> {
        let depth = Utf8Path::new(&prefix(root)?).components().count();
        let root = paths::canonical(root);
        let top = root.ancestors().nth(depth).unwrap_or(&root).to_owned();
        let base = commit.map_or(Base::Absent, |commit| Base::Commit(commit.to_owned()));
        let mut pending = vec![Self::list(top, base, &root)?];
        let mut all = Vec::new();
        while let Some(checkout) = pending.pop() {
            let submodules = checkout.submodules_at_base()?;
            for path in &checkout.nested {
                let base = checkout.base_of_nested(path, &submodules);
                pending.push(Self::list(checkout.top.join(path), base, &root)?);
            }
            all.push(checkout);
        }
        Ok(all)
    }

    fn list(top: Utf8PathBuf, base: Base, root: &Utf8Path) -> Result<Self> {
        let args = ["ls-files", "-z", "-v", "--stage", "--others", "--exclude-standard"];
        let listing = listed(&top, &args)?;
        let mut checkout = Self {
            top,
            base,
            tracked: Vec::new(),
            untracked: Vec::new(),
            overlooked: Vec::new(),
            nested: Vec::new(),
            root: root.to_owned(),
        };
        for entry in &listing {
            checkout.add(entry);
        }
        // A path with a merge conflict is listed once for each side.
        checkout.tracked.dedup();
        checkout.nested.dedup();
        Ok(checkout)
    }

    /// `entry` is `? PATH` or `TAG MODE OBJECT STAGE<tab>PATH`.
    /// <https://git-scm.com/docs/git-ls-files#_output>
    fn add(&mut self, entry: &str) {
        let Some((tag, rest)) = entry.split_once(' ') else { return };
        if tag == "?" {
            match rest.strip_suffix('/') {
                Some(clone) if self.is_repository(clone) => self.nested.push(clone.to_owned()),
                _ => self.untracked.push(rest.to_owned()),
            }
            return;
        }
        let Some((details, path)) = rest.split_once('\t') else { return };
        if details.starts_with(GITLINK) && self.is_repository(path) {
            self.nested.push(path.to_owned());
            return;
        }
        // These tags stand for `assume-unchanged`, `skip-worktree`, and both. A sparse checkout also
        // marks the files that it leaves out, which must not count as deleted.
        if matches!(tag, "h" | "S" | "s") && self.top.join(path).is_file() {
            self.overlooked.push(path.to_owned());
        }
        self.tracked.push(path.to_owned());
    }

    /// A submodule that is not checked out is an empty folder, and a copied one can have a `.git`
    /// that leads nowhere.
    fn is_repository(&self, path: &str) -> bool {
        let folder = self.top.join(path);
        !folder.is_symlink()
            && folder.join(".git").exists()
            && prefix(&folder).is_ok_and(|prefix| prefix.is_empty())
    }

    /// Returns the path and the commit of each submodule that the base commit has.
    fn submodules_at_base(&self) -> Result<Vec<(String, String)>> {
        let base = match &self.base {
            Base::Commit(base) if !self.nested.is_empty() => base,
            _ => return Ok(Vec::new()),
        };
        let tree = listed(&self.top, &["ls-tree", "-z", "-r", base])?;
        let submodules = tree.iter().filter_map(|entry| {
            let entry = entry.strip_prefix(GITLINK)?.strip_prefix("commit ")?;
            let (commit, path) = entry.split_once('\t')?;
            Some((path.to_owned(), commit.to_owned()))
        });
        Ok(submodules.collect())
    }

    fn base_of_nested(&self, path: &str, submodules: &[(String, String)]) -> Base {
        if let Base::NotFetched(commit) = &self.base {
            return Base::NotFetched(commit.clone());
        }
        let has_commit = |commit: &str| resolve(&self.top.join(path), commit).is_ok();
        if let Some((_, commit)) = submodules.iter().find(|(old_path, _)| old_path == path) {
            let commit = commit.clone();
            return if has_commit(&commit) {
                Base::Commit(commit)
            } else {
                Base::NotFetched(commit)
            };
        }
        // The submodule may have been moved with `git mv`. It is then the one that is missing from its
        // old path, and whose commit this repository has.
        let mut gone = submodules.iter().filter(|(old_path, _)| !self.nested.contains(old_path));
        let moved = gone.find(|(_, commit)| has_commit(commit));
        moved.map_or(Base::Absent, |(_, commit)| Base::Commit(commit.clone()))
    }

    pub fn path_from_root(&self, path: &str) -> String {
        paths::relative(&self.top.join(path), &self.root).unwrap_or_else(|| path.to_owned())
    }

    /// The tracked files that differ from `commit`, and the submodules that are at another commit.
    pub fn changed_since(&self, commit: &str) -> Result<Vec<String>> {
        let args = ["-z", "--name-only", "--no-renames", "--ignore-submodules=dirty", commit, "--"];
        Ok(entries(&self.diff(&args, &[])?))
    }

    /// Runs `git diff` as if no file were marked as unchanged, and `new_files` were tracked. That lets git
    /// report a file that was moved without `git mv` as renamed.
    pub fn diff(&self, args: &[&str], new_files: &[&String]) -> Result<Vec<u8>> {
        let scratch = tempfile::tempdir()?;
        let index = self.copy_index(scratch.path())?;
        let git = |args: &[&str]| {
            let mut git = command(&self.top, &[]);
            git.args(INDEX_SETTINGS.into_iter().flat_map(|setting| ["-c", setting]));
            git.args(args).env("GIT_INDEX_FILE", &index);
            git
        };
        if !self.overlooked.is_empty() {
            for flag in ["--no-assume-unchanged", "--no-skip-worktree"] {
                let unmark = git(&["update-index", flag, "-z", "--stdin"]);
                run_on(unmark, &self.overlooked, scratch.path())?;
            }
        }
        if !new_files.is_empty() {
            let mut add = git(&["--literal-pathspecs", "add", "--intent-to-add"]);
            add.args(["--pathspec-file-nul", "--pathspec-from-file=-"]);
            add.env("GIT_OBJECT_DIRECTORY", scratch.path());
            run_on(add, new_files, scratch.path())?;
        }
        process::stdout(git(&["diff"]).args(args), "git diff", Exit::Unfinished)
    }

    /// The user's index must stay as it is, and even `git diff` writes to it.
    fn copy_index(&self, scratch: &Path) -> Result<PathBuf> {
        let index = self.top.join(line(&self.top, &["rev-parse", "--git-path", "index"])?);
        let copy = scratch.join("index");
        if index.exists() {
            // Git compares each file's date with the index's own, to find edits that were made within the same
            // second. So the copy must keep that date. https://git-scm.com/docs/racy-git
            let date = fs_err::metadata(&index)?.modified()?;
            let mut file = fs_err::File::create(&copy)?;
            std::io::copy(&mut fs_err::File::open(&index)?, &mut file)?;
            file.file().set_modified(date)?;
        }
        Ok(copy)
    }
}

/// Runs a command that reads `paths` from its stdin.
fn run_on(mut git: Command, paths: &[impl AsRef<str>], scratch: &Path) -> Result<()> {
    let list = scratch.join("paths");
    let separated: String = paths.iter().flat_map(|path| [path.as_ref(), "\0"]).collect();
    fs_err::write(&list, separated)?;
    let output = process::output(git.stdin(fs_err::File::open(list)?.into_file()))?;
    process::checked(output, "git", Exit::Unfinished).map(drop)
}
