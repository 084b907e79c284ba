//! Driving cargo-nextest: build once, then list and run from that build's metadata.

use std::collections::BTreeMap;
use std::env;
use std::process::{Command, ExitStatus, Stdio};

use camino::{Utf8Path, Utf8PathBuf};
use cargo_metadata::semver::Version;
use nextest_metadata::{BinaryListSummary, NextestExitCode, TestListSummary};
use serde::de::DeserializeOwned;

use super::cargo_config::sets_runner;
use super::junit::Junit;
use super::nextest_config::NextestConfig;
use super::process;
use super::scratch::Scratch;
use super::workspace::Workspace;
use super::wrapper::Instrumentation;
use crate::error::{Error, Exit, Result};
use crate::model::{Request, Shard, Suite, Target, Test, TestName};

/// The first release that tells a test its own name and attempt.
const OLDEST: Version = Version::new(0, 9, 116);

/// nextest's settings when the shim is the runner, unless the user has set them.
const SHIM_DEFAULTS: [(&str, &str); 2] = [
    // nextest starts each test through a second copy of itself, to close a brief race with Ctrl-Z.
    // That costs more than the shim and the instrumentation together.
    ("NEXTEST_DOUBLE_SPAWN", "0"),
    // It would announce the shim at each call.
    ("NEXTEST_LOG", "warn"),
];

/// The user's nextest settings, apart from which tests they are about.
pub struct NextestOptions {
    pub config: NextestConfig,
    /// How many tests run at once.
    pub threads: usize,
    pub build_jobs: Option<String>,
    /// For `cargo nextest run`.
    pub run_flags: Vec<String>,
}

/// Test binaries that are built and ready to run.
pub struct Build<'a> {
    request: &'a Request,
    options: &'a NextestOptions,
    scratch: &'a Utf8Path,
    binaries: BinaryListSummary,
    /// The suite, but for its tests.
    outline: Suite,
    /// Tell nextest where the binaries are.
    reuse_flags: Vec<String>,
    runner_flags: Vec<String>,
    shard: Option<Shard>,
    junit: Junit,
}

pub struct Run {
    /// The tests that ran, with outcome and duration.
    pub tests: Vec<Test>,
    pub passed: bool,
}

impl<'a> Build<'a> {
    pub fn new(
        workspace: &'a Workspace,
        request: &'a Request,
        options: &'a NextestOptions,
        instrumentation: Option<&Instrumentation>,
        scratch: &'a Utf8Path,
    ) -> Result<Self> {
        let mut command = nextest("list", &options.config, scratch)?;
        add_build_flags(&mut command, workspace, request, options);
        if let Some(instrumentation) = instrumentation {
            instrumentation.apply(&mut command, scratch)?;
        }
        let build = || listing::<BinaryListSummary>(command.arg("--list-type=binaries-only"));
        let (version, built) = rayon::join(check_version, build);
        let (binaries, json) = version.and(built)?;
        let resolved = workspace.resolve(&triples(&binaries))?;
        let mut reuse_flags = Vec::new();
        for (name, json) in [("binaries-metadata", json), ("cargo-metadata", resolved.json)] {
            let path = scratch.join(name).with_extension("json");
            fs_err::write(&path, json)?;
            reuse_flags.push(format!("--{name}={path}"));
        }
        let outline = Suite::new(Vec::new(), workspace.binaries(), resolved.packages);
        Ok(Self::existing(request, options, scratch, binaries, outline, reuse_flags))
    }

    pub(super) fn existing(
        request: &'a Request,
        options: &'a NextestOptions,
        scratch: &'a Utf8Path,
        binaries: BinaryListSummary,
        outline: Suite,
        reuse_flags: Vec<String>,
    ) -> Self {
        let (runner_flags, shard, junit) = Default::default();
        Self {
            request,
            options,
            scratch,
            binaries,
            outline,
            reuse_flags,
            runner_flags,
            shard,
            junit,
        }
    }

    pub fn packages(&self) -> &BTreeMap<String, Vec<String>> {
        &self.outline.packages
    }

