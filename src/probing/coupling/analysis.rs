//! The static side: every definition and use that some path joins.

use std::collections::{BTreeMap, BTreeSet};

use super::flow::{Flow, FlowState, RoutineSummary};
use super::paths::{PathTable, Paths};
use super::program::{AccessId, Call, Dispatch, FlowEvent, Program, Routine};

/// Summaries only grow, and settle in a few rounds unless recursion walks a pointer ever further.
const MOST_ROUNDS: usize = 200;

pub type Reached = BTreeMap<(AccessId, AccessId), Paths>;

/// Returns `None` if the analysis does not settle.
pub fn reaching(program: &Program, table: &mut PathTable) -> Option<Reached> {
    let count = program.routines.len();
    let mut callers = vec![BTreeSet::new(); count];
    for (caller, routine) in program.routines.iter().enumerate() {
        for &(target, _) in routine.calls().flat_map(|call| &call.targets) {
            callers[target as usize].insert(caller);
        }
    }
    let mut summaries = vec![RoutineSummary::default(); count];
    let mut rounds = vec![0; count];
    let mut pairs = Reached::new();
    // Routines are numbered after those that they refer to, so each sweep goes upwards.
    let mut pending: BTreeSet<usize> = (0..count).collect();
    let mut sweep_from = 0;
    while let Some(&next) = pending.range(sweep_from..).next().or(pending.first()) {
        pending.remove(&next);
        sweep_from = next + 1;
        rounds[next] += 1;
        if rounds[next] > MOST_ROUNDS {
            return None;
        }
        let mut reached = Vec::new();
        let mut summary = summaries[next].clone();
        let flow = Flow { table, reached: &mut reached, summary: &mut summary };
        summarize(&program.routines[next], program.statics.items.len(), &summaries, flow);
        for (definition, usage, paths) in reached {
            let known = pairs.entry((definition, usage)).or_insert(paths);
            *known = table.or(*known, paths);
        }
        if summary != summaries[next] {
            summaries[next] = summary;
            pending.extend(&callers[next]);
        }
    }
    Some(pairs)
}

impl Routine {
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.blocks.iter().flat_map(|block| &block.events).filter_map(|event| match event {
            FlowEvent::Call(call) => Some(call),
            _ => None,
        })
    }
}

fn summarize(routine: &Routine, statics: usize, summaries: &[RoutineSummary], mut flow: Flow<'_>) {
    let mut rank = vec![0; routine.blocks.len()];
    for (position, &block) in routine.order.iter().enumerate() {
        rank[block] = position;
    }
    let mut entering: Vec<Option<FlowState>> = vec![None; routine.order.len()];
    let Some(entry) = entering.first_mut() else { return };
    *entry = Some(FlowState::at_entry(routine, statics));
    let mut pending = BTreeSet::from([0]);
    let mut exits = Vec::new();
    'blocks: while let Some(position) = pending.pop_first() {
        let block = &routine.blocks[routine.order[position]];
        let mut state = entering[position].clone().unwrap_or_default();
        for event in &block.events {
            flow.apply(&mut state, event);
            if let FlowEvent::Call(call) = event {
                let Some(after) = any_target(&state, call, summaries, &mut flow) else {
                    continue 'blocks;
                };
                state = after;
            }
        }
        for edge in &block.edges {
            let mut arriving = state.clone();
            arriving.follow(edge, flow.table);
            let before = entering[rank[edge.to]].clone();
            let known = entering[rank[edge.to]].get_or_insert_default();
            known.join(&arriving, flow.table);
            if before.as_ref() != Some(known) {
                pending.insert(rank[edge.to]);
            }
        }
        if block.edges.is_empty() {
            exits.push(state);
        }
    }
    if exits.is_empty() {
        *flow.summary = RoutineSummary::default();
    }
    for state in exits {
        flow.summary.finish(state, flow.table);
    }
}

/// The state after a call, whichever target it enters. `None` if none is known to return yet.
fn any_target(
    state: &FlowState,
    call: &Call,
    summaries: &[RoutineSummary],
    flow: &mut Flow<'_>,
) -> Option<FlowState> {
    let targets = || {
        call.targets
            .iter()
            .map(|&(routine, _)| &summaries[routine as usize])
            .filter(|summary| summary.returns)
    };
    let mut enter = |before: &FlowState, mut after: Option<FlowState>| {
        for callee in targets() {
            let mut state = before.clone();
            flow.call(&mut state, call, callee);
            after.get_or_insert_default().join(&state, flow.table);
        }
        after
    };
    if call.dispatch != Dispatch::Callback {
        return enter(state, None);
    }
    // The targets are entered twice, as one callback can use what another defined.
    let once = enter(state, Some(state.clone()))?;
    enter(&once, Some(once.clone()))
}
