//! Files as an earlier git revision has them.

use std::process::Command;

use camino::Utf8Path;

use super::process;
use crate::error::{Error, Exit, Result};

/// Each file under `root` that differs from `revision`, with its contents there if it had any.
pub fn older_files(root: &Utf8Path, revision: &str) -> Result<Vec<(String, Option<Vec<u8>>)>> {
    let git = |args: &[&str]| {
        process::stdout(Command::new("git").current_dir(root).args(args), "git", Exit::Usage)
    };
    git(&["rev-parse", "--git-dir"])
        .map_err(|error| error.hint("`--since` needs a git repository; `--changed` does not"))?;
    let commit =
        git(&["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")])
            .map_err(|_| {
                Error::usage(format!("git does not know the revision `{revision}`"))
                    .hint("a shallow clone must fetch it first; `--changed` needs no history")
            })?;
    let commit = String::from_utf8_lossy(&commit).trim().to_owned();
    let paths = |args: &[&str]| -> Result<Vec<String>> {
        Ok(String::from_utf8_lossy(&git(args)?).split_terminator('\0').map(str::to_owned).collect())
    };
    let mut files = Vec::new();
    for path in paths(&["ls-files", "-z", "--others", "--exclude-standard"])? {
        files.push((path, None));
    }
    for path in paths(&["diff", "-z", "--name-only", "--no-renames", "--relative", &commit, "--"])?
    {
        let contents = git(&["cat-file", "--filters", &format!("{commit}:./{path}")]).ok();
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
