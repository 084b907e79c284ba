//! What nextest takes for a test binary: it lists a library's doctests, and runs one.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use super::records::{COMPILED, CompiledDoctests, Script, script_of};
use crate::error::{Error, Exit, Result};
use crate::toolchain::{arguments, shim, side_file};

pub fn main(directory: &Path, args: &[OsString]) -> Result<Exit> {
    let lost = || Error::unfinished("the doctests are not built").hint("run this command again");
    let labels = || {
        side_file::load::<CompiledDoctests>(&directory.join(COMPILED))
            .map(|compiled| compiled.labels)
    };
    let has_flag = |flag: &str| args.iter().any(|word| word == flag);
    // nextest lists a binary twice, the second time for its ignored tests. We have none of those.
    // https://nexte.st/docs/design/custom-test-harnesses/
    if has_flag("--list") {
        let names = labels().ok_or_else(lost)?.into_keys();
        if !has_flag("--ignored") {
            let listing: String = names.map(|name| name + ": test\n").collect();
            std::io::stdout().write_all(listing.as_bytes())?;
        }
        return Ok(Exit::Success);
    }
    let name = arguments::after(args, "--exact").unwrap_or_default();
    let complaint = match side_file::load(&script_of(directory, name)).ok_or_else(lost)? {
        Script::Start { program, variables, must_fail } => {
            let status = Command::new(directory.join(program)).envs(variables).status()?;
            match (status.success(), must_fail) {
                (true, true) => Some("it is marked `should_panic`, but did not panic".to_owned()),
                (false, false) => Some(format!("it failed ({status})")),
                _ => None,
            }
        }
        Script::Pass => {
            shim::mark_idle();
            None
        }
        Script::Fail(complaint) => {
            shim::mark_idle();
            Some(complaint)
        }
    };
    let Some(complaint) = complaint else { return Ok(Exit::Success) };
    let label = labels().and_then(|mut labels| labels.remove(name)).unwrap_or_default();
    Err(Error::new(Exit::TestFailed, format!("doctest {label}:\n{complaint}")))
}
