//! The flags that decide an order, and what it is limited to.

use camino::Utf8PathBuf;

use super::suite::SuiteFlags;
use crate::model::{Budget, Confidence, EditedLines, EntityKind, Shard};
use crate::pipeline::tasks::select::Selection;
use crate::pipeline::{Changes, CountingOptions, UsageChoice};
use crate::selecting::strategy::StrategyName;

#[derive(clap::Args)]
#[command(next_help_heading = "Ranking")]
pub struct RankingFlags {
    /// How to put the tests in order
    #[arg(long, default_value = "risk")]
    strategy: StrategyName,
    #[command(flatten)]
    counting: CountingFlags,
    #[command(flatten)]
    changes: ChangeFlags,
    /// As --changed, but stop once a fault in each edit would be caught with this chance, as in 0.95
    /// or 95%
    #[arg(long, value_name = "C", help_heading = "Changes")]
    #[arg(conflicts_with = "strategy", allow_negative_numbers = true)]
    confidence: Option<Confidence>,
    /// Only the tests that an edit to these lines would affect. It can be repeated
    #[arg(long, value_name = "PATH:FIRST-LAST", help_heading = "Changes")]
    edited: Vec<EditedLines>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Ranking")]
pub struct CountingFlags {
    /// What coverage is counted in [default: region, or an imported store's kind]
    #[arg(long)]
    entity: Option<EntityKind>,
    #[command(flatten)]
    scope: ScopeFlag,
    #[command(flatten)]
    usage: UsageFlags,
    #[command(flatten)]
    seed: SeedFlag,
}

#[derive(clap::Args)]
pub struct UsageFlags {
    /// What `learn` wrote [default: covrel-usage.json at the workspace root, if it exists]
    #[arg(long, value_name = "PATH")]
    usage: Option<Utf8PathBuf>,
    /// Ignore what was learned
    #[arg(long, conflicts_with = "usage")]
    no_usage: bool,
}

#[derive(clap::Args)]
pub struct ScopeFlag {
    /// Count only the code in this scope of covrel.toml
    #[arg(id = "scope", long = "scope", value_name = "NAME")]
    pub name: Option<String>,
}

#[derive(clap::Args)]
pub struct SeedFlag {
    /// The only source of chance
    #[arg(long, value_name = "N", default_value = "0")]
    pub seed: u64,
}

#[derive(clap::Args)]
pub struct ShardFlag {
    /// Only this one of several shards of even duration, as in `hash:1/4`
    #[arg(long, value_name = "SHARD")]
    pub partition: Option<Shard>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Changes")]
pub struct ChangeFlags {
    /// Only the tests that have not passed on the code and files that they would meet now
    #[arg(long)]
    changed: bool,
    /// As --changed, and also the tests that edits since this git revision can affect
    #[arg(long, value_name = "REV")]
    since: Option<String>,
}

impl RankingFlags {
    /// Without a `budget`, the `default_budget` applies. Flags such as `--changed` narrow the suite
    /// already, so with them the default is every affected test.
    pub fn selection(
        self,
        suite: SuiteFlags,
        budget: Option<Budget>,
        default_budget: Budget,
    ) -> Selection {
        let mut changes = Changes::from(self.changes);
        // A confidence is about edits: the real ones, unless `--edited` names others.
        if self.confidence.is_some() && self.edited.is_empty() {
            changes.changed = true;
        }
        let narrows = changes.narrows() || !self.edited.is_empty();
        let default_budget = if narrows { Budget::Everything } else { default_budget };
        Selection {
            suite_options: suite.into(),
            counting: self.counting.into(),
            strategy: self.strategy,
            budget: budget.unwrap_or(default_budget),
            confidence: self.confidence,
            edited: self.edited,
            changes,
            shard: None,
        }
    }
}

impl From<CountingFlags> for CountingOptions {
    fn from(CountingFlags { entity, scope, usage, seed }: CountingFlags) -> Self {
        Self { entity, scope: scope.name, usage: usage.into(), seed: seed.seed }
    }
}

impl From<UsageFlags> for UsageChoice {
    fn from(UsageFlags { usage, no_usage }: UsageFlags) -> Self {
        match usage {
            Some(path) => Self::Named(path),
            None if no_usage => Self::Ignored,
            None => Self::Usual,
        }
    }
}

impl From<ChangeFlags> for Changes {
    fn from(ChangeFlags { changed, since }: ChangeFlags) -> Self {
        Self { changed, since, ..Self::default() }
    }
}
