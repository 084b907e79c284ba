use super::flags::SuiteFlags;
use super::output::Output;
use super::project::{Project, ProjectFlags};
use super::ranking::RankingFlags;
use crate::error::{Exit, Result};
use crate::model::Budget;
use crate::report::selection;
use crate::report::summary::Summary;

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
        let project = Project::new(self.project);
        let plan =
            self.ranking.prepare(&project, &self.suite, self.budget, Budget::Everything)?.plan;
        let picks = plan.select();
        let summary = Summary::new(&plan, &picks);
        self.output.write(|out| match self.format {
            Format::Table => selection::table(out, &plan, &picks),
            Format::List => selection::list(out, &plan, &picks),
            Format::Json => selection::json(out, &plan, &picks, &summary),
        })?;
        summary.print();
        Ok(Exit::Success)
    }
}
