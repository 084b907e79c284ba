//! The search of one entry of the driver: the concolic loop, a native search beside it for what
//! that cannot follow, and the native replay of every input.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::evidence::{Evidence, Replay};
use super::machine::Run;
use super::mutation::Mutator;
use super::native::Native;
use super::obstacle::Obstacle;
use super::paths::Paths;
use super::target::{Counts, Mark};
use crate::driver::Outcome;
use crate::error::Result;

const REPLAY_BATCH: usize = 64;
const MUTATION_BATCH: usize = 256;
/// The concolic loop does this many times the work of the native search, while it has any.
const CONCOLIC_SHARE: u64 = 4;
/// It goes first, since its inputs are the plainer.
const HEAD_START: u64 = 5_000_000;
/// Once there is no code left to reach, failures are looked for until this much work finds nothing.
const PATIENCE: u64 = 100_000_000;
/// How long after the deadline the last inputs may still be replayed.
const GRACE: Duration = Duration::from_secs(1);
const PROGRESS_EVERY: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Default, serde::Serialize)]
pub struct Statistics {
    /// Runs in the interpreter.
    pub interpreted: usize,
    /// Those whose outcome and counters were the same natively.
    pub confirmed: usize,
    pub native: usize,
}

pub struct Search<'s, 'a> {
    native: &'s mut Native<'a>,
    entry: usize,
    paths: Paths<'s>,
    mutator: Mutator<'s>,
    deadline: Instant,
    pub evidence: Evidence<'a>,
    pub statistics: Statistics,
    /// Inputs to replay, with what the interpreter made of them.
    unconfirmed: Vec<(Rc<[u8]>, Option<Run>)>,
    doubts: BTreeSet<Obstacle>,
    native_work: u64,
}

