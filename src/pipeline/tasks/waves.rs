//! Runs a plan on the instrumented build. If much must be compiled, that takes two waves or more:
//! the binaries with the best tests come first, and their tests run while the others compile.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::select::Selection;
use crate::error::Result;
use crate::events;
use crate::measuring::collect::{BuildTally, CollectOptions, Collected, Prover, Session};
use crate::model::{Budget, SourceTree, TestName, TestResult};
use crate::passes::Present;
use crate::passes::judgement::Judgement;
use crate::pipeline::execute::{self, RunOutcome};
use crate::pipeline::load::Invocation;
use crate::pipeline::refresh::Verdicts;
use crate::pipeline::{PlanOutput, Project, compare, record, suspects};
use crate::selecting::budget::{Plan, Selector};
use crate::store::{Rank, Stored};
use crate::text;
use crate::toolchain::cancel;

/// How long the first wave may take to compile, on each core.
const FIRST_WAVE_SECONDS: f64 = 1.0;

/// Builds what a prover wants, and plans again with the verdicts that follow.
pub type Replan<'a> = &'a dyn Fn(Invocation, Stored, Prover) -> Result<PlanOutput>;

/// The test binaries that are still to be compiled, each with the seconds that it takes.
type Waiting = BTreeMap<String, f64>;

/// What a run may write to the store.
#[derive(Clone, Copy, PartialEq)]
pub enum WriteScope {
    /// The shards split a selection, which any pass would change for the next shard.
    Nothing,
    /// The shards split the suite by its collection, so that must stay as it is.
    Passes,
    /// The run goes by confidence. If it leaves out affected tests, the collection stays as it is,
    /// so that the next run sees the same edits, and spectra from before them.
    EverythingIfFinished,
    Everything,
}

impl WriteScope {
    pub fn of(selection: &Selection) -> Self {
        if selection.shard.is_some() {
            Self::Nothing
        } else if selection.changes.ownership.is_some() {
            Self::Passes
        } else if selection.confidence.is_some() {
            Self::EverythingIfFinished
        } else {
            Self::Everything
        }
    }
}

struct Waves<'a> {
    project: &'a Project,
    write_scope: WriteScope,
    max_fail: Option<usize>,
    /// What the waves so far have left of the budget.
    budget: Budget,
    /// The results of all waves so far.
    collected: Option<Collected>,
    rank: Rank,
    tally: BuildTally,
}

/// Runs a plan that has verdicts, and gives each test that runs a record in the log. Also returns
/// the plan of the last wave.
pub fn run(
    project: &Project,
    planned: PlanOutput,
    replan: Replan<'_>,
    write_scope: WriteScope,
    max_fail: Option<usize>,
) -> Result<(RunOutcome, Plan)> {
    let mut waves = Waves {
        project,
        write_scope,
        max_fail,
        budget: planned.plan.budget,
        collected: None,
        rank: Rank::Latest,
        tally: BuildTally::default(),
    };
    // An error is held back: the passes of one wave count, though the next does not compile.
    let ending = waves.run_all(planned, replan);

    let Some(collected) = waves.collected else {
        return Ok((RunOutcome { builds: waves.tally, ..RunOutcome::NOTHING }, ending?.plan));
    };
    let outcome = RunOutcome { builds: waves.tally, ..RunOutcome::of(&collected) };
    let is_finished = ending.as_ref().is_ok_and(|planned| has_run_all(&planned.plan, &outcome));
    let written = match write_scope {
        WriteScope::Nothing => Ok(None),
        WriteScope::Passes => record::passes(project, &collected.update, &[]).map(|()| None),
        WriteScope::EverythingIfFinished if !is_finished => {
            record::passes(project, &collected.update, &collected.results).map(|()| None)
        }
        WriteScope::EverythingIfFinished | WriteScope::Everything => {
            record::run(project, &collected.update, waves.rank).map(Some)
        }
    };
    let written = written.unwrap_or_else(|error| {
        events::warn(format!("this run was not recorded, so its tests stay affected: {error}"));
        None
    });
    let PlanOutput { plan, stored, .. } = ending?;
    let suspects = suspects::find(project, &stored, written, &collected)?;
    Ok((RunOutcome { suspects, ..outcome }, plan))
}

