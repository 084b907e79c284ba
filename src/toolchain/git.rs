//! Files as an earlier git revision has them.

use std::process::Command;

use camino::Utf8Path;

use super::{process, workspace};
use crate::error::{Error, Exit, Result};
use crate::text;

/// Each file that differs from `revision`, with its contents there if it had any. Paths are relative
/// to `root`; outside it, only the files under the `others` count.
pub fn older_files(
    root: &Utf8Path,
    others: &[&Utf8Path],
    revision: &str,
) -> Result<Vec<(String, Option<Vec<u8>>)>> {
    let git = |args: &[&str]| {
        process::stdout(Command::new("git").current_dir(root).args(args), "git", Exit::Usage)
    };
    let prefix = git(&["rev-parse", "--show-prefix"])
        .map_err(|error| error.hint("`--since` needs a git repository; `--changed` does not"))?;
    let commit =
        git(&["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")])
            .map_err(|_| {
                Error::usage(format!("git does not know the revision `{revision}`"))
                    .hint("a shallow clone must fetch it first; `--changed` needs no history")
            })?;
    let commit = String::from_utf8_lossy(&commit).trim().to_owned();
    let paths = |args: &[&str]| -> Result<Vec<String>> {
        let listed = git(args)?;
        Ok(listed
            .split(|&byte| byte == 0)
            .filter(|path| !path.is_empty())
            .map(text::name_of)
            .collect())
    };
    let prefix = String::from_utf8_lossy(&prefix);
    let counts = |path: &Utf8Path| {
        !path.starts_with("..") || others.iter().any(|other| path.starts_with(other))
    };
    let untracked = paths(&["ls-files", "-z", "--others", "--exclude-standard", "--", ":/"])?;
    let mut files: Vec<_> = untracked
        .into_iter()
        .filter(|path| counts(path.as_ref()))
        .map(|path| (path, None))
        .collect();
    for from_top in
        paths(&["diff", "-z", "--name-only", "--no-renames", "--no-relative", &commit, "--"])?
    {
        let path = workspace::relative(from_top.as_ref(), prefix.trim_end_matches('\n').as_ref());
        let Some(path) = path.filter(|path| counts(path.as_ref())) else { continue };
        let contents = git(&["cat-file", "--filters", &format!("{commit}:{from_top}")]).ok();
        // Of a submodule git gives only the directory, so all that is in it counts as new.
        let is_submodule = root.join(&path).join(".git").exists();
        let inside = if is_submodule {
            paths(&["ls-files", "-z", "--recurse-submodules", "--", &path])?
        } else {
            Vec::new()
        };
        files.extend(inside.into_iter().map(|path| (path, None)).chain([(path, contents)]));
    }
    Ok(files)
}
