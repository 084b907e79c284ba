//! Driving cargo-nextest: build once, then list and run from that build's metadata.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};

use camino::{Utf8Path, Utf8PathBuf};
use nextest_metadata::{
    BinaryListSummary, NextestExitCode, PlatformLibdirSummary, RustTestSuiteStatusSummary,
    TestListSummary,
};
use serde::de::DeserializeOwned;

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
use super::skipping::Orders;
use super::workspace::Workspace;
use super::wrapper::Instrumentation;
use crate::error::{Error, Exit, Result};
use crate::events;
use crate::model::{
    BuildSpec, Outcome, Request, Shard, Suite, Target, TestKind, TestName, TestResult, digest,
};
use crate::platform::shim::CALL_SECRET;

/// nextest's settings when the shim is the runner, unless the user has set them.
const SHIM_DEFAULTS: [(&str, &str); 2] = [
    // nextest starts each test through a second copy of itself, to close a brief race with Ctrl-Z.
    // That costs more than the shim and the instrumentation together.
    ("NEXTEST_DOUBLE_SPAWN", "0"),
    // It would announce the shim at each call.
    ("NEXTEST_LOG", "warn"),
];

/// The user's nextest settings, apart from which tests they are about.
#[derive(Clone)]
pub struct NextestOptions {
    pub config: NextestConfig,
    /// How many tests run at once.
    pub threads: usize,
    pub build_jobs: Option<String>,
    /// For `cargo nextest run`.
    pub run_flags: Vec<String>,
}

/// Test binaries that are built and ready to run.
pub struct Build {
    request: Request,
    options: NextestOptions,
    scratch: Utf8PathBuf,
    binaries: BinaryListSummary,
    doctests: Doctests,
    /// The suite, but for its tests.
    outline: Suite,
    /// Tell nextest where the binaries are.
    reuse_flags: Vec<String>,
    /// What nextest has said of the binaries, from which it is told those that a call is about. For an
    /// archive, the flags name them all.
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
    /// It is a step on the way: it goes to the end, and only slow and failing tests show.
    Slow,
    /// It is the command's result. These flags go to nextest.
    All(&'a [String]),
}

pub struct Run {
    pub results: Vec<TestResult>,
    pub passed: bool,
}

impl Build {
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
            let asked = (&request.build, options.build_jobs.as_deref());
            doctests = Doctests::build(workspace, asked, instrumentation, (&home, scratch))?;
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
        let (doctests, runner_flags, shard, observer, junit) = Default::default();
        Self {
            request: request.clone(),
            options: options.clone(),
            scratch: scratch.to_owned(),
            observer,
            binaries,
            doctests,
            outline,
            reuse_flags,
            binaries_json: None,
            tools_digest: 0,
            runner_flags,
            shard,
            junit,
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

    /// Those that cargo has built in: for the tests, and for build scripts and macros.
    pub fn profile_directories(&self) -> BTreeSet<PathBuf> {
        let own = self.binaries.rust_build_meta.base_output_directories.iter();
        let with_hosts =
            own.flat_map(|folder| [folder.as_str(), folder.file_name().unwrap_or_default()]);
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

    /// By their ids.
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

    /// Has the JUnit report go on from that of an earlier run of the same command.
    pub fn follow(&mut self, earlier: Junit) {
        self.junit = earlier;
    }

    pub fn into_junit(self) -> Junit {
        self.junit
    }

    /// Cargo keeps no record of these.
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
        let others = meta.non_test_binaries.values().flatten();
        let others = others.map(|binary| meta.target_directory.join(&binary.path));
        let tests = self.binaries.rust_binaries.values();
        let tests = tests.filter(|binary| binary.kind.as_str() != TestKind::DOCTEST);
        let tests =
            tests.map(|binary| binary.binary_path.clone()).chain(self.doctests.programs.clone());
        // Cargo reports the archive of a library that is also dynamic.
        tests
            .chain(
                others.filter(|path| {
                    !matches!(path.extension(), Some("rlib" | "rmeta" | "a" | "lib"))
                }),
            )
            .collect()
    }

    /// Has each test started by `shim`, and by the user's runner for its platform.
    pub fn set_runners(&mut self, shim: &[String], runners: &[(String, Vec<String>)]) {
        let flags = runners.iter().map(|(triple, runner)| {
            format!(
                "--config=target.\"{triple}\".runner={}",
                toml::Value::from([shim, runner].concat())
            )
        });
        self.runner_flags = flags.collect();
    }

    /// For the next listing or run alone.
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

    /// The tests that the request is about in each of these binaries, but for one that a filter rules
    /// out whole. The shim is given `secret` for its notes.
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
        let has_level =
            self.options.run_flags.iter().any(|flag| flag.starts_with("--status-level"));
        match showing {
            Showing::Slow => {
                command.arg("--no-fail-fast").args((!has_level).then_some("--status-level=slow"))
            }
            Showing::All(flags) => command.args(flags),
        };
        command.args(&self.options.run_flags);
        if let Some(bounds) = self.observer.take() {
            command = observer::around(&command, &bounds)?;
        }
        command.stdin(Stdio::inherit());
        let status = match showing {
            Showing::Slow => process::relayed(&mut command, Stdout::Relayed)?.status,
            Showing::All(_) => {
                // What nextest says of failures, and its last line, are this command's result.
                command.envs(
                    events::child_output().is_quiet.then_some(("NEXTEST_STATUS_LEVEL", "fail")),
                );
                process::output(
                    process::colored(&mut command)
                        .stdout(Stdio::inherit())
                        .stderr(Stdio::inherit()),
                )?
                .status
            }
        };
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
            let flaky = results.iter_mut().filter(|test| test.outcome == Outcome::Flaky);
            flaky.for_each(|test| test.outcome = Outcome::Failed);
        }
        // A test that we have ended has not failed.
        results.retain(|test| !test.failed() || !cancel::is_cancelled());
        fs_err::remove_file(report)?;
        if let Some(path) = config.junit_path() {
            self.junit.save(&path)?;
        }
        // After a stress test, nextest's status is that of the last round.
        Ok(Run { passed: status.success() && !results.iter().any(TestResult::failed), results })
    }

