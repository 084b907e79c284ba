//! What may still run after the point at which a run became doubtful. An obstacle leaves only that
//! unknown.
//!
//! Most regions have no counter of their own, and their counts are right only for calls that run
//! to their end. So each way on through a function is given as the counts of a whole run.

use std::collections::VecDeque;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Machine;
use super::code::{Routine, ScalarRef, Step};
use super::program::Program;
use crate::probing::ir::SymbolId;

/// Parts of the names of the panics that the compiler adds. Counts are wrong on the way to one.
const COMPILERS_CHECKS: [&str; 4] =
    ["panic_const", "panic_bounds_check", "_dereference", "panic_invalid_enum"];

#[derive(Default)]
pub struct Outlook {
    /// Between them, these runs execute all that has run, and all that the running calls still may.
    pub runs: Vec<FxHashMap<u32, u64>>,
    /// Any part of these functions may run, and of all that they refer to.
    pub callees: Vec<SymbolId>,
}

/// What outlooks have worked out so far. Each point is followed in the first that has it only.
#[derive(Default)]
pub struct Surveyed {
    exits: FxHashMap<SymbolId, Rc<Exits>>,
    points: FxHashSet<(u64, bool)>,
}

/// For each step, the next on a way out of the routine, if there is one. An exit has itself.
struct Exits(Vec<Option<usize>>);

impl Machine<'_> {
    pub(super) fn outlook(&mut self) -> Outlook {
        let mut outlook = Outlook::default();
        let mut base = self.run.counts.clone();
        let mut detours = Vec::new();
        for (depth, frame) in self.frames.iter().enumerate() {
            let routine = &*frame.routine;
            let start = frame.next.saturating_sub(1);
            let is_innermost = depth + 1 == self.frames.len();
            let is_new = self.surveyed.points.insert((frame.position(), is_innermost));
            if is_new {
                let callees = callees(routine, start, is_innermost, &self.program);
                outlook.callees.extend(callees.unwrap_or_else(|| vec![frame.symbol]));
            }
            if !routine.is_measured() {
                continue;
            }
            let exits = self.surveyed.exits.entry(frame.symbol);
            let exits = exits.or_insert_with(|| Rc::new(Exits::of(routine, &self.program)));
            let direct = counters(routine, exits.way_from(start));
            direct.iter().for_each(|&counter| *base.entry(counter).or_default() += 1);
            match is_new.then(|| ways_on(routine, start, exits)) {
                Some(Some(ways)) => detours.push((direct, ways)),
                Some(None) => outlook.callees.push(frame.symbol),
                None => {}
            }
        }
        for (direct, ways) in detours {
            outlook.runs.extend(ways.into_iter().map(|way| {
                let mut counts = base.clone();
                way.iter().for_each(|&counter| *counts.entry(counter).or_default() += 1);
                direct.iter().for_each(|&counter| *counts.entry(counter).or_default() -= 1);
                counts
            }));
        }
        outlook.runs.push(base);
        outlook
    }
}

/// The steps that can follow one, unless it unwinds.
fn successors(routine: &Routine, at: usize) -> Vec<usize> {
    let labels = match &routine.steps[at] {
        Step::Jump(label) => vec![*label],
        Step::Branch { then, otherwise, .. } => vec![*then, *otherwise],
        Step::Switch(switch) => {
            switch.cases.iter().map(|case| case.1).chain([switch.default]).collect()
        }
        Step::Return(_) | Step::Resume(_) | Step::Unreachable | Step::Unsupported(_) => Vec::new(),
        _ => return vec![at + 1],
    };
    labels.into_iter().map(|label| routine.labels[label as usize] as usize).collect()
}

/// The function that a step calls by name.
fn callee(routine: &Routine, at: usize, program: &Program<'_>) -> Option<SymbolId> {
    let Step::Call(call) = &routine.steps[at] else { return None };
    let ScalarRef::Constant(number) = call.callee else { return None };
    program.function_at(routine.constants[number as usize] as u64)
}

