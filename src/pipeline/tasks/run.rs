//! `run`: from the verdicts to new passes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::select::Selection;
use super::waves::{self, WriteScope};
use crate::error::{Error, Result};
use crate::measuring::collect::{Due, Postponing};
use crate::model::{Budget, Suite};
use crate::pipeline::account::Roster;
use crate::pipeline::audit::Audit;
use crate::pipeline::compare::{BuildMode, SourceDiff};
use crate::pipeline::execute::{self, RunOutcome};
use crate::pipeline::load::{Invocation, Lookup};
use crate::pipeline::refresh::{self, Freshness, Verdicts};
use crate::pipeline::summary::RunSummary;
use crate::pipeline::usage::UsageFile;
use crate::pipeline::{
    Changes, PlanOutput, Project, RunMode, RunSettings, SuiteOptions, plan, record, shards,
};
use crate::selecting::budget::Plan;
use crate::store::Stored;
use crate::text;
use crate::toolchain::nextest_config::NextestConfig;

/// The state of one `run`.
struct RunTask<'a> {
    project: &'a Project,
    selection: Selection,
    settings: RunSettings,
    started: Instant,
}

/// Selects tests, runs them and records their passes.
pub fn run(project: &Project, selection: Selection, settings: RunSettings) -> Result<RunSummary> {
    let mut run = RunTask { project, selection, settings, started: Instant::now() };
    // Other commands can do with imported spectra alone, but tests run only in a workspace.
    project.workspace()?;
    let Selection { suite_options, changes, .. } = &run.selection;
    let freshness = Freshness::Selection(changes, run.build_mode());
    let (mut invocation, lookup, usage) =
        super::loaded(project, suite_options, freshness, &run.selection.ranking())?;

    // Without a collection nothing ranks the tests, so those without a pass run first to make one.
    let lookup = match lookup {
        Lookup::Found(stored) => {
            run.claim_shard(&invocation, &stored)?;
            Lookup::Found(stored)
        }
        // Making the collection runs just the tests that were asked for, and they need not run
        // twice.
        missing if run.is_recorded() && run.selection.budget == Budget::Everything => {
            run.settings.apply(&mut invocation.nextest);
            return run.by_collecting(&invocation, missing);
        }
        missing => {
            let (stored, outcome) =
                refresh::complete(project, &invocation, missing, Due::WithoutPassOrSpectrum)?;
            // Each machine would split the tests by its own durations, and a failing test could
            // fall to no shard.
            if !outcome.passed && run.selection.shard.is_some() {
                return run.conclude_collection(&invocation, &stored.suite, outcome);
            }
            Lookup::JustCollected(stored, outcome.names())
        }
    };
    run.settings.apply(&mut invocation.nextest);
    run.by_plan(invocation, lookup, usage)
}

