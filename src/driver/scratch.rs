//! One command's copies of the driver's files, which a later build cannot change.

use camino::{Utf8Path, Utf8PathBuf};
use tempfile::TempDir;

use crate::error::{Error, Result};

const PREFIX: &str = "running-";
const LOCK: &str = ".lock";

pub struct Scratch {
    path: Utf8PathBuf,
    _directory: TempDir,
    /// Tells other commands that the directory is in use.
    _lock: fs_err::File,
}

impl Scratch {
    /// Also returns a lock that keeps other commands out of the crate at `directory`.
    pub fn claim(directory: &Utf8Path) -> Result<(fs_err::File, Self)> {
        fs_err::create_dir_all(directory)?;
        let building = lock(directory)?;
        for entry in fs_err::read_dir(directory)? {
            let entry = entry?;
            let is_free = || {
                fs_err::File::open(entry.path().join(LOCK))
                    .is_ok_and(|file| file.try_lock().is_ok())
            };
            // Left by a command that was killed.
            if entry.file_name().to_string_lossy().starts_with(PREFIX) && is_free() {
                let _ = fs_err::remove_dir_all(entry.path());
            }
        }
        let own = tempfile::Builder::new().prefix(PREFIX).tempdir_in(directory)?;
        let path = Utf8PathBuf::try_from(own.path().to_owned()).map_err(Error::unfinished)?;
        Ok((building, Self { _lock: lock(&path)?, _directory: own, path }))
    }

    pub fn path(&self) -> &Utf8Path {
        &self.path
    }

    pub fn copy(&self, file: &Utf8Path) -> Result<Utf8PathBuf> {
        let copy = self.path.join(file.file_name().unwrap_or_default());
        fs_err::copy(file, &copy)?;
        Ok(copy)
    }
}

fn lock(directory: &Utf8Path) -> Result<fs_err::File> {
    let file = fs_err::File::create(directory.join(LOCK))?;
    file.lock()?;
    Ok(file)
}
