//! Cargo's and nextest's flags that choose tests, with their own spelling and meaning.

use std::collections::BTreeSet;

use camino::Utf8PathBuf;

use super::build::BuildFlags;
use crate::model::Target;
use crate::pipeline::{PackageChoice, RunnerChoice, SuiteOptions};
use crate::toolchain::nextest_config::Threads;

#[derive(clap::Args)]
pub struct SuiteFlags {
    #[command(flatten)]
    packages: PackageFlags,
    #[command(flatten)]
    targets: TargetFlags,
    #[command(flatten)]
    build: BuildFlags,
    /// Number of build jobs
    #[arg(long, value_name = "N", allow_negative_numbers = true, help_heading = "Compilation")]
    build_jobs: Option<String>,
    #[command(flatten)]
    nextest: NextestFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Package selection")]
pub(super) struct PackageFlags {
    /// Only this package
    #[arg(long, short, value_name = "SPEC")]
    package: Vec<String>,
    /// Every package of the workspace
    #[arg(long, alias = "all")]
    workspace: bool,
    /// Not this package
    #[arg(long, value_name = "SPEC", requires = "workspace")]
    exclude: Vec<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Target selection")]
pub(super) struct TargetFlags {
    /// The library's unit tests
    #[arg(long)]
    lib: bool,
    /// This binary's unit tests
    #[arg(long, value_name = "NAME")]
    bin: Vec<String>,
    /// Every binary's unit tests
    #[arg(long)]
    bins: bool,
    /// This example's tests
    #[arg(long, value_name = "NAME")]
    example: Vec<String>,
    /// Every example's tests
    #[arg(long)]
    examples: bool,
    /// This integration test target
    #[arg(long, value_name = "NAME")]
    test: Vec<String>,
    /// Every target that has `test = true`
    #[arg(long)]
    tests: bool,
    /// This bench target
    #[arg(long, value_name = "NAME")]
    bench: Vec<String>,
    /// Every target that has `bench = true`
    #[arg(long)]
    benches: bool,
    /// Every target
    #[arg(long)]
    all_targets: bool,
    /// The doctests too
    #[arg(long)]
    pub doctests: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "nextest")]
struct NextestFlags {
    /// Only the tests that match this filterset
    #[arg(long, short = 'E', alias = "filter-expr", value_name = "EXPR")]
    filterset: Vec<String>,
    /// Do not apply the profile's default filter
    #[arg(long)]
    ignore_default_filter: bool,
    /// Run ignored tests
    #[arg(long, value_name = "WHICH", value_parser = ["default", "only", "all"])]
    run_ignored: Option<String>,
    /// Number of tests to run at once, which a time budget takes into account
    #[arg(
        long,
        short = 'j',
        alias = "jobs",
        value_name = "N",
        env = "NEXTEST_TEST_THREADS",
        hide_env_values = true,
        allow_negative_numbers = true
    )]
    test_threads: Option<Threads>,
    /// Number of retries for failing tests
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    /// The nextest profile
    #[arg(long, short = 'P', env = "NEXTEST_PROFILE", hide_env_values = true)]
    profile: Option<String>,
    /// nextest's configuration [default: .config/nextest.toml at the workspace root]
    #[arg(long, value_name = "PATH")]
    config_file: Option<Utf8PathBuf>,
}

#[derive(clap::Args)]
pub struct BranchFlag {
    /// Record branches too, with an unstable compiler option
    #[arg(long)]
    pub branch: bool,
}

#[derive(clap::Args)]
pub struct MoreFlags {
    /// More flags for `cargo nextest run`
    #[arg(last = true, value_name = "NEXTEST_FLAGS")]
    pub nextest_flags: Vec<String>,
}

impl From<SuiteFlags> for SuiteOptions {
    fn from(SuiteFlags { packages, targets, build, build_jobs, nextest }: SuiteFlags) -> Self {
        let NextestFlags { profile, config_file, test_threads, retries, .. } = nextest;
        Self {
            packages: packages.into(),
            targets: targets.targets(),
            doctests: targets.doctests,
            compilation: build.compilation(),
            names_build: build.named().is_some(),
            names_features: build.names_features(),
            is_complete: false,
            filtersets: nextest.filterset,
            names: Vec::new(),
            ignores_default_filter: nextest.ignore_default_filter,
            run_ignored: nextest.run_ignored.filter(|which| which != "default"),
            branch: false,
            runner: RunnerChoice {
                profile,
                config_file,
                threads: test_threads,
                retries,
                build_jobs,
            },
        }
    }
}

impl From<PackageFlags> for PackageChoice {
    fn from(PackageFlags { package, workspace, exclude }: PackageFlags) -> Self {
        Self { named: package, workspace, excluded: exclude }
    }
}

impl TargetFlags {
    pub fn targets(&self) -> BTreeSet<Target> {
        let kinds = [
            ("lib", self.lib, &[][..]),
            ("bin", self.bins, &self.bin),
            ("example", self.examples, &self.example),
            ("test", self.tests, &self.test),
            ("bench", self.benches, &self.bench),
            ("all-targets", self.all_targets, &[]),
        ];
        let mut targets = BTreeSet::new();
        for (kind, takes_all, names) in kinds {
            if takes_all {
                targets.insert(Target { kind: kind.to_owned(), name: None });
            }
            for name in names {
                targets.insert(Target { kind: kind.to_owned(), name: Some(name.clone()) });
            }
        }
        targets
    }
}
