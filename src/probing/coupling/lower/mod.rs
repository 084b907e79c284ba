//! From one function's unoptimized IR to its definitions, uses and calls, in the source's terms.

mod calls;
mod variables;

use rustc_hash::{FxHashMap, FxHashSet};

use self::variables::{RESULT, StoredPointer, Target, Variables};
use super::Attribution;
use super::foreign::Foreign;
use super::graph::ControlFlow;
use super::link::{Linker, MeasuredFunction};
use super::program::{
    Access, AccessId, Binding, Block, FlowEvent, Interner, Move, Place, Program, Root, Routine,
};
use crate::probing::ir::{Instruction, Local, MetadataId, Op, Type, Value};

/// What the routines of a program share while they are lowered.
pub struct Lowering<'a, 'm> {
    pub linker: &'a Linker<'m>,
    pub attribution: &'a Attribution<'a>,
    pub program: Program,
    foreign: FxHashMap<&'m str, Foreign>,
    /// Decisions are numbered by file, line, column and way, so that the instances of a generic
    /// function share them.
    decisions: Interner<(Option<String>, u32, u32, usize)>,
}

/// What is known of an SSA value.
#[derive(Clone, Copy, Default)]
struct ValueInfo {
    /// The variable that it is, so that to use it is to use that.
    variable: Option<Place>,
    /// The variable that it was loaded from, which counted as the use.
    loaded: Option<Place>,
    points: Option<Target>,
    /// Where it was worked out.
    line: u32,
}

struct Lowerer<'l, 'a, 'm> {
    shared: &'l mut Lowering<'a, 'm>,
    routine: &'a MeasuredFunction<'m>,
    component: Option<String>,
    variables: Variables,
    known: Vec<ValueInfo>,
    events: Vec<FlowEvent>,
    line: u32,
}

impl<'a, 'm> Lowering<'a, 'm> {
    pub fn new(linker: &'a Linker<'m>, attribution: &'a Attribution<'a>) -> Self {
        Self {
            linker,
            attribution,
            program: Program::default(),
            foreign: FxHashMap::default(),
            decisions: Interner::default(),
        }
    }

    pub fn add(&mut self, routine: &'a MeasuredFunction<'m>) {
        let function = &routine.function;
        let graph = ControlFlow::new(function);
        let component = routine.component(self.attribution);
        let (variables, at_entry) = Variables::new(routine);
        let mut lowerer = Lowerer {
            shared: self,
            routine,
            component,
            variables,
            known: Vec::new(),
            events: Vec::new(),
            line: 0,
        };
        let mut blocks = vec![Block::default(); function.blocks.len()];
        // The first pass finds out which pointer variables always lead to the same place.
        for _ in 0..2 {
            lowerer.known.clone_from(&at_entry);
            for &block in &graph.order {
                for instruction in &function.blocks[block].instructions {
                    lowerer.instruction(instruction);
                }
                blocks[block].events = std::mem::take(&mut lowerer.events);
            }
        }
        drop_uncoupled(&mut blocks);
        let place = |block: usize| {
            let last = function.blocks[block].instructions.last()?;
            routine.module.location(last.location?)
        };
        let decisions = std::cell::RefCell::new(&mut self.decisions);
        let number = |block, way| {
            let (line, column) = place(block).map_or((0, 0), |place| (place.line, place.column));
            decisions.borrow_mut().add((routine.path.clone(), line, column, way))
        };
        let decision = |block, way| {
            let is_written = place(block)?.inlined_at.is_none() && !tests_flag(routine, block);
            is_written.then(|| number(block, way))
        };
        graph.connect(&mut blocks, decision, |header| number(header, usize::MAX));
        let parameters = function.parameters.len() as u32;
        self.program.routines.push(Routine { blocks, order: graph.order, parameters });
    }
}

/// Whether a block branches on a flag of the compiler's own, which repeats an earlier decision.
fn tests_flag(routine: &MeasuredFunction<'_>, block: usize) -> bool {
    let function = &routine.function;
    let [.., load, _, _] = function.blocks[block].instructions.as_slice() else { return false };
    let Op::Load { ty: Type::Int(8), pointer } = &load.op else { return false };
    let is_branch = matches!(
        function.blocks[block].instructions.last().map(|last| &last.op),
        Some(Op::Branch { .. })
    );
    is_branch
        && matches!(pointer.value, Value::Local(flag) if function.locals[flag.index()].starts_with('_'))
}

