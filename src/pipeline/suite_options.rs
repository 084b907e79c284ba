//! The tests that a command is about, as far as its flags say. The workspace and the store decide
//! the rest.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8PathBuf;
use nextest_metadata::RustBinaryId;

use super::cargo_args::keep_known_features;
use super::packages::PackageChoice;
use super::project::Project;
use crate::error::Result;
use crate::measuring::scope;
use crate::model::{Binary, BuildSpec, Compilation, Measures, Request, Target, TestFilter};
use crate::toolchain::filterset;
use crate::toolchain::nextest::NextestOptions;
use crate::toolchain::nextest_config::{NextestConfig, Threads};

/// What the flags say about which tests there are, and how they are built and run.
#[derive(Clone, Default)]
pub struct SuiteOptions {
    pub packages: PackageChoice,
    pub targets: BTreeSet<Target>,
    pub doctests: bool,
    pub compilation: Compilation,
    /// Whether a flag has chosen the compilation, even if it is the default one.
    pub names_build: bool,
    /// Whether a flag has chosen the features, even if it has chosen none.
    pub names_features: bool,
    /// Whether these options spell out a whole build, to which covrel.toml adds nothing.
    pub is_complete: bool,
    pub filtersets: Vec<String>,
    /// The parts of test names that were given as arguments. See [`Self::narrow_to`].
    pub names: Vec<String>,
    pub ignores_default_filter: bool,
    pub run_ignored: Option<String>,
    pub branch: bool,
    pub runner: RunnerChoice,
}

/// The flags that say how nextest runs the tests.
#[derive(Clone, Default)]
pub struct RunnerChoice {
    pub profile: Option<String>,
    pub config_file: Option<Utf8PathBuf>,
    pub threads: Option<Threads>,
    pub retries: Option<u32>,
    pub build_jobs: Option<String>,
}

/// What a workspace, or a store without one, adds to the flags.
#[derive(Default)]
pub struct WorkspaceDefaults {
    pub members: BTreeSet<String>,
    /// Those that cargo picks when it is given no package flags.
    pub default_members: BTreeSet<String>,
    /// Whether the command is run inside one member, which chooses packages as a flag does.
    pub is_in_member: bool,
    pub measures: Measures,
    pub binaries: BTreeMap<RustBinaryId, Binary>,
    /// Whether covrel.toml asks for doctests.
    pub doctests: bool,
}

impl WorkspaceDefaults {
    pub fn of(project: &Project) -> Result<Self> {
        let workspace = project.workspace()?;
        let reused = scope::packages::reused(project.config()?, workspace)?;
        Ok(Self {
            members: workspace.member_names(),
            default_members: workspace.default_members(),
            is_in_member: !workspace.is_at_root(),
            measures: Measures { reused, branch: false },
            binaries: workspace.binaries(),
            doctests: project.config()?.has_doctests(),
        })
    }
}

impl SuiteOptions {
    /// Fills in `cargo_args`. Each group of flags stands alone, so that `--test NAME` keeps the
    /// features.
    pub fn with_cargo_args(&self, project: &Project) -> Result<Self> {
        let mut suite_options = self.clone();
        let args = match project.cargo_args()? {
            Some(args) if !self.is_complete => args,
            _ => return Ok(suite_options),
        };
        let is_in_member =
            project.find_workspace()?.is_some_and(|workspace| !workspace.is_at_root());
        let names_packages = self.packages.is_given() || is_in_member;
        if !names_packages {
            suite_options.packages.named = args.packages.named;
            suite_options.packages.workspace = args.packages.workspace;
            suite_options.packages.excluded.extend(args.packages.excluded);
        }
        if self.targets.is_empty() {
            suite_options.targets = args.targets;
            suite_options.doctests |= args.doctests;
        }
        let mut compilation = args.compilation;
        if names_packages && let Some(workspace) = project.find_workspace()? {
            keep_known_features(&mut compilation.features, &self.packages, workspace)?;
        }
        suite_options.compilation.fill_from(&compilation, self.names_features);
        suite_options.names_build |= !suite_options.compilation.is_default();
        Ok(suite_options)
    }

