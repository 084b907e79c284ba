use std::time::Duration;

use camino::Utf8PathBuf;
use clap::ArgGroup;

use crate::error::{Exit, Result};
use crate::pipeline::tasks::housekeeping;
use crate::store::folder::PruneLimits;

/// Remove old files from a folder of passes
#[derive(clap::Args)]
#[command(group = ArgGroup::new("limit").required(true).multiple(true))]
#[command(after_help = "Example:\n  cargo covrel prune --passes ci-passes --older-than 14d")]
pub struct Prune {
    /// The folder
    #[arg(long, value_name = "DIR", env = "COVREL_PASSES", hide_env_values = true)]
    passes: Utf8PathBuf,
    /// Remove what is older than this, as in `14d`, unless a newer file needs it
    #[arg(long, value_name = "AGE", group = "limit", value_parser = humantime::parse_duration)]
    older_than: Option<Duration>,
    /// Keep only the latest files that fit this size, as in `500MB`
    #[arg(long, value_name = "SIZE", group = "limit", value_parser = bytes)]
    max_size: Option<u64>,
}

impl Prune {
    pub fn execute(self) -> Result<Exit> {
        housekeeping::prune(
            &self.passes,
            PruneLimits { age: self.older_than, bytes: self.max_size },
        )?;
        Ok(Exit::Success)
    }
}

fn bytes(text: &str) -> Result<u64, &'static str> {
    const EXPECTED: &str = "give a size with its unit, as in `500MB` or `1.5GB`";
    let text = text.trim().to_lowercase();
    let unit_start = text.find(char::is_alphabetic).ok_or(EXPECTED)?;
    let (number, unit) = text.split_at(unit_start);
    let bytes_per_unit: f64 = match unit {
        "b" => 1.0,
        "k" | "kb" => 1e3,
        "m" | "mb" => 1e6,
        "g" | "gb" => 1e9,
        "kib" => 1024.0,
        "mib" => 1024.0_f64.powi(2),
        "gib" => 1024.0_f64.powi(3),
        _ => return Err(EXPECTED),
    };
    match number.trim().parse::<f64>() {
        Ok(number) if number >= 0.0 => Ok((number * bytes_per_unit) as u64),
        _ => Err(EXPECTED),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_size_needs_its_unit() {
        assert_eq!(super::bytes("1.5 GB"), Ok(1_500_000_000));
        assert_eq!(super::bytes("2MiB"), Ok(2 << 20));
        assert!(["500", "-1MB", "MB", "5 parsecs"].iter().all(|size| super::bytes(size).is_err()));
    }
}
