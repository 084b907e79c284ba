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
            for &counter in &direct {
                *base.entry(counter).or_default() += 1;
            }
            if is_new {
                match ways_on(routine, start, exits) {
                    Some(ways) => detours.push((direct, ways)),
                    None => outlook.callees.push(frame.symbol),
                }
            }
        }
        for (direct, ways) in detours {
            for way in ways {
                let mut counts = base.clone();
                for counter in way {
                    *counts.entry(counter).or_default() += 1;
                }
                for &counter in &direct {
                    *counts.entry(counter).or_default() -= 1;
                }
                outlook.runs.push(counts);
            }
        }
        outlook.runs.push(base);
        outlook
    }
}

/// The steps that can follow one, unless it unwinds.
fn successors(routine: &Routine, step: usize) -> Vec<usize> {
    let labels = match &routine.steps[step] {
        Step::Jump(label) => vec![*label],
        Step::Branch { then, otherwise, .. } => vec![*then, *otherwise],
        Step::Switch(switch) => {
            switch.cases.iter().map(|&(_, label)| label).chain([switch.default]).collect()
        }
        Step::Return(_) | Step::Resume(_) | Step::Unreachable | Step::Unsupported(_) => Vec::new(),
        _ => return vec![step + 1],
    };
    labels.into_iter().map(|label| routine.labels[label as usize] as usize).collect()
}

/// The function that a step calls by name.
fn callee(routine: &Routine, step: usize, program: &Program<'_>) -> Option<SymbolId> {
    let Step::Call(call) = &routine.steps[step] else { return None };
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
    while let Some(step) = pending.pop() {
        let pad = match &routine.steps[step] {
            Step::Unsupported(_) => return None,
            Step::Call(call) => call.unwind.map(|pad| routine.labels[pad as usize] as usize),
            _ => None,
        };
        pending
            .extend(successors(routine, step).into_iter().chain(pad).filter(|&to| seen.insert(to)));
    }
    if is_innermost {
        seen.insert(start);
    }
    Some(seen.into_iter().filter_map(|step| callee(routine, step, program)).collect())
}

fn counters(routine: &Routine, steps: impl Iterator<Item = usize>) -> Vec<u32> {
    let counter = |step: usize| match routine.steps[step] {
        Step::Count(counter) => Some(counter),
        _ => None,
    };
    steps.filter_map(counter).collect()
}

/// For each turn that can be taken from `start` on, the counters on one way out that takes it.
/// `None` if a turn that matters has no way out.
fn ways_on(routine: &Routine, start: usize, exits: &Exits) -> Option<FxHashSet<Vec<u32>>> {
    if !exits.has_way_from(start) {
        return None;
    }
    let mut before = FxHashMap::default();
    before.insert(start, None);
    let mut pending = VecDeque::from([start]);
    let mut ways = FxHashSet::default();
    while let Some(step) = pending.pop_front() {
        let turns = successors(routine, step);
        for &to in &turns {
            if !exits.has_way_from(to) {
                if is_dead_end(routine, to) {
                    continue;
                }
                return None;
            }
            if turns.len() > 1 {
                let here = std::iter::successors(Some(step), |step| before[step]);
                let mut way = counters(routine, here.chain(exits.way_from(to)));
                way.sort_unstable();
                ways.insert(way);
            }
            before.entry(to).or_insert_with(|| {
                pending.push_back(to);
                Some(step)
            });
        }
    }
    Some(ways)
}

/// Whether the steps from `start` end in `unreachable` without a turn or a counter.
fn is_dead_end(routine: &Routine, start: usize) -> bool {
    let only_successor = |&step: &usize| match successors(routine, step)[..] {
        [to] => Some(to),
        _ => None,
    };
    let steps = std::iter::successors(Some(start), only_successor).take(routine.steps.len());
    let last = steps.take_while(|&step| !matches!(routine.steps[step], Step::Count(_))).last();
    last.is_some_and(|last| matches!(routine.steps[last], Step::Unreachable))
}

impl Exits {
    /// A way out ends in a return if it can, and otherwise in a call that never returns.
    fn of(routine: &Routine, program: &Program<'_>) -> Self {
        let steps = 0..routine.steps.len();
        let mut sources = vec![Vec::new(); steps.len()];
        for step in steps.clone() {
            for to in successors(routine, step) {
                sources[to].push(step);
            }
        }
        let is_end = |step: usize| matches!(routine.steps[step], Step::Unreachable);
        let diverges = |&step: &usize| {
            let name = callee(routine, step, program).map_or("", |id| program.module[id].name);
            let is_followed_by_end = || match routine.steps[step + 1] {
                Step::Unreachable => true,
                Step::Jump(_) => successors(routine, step + 1).into_iter().all(is_end),
                _ => false,
            };
            matches!(routine.steps[step], Step::Call(_))
                && !COMPILERS_CHECKS.iter().any(|check| name.contains(check))
                && is_followed_by_end()
        };
        let returns: VecDeque<usize> =
            steps.clone().filter(|&step| matches!(routine.steps[step], Step::Return(_))).collect();
        let mut next = vec![None; steps.len()];
        for mut pending in [returns, steps.filter(diverges).collect()] {
            for &exit in &pending {
                next[exit] = Some(exit);
            }
            while let Some(step) = pending.pop_front() {
                for &source in &sources[step] {
                    if next[source].is_none() {
                        next[source] = Some(step);
                        pending.push_back(source);
                    }
                }
            }
        }
        Self(next)
    }

    fn has_way_from(&self, start: usize) -> bool {
        self.0[start].is_some()
    }

    fn way_from(&self, start: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(start), |&step| self.0[step].filter(|&next| next != step))
    }
}
