//! Running a plan on the instrumented build. If much must be compiled, that goes in two waves or more:
//! the binaries with the best tests come first, and their tests run while the others compile.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::Result;
use crate::events;
use crate::measuring::collect::{BuildTally, CollectOptions, Collected, Prover, Session};
use crate::model::{Budget, SourceTree, TestName, TestResult};
use crate::passes::Present;
use crate::passes::judgement::Judgement;
use crate::pipeline::execute::{self, Ran};
use crate::pipeline::load::Asked;
use crate::pipeline::refresh::Verdicts;
use crate::pipeline::{Planned, Project, RunSettings, compare, record, suspects};
use crate::selecting::budget::{Plan, Selector};
use crate::store::{Rank, Stored};
use crate::text;
use crate::toolchain::cancel;

/// How long the first wave may take to compile, on each core.
const FIRST_WAVE_SECONDS: f64 = 1.0;

/// Builds what a prover wants, and plans again with the verdicts that follow.
pub type Replan<'a> = &'a dyn Fn(Asked, Stored, Prover) -> Result<Planned>;

/// What a run may write to the store. Shards must agree on who runs what, so each leaves as it is all
/// that the next goes by.
#[derive(Clone, Copy, PartialEq)]
enum Keeping {
    /// The shards split a selection, which any pass would change.
    Nothing,
    /// The shards split the suite by its collection.
    Passes,
    Everything,
}

struct Waves<'a> {
    project: &'a Project,
    keeping: Keeping,
    max_fail: Option<usize>,
    /// What is left of it.
    budget: Budget,
    /// Of all waves so far.
    collected: Option<Collected>,
    rank: Rank,
    tally: BuildTally,
}

/// Each test that runs gets a record in the log. `planned` must have verdicts. Also returns the plan of
/// the last wave.
pub fn run(
    project: &Project,
    mut planned: Planned,
    replan: Replan<'_>,
    settings: &RunSettings,
    is_shard: bool,
) -> Result<(Ran, Plan)> {
    let max_fail = settings.max_fail;
    let keeping = match (&planned.plan.shard, is_shard) {
        (Some(_), _) => Keeping::Nothing,
        (None, true) => Keeping::Passes,
        (None, false) => Keeping::Everything,
    };
    let budget = planned.plan.budget;
    let tally = BuildTally::default();
    let mut waves =
        Waves { project, max_fail, keeping, budget, collected: None, rank: Rank::Latest, tally };
    let mut is_first = true;
    let ending = loop {
        match waves.step(&mut planned, std::mem::take(&mut is_first)) {
            Ok(Some(prover)) => match replan(planned.asked, planned.stored, prover) {
                Ok(next) => planned = next,
                Err(error) => break Err(error),
            },
            Ok(None) => break Ok(planned),
            Err(error) => break Err(error),
        }
    };

    let Some(collected) = waves.collected else {
        return Ok((Ran { builds: waves.tally, ..Ran::NOTHING }, ending?.plan));
    };
    let ran = Ran { builds: waves.tally, ..Ran::of(&collected) };
    // The passes of one wave count, though the next does not compile.
    let has_run_all = ending.as_ref().is_ok_and(|planned| has_run_all(&planned.plan, &ran));
    let written = match keeping {
        Keeping::Nothing => Ok(None),
        Keeping::Passes => record::passes(project, &collected.update, &[]).map(|()| None),
        Keeping::Everything if settings.keeps_baseline && !has_run_all => {
            record::passes(project, &collected.update, &collected.results).map(|()| None)
        }
        Keeping::Everything => record::run(project, &collected.update, waves.rank).map(Some),
    };
    let written = written.unwrap_or_else(|error| {
        events::warn(format!("this run was not recorded, so its tests stay affected: {error}"));
        None
    });
    let Planned { plan, stored, .. } = ending?;
    let suspects = suspects::find(project, &stored, written, &collected)?;
    Ok((Ran { suspects, ..ran }, plan))
}

fn has_run_all(plan: &Plan, ran: &Ran) -> bool {
    let names = ran.names();
    let affected = plan.forecast.iter().flat_map(|forecast| &forecast.affected);
    affected.into_iter().all(|&test| names.contains(&plan.suite[test].name))
}

