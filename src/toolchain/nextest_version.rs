//! Which release of cargo-nextest is installed, and what follows from that.

use cargo_metadata::semver::Version;

use super::process;
use crate::error::{Error, Result};

/// The first release that tells a test its own name and attempt.
const OLDEST: Version = Version::new(0, 9, 116);
/// The first release for which [`inherits_filters`] holds.
const INHERITS_FILTERS: Version = Version::new(0, 9, 145);

fn installed() -> Result<Option<Version>> {
    let output = process::output(process::cargo().args(["nextest", "--version"]))?;
    let text = String::from_utf8_lossy(&output.stdout);
    Ok(text.split_whitespace().find_map(|word| Version::parse(word).ok()))
}

/// Returns the installed version, or an error if nextest is missing or too old.
pub fn check() -> Result<Version> {
    let problem = match installed()? {
        Some(version) if version >= OLDEST => return Ok(version),
        Some(version) => format!("cargo-nextest {version} is too old; {OLDEST} or later is needed"),
        None => "cargo-nextest is not installed".to_owned(),
    };
    Err(Error::unfinished(problem).hint("run `cargo install --locked cargo-nextest`"))
}

/// Whether a profile takes its default filter and overrides from one that it inherits by name.
/// With no nextest here, the selection is for another machine, which is taken to have a new one.
pub fn inherits_filters() -> Result<bool> {
    Ok(installed()?.is_none_or(|version| version >= INHERITS_FILTERS))
}
