//! Skipping the build of a test binary that an edit cannot reach.
//!
//! After any edit to a library, cargo compiles and links every test binary that depends on it. The
//! wrapper declines if the binary's own inputs are as they were, each library's [surface](outline) is
//! too, and the binary contains no function whose body has changed. The old binary then still has the
//! right fingerprints, so verdicts can go by it.
//!
//! Its line numbers are out of date, though, so it is marked, and built before a test of it runs. It
//! stays older than its libraries, and so cargo asks for it again each time.

mod baseline;
mod invocation;
mod library;
mod outline;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use baseline::Baseline;
use camino::{Utf8Path, Utf8PathBuf};
use invocation::Invocation;
use library::Library;
use serde::{Deserialize, Serialize};

use super::secret;
use crate::error::Result;

/// In the scratch directory: a file for each library that has got no outline, with the reason.
const COMPLAINTS: &str = "without-outline";

/// Which test binaries a build may skip.
#[derive(Clone, Default, Serialize, Deserialize)]
pub enum Skipping {
    #[default]
    None,
    AllBut(BTreeSet<Utf8PathBuf>),
}

impl Skipping {
    pub const ANY: Self = Self::AllBut(BTreeSet::new());

    pub fn allows(&self, binary: &Path) -> bool {
        matches!(self, Self::AllBut(needed) if !needed.iter().any(|path| path == binary))
    }
}

/// Whether the last build has left this test binary as it was, though its libraries were edited.
pub fn is_skipped(binary: &Utf8Path) -> bool {
    mark_path(binary.as_ref()).exists()
}

/// For each library of the last build whose expansion we have not understood, its name and the reason.
pub fn complaints(scratch: &Utf8Path) -> Vec<String> {
    let files = fs_err::read_dir(scratch.join(COMPLAINTS)).into_iter().flatten().flatten();
    files.flat_map(|file| fs_err::read_to_string(file.path())).collect()
}

/// For the wrapper: calls `compile` on a local crate, unless that can be skipped. Returns its exit code.
/// `rustc` is cargo's command, and `compiled` is what `compile` runs in its place.
pub(super) fn compile_or_skip(
    rustc: &[OsString],
    compiled: &[OsString],
    skipping: &Skipping,
    scratch: &Path,
    compile: impl FnOnce() -> Result<i32>,
) -> Result<i32> {
    let Some(invocation) = Invocation::new(rustc) else { return compile() };
    match invocation.library() {
        Some(rlib) => compile_library(&invocation, compiled, &rlib, scratch, compile),
        None if invocation.is_test_binary() => compile_test_binary(&invocation, skipping, compile),
        None => compile(),
    }
}

fn compile_library(
    invocation: &Invocation<'_>,
    compiled: &[OsString],
    rlib: &Path,
    scratch: &Path,
    compile: impl FnOnce() -> Result<i32>,
) -> Result<i32> {
    let notes = &Library::path(rlib);
    remove(notes)?;
    let code = compile()?;
    if code != 0 || !invocation.keeps_functions_apart() {
        return Ok(code);
    }
    match Library::read(invocation, compiled, rlib) {
        // After a save in between, the outline would not be that of the library.
        Ok(_) if invocation.sources().is_none() => {}
        Ok(library) => secret::save(notes, &library)?,
        Err(error) => {
            let name = invocation.crate_name();
            // The compiler's own message can quote the value of a variable.
            let reason = error.to_string().lines().next().unwrap_or_default().to_owned();
            fs_err::create_dir_all(scratch.join(COMPLAINTS))?;
            fs_err::write(scratch.join(COMPLAINTS).join(name), format!("{name}: {reason}"))?;
        }
    }
    Ok(code)
}

fn compile_test_binary(
    invocation: &Invocation<'_>,
    skipping: &Skipping,
    compile: impl FnOnce() -> Result<i32>,
) -> Result<i32> {
    let binary = &invocation.output;
    if skipping.allows(binary) && Baseline::holds(invocation) {
        fs_err::write(mark_path(binary), "")?;
        return Ok(0);
    }
    remove(&Baseline::path(binary))?;
    let code = compile()?;
    if code == 0 {
        remove(&mark_path(binary))?;
        if invocation.keeps_functions_apart() {
            // Without a baseline, as on a file system that has no hard links, the binary is built.
            let _ = Baseline::save(invocation);
        }
    }
    Ok(code)
}

fn mark_path(binary: &Path) -> PathBuf {
    binary.with_added_extension("skipped")
}

fn remove(path: &Path) -> io::Result<()> {
    match fs_err::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => Ok(()),
    }
}
