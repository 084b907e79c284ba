//! The state of a file, as far as a test can tell it from another.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use camino::Utf8PathBuf;

use super::digests::Digests;
use crate::model::{Access, digest};
use crate::passes::fact::MISSING;
use crate::toolchain::git;
use crate::toolchain::paths::{self, canonical};
use crate::toolchain::workspace::Workspace;
use crate::{platform, text};

/// How far the file system's clock can be behind ours.
const LAG: Duration = Duration::from_millis(12);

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
            return Some(within.to_string_lossy().into_owned());
        }
        git::top(&self.root).filter(|top| file.starts_with(top))?;
        paths::relative(file.to_string_lossy().as_ref().into(), &self.root)
    }

    /// The paths by which a test may have come to a file. For one outside the repository we cannot tell
    /// whether it has named the file, or has gone up from the checkout, which can be elsewhere next time.
    pub fn names_of(&self, file: &Path, access: Access) -> Vec<String> {
        if let Some(name) = self.name_of(file) {
            return vec![name];
        }
        let absolute = file.to_string_lossy().into_owned();
        if access == Access::LookedAt && file.is_dir() {
            return vec![absolute];
        }
        let relative = paths::relative(absolute.as_str().into(), &self.root);
        [absolute].into_iter().chain(relative).collect()
    }

    /// `path` starts at the workspace root, unless it is absolute.
    pub fn digest(&mut self, path: &Path, access: Access) -> u64 {
        let full = self.full(path);
        let Ok(entry) = full.symlink_metadata() else { return MISSING };
        let link = entry.is_symlink().then(|| full.read_link().ok()).flatten();
        let link = link.map(|to| to.strip_prefix(&self.root).unwrap_or(&to).display().to_string());
        let file = if link.is_some() { full.metadata().ok() } else { Some(entry) };
        let contents = file.map(|file| {
            let contents = self.contents(path, &file, access).map_err(|error| error.kind());
            (platform::owner_mode(&file), contents)
        });
        digest(format!("{link:?} {contents:?}"))
    }

    /// The digest of what a test met which started at `time`. `None` if the file has been written or
    /// removed since.
    pub fn digest_at(&mut self, path: &Path, access: Access, time: Duration) -> Option<u64> {
        let digest = self.digest(path, access);
        let full = self.full(path);
        let counts = |file: &Metadata| !file.is_dir() || access == Access::Opened;
        let both = [full.symlink_metadata(), full.metadata()].into_iter().flatten();
        let is_written = both.filter(counts).any(|file| is_written_since(&file, time));
        (digest != MISSING && !is_written).then_some(digest)
    }

    fn full(&self, path: &Path) -> PathBuf {
        self.root.as_std_path().join(path)
    }

    fn contents(&mut self, path: &Path, file: &Metadata, access: Access) -> io::Result<String> {
        let full = self.full(path);
        if file.is_file() {
            let file = fs_err::File::open(full)?;
            let name = text::name_of(path.as_os_str().as_encoded_bytes());
            return self.digests.of(&name, &file, || text::digest_all(BufReader::new(&file)));
        }
        if !file.is_dir() || access == Access::LookedAt {
            return Ok(if file.is_dir() { "a directory" } else { "a device" }.to_owned());
        }
        let mut names = Vec::new();
        for entry in fs_err::read_dir(full)? {
            let entry = entry?;
            let path = entry.path();
            let is_ours =
                path == self.target_dir || path.extension() == Some(OsStr::new("profraw"));
            if !is_ours {
                let kind = entry.file_type()?;
                names.push((entry.file_name(), kind.is_dir(), kind.is_symlink()));
            }
        }
        names.sort();
        Ok(format!("{names:?}"))
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        self.digests.save(|name| self.root.join(name).exists());
    }
}

/// `time` is since 1970.
pub fn is_written_since(file: &Metadata, time: Duration) -> bool {
    let modified = || file.modified().ok()?.duration_since(SystemTime::UNIX_EPOCH).ok();
    let written = platform::file_stamp(file).map(|stamp| stamp.changed).or_else(modified);
    written.is_none_or(|written| written + LAG > time)
}
