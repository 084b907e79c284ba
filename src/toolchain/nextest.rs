//! Driving cargo-nextest: build once, then list and run from that build's metadata.

mod command;

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};

use camino::{Utf8Path, Utf8PathBuf};
use nextest_metadata::{
    BinaryListSummary, NextestExitCode, PlatformLibdirSummary, RustTestSuiteStatusSummary,
    TestListSummary,
};

pub use self::command::{NextestOptions, build_command};
pub(super) use self::command::{add_build_flags, failure, listing, nextest};
use super::cancel;
use super::cargo_config::sets_runner;
use super::doctests::Doctests;
use super::inputs::Inputs;
use super::junit::Junit;
use super::nextest_config::NextestConfig;
use super::nextest_version;
use super::observer::{self, Bounds};
use super::process::{self, Stdout};
use super::resolution;
use super::scratch::Scratch;
use super::workspace::Workspace;
use super::wrapper::Instrumentation;
use crate::error::{Error, Result};
use crate::events;
use crate::model::{Outcome, Request, Shard, Suite, TestKind, TestName, TestResult, digest};
use crate::platform::shim::CALL_SECRET;

/// nextest's settings when the shim is the runner, unless the user has set them.
const SHIM_DEFAULTS: [(&str, &str); 2] = [
    // nextest starts each test through a second copy of itself, to close a brief race with Ctrl-Z.
    // That costs more than the shim and the instrumentation together.
    // <https://nexte.st/docs/design/architecture/signal-handling/>
    ("NEXTEST_DOUBLE_SPAWN", "0"),
    // nextest would log the name of the target runner at each call.
    ("NEXTEST_LOG", "warn"),
];

/// Test binaries that are built and ready to run.
pub struct Build {
    request: Request,
    options: NextestOptions,
    scratch: Utf8PathBuf,
    binaries: BinaryListSummary,
    doctests: Doctests,
    /// The suite's binaries and packages, without any tests.
    outline: Suite,
    /// The flags that make nextest reuse this build instead of calling cargo.
    reuse_flags: Vec<String>,
    /// nextest's list of the binaries. Each call gets the part of it that the call needs. `None` for an
    /// archive, whose [`Self::reuse_flags`] name the whole list.
    binaries_json: Option<serde_json::Value>,
    /// See [`Self::tools_digest`].
    tools_digest: u64,
    runner_flags: Vec<String>,
    shard: Option<Shard>,
    observer: Option<Bounds>,
    junit: Junit,
}

/// What the user sees of a run.
#[derive(Clone, Copy)]
pub enum Showing<'a> {
    /// The run is only a step of the command. It goes on after a failure, and shows only slow and
    /// failing tests.
    Slow,
    /// The run is the command's result. These flags go to nextest.
    All(&'a [String]),
}

pub struct Run {
    pub results: Vec<TestResult>,
    pub passed: bool,
}

impl Build {
    /// Builds the test binaries, and the doctests if the request has them.
    pub fn new(
        workspace: &Workspace,
        request: &Request,
        options: &NextestOptions,
        instrumentation: Option<&Instrumentation>,
        scratch: &Utf8Path,
    ) -> Result<Self> {
        let mut command = build_command(workspace, request, options, instrumentation, scratch)?;
        let build = || listing::<BinaryListSummary>(&mut command);
        let (version, built) = rayon::join(nextest_version::check, build);
        let version = version?;
        let (mut binaries, mut json) = built?;
        let mut resolved =
            resolution::resolve(workspace, &triples(&binaries), &request.build.compilation)?;
        let mut doctests = Doctests::default();
        if request.build.doctests {
            let home = instrumentation
                .map_or_else(|| workspace.own_dir(), |build| build.target_dir.clone());
            let build_and_jobs = (&request.build, options.build_jobs.as_deref());
            doctests =
                Doctests::build(workspace, build_and_jobs, instrumentation, (&home, scratch))?;
            doctests
                .introduce(&mut binaries, [&mut json, &mut resolved.json])
                .map_err(Error::unfinished)?;
        }
        let metadata = scratch.join("cargo-metadata.json");
        fs_err::write(&metadata, &resolved.json)?;
        let reuse_flags = vec![format!("--cargo-metadata={metadata}")];
        let outline = Suite::new(Vec::new(), workspace.binaries(), resolved.packages);
        Ok(Self {
            doctests,
            binaries_json: Some(serde_json::from_slice(&json).map_err(Error::unfinished)?),
            tools_digest: digest(&resolved.json) ^ digest(version.to_string()),
            ..Self::existing(request, options, scratch, binaries, outline, reuse_flags)
        })
    }