    /// nextest starts every binary that it knows of, so it is told `only` those that matter.
    fn reusing(
        &self,
        subcommand: &str,
        config: &NextestConfig,
        only: Option<&BTreeSet<&str>>,
    ) -> Result<Command> {
        let mut command = nextest(subcommand, config, &self.scratch)?;
        if let Some(mut json) = self.binaries_json.clone() {
            if let Some((binaries, only)) = json["rust-binaries"].as_object_mut().zip(only) {
                binaries.retain(|id, _| only.contains(id.as_str()));
            }
            let file = self.scratch.join("binaries-metadata.json");
            fs_err::write(&file, json.to_string())?;
            command.arg(format!("--binaries-metadata={file}"));
        }
        command.args(&self.reuse_flags);
        command.args(self.request.filter.ignored_flag());
        // The shim calls the user's runner, which must not take its place.
        let is_shimmed = |setting: &&str| !self.runner_flags.is_empty() && sets_runner(setting);
        let settings = self
            .request
            .build
            .compilation
            .settings()?
            .into_iter()
            .filter(|setting| !is_shimmed(setting));
        command.args(settings.map(|setting| format!("--config={setting}")));
        command.args(&self.runner_flags);
        if !self.runner_flags.is_empty() {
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

/// Has cargo build test binaries, and prints where they are.
pub fn build_command(
    workspace: &Workspace,
    request: &Request,
    options: &NextestOptions,
    instrumentation: Option<&Instrumentation>,
    scratch: &Utf8Path,
) -> Result<Command> {
    let mut command = nextest("list", &options.config, scratch)?;
    command.arg("--list-type=binaries-only");
    let Some(instrumentation) = instrumentation else {
        add_build_flags(&mut command, workspace, &request.build, options)?;
        return Ok(command);
    };
    let Orders { targets, triples, .. } = instrumentation.orders();
    let mut build = request.build.clone();
    if !targets.is_empty() {
        build.targets.clone_from(targets);
    }
    add_build_flags(&mut command, workspace, &build, options)?;
    instrumentation.apply(&mut command, scratch)?;
    // This spares nextest asking cargo. It also makes it build from the workspace's own manifest.
    if !triples.is_empty() && workspace.is_at_root() && workspace.options.manifest_path.is_none() {
        let metadata = scratch.join("cargo-metadata.json");
        let resolved = resolution::resolve(workspace, triples, &build.compilation)?;
        let mut json: serde_json::Value =
            serde_json::from_slice(&resolved.json).map_err(Error::unfinished)?;
        for key in ["target_directory", "build_directory"] {
            json.get_mut(key)
                .into_iter()
                .for_each(|path| *path = instrumentation.target_dir.as_str().into());
        }
        fs_err::write(&metadata, json.to_string())?;
        command.arg(format!("--cargo-metadata={metadata}"));
    }
    Ok(command)
}

pub(super) fn add_build_flags(
    command: &mut Command,
    workspace: &Workspace,
    build: &BuildSpec,
    options: &NextestOptions,
) -> Result<()> {
    workspace.options.apply(command);
    command.args(workspace.package_flags(&build.packages));
    command.args(build.targets.iter().map(Target::flag)).args(build.compilation.flags()?);
    command.args(options.build_jobs.iter().map(|jobs| format!("--build-jobs={jobs}")));
    Ok(())
}

pub(super) fn nextest(
    subcommand: &str,
    config: &NextestConfig,
    scratch: &Utf8Path,
) -> Result<Command> {
    cancel::check()?;
    let file = scratch.join("nextest.toml");
    fs_err::write(&file, config.to_string())?;
    let mut command = process::cargo();
    command.args(["nextest", subcommand, "--profile", config.profile(), "--config-file"]).arg(file);
    Ok(command)
}

pub(super) fn listing<T: DeserializeOwned>(command: &mut Command) -> Result<(T, Vec<u8>)> {
    let output = process::relayed(command.arg("--message-format=json"), Stdout::Captured)?;
    if !output.status.success() {
        return Err(failure(output.status));
    }
    let parsed = serde_json::from_slice(&output.stdout).map_err(|error| {
        Error::unfinished(format!("cannot read the output of `cargo nextest list`: {error}"))
    })?;
    Ok((parsed, output.stdout))
}

fn triples(binaries: &BinaryListSummary) -> Vec<String> {
    let platforms = binaries.rust_build_meta.platforms.iter();
    let all = platforms.flat_map(|all| {
        all.targets.iter().map(|target| &target.platform).chain([&all.host.platform])
    });
    let mut triples: Vec<_> = all.map(|platform| platform.triple.clone()).collect();
    triples.dedup();
    triples
}

/// nextest has already printed the cause.
pub(super) fn failure(status: ExitStatus) -> Error {
    const WRONG_FLAG: i32 = 2;
    let error = match status.code() {
        Some(NextestExitCode::BUILD_FAILED | NextestExitCode::CARGO_METADATA_FAILED) => {
            Error::new(Exit::BuildFailed, "the tests could not be built")
        }
        Some(WRONG_FLAG | NextestExitCode::INVALID_FILTERSET | NextestExitCode::SETUP_ERROR) => {
            Error::usage("nextest refused its flags or its configuration")
        }
        _ => Error::unfinished(format!("nextest could not finish ({status})")),
    };
    error.hint("mend what is reported above, then run this command again")
}

/// For the files of a [`Build`] without instrumentation, whose directory cargo looks after.
pub fn scratch(workspace: &Workspace) -> Result<Scratch> {
    Scratch::claim(workspace, &workspace.own_dir().join("plain")).map(Scratch::shared)
}

/// Builds the tests as they are now, without instrumentation, and lists them.
pub fn list(workspace: &Workspace, request: &Request, options: &NextestOptions) -> Result<Suite> {
    let scratch = scratch(workspace)?;
    let mut build = Build::new(workspace, request, options, None, &scratch.path)?;
    let listed = build.list_with(build.reusing("list", &options.config, None)?)?;
    let names =
        listed.iter().flat_map(|(id, tests)| tests.iter().map(|test| TestName::new(id, test)));
    Ok(build.suite_of(names.collect()))
}