/// Whether every affected test has run.
fn has_run_all(plan: &Plan, outcome: &RunOutcome) -> bool {
    let Some(forecast) = &plan.forecast else { return true };
    let names = outcome.names();
    forecast.affected.iter().all(|&test| names.contains(&plan.suite[test].name))
}

impl Waves<'_> {
    /// Runs wave after wave, and returns the plan of the last.
    fn run_all(&mut self, mut planned: PlanOutput, replan: Replan<'_>) -> Result<PlanOutput> {
        let mut is_first = true;
        while let Some(prover) = self.step(&mut planned, is_first)? {
            planned = replan(planned.invocation, planned.stored, prover)?;
            is_first = false;
        }
        Ok(planned)
    }

    /// Runs the tests whose binaries have their verdicts. If there is more to build, returns the
    /// prover, which has been told to want that.
    fn step(&mut self, planned: &mut PlanOutput, is_first: bool) -> Result<Option<Prover>> {
        let Some(mut verdicts) = planned.verdicts.take() else { return Ok(None) };
        let done_before = self.done();
        planned.plan.budget = self.budget;
        planned.plan.exclude(|name| done_before.contains(name));

        let mut waiting = Waiting::new();
        if let Some(prover) = &mut verdicts.prover {
            waiting.extend(prover.waiting().into_iter().map(|(id, time)| (id.to_owned(), time)));
            if planned.plan.by_confidence().is_some() {
                // A verdict on a binary can change the choice, so we build until the choice stands.
                // Then all of it runs in one wave.
                let undecided = undecided_binaries(&planned.plan, prover, &waiting);
                if !undecided.is_empty() {
                    prover.want(undecided);
                    return Ok(verdicts.prover);
                }
                waiting.clear();
            } else if is_first && !waiting.is_empty() {
                want_next_wave(&planned.plan, prover, &waiting);
                return Ok(verdicts.prover);
            }
        }

        // This wave has only the tests that are not waiting. The next wave is chosen among the
        // others.
        let all_allowed = planned.plan.allowed.clone();
        let all_urgency = planned.plan.urgency.clone();
        planned.plan.exclude(|name| waiting.contains_key(name.binary.as_str()));
        let is_last = waiting.is_empty();
        let Some(mut prover) = self.run_ready_tests(planned, verdicts, is_last)? else {
            return Ok(None);
        };
        prover.tell();

        let PlanOutput { plan, invocation, .. } = planned;
        let reruns = self.forget_entangled(&mut prover);
        let in_this_wave = &self.done() - &done_before;
        self.budget = plan.budget_after(&in_this_wave);
        // If the budget did not reach to the end of this wave, it has nothing left for the next.
        let has_budget = self.budget == Budget::Everything
            || in_this_wave.len() + reruns >= plan.eligible().count();
        let has_more = reruns > 0 || (!is_last && has_budget);
        if self.is_over(invocation) || !has_more {
            return Ok(None);
        }

        plan.allowed = all_allowed;
        plan.urgency = all_urgency;
        let has_next_wave = self.prepare_next_wave(plan, &mut prover, &waiting, reruns);
        Ok(has_next_wave.then_some(prover))
    }

    /// Has the prover want the binaries of the next wave, which is chosen among the `waiting` ones. Returns
    /// false if there is nothing more to run. `reruns` tests of the last wave must run again.
    fn prepare_next_wave(
        &self,
        plan: &mut Plan,
        prover: &mut Prover,
        waiting: &Waiting,
        reruns: usize,
    ) -> bool {
        plan.budget = self.budget;
        plan.exclude(|name| !waiting.contains_key(name.binary.as_str()));
        match self.budget {
            // Only reruns come here, and the prover already wants what those need.
            _ if plan.by_confidence().is_some() => {}
            Budget::Everything => prover.want_the_rest(),
            _ if reruns == 0 && plan.select().is_empty() => return false,
            _ => want_next_wave(plan, prover, waiting),
        }
        true
    }

    /// Links the binaries that the plan needs, and runs it. Returns the prover, if there is one.
    fn run_ready_tests(
        &mut self,
        planned: &PlanOutput,
        verdicts: Verdicts,
        is_last: bool,
    ) -> Result<Option<Prover>> {
        let PlanOutput { plan, invocation, stored, .. } = planned;
        let Verdicts { mut judgement, mut session, source, mut prover, .. } = verdicts;
        let needed = needed_binaries(plan);
        let is_linked = match &prover {
            Some(prover) => needed.iter().all(|binary| prover.is_linked(binary)),
            None => session.is_some() || needed.is_empty(),
        };
        if !is_linked {
            // A session holds the lock on the build, which the next one needs.
            drop(session.take());
            let mut built = self.link(invocation, stored, &source, &needed, &mut prover)?;
            judgement = execute::judge(self.project, &mut built, Some(stored))?;
            session = Some(built);
        }
        self.tally = match (&prover, &session) {
            (Some(prover), _) => prover.tally(),
            (None, Some(session)) => session.tally,
            (None, None) => BuildTally::default(),
        };

        let is_first_to_run = self.collected.is_none();
        let has_tests = plan.eligible().next().is_some();
        let session = session.filter(|session| session.has_binaries() || !is_first_to_run);
        match session {
            // The first and the last wave are recorded even if they have no test to run.
            Some(session) if has_tests || is_first_to_run || is_last => {
                let still_building = if is_last { None } else { prover.as_ref() };
                self.run_wave(plan, invocation, stored, session, judgement, still_building)?;
            }
            _ if is_last => {
                plan.announce(&plan.summary(&[]));
                let request = compare::to_build(stored, invocation);
                self.record_no_run(stored, &judgement, prover.as_ref())?;
                record::no_run(self.project, &request, &judgement, &source)?;
            }
            _ => {}
        }
        Ok(prover)
    }

    /// Links the `needed` binaries. The verdicts may have done without them: a test can have to run
    /// though its code is the same, as after a failure or an edit to its data.
    fn link(
        &self,
        invocation: &Invocation,
        stored: &Stored,
        source: &Arc<SourceTree>,
        needed: &BTreeSet<String>,
        prover: &mut Option<Prover>,
    ) -> Result<Session> {
        let workspace = self.project.workspace()?;
        let request = compare::to_build(stored, invocation);
        let nextest = &invocation.nextest;
        if prover.is_none() {
            let mut present = Present::new(workspace, source, &nextest.config);
            *prover = Prover::new(workspace, &request, nextest, stored, &mut present)?;
            if let Some(prover) = prover {
                prover.want_everything_unproved();
            }
        }
        let Some(prover) = prover else {
            let source = SourceTree::clone(source);
            return Session::build(workspace, &request, nextest, source, None, stored.shelf());
        };
        prover.want_linked(needed.iter().map(String::as_str));
        prover.build(workspace)
    }

    /// Runs one wave's tests. If there is a `prover`, its waiting binaries are compiled meanwhile.
    fn run_wave(
        &mut self,
        plan: &Plan,
        invocation: &Invocation,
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

        // Under a budget, the waiting binaries may never be needed.
        let background = match prover {
            Some(prover) if self.budget == Budget::Everything => {
                Some(prover.start_the_rest(workspace, &session)?)
            }
            _ => None,
        };
        let max_fail = match self.failures() {
            0 => self.max_fail,
            failures => Some(self.failure_limit(invocation) - failures),
        };
        let earlier = &mut self.collected;
        execute::recorded(self.project, plan, session, judgement, options, max_fail, earlier)?;
        // Dropping the build in the background ends it.
        if let Some(background) = background
            && !self.is_over(invocation)
        {
            background.finish();
        }
        Ok(())
    }

    /// Keeps what the verdicts have found out, after a run that has linked nothing.
    fn record_no_run(
        &self,
        stored: &Stored,
        judgement: &Judgement,
        prover: Option<&Prover>,
    ) -> Result<()> {
        match (self.write_scope, prover) {
            (WriteScope::Nothing, _) | (WriteScope::Passes, None) => {}
            (_, Some(prover)) => {
                record::witnesses(self.project, &prover.new_witnesses(&judgement.checks));
            }
            (_, None) => follow_passes(self.project, stored, judgement)?,
        }
        Ok(())
    }

    /// Forgets the results of tests that have looked for a program which we had not built. Returns
    /// how many must run again.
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
            // A run that has failed without a failing test was cancelled, and stays failed.
            if had_failure && !collected.results.iter().any(TestResult::failed) {
                collected.passed = true;
            }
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

    fn failure_limit(&self, invocation: &Invocation) -> usize {
        self.max_fail.unwrap_or_else(|| invocation.nextest.config.max_fail())
    }

    /// Whether failures, a timeout or a signal have ended the run.
    fn is_over(&self, invocation: &Invocation) -> bool {
        let has_failed = self.collected.as_ref().is_some_and(|collected| !collected.passed);
        let has_timed_out = has_failed && self.failures() == 0;
        cancel::is_cancelled() || has_timed_out || self.failures() >= self.failure_limit(invocation)
    }
}

