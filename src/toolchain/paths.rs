//! Paths as cargo and the compiler write them.

use std::io;
use std::path::{Component, Path, PathBuf};

use camino::{Utf8Path, Utf8PathBuf};

/// A path without links or `..`, if it exists.
pub fn canonical(path: &Utf8Path) -> Utf8PathBuf {
    existing(path).unwrap_or_else(|_| path.to_owned())
}

/// A path without links or `..`. On Windows std's would start with `\\?\`, unlike any that cargo gives.
pub fn existing(path: &Utf8Path) -> io::Result<Utf8PathBuf> {
    dunce::canonicalize(path)?.try_into().map_err(camino::FromPathBufError::into_io_error)
}

/// Without `.`, and without any `..` that could be taken out if there were no links.
pub fn tidied(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components().filter(|part| *part != Component::CurDir) {
        if part != Component::ParentDir || tidy.file_name().is_none() && !tidy.has_root() {
            tidy.push(part);
        } else {
            tidy.pop();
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
    Vec::from_iter(&joined(path, "")).join("/")
}

/// The way from `root` to `path`, with forward slashes.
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
