//! What optimization hides from prints. It inlines the functions of `MetadataExt`, so that code reads a
//! file's date and leaves no call to tell by. Only its source still shows that.

use std::path::{Path, PathBuf};

use super::inputs::Inputs;
use super::side_file;
use super::skipping::{Note, output_of_library};
use crate::model::digest;
use crate::platform;

/// How the names of those functions end. They can also start with `st_`, and go on with `_nsec`.
const DATES: [&str; 3] = ["atime", "ctime", "mtime"];
/// Outside Linux there are more. On Windows even `DirEntry::metadata` only copies what a listing has given.
const OTHERS: [&str; 8] = [
    "accessed",
    "birthtime",
    "created",
    "creation_time",
    "last_access_time",
    "last_write_time",
    "metadata",
    "modified",
];

/// A program that is being linked.
pub struct Program<'a> {
    pub output: &'a Path,
    pub is_optimized: bool,
    pub libraries: &'a [PathBuf],
}

impl Program<'_> {
    /// The answer for each library is kept in `cache`.
    pub fn may_hide_dates(&self, build_dir: &Path, cache: &Path) -> bool {
        // A generic function is optimized as the crate is that uses it.
        let is_optimized = |library: &&PathBuf| {
            let note = || Note::of_component(build_dir, &output_of_library(library));
            self.is_optimized || note().is_some_and(|note| !note.keeps_functions_apart)
        };
        let rlibs = self.libraries.iter().filter(|library| library.starts_with(build_dir));
        let rlibs = rlibs.filter(|library| library.extension().is_some_and(|end| end == "rlib"));
        self.is_optimized && names_date(self.output)
            || rlibs.filter(is_optimized).any(|rlib| library_names_date(rlib, cache))
    }
}

fn library_names_date(rlib: &Path, cache: &Path) -> bool {
    let version = platform::file_version(rlib);
    let cached = cache.join(format!("dates-{:x}", digest(rlib.as_os_str().as_encoded_bytes())));
    match side_file::load::<(Option<platform::FileVersion>, bool)>(&cached) {
        Some((known, answer)) if known == version => answer,
        _ => {
            let answer = names_date(&output_of_library(rlib));
            // Without the file, the next program only has to read the source again.
            let _ = side_file::save(&cached, &(version, answer));
            answer
        }
    }
}

/// For the crate that rustc names after `output`. It is true if we cannot read its source.
fn names_date(output: &Path) -> bool {
    let mut sources = Inputs::of_crate(&output.with_added_extension("d")).files;
    sources.retain(|file| file.extension().is_some_and(|end| end == "rs"));
    sources.is_empty()
        || sources.iter().any(|file| fs_err::read_to_string(file).map_or(true, |it| has_date(&it)))
}

/// Whether it names such a function as a method or by a path.
fn has_date(source: &str) -> bool {
    let others = OTHERS.iter().filter(|_| platform::SYSTEM != platform::System::Linux);
    let mut places = DATES.iter().chain(others).flat_map(|name| source.match_indices(name));
    places.any(|(at, _)| source[..at].trim_end_matches("st_").trim_end().ends_with(['.', ':']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_is_named_by_a_method_or_by_a_path() {
        assert!(has_date("file.mtime()") && has_date("file\n    .st_ctime_nsec()"));
        assert!(has_date("map(MetadataExt::atime)"));
        assert!(!has_date("let mtime = 1; libc::asctime(now); file.ino()"));
    }
}
