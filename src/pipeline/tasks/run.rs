//! `run`: from the verdicts to new passes.

use std::time::Instant;

use super::select::Selection;
use super::waves;
use crate::error::{Error, Result};
use crate::measuring::collect::{Due, Postponing};
use crate::model::{Budget, Suite};
use crate::pipeline::account::Account;
use crate::pipeline::compare::Building;
use crate::pipeline::execute::{self, Ran};
use crate::pipeline::load::Held;
use crate::pipeline::refresh::{self, Freshness, Verdicts};
use crate::pipeline::{Planned, Project, RunSettings, Taking, Wanted, plan, record};
use crate::text;

pub fn run(project: &Project, selection: Selection, settings: RunSettings) -> Result<Ran> {
    let started = Instant::now();
    project.workspace()?;
    let freshness = Freshness::Allowing(&selection.changes, building(&selection, &settings));
    let ranking = selection.ranking();
    let (mut asked, held, usage) = super::loaded(project, &selection.wanted, freshness, &ranking)?;
    let is_recorded = ranking.narrows && !settings.plain;

    // Without a collection nothing ranks the tests, so those without a pass run first to make one.
    let held = match held {
        Held::Found(stored) => Held::Found(stored),
        // That is all that was asked for, and it need not run twice.
        missing
            if is_recorded && ranking.budget == Budget::Everything && selection.shard.is_none() =>
        {
            settings.apply(&mut asked.nextest);
            let takes_more = selection.changes.since.is_some() || settings.taking == Taking::All;
            let due = if takes_more { Due::Everything } else { Due::WithoutPass };
            let (stored, mut ran) = refresh::complete(project, &asked, missing, due)?;
            if ran.tests.is_empty() {
                asked.nextest.config.report_no_tests()?;
            }
            let account = Account::new(&stored.suite, stored.suite.ids(), asked.nextest.threads);
            ran.account = Some(account.of(&ran, true, started.elapsed()));
            return check_names(&selection.wanted, &stored.suite).map(|()| ran);
        }
        missing => match refresh::complete(project, &asked, missing, Due::WithoutPassOrSpectrum)? {
            // Each machine would deal by its own durations, and a failing test could fall to none.
            (_, ran) if !ran.passed && selection.shard.is_some() => return Ok(ran),
            (stored, ran) => Held::New(stored, ran.names()),
        },
    };

    settings.apply(&mut asked.nextest);
    let plan = |asked, fresh, usage| -> Result<Planned> {
        let mut planned = plan::plan(project, asked, fresh, usage, &ranking)?;
        planned.plan.shard = selection.shard.clone();
        settings.adjust(&mut planned.plan);
        Ok(planned)
    };
    let fresh = refresh::refresh(project, &asked, held, freshness)?;
    let planned = plan(asked, fresh, usage)?;
    check_names(&selection.wanted, &planned.plan.suite)?;
    let config = planned.asked.nextest.config.clone();
    let candidates = planned.plan.candidates.iter().copied();
    let account = Account::new(&planned.plan.suite, candidates, planned.plan.threads);
    let mut ran = if is_recorded && planned.verdicts.is_some() {
        let replan = |asked, stored, prover| {
            let fresh = refresh::resume(project, &asked, stored, &selection.changes, prover)?;
            plan(asked, fresh, ranking.counting.usage.read(project)?)
        };
        waves::run(project, planned, &replan, &settings)?
    } else {
        run_plain(project, planned, settings.max_fail)?
    };
    if ran.tests.is_empty() {
        config.report_no_tests()?;
    }
    ran.account = Some(account.of(&ran, is_recorded, started.elapsed()));
    Ok(ran)
}

fn building(selection: &Selection, settings: &RunSettings) -> Building {
    // Each wave is a run of nextest, so we must know what ends one. The names to check are those of all
    // tests, and shards must agree on the selection.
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

/// Runs the plan on the ordinary build. That gives no passes, but a failure still cancels them.
fn run_plain(project: &Project, planned: Planned, max_fail: Option<usize>) -> Result<Ran> {
    let Planned { plan, asked, stored, verdicts, .. } = planned;
    // Dropping the session lets other commands have the instrumented build.
    let verdicts = verdicts.map(|Verdicts { judgement, source, .. }| (judgement, source));
    let run = execute::plain(project, &plan, &asked, max_fail)?;
    if let (Some(request), Some((judgement, source)), None) =
        (stored.origin.request(), verdicts, &plan.shard)
    {
        record::results(project, &request.build, &run.results, &judgement, &source);
    }
    Ok(Ran { passed: run.passed, tests: run.results, ..Ran::NOTHING }.with_assurance(&plan))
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
