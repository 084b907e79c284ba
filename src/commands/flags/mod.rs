//! Each group of flags that several commands take, and the plain request that it stands for.

mod build;
mod defaults;
mod project;
mod ranking;
mod run;
mod suite;

pub use build::{BuildFlags, FeatureFlags};
pub use project::ProjectFlags;
pub use ranking::{
    ChangeFlags, CountingFlags, RankingFlags, ScopeFlag, SeedFlag, ShardFlag, UsageFlags,
};
pub use run::RunFlags;
pub use suite::{BranchFlag, MoreFlags, SuiteFlags};

/// Parses a number from 0 to 100, with or without a percent sign.
pub fn percentage(text: &str) -> Result<f64, &'static str> {
    match text.trim().trim_end_matches('%').trim().parse() {
        Ok(number) if (0.0..=100.0).contains(&number) => Ok(number),
        _ => Err("expected a number from 0 to 100, as in 87.5"),
    }
}