/// Removes the events of the locals that never meet another routine.
fn drop_uncoupled(blocks: &mut [Block]) {
    let mut coupled = FxHashSet::default();
    let mut moves = Vec::new();
    for event in blocks.iter().flat_map(|block| &block.events) {
        match event {
            FlowEvent::Call(call) => {
                let result = call.result.iter().map(|(binding, _)| binding);
                let bindings = call.arguments.iter().chain(result);
                coupled.extend(bindings.map(|binding| binding.place.root));
            }
            FlowEvent::Move(step) => moves.push([step.from.root, step.to.place.root]),
            _ => {}
        }
    }
    let matters = |coupled: &FxHashSet<Root>, root| {
        !matches!(root, Root::Local(_)) || coupled.contains(&root)
    };
    while let Some(index) =
        moves.iter().position(|ends| ends.iter().any(|&root| matters(&coupled, root)))
    {
        coupled.extend(moves.swap_remove(index));
    }
    for block in blocks {
        block.events.retain(|event| match event {
            FlowEvent::Define(place, _) | FlowEvent::Use(place, _) | FlowEvent::Lend(place, _) => {
                matters(&coupled, place.root)
            }
            FlowEvent::Move(step) => matters(&coupled, step.from.root),
            FlowEvent::Call(_) => true,
        });
    }
}

