//! Small programs whose pairs can be found with pencil and paper. In those that are not written as
//! IR, the number of an access stands for its line.

mod control_flow;
mod from_ir;
mod pairs;
mod runs;

use super::graph::ControlFlow;
use super::paths::PathTable;
use super::program::{
    AccessId, Binding, Block, Call, Dispatch, FlowEvent, Place, Program, Root, Routine, RoutineId,
};
use super::{analysis, replay};
use crate::probing::ir::Module;

const X: Root = Root::Local(0);
const Y: Root = Root::Local(1);
const STATIC: Root = Root::Static(0);
const REFERENT: Root = Root::Pointee(0);

/// The graph of a function with a block for each of these last instructions, from `%b0` on.
fn graph(ends: &[impl AsRef<str>]) -> ControlFlow {
    let blocks = ends.iter().enumerate().map(|(at, end)| format!("b{at}:\n  {}\n", end.as_ref()));
    let text = format!("define void @f(i1 %c, i8 %n) {{\n{}}}\n", blocks.collect::<String>());
    let module = Module::new(&text).unwrap();
    ControlFlow::new(&module.function(module.symbol("f").unwrap()).unwrap())
}

fn going_to(successors: &[usize]) -> String {
    match successors {
        [] => "ret void".to_owned(),
        [only] => format!("br label %b{only}"),
        [then, otherwise] => format!("br i1 %c, label %b{then}, label %b{otherwise}"),
        _ => unimplemented!("a switch"),
    }
}

/// Decision 31 is the second way out of block 3, and 903 marks the loop that starts there.
fn connect(graph: &ControlFlow, blocks: &mut [Block], first: u32) {
    let decision = |block, way| Some(first + (10 * block + way) as u32);
    graph.connect(blocks, decision, |header| first + 900 + header as u32);
}

/// Each block as its events and its successors.
type Body<'a> = &'a [(&'a [FlowEvent], &'a [usize])];

/// Each routine has one parameter, and the program has one static.
fn program(bodies: &[Body<'_>]) -> Program {
    let mut program = Program::default();
    program.statics.add("STATIC".to_owned());
    for (body, first) in bodies.iter().zip((0..).step_by(1000)) {
        let graph = graph(&body.iter().map(|block| going_to(block.1)).collect::<Vec<_>>());
        let mut blocks: Vec<_> = body
            .iter()
            .map(|(events, _)| Block { events: events.to_vec(), edges: Vec::new() })
            .collect();
        connect(&graph, &mut blocks, first);
        program.routines.push(Routine { blocks, order: graph.order, parameters: 1 });
    }
    program
}

fn bytes(root: Root, start: u32, end: u32) -> Place {
    Place { root, start, end }
}

fn define(root: Root, line: AccessId) -> FlowEvent {
    FlowEvent::Define(Place::whole(root), line)
}

fn read(root: Root, line: AccessId) -> FlowEvent {
    FlowEvent::Use(Place::whole(root), line)
}

fn exactly(place: Place) -> Binding {
    Binding { place, is_exact: true }
}

/// The call of routine 2 is access 102.
fn call_of(dispatch: Dispatch, targets: &[RoutineId]) -> Call {
    let targets = targets.iter().map(|&id| (id, 100 + id)).collect();
    Call { targets, dispatch, arguments: Vec::new(), result: None }
}

fn call(target: RoutineId) -> FlowEvent {
    FlowEvent::Call(call_of(Dispatch::Direct, &[target]))
}

fn call_with(target: RoutineId, argument: Place) -> FlowEvent {
    FlowEvent::Call(Call {
        arguments: vec![exactly(argument)],
        ..call_of(Dispatch::Direct, &[target])
    })
}

/// Each definition and use that the analysis joins, with the number of paths between them.
fn paths(program: &Program) -> Vec<(AccessId, AccessId, usize)> {
    let mut table = PathTable::new();
    let reached = analysis::reaching(program, &mut table).unwrap();
    reached.into_iter().map(|((from, to), paths)| (from, to, table.members(paths).len())).collect()
}

fn pairs(program: &Program) -> Vec<(AccessId, AccessId)> {
    paths(program).into_iter().map(|(from, to, _)| (from, to)).collect()
}

fn run(program: &Program, trace: &[(RoutineId, u32)]) -> replay::ReplayedRun {
    replay::replay(program, &mut PathTable::new(), trace)
}

fn covered(seen: &replay::ReplayedRun) -> Vec<(AccessId, AccessId)> {
    let pairs: std::collections::BTreeSet<_> =
        seen.reached.iter().map(|&(from, to, _)| (from, to)).collect();
    pairs.into_iter().collect()
}
