//! `cargo_args` in covrel.toml, read as the command line is.

use clap::Parser;

use super::build::BuildFlags;
use super::suite::{PackageFlags, TargetFlags};
use crate::pipeline::CargoArgs;

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct Line {
    #[command(flatten)]
    packages: PackageFlags,
    #[command(flatten)]
    targets: TargetFlags,
    #[command(flatten)]
    build: BuildFlags,
}

/// The error is the first line of clap's.
pub fn parse(words: &[String]) -> Result<CargoArgs, String> {
    let Line { packages, targets, build } = Line::try_parse_from(words).map_err(|error| {
        let message = error.to_string();
        message.lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned()
    })?;
    Ok(CargoArgs {
        packages: packages.into(),
        targets: targets.targets(),
        doctests: targets.doctests,
        compilation: build.compilation(),
    })
}
