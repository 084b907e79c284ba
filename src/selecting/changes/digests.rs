//! The digests of files, kept between commands so that a file is hashed once for each change.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use camino::{Utf8Path, Utf8PathBuf};

use crate::platform::{self, FileStamp};

/// A second write within one tick of the file system's clock leaves the stamp as it is.
const TICK: Duration = Duration::from_millis(50);
/// Of a file system that keeps no fractions of a second.
const COARSE_TICK: Duration = Duration::from_secs(2);

type Entries = BTreeMap<String, (FileStamp, String)>;

pub struct Digests {
    path: Utf8PathBuf,
    entries: Entries,
    has_changed: bool,
}

impl Digests {
    /// It is only a cache, so one that cannot be read is empty.
    pub fn load(directory: &Utf8Path) -> Self {
        let path = directory.join("cache").join("digests.json");
        let entries = fs_err::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok());
        Self { path, entries: entries.unwrap_or_default(), has_changed: false }
    }

    /// The digest of the open `file`, from `hash` unless the file is as it was last time.
    pub fn of(
        &mut self,
        name: &str,
        file: &fs_err::File,
        hash: impl FnOnce() -> io::Result<String>,
    ) -> io::Result<String> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let Some(stamp) = platform::file_stamp(&file.metadata()?) else { return hash() };
        if let Some((_, digest)) = self.entries.get(name).filter(|(known, _)| *known == stamp) {
            return Ok(digest.clone());
        }
        let digest = hash()?;
        let tick = if stamp.changed.subsec_nanos() == 0 { COARSE_TICK } else { TICK };
        if stamp.changed + tick < now && platform::file_stamp(&file.metadata()?) == Some(stamp) {
            self.entries.insert(name.to_owned(), (stamp, digest.clone()));
            self.has_changed = true;
        }
        Ok(digest)
    }

    /// Forgets the files that no longer `exist`. A directory that cannot be written only costs time.
    pub fn save(&mut self, exists: impl Fn(&str) -> bool) {
        if self.has_changed {
            self.entries.retain(|name, _| exists(name));
            let _ = self.replace_file();
        }
    }

    fn replace_file(&self) -> io::Result<()> {
        let directory = self.path.with_file_name("");
        fs_err::create_dir_all(&directory)?;
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(&serde_json::to_vec(&self.entries)?)?;
        Ok(file.persist(&self.path).map(drop)?)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn a_file_is_hashed_again_only_if_it_was_written_whatever_its_date_says() {
        let directory = tempfile::tempdir().unwrap();
        let directory = Utf8Path::from_path(directory.path()).unwrap();
        let (path, hashed) = (directory.join("data"), Cell::new(false));
        let write = |text| {
            fs_err::write(&path, text).unwrap();
            fs_err::File::open(&path).unwrap().file().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        };
        let digest = || {
            let (mut digests, file) =
                (Digests::load(directory), fs_err::File::open(&path).unwrap());
            let hash = || (hashed.set(true), io::read_to_string(&file)).1;
            let digest = digests.of("data", &file, hash).unwrap();
            digests.save(|_| true);
            (digest, hashed.take())
        };
        write("old");
        std::thread::sleep(COARSE_TICK + TICK);
        let has_stamps = platform::file_stamp(&fs_err::metadata(&path).unwrap()).is_some();
        assert_eq!([digest(), digest()], [("old".into(), true), ("old".into(), !has_stamps)]);
        write("new");
        assert_eq!(digest(), ("new".into(), true));
        write("wen");
        assert_eq!(digest(), ("wen".into(), true));
    }
}