    pub(super) fn existing(
        request: &Request,
        options: &NextestOptions,
        scratch: &Utf8Path,
        binaries: BinaryListSummary,
        outline: Suite,
        reuse_flags: Vec<String>,
    ) -> Self {
        Self {
            request: request.clone(),
            options: options.clone(),
            scratch: scratch.to_owned(),
            observer: None,
            binaries,
            doctests: Doctests::default(),
            outline,
            reuse_flags,
            binaries_json: None,
            tools_digest: 0,
            runner_flags: Vec::new(),
            shard: None,
            junit: Junit::default(),
        }
    }

    pub fn request(&self) -> &Request {
        &self.request
    }

    pub fn options(&self) -> &NextestOptions {
        &self.options
    }

    /// Cargo's target directory for this build.
    pub fn directory(&self) -> &Utf8Path {
        &self.binaries.rust_build_meta.target_directory
    }

    /// The directories such as `target/debug` that cargo has built in. With `--target`, build scripts and
    /// macros have one apart from the tests: <https://doc.rust-lang.org/cargo/reference/build-cache.html>
    pub fn profile_directories(&self) -> BTreeSet<PathBuf> {
        let for_tests = self.binaries.rust_build_meta.base_output_directories.iter();
        let with_hosts =
            for_tests.flat_map(|folder| [folder.as_str(), folder.file_name().unwrap_or_default()]);
        with_hosts.map(|folder| self.directory().join(folder).into()).collect()
    }

    /// Where the compiler and its libraries are.
    pub fn sysroot(&self) -> Option<Utf8PathBuf> {
        match &self.binaries.rust_build_meta.platforms.as_ref()?.host.libdir {
            // It ends in lib/rustlib/TRIPLE/lib.
            PlatformLibdirSummary::Available { path } => path.ancestors().nth(4).map(Into::into),
            _ => None,
        }
    }

    /// The path of each test binary, by its id.
    pub fn test_binaries(&self) -> BTreeMap<String, Utf8PathBuf> {
        let binaries = self.binaries.rust_binaries.iter();
        binaries.map(|(id, binary)| (id.to_string(), binary.binary_path.clone())).collect()
    }

    /// Forgets the test binaries that are not `wanted`, and the programs of declined packages.
    pub fn retain(&mut self, wanted: impl Fn(&str) -> bool, has_programs: impl Fn(&str) -> bool) {
        self.binaries.rust_binaries.retain(|id, _| wanted(id.as_str()));
        let programs = &mut self.binaries.rust_build_meta.non_test_binaries;
        programs.retain(|package_id, _| has_programs(package_id));
    }

    /// Appends this build's results to the JUnit report of an earlier run by the same command.
    pub fn follow(&mut self, earlier: Junit) {
        self.junit = earlier;
    }

    pub fn into_junit(self) -> Junit {
        self.junit
    }

    /// What the doctests were compiled from. Cargo keeps no record of that.
    pub fn doctest_inputs(&self) -> &Inputs {
        &self.doctests.inputs
    }

    pub fn packages(&self) -> &BTreeMap<String, Vec<String>> {
        &self.outline.packages
    }

    /// Narrows [`Self::list_binaries`] and [`Self::run`] to one of nextest's shards.
    pub fn set_shard(&mut self, shard: Option<Shard>) {
        self.shard = shard;
    }

    /// The platforms that test binaries are built for.
    pub fn triples(&self) -> Vec<String> {
        triples(&self.binaries)
    }

