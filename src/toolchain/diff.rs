//! The lines that git says were added or edited since a revision.

use std::collections::{BTreeMap, BTreeSet};

use camino::{Utf8Path, Utf8PathBuf};

use super::git::{self, Base, Checkout};
use crate::error::{Error, Result};
use crate::text;

/// Each flag overrides a git setting that would hide a change, or alter the form of the patch.
/// <https://git-scm.com/docs/git-diff>
const PATCH_FLAGS: [&str; 13] = [
    "--unified=0",
    "--diff-algorithm=default",
    "--text",
    "--find-renames",
    "-l0",
    "--ignore-cr-at-eol",
    "--ignore-submodules=all",
    "--no-color",
    "--no-ext-diff",
    "--no-textconv",
    "--indent-heuristic",
    "--src-prefix=a/",
    "--dst-prefix=b/",
];

pub struct Diff {
    /// The revision as the user gave it.
    pub since: String,
    /// The last commit that it shares with `HEAD`.
    pub base: String,
    /// The sorted numbers of the changed lines in the work tree, by the file's path from the root.
    lines: BTreeMap<String, Vec<u32>>,
}

pub struct Repository {
    root: Utf8PathBuf,
    /// The root, relative to the top of the repository.
    pub prefix: Utf8PathBuf,
}

impl Repository {
    /// The repository that holds `root`.
    pub fn find(root: &Utf8Path) -> Result<Self> {
        let root = Utf8Path::new(".").join(root);
        Ok(Self { prefix: git::prefix(&root)?.into(), root })
    }

    /// An empty diff from the commit where `HEAD` branched off `revision`, which is where a pull request's
    /// diff starts. [`Self::fill`] adds the lines.
    pub fn since(&self, revision: &str) -> Result<Diff> {
        let is_shallow =
            git::line(&self.root, &["rev-parse", "--is-shallow-repository"])? == "true";
        const SHALLOW_HINT: &str = "this clone is shallow: run `git fetch --unshallow`, or clone with \
            `fetch-depth: 0` on GitHub and `GIT_DEPTH: 0` on GitLab";
        let unless_shallow = |hint| if is_shallow { SHALLOW_HINT } else { hint };
        let hint = unless_shallow(
            "fetch it first; a branch of the remote has a name such as `origin/main`",
        );
        let commit = git::resolve(&self.root, revision).map_err(|error| error.hint(hint))?;
        let base = git::line(&self.root, &["merge-base", &commit, "HEAD"]).map_err(|_| {
            Error::usage(format!("git finds no commit that `{revision}` and `HEAD` share"))
                .hint(unless_shallow("name the branch that this one was started from"))
        })?;
        Ok(Diff { since: revision.to_owned(), base, lines: BTreeMap::new() })
    }

    /// Finds the changed lines of `files`, whether they are committed, staged or untracked.
    pub fn fill(&self, diff: &mut Diff, files: BTreeSet<&str>) -> Result<()> {
        for checkout in Checkout::all(&self.root, Some(&diff.base))? {
            let is_measured =
                |path: &&String| files.contains(checkout.path_from_root(path).as_str());
            let tracked: Vec<_> = checkout.tracked.iter().filter(is_measured).collect();
            let untracked: Vec<_> = checkout.untracked.iter().filter(is_measured).collect();
            if tracked.is_empty() && untracked.is_empty() {
                continue;
            }
            let base = base_of(&checkout, &diff.since)?;
            // Git detects a rename only if both names are in the diff, so we ask for all Rust files.
            let others = tracked.iter().chain(&untracked).filter(|path| !path.ends_with(".rs"));
            let others: Vec<_> = others.map(|path| format!(":(literal){path}")).collect();
            let mut args = PATCH_FLAGS.to_vec();
            args.extend([&base, "--", "*.rs"]);
            args.extend(others.iter().map(String::as_str));
            for (path, lines) in added_lines(&checkout.diff(&args, &untracked)?) {
                diff.lines.insert(checkout.path_from_root(&path), lines);
            }
        }
        Ok(())
    }
}

