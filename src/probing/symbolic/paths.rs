//! The concolic loop: run an input, then ask the solver for one that decides otherwise.

use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::Instant;

use super::input_layout::InputLayout;
use super::machine::{Machine, Run};
use super::obstacle::{Cause, Obstacle};
use super::solver::{Answer, Solver};
use super::tree::{NodeId, Question, Tree};
use crate::probing::ir::SymbolId;

/// Between them, these keep a search under a gigabyte.
const MOST_TERMS: usize = 2_000_000;
const LARGEST_TREE: usize = 300 << 20;

/// Each loose end costs a run after the time is up.
const MOST_LOOSE_ENDS: usize = 200;

pub struct ConcolicLoop<'a> {
    machine: Machine<'a>,
    solver: Solver<'a>,
    entry: SymbolId,
    layout: &'a InputLayout,
    tree: Tree,
    /// The nodes that the solver gave up on, each with the number of its next attempt.
    undecided: VecDeque<(NodeId, u32)>,
    /// The counters that have moved in any run.
    counters: rustc_hash::FxHashSet<u32>,
    /// The obstacles that single runs met. Each of those runs has an outlook.
    doubts: BTreeSet<Obstacle>,
    has_mismatch: bool,
    steps: u64,
    work_on_undecided: u64,
}

impl<'a> ConcolicLoop<'a> {
    pub fn new(
        machine: Machine<'a>,
        solver: Solver<'a>,
        entry: SymbolId,
        layout: &'a InputLayout,
    ) -> Self {
        Self {
            machine,
            solver,
            entry,
            layout,
            tree: Tree::new(),
            undecided: VecDeque::new(),
            counters: Default::default(),
            doubts: BTreeSet::new(),
            has_mismatch: false,
            steps: 0,
            work_on_undecided: 0,
        }
    }

    /// The work so far, in steps of the interpreter, so that how a search divides its time does not
    /// depend on the clock.
    pub fn work(&self) -> u64 {
        self.steps + self.solver.work
    }

    pub fn is_full(&self) -> bool {
        self.machine.terms.len() > MOST_TERMS || self.tree.size > LARGEST_TREE
    }

    /// Whether there are outcomes that the solver has not been asked about.
    pub fn has_untried(&self) -> bool {
        self.tree.has_open_nodes()
    }

    pub fn can_advance(&self) -> bool {
        !self.is_full() && (self.has_untried() || !self.undecided.is_empty())
    }

    /// Why the runs so far may not stand for every input. Empty if they do.
    pub fn obstacles(&self) -> BTreeSet<Obstacle> {
        let mut obstacles = self.doubts.clone();
        if self.has_mismatch {
            obstacles.insert(Obstacle::mismatch());
        }
        if self.has_untried() {
            let full = Obstacle::new(Cause::Limit, "there are too many paths to hold in memory");
            obstacles.insert(if self.is_full() { full } else { Obstacle::out_of_time() });
        }
        if self.undecided.iter().any(|&(node, _)| self.tree.has_ways_left(node)) {
            let detail = "the solver could not decide a condition on floats or on hard arithmetic";
            obstacles.insert(Obstacle::new(Cause::Solver, detail));
        }
        obstacles
    }

    /// A run up to each condition that is undecided. `None` unless these and the runs with doubts
    /// stand for all inputs that no run has decided.
    pub fn loose_ends(&mut self) -> Option<Vec<Run>> {
        if self.has_mismatch || self.has_untried() || self.undecided.len() > MOST_LOOSE_ENDS {
            return None;
        }
        let open = self.undecided.iter().filter(|&&(node, _)| self.tree.has_ways_left(node));
        let runs = open.map(|&(node, _)| {
            let Question { kept, input, .. } = self.tree.question(node)?;
            let run = self.machine.outlook_after(self.entry, self.layout, &input, kept.len());
            run.stopped.then_some(run)
        });
        runs.collect()
    }

    pub fn set_deadline(&mut self, deadline: Instant) {
        self.machine.deadline = deadline;
        self.solver.deadline = deadline;
    }

    pub fn follow(&mut self, input: &Rc<[u8]>) -> Run {
        let run = self.machine.run(self.entry, self.layout, input);
        self.steps += run.steps + input.len() as u64;
        self.doubts.extend(run.doubts.iter().cloned());
        let known = self.counters.len();
        if run.called {
            self.counters.extend(run.counts.keys());
        }
        let promising = self.counters.len() > known;
        if self.tree.add(self.machine.decisions(), input, !run.stopped, promising).is_err() {
            self.has_mismatch = true;
        }
        run
    }

    /// Tries one node, and runs the input that leaves it by a new way, if there is one.
    pub fn advance(&mut self) -> Option<(Rc<[u8]>, Run)> {
        let is_due = !self.has_untried() || self.work_on_undecided < self.work() / 8;
        let again = if is_due { self.undecided.pop_front() } else { None };
        let (node, attempt) = match again {
            Some(undecided) => undecided,
            None => (self.tree.next_open()?, 0),
        };
        if !self.tree.has_ways_left(node) {
            return None;
        }
        let question = self.tree.question(node)?;
        let terms = &mut self.machine.terms;
        let wanted: Vec<_> = question.avoided.iter().map(|&taken| terms.not(taken)).collect();
        let before = self.solver.work;
        let answer = self.solver.solve(terms, (&question.kept, &wanted), &question.input, attempt);
        if attempt > 0 {
            self.work_on_undecided += self.solver.work - before;
        }
        let changes = match answer {
            Answer::Found(changes) => changes,
            Answer::Impossible => return None,
            Answer::Undecided => {
                self.undecided.push_back((node, attempt + 1));
                return None;
            }
        };
        let mut input = question.input.to_vec();
        for (offset, byte) in changes {
            input[offset] = byte;
        }
        let input = Rc::from(input);
        let run = self.follow(&input);
        if self.tree.ways_taken(node) > wanted.len() {
            self.tree.reopen(node, false);
        } else if !run.stopped {
            self.has_mismatch = true;
        }
        Some((input, run))
    }
}
