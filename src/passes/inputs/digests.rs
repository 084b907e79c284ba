//! The digests of files, kept between commands so that a file is hashed once for each change.

use std::collections::BTreeMap;
use std::io;
use std::time::SystemTime;

use camino::{Utf8Path, Utf8PathBuf};

use crate::events;
use crate::platform::{self, FileStamp};
use crate::toolchain::{scratch, secret};

pub struct Digests {
    path: Utf8PathBuf,
    entries: BTreeMap<String, (FileStamp, String)>,
    has_changed: bool,
}

impl Digests {
    /// It is only a cache, so one that cannot be read is empty.
    pub fn load(directory: &Utf8Path) -> Self {
        let path = directory.join("cache").join("digests");
        Self { entries: secret::load(path.as_ref()).unwrap_or_default(), path, has_changed: false }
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
        if stamp.is_settled_at(now) && platform::file_stamp(&file.metadata()?) == Some(stamp) {
            self.entries.insert(name.to_owned(), (stamp, digest.clone()));
            self.has_changed = true;
        }
        Ok(digest)
    }

    /// Forgets the files that no longer `exist`. A directory that cannot be written only costs time.
    pub fn save(&mut self, exists: impl Fn(&str) -> bool) {
        if self.has_changed {
            self.entries.retain(|name, _| exists(name));
            events::survive("keep files' digests", secret::save(self.path.as_ref(), &self.entries));
            let own_dir = self.path.ancestors().nth(2).unwrap_or(&self.path);
            events::survive("remove old files", scratch::remove_old_secrets(own_dir));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_file_is_hashed_again_only_if_it_was_written_whatever_its_date_says() {
        let directory = tempfile::tempdir().unwrap();
        let directory = Utf8Path::from_path(directory.path()).unwrap();
        let path = directory.join("data");
        let was_hashed = Cell::new(false);
        let write = |text| {
            fs_err::write(&path, text).unwrap();
            fs_err::File::open(&path).unwrap().file().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        };
        let digest = || {
            let mut digests = Digests::load(directory);
            let file = fs_err::File::open(&path).unwrap();
            let hash = || {
                was_hashed.set(true);
                io::read_to_string(&file)
            };
            let digest = digests.of("data", &file, hash).unwrap();
            digests.save(|_| true);
            (digest, was_hashed.take())
        };
        write("old");
        std::thread::sleep(Duration::from_millis(2100));
        let has_stamps = platform::file_stamp(&fs_err::metadata(&path).unwrap()).is_some();
        assert_eq!([digest(), digest()], [("old".into(), true), ("old".into(), !has_stamps)]);
        write("new");
        assert_eq!(digest(), ("new".into(), true));
        write("wen");
        assert_eq!(digest(), ("wen".into(), true));
    }
}
