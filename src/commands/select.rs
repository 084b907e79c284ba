use super::flags::{ProjectFlags, RankingFlags, ShardFlag, SuiteFlags};
use super::output::Output;
use crate::error::{Exit, Result};
use crate::model::{Budget, TestName};
use crate::pipeline::PlanOutput;
use crate::pipeline::tasks::select;
use crate::platform::LONGEST_ARGUMENT;
use crate::selecting::report;
use crate::toolchain::filterset;
use crate::{events, text};

/// Print the best subset of the suite for a budget
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo nextest run -E \"$(cargo covrel select --budget 10%)\"")]
pub struct Select {
    /// Tests (50), a share of them (10%), estimated wall time (30s, 2m), or `adequate`: until all
    /// that the suite covers is covered [default: adequate, or with --changed every affected test]
    #[arg(long, allow_negative_numbers = true)]
    budget: Option<Budget>,
    #[command(flatten)]
    shard: ShardFlag,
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
        let mut selection = self.ranking.selection(self.suite, self.budget, Budget::Adequate);
        selection.shard = self.shard.partition;
        let PlanOutput { plan, invocation, .. } = select::plan(&self.project.into(), selection)?;
        let picks = plan.select();
        let summary = plan.summary(&picks);
        plan.announce(&summary);
        plan.tell_assurance(&picks);
        let mut names = plan.names(&picks);
        if matches!(self.format, Format::Filterset | Format::NextestConfig) {
            prepare_for_nextest(&mut names, !invocation.inherited.is_empty());
        }
        self.output.write(|out| match self.format {
            Format::Filterset => {
                let filterset = filterset::write(names);
                warn_if_too_long(&filterset);
                writeln!(out, "{filterset}")
            }
            Format::List => report::list(out, &plan, &picks),
            Format::NextestConfig => {
                let target = invocation.request.build.compilation.target.as_deref();
                write!(out, "{}", invocation.nextest.config.with_selection(&names, target))
            }
            Format::Json => report::json(out, &plan, &picks, &summary),
        })?;
        Ok(Exit::Success)
    }
}

/// Drops the tests that nextest cannot run, and says what else the user must tell it.
fn prepare_for_nextest(names: &mut Vec<&TestName>, has_inherited_flags: bool) {
    let selected = names.len();
    names.retain(|name| !name.is_doctest());
    if names.len() < selected {
        events::warn(format!(
            "nextest alone cannot run doctests, so this leaves out {}; `cargo covrel run` runs them",
            text::count(selected - names.len(), "selected doctest")
        ));
    }
    if names.is_empty() {
        events::note(
            "nextest exits with 4 when no test runs, unless it is given `--no-tests=pass`",
        );
    } else if has_inherited_flags {
        events::note("give nextest the same flags, or it may not build every selected test");
    }
}

fn warn_if_too_long(filterset: &str) {
    if filterset.len() > LONGEST_ARGUMENT {
        events::warn(format!(
            "this filterset has {} bytes, which is too long for a command line; use `cargo covrel run`, or \
             `--format nextest-config` with nextest's `--config-file`",
            filterset.len()
        ));
    }
}
