//! The state of a file, and its digest for each question that a test can ask about it.

use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::io::{self, BufReader, Read};
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::model::{Access, MISSING, digest};
use crate::{platform, text};

/// How far the file system's clock can be behind ours.
const LAG: Duration = Duration::from_millis(12);
/// We read no more than this of a file under `/proc` or `/sys`, because some have no end.
const LIVE_BYTES: u64 = 1 << 20;

/// An entry of a folder: its name, whether it is a folder, and whether it is a link.
pub type Entry = (OsString, bool, bool);

/// The directories whose paths differ between checkouts, and so must stay out of digests.
#[derive(Clone, Copy)]
pub struct CheckoutDirs<'a> {
    pub root: &'a Path,
    pub target_dir: &'a Path,
}

impl CheckoutDirs<'_> {
    /// A digest of what a test can learn about `path` by this kind of access. `hash` gives the digest of
    /// a regular file's contents.
    pub fn digest(
        self,
        path: &Path,
        access: Access,
        hash: impl FnOnce(fs_err::File) -> io::Result<String>,
    ) -> u64 {
        let Ok(entry) = path.symlink_metadata() else { return Self::digest_of_nothing(access) };
        let link = if entry.is_symlink() { path.read_link().ok() } else { None };
        let link = link.map(|to| to.strip_prefix(self.root).unwrap_or(&to).display().to_string());
        let kind = (entry.is_file(), entry.is_dir());
        let file = if link.is_some() { path.metadata().ok() } else { Some(entry) };
        match access {
            Access::Kind => digest(format!("{link:?} {kind:?}")),
            // A write would go to the link's target, which may not even have a folder.
            Access::Written if link.is_some() => digest(format!("{link:?}")),
            Access::Written if file.as_ref().is_none_or(platform::can_be_written) => {
                Self::digest_of_nothing(access)
            }
            Access::Written => digest("it cannot be written"),
            Access::Permissions => digest(format!("{:?}", file.as_ref().map(platform::owner_mode))),
            Access::Mode => digest(format!("{:?}", file.as_ref().map(platform::mode))),
            Access::Metadata => {
                let size = |file: &Metadata| file.is_file().then_some(file.len());
                digest(format!("{:?}", file.map(|file| (platform::mode(&file), size(&file)))))
            }
            // A folder's date changes with each file that any test makes there.
            Access::Date => {
                let date = file.filter(Metadata::is_file).and_then(|file| file.modified().ok());
                let since_epoch = date.map(|date| date.duration_since(SystemTime::UNIX_EPOCH));
                digest(format!("{since_epoch:?}"))
            }
            Access::LookedAt | Access::Opened => {
                let contents = file.map(|file| {
                    let contents = self.contents(path, &file, access, hash);
                    (platform::owner_mode(&file), contents.map_err(|error| error.kind()))
                });
                digest(format!("{link:?} {contents:?}"))
            }
        }
    }

    /// The digest for a path that does not exist.
    pub fn digest_of_nothing(access: Access) -> u64 {
        if access == Access::Written { digest("it can be written") } else { MISSING }
    }

    fn contents(
        self,
        path: &Path,
        file: &Metadata,
        access: Access,
        hash: impl FnOnce(fs_err::File) -> io::Result<String>,
    ) -> io::Result<String> {
        if file.is_file() && is_live(path) {
            let file = platform::open_without_waiting(path)?;
            text::digest_all(BufReader::new(file.take(LIVE_BYTES)))
        } else if file.is_file() {
            hash(fs_err::File::open(path)?)
        } else if file.is_dir() && access == Access::Opened {
            Ok(format!("{:?}", self.entries(path)?))
        } else {
            Ok(if file.is_dir() { "a directory" } else { "a device" }.to_owned())
        }
    }

    /// The digest for [`Access::Opened`] that a folder had before some of its entries were changed.
    /// `earlier` has each of those as it was, if it was there.
    pub fn digest_of_earlier_folder(
        self,
        folder: &Path,
        earlier: &[(&OsStr, Option<&Entry>)],
    ) -> io::Result<u64> {
        let changed: rustc_hash::FxHashSet<&OsStr> =
            earlier.iter().map(|(name, _)| *name).collect();
        let mut entries = self.entries(folder)?;
        entries.retain(|(name, ..)| !changed.contains(name.as_os_str()));
        entries.extend(earlier.iter().filter_map(|(_, entry)| entry.cloned()));
        entries.sort();
        // The text must be exactly what `Self::digest` formats for a folder that is no link.
        let contents: Result<_, io::ErrorKind> = Ok(format!("{entries:?}"));
        let contents = Some((platform::owner_mode(&folder.metadata()?), contents));
        Ok(digest(format!("{:?} {contents:?}", None::<String>)))
    }

    fn entries(self, folder: &Path) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for entry in fs_err::read_dir(folder)? {
            let entry = entry?;
            let path = entry.path();
            if path != self.target_dir && !is_stray_profile(&entry.file_name()) {
                let kind = entry.file_type()?;
                entries.push((entry.file_name(), kind.is_dir(), kind.is_symlink()));
            }
        }
        entries.sort();
        Ok(entries)
    }
}

/// Whether a file has the name that an instrumented program gives its profile if its environment is cleared.
/// <https://doc.rust-lang.org/rustc/instrument-coverage.html#running-the-instrumented-binary-to-generate-raw-coverage-profiling-data>
pub fn is_stray_profile(name: &OsStr) -> bool {
    name.to_str().is_some_and(|name| name.starts_with("default_") && name.ends_with(".profraw"))
}

/// Whether the kernel generates the file at each read, so that its dates say nothing.
fn is_live(path: &Path) -> bool {
    path.starts_with("/proc") || path.starts_with("/sys")
}

/// Whether the answer to a question about this path may be another than it was at `time`.
pub fn may_have_changed(path: &Path, access: Access, time: Duration) -> bool {
    let counts = |file: &Metadata| match access {
        // The date of a folder changes with its entries, and these two hardly ever change.
        Access::Kind | Access::Written => false,
        Access::Opened => file.is_file() || file.is_dir() || file.is_symlink(),
        _ => file.is_file() || file.is_symlink(),
    };
    let link_and_target = [path.symlink_metadata(), path.metadata()].into_iter().flatten();
    !is_live(path) && link_and_target.filter(counts).any(|file| is_written_since(&file, time))
}

/// Whether the file may have been written after `time`, which counts from the Unix epoch.
pub fn is_written_since(file: &Metadata, time: Duration) -> bool {
    let modified = || file.modified().ok()?.duration_since(SystemTime::UNIX_EPOCH).ok();
    let written = platform::file_stamp(file).map(|stamp| stamp.changed).or_else(modified);
    written.is_none_or(|written| written + LAG > time)
}
