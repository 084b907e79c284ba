//! Where a collection keeps its temporary files.

use camino::{Utf8Path, Utf8PathBuf};

use crate::console;
use crate::error::{Error, Result};

/// A directory for one collection's temporary files, and the sole use of its build directory.
pub struct Scratch {
    pub path: Utf8PathBuf,
    _lock: fs_err::File,
}

impl Scratch {
    pub fn claim(build_dir: &Utf8Path) -> Result<Self> {
        fs_err::create_dir_all(build_dir)?;
        let lock = fs_err::File::create(build_dir.join("collect.lock"))?;
        if lock.try_lock().is_err() {
            console::status("Blocking", "waiting for another collection in this workspace");
            lock.lock()?;
        }
        let mut path = build_dir.join("scratch");
        if path.as_str().contains('%') {
            // The profile runtime would take it for a pattern.
            path = Utf8PathBuf::try_from(tempfile::tempdir()?.keep()).map_err(Error::unfinished)?;
        } else if path.exists() {
            // Left by a collection that was killed.
            fs_err::remove_dir_all(&path)?;
        }
        fs_err::create_dir_all(&path)?;
        Ok(Self { path, _lock: lock })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs_err::remove_dir_all(&self.path);
    }
}
