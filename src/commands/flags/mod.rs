//! Each group of flags that several commands take, and the plain request that it stands for.

mod build;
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
