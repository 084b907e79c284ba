//! Counts the system calls that were refused to a confined driver.

use std::io::{self, Seek, Write};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use camino::Utf8Path;
use tempfile::NamedTempFile;

pub struct Refusals {
    /// Holds the count, for the driver to read.
    file: NamedTempFile,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    count: u32,
    first: Option<String>,
}

impl Refusals {
    pub fn new(scratch: &Utf8Path) -> io::Result<Self> {
        let mut file = NamedTempFile::new_in(scratch)?;
        file.write_all(&0_u32.to_le_bytes())?;
        Ok(Self { file, tally: Mutex::default() })
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    pub fn add(&self, attempt: String) {
        let mut tally = self.tally();
        tally.count = tally.count.wrapping_add(1);
        tally.first.get_or_insert(attempt);
        let mut file = self.file.as_file();
        // This overwrites bytes that the file already has, so not even a full disk makes it fail.
        let _ = file.rewind().and_then(|()| file.write_all(&tally.count.to_le_bytes()));
    }

    pub fn count(&self) -> u32 {
        self.tally().count
    }

    /// Describes the first action that was refused. It is empty if none was.
    pub fn first(&self) -> String {
        self.tally().first.clone().unwrap_or_default()
    }

    fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