    /// Narrows [`Self::list`] and [`Self::run_all`] to one of nextest's shards.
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
        let tests = self.binaries.rust_binaries.values().map(|binary| binary.binary_path.clone());
        // Cargo reports the archive of a library that is also dynamic.
        tests
            .chain(
                others.filter(|path| {
                    !matches!(path.extension(), Some("rlib" | "rmeta" | "a" | "lib"))
                }),
            )
            .collect()
    }

    pub fn set_runner(&mut self, triple: &str, runner: Vec<String>) {
        self.runner_flags
            .push(format!("--config=target.\"{triple}\".runner={}", toml::Value::from(runner)));
    }

    /// The tests that the request is about, not yet run.
    pub fn list(&self, config: &NextestConfig) -> Result<Suite> {
        let mut command = self.reusing("list", config)?;
        command.args(self.filter_flags());
        let (summary, _) = listing::<TestListSummary>(&mut command)?;
        let mut tests = Vec::new();
        for (binary, suite) in &summary.rust_suites {
            for (name, _) in
                suite.test_cases.iter().filter(|(_, case)| case.filter_match.is_match())
            {
                tests.push(Test {
                    name: TestName::new(binary.as_str(), name.as_str()),
                    seconds: None,
                    outcome: None,
                });
            }
        }
        Ok(Suite { tests, ..self.outline.clone() })
    }

    /// Runs to the end every test that [`Self::list`] gives, or `only` some of them.
    pub fn run_all(&mut self, config: &NextestConfig, only: Option<&[&TestName]>) -> Result<Run> {
        let (config, mut flags) = match only {
            Some(tests) => (&config.with_selection(tests), Vec::new()),
            None => (config, self.filter_flags()),
        };
        flags.push("--no-fail-fast".to_owned());
        if !self.options.run_flags.iter().any(|flag| flag.starts_with("--status-level")) {
            flags.push("--status-level=slow".to_owned());
        }
        self.run(config, &flags, std::io::stderr().into())
    }

    /// Runs exactly these tests, in this order.
    pub fn run_selection(&mut self, tests: &[&TestName], flags: &[String]) -> Result<Run> {
        self.run(&self.options.config.with_selection(tests), flags, Stdio::inherit())
    }

    fn run(&mut self, config: &NextestConfig, flags: &[String], stdout: Stdio) -> Result<Run> {
        let report = self.scratch.join("junit.xml");
        let mut command = self.reusing("run", &config.with_junit_at(&report))?;
        command.env("NEXTEST_NO_TESTS", "pass").args(flags).args(&self.options.run_flags);
        let status = process::output(command.stdin(Stdio::inherit()).stdout(stdout))?.status;
        if !status.success() && status.code() != Some(NextestExitCode::TEST_RUN_FAILED) {
            return Err(failure(status));
        }
        if !report.exists() {
            return Err(Error::usage("nextest reported no run")
                .hint("leave out the flags after `--` that keep it from running tests"));
        }
        let tests = self.junit.add(&report)?;
        fs_err::remove_file(report)?;
        if let Some(path) = config.junit_path() {
            self.junit.save(&path)?;
        }
        Ok(Run { tests, passed: status.success() })
    }

    fn reusing(&self, subcommand: &str, config: &NextestConfig) -> Result<Command> {
        let mut command = nextest(subcommand, config, self.scratch)?;
        command.args(&self.reuse_flags);
        command.args(self.request.run_ignored.iter().map(|which| format!("--run-ignored={which}")));
        // The shim calls the user's runner, which must not take its place.
        let is_shimmed = |setting: &&str| !self.runner_flags.is_empty() && sets_runner(setting);
        let settings = self.request.cargo_settings().filter(|setting| !is_shimmed(setting));
        command.args(settings.map(|setting| format!("--config={setting}")));
        command.args(&self.runner_flags);
        if !self.runner_flags.is_empty() {
            let unset = SHIM_DEFAULTS.into_iter().filter(|(name, _)| env::var_os(name).is_none());
            command.envs(unset);
        }
        Ok(command)
    }

    fn filter_flags(&self) -> Vec<String> {
        let mut flags: Vec<_> =
            self.request.filtersets.iter().map(|set| format!("--filterset={set}")).collect();
        flags.extend(
            self.request.default_filter.is_none().then(|| "--ignore-default-filter".to_owned()),
        );
        flags.extend(self.shard.iter().map(|shard| format!("--partition={shard}")));
        flags
    }
}

pub(super) fn add_build_flags(
    command: &mut Command,
    workspace: &Workspace,
    request: &Request,
    options: &NextestOptions,
) {
    workspace.options.apply(command);
    command.args(workspace.package_flags(&request.packages));
    command.args(request.targets.iter().map(Target::flag)).args(&request.build_flags);
    command.args(options.build_jobs.iter().map(|jobs| format!("--build-jobs={jobs}")));
}

pub(super) fn nextest(
    subcommand: &str,
    config: &NextestConfig,
    scratch: &Utf8Path,
) -> Result<Command> {
    let file = scratch.join("nextest.toml");
    fs_err::write(&file, config.to_string())?;
    let mut command = process::cargo();
    command.args(["nextest", subcommand, "--profile", config.profile(), "--config-file"]).arg(file);
    command.env("CARGO_TERM_COLOR", crate::console::color_choice()).stderr(Stdio::inherit());
    Ok(command)
}

pub(super) fn listing<T: DeserializeOwned>(command: &mut Command) -> Result<(T, Vec<u8>)> {
    let output = process::output(command.arg("--message-format=json"))?;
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

pub(super) fn check_version() -> Result<()> {
    let output = process::output(process::cargo().args(["nextest", "--version"]))?;
    let text = String::from_utf8_lossy(&output.stdout);
    let problem = match text.split_whitespace().find_map(|word| Version::parse(word).ok()) {
        Some(version) if version >= OLDEST => return Ok(()),
        Some(version) => format!("cargo-nextest {version} is too old; {OLDEST} or later is needed"),
        None => "cargo-nextest is not installed".to_owned(),
    };
    Err(Error::unfinished(problem).hint("run `cargo install --locked cargo-nextest`"))
}

/// For the files of a [`Build`] without instrumentation, whose directory cargo looks after.
pub fn scratch(workspace: &Workspace) -> Result<Scratch> {
    Scratch::claim(&workspace.own_dir().join("plain")).map(Scratch::shared)
}

/// Builds the tests as they are now, without instrumentation, and lists them.
pub fn list(workspace: &Workspace, request: &Request, options: &NextestOptions) -> Result<Suite> {
    Build::new(workspace, request, options, None, &scratch(workspace)?.path)?.list(&options.config)
}
