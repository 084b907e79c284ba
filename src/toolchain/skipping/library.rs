//! What the wrapper notes of a local library each time that it is compiled.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};

use super::invocation::Invocation;
use super::outline::Outline;
use crate::error::{Error, Exit, Result};
use crate::text;
use crate::toolchain::{process, secret};

/// Flags that make the compiler write files, or print its messages for cargo.
const WRITING_FLAGS: [&str; 3] = ["--emit=", "--json=", "--error-format="];

#[derive(Serialize, Deserialize)]
pub struct Library {
    /// See [`Invocation::digest`].
    pub invocation: u64,
    /// The crates that it really uses. Once a body uses one, its impls and constructors reach dependents.
    pub loaded: BTreeSet<String>,
    pub dependencies: Vec<PathBuf>,
    pub outline: Outline,
}

impl Library {
    /// Where the notes on a library are, given its `.rlib` or its `.rmeta`.
    pub fn path(artifact: &Path) -> PathBuf {
        artifact.with_extension("outline")
    }

    pub fn load(path: &Path) -> Option<Self> {
        secret::load(path)
    }

    /// Has the compiler expand the library that the command `compiled` has just built.
    pub fn read(invocation: &Invocation<'_>, compiled: &[OsString], rlib: &Path) -> Result<Self> {
        let name = invocation.crate_name();
        let mut rustc = process::command(without_output(compiled))?;
        // This is no stable format. If we cannot parse it, the library gets no outline.
        rustc.arg("-Zunpretty=expanded,hygiene");
        if std::env::var_os("RUSTC_BOOTSTRAP").is_none_or(|value| value != "1") {
            rustc.env("RUSTC_BOOTSTRAP", name);
        }
        let expanded = printed_by(rustc, "expanding its macros")?;
        let outline =
            text::isolated(|| Outline::new(&expanded, name).map_err(|error| error.to_string()));
        Ok(Self {
            invocation: invocation.digest(),
            loaded: loaded_crates(invocation, rlib)?,
            dependencies: invocation.externs().map(Into::into).collect(),
            outline: outline.map_err(Error::unfinished)?,
        })
    }
}

/// The compiler lists them as `NUMBER NAME hash …`.
fn loaded_crates(invocation: &Invocation<'_>, rlib: &Path) -> Result<BTreeSet<String>> {
    let programs = invocation.words.iter().take_while(|word| *word != "--crate-name");
    let mut rustc = process::command(programs.cloned())?;
    rustc.arg("-Zls=root").arg(rlib).env("RUSTC_BOOTSTRAP", "1");
    let listing = printed_by(rustc, "listing its dependencies")?;
    let rows = listing.lines().filter_map(|line| line.split_once(' '));
    let numbered = rows.filter(|(number, _)| number.parse::<u32>().is_ok());
    let names: BTreeSet<String> =
        numbered.filter_map(|(_, rest)| Some(rest.split(' ').next()?.to_owned())).collect();
    match names.iter().any(|name| name.starts_with("core")) {
        true => Ok(names),
        false => Err(Error::unfinished("the list of its dependencies is in an unknown format")),
    }
}

fn printed_by(mut rustc: Command, what: &str) -> Result<String> {
    let output = rustc.stdin(Stdio::null()).output()?;
    String::from_utf8(process::checked(output, what, Exit::BuildFailed)?).map_err(Error::unfinished)
}

fn without_output(words: &[OsString]) -> Vec<OsString> {
    let mut kept = Vec::new();
    for word in words {
        let text = word.to_string_lossy();
        if text.starts_with("incremental=") {
            // With the `-C` before it.
            kept.pop();
        } else if !WRITING_FLAGS.iter().any(|flag| text.starts_with(flag)) {
            kept.push(word.clone());
        }
    }
    kept
}
