//! Finding reads of a file's date that optimization hides from prints. The compiler inlines the methods of
//! `MetadataExt`, which leaves no call to recognize. So we search the source of optimized crates.

use std::path::{Path, PathBuf};

use super::inputs::Inputs;
use super::side_file;
use super::skipping::{Note, output_of_library};
use crate::model::digest;
use crate::platform;

/// The methods that give a date. Their names can also start with `st_`, and end with `_nsec`.
const DATES: [&str; 3] = ["atime", "ctime", "mtime"];
/// More such methods outside Linux. On Windows even `DirEntry::metadata` only copies from the listing.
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
    /// Whether optimized code in the program may read a file's date. The answer for each library is
    /// cached in `cache`.
    pub fn may_hide_dates(&self, build_dir: &Path, cache: &Path) -> bool {
        // A library's generic functions are optimized as part of the crate that uses them.
        if self.is_optimized && names_date(self.output) {
            return true;
        }
        let is_optimized = |library: &&PathBuf| {
            let note = || Note::of_component(build_dir, &output_of_library(library));
            self.is_optimized || note().is_some_and(|note| !note.keeps_functions_apart)
        };
        let rlibs = self.libraries.iter().filter(|library| library.starts_with(build_dir));
        let rlibs = rlibs.filter(|library| library.extension().is_some_and(|end| end == "rlib"));
        rlibs.filter(is_optimized).any(|rlib| library_names_date(rlib, cache))
    }
}

fn library_names_date(rlib: &Path, cache: &Path) -> bool {
    let version = platform::file_version(rlib);
    let cached = cache.join(format!("dates-{:x}", digest(rlib.as_os_str().as_encoded_bytes())));
    if let Some((cached_version, answer)) =
        side_file::load::<(Option<platform::FileVersion>, bool)>(&cached)
        && cached_version == version
    {
        return answer;
    }
    let answer = names_date(&output_of_library(rlib));
    // If this fails, the next program only has to read the source again.
    let _ = side_file::save(&cached, &(version, answer));
    answer
}

/// Whether the source of the crate at `output` names a method that gives a date. If we cannot read the
/// source, we assume that it does.
fn names_date(output: &Path) -> bool {
    let mut sources = Inputs::of_crate(&output.with_added_extension("d")).files;
    sources.retain(|file| file.extension().is_some_and(|end| end == "rs"));
    let may_have_date = |file: &PathBuf| match fs_err::read_to_string(file) {
        Ok(source) => has_date(&source),
        Err(_) => true,
    };
    sources.is_empty() || sources.iter().any(may_have_date)
}

/// Whether `source` has the name of such a method after a `.` or a `::`.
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
