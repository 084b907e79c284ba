//! The relative paths that the store uses.

use camino::{Utf8Path, Utf8PathBuf};

use crate::toolchain::paths;
use crate::toolchain::workspace::Workspace;

/// Turns paths on this machine into the store's.
pub struct Paths {
    pub root: Utf8PathBuf,
    pub(super) target_dir: Utf8PathBuf,
    members: Vec<Utf8PathBuf>,
}

impl Paths {
    pub fn new(workspace: &Workspace) -> Self {
        let members = workspace.members().iter().filter_map(|member| member.manifest_path.parent());
        Self {
            root: paths::canonical(workspace.root()),
            target_dir: paths::canonical(workspace.target_dir()),
            members: members.map(paths::canonical).collect(),
        }
    }

    /// Like [`Self::relative`], for a file under the root or a member; `None` for any other.
    pub fn of_local(&self, path: &Utf8Path) -> Option<String> {
        let path = paths::existing(&self.root.join(path)).ok()?;
        self.members.iter().chain([&self.root]).find(|directory| path.starts_with(directory))?;
        self.relative(&path)
    }

    /// Like [`Self::relative`], but quick for a path under the root, whose links it leaves alone.
    pub fn name_of(&self, path: &Utf8Path) -> Option<String> {
        match path.strip_prefix(&self.root) {
            Ok(within) if !path.starts_with(&self.target_dir) => Some(paths::normalized(within)),
            _ => self.relative(path),
        }
    }

    /// Returns `None` for generated files.
    pub fn relative(&self, path: &Utf8Path) -> Option<String> {
        let path = paths::canonical(&self.root.join(path));
        paths::relative(&path, &self.root).filter(|_| !path.starts_with(&self.target_dir))
    }
}
