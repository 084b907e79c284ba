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
use super::linker::Linking;
use super::probe::Host;
use super::self_check::{self, Outcome};
use super::skipping::{Call, Orders};
use super::workspace::{Workspace, binary_kind};
use super::{arguments, build_script, git, inputs, macro_inputs, paths, process};
use crate::error::{Error, Exit, Result};
use crate::llvm::code::Roots;
use crate::model::{self, Compilation};
use crate::platform::{self, HAS_ALL_PROBES, HAS_CONTINUOUS_PROFILES as CONTINUOUS};
use crate::text;

/// Names the file that holds the [`Plan`], and tells `main` to act as the wrapper.
pub const PLAN_VARIABLE: &str = "COVREL_WRAPPER_PLAN";

/// `%m` without `%p` makes all runs of one program add to one file.
pub const PROFILE_NAME: &str = if CONTINUOUS { "%m%c.profraw" } else { "%m.profraw" };

/// Raised when the wrapper or the linker comes to do something else with the same plan.
const REVISION: u32 = 16;

/// <https://insta.rs/docs/advanced/#workspace-root>
const INSTA_ROOT: &str = "INSTA_WORKSPACE_ROOT";

const V0: &str = "-Csymbol-mangling-version=v0";

#[derive(Serialize, Deserialize)]
struct Plan {
    target_dir: Utf8PathBuf,
    manifest_dirs: BTreeSet<Utf8PathBuf>,
    /// Those of them whose library has no test binary of its own, which would hold all its code.
    untested_dirs: BTreeSet<Utf8PathBuf>,
    flags: Vec<String>,
    user_wrapper: Option<String>,
    is_for_call_graph: bool,
    /// The build has `--target`, so a crate compiled without it only serves the build.
    names_target: bool,
    /// Whether the compiler knows `--remap-path-scope`.
    has_remap_scope: bool,
    /// For a build whose code is to be compared with another's.
    comparable: Option<Comparable>,
    orders: Orders,
}

#[derive(Serialize, Deserialize)]
struct Comparable {
    root: Utf8PathBuf,
    /// See [`Linking::roots`].
    roots: Vec<String>,
    cache: Utf8PathBuf,
    /// Whether the compiler knows `-C relro-level`, and the system has a use for it.
    has_relro: bool,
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
        flags.extend(config.cfg_coverage.then(|| "--cfg=coverage".to_owned()));
        let directory = |package: &Package| Some(package.manifest_path.parent()?.to_owned());
        let packages = || workspace.members().iter().chain(reused.iter().copied());
        let manifest_dirs: BTreeSet<_> = packages().filter_map(directory).collect();
        let untested = workspace.members().iter().filter(|member| {
            member.targets.iter().any(|target| binary_kind(target) == Some("lib") && !target.test)
        });
        let untested_dirs = untested.chain(reused.iter().copied()).filter_map(directory).collect();
        let directories = [manifest_dirs, untested_dirs];
        let is_comparable = !is_for_call_graph && compares_code(config);
        let mut instrumentation =
            Self::of_plan(workspace, config, directories, flags, is_comparable);
        instrumentation.plan.is_for_call_graph = is_for_call_graph;
        if is_comparable {
            let root = workspace.root();
            let build = &instrumentation.target_dir;
            let roots = [build.to_string(), config.home().to_string(), root.to_string()].into();
            let root = root.to_owned();
            let cache = build.join("code");
            let has_relro = platform::SYSTEM == platform::System::Linux
                && config.rust_minor().is_some_and(|minor| minor >= 79);
            instrumentation.plan.comparable = Some(Comparable { root, roots, cache, has_relro });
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
        let directories = [manifest_dirs, BTreeSet::new()];
        let mut instrumentation = Self::of_plan(workspace, config, directories, flags, false);
        instrumentation.plan.names_target = names_target;
        instrumentation
    }

