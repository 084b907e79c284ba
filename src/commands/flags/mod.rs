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

pub fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim().parse().ok();
    number
        .filter(|n| (0.0..=100.0).contains(n))
        .ok_or("expected a number from 0 to 100, as in 87.5")
}
