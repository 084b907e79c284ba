//! Repairing a build directory that a CI cache has trimmed, or has restored at another path.
//!
//! Downloaded crates stay as they are. Local ones are compiled again, as their coverage maps hold
//! absolute paths, and cargo would not notice the move.

use camino::Utf8Path;

use super::side_file;
use super::skipping::{self, Note};
use crate::error::Result;

/// Marks a cache: <https://bford.info/cachedir/>. Swatinem/rust-cache empties a folder without it, and
/// `cargo clean` refuses one.
pub const TAG: &str = "CACHEDIR.TAG";
const SIGNATURE: &str = "Signature: 8a477f597d28d172789f06886806bc55\n";
/// The file that records the path at which the build directory was last used.
const PLACE: &str = "built-at";

pub fn tag_as_cache(directory: &Utf8Path) -> Result<()> {
    if !directory.join(TAG).exists() {
        fs_err::write(directory.join(TAG), SIGNATURE)?;
    }
    Ok(())
}

/// If `build_dir` has moved, removes what local crates were compiled to. The caller must hold its lock.
pub fn clean_if_moved(build_dir: &Utf8Path) -> Result<()> {
    let place = build_dir.join(PLACE);
    if fs_err::read_to_string(&place).is_ok_and(|path| path == build_dir.as_str()) {
        return Ok(());
    }
    for output in skipping::outputs_in(build_dir.as_ref()) {
        if !Note::of_component(build_dir.as_ref(), &output).is_some_and(|note| note.is_downloaded) {
            skipping::remove_output(&output)?;
        }
    }
    // These say what the local crates were built from.
    for entry in build_dir.read_dir_utf8()?.flatten() {
        if entry.file_name().starts_with(LAST_BUILD) {
            side_file::remove(entry.path().as_ref())?;
        }
    }
    tag_as_cache(build_dir)?;
    Ok(fs_err::write(place, build_dir.as_str())?)
}

/// Starts the name of each file that describes the last build of one profile and platform.
pub const LAST_BUILD: &str = "built-from-";
