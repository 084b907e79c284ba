//! Execute: running tests under nextest, on the ordinary build or the instrumented one.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Serialize;

use super::compare;
use super::load::Invocation;
use super::project::Project;
use super::terms::{self, SelfCheck};
use crate::error::Result;
use crate::events::{self, Event, Stage};
use crate::measuring::collect::{BuildTally, CollectOptions, Collected, Due, Recording, Session};
use crate::model::{Budget, Test, TestName, TestResult, Urgency};
use crate::passes::judgement::Judgement;
use crate::selecting::budget::{Plan, Selector};
use crate::selecting::strategy::Pick;
use crate::selecting::suspects::Suspect;
use crate::store::Stored;
use crate::text;
use crate::toolchain::nextest::{self, Build, NextestOptions, Showing};

/// Which tests a run takes.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum RunMode {
    /// Those that the flags select.
    #[default]
    Chosen,
    All,
    /// Those that failed last time.
    Failed,
    /// All, after the verdicts have said which would have been left out.
    Audited,
}

#[derive(Clone, Default)]
pub struct RunSettings {
    pub mode: RunMode,
    /// Whether the tests that failed last time come before even the new and the edited ones.
    pub puts_failures_first: bool,
    /// How many failures end the run. With `None`, nextest's profile decides.
    pub max_fail: Option<usize>,
    pub no_capture: bool,
    /// Whether to run the ordinary build, even where the instrumented one is at hand.
    pub plain: bool,
    /// Whether we read the keyboard, so that nextest must not.
    pub reads_keys: bool,
    /// More flags for `cargo nextest run`, which are passed on unchanged.
    pub flags: Vec<String>,
}

impl RunSettings {
    /// Changes which tests the plan may take, and their order, to suit these settings.
    pub fn adjust(&self, plan: &mut Plan) {
        let failed: Vec<_> = plan.suite.tests.iter().map(Test::failed).collect();
        if self.puts_failures_first {
            // `New` is the highest urgency. Failures get it, and all other tests give way.
            for (urgency, &has_failed) in plan.urgency.iter_mut().zip(&failed) {
                let Some(urgency) = urgency else { continue };
                *urgency = if has_failed { Urgency::New } else { Urgency::Edited.max(*urgency) };
            }
        }
        match self.mode {
            RunMode::Chosen => return,
            RunMode::All | RunMode::Audited => plan.allowed = None,
            RunMode::Failed => plan.allowed = Some(failed),
        }
        plan.budget = Budget::Everything;
        plan.forecast = None;
    }

    /// Adds what nextest needs to know before anything is built.
    pub fn apply(&self, nextest: &mut NextestOptions) {
        // Without capturing, nextest runs one test at a time, which our estimates must reflect.
        if self.no_capture {
            nextest.threads = 1;
            nextest.run_flags.retain(|flag| !flag.starts_with("--test-threads"));
            nextest.run_flags.push("--no-capture".to_owned());
        }
        if self.reads_keys {
            nextest.run_flags.push("--no-input-handler".to_owned());
        }
        nextest.run_flags.extend(self.flags.iter().cloned());
    }
}

/// What came of a run.
#[derive(Serialize)]
pub struct RunOutcome {
    pub passed: bool,
    pub tests: Vec<TestResult>,
    pub suspects: Vec<Suspect>,
    /// See [`Collected::written`].
    #[serde(skip)]
    pub written: BTreeSet<PathBuf>,
    #[serde(skip)]
    pub builds: BuildTally,
    /// See [`Collected::with_pass`].
    #[serde(skip)]
    pub with_pass: BTreeSet<TestName>,
}

impl RunOutcome {
    pub const NOTHING: Self = Self {
        passed: true,
        tests: Vec::new(),
        suspects: Vec::new(),
        written: BTreeSet::new(),
        builds: BuildTally { built: 0, skipped: 0, seconds: 0.0, seconds_skipped: 0.0 },
        with_pass: BTreeSet::new(),
    };

    pub fn of(collected: &Collected) -> Self {
        Self {
            passed: collected.passed,
            tests: collected.results.clone(),
            written: collected.written.clone(),
            builds: collected.builds,
            with_pass: collected.with_pass.clone(),
            ..Self::NOTHING
        }
    }

    pub fn names(&self) -> BTreeSet<TestName> {
        self.tests.iter().map(|test| test.name.clone()).collect()
    }
}

/// Runs the given tests in order, with the given flags for nextest.
type Runner<'a> = &'a mut dyn FnMut(&[&TestName], &[String]) -> Result<nextest::Run>;

/// Gives the verdicts on a build that is about to be recorded, and may have only a part of the
/// suite.
pub fn judge(
    project: &Project,
    session: &mut Session,
    stored: Option<&Stored>,
) -> Result<Judgement> {
    let terms =
        terms::gather(project, session.nextest(), [&session.suite], true, SelfCheck::Required)?;
    compare::judge(project, session, stored, &terms, None)
}

/// Collects a build: runs its tests that are `due`. The others keep their spectra from `earlier`.
pub fn collection<'a>(
    project: &'a Project,
    mut session: Session,
    earlier: Option<&'a Stored>,
    due: Due,
    options: CollectOptions<'a>,
) -> Result<Collected> {
    let judgement = judge(project, &mut session, earlier)?;
    let options = CollectOptions { earlier, ..options };
    judged_collection(project, session, judgement, due, options)
}

