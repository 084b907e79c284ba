//! The files that the linker's stand-in leaves beside a program. Each is named after the program, with
//! one more extension.

use std::io;
use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::llvm::code::Contents;
use crate::model::Prints;
use crate::platform;
use crate::platform::shim::HAS_RECORDER;
use crate::toolchain::side_file;

/// See [`contents`].
pub const CONTENTS: &str = "contents";
pub const PRINTS: &str = "prints";
/// The code of the program's own crate, and the paths of its libraries.
pub const OWN_CODE: &str = "code";
/// See [`Graph::pieces`](crate::llvm::code::Graph::pieces).
pub const PIECES: &str = "pieces";
/// The program's [`PIECES`] as they were when its tests last passed.
pub const PASSED: &str = "passed";

/// Removes what an earlier link has left beside a program.
pub fn forget(program: &Path) -> io::Result<()> {
    side_file::remove(&beside(program, PRINTS))?;
    side_file::remove(&beside(program, HAS_RECORDER))
}

pub fn beside(program: &Path, extension: &str) -> PathBuf {
    program.with_added_extension(extension)
}

/// The path that a program was linked under, beside which our files lie. Cargo gives a program a second
/// name without a hash, so we look for a file of the same size and date.
pub fn linked_path(program: &Path) -> Option<PathBuf> {
    let program = &platform::program_file(program);
    let version = |path: &Path| path.metadata().ok().map(|file| (file.len(), file.modified().ok()));
    if beside(program, PRINTS).exists() {
        return Some(program.to_owned());
    }
    let name = platform::program_stem(program).file_name()?.to_str()?.replace('-', "_");
    version(program)?;
    let entries = |folder: &Path| fs_err::read_dir(folder).into_iter().flatten().flatten();
    let profile = program.ancestors().skip(1).find(|folder| !folder.ends_with("examples"))?;
    // In cargo's new layout, each unit has `build/PACKAGE/HASH/out`.
    let units = entries(&profile.join("build")).flat_map(|package| entries(&package.path()));
    let folders = ["deps", ""].map(|folder| program.with_file_name(folder));
    let folders = folders.into_iter().chain(units.map(|unit| unit.path().join("out")));
    folders
        .flat_map(|folder| entries(&folder))
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(&name))
        .map(|entry| entry.path())
        .find(|other| version(other) == version(program) && beside(other, PRINTS).exists())
}

/// `None` if the program was not linked through us.
pub fn prints(program: &Path) -> Option<Prints> {
    side_file::load(&beside(&linked_path(program)?, PRINTS))
}

/// What a program has code of, and the libraries that it was linked with.
pub fn contents(program: &Path) -> Option<(Contents, Vec<PathBuf>)> {
    side_file::load(&beside(&linked_path(program)?, CONTENTS))
}

/// Whether the link of a test binary was skipped, so that only an empty file is in its place.
pub fn is_unlinked(program: &Path) -> bool {
    platform::program_file(program).metadata().is_ok_and(|file| file.len() == 0)
}

/// Moves a program, with its prints.
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    let _ = fs_err::rename(beside(from, PRINTS), beside(to, PRINTS));
    Ok(fs_err::rename(from, to)?)
}

/// Saves empty prints, for a program that only starts others and has no code of the user's.
pub fn mark_empty(program: &Path) -> Result<()> {
    side_file::save(&beside(program, PRINTS), &Prints { has_probe: true, ..Prints::default() })
}

/// Remembers a program's code, so that a later trace can tell what is new. That only serves
/// explanations, so errors are ignored.
pub fn mark_passed(program: &Path) {
    if let Some(linked) = linked_path(program) {
        let _ = fs_err::remove_file(beside(&linked, PASSED));
        let _ = fs_err::hard_link(beside(&linked, PIECES), beside(&linked, PASSED));
    }
}
