//! The evidence: following one run's blocks, to see which definitions reached which uses.

use super::flow::{Flow, FlowState, RoutineSummary};
use super::paths::{PathTable, Paths};
use super::program::{AccessId, Call, Dispatch, FlowEvent, Place, Program, Root, RoutineId};

/// Deeper recursion would overflow our own stack.
const DEEPEST: usize = 1000;

/// What a run did.
#[derive(Default)]
pub struct ReplayedRun {
    pub reached: Vec<(AccessId, AccessId, Paths)>,
    pub calls: Vec<AccessId>,
    /// Statics that it read before it wrote them, and that it wrote.
    pub read: Vec<Place>,
    pub written: Vec<Place>,
    /// Whether the trace could be followed to its end.
    pub is_whole: bool,
}

struct Replay<'a> {
    program: &'a Program,
    table: &'a mut PathTable,
    trace: &'a [(RoutineId, u32)],
    seen: ReplayedRun,
    /// How much of `seen.reached` a later block has shown to be complete.
    confirmed: usize,
}

/// `trace` holds each block's routine and its position there.
pub fn replay(program: &Program, table: &mut PathTable, trace: &[(RoutineId, u32)]) -> ReplayedRun {
    let mut replay = Replay { program, table, trace, seen: ReplayedRun::default(), confirmed: 0 };
    let followed = replay.strays(&mut FlowState::default(), 0, |_| false);
    replay.seen.is_whole = followed.is_some() && replay.trace.is_empty();
    if !replay.seen.is_whole {
        replay.seen.reached.truncate(replay.confirmed);
    }
    replay.seen
}

impl Replay<'_> {
    /// The routine that the trace enters next.
    fn entering(&self) -> Option<RoutineId> {
        let &(routine, block) = self.trace.first()?;
        (block == 0).then_some(routine)
    }

    fn advance(&mut self) {
        self.trace = &self.trace[1..];
        self.confirmed = self.seen.reached.len();
    }

    /// Follows one call. `None` if the trace leaves the paths that return, as in a caught panic.
    fn routine(&mut self, id: RoutineId, depth: usize) -> Option<RoutineSummary> {
        let program = self.program;
        let routine = program
            .routines
            .get(id as usize)
            .filter(|routine| depth < DEEPEST && !routine.order.is_empty())?;
        let mut state = FlowState::at_entry(routine, program.statics.items.len());
        let mut block = &routine.blocks[0];
        let mut summary = RoutineSummary::default();
        loop {
            self.advance();
            for event in &block.events {
                match event {
                    FlowEvent::Call(call) => self.call(&mut state, &mut summary, call, depth)?,
                    _ => self.flow(&mut summary).apply(&mut state, event),
                }
            }
            if block.edges.is_empty() {
                summary.finish(state, self.table);
                return Some(summary);
            }
            self.strays(&mut state, depth + 1, |_| false)?;
            let &(next_routine, next) = self.trace.first()?;
            let edge =
                block.edges.iter().find(|edge| next_routine == id && edge.to == next as usize)?;
            state.follow(edge, self.table);
            block = &routine.blocks[edge.to];
        }
    }

    fn flow<'s>(&'s mut self, summary: &'s mut RoutineSummary) -> Flow<'s> {
        Flow { table: self.table, reached: &mut self.seen.reached, summary }
    }

    fn call(
        &mut self,
        state: &mut FlowState,
        summary: &mut RoutineSummary,
        call: &Call,
        depth: usize,
    ) -> Option<()> {
        let target = |id| call.targets.iter().find(|&&(routine, _)| routine == id);
        if call.dispatch == Dispatch::Direct {
            self.strays(state, depth + 1, |id| target(id).is_some())?;
        }
        while let Some(&(id, access)) = self.entering().and_then(target) {
            self.seen.calls.push(access);
            let callee = self.routine(id, depth + 1)?;
            self.flow(summary).call(state, call, &callee);
            if call.dispatch != Dispatch::Callback {
                return Some(());
            }
        }
        state.call_unseen(call);
        (call.dispatch != Dispatch::Direct).then_some(())
    }

    /// Follows the calls that no call in the program accounts for, until one is `expected`: the
    /// operation itself, and functions that other code reaches by pointer.
    fn strays(
        &mut self,
        state: &mut FlowState,
        depth: usize,
        expected: impl Fn(RoutineId) -> bool,
    ) -> Option<()> {
        while let Some(id) = self.entering().filter(|&id| !expected(id)) {
            let stray = self.routine(id, depth)?;
            let is_static = |place: &Place| matches!(place.root, Root::Static(_));
            self.seen.read.extend(stray.read().filter(is_static));
            for place in stray.written().filter(is_static) {
                state.forget(place);
                self.seen.written.push(place);
            }
        }
        Some(())
    }
}
