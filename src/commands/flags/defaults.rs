//! `cargo_args` in covrel.toml, read as the command line is.

use clap::Parser;

use super::build::BuildFlags;
use super::suite::{PackageFlags, TargetFlags};
use crate::pipeline::CargoArgs;

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct ConfiguredFlags {
    #[command(flatten)]
    packages: PackageFlags,
    #[command(flatten)]
    targets: TargetFlags,
    #[command(flatten)]
    build: BuildFlags,
}

/// Parses the words of `cargo_args`. An error is the first line of clap's message, since the rest
/// is about a command line that the user has not typed.
pub fn parse(words: &[String]) -> Result<CargoArgs, String> {
    let flags = ConfiguredFlags::try_parse_from(words).map_err(|error| {
        let message = error.to_string();
        let first_line = message.lines().next().unwrap_or_default();
        first_line.trim_start_matches("error: ").to_owned()
    })?;
    let ConfiguredFlags { packages, targets, build } = flags;
    Ok(CargoArgs {
        packages: packages.into(),
        targets: targets.targets(),
        doctests: targets.doctests,
        compilation: build.compilation(),
    })
}
