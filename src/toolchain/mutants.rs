//! Driving cargo-mutants, and reading the `mutants.out` that it leaves.

mod log;
pub mod outcomes;

use std::process::{Command, Stdio};

use camino::Utf8Path;
pub use outcomes::{MutantFate, MutantsOut, read};
use toml::{Table, Value};

use super::nextest::NextestOptions;
use super::process::{self, Stdout};
use super::workspace::Workspace;
use crate::error::{Error, Exit, Result};
use crate::model::{BuildSpec, Request, Target};
use crate::toolchain::filterset;
use crate::{events, text};

/// cargo-mutants' exit codes: <https://mutants.rs/exit-codes.html>
const ALL_CAUGHT: i32 = 0;
const SOME_MISSED: i32 = 2;
const SOME_TIMED_OUT: i32 = 3;
const BASELINE_FAILED: i32 = 4;

/// Makes nextest run every test, and end with a list of those that failed.
const FULL_REPORT: [&str; 4] =
    ["--no-fail-fast", "--status-level=fail", "--final-status-level=fail", "--no-tests=pass"];

const TEST_ARGUMENTS: &str = "additional_cargo_test_args";

pub struct CargoMutants<'a> {
    pub workspace: &'a Workspace,
    request: &'a Request,
    nextest: &'a NextestOptions,
    /// The user's `.cargo/mutants.toml`.
    config: Table,
}

impl<'a> CargoMutants<'a> {
    pub fn new(
        workspace: &'a Workspace,
        request: &'a Request,
        nextest: &'a NextestOptions,
    ) -> Result<Self> {
        if !process::output(process::cargo().args(["mutants", "--version"]))?.status.success() {
            return Err(Error::unfinished("cargo-mutants is not installed")
                .hint("run `cargo install --locked cargo-mutants`"));
        }
        let path = workspace.root().join(".cargo/mutants.toml");
        let source = if path.exists() { text::read(&path)? } else { String::new() };
        let mut config: Table =
            toml::from_str(&source).map_err(|error| Error::toml(&path, &source, &error))?;
        if let Some(Value::Array(arguments)) = config.get_mut(TEST_ARGUMENTS) {
            // nextest refuses a flag that is given twice.
            arguments.retain(|word| word.as_str().is_none_or(|word| !FULL_REPORT.contains(&word)));
            if !arguments.is_empty() {
                events::warn(format!(
                    "nextest gets the `{TEST_ARGUMENTS}` of .cargo/mutants.toml; tests that they \
                     leave out will seem to catch nothing, unless `-E` leaves them out too"
                ));
            }
        }
        workspace.occupy()?;
        Ok(Self { workspace, request, nextest, config })
    }

    /// All that decides a mutant's verdict, apart from the source.
    pub fn settings(&self) -> Result<String> {
        Ok(format!("{:?}\n{}\n{}", self.test_flags()?, self.config, self.nextest.config))
    }

    /// The names of the mutants of the requested packages.
    pub fn list(&self) -> Result<Vec<String>> {
        let mut command = self.command();
        command.args(["--list", "--line-col=true", "--colors=never"]);
        let names = process::stdout(&mut command, "`cargo mutants --list`", Exit::Unfinished)?;
        Ok(String::from_utf8_lossy(&names).lines().map(str::to_owned).collect())
    }

    /// Tests these mutants, and leaves a `mutants.out` in the directory `output`.
    pub fn test(&self, names: &[&String], output: &Utf8Path) -> Result<()> {
        // Patterns on the command line would add to the user's. To replace those, we write a config file.
        let mut config = self.config.clone();
        let patterns: Vec<_> =
            names.iter().map(|name| format!("^{}$", filterset::regex_for(name))).collect();
        config.insert("examine_re".to_owned(), patterns.into());
        fs_err::create_dir_all(output)?;
        let mutants_config = output.join("mutants.toml");
        let nextest_config = output.join("nextest.toml");
        fs_err::write(&mutants_config, config.to_string())?;
        fs_err::write(&nextest_config, self.nextest.config.to_string())?;

        let mut command = self.command();
        command.args([format!("--config={mutants_config}"), format!("--output={output}")]);
        command.args(["--test-tool=nextest", "--caught", "--unviable", "--annotations=none"]);
        command.args(self.test_flags()?);
        command.arg(format!("--cargo-test-arg=--config-file={nextest_config}"));
        let jobs = self.nextest.build_jobs.iter().map(|jobs| format!("--build-jobs={jobs}"));
        let flags = self.workspace.options.lock_flags.iter().map(ToString::to_string).chain(jobs);
        command.args(flags.map(|flag| format!("--cargo-arg={flag}")));
        command.env("RUST_BACKTRACE", "0").stdin(Stdio::null());
        let status = process::relayed(&mut command, Stdout::Relayed)?.status;
        match status.code() {
            Some(ALL_CAUGHT | SOME_MISSED | SOME_TIMED_OUT) => Ok(()),
            Some(BASELINE_FAILED) => Err(Error::new(
                Exit::TestFailed,
                "the tests fail, or do not build, before any mutation",
            )
            .hint("mend what is reported above, or leave failing tests out with `-E`\n\
                 they run in a copy of the workspace; if they need files outside it, run\n\
                 `cargo mutants --in-place --cargo-test-arg=--no-fail-fast`, and pass `--mutants mutants.out`")),
            _ => Err(Error::unfinished(format!("cargo-mutants could not finish ({status})"))
                .hint("run this command again to go on from where it stopped")),
        }
    }

    fn command(&self) -> Command {
        let mut command = process::cargo();
        command.arg("mutants").arg(format!("--dir={}", self.workspace.root()));
        command
            .args(self.request.build.packages.iter().map(|package| format!("--package={package}")));
        // Mutated code is built in the copy of the tree, never among the user's own builds.
        command.env("CARGO_TARGET_DIR", "target");
        command
    }

    /// The flags that make each mutant meet the tests of the request, and no others.
    fn test_flags(&self) -> Result<Vec<String>> {
        let BuildSpec { packages, targets, compilation, .. } = &self.request.build;
        // By default, the baseline run tests only the packages that have a mutant. A failing test in
        // another package would then seem to catch every mutant.
        let members = self.workspace.members().iter();
        let chosen = members.filter(|member| packages.contains(member.name.as_str()));
        let build = chosen
            .map(|member| format!("--package={}@{}", member.name, member.version))
            .chain(targets.iter().map(Target::flag))
            .chain(compilation.flags()?);
        let mut run = Vec::from(FULL_REPORT.map(str::to_owned));
        run.push(format!("--profile={}", self.nextest.config.profile()));
        run.extend(self.request.filter.flags().chain(self.request.filter.ignored_flag()));
        run.extend_from_slice(&self.nextest.run_flags);
        let mut flags: Vec<_> =
            packages.iter().map(|package| format!("--test-package={package}")).collect();
        flags.extend(build.map(|flag| format!("--cargo-arg={flag}")));
        flags.extend(run.iter().map(|flag| format!("--cargo-test-arg={flag}")));
        Ok(flags)
    }
}