/// The commit or tree that `checkout` is compared with.
fn base_of(checkout: &Checkout, since: &str) -> Result<String> {
    match &checkout.base {
        Base::Commit(commit) => Ok(commit.clone()),
        // The name of the empty tree depends on the repository's hash function.
        Base::Absent => git::line(&checkout.top, &["hash-object", "-t", "tree", "--stdin"]),
        Base::NotFetched(commit) => {
            let top = &checkout.top;
            Err(Error::usage(format!(
                "the submodule `{top}` lacks the commit that it was at in `{since}`"
            ))
            .hint(format!(
                "run `git -C {} fetch origin {commit}`",
                shell_words::quote(top.as_str())
            )))
        }
    }
}

impl Diff {
    pub fn has(&self, path: &str, line: u32) -> bool {
        self.lines.get(path).is_some_and(|lines| lines.binary_search(&line).is_ok())
    }
}

/// The numbers of the lines that a patch adds, by the new path of each file.
fn added_lines(patch: &[u8]) -> BTreeMap<String, Vec<u32>> {
    let mut files = Vec::<(String, Vec<u32>)>::new();
    // The new side's lines that the hunk has yet to show. One of them may look like a header.
    let mut remaining = 0..0;
    for line in patch.split(|&byte| byte == b'\n') {
        if !remaining.is_empty() {
            match (line.first(), files.last_mut()) {
                (Some(b'-' | b'\\'), _) => {}
                (Some(b'+'), Some((_, added))) => added.extend(remaining.next()),
                _ => remaining.start += 1,
            }
        } else if let Some(name) = line.strip_prefix(b"+++ ") {
            let name = unquoted(name.strip_suffix(b"\t").unwrap_or(name));
            files.push((text::name_of(name.strip_prefix(b"b/").unwrap_or(&name)), Vec::new()));
        } else if line.starts_with(b"@@ ") {
            remaining = new_side(&String::from_utf8_lossy(line)).unwrap_or_default();
        }
    }
    files.into_iter().collect()
}

/// The lines of the new file that a hunk covers. The header `@@ -7,2 +7,3 @@` gives `7..10`.
fn new_side(header: &str) -> Option<std::ops::Range<u32>> {
    let side = header.split(' ').nth(2)?;
    let (first, count) = side.split_once(',').unwrap_or((side, "1"));
    let first: u32 = first.parse().ok()?;
    Some(first..first.checked_add(count.parse().ok()?)?)
}

/// Git writes an unusual file name as a C string literal. This undoes that.
/// <https://git-scm.com/docs/git-config#Documentation/git-config.txt-corequotePath>
fn unquoted(name: &[u8]) -> Vec<u8> {
    let [b'"', inner @ .., b'"'] = name else { return name.to_vec() };
    let mut bytes = inner.iter().copied();
    let mut plain = Vec::new();
    while let Some(byte) = bytes.next() {
        if byte != b'\\' {
            plain.push(byte);
            continue;
        }
        let Some(escaped) = bytes.next() else { break };
        plain.push(match escaped {
            // Three octal digits.
            b'0'..=b'3' => {
                bytes.by_ref().take(2).fold(escaped & 7, |sum, digit| (sum << 3) | (digit & 7))
            }
            b'a' => 0x07,
            b'b' => 0x08,
            b't' => b'\t',
            b'n' => b'\n',
            b'v' => 0x0b,
            b'f' => 0x0c,
            b'r' => b'\r',
            other => other,
        });
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_looks_like_a_header_is_a_line() {
        let patch = "--- a/a.rs\n+++ b/a b.rs\t\n@@ -1 +1,2 @@ fn a()\n-x\n\\ No newline\n+++ b/c.rs\n+@@ -1 +9 @@\n\
            @@ -5,2 +6,0 @@\n-y\n-z\n@@ -9,2 +8,3 @@\n one\n\n+two\n\
            --- /dev/null\n+++ \"b/\\303\\251\\n\\\"\\\\.rs\"\n@@ -0,0 +1 @@\n+z\n";
        let expected = [("a b.rs".to_owned(), vec![1, 2, 10]), ("é\n\"\\.rs".to_owned(), vec![1])];
        assert_eq!(added_lines(patch.as_bytes()), expected.into());
    }
}
