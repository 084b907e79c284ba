//! `run`: from the verdicts to new passes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::select::Selection;
use super::waves;
use crate::error::{Error, Result};
use crate::measuring::collect::{Due, Postponing};
use crate::model::{Budget, Suite};
use crate::pipeline::account::Roster;
use crate::pipeline::audit::Audit;
use crate::pipeline::compare::Building;
use crate::pipeline::execute::{self, Ran};
use crate::pipeline::load::{Asked, Held};
use crate::pipeline::refresh::{self, Freshness, Verdicts};
use crate::pipeline::summary::RunSummary;
use crate::pipeline::{Planned, Project, RunSettings, Taking, Wanted, plan, record, shards};
use crate::selecting::budget::Plan;
use crate::text;
use crate::toolchain::nextest_config::NextestConfig;

/// One `run`, from its start on.
struct Run<'a> {
    project: &'a Project,
    selection: Selection,
    settings: RunSettings,
    started: Instant,
}

pub fn run(project: &Project, selection: Selection, settings: RunSettings) -> Result<RunSummary> {
    let mut run = Run { project, selection, settings, started: Instant::now() };
    project.workspace()?;
    let Selection { wanted, changes, .. } = &run.selection;
    let freshness = Freshness::Allowing(changes, run.building());
    let (mut asked, held, _) = super::loaded(project, wanted, freshness, &run.selection.ranking())?;

    // Without a collection nothing ranks the tests, so those without a pass run first to make one.
    let held = match held {
        Held::Found(stored) => Held::Found(stored),
        // That is all that was asked for, and it need not run twice.
        missing if run.is_recorded() && run.selection.budget == Budget::Everything => {
            run.settings.apply(&mut asked.nextest);
            return run.by_collecting(&asked, missing);
        }
        missing => match refresh::complete(project, &asked, missing, Due::WithoutPassOrSpectrum)? {
            // Each machine would deal by its own durations, and a failing test could fall to none.
            (stored, ran) if !ran.passed && run.selection.shard.is_some() => {
                return run.conclude_collection(&asked, &stored.suite, ran);
            }
            (stored, ran) => Held::New(stored, ran.names()),
        },
    };

    if let Held::Found(stored) = &held
        && run.is_recorded()
        && run.selection.takes_all_affected()
        && let Some(shard) = run.selection.shard.take()
    {
        let ownership = shards::ownership(project, &asked, stored, &shard)?;
        run.selection.changes.ownership = Some(Arc::new(ownership));
    }
    run.settings.apply(&mut asked.nextest);
    run.by_plan(asked, held)
}

