//! Watching the workspace's build scripts. One can read a file that it does not name, or ask git. A fresh
//! build then gives something else than cargo's warm one, and ours must be as a fresh one.
//!
//! The probe in a script starts us in its place, with the script as the argument.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use camino::Utf8Path;

use super::reading::{Reading, Used};
use super::{git, inputs, paths, process, side_file};
use crate::error::{Error, Exit, Result};
use crate::platform::{self, Interest};

/// The first argument that tells `main` to run a build script.
pub const ROLE: &str = "__script";
/// These three are as `probe/build_time.rs` and [`prepare`] have them.
const WATCHER: &str = "COVREL_SCRIPT_WATCHER";
const WORKSPACE: &str = "COVREL_SCRIPT_WORKSPACE";
const USERS: &str = "COVREL_USERS_";
/// We set these for cargo. A script that starts cargo itself must have the user's.
const DISPLACED: [&str; 3] = ["RUSTC_WRAPPER", "CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"];
/// The headers and libraries of the system, which a C compiler reads by the hundred.
const SYSTEM: [&str; 12] = [
    "/bin", "/dev", "/etc", "/lib", "/lib64", "/nix", "/opt", "/proc", "/run", "/snap", "/sys",
    "/usr",
];

/// Has the scripts that a cargo command runs watched.
pub fn prepare(cargo: &mut Command, root: &Utf8Path) -> Result<()> {
    cargo.env(WATCHER, process::own_executable()?).env(WORKSPACE, root);
    for name in DISPLACED {
        cargo.envs(std::env::var_os(name).map(|value| (format!("{USERS}{name}"), value)));
    }
    Ok(())
}

/// Whether the compiler is being called by a cargo that a build script has started.
pub fn is_within() -> bool {
    // <https://doc.rust-lang.org/cargo/reference/environment-variables.html#environment-variables-cargo-sets-for-build-scripts>
    ["NUM_JOBS", "OPT_LEVEL", "HOST", "TARGET"].iter().all(|name| std::env::var_os(name).is_some())
}

pub fn main(script: &[OsString]) -> Result<Exit> {
    if std::env::var_os(WATCHER).is_none() {
        // We are between the watcher and the script, as it cannot guard its own child against signals.
        let status = process::command(script)?.status()?;
        let by_signal = platform::ending_signal(status).map(|signal| 128 + signal);
        std::process::exit(status.code().or(by_signal).unwrap_or(1));
    }
    let variable =
        |name| std::env::var(name).map_err(|_| Error::usage("this is not for direct use"));
    let root = paths::canonical(variable(WORKSPACE)?.as_ref());
    let top = git::top(&root).unwrap_or(&root).as_std_path();
    let out_dir = PathBuf::from(variable("OUT_DIR")?);
    let build_dir = PathBuf::from(variable("CARGO_TARGET_DIR")?);
    // It is `covrel/build-…` there.
    let target_dir = build_dir.ancestors().nth(2).unwrap_or(&build_dir);

    let ours = process::own_executable()?;
    let mut command = Command::new(&ours);
    command.arg(ROLE).args(script).env_remove(WATCHER);
    for name in DISPLACED {
        match std::env::var_os(format!("{USERS}{name}")) {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    let mut reading = Reading::default();
    let code = platform::observe_one(&mut command, Interest::FilesOfAnyProgram, |call| {
        reading
            .see(call, |path| !path.starts_with(target_dir) && path != ours && counts(path, top));
    })?;
    script.iter().take(1).for_each(|program| reading.see_code(program.as_ref()));
    let mut used = reading.finish(top, &BTreeSet::new());

    // What it has found in `OUT_DIR` comes from what its earlier runs have read.
    let seen = inputs::seen_of_script(&out_dir);
    if let Some(earlier) = side_file::load::<Used>(&seen).filter(|earlier| !earlier.is_assumed) {
        used.files.extend(earlier.files);
        used.variables.extend(earlier.variables);
    }
    side_file::save(&seen, &used)?;
    std::process::exit(code)
}

/// Where no probe hands a script to us, it counts as one that has read all of the repository and every
/// variable. This is for the wrapper of a local crate, which cargo calls after each run of its script.
pub fn assume_inputs_if_unwatched(root: &Utf8Path, build_dir: &Path) -> Result<()> {
    let out_dir = std::env::var_os("OUT_DIR").map(PathBuf::from);
    let out_dir = out_dir.filter(|path| !platform::HAS_ALL_PROBES && path.starts_with(build_dir));
    let Some(out_dir) = out_dir else { return Ok(()) };
    let root = paths::canonical(root);
    let top = git::top(&root).unwrap_or(&root);
    let used = Reading::unfollowed().finish(top.as_ref(), &BTreeSet::new());
    let seen = inputs::seen_of_script(&out_dir);
    // The package's other crates do the same, and on Windows one of two renamings at once can fail.
    side_file::save(&seen, &used).or_else(|error| if seen.exists() { Ok(()) } else { Err(error) })
}

/// Makes the script's next run a first one. One that finds its output may not make it again.
pub fn forget_output(out_dir: &Path) -> Result<()> {
    if out_dir.exists() {
        fs_err::remove_dir_all(out_dir)?;
        fs_err::create_dir(out_dir)?;
    }
    Ok(side_file::remove(&inputs::seen_of_script(out_dir))?)
}

fn counts(path: &Path, top: &Path) -> bool {
    let parts = || path.iter().map(OsStr::as_encoded_bytes);
    let mut in_git = parts().skip_while(|part| *part != b".git");
    if in_git.next().is_some() {
        // An object is named by its contents, so whatever names it stands for it.
        return !in_git.any(|part| part == b"objects");
    }
    // Tools keep their caches in hidden folders.
    let is_hidden = |part: &[u8]| part.starts_with(b".") && part != b"..";
    path.starts_with(top)
        || !SYSTEM.iter().any(|system| path.starts_with(system)) && !parts().any(is_hidden)
}
