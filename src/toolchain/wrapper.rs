//! The rustc wrapper, which adds coverage flags for the packages that are measured.
//!
//! `RUSTFLAGS` would hide the user's `build.rustflags`, and instrument every dependency and build
//! script as well.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use camino::{Utf8Path, Utf8PathBuf};
use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};

use super::cargo_config::CargoConfig;
use super::process;
use super::workspace::Workspace;
use crate::error::{Error, Exit, Result};

/// Names the file that holds the [`Plan`], and tells `main` to act as the wrapper.
pub const PLAN_VARIABLE: &str = "COVREL_WRAPPER_PLAN";

/// Whether counters live in the profile itself, which keeps them exact through aborts, kills and
/// forks. Elsewhere a program writes its profile as it exits.
pub const CONTINUOUS: bool = cfg!(target_os = "linux");

#[derive(Serialize, Deserialize)]
struct Plan {
    manifest_dirs: BTreeSet<Utf8PathBuf>,
    flags: Vec<String>,
    user_wrapper: Option<String>,
    /// The build has `--target`, so a crate compiled without it only serves the build.
    names_target: bool,
}

/// An instrumented build, in a target directory of its own.
pub struct Instrumentation {
    plan: Plan,
    pub target_dir: Utf8PathBuf,
}

impl Instrumentation {
    pub fn new(workspace: &Workspace, config: &CargoConfig, branch: bool) -> Self {
        let mut flags = vec!["-Cinstrument-coverage".to_owned()];
        flags.extend(CONTINUOUS.then(|| "-Cllvm-args=-runtime-counter-relocation".to_owned()));
        flags.extend(branch.then(|| "-Zcoverage-options=branch".to_owned()));
        let manifest_dirs: BTreeSet<_> = workspace
            .members()
            .iter()
            .filter_map(|member| Some(member.manifest_path.parent()?.to_owned()))
            .collect();
        Self::with_flags(workspace, config, manifest_dirs, flags, false)
    }

    /// Adds `flags` for the packages in `manifest_dirs`.
    pub(super) fn with_flags(
        workspace: &Workspace,
        config: &CargoConfig,
        manifest_dirs: BTreeSet<Utf8PathBuf>,
        flags: Vec<String>,
        names_target: bool,
    ) -> Self {
        // Cargo does not rebuild when a wrapper's behaviour changes, nor when a workspace moves,
        // though coverage maps hold absolute paths. So each of those gets another directory.
        let key = Md5::digest(serde_json::json!([manifest_dirs, flags]).to_string());
        let target_dir = workspace
            .own_dir()
            .join(format!("build-{:08x}", u128::from_le_bytes(key.into()) as u32));
        Self {
            plan: Plan { manifest_dirs, flags, user_wrapper: config.rustc_wrapper(), names_target },
            target_dir,
        }
    }

    /// Makes a cargo command build with instrumentation. `scratch` takes the files that this needs.
    pub(super) fn apply(&self, command: &mut Command, scratch: &Utf8Path) -> Result<()> {
        let plan = scratch.join("wrapper.json");
        fs_err::write(&plan, serde_json::json!(self.plan).to_string())?;
        command
            .env("RUSTC_WRAPPER", process::own_executable()?)
            .env(PLAN_VARIABLE, plan)
            .env("CARGO_TARGET_DIR", &self.target_dir)
            .env("CARGO_BUILD_BUILD_DIR", self.target_dir.as_str())
            // Build scripts and proc macros can link a member, and would drop profiles beside it.
            .env("LLVM_PROFILE_FILE", scratch.join("build-time/%m.profraw"));
        Ok(())
    }
}

/// Runs the compiler command `rustc`, instrumented if the plan says so.
pub fn main(plan: &Path, rustc: &[OsString]) -> Result<Exit> {
    let plan: Plan = serde_json::from_slice(&fs_err::read(plan)?).map_err(Error::unfinished)?;
    let mut command = process::command(
        plan.user_wrapper.iter().map(OsString::from).chain(rustc.iter().cloned()),
    )?;
    if let Some(name) = measured_crate(&plan, rustc) {
        command.args(&plan.flags);
        let is_unstable = plan.flags.iter().any(|flag| flag.starts_with("-Z"));
        if is_unstable && std::env::var_os("RUSTC_BOOTSTRAP").is_none_or(|value| value != "1") {
            command.env("RUSTC_BOOTSTRAP", name);
        }
    }
    process::replace_with(command, || ())
}

/// The name of the crate being compiled, if it is to be instrumented.
fn measured_crate(plan: &Plan, rustc: &[OsString]) -> Option<String> {
    // Cargo sets this for its own calls only, not for a build script that probes the compiler.
    let name = std::env::var("CARGO_CRATE_NAME").ok()?;
    let manifest_dir = std::env::var("CARGO_MANIFEST_DIR").ok()?;
    let is_proc_macro = rustc.windows(2).any(|pair| pair == ["--crate-type", "proc-macro"]);
    let is_for_host = plan.names_target && !rustc.iter().any(|arg| arg == "--target");
    let runs_at_build_time = is_proc_macro || is_for_host || name.starts_with("build_script_");
    (!runs_at_build_time && plan.manifest_dirs.contains(Utf8Path::new(&manifest_dir)))
        .then_some(name)
}
