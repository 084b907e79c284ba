use std::time::Duration;

use super::flags::{ProjectFlags, SeedFlag, SuiteFlags};
use super::output::{Output, TextOrJson};
use crate::error::{Exit, Result};
use crate::model::EntityKind;
use crate::pipeline::tasks::explore::{self, ExploreArgs};
use crate::text;

/// Find inputs that fail, and tests for reachable code that the suite misses
#[derive(clap::Args)]
#[command(
    after_help = "Calls can change only their temporary files and reach no network, unless you pass --unconfined.

Examples:
  cargo covrel explore parse_duration
  cargo covrel explore gui
  cargo covrel explore gui --time 5m --output tests/suggested.rs"
)]
pub struct Explore {
    /// A scope of covrel.toml that has `operations`, or a public function with plain arguments
    #[arg(value_name = "SCOPE|FUNCTION")]
    scope: String,
    /// The longest that the search may take, apart from builds [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    time: Option<Duration>,
    #[command(flatten)]
    seed: SeedFlag,
    /// The entities to list [default: region]
    #[arg(long)]
    entity: Option<EntityKind>,
    /// How to print the result. The text is a Rust file
    #[arg(long, default_value = "text")]
    format: TextOrJson,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    suite: SuiteFlags,
    #[command(flatten)]
    project: ProjectFlags,
}

impl Explore {
    pub fn execute(self) -> Result<Exit> {
        let args = ExploreArgs {
            suite_options: self.suite.into(),
            scope: self.scope,
            entity: self.entity,
            time: self.time,
            seed: self.seed.seed,
        };
        explore::explore(&self.project.into(), args, |result| {
            self.output.write(|out| match self.format {
                TextOrJson::Text => result.write_text(out),
                TextOrJson::Json => text::write_json(out, result),
            })
        })?;
        Ok(Exit::Success)
    }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    // The upper limit keeps a deadline from overflowing `Instant`.
    let year = Duration::from_secs(365 * 24 * 3600);
    match humantime::parse_duration(text) {
        Ok(time) if !time.is_zero() && time <= year => Ok(time),
        _ => Err("expected a time with its unit, as in 30s or 5m"),
    }
}
