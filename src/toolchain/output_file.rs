//! Writing a file of the user's: it is replaced whole, or stays as it was.

#![expect(
    clippy::disallowed_types,
    clippy::disallowed_methods,
    reason = "an error names the user's path, and not that of a draft"
)]

use std::fs::{File, OpenOptions};
use std::io::{self, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use camino::Utf8Path;
use tempfile::TempPath;

use crate::error::{Error, Result};
use crate::platform::files;

/// We follow as many symbolic links as Linux does.
/// <https://man7.org/linux/man-pages/man7/path_resolution.7.html>
const MOST_LINKS: usize = 40;

/// Makes the file at `path` hold what `contents` writes, and makes its folder if need be. A link is
/// followed, and an old file's mode is kept. A device or a pipe is simply written to.
pub fn replace(
    path: &Utf8Path,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let written = destination(path.as_ref()).and_then(|destination| match destination {
        Destination::File(file) => replace_file(&file, contents),
        // Append, so that `/dev/stdout` does not truncate a file that the shell has opened with `>>`.
        Destination::Stream => stream(OpenOptions::new().append(true).open(path)?, contents),
    });
    written.map_err(|error| {
        let hint = match error.kind() {
            ErrorKind::FileTooLarge => "raise the limit on the size of files, `ulimit -f`",
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "make room on its disk",
            _ => "name a file that you may write",
        };
        Error::unfinished(format!("cannot write `{path}`: {error}")).hint(hint)
    })
}

/// Writes to a pipe or a terminal.
pub fn stream(
    out: impl Write,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    match write_buffered(out, contents) {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

fn write_buffered(
    out: impl Write,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    contents(&mut out)?;
    out.flush()
}

enum Destination {
    /// An ordinary file, which need not exist. The path is absolute and is no link.
    File(PathBuf),
    Stream,
}

fn destination(path: &Path) -> io::Result<Destination> {
    if path.metadata().is_ok_and(|file| !file.is_file()) {
        return Ok(Destination::Stream);
    }
    // `canonicalize` would fail on a link to a file that is yet to be written.
    let mut path = std::path::absolute(path)?;
    for _ in 0..MOST_LINKS {
        let directory = path.parent().ok_or(ErrorKind::IsADirectory)?;
        fs_err::create_dir_all(directory)?;
        if directory.canonicalize().is_ok_and(|real| files::holds_descriptors(&real)) {
            return Ok(Destination::Stream);
        }
        if !path.is_symlink() {
            return Ok(Destination::File(path));
        }
        path = directory.join(path.read_link()?);
    }
    Err(io::Error::other("its links lead in a circle"))
}

fn replace_file(
    path: &Path,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    // Opening it checks that we may write it. A rename would replace even a read-only file.
    let old = match OpenOptions::new().write(true).open(path) {
        Ok(old) => Some(old),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    let mut draft = match (Draft::beside(path), &old) {
        (Ok(draft), _) => draft,
        (Err(error), Some(old)) if is_fixed_in_place(&error) => {
            let draft = tempfile::tempfile()?;
            write_buffered(&draft, contents)?;
            return overwrite(old, &draft);
        }
        (Err(error), _) => return Err(error),
    };
    if let Some(old) = &old {
        let old = old.metadata()?;
        files::copy_owner(&old, &draft.file);
        // Some file systems have one mode for all files, and refuse to set it.
        if draft.file.metadata()?.permissions() != old.permissions() {
            draft.file.set_permissions(old.permissions())?;
        }
    }
    write_buffered(&draft.file, contents)?;
    // A network file system may report a full disk no sooner than this.
    draft.file.sync_all()?;
    match (draft.rename_to(path), &old) {
        (Err(error), Some(old)) if is_fixed_in_place(&error) => overwrite(old, &draft.file),
        (renamed, _) => renamed,
    }
}

/// Whether a file cannot be exchanged for another: its folder is closed to us, or the file is
/// mounted by itself, as into a container.
fn is_fixed_in_place(error: &io::Error) -> bool {
    use ErrorKind::{PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | ResourceBusy)
}

/// Copies a finished draft into `old`. The end goes first, so that a full disk shows while all of
/// the old contents are still there.
fn overwrite(mut old: &File, mut draft: &File) -> io::Result<()> {
    let old_length = old.seek(SeekFrom::End(0))?;
    draft.seek(SeekFrom::Start(old_length))?;
    if let Err(error) = io::copy(&mut draft, &mut old) {
        old.set_len(old_length)?;
        return Err(error);
    }
    old.rewind()?;
    draft.rewind()?;
    io::copy(&mut draft.take(old_length), &mut old)?;
    old.set_len(draft.metadata()?.len())
}

/// The new contents, in the folder of the file that they are for. It is removed when it is dropped.
struct Draft {
    file: File,
    /// Where the system allows, the draft has no name until the end, so that even a kill leaves no file.
    name: Option<TempPath>,
}

impl Draft {
    fn beside(path: &Path) -> io::Result<Self> {
        if let Some(file) = path.parent().and_then(files::create_unnamed) {
            return Ok(Self { file, name: None });
        }
        // `tempfile` itself would make a file that only its owner can read.
        let (file, name) = with_free_name(path, |name| File::create_new(name))?;
        Ok(Self { file, name: Some(name) })
    }

    fn rename_to(&mut self, path: &Path) -> io::Result<()> {
        let name = match self.name.take() {
            Some(name) => name,
            None => with_free_name(path, |name| files::give_name(&self.file, name))?.1,
        };
        std::fs::rename(&name, path)
    }
}

/// Has `create` make a file beside `path`.
fn with_free_name<T>(
    path: &Path,
    create: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<(T, TempPath)> {
    let directory = path.parent().unwrap_or(path);
    Ok(tempfile::Builder::new().prefix(".covrel-").make_in(directory, create)?.into_parts())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_halfway_leaves_the_old_file_and_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let folder = Utf8Path::from_path(folder.path()).unwrap();
        fs_err::write(folder.join("old"), "old").unwrap();
        for name in ["old", "new"] {
            let failed = replace(&folder.join(name), |out| {
                out.write_all(&[0; 100_000])?;
                Err(ErrorKind::StorageFull.into())
            });
            assert!(failed.unwrap_err().render().contains("make room"));
        }
        assert_eq!(fs_err::read_to_string(folder.join("old")).unwrap(), "old");
        assert_eq!(fs_err::read_dir(folder).unwrap().count(), 1);
    }

    #[test]
    fn overwriting_gives_the_draft_whatever_the_lengths() {
        for new in ["", "ab", "abcd", "abcdefgh"] {
            let mut old = tempfile::NamedTempFile::new().unwrap();
            old.write_all(b"1234").unwrap();
            let mut draft = tempfile::tempfile().unwrap();
            draft.write_all(new.as_bytes()).unwrap();
            overwrite(old.as_file(), &draft).unwrap();
            assert_eq!(fs_err::read_to_string(old.path()).unwrap(), new);
        }
    }
}
