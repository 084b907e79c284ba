use super::flags::SuiteFlags;
use super::output::Output;
use super::project::{Project, ProjectFlags};
use super::ranking::{Prepared, RankingFlags};
use crate::error::{Exit, Result};
use crate::model::{Budget, Shard};
use crate::report::selection;
use crate::report::summary::Summary;
use crate::{console, filterset};

/// The longest single argument that the platform passes to a program, less some room to spare.
const LONGEST_ARGUMENT: usize = if cfg!(windows) { 32_000 } else { 131_000 };

/// Print the best subset of the suite for a budget
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo nextest run -E \"$(cargo covrel select --budget 10%)\"")]
pub struct Select {
    /// Tests (50), a share of them (10%), estimated wall time (30s, 2m), or `adequate`: until all
    /// that the suite covers is covered [default: adequate, or with --changed every affected test]
    #[arg(long, allow_negative_numbers = true)]
    budget: Option<Budget>,
    /// Only this one of several shards of even duration, as in `hash:1/4`
    #[arg(long, value_name = "SHARD")]
    partition: Option<Shard>,
    /// How to print the selection
    #[arg(long, default_value = "filterset")]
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
    /// For `cargo nextest run -E`
    Filterset,
    /// One `BINARY_ID TEST_NAME` a line, best first
    List,
    /// For `cargo nextest run --config-file`: your configuration, with the selection and its order
    NextestConfig,
    /// The tests and the summary
    Json,
}

impl Select {
    pub fn execute(self) -> Result<Exit> {
        let Prepared { mut plan, nextest, inherited, .. } = self.ranking.prepare(
            &Project::new(self.project),
            &self.suite,
            self.budget,
            Budget::Adequate,
        )?;
        plan.shard = self.partition;
        let picks = plan.select();
        let summary = Summary::new(&plan, &picks);
        summary.print();
        let names = plan.names(&picks);
        if matches!(self.format, Format::Filterset | Format::NextestConfig) {
            if picks.is_empty() {
                console::note(
                    "nextest exits with 4 when no test runs, unless it is given `--no-tests=pass`",
                );
            } else if !inherited.is_empty() {
                console::note(
                    "give nextest the same flags, or it may not build every selected test",
                );
            }
        }
        self.output.write(|out| match self.format {
            Format::Filterset => writeln!(out, "{}", checked(filterset::write(names))),
            Format::List => selection::list(out, &plan, &picks),
            Format::NextestConfig => write!(out, "{}", nextest.config.with_selection(&names)),
            Format::Json => selection::json(out, &plan, &picks, &summary),
        })?;
        Ok(Exit::Success)
    }
}

fn checked(filterset: String) -> String {
    if filterset.len() > LONGEST_ARGUMENT {
        console::warn(format!(
            "this filterset has {} bytes, which is too long for a command line; use `cargo covrel run`, or \
             `--format nextest-config` with nextest's `--config-file`",
            filterset.len()
        ));
    }
    filterset
}
