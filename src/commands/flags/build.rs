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
    config: ConfigFlag<true>,
    /// Compile the measured packages with `cfg(coverage)`, as cargo-llvm-cov does
    #[arg(long)]
    cfg_coverage: bool,
}

/// The values of `--config`, which both `BuildFlags` and `ProjectFlags` need. Clap lets a command
/// declare a flag only once, so the group with `DECLARES` declares it and the other only reads it.
pub(super) struct ConfigFlag<const DECLARES: bool>(pub Vec<String>);

impl<const DECLARES: bool> FromArgMatches for ConfigFlag<DECLARES> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        // The lookup fails in a command where no group declares the flag, which then has no values.
        let values = matches.try_get_many::<String>("config").unwrap_or_default();
        Ok(Self(values.into_iter().flatten().cloned().collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl<const DECLARES: bool> clap::Args for ConfigFlag<DECLARES> {
    fn augment_args(command: Command) -> Command {
        if !DECLARES {
            return command;
        }
        command.arg(
            Arg::new("config")
                .long("config")
                .value_name("KEY=VALUE")
                .action(ArgAction::Append)
                .help("Override a cargo configuration value"),
        )
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FeatureFlags {
    fn is_given(&self) -> bool {
        !self.features.is_empty() || self.all_features || self.no_default_features
    }

    /// The features that the flags name, or without such flags those of `cargo_args` in
    /// covrel.toml.
    pub fn or_configured(&self, project: &Project) -> Result<Features> {
        match project.cargo_args()? {
            Some(args) if !self.is_given() => Ok(args.compilation.features),
            _ => Ok(self.features()),
        }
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
        for setting in &self.config.0 {
            compilation.configure(setting, secret::key());
        }
        compilation
    }

    /// Whether a flag chooses the features. Even `--features ""` does.
    pub fn names_features(&self) -> bool {
        self.features.is_given()
    }

    /// The build that the flags choose, if they choose one. `--features ""` chooses the default
    /// build.
    pub fn named(&self) -> Option<Compilation> {
        let compilation = self.compilation();
        if compilation.is_default() && self.features.features.is_empty() {
            return None;
        }
        Some(compilation)
    }
}