impl RunTask<'_> {
    /// Whether the tests run on the instrumented build, so that their passes are recorded.
    fn is_recorded(&self) -> bool {
        self.selection.changes.narrows() && !self.settings.plain
    }

    /// Shards that record passes split the suite, not the selection: one shard's passes would
    /// change what the next selects. This trades the shard for the tests that it owns.
    fn claim_shard(&mut self, invocation: &Invocation, stored: &Stored) -> Result<()> {
        if !self.is_recorded() || !self.selection.takes_all_affected() {
            return Ok(());
        }
        let Some(shard) = self.selection.shard.take() else { return Ok(()) };
        let diff =
            SourceDiff::find(self.project, stored, &Changes::default(), Some(&invocation.nextest))?;
        let ownership = shards::ownership(invocation, stored, diff.as_ref(), &shard)?;
        self.selection.changes.ownership = Some(Arc::new(ownership));
        self.selection.changes.scanned = diff.map(|diff| diff.now);
        Ok(())
    }

    /// Runs the tests by making the collection that is `missing`.
    fn by_collecting(&self, invocation: &Invocation, missing: Lookup) -> Result<RunSummary> {
        let takes_more = self.selection.changes.since.is_some()
            || matches!(self.settings.mode, RunMode::All | RunMode::Audited);
        let due = if takes_more { Due::Everything } else { Due::WithoutPass };
        let (stored, outcome) = refresh::complete(self.project, invocation, missing, due)?;
        check_names(&self.selection.suite_options, &stored.suite)?;
        self.conclude_collection(invocation, &stored.suite, outcome)
    }

    fn conclude_collection(
        &self,
        invocation: &Invocation,
        suite: &Suite,
        mut outcome: RunOutcome,
    ) -> Result<RunSummary> {
        let roster = Roster {
            suite,
            tests: suite.ids().collect(),
            with_pass: &std::mem::take(&mut outcome.with_pass),
            threads: invocation.nextest.threads,
        };
        let until_verdicts = Duration::from_secs_f64(outcome.builds.seconds);
        self.conclude(outcome, &roster, &invocation.nextest.config, until_verdicts)
    }

    /// Plans over a collection, and runs the plan.
    fn by_plan(
        &self,
        invocation: Invocation,
        lookup: Lookup,
        usage: Option<UsageFile>,
    ) -> Result<RunSummary> {
        let Self { project, selection, settings, .. } = self;
        let ranking = selection.ranking();
        let make_plan = |invocation, fresh| -> Result<PlanOutput> {
            let mut planned = plan::plan(project, invocation, fresh, usage.clone(), &ranking)?;
            planned.plan.shard = selection.shard.clone();
            settings.adjust(&mut planned.plan);
            Ok(planned)
        };
        let freshness = Freshness::Selection(&selection.changes, self.build_mode());
        let fresh = refresh::refresh(project, &invocation, lookup, freshness)?;
        let planned = make_plan(invocation, fresh)?;
        check_names(&selection.suite_options, &planned.plan.suite)?;
        let config = planned.invocation.nextest.config.clone();
        let until_verdicts = self.started.elapsed();

        let (outcome, mut plan) = if self.is_recorded() && planned.verdicts.is_some() {
            let replan = |invocation, stored, prover| {
                let fresh =
                    refresh::resume(project, &invocation, stored, &selection.changes, prover)?;
                make_plan(invocation, fresh)
            };
            waves::run(project, planned, &replan, WriteScope::of(selection), settings.max_fail)?
        } else {
            run_plain(project, planned, settings.max_fail)?
        };
        let tests = outcome.tests.iter().filter_map(|test| plan.suite.find(&test.name));
        let assurance = plan.assurance(tests).filter(|_| outcome.passed);
        if plan.shard.is_some() {
            // Nothing says which shard should answer for a test that none has taken.
            let names = outcome.names();
            plan.candidates.retain(|&test| names.contains(&plan.suite[test].name));
        }
        let summary = self.conclude(outcome, &Roster::of(&plan), &config, until_verdicts)?;
        Ok(RunSummary { assurance, ..summary })
    }

    /// Accounts for the run, and writes nextest's report of the tests that were left out.
    fn conclude(
        &self,
        outcome: RunOutcome,
        roster: &Roster<'_>,
        config: &NextestConfig,
        until_verdicts: Duration,
    ) -> Result<RunSummary> {
        if outcome.tests.is_empty() {
            config.report_no_tests()?;
        }
        let account = roster.account(&outcome, self.is_recorded(), self.started.elapsed());
        config.report_skipped(account.left_out.iter().map(|(name, why)| (name, why.in_words())))?;
        let mut audit = None;
        if self.settings.mode == RunMode::Audited {
            let always = self.project.config()?.always().map(|filterset| filterset.source());
            audit = Some(Audit::new(roster, &outcome, always, until_verdicts));
        }
        Ok(RunSummary { outcome, assurance: None, account, audit })
    }

    /// What to build before the first test runs.
    fn build_mode(&self) -> BuildMode {
        let Self { selection, settings, .. } = self;
        // Binaries can wait for a later wave only if nothing needs all verdicts at once.
        let may_wait = settings.mode == RunMode::Chosen
            // Each wave is a run of nextest, and the user's flags might change what ends one.
            && settings.flags.is_empty()
            // Names are checked against all tests.
            && selection.suite_options.names.is_empty()
            // Shards that split a selection must agree on it.
            && selection.shard.is_none()
            && selection.budget != Budget::Adequate
            && !selection.strategy.adapts();
        let postponing = match selection.confidence {
            _ if !may_wait => Postponing::Never,
            Some(confidence) if !confidence.is_certainty() => Postponing::Always,
            _ => Postponing::IfSlow,
        };
        match settings.mode {
            _ if settings.plain => BuildMode::ForVerdicts,
            RunMode::All => BuildMode::Everything,
            _ => BuildMode::ForRun(postponing),
        }
    }
}

/// Runs the plan on the ordinary build. That gives no passes, but a failure still cancels them.
fn run_plain(
    project: &Project,
    planned: PlanOutput,
    max_fail: Option<usize>,
) -> Result<(RunOutcome, Plan)> {
    let PlanOutput { plan, invocation, stored, verdicts, .. } = planned;
    // Dropping the session lets other commands have the instrumented build.
    let verdicts = verdicts.map(|Verdicts { judgement, source, .. }| (judgement, source));
    let run = execute::plain(project, &plan, &invocation, max_fail)?;
    // Shards must agree on the selection, so none may change the store that the next goes by.
    if plan.shard.is_none()
        && let Some(request) = stored.origin.request()
        && let Some((judgement, source)) = verdicts
    {
        record::results(project, request, &run.results, &judgement, &source);
    }
    Ok((RunOutcome { passed: run.passed, tests: run.results, ..RunOutcome::NOTHING }, plan))
}

/// A mistyped name must not pass for a run in which nothing failed.
fn check_names(suite_options: &SuiteOptions, suite: &Suite) -> Result<()> {
    let Some(first) = suite_options.names.first() else { return Ok(()) };
    let tests = || suite.tests.iter().map(|test| &test.name.test);
    if tests().any(|test| suite_options.names.iter().any(|name| test.contains(name))) {
        return Ok(());
    }
    let hint = if suite.tests.is_empty() {
        "`cargo nextest list` shows the names".to_owned()
    } else {
        format!("the nearest are {}", text::nearest(first, tests()))
    };
    let names = suite_options.names.join("` or `");
    Err(Error::usage(format!("no test has `{names}` in its name")).hint(hint))
}
