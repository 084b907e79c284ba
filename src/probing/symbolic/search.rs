//! The search of one entry of the driver: the concolic loop, the native search beside it, and the
//! replay of their inputs in the driver that counts regions.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::evidence::{Evidence, NativeRun};
use super::fuzzing::{self, Exchange, Fuzzer};
use super::machine::Run;
use super::mutation::Mutator;
use super::native::Native;
use super::obstacle::Obstacle;
use super::paths::ConcolicLoop;
use super::target::{Counts, Mark};
use crate::error::Result;
use crate::probing::driver::{Driver, Outcome, wire};

const REPLAY_BATCH: usize = 64;
/// The random inputs that get a chance to refute a proof.
const CHALLENGES: usize = 2048;
/// The concolic loop goes first, for this much work at most. Its inputs are the plainer, and if it
/// ends, the native search needs no build.
const HEAD_START_WORK: u64 = 5_000_000;
/// The head start also ends after the time that is left divided by this.
const HEAD_START_PART: u32 = 8;
/// Once there is no code left to reach, failures are looked for until this much work finds nothing.
const PATIENCE: u64 = 100_000_000;
/// What a run of the native search counts as.
const WORK_OF_A_RUN: u64 = 100;
/// How long after the deadline the last inputs may still be replayed.
const GRACE: Duration = Duration::from_secs(1);
const PROGRESS_EVERY: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Default, serde::Serialize)]
pub struct Statistics {
    /// Runs in the interpreter.
    pub interpreted: usize,
    /// The interpreted runs whose outcome and counters were the same natively.
    pub confirmed: usize,
    pub native: usize,
}

pub struct Search<'s, 'a> {
    native: &'s mut Native<'a>,
    entry: usize,
    paths: ConcolicLoop<'s>,
    mutator: Mutator<'s>,
    pub deadline: Instant,
    pub evidence: Evidence<'a>,
    pub statistics: Statistics,
    /// Inputs to replay, with what the interpreter made of them.
    unconfirmed: Vec<(Rc<[u8]>, Run)>,
    /// The obstacles that may bear on any code that the entry refers to.
    doubts: BTreeSet<Obstacle>,
}

impl<'s, 'a> Search<'s, 'a> {
    pub fn new(
        native: &'s mut Native<'a>,
        entry: usize,
        paths: ConcolicLoop<'s>,
        mutator: Mutator<'s>,
        deadline: Instant,
    ) -> Self {
        Self {
            evidence: Evidence::new(native.target),
            native,
            entry,
            paths,
            mutator,
            deadline,
            statistics: Statistics::default(),
            unconfirmed: Vec::new(),
            doubts: BTreeSet::new(),
        }
    }

    /// Takes in the seeds. The first, of which there must be one, need not be in the domain.
    pub fn start(&mut self, seeds: &[Rc<[u8]>]) -> Result<()> {
        let run = self.paths.follow(&seeds[0]);
        self.unconfirmed.push((Rc::clone(&seeds[0]), run));
        self.replay()?;
        self.try_natively(&seeds[1..], |_| false)
    }

    /// Runs the concolic loop alone, to its end or for its head start. Returns whether it has
    /// decided every path.
    pub fn solve(&mut self, is_head_start: bool) -> Result<bool> {
        let (most_work, end) = if is_head_start {
            let now = Instant::now();
            let left = self.deadline.saturating_duration_since(now);
            (HEAD_START_WORK, now + left / HEAD_START_PART)
        } else {
            (u64::MAX, self.deadline)
        };
        while self.paths.can_advance() && self.paths.work() < most_work && Instant::now() < end {
            self.advance()?;
        }
        self.is_proof()
    }

    pub fn postpone(&mut self, by: Duration) {
        self.deadline += by;
        self.paths.set_deadline(self.deadline);
    }

