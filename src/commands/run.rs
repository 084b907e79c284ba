use super::flags::{ProjectFlags, RunFlags, ShardFlag};
use super::output::Output;
use crate::error::{Exit, Result};
use crate::pipeline::RunMode;
use crate::pipeline::tasks::run;
use crate::text;

/// Select tests, then run them under nextest, best first
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  cargo covrel run --changed\n  cargo covrel run --budget 30s")]
pub struct Run {
    /// With --changed or --since: run the ordinary build, so that what tests do is not recorded
    #[arg(long)]
    plain: bool,
    /// Run every test, and name those that fail though --changed would have left them out
    #[arg(long, conflicts_with_all = ["plain", "budget", "confidence", "edited"])]
    audit: bool,
    #[command(flatten)]
    shard: ShardFlag,
    #[command(flatten)]
    run: RunFlags,
    /// What to print after the run
    #[arg(long, default_value = "text", help_heading = "Output")]
    format: Format,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    project: ProjectFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    /// Each test's outcome, the suspects and the audit
    Json,
    /// A summary, as for GitHub's step summary
    Markdown,
}

impl Run {
    pub fn execute(self) -> Result<Exit> {
        let (mut selection, mut settings) = self.run.request(self.audit);
        selection.shard = self.shard.partition;
        settings.plain = self.plain;
        if self.audit {
            settings.mode = RunMode::Audited;
            // The audit must reach every test: an expected failure must not stop it before a miss.
            settings.max_fail.get_or_insert(usize::MAX);
        }
        let summary = run::run(&self.project.into(), selection, settings)?;
        summary.tell();
        match self.format {
            Format::Text => {}
            Format::Json => self.output.write(|out| text::write_json(out, &summary))?,
            Format::Markdown => self.output.write(|out| summary.markdown(out))?,
        }
        Ok(Exit::of_tests(summary.outcome.passed))
    }
}
