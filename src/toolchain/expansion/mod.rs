//! A crate's source as the compiler has it after expanding its macros and applying `cfg`.
//!
//! The output of `-Zunpretty` and `-Zls` has no stable format. If we cannot parse it, we return an error,
//! and the test binaries that depend on the crate are rebuilt instead of skipped.

mod instances;
mod macro_paths;
mod owners;
mod reader;
mod tokens;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use super::{arguments, process};
use crate::error::{Error, Exit, Result};
use crate::llvm::code::PathPrefixes;
use crate::model::outline::{Survey, Word};
use crate::text;

/// Flags that make the compiler write files, or print its messages for cargo.
const WRITING_FLAGS: [&str; 3] = ["--emit=", "--json=", "--error-format="];

/// Surveys the library that the command `rustc` compiles. The caller must fill in the outline's variant
/// and the [`loaded_crates`].
pub fn survey(rustc: &[OsString], roots: &PathPrefixes) -> Result<Survey> {
    let name = arguments::after(rustc, "--crate-name").unwrap_or_default();
    let source = expand(rustc, "-Zunpretty=expanded,hygiene")?;
    let source = String::from_utf8_lossy(&roots.strip(source.as_bytes())).into_owned();
    let survey = text::isolated(|| reader::read(&source, name).map_err(|error| error.to_string()));
    survey.map_err(Error::unfinished)
}

/// Every identifier in the crate that the command `rustc` compiles, sorted.
pub fn words(rustc: &[OsString]) -> Result<Vec<Word>> {
    let source = expand(rustc, "-Zunpretty=expanded")?;
    let words = text::isolated(|| source.parse().map(tokens::words).map_err(|_| ()));
    words.map_err(|()| Error::unfinished("its expansion is in an unknown format"))
}

/// The names of the crates that a compiled library uses. They are listed as `NUMBER NAME-HASH …`.
pub fn loaded_crates(rustc: &[OsString], rlib: &Path) -> Result<BTreeSet<Word>> {
    let programs = rustc.iter().take_while(|word| *word != "--crate-name");
    let mut command = process::command(programs.cloned())?;
    command.arg("-Zls=root").arg(rlib).env("RUSTC_BOOTSTRAP", "1");
    let listing = printed_by(command, "listing its dependencies")?;
    let rows = listing.lines().filter_map(|line| line.split_once(' '));
    let numbered = rows.filter(|(number, _)| number.parse::<u32>().is_ok());
    let names = numbered.filter_map(|(_, rest)| rest.split([' ', '-']).next());
    let names: BTreeSet<Word> = names.map(Word::new).collect();
    // Every crate uses `core`, so a list without it is one that we have misread.
    if !names.contains(&Word::new("core")) {
        return Err(Error::unfinished("the list of its dependencies is in an unknown format"));
    }
    Ok(names)
}

fn expand(rustc: &[OsString], flag: &str) -> Result<String> {
    let mut command = process::command(without_output(rustc))?;
    command.arg(flag);
    // A stable compiler takes `-Z` flags for the crate that this variable names.
    // https://doc.rust-lang.org/unstable-book/compiler-environment-variables/RUSTC_BOOTSTRAP.html
    if std::env::var_os("RUSTC_BOOTSTRAP").is_none_or(|value| value != "1") {
        command.env("RUSTC_BOOTSTRAP", arguments::after(rustc, "--crate-name").unwrap_or("1"));
    }
    printed_by(command, "expanding its macros")
}

fn printed_by(mut rustc: Command, what: &str) -> Result<String> {
    let output = rustc.stdin(Stdio::null()).output()?;
    let stdout = process::checked(output, what, Exit::BuildFailed)?;
    String::from_utf8(stdout).map_err(Error::unfinished)
}

fn without_output(words: &[OsString]) -> Vec<OsString> {
    let mut kept = Vec::new();
    for word in words {
        let text = word.to_string_lossy();
        if text.starts_with("incremental=") {
            // Also drop the `-C` before it.
            kept.pop();
        } else if !WRITING_FLAGS.iter().any(|flag| text.starts_with(flag)) {
            kept.push(word.clone());
        }
    }
    kept
}