impl Waves<'_> {
    /// Runs what can run. Returns the prover if there is more to build, with that among what it wants.
    fn step(&mut self, planned: &mut Planned, is_first: bool) -> Result<Option<Prover>> {
        let Planned { plan, asked, stored, verdicts, .. } = planned;
        let Some(Verdicts { mut judgement, mut session, source, mut prover, .. }) = verdicts.take()
        else {
            return Ok(None);
        };
        plan.budget = self.budget;
        let done = self.done();
        plan.leave_out(|name| done.contains(name));
        let mut waiting: BTreeMap<String, f64> = prover
            .iter()
            .flat_map(Prover::waiting)
            .map(|(id, time)| (id.to_owned(), time))
            .collect();
        if plan.by_confidence().is_some() {
            // A verdict on a binary can change the choice, so we build until that stands. Then all of
            // it runs in one wave.
            let chosen = needed_binaries(plan);
            let is_open = |binary: &&String| {
                // Only a build shows whether a new binary, or one that had no test, has tests now.
                chosen.contains(*binary)
                    || !plan.suite.tests.iter().any(|test| test.name.binary.as_str() == *binary)
                        && prover.as_ref().is_some_and(|prover| prover.is_edited(binary))
            };
            let open: Vec<&str> = waiting.keys().filter(is_open).map(String::as_str).collect();
            if let Some(mut prover) = prover.take_if(|_| !open.is_empty()) {
                prover.want(open);
                return Ok(Some(prover));
            }
            waiting.clear();
        }
        if let Some(mut prover) = prover.take_if(|_| is_first && !waiting.is_empty()) {
            want_next_wave(plan, &mut prover, &waiting);
            return Ok(Some(prover));
        }

        let whole = (plan.allowed.clone(), plan.urgency.clone());
        plan.leave_out(|name| waiting.contains_key(name.binary.as_str()));
        let needed = needed_binaries(plan);
        let is_ready = match &prover {
            Some(prover) => needed.iter().all(|binary| prover.is_linked(binary)),
            None => session.is_some() || needed.is_empty(),
        };
        if !is_ready {
            drop(session.take());
            let built = self.build(asked, stored, &source, &needed, &mut prover)?;
            judgement = execute::judge(self.project, session.insert(built), Some(stored))?;
        }
        self.tally = match (&prover, &session) {
            (None, Some(session)) => session.tally,
            _ => prover.as_ref().map(Prover::tally).unwrap_or_default(),
        };

        let is_last = waiting.is_empty();
        let eligible = plan.eligible().count();
        match session.filter(|session| session.has_binaries() || self.collected.is_some()) {
            Some(session) if is_last || eligible > 0 || self.collected.is_none() => {
                let prover = prover.as_ref().filter(|_| !is_last);
                self.run_wave(plan, asked, stored, session, judgement, prover)?;
            }
            _ if is_last => {
                plan.announce(&plan.summary(&[]));
                let request = compare::to_build(stored, asked);
                self.record_no_run(stored, &judgement, prover.as_ref())?;
                record::no_run(self.project, &request, &judgement, &source)?;
            }
            _ => {}
        }

        let Some(mut prover) = prover else { return Ok(None) };
        prover.tell();
        let runs_again = self.forget_entangled(&mut prover);
        let ran: BTreeSet<TestName> = &self.done() - &done;
        self.budget = plan.budget_after(&ran);
        let has_budget = ran.len() + runs_again >= eligible || self.budget == Budget::Everything;
        if self.is_over(asked) || runs_again == 0 && (is_last || !has_budget) {
            return Ok(None);
        }
        (plan.allowed, plan.urgency) = whole;
        plan.budget = self.budget;
        plan.leave_out(|name| !waiting.contains_key(name.binary.as_str()));
        match self.budget {
            _ if plan.by_confidence().is_some() => {}
            Budget::Everything => prover.want_the_rest(),
            _ if runs_again == 0 && plan.select().is_empty() => return Ok(None),
            _ => want_next_wave(plan, &mut prover, &waiting),
        }
        Ok(Some(prover))
    }

    /// A test can have to run though its code is the same, as after a failure or an edit to its data.
    fn build(
        &self,
        asked: &Asked,
        stored: &Stored,
        source: &std::sync::Arc<SourceTree>,
        needed: &BTreeSet<String>,
        prover: &mut Option<Prover>,
    ) -> Result<Session> {
        let workspace = self.project.workspace()?;
        let request = compare::to_build(stored, asked);
        if prover.is_none() {
            let mut present = Present::new(workspace, source, &asked.nextest.config);
            *prover = Prover::new(workspace, &request, &asked.nextest, stored, &mut present)?;
            prover.iter_mut().for_each(Prover::want_everything_unproved);
        }
        let Some(prover) = prover else {
            let source = SourceTree::clone(source);
            return Session::build(
                workspace,
                &request,
                &asked.nextest,
                source,
                None,
                stored.shelf(),
            );
        };
        prover.want_linked(needed.iter().map(String::as_str));
        prover.build(workspace)
    }

    /// With a `prover`, what that has waiting is compiled meanwhile.
    fn run_wave(
        &mut self,
        plan: &Plan,
        asked: &Asked,
        stored: &Stored,
        session: Session,
        judgement: Judgement,
        prover: Option<&Prover>,
    ) -> Result<()> {
        let workspace = self.project.workspace()?;
        // A part of the stored build lacks the code of its other tests, so it is a collection of its own.
        let whole = stored.label().request_among(&workspace.member_names());
        let is_whole = whole.is_some_and(|whole| whole.build == session.request.build);
        self.rank = if is_whole { Rank::Renewal } else { Rank::Latest };
        let on_demand = !is_whole || stored.origin.is_on_demand();
        let options = CollectOptions { on_demand, earlier: Some(stored), ..Default::default() };

        let prover = prover.filter(|_| self.budget == Budget::Everything);
        let background =
            prover.map(|prover| prover.start_the_rest(workspace, &session)).transpose()?;
        let max_fail = match self.failures() {
            0 => self.max_fail,
            failures => Some(self.failure_limit(asked) - failures),
        };
        let earlier = &mut self.collected;
        execute::recorded(self.project, plan, session, judgement, options, max_fail, earlier)?;
        if let Some(background) = background.filter(|_| !self.is_over(asked)) {
            background.finish();
        }
        Ok(())
    }

    /// Nothing was linked, so the collection stays as it is.
    fn record_no_run(
        &self,
        stored: &Stored,
        judgement: &Judgement,
        prover: Option<&Prover>,
    ) -> Result<()> {
        match (prover, self.keeping) {
            (_, Keeping::Nothing) | (None, Keeping::Passes) => {}
            (Some(prover), _) => {
                record::witnesses(self.project, &prover.new_witnesses(&judgement.checks))
            }
            (None, Keeping::Everything) => follow_passes(self.project, stored, judgement)?,
        }
        Ok(())
    }

    /// A test may have looked for a program that we had not built. Returns how many must run again.
    fn forget_entangled(&mut self, prover: &mut Prover) -> usize {
        let Some(collected) = &mut self.collected else { return 0 };
        let tests = prover.want_entangled(&collected.update.records);
        if !tests.is_empty() {
            events::note(format!(
                "these tests use more of the build than cargo makes for them, so that is built \
                 and they run again:{}",
                text::some_of(&tests)
            ));
            let had_failure = collected.results.iter().any(TestResult::failed);
            collected.results.retain(|result| !tests.contains(&result.name));
            collected.passed |= had_failure && !collected.results.iter().any(TestResult::failed);
        }
        tests.len()
    }

    fn results(&self) -> impl Iterator<Item = &TestResult> {
        self.collected.iter().flat_map(|collected| &collected.results)
    }

    fn done(&self) -> BTreeSet<TestName> {
        self.results().map(|result| result.name.clone()).collect()
    }

    fn failures(&self) -> usize {
        self.results().filter(|result| result.failed()).count()
    }

    fn failure_limit(&self, asked: &Asked) -> usize {
        self.max_fail.unwrap_or_else(|| asked.nextest.config.max_fail())
    }

    /// Whether failures, a timeout or a signal have ended the run.
    fn is_over(&self, asked: &Asked) -> bool {
        let has_failed = self.collected.as_ref().is_some_and(|collected| !collected.passed);
        cancel::is_cancelled()
            || self.failures() >= self.failure_limit(asked)
            || has_failed && self.failures() == 0
    }
}

