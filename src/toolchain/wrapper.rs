//! The rustc wrapper, which adds coverage flags for the packages that are measured.
//!
//! `RUSTFLAGS` would hide the user's `build.rustflags`, and instrument every dependency and build
//! script as well.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use camino::{Utf8Path, Utf8PathBuf};
use cargo_metadata::Package;
use serde::{Deserialize, Serialize};

use super::cargo_config::CargoConfig;
use super::process;
use super::workspace::{Workspace, binary_kind};
use crate::error::{Error, Exit, Result};
use crate::text;

/// Names the file that holds the [`Plan`], and tells `main` to act as the wrapper.
pub const PLAN_VARIABLE: &str = "COVREL_WRAPPER_PLAN";

/// Whether counters live in the profile itself, which keeps them exact through aborts, kills and
/// forks. Elsewhere a program writes its profile as it exits.
const CONTINUOUS: bool = cfg!(target_os = "linux");
/// `%m` without `%p` makes all runs of one program add to one file.
pub const PROFILE_NAME: &str = if CONTINUOUS { "%m%c.profraw" } else { "%m.profraw" };

#[derive(Serialize, Deserialize)]
struct Plan {
    manifest_dirs: BTreeSet<Utf8PathBuf>,
    /// Those of them whose library has no test binary of its own, which would hold all its code.
    untested_dirs: BTreeSet<Utf8PathBuf>,
    flags: Vec<String>,
    user_wrapper: Option<String>,
    is_for_call_graph: bool,
    /// The build has `--target`, so a crate compiled without it only serves the build.
    names_target: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Programs that count what they execute.
    Counts { branch: bool },
    /// Object files in which every call in the source is a relocation. They are never run.
    CallGraph,
}

impl Purpose {
    fn flags(self) -> Vec<String> {
        let mut flags = vec!["-Cinstrument-coverage"];
        match self {
            Self::Counts { branch } => {
                flags.extend(CONTINUOUS.then_some("-Cllvm-args=-runtime-counter-relocation"));
                flags.extend(branch.then_some("-Zcoverage-options=branch"));
            }
            // Without LLVM's passes, not even `#[inline(always)]` hides a call.
            Self::CallGraph => flags.extend([
                "-Cno-prepopulate-passes",
                "-Clink-dead-code",
                "-Cdebuginfo=line-tables-only",
            ]),
        }
        flags.into_iter().map(str::to_owned).collect()
    }
}

/// An instrumented build, in a target directory of its own.
pub struct Instrumentation {
    plan: Plan,
    pub target_dir: Utf8PathBuf,
    /// See [`CargoConfig::flags_name_build_dir`].
    overrules_build_dir: bool,
}

impl Instrumentation {
    /// `reused` are the dependencies that are measured beside the members.
    pub fn new(
        workspace: &Workspace,
        reused: &[&Package],
        config: &CargoConfig,
        purpose: Purpose,
    ) -> Self {
        let (flags, is_for_call_graph) = (purpose.flags(), purpose == Purpose::CallGraph);
        let directory = |package: &Package| Some(package.manifest_path.parent()?.to_owned());
        let packages = || workspace.members().iter().chain(reused.iter().copied());
        let manifest_dirs: BTreeSet<_> = packages().filter_map(directory).collect();
        let untested = workspace.members().iter().filter(|member| {
            member.targets.iter().any(|target| binary_kind(target) == Some("lib") && !target.test)
        });
        let untested_dirs = untested.chain(reused.iter().copied()).filter_map(directory).collect();
        let directories = [manifest_dirs, untested_dirs];
        let mut instrumentation = Self::of_plan(workspace, config, directories, flags);
        instrumentation.plan.is_for_call_graph = is_for_call_graph;
        instrumentation
    }

    /// Adds `flags` for the packages in `manifest_dirs`.
    pub(super) fn with_flags(
        workspace: &Workspace,
        config: &CargoConfig,
        manifest_dirs: BTreeSet<Utf8PathBuf>,
        flags: Vec<String>,
        names_target: bool,
    ) -> Self {
        let directories = [manifest_dirs, BTreeSet::new()];
        let mut instrumentation = Self::of_plan(workspace, config, directories, flags);
        instrumentation.plan.names_target = names_target;
        instrumentation
    }

