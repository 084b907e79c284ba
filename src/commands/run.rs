use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use super::flags::SuiteFlags;
use super::project::{Project, ProjectFlags};
use super::ranking::{Prepared, RankingFlags};
use crate::error::{Exit, Result};
use crate::model::{Budget, Origin, Shard};
use crate::report::summary::Summary;
use crate::selection::{Plan, Selector};
use crate::strategy::Pick;
use crate::toolchain::nextest::{self, Build};
use crate::{console, text};

/// Select tests, then run the ordinary build under nextest, best first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo covrel run --budget 30s")]
pub struct Run {
    /// Tests (50), a share of them (10%), estimated wall time (30s, 2m), or `adequate` [default:
    /// every test]
    #[arg(long, allow_negative_numbers = true)]
    budget: Option<Budget>,
    /// Only this one of several shards of even duration, as in `hash:1/4`
    #[arg(long, value_name = "SHARD")]
    partition: Option<Shard>,
    #[command(flatten)]
    stop: StopFlags,
    /// Run tests one at a time, and show their output
    #[arg(long, alias = "nocapture")]
    no_capture: bool,
    /// More flags for `cargo nextest run`
    #[arg(last = true, value_name = "NEXTEST_FLAGS")]
    nextest_flags: Vec<String>,
    #[command(flatten)]
    ranking: RankingFlags,
    #[command(flatten)]
    suite: SuiteFlags,
    #[command(flatten)]
    project: ProjectFlags,
}

#[derive(clap::Args)]
#[group(multiple = false)]
struct StopFlags {
    /// Stop at the first failure
    #[arg(long, alias = "ff")]
    fail_fast: bool,
    /// Run the whole selection, whatever fails
    #[arg(long, alias = "nff")]
    no_fail_fast: bool,
    /// Stop after this many failures
    #[arg(long, value_name = "N")]
    max_fail: Option<NonZeroUsize>,
}

impl StopFlags {
    /// How many failures end the run, if a flag says so.
    fn limit(&self) -> Option<usize> {
        self.max_fail
            .map(NonZeroUsize::get)
            .or(self.fail_fast.then_some(1))
            .or(self.no_fail_fast.then_some(usize::MAX))
    }
}

impl Run {
    pub fn execute(self) -> Result<Exit> {
        let project = Project::new(self.project);
        let workspace = project.workspace()?;
        let Prepared { mut plan, request, mut nextest, origin, .. } =
            self.ranking.prepare(&project, &self.suite, self.budget, Budget::Everything)?;
        plan.shard = self.partition;
        if self.no_capture {
            plan.threads = 1;
            nextest.run_flags.retain(|flag| !flag.starts_with("--test-threads"));
            nextest.run_flags.push("--no-capture".to_owned());
        }
        nextest.run_flags.extend(self.nextest_flags);

        let scratch = nextest::scratch(workspace)?;
        let mut build = Build::new(workspace, &request, &nextest, None, &scratch.path)?;
        // Shards cannot see each other's failures, and must agree on the selection.
        let run = if plan.strategy.adapts() && plan.shard.is_none() {
            // The strategy learns from failures, so only a flag makes them end the run.
            run_in_batches(&plan, &mut build, self.stop.limit().unwrap_or(usize::MAX))?
        } else {
            let picks = plan.select();
            Summary::new(&plan, &picks).print();
            run_batch(&plan, &mut build, &picks, self.stop.limit())?
        };
        // For the same reason, a shard leaves the store as the next shard expects it.
        if origin != Origin::Imported
            && plan.shard.is_none()
            && let Err(error) = project.store()?.record(&run.tests)
        {
            console::warn(format!("outcomes and durations were not recorded: {error}"));
        }
        Ok(if run.passed { Exit::Success } else { Exit::TestFailed })
    }
}

fn run_in_batches(
    plan: &Plan,
    build: &mut Build<'_>,
    mut failures_left: usize,
) -> Result<nextest::Run> {
    let (mut selector, mut picks) = (Selector::new(plan), Vec::new());
    let mut all = nextest::Run { tests: Vec::new(), passed: true };
    for number in 1.. {
        let Some(batch) = selector.next_batch() else { break };
        console::status("Batch", format!("{number}: {}", text::count(batch.len(), "test")));
        let run = run_batch(plan, build, &batch, Some(failures_left))?;
        for test in &run.tests {
            plan.suite
                .find(&test.name)
                .into_iter()
                .for_each(|id| selector.observe(id, test.failed()));
            failures_left = failures_left.saturating_sub(test.failed().into());
        }
        selector.wait_for_batch();
        // A failed run that left tests out was cancelled, by a signal or a timeout.
        let was_cancelled = !run.passed && run.tests.len() < batch.len();
        all.passed &= run.passed;
        all.tests.extend(run.tests);
        picks.extend(batch);
        if failures_left == 0 || was_cancelled {
            break;
        }
    }
    Summary::new(plan, &picks).print();
    Ok(all)
}

fn run_batch(
    plan: &Plan,
    build: &mut Build<'_>,
    picks: &[Pick],
    max_fail: Option<usize>,
) -> Result<nextest::Run> {
    if picks.is_empty() {
        return Ok(nextest::Run { tests: Vec::new(), passed: true });
    }
    let stop = max_fail.map(|limit| {
        if limit < picks.len() {
            format!("--max-fail={limit}")
        } else {
            "--no-fail-fast".to_owned()
        }
    });
    let mut names = plan.names(picks);
    let run = build.run_selection(&names, stop.as_slice())?;
    let ran: BTreeSet<_> = run.tests.iter().map(|test| &test.name).collect();
    names.retain(|name| !ran.contains(name));
    if run.passed && !names.is_empty() {
        let (count, names) = (text::count(names.len(), "selected test"), text::some_of(names));
        console::warn(format!(
            "{count} did not run; `cargo covrel collect` brings the store up to date:{names}"
        ));
    }
    Ok(run)
}
