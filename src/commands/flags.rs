//! Cargo's and nextest's flags, with their own spelling and meaning.

use std::collections::BTreeSet;

use camino::Utf8PathBuf;

use super::project::Project;
use crate::error::{Error, Result};
use crate::model::{Request, Target};
use crate::toolchain::nextest::NextestOptions;
use crate::toolchain::nextest_config::{NextestConfig, Threads};
use crate::{scope, text};

#[derive(clap::Args)]
pub struct SuiteFlags {
    #[command(flatten)]
    packages: PackageFlags,
    #[command(flatten)]
    targets: TargetFlags,
    #[command(flatten)]
    build: BuildFlags,
    #[command(flatten)]
    nextest: NextestFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Package selection")]
struct PackageFlags {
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
struct TargetFlags {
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
}

#[derive(clap::Args)]
#[command(next_help_heading = "Compilation")]
struct BuildFlags {
    /// Features to activate, separated by spaces or commas
    #[arg(long, short = 'F')]
    features: Vec<String>,
    /// Activate all features
    #[arg(long)]
    all_features: bool,
    /// Do not activate the `default` feature
    #[arg(long)]
    no_default_features: bool,
    /// Build with the release profile
    #[arg(long, short, conflicts_with = "cargo_profile")]
    release: bool,
    /// Build with this cargo profile
    #[arg(long, value_name = "NAME")]
    cargo_profile: Option<String>,
    /// Build for this target triple
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
    /// Override a cargo configuration value
    #[arg(long, value_name = "KEY=VALUE")]
    config: Vec<String>,
    /// Number of build jobs
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    build_jobs: Option<String>,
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

impl SuiteFlags {
    pub fn nextest_options(&self, project: &Project) -> Result<NextestOptions> {
        let flags = &self.nextest;
        let config = NextestConfig::load(
            project.root()?,
            flags.config_file.as_deref(),
            flags.profile.as_deref(),
        )?;
        let threads = config.threads(flags.test_threads);
        let mut run_flags =
            Vec::from_iter(flags.test_threads.map(|_| format!("--test-threads={threads}")));
        run_flags.extend(flags.retries.map(|retries| format!("--retries={retries}")));
        Ok(NextestOptions { config, threads, build_jobs: self.build.build_jobs.clone(), run_flags })
    }

    pub fn names_packages(&self) -> bool {
        self.packages.workspace || !self.packages.package.is_empty()
    }

    /// The request for a workspace of `members`, where cargo would pick `default` by itself.
    pub fn request(
        &self,
        members: &BTreeSet<String>,
        default: BTreeSet<String>,
        config: &NextestConfig,
    ) -> Result<Request> {
        let default_filter = config.default_filter(self.build.target.as_deref());
        Ok(Request {
            packages: if self.names_packages() { self.packages.choose(members)? } else { default },
            targets: self.targets.targets(),
            build_flags: self.build.flags(),
            filtersets: self.nextest.filterset.clone(),
            default_filter: default_filter
                .filter(|_| !self.nextest.ignore_default_filter)
                .map(str::to_owned),
            run_ignored: self.nextest.run_ignored.clone().filter(|which| which != "default"),
            reused: Default::default(),
        })
    }

    /// The request for the workspace that the command is run in.
    pub fn workspace_request(&self, project: &Project, config: &NextestConfig) -> Result<Request> {
        let workspace = project.workspace()?;
        let request =
            self.request(&workspace.member_names(), workspace.default_members(), config)?;
        Ok(Request { reused: scope::packages::reused(project.config()?, workspace)?, ..request })
    }
}

impl PackageFlags {
    fn choose(&self, members: &BTreeSet<String>) -> Result<BTreeSet<String>> {
        let matching = |specs: &[String]| {
            let mut chosen = BTreeSet::new();
            for spec in specs {
                let pattern = spec.split_once('@').map_or(spec.as_str(), |(name, _)| name);
                let matches: Vec<_> = members
                    .iter()
                    .filter(|name| text::matches_glob(pattern, name))
                    .cloned()
                    .collect();
                if matches.is_empty() {
                    return Err(Error::usage(format!("the workspace has no package `{spec}`"))
                        .hint(format!("the nearest are {}", text::nearest(spec, members))));
                }
                chosen.extend(matches);
            }
            Ok(chosen)
        };
        let (named, excluded) = (matching(&self.package)?, matching(&self.exclude)?);
        Ok(if self.workspace { members - &excluded } else { named })
    }
}

impl TargetFlags {
    fn targets(&self) -> BTreeSet<Target> {
        let kinds = [
            ("lib", self.lib, &[][..]),
            ("bin", self.bins, &self.bin),
            ("example", self.examples, &self.example),
            ("test", self.tests, &self.test),
            ("bench", self.benches, &self.bench),
            ("all-targets", self.all_targets, &[]),
        ];
        let targets = kinds.into_iter().flat_map(|(kind, all, names)| {
            let names = names.iter().cloned().map(Some).chain(all.then_some(None));
            names.map(|name| Target { kind: kind.to_owned(), name })
        });
        targets.collect()
    }
}

impl BuildFlags {
    /// One spelling for each meaning, so that two requests can be compared.
    fn flags(&self) -> Vec<String> {
        let features = self
            .features
            .iter()
            .flat_map(|list| list.split([' ', ',']))
            .filter(|name| !name.is_empty());
        let features = Vec::from_iter(BTreeSet::from_iter(features)).join(",");
        let profile = if self.release { Some("release") } else { self.cargo_profile.as_deref() };
        let flags = [
            (!features.is_empty()).then(|| format!("--features={features}")),
            self.all_features.then(|| "--all-features".to_owned()),
            self.no_default_features.then(|| "--no-default-features".to_owned()),
            profile.map(|profile| format!("--cargo-profile={profile}")),
            self.target.as_ref().map(|triple| format!("--target={triple}")),
        ];
        flags
            .into_iter()
            .flatten()
            .chain(self.config.iter().map(|value| format!("--config={value}")))
            .collect()
    }
}