/// Those that have a test which the plan can take.
fn needed_binaries(plan: &Plan) -> BTreeSet<String> {
    let binary = |test| plan.suite[test].name.binary.to_string();
    let takes_all =
        plan.budget == Budget::Everything && plan.shard.is_none() && plan.by_confidence().is_none();
    match plan.strategy.adapts() || takes_all {
        true => plan.eligible().map(binary).collect(),
        false => plan.select().into_iter().map(|pick| binary(pick.test)).collect(),
    }
}

/// Under a budget, the binaries of the tests that fit it. Otherwise those of the best few.
fn want_next_wave(plan: &Plan, prover: &mut Prover, waiting: &BTreeMap<String, f64>) {
    let has_budget = plan.budget != Budget::Everything;
    let mut seconds_left = FIRST_WAVE_SECONDS * plan.threads as f64;
    // New tests come first, and only a build shows them. A library's own are slow to compile.
    let is_early = |binary: &&str| {
        let is_test =
            plan.suite.binaries.get(&(*binary).into()).is_none_or(|one| one.kind == "test");
        prover.is_edited(binary) && (has_budget || is_test && waiting[*binary] < seconds_left)
    };
    let edited = waiting.keys().map(String::as_str).filter(is_early);
    let limit = if has_budget { usize::MAX } else { 2 * plan.threads };
    let mut wave: BTreeSet<&str> = edited.take(limit).collect();

    let mut selector = Selector::new(plan);
    let picks = std::iter::from_fn(|| selector.next_batch()).flatten();
    for (rank, pick) in picks.enumerate() {
        let binary = plan.suite[pick.test].name.binary.as_str();
        let Some(&seconds) = waiting.get(binary).filter(|_| !wave.contains(binary)) else {
            continue;
        };
        if has_budget || seconds <= seconds_left || rank == 0 {
            wave.insert(binary);
            seconds_left -= seconds;
        } else if seconds <= FIRST_WAVE_SECONDS {
            break;
        }
    }
    match wave.is_empty() {
        true if !has_budget => prover.want_the_rest(),
        _ => prover.want(wave),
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
