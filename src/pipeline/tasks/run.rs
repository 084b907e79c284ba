//! `run`: from the verdicts to new passes.

use std::collections::BTreeSet;

use camino::Utf8PathBuf;

use super::select::Selection;
use crate::error::{Error, Result};
use crate::events::{self, Event};
use crate::measuring::collect::{CollectOptions, Due, Session};
use crate::model::{Budget, SourceTree, Suite};
use crate::passes::judgement::Judgement;
use crate::pipeline::execute::{self, Ran};
use crate::pipeline::load::Held;
use crate::pipeline::refresh::{self, Freshness, Verdicts};
use crate::pipeline::{
    Planned, Project, RunSettings, Taking, Wanted, compare, plan, record, suspects,
};
use crate::selecting::budget::Plan;
use crate::store::{Rank, Stored};
use crate::text;
use crate::toolchain::skipping::{Skipping, is_skipped};

pub fn run(project: &Project, selection: Selection, settings: RunSettings) -> Result<Ran> {
    project.workspace()?;
    let freshness = Freshness::Allowing(&selection.changes);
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
            let (stored, ran) = refresh::complete(project, &asked, missing, due)?;
            if ran.tests.is_empty() {
                asked.nextest.config.report_no_tests()?;
            }
            return check_names(&selection.wanted, &stored.suite).map(|()| ran);
        }
        missing => match refresh::complete(project, &asked, missing, Due::WithoutPassOrSpectrum)? {
            // Each machine would deal by its own durations, and a failing test could fall to none.
            (_, ran) if !ran.passed && selection.shard.is_some() => return Ok(ran),
            (stored, ran) => Held::New(stored, ran.names()),
        },
    };

    settings.apply(&mut asked.nextest);
    let fresh = refresh::refresh(project, &asked, held, freshness)?;
    let mut planned = plan::plan(project, asked, fresh, usage, &ranking)?;
    check_names(&selection.wanted, &planned.plan.suite)?;
    planned.plan.shard = selection.shard.clone();
    settings.adjust(&mut planned.plan);
    let config = planned.asked.nextest.config.clone();
    let ran = match planned.verdicts.take() {
        Some(verdicts) if is_recorded => {
            run_recorded(project, planned, verdicts, settings.max_fail)?
        }
        verdicts => run_plain(project, planned, verdicts, settings.max_fail)?,
    };
    if ran.tests.is_empty() {
        config.report_no_tests()?;
    }
    Ok(ran)
}

/// Runs the plan on the instrumented build. Each test that runs gets a record in the log.
fn run_recorded(
    project: &Project,
    planned: Planned,
    verdicts: Verdicts,
    max_fail: Option<usize>,
) -> Result<Ran> {
    let Planned { plan, asked, stored, .. } = planned;
    let build = |skipping: &Skipping| -> Result<_> {
        let request = compare::to_build(&stored, &asked);
        let source = SourceTree::clone(&verdicts.source);
        let mut session = Session::build_skipping(
            project.workspace()?,
            &request,
            &asked.nextest,
            source,
            skipping,
        )?;
        let judgement = execute::judge(project, &mut session, Some(&stored))?;
        Ok((session, judgement))
    };
    let (mut session, mut judgement) = match verdicts.session {
        Some(session) => (session, verdicts.judgement),
        None if plan.eligible().next().is_some() => build(&Skipping::ANY)?,
        None => {
            plan.announce(&plan.summary(&[]));
            if plan.shard.is_none() {
                follow_passes(project, &stored, &verdicts.judgement)?;
            }
            return Ok(Ran::NOTHING);
        }
    };

    // A test can have to run though its code is the same, as after a failure.
    let needed = needed_binaries(&plan, &session);
    if needed.iter().any(|binary| is_skipped(binary)) {
        drop(session);
        (session, judgement) = build(&Skipping::AllBut(needed))?;
    }
    tell_of_skipped_binaries(&session);

    // A part of the stored build lacks the code of its other tests, so it is a collection of its own.
    let whole = stored.label().request_among(&project.workspace()?.member_names());
    let is_whole = whole.is_some_and(|whole| whole.build == session.request.build);
    let on_demand = !is_whole || stored.origin.is_on_demand();
    let options = CollectOptions { on_demand, known: Some(&stored.suite), ..Default::default() };
    let collected = execute::recorded(project, &plan, session, judgement, options, max_fail)?;

    // Shards must agree on the selection, so each leaves the store as the next expects it.
    let rank = if is_whole { Rank::Renewal } else { Rank::Latest };
    let written = plan.shard.is_none().then(|| record::run(project, &collected.update, rank));
    let written = written.transpose().unwrap_or_else(|error| {
        events::warn(format!("this run was not recorded, so its tests stay affected: {error}"));
        None
    });
    Ok(Ran {
        suspects: suspects::find(project, &stored, written, &collected)?,
        ..Ran::of(&collected)
    })
}

/// The binaries that have a test which the plan can take.
fn needed_binaries(plan: &Plan, session: &Session) -> BTreeSet<Utf8PathBuf> {
    let paths = session.test_binaries();
    let binaries = plan.eligible().map(|test| plan.suite[test].name.binary.as_str());
    binaries.filter_map(|id| paths.get(id).cloned()).collect()
}

fn tell_of_skipped_binaries(session: &Session) {
    let binaries = session.test_binaries();
    let skipped = binaries.values().filter(|binary| is_skipped(binary)).count();
    if skipped > 0 {
        events::emit(Event::SkippedBuilds { skipped, binaries: binaries.len() });
    }
}

/// After a file or a variable has gone back to what it was, other passes hold than the collection shows.
fn follow_passes(project: &Project, stored: &Stored, judgement: &Judgement) -> Result<()> {
    let shows_its_pass = stored.suite.tests.iter().zip(judgement.cases()).all(|(test, case)| {
        let pass = case.pass().map(|pass| judgement.log(&case.name).record(pass).run);
        pass.is_none() || pass == test.measured.as_ref().map(|measured| measured.run)
    });
    if !shows_its_pass {
        record::tests(project, stored, &judgement.tests(stored.layout()?, &stored.suite));
    }
    Ok(())
}

/// Runs the plan on the ordinary build. That gives no passes, but a failure still cancels them.
fn run_plain(
    project: &Project,
    planned: Planned,
    verdicts: Option<Verdicts>,
    max_fail: Option<usize>,
) -> Result<Ran> {
    let Planned { plan, asked, stored, .. } = planned;
    // Dropping the session lets other commands have the instrumented build.
    let verdicts = verdicts.map(|Verdicts { judgement, source, .. }| (judgement, source));
    let run = execute::plain(project, &plan, &asked, max_fail)?;
    if let (Some(request), Some((judgement, source)), None) =
        (stored.origin.request(), verdicts, plan.shard)
    {
        record::results(project, &request.build, &run.results, &judgement, &source);
    }
    Ok(Ran { passed: run.passed, tests: run.results, ..Ran::NOTHING })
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
