//! Paths as cargo and the compiler write them.

use std::io;
use std::path::{Component, Path, PathBuf};

use camino::{Utf8Path, Utf8PathBuf};

/// The path without links or `..`. If it does not exist, it is returned as it is.
pub fn canonical(path: &Utf8Path) -> Utf8PathBuf {
    existing(path).unwrap_or_else(|_| path.to_owned())
}

/// The path without links or `..`. On Windows, std's `canonicalize` would start it with `\\?\`, unlike any
/// path that cargo gives.
pub fn existing(path: &Utf8Path) -> io::Result<Utf8PathBuf> {
    dunce::canonicalize(path)?.try_into().map_err(camino::FromPathBufError::into_io_error)
}

/// Removes `.` and resolves `..` without asking the file system, as if there were no links.
pub fn tidied(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components().filter(|part| *part != Component::CurDir) {
        // A relative path keeps the `..` that lead out of its start.
        let can_go_up = tidy.file_name().is_some() || tidy.has_root();
        if part == Component::ParentDir && can_go_up {
            tidy.pop();
        } else {
            tidy.push(part);
        }
    }
    tidy
}

/// `path` from `root`, [`tidied`].
pub fn joined(root: &Utf8Path, path: &str) -> Utf8PathBuf {
    tidied(root.join(path).as_ref()).to_string_lossy().into_owned().into()
}

/// A relative path as the store has it: [`tidied`], and with forward slashes.
pub fn normalized(path: &Utf8Path) -> String {
    joined(path, "").iter().collect::<Vec<_>>().join("/")
}

/// `path` relative to `root`, with forward slashes.
pub fn relative(path: &Utf8Path, root: &Utf8Path) -> Option<String> {
    Some(pathdiff::diff_utf8_paths(path, root)?.iter().collect::<Vec<_>>().join("/"))
}

/// The manifest of the package that holds `path`.
pub fn nearest_manifest(path: &Utf8Path) -> Option<Utf8PathBuf> {
    path.ancestors()
        .map(|directory| directory.join("Cargo.toml"))
        .find(|manifest| manifest.is_file())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_steps_up_that_leave_a_relative_path_stay() {
        let paths = ["./a/./b", "a/../../b/c/..", "../../a", "a/.."];
        assert_eq!(paths.map(|path| normalized(path.into())), ["a/b", "../b", "../../a", ""]);
        assert_eq!(joined("/a".into(), "../../b"), "/b");
    }
}