    fn of_plan(
        workspace: &Workspace,
        config: &CargoConfig,
        [manifest_dirs, untested_dirs]: [BTreeSet<Utf8PathBuf>; 2],
        flags: Vec<String>,
        is_comparable: bool,
    ) -> Self {
        // Cargo does not rebuild when a wrapper's behaviour changes, so each gets another directory.
        // So does each checkout that shares a target directory. One that has moved with its target
        // directory keeps the name, and so its downloaded crates.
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

    /// A digest of what it adds to a build. It is the same wherever the workspace is.
    pub fn digest(&self, roots: &Roots) -> u64 {
        let Plan { manifest_dirs, untested_dirs, flags, user_wrapper, .. } = &self.plan;
        let all = serde_json::json!([REVISION, manifest_dirs, untested_dirs, flags, user_wrapper]);
        model::digest(roots.strip(all.to_string().as_bytes()))
    }

    /// `None` where code cannot be compared.
    pub fn linking(&self, scratch: &Utf8Path) -> Option<Linking> {
        Some(self.plan.comparable.as_ref()?.linking(scratch.as_ref()))
    }

    /// For rustdoc, which compiles without our wrapper. A doctest needs counters too, for the
    /// instances of generic functions in it.
    pub(super) fn doctest_flags(&self) -> Vec<String> {
        let stable =
            self.plan.flags.iter().map(String::as_str).filter(|flag| !flag.starts_with("-Z"));
        let steady =
            self.plan.comparable.as_ref().map(|comparable| Vec::from_iter(comparable.flags()));
        stable.chain(steady.unwrap_or(vec![V0])).map(str::to_owned).collect()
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
            let own = toml::Value::from(self.target_dir.as_str());
            command.arg(format!("--config=build.build-dir={own}"));
        }
        // A cargo that a build script starts would wait for the lock on that directory.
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

impl Comparable {
    fn linking(&self, scratch: &Path) -> Linking {
        Linking {
            roots: self.roots.clone(),
            cache: self.cache.clone().into(),
            scratch: scratch.to_owned(),
            fleeting: None,
        }
    }

    /// Runs the compiler on a local crate, and returns its exit code.
    fn compile(&self, mut command: Command, rustc: &[OsString]) -> Result<i32> {
        if !macro_inputs::may_have_macros(rustc) {
            let status =
                command.status().map_err(|error| process::not_started(&command, &error))?;
            return Ok(status.code().unwrap_or(1));
        }
        let root = paths::canonical(&self.root);
        let top = git::top(&root).unwrap_or(&root);
        macro_inputs::compile(command, rustc, top.as_ref(), self.roots[0].as_ref())
    }

    /// Whether the package that is being compiled is not one that cargo has downloaded.
    fn is_local(&self) -> bool {
        let directory = std::env::var_os("CARGO_MANIFEST_DIR");
        directory.is_some_and(|own| {
            !self.roots.get(1).is_some_and(|home| Path::new(&own).starts_with(home))
        })
    }

    /// Gives every symbol a name that says which instance it is, and each crate an identity that
    /// lasts. Cargo's changes with any version or dependency, and with it every `TypeId`.
    fn steadied(&self, rustc: &[OsString]) -> Vec<OsString> {
        let variable = |name| std::env::var(name).unwrap_or_default();
        let directory = Utf8PathBuf::from(variable("CARGO_MANIFEST_DIR"));
        // A package from a registry or from git has its version in its path.
        let home = self.roots.get(1).and_then(|home| directory.strip_prefix(home).ok());
        let place =
            home.map(ToString::to_string).or_else(|| paths::relative(&directory, &self.root));
        let words: Vec<_> = rustc.iter().filter_map(|word| word.to_str()).collect();
        // Features are no part of it, or a new one would change every `TypeId`. No program has
        // one package twice with other features.
        let keys = ["--crate-name", "--crate-type", "--target"];
        let settings = words.windows(2).filter_map(|pair| {
            let is_profile = ["opt-level=", "panic=", "debuginfo="]
                .iter()
                .any(|option| pair[1].starts_with(option));
            (keys.contains(&pair[0]) || is_profile || pair[1] == "--test").then_some(pair[1])
        });
        let source = words.iter().find(|word| word.ends_with(".rs")).filter(|_| home.is_none());
        let source = source.map(|path| path.strip_prefix(directory.as_str()).unwrap_or(path));
        let identity =
            text::digest(serde_json::json!([place, source, Vec::from_iter(settings)]).to_string());
        let own = rustc.iter().map(|word| match word.to_str() {
            Some(word) if word.starts_with("metadata=") => format!("metadata={identity}").into(),
            _ => word.clone(),
        });
        own.chain(self.flags().map(OsString::from)).collect()
    }

    fn flags(&self) -> impl Iterator<Item = &'static str> + use<> {
        // With full RELRO, a call to another crate has other bytes than one within. Which crate has
        // an instance of a generic function changes with unrelated code.
        [V0].into_iter().chain(self.has_relro.then_some("-Crelro-level=partial"))
    }
}

/// Runs the compiler command `rustc`, instrumented if the plan says so.
pub fn main(file: &Path, rustc: &[OsString]) -> Result<Exit> {
    let plan: Plan = serde_json::from_slice(&fs_err::read(file)?).map_err(Error::unfinished)?;
    if build_script::is_within() {
        // We are in the place of a script that was declined. See `platform::write_idle_program`.
        if rustc.is_empty() {
            return Ok(Exit::Success);
        }
        // What it builds is no test, and may be for a platform that has no profile runtime.
        let wrapper = plan.user_wrapper.iter().map(OsString::from);
        return process::replace_with(process::command(wrapper.chain(rustc.iter().cloned()))?);
    }
    let rustc = &arguments::with_default_backend(rustc)[..];
    let scratch = file.parent().unwrap_or(file);
    let call = plan
        .comparable
        .as_ref()
        .and_then(|_| Call::new(rustc, &plan.orders, plan.target_dir.as_ref(), scratch));
    if let Some(comparable) = plan.comparable.as_ref().filter(|it| call.is_some() && it.is_local())
    {
        build_script::assume_inputs_if_unwatched(&comparable.root, plan.target_dir.as_ref())?;
    }
    if let Some(code) = call.as_ref().map(Call::decline).transpose()?.flatten() {
        std::process::exit(code);
    }
    let comparable = plan.comparable.as_ref().filter(|_| is_product(rustc));
    let own = match comparable {
        Some(comparable) => comparable.steadied(rustc),
        None if plan.is_for_call_graph && is_product(rustc) => unlinked(rustc),
        None => rustc.to_vec(),
    };
    let mut command = process::command(plan.user_wrapper.iter().map(OsString::from).chain(own))?;
    if let Some(comparable) = &plan.comparable
        && let Some(host) = host(rustc).filter(|_| call.is_some())
        && (host != Host::BuildScript || comparable.is_local() && HAS_ALL_PROBES)
    {
        let expectation = plan.orders.expectation_for(rustc, scratch);
        comparable.linking(scratch).intercept(&mut command, rustc, host, expectation)?;
    }
    if let Some(name) = measured_crate(&plan, rustc) {
        command.args(&plan.flags);
        if comparable.is_some() && HAS_ALL_PROBES {
            command.args(flags_for_panics(rustc));
        }
        // The coverage map must have the real paths.
        let has = |flag| rustc.iter().any(|word| word.to_string_lossy().starts_with(flag));
        if plan.has_remap_scope && has("--remap-path-prefix") && !has("--remap-path-scope") {
            command.arg("--remap-path-scope=macro,debuginfo,diagnostics");
        }
        // A linker drops the units that nothing uses, and their code would go uncounted.
        if is_in(&plan.untested_dirs) {
            command.arg("-Ccodegen-units=1");
        }
        let is_unstable = plan.flags.iter().any(|flag| flag.starts_with("-Z"));
        if is_unstable && std::env::var_os("RUSTC_BOOTSTRAP").is_none_or(|value| value != "1") {
            command.env("RUSTC_BOOTSTRAP", name);
        }
    }
    if let [Some(out), Some(package)] = ["OUT_DIR", "CARGO_MANIFEST_DIR"].map(std::env::var_os) {
        // Nothing else says which package a build script's output is about.
        let note = Path::new(&out).with_file_name(inputs::PACKAGE);
        if note.starts_with(&plan.target_dir) {
            fs_err::write(note, package.as_encoded_bytes())?;
        }
    }
    let Some((call, comparable)) = call.zip(plan.comparable.as_ref()) else {
        return process::replace_with(command);
    };
    if !comparable.is_local() {
        call.note()?;
        return process::replace_with(command);
    }
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let compiled: Vec<OsString> = words.map(Into::into).collect();
    let compile = || comparable.compile(command, rustc);
    std::process::exit(call.compile(&compiled, &Roots::new(&comparable.roots), compile)?)
}

/// The probe notes a panic's calls by their addresses. Their lines are in the debug information,
/// and below `limited` that does not say which function was inlined.
fn flags_for_panics(rustc: &[OsString]) -> Vec<&'static str> {
    let words = rustc.iter().filter_map(|word| word.to_str());
    let mut levels =
        words.filter_map(|word| word.trim_start_matches("-C").strip_prefix("debuginfo="));
    let has_enough = matches!(levels.next_back(), Some("2" | "full"));
    let mut flags = vec!["-Cstrip=none", "-Csplit-debuginfo=off"];
    flags.extend((!has_enough).then_some("-Cdebuginfo=limited"));
    flags
}

