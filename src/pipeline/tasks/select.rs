//! `order`, `select` and `run`.

use crate::error::{Error, Result};
use crate::measuring::collect::{CollectOptions, Session};
use crate::model::{Budget, Occasion, Shard, Suite};
use crate::pipeline::execute::Ran;
use crate::pipeline::load::Held;
use crate::pipeline::plan::Ranking;
use crate::pipeline::refresh::Freshness;
use crate::pipeline::{
    Changes, Counting, Planned, Project, RunSettings, Wanted, edits, execute, plan, record,
    refresh, suspects,
};
use crate::selecting::strategy::StrategyName;
use crate::store::Rank;
use crate::{events, text};

#[derive(Clone)]
pub struct Selection {
    pub wanted: Wanted,
    pub changes: Changes,
    pub counting: Counting,
    pub strategy: StrategyName,
    pub budget: Budget,
    /// The part of it that this machine takes.
    pub shard: Option<Shard>,
}

impl Selection {
    fn ranking(&self) -> Ranking {
        let Self { strategy, budget, .. } = *self;
        Ranking {
            counting: self.counting.clone(),
            strategy,
            budget,
            narrows: self.changes.narrows(),
        }
    }
}

pub fn plan(project: &Project, selection: Selection) -> Result<Planned> {
    let (freshness, ranking) = (Freshness::Allowing(&selection.changes), selection.ranking());
    let (asked, held, usage) = super::loaded(project, &selection.wanted, freshness, &ranking)?;
    if selection.shard.is_some() && !matches!(held, Held::Found(_)) {
        events::warn(
            "this shard must collect for itself, so it may split the tests otherwise than the rest \
             do, and a test may fall to none; give every shard the same store",
        );
    }
    let fresh = refresh::refresh(project, &asked, held, freshness)?;
    let mut planned = plan::plan(project, asked, fresh, usage, &ranking)?;
    planned.plan.shard = selection.shard;
    Ok(planned)
}

pub fn run(project: &Project, selection: Selection, settings: RunSettings) -> Result<Ran> {
    project.workspace()?;
    let (freshness, ranking) = (Freshness::Allowing(&selection.changes), selection.ranking());
    let (mut asked, held, usage) = super::loaded(project, &selection.wanted, freshness, &ranking)?;
    let is_measured = ranking.narrows && !settings.plain;
    // What is collected first may be all that was asked for. It need not run twice.
    let is_all = is_measured && ranking.budget == Budget::Everything && selection.shard.is_none();
    if is_all && !matches!(held, Held::Found(_)) {
        settings.apply(&mut asked.nextest);
        let (stored, ran) = refresh::complete(project, &asked, held)?;
        return check_names(&selection.wanted, &stored.suite).map(|()| ran);
    }
    let held = match held {
        Held::Found(stored) => Held::Found(stored),
        missing => match refresh::complete(project, &asked, missing)? {
            // Each machine would deal by its own durations, and a failing test could fall to none.
            (_, ran) if !ran.passed && selection.shard.is_some() => return Ok(ran),
            (stored, _) => Held::New(stored),
        },
    };
    settings.apply(&mut asked.nextest);
    let fresh = refresh::refresh(project, &asked, held, freshness)?;
    let mut planned = plan::plan(project, asked, fresh, usage, &ranking)?;
    check_names(&selection.wanted, &planned.plan.suite)?;
    planned.plan.shard = selection.shard.clone();
    settings.adjust(&mut planned.plan);
    let config = planned.asked.nextest.config.clone();
    let ran = match is_measured {
        true => run_measured(project, planned, settings.max_fail)?,
        false => run_plain(project, planned, settings.max_fail)?,
    };
    if ran.tests.is_empty() {
        config.report_no_tests()?;
    }
    Ok(ran)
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

fn run_plain(project: &Project, planned: Planned, max_fail: Option<usize>) -> Result<Ran> {
    let Planned { plan, asked, stored, version, session, .. } = planned;
    drop(session);
    let occasion = version.map(Occasion::now);
    let run = execute::plain(project, &plan, &asked, max_fail)?;
    // Shards must agree on the selection, so each leaves the store as the next expects it.
    if let (Some(collected), Some(occasion), None) = (stored.origin.request(), occasion, plan.shard)
    {
        record::results(project, &collected.build, &run.results, &occasion);
    }
    Ok(Ran { passed: run.passed, tests: run.results, ..Ran::NOTHING })
}

fn run_measured(project: &Project, planned: Planned, max_fail: Option<usize>) -> Result<Ran> {
    let Planned { plan, asked, stored, session, .. } = planned;
    let session = match (session, &stored.source) {
        (Some(session), _) => session,
        (None, Some(source)) if plan.eligible().next().is_some() => {
            let (workspace, request) = (project.workspace()?, edits::to_build(&stored, &asked));
            Session::build(workspace, &request, &asked.nextest, project.scan(Some(source))?)?
        }
        (None, _) => {
            plan.announce(&plan.summary(&[]));
            return Ok(Ran::NOTHING);
        }
    };
    // A part of the stored build lacks the code of its other tests, so it is a collection of its own.
    let members = project.workspace()?.member_names();
    let whole = stored.label().request_among(&members);
    let is_whole = whole.is_some_and(|whole| whole.build == session.request.build);
    let earlier = refresh::earlier(project, &stored, &session.request)?;
    let on_demand = !is_whole || stored.origin.is_on_demand();
    let options = CollectOptions { on_demand, earlier: earlier.as_ref(), ..Default::default() };
    let collected = execute::recorded(project, &plan, session, options, max_fail)?;
    let ran =
        Ran { suspects: suspects::find(project, &stored, &collected)?, ..Ran::of(&collected) };
    if plan.shard.is_none() {
        record::renewal(project, collected, if is_whole { Rank::Renewal } else { Rank::Latest });
    }
    Ok(ran)
}
