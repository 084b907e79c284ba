//! The files that facts are about: their names in the store, and their digests now.

use std::io::BufReader;
use std::path::{MAIN_SEPARATOR, Path, PathBuf};
use std::time::Duration;

use camino::Utf8PathBuf;

use super::digests::Digests;
use crate::model::Access;
use crate::passes::fact::MISSING;
use crate::text;
use crate::toolchain::file_state::{self, CheckoutDirs};
use crate::toolchain::git;
use crate::toolchain::paths::{self, canonical};
use crate::toolchain::workspace::Workspace;

pub struct Files {
    pub root: Utf8PathBuf,
    pub target_dir: Utf8PathBuf,
    digests: Digests,
}

impl Files {
    pub fn new(workspace: &Workspace) -> Self {
        Self {
            root: canonical(workspace.root()),
            target_dir: canonical(workspace.target_dir()),
            digests: Digests::load(&workspace.own_dir()),
        }
    }

    /// Its path from the workspace root, if it is in the repository.
    pub fn name_of(&self, file: &Path) -> Option<String> {
        if let Ok(within) = file.strip_prefix(&self.root) {
            return Some(within.to_string_lossy().replace(MAIN_SEPARATOR, "/"));
        }
        git::top(&self.root).filter(|top| file.starts_with(top))?;
        paths::relative(file.to_string_lossy().as_ref().into(), &self.root)
    }

    /// The paths by which a test may have come to a file. For one near the repository we cannot tell
    /// whether it has named the file, or has gone up from the checkout, which can be elsewhere next time.
    pub fn names_of(&self, file: &Path, is_above: bool) -> Vec<String> {
        if let Some(name) = self.name_of(file) {
            return vec![name];
        }
        let absolute = file.to_string_lossy().into_owned();
        let is_near = is_above || file.iter().nth(1) == self.root.as_std_path().iter().nth(1);
        let relative = paths::relative(absolute.as_str().into(), &self.root).filter(|_| is_near);
        [absolute].into_iter().chain(relative).collect()
    }

    /// `path` starts at the workspace root, unless it is absolute.
    pub fn digest(&mut self, path: &Path, access: Access) -> u64 {
        let checkout =
            CheckoutDirs { root: self.root.as_ref(), target_dir: self.target_dir.as_ref() };
        checkout.digest(&self.full(path), access, |file| {
            let name = text::name_of(path.as_os_str().as_encoded_bytes());
            self.digests.of(&name, &file, || text::digest_all(BufReader::new(&file)))
        })
    }

    /// The digest of what a test met which started at `time`. `None` if the file has been written or
    /// removed since.
    pub fn digest_at(&mut self, path: &Path, access: Access, time: Duration) -> Option<u64> {
        let digest = self.digest(path, access);
        let is_changed = file_state::may_have_changed(&self.full(path), access, time);
        (digest != MISSING && !is_changed).then_some(digest)
    }

    fn full(&self, path: &Path) -> PathBuf {
        self.root.as_std_path().join(path)
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        self.digests.save(|name| self.root.join(name).exists());
    }
}
