//! A command's directory for temporary files. It lies inside a build directory, and holds the lock
//! that keeps other commands out of that one.

use camino::{Utf8Path, Utf8PathBuf};
use tempfile::TempDir;

use super::relocation;
use super::workspace::Workspace;
use crate::error::{Error, Result};
use crate::events::{self, Event};

const PREFIX: &str = ".scratch-";
const LOCK: &str = ".lock";

/// Removed when it is dropped, or by the next command if this one is killed.
pub struct Scratch {
    pub path: Utf8PathBuf,
    _directory: TempDir,
    /// Tells other commands that the files are in use.
    _in_use: fs_err::File,
    build_lock: Option<fs_err::File>,
}

impl Scratch {
    /// Locks `build_dir`, waiting for other commands if need be, and makes a scratch directory in it.
    pub fn claim(workspace: &Workspace, build_dir: &Utf8Path) -> Result<Self> {
        workspace.occupy()?;
        fs_err::create_dir_all(build_dir)?;
        let build_lock = fs_err::File::create(build_dir.join(LOCK))?;
        if build_lock.try_lock().is_err() {
            events::emit(Event::Waiting);
            build_lock.lock()?;
        }
        remove_abandoned(build_dir)?;
        relocation::tag_as_cache(&workspace.own_dir())?;
        relocation::clean_if_moved(build_dir)?;
        Self::within(build_dir, Some(build_lock))
    }

    /// Makes a second scratch directory, for another call of cargo by the same command.
    pub fn another(&self) -> Result<Self> {
        Self::within(self.path.parent().unwrap_or(&self.path), None)
    }

    fn within(build_dir: &Utf8Path, build_lock: Option<fs_err::File>) -> Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(PREFIX);
        // LLVM's profile runtime expands each `%` in the path of a profile.
        // <https://clang.llvm.org/docs/SourceBasedCodeCoverage.html#running-the-instrumented-program>
        let is_usable = !build_dir.as_str().contains('%');
        let directory = if is_usable { builder.tempdir_in(build_dir) } else { builder.tempdir() }?;
        let path = Utf8PathBuf::try_from(directory.path().to_owned()).map_err(Error::unfinished)?;
        let in_use = fs_err::File::create(path.join(LOCK))?;
        in_use.lock()?;
        Ok(Self { path, _directory: directory, _in_use: in_use, build_lock })
    }

    /// Lets other commands into the build directory.
    pub fn shared(mut self) -> Self {
        self.build_lock.take();
        self
    }

    /// A copy of `file` that a later build cannot change.
    pub fn copy(&self, file: &Utf8Path) -> Result<Utf8PathBuf> {
        let copy = self.path.join(file.file_name().unwrap_or_default());
        fs_err::copy(file, &copy)?;
        Ok(copy)
    }

    /// Copies a program and its `.pdb`, if it has one. Windows looks for symbols beside the program.
    pub fn copy_program(&self, program: &Utf8Path) -> Result<Utf8PathBuf> {
        let name = program.file_stem().unwrap_or_default().replace('-', "_");
        let symbols = program.with_file_name(format!("{name}.pdb"));
        if symbols.exists() {
            self.copy(&symbols)?;
        }
        self.copy(program)
    }
}

fn remove_abandoned(build_dir: &Utf8Path) -> Result<()> {
    for entry in fs_err::read_dir(build_dir)? {
        let entry = entry?;
        let is_in_use = || {
            fs_err::File::open(entry.path().join(LOCK)).is_ok_and(|file| file.try_lock().is_err())
        };
        if entry.file_name().to_string_lossy().starts_with(PREFIX) && !is_in_use() {
            // A test that outlived its command can be writing there. The next command tries again.
            let _ = fs_err::remove_dir_all(entry.path());
        }
    }
    Ok(())
}

/// Removes secrets that release 0.3.0 left in `own_dir`: plain digests of private files and, if it was
/// killed, a copy of the environment.
pub fn remove_old_secrets(own_dir: &Utf8Path) -> Result<()> {
    let digests = own_dir.join("cache/digests.json");
    if digests.exists() {
        fs_err::remove_file(digests)?;
    }
    for build in own_dir.read_dir_utf8()?.flatten().filter(|entry| entry.path().is_dir()) {
        let files = build.path().read_dir_utf8()?.flatten();
        for notes in files.filter(|file| file.file_name().starts_with("last-build-")) {
            remove_abandoned(build.path())?;
            fs_err::remove_file(notes.path())?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copied_program_keeps_its_symbols() {
        let build_dir = tempfile::tempdir().unwrap();
        let scratch_dir = tempfile::tempdir().unwrap();
        let from = Utf8Path::from_path(build_dir.path()).unwrap();
        let path = Utf8Path::from_path(scratch_dir.path()).unwrap().to_owned();
        let _in_use = fs_err::File::create(path.join(LOCK)).unwrap();
        let scratch = Scratch { path, _directory: scratch_dir, _in_use, build_lock: None };
        for name in ["a-b.exe", "a_b.pdb"] {
            fs_err::write(from.join(name), name).unwrap();
        }
        let copy = scratch.copy_program(&from.join("a-b.exe")).unwrap();
        assert_eq!(fs_err::read_to_string(copy.with_file_name("a_b.pdb")).unwrap(), "a_b.pdb");
    }
}