    fn of_plan(
        workspace: &Workspace,
        config: &CargoConfig,
        [manifest_dirs, untested_dirs]: [BTreeSet<Utf8PathBuf>; 2],
        flags: Vec<String>,
    ) -> Self {
        // Cargo does not rebuild when a wrapper's behaviour changes, nor when a workspace moves,
        // though coverage maps hold absolute paths. So each of those gets another directory.
        let key =
            text::digest(serde_json::json!([manifest_dirs, untested_dirs, flags]).to_string());
        let target_dir = workspace.own_dir().join(format!("build-{}", &key[..8]));
        Self {
            plan: Plan {
                manifest_dirs,
                untested_dirs,
                flags,
                user_wrapper: config.rustc_wrapper(),
                is_for_call_graph: false,
                names_target: false,
            },
            target_dir,
            overrules_build_dir: config.flags_name_build_dir(),
        }
    }

    /// Makes a cargo command build with instrumentation. `scratch` takes the files that this needs.
    pub(super) fn apply(&self, command: &mut Command, scratch: &Utf8Path) -> Result<()> {
        let plan = scratch.join("wrapper.json");
        fs_err::write(&plan, serde_json::json!(self.plan).to_string())?;
        if self.overrules_build_dir {
            let own = toml::Value::from(self.target_dir.as_str());
            command.arg(format!("--config=build.build-dir={own}"));
        }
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
    let own =
        if plan.is_for_call_graph && is_product(rustc) { unlinked(rustc) } else { rustc.to_vec() };
    let mut command = process::command(plan.user_wrapper.iter().map(OsString::from).chain(own))?;
    if let Some(name) = measured_crate(&plan, rustc) {
        command.args(&plan.flags);
        // A linker drops the units that nothing uses, and their code would go uncounted.
        if is_in(&plan.untested_dirs) {
            command.arg("-Ccodegen-units=1");
        }
        let is_unstable = plan.flags.iter().any(|flag| flag.starts_with("-Z"));
        if is_unstable && std::env::var_os("RUSTC_BOOTSTRAP").is_none_or(|value| value != "1") {
            command.env("RUSTC_BOOTSTRAP", name);
        }
    }
    process::replace_with(command, || ())
}

/// The name of the crate being compiled, if it is to be instrumented.
fn measured_crate(plan: &Plan, rustc: &[OsString]) -> Option<String> {
    let name = std::env::var("CARGO_CRATE_NAME").ok()?;
    let is_for_host = plan.names_target && !rustc.iter().any(|arg| arg == "--target");
    (is_product(rustc) && !is_for_host && is_in(&plan.manifest_dirs)).then_some(name)
}

/// Whether the package being compiled has one of these directories.
fn is_in(directories: &BTreeSet<Utf8PathBuf>) -> bool {
    std::env::var("CARGO_MANIFEST_DIR").is_ok_and(|own| directories.contains(Utf8Path::new(&own)))
}

/// Whether cargo is compiling a crate other than a build script or a proc macro.
fn is_product(rustc: &[OsString]) -> bool {
    let has_type = |wanted| rustc.windows(2).any(|pair| pair == ["--crate-type", wanted]);
    // Cargo sets this for its own calls only, not for a build script that probes the compiler.
    let Ok(name) = std::env::var("CARGO_CRATE_NAME") else { return false };
    let is_build_script = name.starts_with("build_script_")
        && has_type("bin")
        && std::env::var_os("CARGO_BIN_NAME").is_none();
    !has_type("proc-macro") && !is_build_script
}

/// Turns optimization off, and has a program's object file written in the program's place.
fn unlinked(rustc: &[OsString]) -> Vec<OsString> {
    let words = || rustc.iter().filter_map(|word| word.to_str());
    let after = |flag: &str| words().skip_while(|word| *word != flag).nth(1);
    let setting = |name: &str| words().find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
    let mut own = rustc.to_vec();
    own.push("-Copt-level=0".into());
    // Cargo leaves this to follow the level that it asked for.
    if setting("opt-level").is_some_and(|level| level != "0")
        && setting("debug-assertions").is_none()
    {
        own.push("-Cdebug-assertions=off".into());
    }
    if let (None | Some("bin"), Some(directory), Some(name)) =
        (after("--crate-type"), after("--out-dir"), after("--crate-name"))
    {
        let program = format!("{name}{}", setting("extra-filename").unwrap_or_default());
        own.retain(|word| word != "--emit=dep-info,link");
        // rustc splits the value at commas, which the path above the workspace may hold.
        let directory = std::env::current_dir()
            .ok()
            .and_then(|cwd| pathdiff::diff_paths(directory, cwd))
            .unwrap_or_else(|| directory.into());
        own.push(format!("--emit=dep-info,obj={}", directory.join(program).display()).into());
        own.push("-Ccodegen-units=1".into());
    }
    own
}
