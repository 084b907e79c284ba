//! The native search. Each of its threads changes inputs at random, runs them in an optimized
//! driver of its own, and keeps those that take a new edge.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rand::RngExt;

use super::ladder;
use super::mutation::Mutator;
use crate::error::{Error, Result};
use crate::probing::driver::{Ask, Driver, Novelty, Outcome, Route, Sifted, Worker};

/// A batch grows or shrinks until it takes about this long.
const BATCH_TIME: Duration = Duration::from_millis(10);
const BATCH_BYTES: usize = 1 << 20;
/// A call that takes longer is handed over as one that may hang.
const LONGEST_CALL: Duration = Duration::from_secs(1);
/// How many children one parent has in a row.
const LITTER: usize = 16;
/// How many tokens a climb changes, one after another. It picks them at random, so it takes about half
/// of these to bring a dozen to their limits, and the rest try words with all of those in place.
const CLIMB_STEPS: usize = 80;
/// How many other inputs lend their words to each step.
const LENDERS: usize = 64;
/// The most parents that compete to start a climb.
const MOST_RIVALS: u32 = 256;
/// How many damaged copies of an input show which of its edges are fragile.
const DAMAGED_COPIES: usize = 128;
/// The part of a thread's time that goes to climbs.
const CLIMBING_SHARE: f64 = 0.2;
/// How long a thread sleeps when it has nothing to do.
pub const NAP: Duration = Duration::from_millis(5);

/// An input that a thread found to be new.
#[derive(Clone)]
pub struct Find {
    pub input: Arc<[u8]>,
    /// Whether it took a new edge, rather than an old one a new number of times.
    pub has_new_edge: bool,
    /// Whether it ended its process, or took too long.
    pub is_fatal: bool,
}

/// What the threads and the solver share.
#[derive(Default)]
pub struct Exchange {
    /// Inputs from outside, which the first thread to see them tries.
    offers: Mutex<Vec<Arc<[u8]>>>,
    finds: Mutex<Vec<Find>>,
    pub runs: AtomicUsize,
    /// While the solver is busy, one thread leaves its core to it.
    pub is_solver_idle: AtomicBool,
    is_over: AtomicBool,
}

/// Ends the search when it is dropped, however its own thread ends.
pub struct EndGuard<'a>(&'a Exchange);

impl Drop for EndGuard<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, Relaxed);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Exchange {
    pub fn end_guard(&self) -> EndGuard<'_> {
        EndGuard(self)
    }

    pub fn is_over(&self) -> bool {
        self.is_over.load(Relaxed)
    }

    pub fn offer(&self, input: &[u8]) {
        lock(&self.offers).push(input.into());
    }

    /// The finds that follow the first `seen`, up to `most` of them.
    pub fn finds(&self, seen: usize, most: usize) -> Vec<Find> {
        lock(&self.finds)[seen..].iter().take(most).cloned().collect()
    }
}

struct Parent {
    input: Arc<[u8]>,
    edges: u32,
    litters: u32,
}

/// One thread of the search.
pub struct Fuzzer<'a> {
    worker: Worker<'a>,
    entry: usize,
    mutator: Mutator<'a>,
    exchange: &'a Exchange,
    parents: Vec<Parent>,
    /// The positions of the parents that took a new edge.
    favourites: Vec<usize>,
    /// How many of the exchange's finds it has taken.
    seen: usize,
    /// The parents that a new process has still to run, to know their edges.
    forgotten: Vec<Arc<[u8]>>,
}