/// What the steps from `start` on call by name. `None` if one has no model, so that it is unknown
/// where it leads. Below the innermost frame, the call at `start` has a frame of its own.
fn callees(
    routine: &Routine,
    start: usize,
    is_innermost: bool,
    program: &Program<'_>,
) -> Option<Vec<SymbolId>> {
    let mut pending = vec![start];
    let mut seen = FxHashSet::default();
    while let Some(at) = pending.pop() {
        let pad = match &routine.steps[at] {
            Step::Unsupported(_) => return None,
            Step::Call(call) => call.unwind.map(|pad| routine.labels[pad as usize] as usize),
            _ => None,
        };
        pending
            .extend(successors(routine, at).into_iter().chain(pad).filter(|&to| seen.insert(to)));
    }
    seen.extend(is_innermost.then_some(start));
    Some(seen.into_iter().filter_map(|at| callee(routine, at, program)).collect())
}

fn counters(routine: &Routine, steps: impl Iterator<Item = usize>) -> Vec<u32> {
    let counter = |at: usize| match routine.steps[at] {
        Step::Count(counter) => Some(counter),
        _ => None,
    };
    steps.filter_map(counter).collect()
}

/// For each turn that can be taken from `start` on, the counters on one way out that takes it.
/// `None` if a turn that matters has no way out.
fn ways_on(routine: &Routine, start: usize, exits: &Exits) -> Option<FxHashSet<Vec<u32>>> {
    exits.0[start]?;
    let mut before = FxHashMap::from_iter([(start, None)]);
    let mut pending = VecDeque::from([start]);
    let mut ways = FxHashSet::default();
    while let Some(at) = pending.pop_front() {
        let turns = successors(routine, at);
        for &to in &turns {
            if exits.0[to].is_none() {
                is_dead_end(routine, to).then_some(())?;
                continue;
            }
            if turns.len() > 1 {
                let here = std::iter::successors(Some(at), |step| before[step]);
                let mut way = counters(routine, here.chain(exits.way_from(to)));
                way.sort_unstable();
                ways.insert(way);
            }
            before.entry(to).or_insert_with(|| {
                pending.push_back(to);
                Some(at)
            });
        }
    }
    Some(ways)
}

/// Whether the steps from `start` end in `unreachable` without a turn or a counter.
fn is_dead_end(routine: &Routine, start: usize) -> bool {
    let only = |&at: &usize| <[usize; 1]>::try_from(successors(routine, at)).ok().map(|[to]| to);
    let steps = std::iter::successors(Some(start), only).take(routine.steps.len());
    let last = steps.take_while(|&at| !matches!(routine.steps[at], Step::Count(_))).last();
    last.is_some_and(|last| matches!(routine.steps[last], Step::Unreachable))
}

impl Exits {
    /// A way out ends in a return if it can, and otherwise in a call that never returns.
    fn of(routine: &Routine, program: &Program<'_>) -> Self {
        let steps = 0..routine.steps.len();
        let mut sources = vec![Vec::new(); steps.len()];
        for at in steps.clone() {
            successors(routine, at).into_iter().for_each(|to| sources[to].push(at));
        }
        let is_end = |at: usize| matches!(routine.steps[at], Step::Unreachable);
        let diverges = |&at: &usize| {
            let name = callee(routine, at, program).map_or("", |id| program.module[id].name);
            matches!(routine.steps[at], Step::Call(_))
                && !COMPILERS_CHECKS.iter().any(|check| name.contains(check))
                && (is_end(at + 1)
                    || matches!(routine.steps[at + 1], Step::Jump(_))
                        && successors(routine, at + 1).into_iter().all(is_end))
        };
        let returns = steps.clone().filter(|&at| matches!(routine.steps[at], Step::Return(_)));
        let mut next = vec![None; steps.len()];
        for mut pending in [VecDeque::from_iter(returns), steps.filter(diverges).collect()] {
            pending.iter().for_each(|&exit| next[exit] = Some(exit));
            while let Some(at) = pending.pop_front() {
                for &source in &sources[at] {
                    if next[source].is_none() {
                        next[source] = Some(at);
                        pending.push_back(source);
                    }
                }
            }
        }
        Self(next)
    }

    fn way_from(&self, start: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(start), |&at| self.0[at].filter(|&next| next != at))
    }
}