    /// Leaves only the tests whose names contain one of `names`, if there are any.
    pub fn narrow_to(&mut self, names: &[String]) {
        if names.is_empty() {
            return;
        }
        self.names = names.to_vec();
        let named = filterset::containing(names);
        if self.filtersets.is_empty() {
            self.filtersets.push(named);
            return;
        }
        // nextest takes the union of its filtersets, so each one must be narrowed.
        // https://nexte.st/docs/filtersets/
        for filterset in &mut self.filtersets {
            *filterset = format!("({filterset}) & ({named})");
        }
    }

    /// Loads nextest's configuration, and adds the flags to it.
    pub fn nextest(&self, project: &Project) -> Result<NextestOptions> {
        let RunnerChoice { profile, config_file, threads: given, retries, build_jobs } =
            &self.runner;
        let config =
            NextestConfig::load(project.root()?, config_file.as_deref(), profile.as_deref())?;
        let threads = config.threads(*given);
        let mut run_flags = Vec::new();
        if given.is_some() {
            run_flags.push(format!("--test-threads={threads}"));
        }
        if let Some(retries) = retries {
            run_flags.push(format!("--retries={retries}"));
        }
        Ok(NextestOptions { config, threads, build_jobs: build_jobs.clone(), run_flags })
    }

    /// What cargo and nextest would make of the flags.
    pub fn request(&self, defaults: &WorkspaceDefaults, config: &NextestConfig) -> Result<Request> {
        let packages = self.packages.choose(&defaults.members)?;
        Ok(Request {
            build: BuildSpec {
                packages: packages.unwrap_or_else(|| defaults.default_members.clone()),
                targets: self.targets.clone(),
                // As in cargo, a flag that names targets leaves the doctests out.
                // https://doc.rust-lang.org/cargo/commands/cargo-test.html#target-selection
                doctests: self.doctests || (defaults.doctests && self.targets.is_empty()),
                compilation: self.compilation.clone(),
            },
            filter: TestFilter {
                filtersets: self.filtersets.clone(),
                default_filter: self.default_filter(config, &self.compilation),
                run_ignored: self.run_ignored.clone(),
            },
            measures: Measures { branch: self.branch, ..defaults.measures.clone() },
        })
    }

    /// Like [`Self::request`], but inherits from `stored` whatever no flag has decided. Also
    /// returns what was inherited, spelled as flags.
    pub fn request_after(
        &self,
        stored: &Request,
        defaults: &WorkspaceDefaults,
        config: &NextestConfig,
    ) -> Result<(Request, Vec<String>)> {
        let mut request = self.request(defaults, config)?;
        let mut flags = Vec::new();
        let Request { build, filter, .. } = &mut request;
        let names_packages = self.packages.is_given() || defaults.is_in_member;
        if !names_packages && build.packages != stored.build.packages {
            build.packages.clone_from(&stored.build.packages);
            flags.extend(build.package_flags(&defaults.members));
        }
        if build.targets.is_empty() && stored.build.doctests && !build.doctests {
            build.doctests = true;
            flags.push("--doctests".to_owned());
        }
        if build.targets.is_empty() {
            build.targets.clone_from(&stored.build.targets);
            flags.extend(build.targets.iter().map(Target::flag));
        }
        if !self.names_build {
            build.compilation.adopt(&stored.build.compilation);
            flags.extend(build.compilation.shown());
            filter.default_filter = self.default_filter(config, &build.compilation);
        }
        if filter.filtersets.is_empty() {
            filter.filtersets.clone_from(&stored.filter.filtersets);
            flags.extend(filter.filtersets.iter().map(|set| format!("-E '{set}'")));
        }
        if filter.run_ignored.is_none() {
            filter.run_ignored.clone_from(&stored.filter.run_ignored);
            flags.extend(filter.ignored_flag());
        }
        Ok((request, flags))
    }

    fn default_filter(&self, config: &NextestConfig, compilation: &Compilation) -> Option<String> {
        if self.ignores_default_filter {
            return None;
        }
        config.default_filter(compilation.target.as_deref()).map(str::to_owned)
    }
}