impl<'a> Fuzzer<'a> {
    /// `first` is the parent until an input is found to be in the domain.
    pub fn new(
        driver: &'a Driver,
        entry: usize,
        (mutator, first): (Mutator<'a>, &[u8]),
        exchange: &'a Exchange,
    ) -> Result<Self> {
        let mut worker = driver.worker()?;
        worker.longest_call = LONGEST_CALL;
        let parents = vec![Parent { input: first.into(), edges: 0, litters: 0 }];
        let favourites = vec![0];
        let forgotten = Vec::new();
        Ok(Self { worker, entry, mutator, exchange, parents, favourites, seen: 0, forgotten })
    }

    /// Searches until the exchange is over. A thread that `yields` works while the solver does not.
    pub fn run(mut self, yields: bool) -> Result<()> {
        let len = self.parents[0].input.len();
        let mut count = 1;
        let mut batch = Vec::new();
        let mut credit = 0.0;
        while !self.exchange.is_over() {
            if yields && !self.exchange.is_solver_idle.load(Relaxed) {
                std::thread::sleep(NAP);
                continue;
            }
            let started = Instant::now();
            self.catch_up(count)?;
            batch.clear();
            for first in (0..count).step_by(LITTER) {
                let parent = self.choose();
                for _ in first..count.min(first + LITTER) {
                    let other = self.favourite();
                    let [parent, other] = [parent, other].map(|index| &*self.parents[index].input);
                    self.mutator.append(parent, other, &mut batch);
                }
            }
            self.try_out(&batch, count, false)?;
            count = if started.elapsed() < BATCH_TIME { 2 * count } else { count * 3 / 4 };
            count = count.min(BATCH_BYTES / len.max(1)).max(1);
            credit += started.elapsed().as_secs_f64() * CLIMBING_SHARE / (1.0 - CLIMBING_SHARE);
            while credit > 0.0 {
                let started = Instant::now();
                self.climb()?;
                credit -= started.elapsed().as_secs_f64();
            }
        }
        Ok(())
    }

    /// Takes a parent up a [ladder], token by token, as far as it still reaches a landmark.
    fn climb(&mut self) -> Result<()> {
        let start = self.deep_parent();
        let mut input = self.parents[start].input.to_vec();
        let Some(landmark) = self.landmark(&input)? else { return Ok(()) };
        let len = input.len();
        let mut batch = Vec::new();
        for step in (0..CLIMB_STEPS).take_while(|_| !self.exchange.is_over()) {
            let lenders: Vec<_> = (0..LENDERS).map(|_| self.favourite()).collect();
            let lenders: Vec<_> =
                lenders.iter().map(|&index| &*self.parents[index].input).collect();
            let omits = step < 2 && self.mutator.rng.random();
            batch.clear();
            self.mutator.append_ladder(&input, &lenders, omits, &mut batch);
            let routes = self.try_out(&batch, batch.len() / len, true)?;
            if let Some(highest) = routes.iter().rposition(|route| route.takes(landmark)) {
                input.copy_from_slice(&batch[highest * len..][..len]);
            }
        }
        Ok(())
    }

    /// The parent with the most edges among a few, or among many. Most parents are refused, and those
    /// that are accepted tend to run more code. The deepest alone could all be of one kind.
    fn deep_parent(&mut self) -> usize {
        let rng = &mut self.mutator.rng;
        let rivals = 1 << rng.random_range(0..=MOST_RIVALS.ilog2());
        let drawn = (0..rivals).map(|_| rng.random_range(0..self.parents.len()));
        drawn.max_by_key(|&parent| self.parents[parent].edges).unwrap_or_default()
    }

    /// See [`ladder::landmark`]. `None` if the call does not pass.
    fn landmark(&mut self, input: &[u8]) -> Result<Option<u32>> {
        if input.is_empty() {
            return Ok(None);
        }
        let copies = DAMAGED_COPIES.min(BATCH_BYTES / input.len());
        let mut batch = input.to_vec();
        for _ in 0..copies {
            self.mutator.append(input, input, &mut batch);
        }
        let routes = self.try_out(&batch, 1 + copies, true)?;
        let Some((whole, damaged)) = routes.split_first() else { return Ok(None) };
        let survivors = |edge| damaged.iter().filter(|route| route.takes(edge)).count();
        let edges = whole.edges().map(|edge| (edge, survivors(edge)));
        Ok(ladder::landmark(edges.collect(), &mut self.mutator.rng))
    }

    /// Runs inputs, and shares the new ones. There are no routes if one of them ends the process.
    fn try_out(&mut self, batch: &[u8], count: usize, with_routes: bool) -> Result<Vec<Route>> {
        let (news, routes) = self.sift(batch, count, with_routes)?;
        lock(&self.exchange.finds).extend(news);
        Ok(routes)
    }

    /// Runs up to `most` each of the inputs that its process has lost, that other threads have
    /// found, and that are on offer.
    fn catch_up(&mut self, most: usize) -> Result<()> {
        let forgotten = self.forgotten.split_off(self.forgotten.len().saturating_sub(most));
        if !forgotten.is_empty() {
            self.worker.sift(self.entry, &forgotten.concat(), forgotten.len(), false)?;
        }
        let finds = self.exchange.finds(self.seen, most);
        self.seen += finds.len();
        let finds: Vec<_> =
            finds.into_iter().filter(|find| !find.is_fatal).map(|find| find.input).collect();
        self.sift(&finds.concat(), finds.len(), false)?;
        let mut waiting = lock(&self.exchange.offers);
        let count = waiting.len().min(most);
        let offers: Vec<_> = waiting.drain(..count).collect();
        drop(waiting);
        self.try_out(&offers.concat(), offers.len(), false)?;
        Ok(())
    }

    fn favourite(&mut self) -> usize {
        self.favourites[self.mutator.rng.random_range(0..self.favourites.len())]
    }

    /// The better of two: mostly by how seldom each has had its turn, else by how deep it goes.
    fn choose(&mut self) -> usize {
        let [first, second] = if self.mutator.rng.random_ratio(3, 4) {
            [self.favourite(), self.favourite()]
        } else {
            std::array::from_fn(|_| self.mutator.rng.random_range(0..self.parents.len()))
        };
        let a = &self.parents[first];
        let b = &self.parents[second];
        let is_first =
            if self.mutator.rng.random() { a.litters < b.litters } else { a.edges > b.edges };
        let chosen = if is_first { first } else { second };
        self.parents[chosen].litters += 1;
        chosen
    }

    /// Runs `count` inputs that stand end to end, and keeps the new ones as parents.
    fn sift(
        &mut self,
        batch: &[u8],
        count: usize,
        with_routes: bool,
    ) -> Result<(Vec<Find>, Vec<Route>)> {
        if count == 0 {
            return Ok((Vec::new(), Vec::new()));
        }
        let len = batch.len() / count;
        let input = |position: usize| &batch[position * len..][..len];
        let Some(Sifted { news, routes }) =
            self.worker.sift(self.entry, batch, count, with_routes)?
        else {
            self.forgotten = self.parents[1..].iter().map(|parent| parent.input.clone()).collect();
            return Ok((self.culprit(&(0..count).map(input).collect::<Vec<_>>())?, Vec::new()));
        };
        self.exchange.runs.fetch_add(count, Relaxed);
        let finds = news.into_iter().map(|Novelty { position, edges, has_new_edge }| {
            let input = Arc::<[u8]>::from(input(position));
            if has_new_edge {
                self.favourites.push(self.parents.len());
            }
            self.parents.push(Parent { input: input.clone(), edges, litters: 0 });
            Find { input, has_new_edge, is_fatal: false }
        });
        Ok((finds.collect(), routes))
    }

    /// The first input that ends its process or hangs, found by running them one by one.
    fn culprit(&mut self, inputs: &[&[u8]]) -> Result<Vec<Find>> {
        let mut passed = 0;
        let mut is_found = false;
        let mut is_cut = false;
        let ran = self.worker.run(self.entry, inputs, Ask::Run, |reply| {
            is_found = reply.has_hung || matches!(reply.outcome, Outcome::Aborted(_));
            is_cut = is_found || self.exchange.is_over();
            if !is_found {
                passed += 1;
            }
            if is_cut { Err(Error::unfinished("the batch was cut short")) } else { Ok(()) }
        });
        if !is_cut {
            ran?;
        }
        if !is_found {
            return Ok(Vec::new());
        }
        Ok(vec![Find { input: inputs[passed].into(), has_new_edge: false, is_fatal: true }])
    }
}
