//! Showing a page in the user's browser.

use std::process::{Command, Stdio};

use camino::Utf8Path;

use super::paths::canonical;
use crate::{events, platform};

/// Starts the program that `BROWSER` names, as `cargo doc --open` does, or else the system's own.
/// It outlives this command. The page is written by now, so a failure is only a warning.
pub fn open(page: &Utf8Path) {
    let named = std::env::var_os("BROWSER").filter(|program| !program.is_empty());
    let program = named.unwrap_or_else(|| platform::OPENER.into());
    let mut command = Command::new(&program);
    command.arg(canonical(page)).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    if let Err(error) = command.spawn() {
        let program = program.display();
        events::warn(format!("cannot start `{program}` to show `{page}`: {error}; set BROWSER"));
    }
}