impl Lowerer<'_, '_, '_> {
    fn instruction(&mut self, instruction: &Instruction<'_>) {
        // What has no location moves arguments and results between registers and memory.
        let line = instruction.location.and_then(|location| self.own_line(location));
        self.line = line.unwrap_or(self.line);
        let mut result = ValueInfo { line: self.line, ..ValueInfo::default() };
        match &instruction.op {
            Op::Alloca { .. } => return,
            _ if instruction.location.is_none() && self.variables.is_prologue(instruction) => {
                return;
            }
            Op::Load { ty, pointer } => result = self.load(ty, &pointer.value),
            Op::Store { value, pointer } => self.store(&value.value, &value.ty, &pointer.value),
            Op::Address(address) => {
                for (index, _) in &address.scaled {
                    self.consume(&index.value);
                }
                let offset =
                    u32::try_from(address.offset).ok().filter(|_| address.scaled.is_empty());
                result.points =
                    self.know(&address.base.value).points.map(|base| base.moved(offset));
            }
            Op::ExtractValue { aggregate: whole, .. } | Op::Freeze(whole) => {
                result = self.know(&whole.value)
            }
            Op::Cast(_, from, to) if from.ty == Type::Int(1) || *to == Type::Int(1) => {
                result = self.know(&from.value)
            }
            Op::Cast(_, from, _) if from.ty == Type::Pointer => {}
            Op::InsertValue { aggregate, member, .. } => {
                result = self.combine(&aggregate.value, &member.value)
            }
            Op::Update { pointer, value, .. } | Op::CompareExchange { pointer, new: value, .. } => {
                self.consume(&value.value);
                self.load(&value.ty, &pointer.value);
                self.store(&Value::Zero, &value.ty, &pointer.value);
            }
            Op::Binary(_, a, b) | Op::Compare(_, a, b) => {
                self.consume(&a.value);
                self.consume(&b.value);
            }
            Op::Select { condition, then, otherwise } => {
                for operand in [condition, then, otherwise] {
                    self.consume(&operand.value);
                }
            }
            Op::Negate(only)
            | Op::Cast(_, only, _)
            | Op::Branch { condition: only, .. }
            | Op::Switch { value: only, .. } => {
                self.consume(&only.value);
            }
            Op::Call(call) => result = self.call(call, instruction.result),
            Op::Return(Some(value)) => {
                let known = self.know(&value.value);
                // The `ret` itself is at the closing brace.
                if known.line > 0 {
                    self.line = known.line;
                }
                let to = Binding { place: Place::whole(Root::Result), is_exact: false };
                self.assign(known, to, RESULT);
            }
            _ => {}
        }
        if let Some(local) = instruction.result {
            self.known[local.index()] = result;
        }
    }

    /// The line in this routine's own file, outside of whatever was inlined.
    fn own_line(&self, location: MetadataId) -> Option<u32> {
        let module = self.routine.module;
        let chain = std::iter::successors(module.location(location), |inner| {
            module.location(inner.inlined_at?)
        });
        let outermost = chain.last()?;
        let is_own = module.file(outermost.subprogram).is_some_and(|file| file == outermost.file);
        (is_own && outermost.line > 0).then_some(outermost.line)
    }

    fn know(&mut self, value: &Value) -> ValueInfo {
        match *value {
            Value::Local(local) => self.known[local.index()],
            Value::Symbol(id, offset) => {
                let points = self.variables.of_static(self.shared, self.routine.module, id);
                ValueInfo {
                    points: points.map(|target| target.moved(u32::try_from(offset).ok())),
                    ..ValueInfo::default()
                }
            }
            _ => ValueInfo::default(),
        }
    }

    fn access(&mut self, name: String) -> AccessId {
        let path = self.routine.path.clone().unwrap_or_default();
        self.shared.program.accesses.add(Access {
            path,
            line: self.line,
            name,
            component: self.component.clone(),
        })
    }

    fn emit(&mut self, event: fn(Place, AccessId) -> FlowEvent, place: Place) {
        let access = self.access(self.variables.name(place));
        self.events.push(event(place, access));
    }

    /// A value goes into a computation. A reference that escapes counts as a use of its target.
    fn consume(&mut self, value: &Value) {
        // rustc's own checks compare the address of a static before each access.
        if let Value::Local(local) = value {
            self.consume_known(self.known[local.index()]);
        }
    }

    fn consume_known(&mut self, known: ValueInfo) {
        let target = known.points.filter(|target| !target.is_guard);
        let target = target.map(|target| self.variables.place(target, 1));
        // A result without a name has no fields to tell apart.
        let is_nameless = |place: Place| {
            self.variables.is_temporary(place.root)
                && self.variables.results.contains_key(&place.root)
        };
        let variable = known
            .variable
            .map(|place| if is_nameless(place) { Place::whole(place.root) } else { place });
        for place in variable.into_iter().chain(target) {
            self.emit(FlowEvent::Use, place);
        }
    }

    /// Two halves of one variable are still that variable.
    fn combine(&mut self, aggregate: &Value, member: &Value) -> ValueInfo {
        let first = self.know(aggregate);
        let second = self.know(member);
        let root = |known: ValueInfo| known.variable.or(known.loaded).map(|place| place.root);
        if *aggregate == Value::Undefined {
            return second;
        }
        if root(first).is_some() && root(first) == root(second) {
            let whole = |place: Place| Place::whole(place.root);
            return ValueInfo {
                variable: first.variable.map(whole),
                loaded: first.loaded.map(whole),
                ..first
            };
        }
        self.line =
            [second.line, first.line].into_iter().find(|&line| line > 0).unwrap_or(self.line);
        for part in [first, second] {
            self.consume_known(ValueInfo { points: None, ..part });
        }
        ValueInfo { points: first.points, line: self.line, ..ValueInfo::default() }
    }

    fn load(&mut self, ty: &Type, pointer: &Value) -> ValueInfo {
        let mut result = ValueInfo { line: self.line, ..ValueInfo::default() };
        let Some(target) = self.know(pointer).points else { return result };
        if *ty == Type::Pointer {
            result.points = self.variables.pointer_at(target);
        }
        let place = self.variables.place(target, ty.stored_size() as u32);
        if self.variables.is_temporary(place.root) {
            result.variable = Some(place);
        } else {
            self.emit(FlowEvent::Use, place);
            result.loaded = Some(place);
        }
        result
    }

    fn store(&mut self, value: &Value, ty: &Type, pointer: &Value) {
        let known = self.know(value);
        let Some(target) = self.know(pointer).points else { return self.consume(value) };
        if *ty == Type::Pointer {
            self.variables.store_pointer(
                target,
                known.points.map_or(StoredPointer::Various, StoredPointer::Always),
            );
        }
        if self.variables.is_spill(target.root) {
            return self.spill(value, known, target);
        }
        self.consume_known(ValueInfo { variable: None, ..known });
        let place = self.variables.place(target, ty.stored_size() as u32);
        let name = self.variables.name(place);
        self.assign(known, Binding { place, is_exact: false }, &name);
    }

    /// An immutable variable is an SSA value, which is stored once for debuggers.
    fn spill(&mut self, value: &Value, known: ValueInfo, target: Target) {
        let is_alias = known.variable.is_some_and(|place| !self.variables.is_temporary(place.root));
        if self.variables.is_temporary(target.root) || is_alias || known.points.is_some() {
            return;
        }
        let place = Place::whole(target.root);
        let name = self.variables.name(place);
        self.assign(known, Binding { place, is_exact: false }, &name);
        if let Value::Local(local) = *value {
            self.rename(local, place);
        }
    }

    fn rename(&mut self, local: Local, place: Place) {
        self.known[local.index()] =
            ValueInfo { variable: Some(place), line: self.line, ..ValueInfo::default() };
        // A `bool` is widened before it is stored.
        if let Some(Op::Cast(_, narrow, _)) = self.variables.producer(self.routine, local)
            && let (Value::Local(inner), Type::Int(1)) = (&narrow.value, &narrow.ty)
        {
            self.rename(*inner, place);
        }
    }

    /// Temporaries are seen through: a variable keeps its definitions on its way into an argument or
    /// a result, and a returned value is not used by being put into a variable.
    fn assign(&mut self, known: ValueInfo, to: Binding, name: &str) {
        let definition = self.access(name.to_owned());
        let from = known.variable.or(known.loaded);
        let is_part_of_result = |from: Place| {
            self.variables.is_result(to.place.root)
                && self.variables.is_temporary(from.root)
                && !self.variables.is_result(from.root)
        };
        let keeps_definitions =
            self.variables.is_temporary(to.place.root) && !from.is_some_and(is_part_of_result);
        let keeps_returned = matches!(to.place.root, Root::Local(_))
            && !self.variables.is_argument(to.place.root)
            && from.is_some_and(|from| self.variables.is_temporary(from.root));
        if let Some(place) = known.variable
            && !keeps_returned
        {
            self.emit(FlowEvent::Use, place);
        }
        let is_local = |place: Place| matches!(place.root, Root::Local(_) | Root::Value(_));
        let event = match from {
            Some(from) if is_local(from) && (keeps_definitions || keeps_returned) => {
                FlowEvent::Move(Move { from, to, definition, keeps_definitions, keeps_returned })
            }
            _ => FlowEvent::Define(to.place, definition),
        };
        self.events.push(event);
    }
}