impl<'s, 'a> Search<'s, 'a> {
    pub fn new(
        native: &'s mut Native<'a>,
        entry: usize,
        paths: Paths<'s>,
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
            native_work: 0,
        }
    }

    /// Searches from `seeds` until all paths are decided, `goals` are reached or the time is up.
    pub fn run(
        &mut self,
        seeds: &[Rc<[u8]>],
        goals: &[Mark],
        progress: &dyn Fn(&Self),
    ) -> Result<()> {
        seeds.iter().for_each(|seed| self.follow(Rc::clone(seed)));
        self.replay()?;
        let (mut reported, mut news) = (Instant::now(), (0, 0));
        while Instant::now() < self.deadline {
            if !self.paths.can_advance() && self.is_proof(seeds)? {
                break;
            } else if self.paths.can_advance()
                && self.paths.work() < HEAD_START + CONCOLIC_SHARE * self.native_work
            {
                self.advance()?;
            } else {
                self.mutate(seeds)?;
            }
            let work = self.paths.work() + self.native_work;
            let found = self.evidence.witnesses.len() + self.evidence.failures.len();
            if found > news.0 {
                news = (found, work);
            } else if work - news.1 > PATIENCE && self.has_reached(goals) {
                break;
            }
            if reported.elapsed() >= PROGRESS_EVERY {
                progress(self);
                reported = Instant::now();
            }
        }
        self.replay()
    }

    fn has_reached(&self, goals: &[Mark]) -> bool {
        !self.evidence.corpus.is_empty() && goals.iter().all(|&goal| self.evidence.witnessed[goal])
    }

    /// Why the runs may not stand for every input of the domain. Empty if they do.
    pub fn obstacles(&self) -> BTreeSet<Obstacle> {
        &self.paths.obstacles() | &self.doubts
    }

    pub fn has_untried_paths(&self) -> bool {
        self.paths.has_untried()
    }

    /// Before a proof is accepted, random inputs get a chance to refute it.
    fn is_proof(&mut self, seeds: &[Rc<[u8]>]) -> Result<bool> {
        self.replay()?;
        if !self.obstacles().is_empty() {
            return Ok(false);
        }
        let witnesses = self.evidence.witnesses.len();
        (0..8).try_for_each(|_| self.mutate(seeds))?;
        if self.evidence.witnesses.len() > witnesses {
            self.doubts.insert(Obstacle::mismatch());
        }
        Ok(self.obstacles().is_empty())
    }

    fn advance(&mut self) -> Result<()> {
        self.unconfirmed.extend(self.paths.advance().map(|(input, run)| (input, Some(run))));
        if self.unconfirmed.len() >= REPLAY_BATCH { self.replay() } else { Ok(()) }
    }

    fn follow(&mut self, input: Rc<[u8]>) {
        let run = (!self.paths.is_full()).then(|| self.paths.follow(&input));
        self.unconfirmed.push((input, run));
    }

    /// Inputs that find something are handed to the concolic loop, which goes on from them.
    fn mutate(&mut self, seeds: &[Rc<[u8]>]) -> Result<()> {
        self.replay()?;
        let parents = if self.evidence.corpus.is_empty() { seeds } else { &self.evidence.corpus };
        let inputs = Vec::from_iter((0..MUTATION_BATCH).map(|_| self.mutator.next(parents)));
        let replays = self.native.run(self.entry, &inputs, self.deadline)?;
        self.statistics.native += replays.len();
        for (input, replay) in inputs.into_iter().zip(replays) {
            self.native_work += work_of(&replay);
            if self.evidence.is_news(&replay) {
                let input = Rc::from(input);
                let run = (!self.paths.is_full()).then(|| self.paths.follow(&input));
                self.record(&input, run, replay);
            }
        }
        Ok(())
    }

    fn replay(&mut self) -> Result<()> {
        while !self.unconfirmed.is_empty() {
            let inputs = Vec::from_iter(self.unconfirmed.iter().map(|(input, _)| Rc::clone(input)));
            let replays = self.native.run(self.entry, &inputs, self.deadline + GRACE)?;
            self.statistics.native += replays.len();
            let done = Vec::from_iter(self.unconfirmed.drain(..replays.len()));
            for ((input, run), replay) in done.into_iter().zip(replays) {
                self.record(&input, run, replay);
            }
            if !self.unconfirmed.is_empty() && Instant::now() >= self.deadline + GRACE {
                self.unconfirmed.clear();
                self.doubts.insert(Obstacle::out_of_time());
            }
        }
        Ok(())
    }

    fn record(&mut self, input: &Rc<[u8]>, run: Option<Run>, replay: Replay) {
        if let Some(run) = &run {
            self.statistics.interpreted += 1;
            if agree(run, &replay) {
                self.statistics.confirmed += 1;
            } else if run.doubts.is_empty() {
                self.doubts.insert(Obstacle::mismatch());
            }
        }
        if matches!(replay.outcome, Outcome::Aborted(_) | Outcome::Hung) {
            self.doubts.insert(Obstacle::no_counts());
        }
        self.evidence.record(input, replay, run.and_then(|run| run.interrupted).as_deref());
    }
}

fn agree(run: &Run, Replay { outcome, counts }: &Replay) -> bool {
    let same_end = match outcome {
        Outcome::Outside => return !run.stopped && !run.called,
        Outcome::Passed => run.result == Some(0),
        Outcome::CheckFailed => run.result == Some(2),
        Outcome::Panicked(_) => run.result.is_none(),
        Outcome::Aborted(_) | Outcome::Hung => false,
    };
    let mut interpreted = Counts::from_iter(run.counts.iter().map(|(&counter, &n)| (counter, n)));
    interpreted.sort_unstable();
    same_end && run.called && !run.stopped && interpreted == *counts
}

/// Roughly the steps that the interpreter takes in the time of a native run.
fn work_of(replay: &Replay) -> u64 {
    match replay.outcome {
        Outcome::Hung => PATIENCE,
        Outcome::Aborted(_) => PATIENCE / 200,
        _ => replay.counts.iter().fold(500, |sum, (_, n)| sum + 30 + n.min(&PATIENCE)),
    }
}
