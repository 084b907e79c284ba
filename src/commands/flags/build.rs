//! Cargo's flags that change what is compiled.

use clap::{Arg, ArgAction, ArgMatches, Command, FromArgMatches};

use crate::error::Result;
use crate::model::{Compilation, Features};
use crate::pipeline::Project;
use crate::toolchain::secret;

#[derive(clap::Args)]
#[command(next_help_heading = "Compilation")]
pub struct FeatureFlags {
    /// Features to activate, separated by spaces or commas
    #[arg(long, short = 'F')]
    features: Vec<String>,
    /// Activate all features
    #[arg(long)]
    all_features: bool,
    /// Do not activate the `default` feature
    #[arg(long)]
    no_default_features: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Compilation")]
pub struct BuildFlags {
    #[command(flatten)]
    features: FeatureFlags,
    /// Build with the release profile
    #[arg(long, short, conflicts_with = "cargo_profile")]
    release: bool,
    /// Build with this cargo profile
    #[arg(long, value_name = "NAME")]
    cargo_profile: Option<String>,
    /// Build for this target triple
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
    #[command(flatten)]
    config: Settings<true>,
    /// Compile the measured packages with `cfg(coverage)`, as cargo-llvm-cov does
    #[arg(long)]
    cfg_coverage: bool,
}

/// The values of `--config`. They bear on the build and on the workspace, so two groups read them, of
/// which one `DECLARES` the flag.
pub(super) struct Settings<const DECLARES: bool>(pub Vec<String>);

impl<const DECLARES: bool> FromArgMatches for Settings<DECLARES> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.try_get_many("config").into_iter().flatten().flatten().cloned().collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|read| *self = read)
    }
}

impl<const DECLARES: bool> clap::Args for Settings<DECLARES> {
    fn augment_args(command: Command) -> Command {
        let flag = Arg::new("config").long("config").value_name("KEY=VALUE");
        let flag = flag.action(ArgAction::Append).help("Override a cargo configuration value");
        command.args(DECLARES.then_some(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FeatureFlags {
    fn is_given(&self) -> bool {
        !self.features.is_empty() || self.all_features || self.no_default_features
    }

    /// Those of `cargo_args` in covrel.toml, if no flag is given.
    pub fn or_usual(&self, project: &Project) -> Result<Features> {
        let usual = project.cargo_args()?.filter(|_| !self.is_given());
        Ok(usual.map_or_else(|| self.features(), |args| args.compilation.features))
    }

    pub fn features(&self) -> Features {
        Features::new(&self.features, self.all_features, self.no_default_features)
    }
}

impl BuildFlags {
    pub fn compilation(&self) -> Compilation {
        let profile =
            if self.release { Some("release".into()) } else { self.cargo_profile.clone() };
        let mut compilation =
            Compilation::new(self.features.features(), profile, self.target.clone());
        compilation.cfg_coverage = self.cfg_coverage;
        self.config.0.iter().for_each(|setting| compilation.configure(setting, secret::key()));
        compilation
    }

    /// `--features ""` does too.
    pub fn names_features(&self) -> bool {
        self.features.is_given()
    }

    /// `None` if no flag chooses a build. `--features ""` chooses the default one.
    pub fn named(&self) -> Option<Compilation> {
        let compilation = self.compilation();
        (!compilation.is_default() || !self.features.features.is_empty()).then_some(compilation)
    }
}