    /// The test binaries, and the workspace's programs and libraries that they can start or load.
    pub fn programs(&self) -> Vec<Utf8PathBuf> {
        let meta = &self.binaries.rust_build_meta;
        let tests = self.binaries.rust_binaries.values();
        let tests = tests.filter(|binary| binary.kind.as_str() != TestKind::DOCTEST);
        let mut programs: Vec<_> = tests.map(|binary| binary.binary_path.clone()).collect();
        programs.extend(self.doctests.programs.iter().cloned());
        for binary in meta.non_test_binaries.values().flatten() {
            let path = meta.target_directory.join(&binary.path);
            // For a library that is both static and dynamic, cargo reports the archive too.
            if !matches!(path.extension(), Some("rlib" | "rmeta" | "a" | "lib")) {
                programs.push(path);
            }
        }
        programs
    }

    /// Makes nextest start each test through `shim`, which calls the user's runner for that platform.
    /// <https://nexte.st/docs/features/target-runners/>
    pub fn set_runners(&mut self, shim: &[String], runners: &[(String, Vec<String>)]) {
        let flags = runners.iter().map(|(triple, runner)| {
            let words = toml::Value::from([shim, runner].concat());
            format!("--config=target.\"{triple}\".runner={words}")
        });
        self.runner_flags = flags.collect();
    }

    /// Runs the next listing or run, and only that one, under the observer.
    pub fn set_observer(&mut self, bounds: Bounds) {
        self.observer = Some(bounds);
    }

    /// A digest of nextest's version, and of all that cargo says of the packages.
    pub fn tools_digest(&self) -> u64 {
        self.tools_digest
    }

    /// The suite that has these tests, not yet run.
    pub fn suite_of(&self, names: Vec<TestName>) -> Suite {
        self.outline.with_tests(names)
    }

    /// Lists the requested tests of each of these binaries. A binary that a filter rules out as a whole
    /// has no entry. The shim encrypts its notes with `secret`.
    pub fn list_binaries(
        &mut self,
        config: &NextestConfig,
        binaries: &BTreeSet<&str>,
        secret: &str,
    ) -> Result<BTreeMap<String, Vec<String>>> {
        let mut command = self.reusing("list", config, Some(binaries))?;
        command.env(CALL_SECRET, secret);
        self.list_with(command)
    }

    fn list_with(&mut self, mut command: Command) -> Result<BTreeMap<String, Vec<String>>> {
        command.args(self.filter_flags());
        if let Some(bounds) = self.observer.take() {
            command = observer::around(&command, &bounds)?;
        }
        let (summary, _) = listing::<TestListSummary>(&mut command)?;
        let suites = summary.rust_suites.into_iter();
        let listed = suites.filter(|(_, suite)| suite.status == RustTestSuiteStatusSummary::LISTED);
        let tests = listed.map(|(binary, suite)| {
            let cases =
                suite.test_cases.into_iter().filter(|(_, case)| case.filter_match.is_match());
            (binary.to_string(), cases.map(|(name, _)| name.to_string()).collect())
        });
        Ok(tests.collect())
    }

    /// Runs every test that the request is about, or `only` some of them, in their order.
    pub fn run(
        &mut self,
        config: &NextestConfig,
        only: Option<&[&TestName]>,
        showing: Showing<'_>,
    ) -> Result<Run> {
        let target = self.request.build.compilation.target.as_deref();
        let (config, filters) = match only {
            Some(tests) => (&config.with_selection(tests, target), Vec::new()),
            None => (config, self.filter_flags()),
        };
        let report = self.scratch.join("junit.xml");
        let binaries = only.map(|tests| tests.iter().map(|test| test.binary.as_str()).collect());
        let mut command = self.reusing("run", &config.with_junit_at(&report), binaries.as_ref())?;
        command.env("NEXTEST_NO_TESTS", "pass").args(filters);
        match showing {
            Showing::Slow => {
                command.arg("--no-fail-fast");
                let user_flags = &self.options.run_flags;
                if !user_flags.iter().any(|flag| flag.starts_with("--status-level")) {
                    command.arg("--status-level=slow");
                }
            }
            Showing::All(flags) => {
                command.args(flags);
            }
        }
        command.args(&self.options.run_flags);
        if let Some(bounds) = self.observer.take() {
            command = observer::around(&command, &bounds)?;
        }
        let status = showing.run(&mut command)?;
        if !status.success() && status.code() != Some(NextestExitCode::TEST_RUN_FAILED) {
            return Err(failure(status));
        }
        if !report.exists() {
            return Err(Error::usage("nextest reported no run")
                .hint("leave out the flags after `--` that keep it from running tests"));
        }
        let mut results = self.junit.add(&report)?;
        // The configuration can count a flaky test as failed, and still have it reported as passed.
        if !status.success() && !results.iter().any(TestResult::failed) {
            for test in results.iter_mut().filter(|test| test.outcome == Outcome::Flaky) {
                test.outcome = Outcome::Failed;
            }
        }
        // A test that we killed when the run was cancelled has not failed.
        results.retain(|test| !test.failed() || !cancel::is_cancelled());
        fs_err::remove_file(report)?;
        if let Some(path) = config.junit_path() {
            self.junit.save(&path)?;
        }
        // After a stress test, nextest's status is that of the last round.
        let passed = status.success() && !results.iter().any(TestResult::failed);
        Ok(Run { results, passed })
    }

