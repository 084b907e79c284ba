//! The rustc wrapper, which adds coverage flags for the packages that are measured.
//!
//! `RUSTFLAGS` would hide the user's `build.rustflags`, and instrument every dependency and build
//! script as well.
//!
//! This module sets a build up, and writes a [`Plan`]. Cargo then starts us for each call of rustc, and
//! [`invocation`] follows that plan.
//! <https://doc.rust-lang.org/cargo/reference/config.html#buildrustc-wrapper>

mod invocation;
mod plan;

use std::collections::BTreeSet;
use std::process::Command;

use camino::{Utf8Path, Utf8PathBuf};
use cargo_metadata::Package;

pub use self::invocation::main;
use self::plan::{Comparable, Plan, V0_MANGLING};
use super::cargo_config::CargoConfig;
use super::linker::Linking;
use super::self_check::{self, Outcome};
use super::skipping::Orders;
use super::workspace::{Workspace, binary_kind};
use super::{build_script, process};
use crate::error::{Exit, Result};
use crate::llvm::code::PathPrefixes;
use crate::model::{self, Compilation};
use crate::platform::HAS_CONTINUOUS_PROFILES as CONTINUOUS;
use crate::text;

/// Names the file that holds the [`Plan`], and tells `main` to act as the wrapper.
pub const PLAN_VARIABLE: &str = "COVREL_WRAPPER_PLAN";

/// `%m` without `%p` makes all runs of one program add to one file. `%c` keeps the file up to date while
/// the program runs, so that a crash loses no counts.
/// <https://clang.llvm.org/docs/SourceBasedCodeCoverage.html#running-the-instrumented-program>
pub const PROFILE_NAME: &str = if CONTINUOUS { "%m%c.profraw" } else { "%m.profraw" };

/// Raise this whenever the wrapper or the linker's stand-in does something else with the same plan.
/// It changes the name of the build directory, which forces a rebuild.
const REVISION: u32 = 17;

/// <https://insta.rs/docs/advanced/#workspace-root>
const INSTA_ROOT: &str = "INSTA_WORKSPACE_ROOT";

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
                if CONTINUOUS {
                    flags.push("-Cllvm-args=-runtime-counter-relocation");
                }
                if branch {
                    flags.push("-Zcoverage-options=branch");
                }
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

/// Whether builds get the linker's stand-in, which takes their prints and links the recorder in.
pub fn compares_code(config: &CargoConfig) -> bool {
    // An error here also ends the command later, where the verdicts ask for the outcome.
    config.can_compare_code() && !matches!(self_check::outcome(), Ok(Outcome::CannotRun))
}

/// An instrumented build, in a target directory of its own.
pub struct Instrumentation {
    plan: Plan,
    pub target_dir: Utf8PathBuf,
    /// See [`CargoConfig::flags_name_build_dir`].
    overrules_build_dir: bool,
    /// Whether the user has cargo build elsewhere than in the target directory.
    has_build_dir: bool,
}

impl Instrumentation {
    /// `reused` are the dependencies that are measured beside the members.
    pub fn new(
        workspace: &Workspace,
        reused: &[&Package],
        config: &CargoConfig,
        purpose: Purpose,
    ) -> Self {
        let mut flags = purpose.flags();
        let is_for_call_graph = purpose == Purpose::CallGraph;
        if config.cfg_coverage {
            flags.push("--cfg=coverage".to_owned());
        }
        let directory = |package: &Package| Some(package.manifest_path.parent()?.to_owned());
        let packages = || workspace.members().iter().chain(reused.iter().copied());
        let manifest_dirs: BTreeSet<_> = packages().filter_map(directory).collect();
        let untested = workspace.members().iter().filter(|member| {
            member.targets.iter().any(|target| binary_kind(target) == Some("lib") && !target.test)
        });
        let untested_dirs = untested.chain(reused.iter().copied()).filter_map(directory).collect();
        let is_comparable = !is_for_call_graph && compares_code(config);
        let mut instrumentation =
            Self::of_plan(workspace, config, manifest_dirs, untested_dirs, flags, is_comparable);
        instrumentation.plan.is_for_call_graph = is_for_call_graph;
        if is_comparable {
            let comparable = Comparable::new(workspace.root(), &instrumentation.target_dir, config);
            instrumentation.plan.comparable = Some(comparable);
        }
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
        let untested_dirs = BTreeSet::new();
        let mut instrumentation =
            Self::of_plan(workspace, config, manifest_dirs, untested_dirs, flags, false);
        instrumentation.plan.names_target = names_target;
        instrumentation
    }