/// The name of the crate being compiled, if it is to be instrumented.
fn measured_crate(plan: &Plan, rustc: &[OsString]) -> Option<String> {
    let name = std::env::var("CARGO_CRATE_NAME").ok()?;
    let is_for_host = plan.names_target && !rustc.iter().any(|arg| arg == "--target");
    (is_product(rustc) && !is_for_host && is_in(&plan.manifest_dirs)).then_some(name)
}

/// Whether the package being compiled has one of these directories.
fn is_in(directories: &BTreeSet<Utf8PathBuf>) -> bool {
    std::env::var("CARGO_MANIFEST_DIR")
        .is_ok_and(|directory| directories.contains(Utf8Path::new(&directory)))
}

/// Whether cargo is compiling a crate other than a build script or a proc macro.
fn is_product(rustc: &[OsString]) -> bool {
    let has_type = |wanted| rustc.windows(2).any(|pair| pair == ["--crate-type", wanted]);
    // Cargo sets this for its own calls only, not for a build script that probes the compiler.
    let Ok(name) = std::env::var("CARGO_CRATE_NAME") else { return false };
    !has_type("proc-macro") && !arguments::is_build_script(rustc, &name)
}

/// What is being compiled, if it gets a probe.
fn host(rustc: &[OsString]) -> Option<Host> {
    if arguments::after(rustc, "--crate-type") == Some("proc-macro") {
        return Some(Host::Macro);
    }
    is_program(rustc).then(|| if is_product(rustc) { Host::Program } else { Host::BuildScript })
}

/// A test binary has no type.
fn is_program(rustc: &[OsString]) -> bool {
    arguments::after(rustc, "--crate-type").is_none_or(|kind| kind == "bin")
}

/// Turns optimization off, and has a program's object file written in the program's place.
fn unlinked(rustc: &[OsString]) -> Vec<OsString> {
    let setting = |name| arguments::setting(rustc, name);
    let mut own = rustc.to_vec();
    own.push("-Copt-level=0".into());
    // Cargo leaves this to follow the level that it asked for.
    if setting("opt-level").is_some_and(|level| level != "0")
        && setting("debug-assertions").is_none()
    {
        own.push("-Cdebug-assertions=off".into());
    }
    if let Some(program) = arguments::output(rustc).filter(|_| is_program(rustc)) {
        own.retain(|word| word != "--emit=dep-info,link");
        // rustc splits the value at commas, which the path above the workspace may hold.
        let near = std::env::current_dir().ok().and_then(|cwd| pathdiff::diff_paths(&program, cwd));
        own.push(format!("--emit=dep-info,obj={}", near.unwrap_or(program).display()).into());
        own.push("-Ccodegen-units=1".into());
    }
    own
}
