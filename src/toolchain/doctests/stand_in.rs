//! What nextest takes for a test binary: it lists a library's doctests, and runs one.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use super::records::{COMPILED, Compiled, Script, script_of};
use crate::error::{Error, Exit, Result};
use crate::toolchain::{arguments, shim, side_file};

pub fn main(directory: &Path, args: &[OsString]) -> Result<Exit> {
    let lost = || Error::unfinished("the doctests are not built").hint("run this command again");
    let labels = || Some(side_file::load::<Compiled>(&directory.join(COMPILED))?.labels);
    let has = |flag: &str| args.iter().any(|word| word == flag);
    if has("--list") {
        let names = labels().ok_or_else(lost)?.into_keys().filter(|_| !has("--ignored"));
        std::io::stdout()
            .write_all(String::from_iter(names.map(|name| name + ": test\n")).as_bytes())?;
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
        Script::Pass => (shim::mark_idle(), None).1,
        Script::Fail(complaint) => (shim::mark_idle(), Some(complaint)).1,
    };
    let Some(complaint) = complaint else { return Ok(Exit::Success) };
    let label = labels().and_then(|mut all| all.remove(name)).unwrap_or_default();
    Err(Error::new(Exit::TestFailed, format!("doctest {label}:\n{complaint}")))
}