    fn of_plan(
        workspace: &Workspace,
        config: &CargoConfig,
        manifest_dirs: BTreeSet<Utf8PathBuf>,
        untested_dirs: BTreeSet<Utf8PathBuf>,
        flags: Vec<String>,
        is_comparable: bool,
    ) -> Self {
        // Cargo does not rebuild when a wrapper's behaviour changes, so each behaviour gets its own
        // build directory. So does each checkout that shares a target directory. The paths are relative,
        // so a checkout that moves along with its target directory need not rebuild its dependencies.
        let from_target = |directories: &BTreeSet<Utf8PathBuf>| -> Vec<_> {
            let relative = |path| pathdiff::diff_utf8_paths(path, workspace.target_dir());
            directories.iter().map(relative).collect()
        };
        let directories = [&manifest_dirs, &untested_dirs].map(from_target);
        let behaviour = serde_json::json!([REVISION, directories, flags, is_comparable]);
        let key = text::digest(behaviour.to_string());
        let target_dir = workspace.own_dir().join(format!("build-{}", &key[..8]));
        Self {
            plan: Plan {
                target_dir: target_dir.clone(),
                manifest_dirs,
                untested_dirs,
                flags,
                user_wrapper: config.rustc_wrapper(),
                is_for_call_graph: false,
                names_target: false,
                has_remap_scope: config.rust_minor().is_some_and(|minor| minor >= 95),
                comparable: None,
                orders: Orders::default(),
            },
            target_dir,
            overrules_build_dir: config.flags_name_build_dir(),
            has_build_dir: workspace.has_build_dir(),
        }
    }

    pub fn with_orders(mut self, orders: Orders) -> Self {
        self.plan.orders = orders;
        self
    }

    pub fn orders(&self) -> &Orders {
        &self.plan.orders
    }

    /// A digest of what the instrumentation adds to a build. It is the same wherever the workspace is.
    pub fn digest(&self, roots: &PathPrefixes) -> u64 {
        let Plan { manifest_dirs, untested_dirs, flags, user_wrapper, .. } = &self.plan;
        let all = serde_json::json!([REVISION, manifest_dirs, untested_dirs, flags, user_wrapper]);
        model::digest(roots.strip(all.to_string().as_bytes()))
    }

    /// The settings of the linker's stand-in, or `None` if this build's code is not compared.
    pub fn linking(&self, scratch: &Utf8Path) -> Option<Linking> {
        Some(self.plan.comparable.as_ref()?.linking(scratch.as_ref()))
    }

    /// The flags for rustdoc, which compiles without our wrapper. A doctest needs counters too, for the
    /// instances of generic functions in it.
    pub(super) fn doctest_flags(&self) -> Vec<String> {
        let stable =
            self.plan.flags.iter().map(String::as_str).filter(|flag| !flag.starts_with("-Z"));
        let for_symbols = match &self.plan.comparable {
            Some(comparable) => comparable.flags(),
            None => vec![V0_MANGLING],
        };
        stable.chain(for_symbols).map(str::to_owned).collect()
    }

    /// Removes what has been built of the packages that are not from a registry or from git.
    pub fn clean(
        &self,
        workspace: &Workspace,
        compilation: &Compilation,
        config: &CargoConfig,
        scratch: &Utf8Path,
    ) -> Result<()> {
        let mut command = process::cargo();
        workspace.options.apply(command.arg("clean"));
        let local =
            workspace.all_packages(config)?.iter().filter(|package| package.source.is_none());
        command.args(local.map(|package| format!("--package={}", package.name)));
        command.args(compilation.profile.iter().map(|profile| format!("--profile={profile}")));
        command.args(compilation.target.iter().map(|triple| format!("--target={triple}")));
        command.args(compilation.settings()?.iter().map(|setting| format!("--config={setting}")));
        self.apply(&mut command, scratch)?;
        process::stdout(&mut command, "`cargo clean`", Exit::BuildFailed).map(drop)
    }

    /// Makes a cargo command build with instrumentation. `scratch` takes the files that this needs.
    pub(super) fn apply(&self, command: &mut Command, scratch: &Utf8Path) -> Result<()> {
        let plan = scratch.join("wrapper.json");
        fs_err::write(&plan, serde_json::json!(self.plan).to_string())?;
        self.plan.orders.save_expectations(scratch.as_ref())?;
        if self.overrules_build_dir {
            let build_dir = toml::Value::from(self.target_dir.as_str());
            command.arg(format!("--config=build.build-dir={build_dir}"));
        }
        // The variable is set only if it must be. A cargo that a build script starts inherits it, and would
        // wait for the lock that this build holds.
        if self.has_build_dir {
            command.env("CARGO_BUILD_BUILD_DIR", self.target_dir.as_str());
        }
        if let Some(Comparable { root, .. }) = &self.plan.comparable {
            build_script::prepare(command, root)?;
            // Without this, each snapshot test of insta's starts `cargo metadata` to learn the same, and so
            // depends on every member. insta reads it at compile time, and prefers the user's at run time.
            if std::env::var_os(INSTA_ROOT).is_none() {
                command.env(INSTA_ROOT, root);
            }
        }
        command
            .env("RUSTC_WRAPPER", process::own_executable()?)
            .env(PLAN_VARIABLE, plan)
            .env("CARGO_TARGET_DIR", &self.target_dir)
            // Build scripts and proc macros can link a member, and would drop profiles beside it.
            .env("LLVM_PROFILE_FILE", scratch.join("build-time/%m.profraw"));
        Ok(())
    }
}
