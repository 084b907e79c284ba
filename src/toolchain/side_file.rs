//! Cache files that we keep beside cargo's outputs. Several processes can use one at the same time.

use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

/// `None` if the file is missing or damaged.
pub fn load<T: DeserializeOwned>(path: &Path) -> Option<T> {
    postcard::from_bytes(&fs_err::read(path).ok()?).ok()
}

pub fn save(path: &Path, value: &impl Serialize) -> Result<()> {
    replace(path, &postcard::to_allocvec(value).map_err(Error::unfinished)?)
}

/// Replaces the file atomically, so that no reader sees a part of it.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
    file.write_all(bytes)?;
    file.persist(path).map_err(io::Error::from)?;
    Ok(())
}

/// Removes the file if it exists.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs_err::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => Ok(()),
    }
}
