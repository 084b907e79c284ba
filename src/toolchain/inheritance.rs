//! What a package takes from its workspace's manifest. A path dependency can belong to another workspace
//! than ours. <https://doc.rust-lang.org/cargo/reference/workspaces.html>

use camino::{Utf8Path, Utf8PathBuf};
use toml::Table;

use crate::model::digest;

/// The manifest with the `[workspace]` table from which the package with this `manifest` inherits keys.
pub fn workspace_manifest(manifest: &Utf8Path) -> Option<Utf8PathBuf> {
    let text = fs_err::read(manifest).ok()?;
    // An inherited key is written as `KEY.workspace = true`.
    memchr::memmem::find(&text, b"workspace")?;
    let table: Table = toml::from_slice(&text).ok()?;
    if let Some(root) = table.get("package").and_then(|package| package.get("workspace")?.as_str())
    {
        return Some(manifest.with_file_name(root).join("Cargo.toml"));
    }
    let mut above = manifest.ancestors().skip(1).map(|folder| folder.join("Cargo.toml"));
    above.find(|file| read(file).is_some_and(|table| table.contains_key("workspace")))
}

/// A digest of the keys that the package can inherit, and that cargo's unit graph does not show.
pub fn inherited_keys(manifest: &Utf8Path) -> u64 {
    let table = workspace_manifest(manifest).and_then(|file| read(&file)).unwrap_or_default();
    let keys = ["package", "lints"].map(|key| table.get("workspace")?.get(key));
    digest(format!("{keys:?}"))
}

/// Cargo itself reports a manifest that cannot be read.
fn read(manifest: &Utf8Path) -> Option<Table> {
    toml::from_slice(&fs_err::read(manifest).ok()?).ok()
}