impl Run<'_> {
    fn is_recorded(&self) -> bool {
        self.selection.changes.narrows() && !self.settings.plain
    }

    fn by_collecting(&self, asked: &Asked, missing: Held) -> Result<RunSummary> {
        let takes_more = self.selection.changes.since.is_some()
            || matches!(self.settings.taking, Taking::All | Taking::Audited);
        let due = if takes_more { Due::Everything } else { Due::WithoutPass };
        let (stored, ran) = refresh::complete(self.project, asked, missing, due)?;
        check_names(&self.selection.wanted, &stored.suite)?;
        self.conclude_collection(asked, &stored.suite, ran)
    }

    fn conclude_collection(
        &self,
        asked: &Asked,
        suite: &Suite,
        mut ran: Ran,
    ) -> Result<RunSummary> {
        let roster = Roster {
            suite,
            tests: suite.ids().collect(),
            with_pass: &std::mem::take(&mut ran.with_pass),
            threads: asked.nextest.threads,
        };
        let until_verdicts = Duration::from_secs_f64(ran.builds.seconds);
        self.conclude(ran, &roster, &asked.nextest.config, until_verdicts)
    }

    fn by_plan(&self, asked: Asked, held: Held) -> Result<RunSummary> {
        let Self { project, selection, settings, .. } = self;
        let ranking = selection.ranking();
        let plan = |asked, fresh| -> Result<Planned> {
            let usage = ranking.counting.usage.read(project)?;
            let mut planned = plan::plan(project, asked, fresh, usage, &ranking)?;
            planned.plan.shard = selection.shard.clone();
            settings.adjust(&mut planned.plan);
            Ok(planned)
        };
        let freshness = Freshness::Allowing(&selection.changes, self.building());
        let fresh = refresh::refresh(project, &asked, held, freshness)?;
        let planned = plan(asked, fresh)?;
        check_names(&selection.wanted, &planned.plan.suite)?;
        let config = planned.asked.nextest.config.clone();
        let until_verdicts = self.started.elapsed();

        let (ran, mut plan) = if self.is_recorded() && planned.verdicts.is_some() {
            let replan = |asked, stored, prover| {
                let fresh = refresh::resume(project, &asked, stored, &selection.changes, prover)?;
                plan(asked, fresh)
            };
            waves::run(project, planned, &replan, settings, selection.changes.ownership.is_some())?
        } else {
            run_plain(project, planned, settings.max_fail)?
        };
        let tests = ran.tests.iter().filter_map(|test| plan.suite.find(&test.name));
        let assurance = plan.assurance(tests).filter(|_| ran.passed);
        if plan.shard.is_some() {
            // Nothing says which shard should answer for a test that none has taken.
            let names = ran.names();
            plan.candidates.retain(|&test| names.contains(&plan.suite[test].name));
        }
        let summary = self.conclude(ran, &Roster::of(&plan), &config, until_verdicts)?;
        Ok(RunSummary { assurance, ..summary })
    }

    fn conclude(
        &self,
        ran: Ran,
        roster: &Roster<'_>,
        config: &NextestConfig,
        until_verdicts: Duration,
    ) -> Result<RunSummary> {
        if ran.tests.is_empty() {
            config.report_no_tests()?;
        }
        let account = roster.account(&ran, self.is_recorded(), self.started.elapsed());
        config.report_skipped(account.left_out.iter().map(|(name, why)| (name, why.in_words())))?;
        let mut audit = None;
        if self.settings.taking == Taking::Audited {
            let always = self.project.config()?.always().map(|filterset| filterset.source());
            audit = Some(Audit::new(roster, &ran, always, until_verdicts));
        }
        Ok(RunSummary { ran, assurance: None, account, audit })
    }

    fn building(&self) -> Building {
        let Self { selection, settings, .. } = self;
        // Each wave is a run of nextest, so we must know what ends one. The names to check are those of
        // all tests, and shards that split a selection must agree on it.
        let may_wait = settings.taking == Taking::Chosen
            && settings.flags.is_empty()
            && selection.wanted.names.is_empty()
            && selection.shard.is_none()
            && selection.budget != Budget::Adequate
            && !selection.strategy.adapts();
        let postponing = match selection.confidence {
            _ if !may_wait => Postponing::Never,
            Some(confidence) if !confidence.is_certainty() => Postponing::Always,
            _ => Postponing::IfSlow,
        };
        match settings.taking {
            _ if settings.plain => Building::ForVerdicts,
            Taking::All => Building::Everything,
            _ => Building::ForRun(postponing),
        }
    }
}

/// Runs the plan on the ordinary build. That gives no passes, but a failure still cancels them.
fn run_plain(project: &Project, planned: Planned, max_fail: Option<usize>) -> Result<(Ran, Plan)> {
    let Planned { plan, asked, stored, verdicts, .. } = planned;
    // Dropping the session lets other commands have the instrumented build.
    let verdicts = verdicts.map(|Verdicts { judgement, source, .. }| (judgement, source));
    let run = execute::plain(project, &plan, &asked, max_fail)?;
    if let (Some(request), Some((judgement, source)), None) =
        (stored.origin.request(), verdicts, &plan.shard)
    {
        record::results(project, request, &run.results, &judgement, &source);
    }
    Ok((Ran { passed: run.passed, tests: run.results, ..Ran::NOTHING }, plan))
}

/// A mistyped name must not pass for a run in which nothing failed.
fn check_names(wanted: &Wanted, suite: &Suite) -> Result<()> {
    let all = || suite.tests.iter().map(|test| &test.name.test);
    let is_found = all().any(|test| wanted.names.iter().any(|name| test.contains(name)));
    let Some(first) = wanted.names.first().filter(|_| !is_found) else { return Ok(()) };
    let error = Error::usage(format!("no test has `{}` in its name", wanted.names.join("` or `")));
    Err(match suite.tests.is_empty() {
        true => error.hint("`cargo nextest list` shows the names"),
        false => error.hint(format!("the nearest are {}", text::nearest(first, all()))),
    })
}