/// Like [`collection`], for a build that has its verdicts already.
pub fn judged_collection(
    project: &Project,
    session: Session,
    judgement: Judgement,
    due: Due,
    options: CollectOptions<'_>,
) -> Result<Collected> {
    let _timer = Stage::Execute.start();
    let expected: Vec<TestName> = judgement
        .cases()
        .iter()
        .filter(|case| due == Due::Everything || case.must_run())
        .map(|case| case.name.clone())
        .collect();
    let recording = Recording::start(project.workspace()?, session, judgement, &expected, options)?;
    recording.collect(due)
}

/// Runs a plan's selection on the ordinary build, best first.
pub fn plain(
    project: &Project,
    plan: &Plan,
    invocation: &Invocation,
    max_fail: Option<usize>,
) -> Result<nextest::Run> {
    let _timer = Stage::Execute.start();
    let workspace = project.workspace()?;
    let config = &invocation.nextest.config;
    let scratch = nextest::scratch(workspace)?;
    let mut build =
        Build::new(workspace, &invocation.request, &invocation.nextest, None, &scratch.path)?;
    run_plan(
        plan,
        &mut |tests, flags| build.run(config, Some(tests), Showing::All(flags)),
        max_fail,
    )
}

/// Runs a plan's selection on the instrumented build, best first, and records what the tests do.
/// The result is added to what earlier waves have `collected`.
pub fn recorded(
    project: &Project,
    plan: &Plan,
    session: Session,
    judgement: Judgement,
    options: CollectOptions<'_>,
    max_fail: Option<usize>,
    collected: &mut Option<Collected>,
) -> Result<()> {
    let _timer = Stage::Execute.start();
    let expected = match plan.by_confidence() {
        Some(_) => plan.names(&plan.select()),
        None => plan.eligible().map(|test| &plan.suite[test].name).collect(),
    };
    let mut recording =
        Recording::start(project.workspace()?, session, judgement, expected, options)?;
    if let Some(earlier_waves) = collected {
        recording.follow(earlier_waves);
    }
    let run =
        run_plan(plan, &mut |tests, flags| recording.run(tests, Showing::All(flags)), max_fail)?;
    *collected = Some(recording.finish(run.passed, collected.take())?);
    Ok(())
}

fn run_plan(plan: &Plan, runner: Runner<'_>, max_fail: Option<usize>) -> Result<nextest::Run> {
    // Shards cannot see each other's failures, and must agree on the selection.
    if plan.strategy.adapts() && plan.shard.is_none() {
        // The strategy learns from failures, so only a flag makes them end the run.
        return run_in_batches(plan, runner, max_fail.unwrap_or(usize::MAX));
    }
    let picks = plan.select();
    plan.announce(&plan.summary(&picks));
    run_batch(plan, runner, &picks, max_fail)
}

/// Runs a strategy that learns from outcomes: each batch is chosen after the last one has ended.
fn run_in_batches(
    plan: &Plan,
    runner: Runner<'_>,
    mut failures_left: usize,
) -> Result<nextest::Run> {
    let mut selector = Selector::new(plan);
    let mut picks = Vec::new();
    let mut total = nextest::Run { results: Vec::new(), passed: true };
    for number in 1.. {
        let Some(batch) = selector.next_batch() else { break };
        events::emit(Event::Batch { number, tests: batch.len() });
        let run = run_batch(plan, runner, &batch, Some(failures_left))?;
        for result in &run.results {
            if let Some(test) = plan.suite.find(&result.name) {
                selector.observe(test, result.failed());
            }
            if result.failed() {
                failures_left = failures_left.saturating_sub(1);
            }
        }
        selector.wait_for_batch();
        // A failed run that left tests out was cancelled, by a signal or a timeout.
        let was_cancelled = !run.passed && run.results.len() < batch.len();
        total.passed &= run.passed;
        total.results.extend(run.results);
        picks.extend(batch);
        if failures_left == 0 || was_cancelled {
            break;
        }
    }
    plan.announce(&plan.summary(&picks));
    Ok(total)
}

fn run_batch(
    plan: &Plan,
    runner: Runner<'_>,
    picks: &[Pick],
    max_fail: Option<usize>,
) -> Result<nextest::Run> {
    if picks.is_empty() {
        return Ok(nextest::Run { results: Vec::new(), passed: true });
    }
    let stop_flags = match max_fail {
        Some(limit) if limit < picks.len() => vec![format!("--max-fail={limit}")],
        Some(_) => vec!["--no-fail-fast".to_owned()],
        None => Vec::new(),
    };
    let names = plan.names(picks);
    let run = runner(&names, &stop_flags)?;

    let has_run: BTreeSet<_> = run.results.iter().map(|result| &result.name).collect();
    let missing: Vec<_> = names.into_iter().filter(|name| !has_run.contains(name)).collect();
    if run.passed && !missing.is_empty() {
        let count = text::count(missing.len(), "selected test");
        let names = text::some_of(missing);
        events::warn(format!(
            "{count} did not run; `cargo covrel collect` brings the store up to date:{names}"
        ));
    }
    Ok(run)
}
