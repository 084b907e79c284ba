//! Watching the compiler where it runs procedural macros. On stable Rust they cannot tell cargo which
//! files and variables they read, so cargo does not rebuild the calling crate when those change.

use std::env::consts::DLL_EXTENSION;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use super::inputs::{Inputs, SEEN};
use super::reading::Reading;
use super::{arguments, side_file};
use crate::error::Result;
use crate::platform::shim::HAS_RECORDER;
use crate::platform::{self, Call, Interest};

/// Whether the crate has a dependency. Any dependency can re-export a procedural macro.
pub fn may_have_macros(rustc: &[OsString]) -> bool {
    arguments::after(rustc, "--extern").is_some()
}

/// Whether rustc may load a macro whose reads we cannot see. Outside Linux, the linker's stand-in marks
/// each macro that cannot bypass its recorder. Any crate can re-export a macro, so we look at all that
/// lie in the folders of dependencies.
fn may_load_unfollowed_macro(rustc: &[OsString]) -> bool {
    if platform::HAS_ALL_PROBES {
        return false;
    }
    let is_unfollowed = |file: &Path| {
        file.extension().is_some_and(|end| end == DLL_EXTENSION)
            && !file.with_added_extension(HAS_RECORDER).exists()
    };
    let has_unfollowed_macro = |folder| {
        let Ok(entries) = fs_err::read_dir(folder) else { return false };
        entries.flatten().any(|entry| is_unfollowed(&entry.path()))
    };
    arguments::values(rustc, "-L")
        .filter_map(|search_path| search_path.strip_prefix("dependency="))
        .any(has_unfollowed_macro)
}

/// Runs `command`, and notes what it reads under `top` that its dep-info lacks. Returns its exit code.
pub fn compile(mut command: Command, rustc: &[OsString], top: &Path, build: &Path) -> Result<i32> {
    let dep_info = arguments::output(rustc).map(|output| output.with_added_extension("d"));
    let mut reading =
        if may_load_unfollowed_macro(rustc) { Reading::unfollowed() } else { Reading::default() };
    let mut has_expanded = false;
    let code = platform::observe_one(&mut command, Interest::Contents, |call| {
        // The dep-info lists the files that macros include, so all have run by the time it is written.
        // After that the compiler opens the source of other crates, as when a lint looks into their macros.
        if let Call::Names { path, how, .. } = &call {
            has_expanded |= how.can_change() && Some(path) == dep_info.as_ref();
            if has_expanded {
                return;
            }
        }
        let is_within =
            |path: &Path| dunce::canonicalize(path).is_ok_and(|real| real.starts_with(top));
        reading.see(call, |path| {
            !path.starts_with(build) && (path.starts_with(top) || is_within(path))
        });
    })?;
    if code == 0
        && let Some(dep_info) = dep_info
    {
        let used = reading.finish(top, &Inputs::of_crate(&dep_info).files);
        side_file::save(&dep_info.with_extension(SEEN), &used)?;
    }
    Ok(code)
}