    /// A nextest command that reuses this build. nextest starts every binary that it knows of to list
    /// its tests, so it is told `only` of those that matter.
    fn reusing(
        &self,
        subcommand: &str,
        config: &NextestConfig,
        only: Option<&BTreeSet<&str>>,
    ) -> Result<Command> {
        let mut command = nextest(subcommand, config, &self.scratch)?;
        if let Some(mut json) = self.binaries_json.clone() {
            if let Some(binaries) = json["rust-binaries"].as_object_mut()
                && let Some(only) = only
            {
                binaries.retain(|id, _| only.contains(id.as_str()));
            }
            let file = self.scratch.join("binaries-metadata.json");
            fs_err::write(&file, json.to_string())?;
            command.arg(format!("--binaries-metadata={file}"));
        }
        command.args(&self.reuse_flags);
        command.args(self.request.filter.ignored_flag());
        let has_shim = !self.runner_flags.is_empty();
        for setting in self.request.build.compilation.settings()? {
            // The shim calls the user's runner, which must not take its place.
            if !(has_shim && sets_runner(setting)) {
                command.arg(format!("--config={setting}"));
            }
        }
        command.args(&self.runner_flags);
        if has_shim {
            let unset = SHIM_DEFAULTS.into_iter().filter(|(name, _)| env::var_os(name).is_none());
            command.envs(unset);
        }
        Ok(command)
    }

    fn filter_flags(&self) -> Vec<String> {
        let shard = self.shard.iter().map(|shard| format!("--partition={shard}"));
        self.request.filter.flags().chain(shard).collect()
    }
}

impl Showing<'_> {
    /// Runs nextest, and shows the user this much of its output.
    fn run(self, command: &mut Command) -> Result<ExitStatus> {
        command.stdin(Stdio::inherit());
        if let Self::Slow = self {
            return Ok(process::relayed(command, Stdout::Relayed)?.status);
        }
        // Even under `--quiet`, nextest's failures and its summary are this command's result.
        if events::child_output().is_quiet {
            command.env("NEXTEST_STATUS_LEVEL", "fail");
        }
        process::colored(command).stdout(Stdio::inherit()).stderr(Stdio::inherit());
        Ok(process::output(command)?.status)
    }
}

/// The target platforms, then the host.
fn triples(binaries: &BinaryListSummary) -> Vec<String> {
    let Some(platforms) = &binaries.rust_build_meta.platforms else { return Vec::new() };
    let mut triples: Vec<_> =
        platforms.targets.iter().map(|target| target.platform.triple.clone()).collect();
    triples.push(platforms.host.platform.triple.clone());
    triples.dedup();
    triples
}

/// The scratch directory for a [`Build`] without instrumentation. Cargo locks that build's directory
/// itself, so we release our lock.
pub fn scratch(workspace: &Workspace) -> Result<Scratch> {
    Scratch::claim(workspace, &workspace.own_dir().join("plain")).map(Scratch::shared)
}

/// Builds the tests as they are now, without instrumentation, and lists them.
pub fn list(workspace: &Workspace, request: &Request, options: &NextestOptions) -> Result<Suite> {
    let scratch = scratch(workspace)?;
    let mut build = Build::new(workspace, request, options, None, &scratch.path)?;
    let command = build.reusing("list", &options.config, None)?;
    let listed = build.list_with(command)?;
    let names =
        listed.iter().flat_map(|(id, tests)| tests.iter().map(|test| TestName::new(id, test)));
    Ok(build.suite_of(names.collect()))
}