    /// Goes on beside the native search in the optimized driver, until all paths are decided,
    /// `goals` are reached or the time is up.
    pub fn fuzz(
        &mut self,
        optimized: &Driver,
        first: &[u8],
        goals: &BTreeSet<Mark>,
        progress: &dyn Fn(&Self),
    ) -> Result<()> {
        let exchange = &Exchange::default();
        let entry = self.entry;
        for input in &self.evidence.corpus {
            exchange.offer(input);
        }
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let mut seen = 0;
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..cores)
                .map(|number| {
                    let mut mutator = self.mutator.clone();
                    mutator.rng = ChaCha8Rng::seed_from_u64(self.mutator.rng.random());
                    scope.spawn(move || {
                        let _end_guard = exchange.end_guard();
                        Fuzzer::new(optimized, entry, (mutator, first), exchange)?.run(number == 1)
                    })
                })
                .collect();
            let end_guard = exchange.end_guard();
            let led = self.lead(exchange, &mut seen, goals, progress);
            drop(end_guard);
            let joined = threads.into_iter().map(|thread| thread.join());
            joined
                .map(|ended| ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .fold(led, Result::and)
        })?;
        while Instant::now() < self.deadline + GRACE && self.take_finds(exchange, &mut seen)? {}
        self.statistics.native += exchange.runs.swap(0, Relaxed);
        self.replay()
    }

    /// Takes in what the native search finds, and otherwise solves and hands the inputs over.
    fn lead(
        &mut self,
        exchange: &Exchange,
        seen: &mut usize,
        goals: &BTreeSet<Mark>,
        progress: &dyn Fn(&Self),
    ) -> Result<()> {
        let mut reported = Instant::now();
        let mut found_so_far = 0;
        let mut work_at_last_find = 0;
        while Instant::now() < self.deadline && !exchange.is_over() {
            let has_finds = self.take_finds(exchange, seen)?;
            exchange.is_solver_idle.store(!self.paths.can_advance(), Relaxed);
            if self.paths.can_advance() {
                if let Some(input) = self.advance()? {
                    exchange.offer(&input);
                }
            } else if self.is_proof()? {
                break;
            } else if !has_finds {
                std::thread::sleep(fuzzing::NAP);
            }
            self.statistics.native += exchange.runs.swap(0, Relaxed);
            let work = self.paths.work() + WORK_OF_A_RUN * self.statistics.native as u64;
            let found = self.evidence.witnesses.len() + self.evidence.failures.len();
            if found > found_so_far {
                found_so_far = found;
                work_at_last_find = work;
            } else if work - work_at_last_find > PATIENCE && self.has_reached(goals) {
                break;
            }
            if reported.elapsed() >= PROGRESS_EVERY {
                progress(self);
                reported = Instant::now();
            }
        }
        Ok(())
    }

    /// Replays some of the finds that follow the first `seen`, and returns whether there were any.
    fn take_finds(&mut self, exchange: &Exchange, seen: &mut usize) -> Result<bool> {
        let mut finds = exchange.finds(*seen, REPLAY_BATCH);
        *seen += finds.len();
        let has_finds = !finds.is_empty();
        // Each hang costs the operation's whole timeout.
        finds.retain(|find| !find.is_fatal || !self.evidence.failures.contains_key("hang"));
        let inputs: Vec<_> = finds.iter().map(|find| Rc::from(&*find.input)).collect();
        self.try_natively(&inputs, |position| finds[position].has_new_edge)?;
        Ok(has_finds)
    }

    fn has_reached(&self, goals: &BTreeSet<Mark>) -> bool {
        !self.evidence.corpus.is_empty() && goals.iter().all(|&goal| self.evidence.witnessed[goal])
    }

    /// Why the runs may not stand for every input of the domain. Empty if they do.
    pub fn obstacles(&self) -> BTreeSet<Obstacle> {
        &self.paths.obstacles() | &self.doubts
    }

    pub fn has_untried_paths(&self) -> bool {
        self.paths.has_untried()
    }

    /// Adds to the evidence what may follow each obstacle. Returns false if one may bear on any code.
    pub fn confine_obstacles(&mut self) -> bool {
        if !self.doubts.is_empty() {
            return false;
        }
        let Some(runs) = self.paths.loose_ends() else { return false };
        for run in &runs {
            self.evidence.allow_for(run);
        }
        true
    }

    /// Whether the runs stand for every input. Before that is accepted, random inputs get a chance
    /// to refute it.
    fn is_proof(&mut self) -> Result<bool> {
        self.replay()?;
        if !self.obstacles().is_empty() {
            return Ok(false);
        }
        let witnesses = self.evidence.witnesses.len();
        let corpus = &self.evidence.corpus;
        let parents = corpus.iter().cycle().zip(corpus.iter().rev().cycle()).take(CHALLENGES);
        let mut challenges = Vec::new();
        for (parent, other) in parents {
            let mut child = Vec::new();
            self.mutator.append(parent, other, &mut child);
            challenges.push(Rc::from(child));
        }
        self.try_natively(&challenges, |_| false)?;
        if self.evidence.witnesses.len() > witnesses {
            self.doubts.insert(Obstacle::mismatch());
        }
        Ok(self.obstacles().is_empty())
    }

    /// Returns the input that the solver has found, if any.
    fn advance(&mut self) -> Result<Option<Rc<[u8]>>> {
        let Some((input, run)) = self.paths.advance() else { return Ok(None) };
        self.unconfirmed.push((Rc::clone(&input), run));
        if self.unconfirmed.len() >= REPLAY_BATCH {
            self.replay()?;
        }
        Ok(Some(input))
    }

    /// Runs inputs while there is time. The concolic loop goes on from those that find something,
    /// and from those at the positions that are `promising`.
    fn try_natively(
        &mut self,
        inputs: &[Rc<[u8]>],
        promising: impl Fn(usize) -> bool,
    ) -> Result<()> {
        let mut done = 0;
        let end = self.deadline + GRACE;
        while done < inputs.len() && Instant::now() < end {
            let batch = &inputs[done..inputs.len().min(done + REPLAY_BATCH)];
            for (input, replay) in batch.iter().zip(self.native.run(self.entry, batch, end)?) {
                let has_hung = replay.outcome == Outcome::Hung;
                if self.evidence.is_news(&replay) || promising(done) {
                    let can_follow = !self.paths.is_full() && Instant::now() < self.deadline;
                    let run = can_follow.then(|| self.paths.follow(input));
                    self.record(input, run, replay);
                }
                done += 1;
                self.statistics.native += 1;
                if has_hung {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn replay(&mut self) -> Result<()> {
        while !self.unconfirmed.is_empty() {
            let inputs: Vec<_> =
                self.unconfirmed.iter().map(|(input, _)| Rc::clone(input)).collect();
            let replays = self.native.run(self.entry, &inputs, self.deadline + GRACE)?;
            self.statistics.native += replays.len();
            let done: Vec<_> = self.unconfirmed.drain(..replays.len()).collect();
            for ((input, run), replay) in done.into_iter().zip(replays) {
                self.record(&input, Some(run), replay);
            }
            if !self.unconfirmed.is_empty() && Instant::now() >= self.deadline + GRACE {
                self.unconfirmed.clear();
                self.doubts.insert(Obstacle::out_of_time());
            }
        }
        Ok(())
    }

    fn record(&mut self, input: &Rc<[u8]>, run: Option<Run>, replay: NativeRun) {
        if let Some(run) = &run {
            self.statistics.interpreted += 1;
            self.evidence.allow_for(run);
            if agree(run, &replay) {
                self.statistics.confirmed += 1;
            } else if run.doubts.is_empty() {
                self.doubts.insert(Obstacle::mismatch());
            }
        }
        let has_outlook = run.as_ref().is_some_and(|run| !run.doubts.is_empty());
        if matches!(replay.outcome, Outcome::Aborted(_) | Outcome::Hung) && !has_outlook {
            self.doubts.insert(Obstacle::no_counts());
        }
        self.evidence.record(input, replay, run.and_then(|run| run.interrupted).as_deref());
    }
}

fn agree(run: &Run, NativeRun { outcome, counts }: &NativeRun) -> bool {
    let same_end = match outcome {
        Outcome::Outside => return !run.stopped && !run.called,
        Outcome::Passed => run.result == Some(wire::PASSED.into()),
        Outcome::CheckFailed => run.result == Some(wire::CHECK_FAILED.into()),
        Outcome::Panicked(_) => run.result.is_none(),
        Outcome::Aborted(_) | Outcome::Hung | Outcome::Refused(_) => false,
    };
    let mut interpreted: Counts = run.counts.iter().map(|(&counter, &n)| (counter, n)).collect();
    interpreted.sort_unstable();
    same_end && run.called && !run.stopped && interpreted == *counts
}
