use super::flags::{ProjectFlags, RankingFlags, SuiteFlags};
use super::output::Output;
use crate::error::{Exit, Result};
use crate::model::Budget;
use crate::pipeline::tasks::select;
use crate::selecting::report;

/// Print the whole suite, best first, and why each test stands where it does
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo covrel order --strategy greedy-additional --entity line")]
pub struct Order {
    /// Print only what `select` would keep for this budget
    #[arg(long, allow_negative_numbers = true)]
    budget: Option<Budget>,
    /// How to print the order
    #[arg(long, default_value = "table")]
    format: Format,
    #[command(flatten)]
    ranking: RankingFlags,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    suite: SuiteFlags,
    #[command(flatten)]
    project: ProjectFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    List,
    Json,
}

impl Order {
    pub fn execute(self) -> Result<Exit> {
        let selection = self.ranking.selection(self.suite, self.budget, Budget::Everything);
        let plan = select::plan(&self.project.into(), selection)?.plan;
        let picks = plan.select();
        let summary = plan.summary(&picks);
        self.output.write(|out| match self.format {
            Format::Table => report::table(out, &plan, &picks),
            Format::List => report::list(out, &plan, &picks),
            Format::Json => report::json(out, &plan, &picks, &summary),
        })?;
        plan.announce(&summary);
        plan.tell_assurance(&picks);
        Ok(Exit::Success)
    }
}
