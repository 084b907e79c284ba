//! Paths as cargo and the compiler write them.

use camino::{Utf8Path, Utf8PathBuf};

/// A path without links or `..`, if it exists.
pub fn canonical(path: &Utf8Path) -> Utf8PathBuf {
    path.canonicalize_utf8().unwrap_or_else(|_| path.to_owned())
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
