//! Composing nextest's command lines, and reading its listings and exit codes.

use std::process::{Command, ExitStatus};

use camino::Utf8Path;
use nextest_metadata::NextestExitCode;
use serde::de::DeserializeOwned;

use crate::error::{Error, Exit, Result};
use crate::model::{BuildSpec, Request, Target};
use crate::toolchain::nextest_config::NextestConfig;
use crate::toolchain::process::{self, Stdout};
use crate::toolchain::skipping::Orders;
use crate::toolchain::workspace::Workspace;
use crate::toolchain::wrapper::Instrumentation;
use crate::toolchain::{cancel, resolution};

/// The user's nextest settings, apart from which tests they are about.
#[derive(Clone)]
pub struct NextestOptions {
    pub config: NextestConfig,
    /// How many tests run at once.
    pub threads: usize,
    pub build_jobs: Option<String>,
    /// The user's flags for `cargo nextest run`.
    pub run_flags: Vec<String>,
}

/// A command that builds the test binaries, and prints where they are.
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
    // With our cached metadata, nextest need not run `cargo metadata`. But it then builds from the
    // workspace's root manifest, so we pass it only if the command is for that one.
    if !triples.is_empty() && workspace.is_at_root() && workspace.options.manifest_path.is_none() {
        let metadata = scratch.join("cargo-metadata.json");
        let resolved = resolution::resolve(workspace, triples, &build.compilation)?;
        let mut json: serde_json::Value =
            serde_json::from_slice(&resolved.json).map_err(Error::unfinished)?;
        for key in ["target_directory", "build_directory"] {
            if let Some(path) = json.get_mut(key) {
                *path = instrumentation.target_dir.as_str().into();
            }
        }
        fs_err::write(&metadata, json.to_string())?;
        command.arg(format!("--cargo-metadata={metadata}"));
    }
    Ok(command)
}

pub fn add_build_flags(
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

/// A `cargo nextest` command that uses `config`, which is written to a file in `scratch`.
pub fn nextest(subcommand: &str, config: &NextestConfig, scratch: &Utf8Path) -> Result<Command> {
    cancel::check()?;
    let file = scratch.join("nextest.toml");
    fs_err::write(&file, config.to_string())?;
    let mut command = process::cargo();
    command.args(["nextest", subcommand, "--profile", config.profile(), "--config-file"]).arg(file);
    Ok(command)
}

/// Runs a `cargo nextest list` command, and returns its JSON both parsed and as it was printed.
/// <https://nexte.st/docs/machine-readable/list/>
pub fn listing<T: DeserializeOwned>(command: &mut Command) -> Result<(T, Vec<u8>)> {
    let output = process::relayed(command.arg("--message-format=json"), Stdout::Captured)?;
    if !output.status.success() {
        return Err(failure(output.status));
    }
    let parsed = serde_json::from_slice(&output.stdout).map_err(|error| {
        Error::unfinished(format!("cannot read the output of `cargo nextest list`: {error}"))
    })?;
    Ok((parsed, output.stdout))
}

/// The error for a call of nextest that failed. nextest has already printed the cause.
pub fn failure(status: ExitStatus) -> Error {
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