/// The waiting binaries whose verdicts could change a choice by confidence.
fn undecided_binaries<'w>(plan: &Plan, prover: &Prover, waiting: &'w Waiting) -> Vec<&'w str> {
    let chosen = needed_binaries(plan);
    // Only a build shows whether a new binary, or one that had no test, has tests now.
    let may_have_first_tests = |binary: &str| {
        let has_tests = plan.suite.tests.iter().any(|test| test.name.binary.as_str() == binary);
        !has_tests && prover.is_edited(binary)
    };
    waiting
        .keys()
        .map(String::as_str)
        .filter(|&binary| chosen.contains(binary) || may_have_first_tests(binary))
        .collect()
}

/// The binaries that have a test which the plan can take.
fn needed_binaries(plan: &Plan) -> BTreeSet<String> {
    let binary = |test| plan.suite[test].name.binary.to_string();
    let takes_all =
        plan.budget == Budget::Everything && plan.shard.is_none() && plan.by_confidence().is_none();
    // A strategy that learns from outcomes may come to choose any eligible test.
    if takes_all || plan.strategy.adapts() {
        plan.eligible().map(binary).collect()
    } else {
        plan.select().into_iter().map(|pick| binary(pick.test)).collect()
    }
}

/// Tells the prover which binaries to build next. Under a budget, those are the binaries of the
/// tests that fit it. Otherwise they are those of the best tests, as far as they compile in a
/// moment.
fn want_next_wave(plan: &Plan, prover: &mut Prover, waiting: &Waiting) {
    let has_budget = plan.budget != Budget::Everything;
    let mut seconds_left = FIRST_WAVE_SECONDS * plan.threads as f64;
    // New tests come first, and only a build shows them. A library's unit tests are slow to
    // compile.
    let is_early = |binary: &&str| {
        let known = plan.suite.binaries.get(&(*binary).into());
        let is_integration_test = known.is_none_or(|known| known.kind == "test");
        let is_quick = is_integration_test && waiting[*binary] < seconds_left;
        prover.is_edited(binary) && (has_budget || is_quick)
    };
    let edited = waiting.keys().map(String::as_str).filter(is_early);
    let limit = if has_budget { usize::MAX } else { 2 * plan.threads };
    let mut wave: BTreeSet<&str> = edited.take(limit).collect();

    let mut selector = Selector::new(plan);
    let picks = std::iter::from_fn(|| selector.next_batch()).flatten();
    for (rank, pick) in picks.enumerate() {
        let binary = plan.suite[pick.test].name.binary.as_str();
        let Some(&seconds) = waiting.get(binary) else { continue };
        if wave.contains(binary) {
            continue;
        }
        if has_budget || seconds <= seconds_left || rank == 0 {
            wave.insert(binary);
            seconds_left -= seconds;
        } else if seconds <= FIRST_WAVE_SECONDS {
            // A slow binary is passed over. If even a quick one does not fit, the wave is full.
            break;
        }
    }
    if wave.is_empty() && !has_budget {
        prover.want_the_rest();
    } else {
        prover.want(wave);
    }
}

/// Points the collection to the passes that hold now. Those can be earlier ones, after a file or a
/// variable has gone back to what it was.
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
