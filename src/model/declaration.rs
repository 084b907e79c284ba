//! Where the compiler looks for the file of a module.

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

/// A `mod name;` declaration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Declaration {
    /// The inline modules around the declaration, as directories.
    pub within: Utf8PathBuf,
    pub name: String,
    /// The values of its `path` attributes.
    pub paths: Vec<String>,
    pub is_test: bool,
}

impl Declaration {
    /// The files that may hold this module, which `file` declares. `owns_directory` is true of a
    /// file that acts as a `mod.rs`, and is returned for each.
    /// <https://doc.rust-lang.org/reference/items/modules.html#the-path-attribute>
    pub fn files(&self, file: &Utf8Path, owns_directory: bool) -> Vec<(Utf8PathBuf, bool)> {
        let directory = file.parent().unwrap_or(file);
        let children = if owns_directory { directory.to_owned() } else { file.with_extension("") };
        let children = children.join(&self.within);
        let base = if self.within.as_str().is_empty() { directory } else { &children };
        let mut files: Vec<_> = self.paths.iter().map(|path| (base.join(path), true)).collect();
        files.push((children.join(format!("{}.rs", self.name)), false));
        files.push((children.join(&self.name).join("mod.rs"), true));
        files
    }
}
