//! Watching the compiler where it runs procedural macros. On stable Rust they cannot tell cargo which
//! files and variables they read, so it takes their crate for fresh when those have changed.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::inputs::{Inputs, SEEN_BY_COMPILER};
use super::{arguments, observer, side_file};
use crate::error::Result;
use crate::platform::{self, Call, Interest, Use};

/// Whether these arguments of rustc give it a dependency. Any can pass on a procedural macro.
pub fn may_have_macros(rustc: &[OsString]) -> bool {
    arguments::after(rustc, "--extern").is_some()
}

/// Runs `command`, and notes what it reads under `top` that its dep-info lacks. Returns its exit code.
pub fn compile(mut command: Command, rustc: &[OsString], top: &Path, build: &Path) -> Result<i32> {
    let mut read = BTreeSet::new();
    let code = platform::observe_one(&mut command, Interest::Contents, |call| match call {
        Call::Names { path, how: Use::Read | Use::Update, .. } if !path.starts_with(build) => {
            _ = read.insert(path)
        }
        _ => {}
    })?;
    if let Some(output) = arguments::output(rustc).filter(|_| code == 0) {
        let dep_info = output.with_added_extension("d");
        let real = |path: &PathBuf| path.canonicalize().unwrap_or_else(|_| path.clone());
        let told = BTreeSet::from_iter(Inputs::of_crate(&dep_info).files.iter().map(real));
        let variables = read.iter().filter_map(|path| path.strip_prefix(observer::VARIABLES).ok());
        let variables: Vec<&str> = variables.filter_map(Path::to_str).collect();
        let untold =
            read.iter().map(real).filter(|path| path.starts_with(top) && !told.contains(path));
        let untold = Vec::from_iter(untold.filter(|path| path.to_str().is_some()));
        side_file::save(&dep_info.with_extension(SEEN_BY_COMPILER), &(untold, variables))?;
    }
    Ok(code)
}
