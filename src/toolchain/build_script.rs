//! Watching the workspace's build scripts. A script can read a file that it does not declare, or ask git.
//! Cargo does not rerun it when those change, but our build must give what a clean build would.
//! <https://doc.rust-lang.org/cargo/reference/build-scripts.html#change-detection>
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
/// The variable with the path of our executable. `probe/build_time.rs` reads it.
const WATCHER: &str = "COVREL_SCRIPT_WATCHER";
/// The variable with the workspace root.
const WORKSPACE: &str = "COVREL_SCRIPT_WORKSPACE";
/// The prefix of the variables that keep the user's values of [`DISPLACED`].
const USERS: &str = "COVREL_USERS_";
/// We override these variables for cargo. A script that starts cargo itself must get the user's values.
const DISPLACED: [&str; 3] = ["RUSTC_WRAPPER", "CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"];
/// The headers and libraries of the system, which a C compiler reads by the hundred.
const SYSTEM: [&str; 12] = [
    "/bin", "/dev", "/etc", "/lib", "/lib64", "/nix", "/opt", "/proc", "/run", "/snap", "/sys",
    "/usr",
];

/// Sets a cargo command up so that the build scripts that it runs are watched.
pub fn prepare(cargo: &mut Command, root: &Utf8Path) -> Result<()> {
    cargo.env(WATCHER, process::own_executable()?).env(WORKSPACE, root);
    for name in DISPLACED {
        if let Some(value) = std::env::var_os(name) {
            cargo.env(format!("{USERS}{name}"), value);
        }
    }
    Ok(())
}

/// Whether the compiler is being called by a cargo that a build script has started.
pub fn is_within() -> bool {
    // <https://doc.rust-lang.org/cargo/reference/environment-variables.html#environment-variables-cargo-sets-for-build-scripts>
    ["NUM_JOBS", "OPT_LEVEL", "HOST", "TARGET"].iter().all(|name| std::env::var_os(name).is_some())
}

/// Runs a build script under the watcher, saves what it has read, and exits with its code.
pub fn main(script: &[OsString]) -> Result<Exit> {
    if std::env::var_os(WATCHER).is_none() {
        // This is our second start, between the watcher and the script. It is needed because the watcher
        // cannot guard its direct child against signals.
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
    // The build directory is `covrel/build-…` in the target directory.
    let target_dir = build_dir.ancestors().nth(2).unwrap_or(&build_dir);

    let our_executable = process::own_executable()?;
    let mut command = Command::new(&our_executable);
    command.arg(ROLE).args(script).env_remove(WATCHER);
    for name in DISPLACED {
        match std::env::var_os(format!("{USERS}{name}")) {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    let mut reading = Reading::default();
    let is_input = |path: &Path| {
        !path.starts_with(target_dir) && path != our_executable && may_be_input(path, top)
    };
    let code = platform::observe_one(&mut command, Interest::FilesOfAnyProgram, |call| {
        reading.see(call, is_input);
    })?;
    if let Some(program) = script.first() {
        reading.see_code(program.as_ref());
    }
    let mut used = reading.finish(top, &BTreeSet::new());

    // The script can reuse what earlier runs have left in `OUT_DIR`, so their inputs still count.
    let seen = inputs::seen_of_script(&out_dir);
    if let Some(earlier) = side_file::load::<Used>(&seen).filter(|earlier| !earlier.is_assumed) {
        used.files.extend(earlier.files);
        used.variables.extend(earlier.variables);
    }
    side_file::save(&seen, &used)?;
    std::process::exit(code)
}

/// On a system where we cannot watch build scripts, records that this package's script has read the
/// whole repository and every variable. The wrapper of a local crate calls this, because cargo rebuilds
/// the crate after each run of its script.
pub fn assume_inputs_if_unwatched(root: &Utf8Path, build_dir: &Path) -> Result<()> {
    let Some(out_dir) = std::env::var_os("OUT_DIR").map(PathBuf::from) else { return Ok(()) };
    if platform::HAS_ALL_PROBES || !out_dir.starts_with(build_dir) {
        return Ok(());
    }
    let root = paths::canonical(root);
    let top = git::top(&root).unwrap_or(&root);
    let used = Reading::unfollowed().finish(top.as_ref(), &BTreeSet::new());
    let seen = inputs::seen_of_script(&out_dir);
    match side_file::save(&seen, &used) {
        // The package's other crates write the same file, and on Windows one of two renames at once can fail.
        Err(_) if seen.exists() => Ok(()),
        saved => saved,
    }
}

/// Makes the script's next run a clean one. A script that finds its old output may not make it again.
pub fn forget_output(out_dir: &Path) -> Result<()> {
    if out_dir.exists() {
        fs_err::remove_dir_all(out_dir)?;
        fs_err::create_dir(out_dir)?;
    }
    Ok(side_file::remove(&inputs::seen_of_script(out_dir))?)
}

/// Whether a file that a script has read counts as its input. `top` is the top of the repository.
fn may_be_input(path: &Path, top: &Path) -> bool {
    let parts = || path.iter().map(OsStr::as_encoded_bytes);
    let mut in_git = parts().skip_while(|part| *part != b".git");
    if in_git.next().is_some() {
        // A git object never changes. The reference that names it does, and is recorded.
        return !in_git.any(|part| part == b"objects");
    }
    if path.starts_with(top) {
        return true;
    }
    let is_in_system = SYSTEM.iter().any(|system| path.starts_with(system));
    // Tools keep their caches in hidden folders.
    let is_hidden = parts().any(|part| part.starts_with(b".") && part != b"..");
    !is_in_system && !is_hidden
}
