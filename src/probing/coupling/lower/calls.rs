//! Lowering calls: of measured routines, by pointer, of other code, and of LLVM's intrinsics.

use super::variables::{StoredPointer, Target};
use super::{Lowerer, ValueInfo};
use crate::llvm::symbol;
use crate::probing::coupling::foreign;
use crate::probing::coupling::foreign::{Effect, Foreign, Touch};
use crate::probing::coupling::link::{MeasuredFunction, direct};
use crate::probing::coupling::program::{
    AccessId, Binding, Call, Dispatch, END, FlowEvent, Place, Root, RoutineId,
};
use crate::probing::ir;
use crate::probing::ir::{Callee, Local, Op, Operand, SymbolId, Type, Value};
use crate::text;

/// Before a vtable's first method come its destructor, size and alignment.
const FIRST_METHOD: u64 = 24;

impl Lowerer<'_, '_, '_> {
    pub(super) fn call(&mut self, call: &ir::Call<'_>, result: Option<Local>) -> ValueInfo {
        let unknown = ValueInfo { line: self.line, ..ValueInfo::default() };
        let Some(callee) = direct(&call.callee) else {
            let targets = self.by_pointer(call);
            if targets.is_empty() {
                self.consume_arguments(call);
                return unknown;
            }
            return self.enter(call, result, &targets, Dispatch::Dynamic);
        };
        let name = self.routine.module[callee].name;
        match (self.shared.linker.routine(name), call.arguments.as_slice()) {
            (Some(target), _) => return self.enter(call, result, &[target], Dispatch::Direct),
            _ if name.starts_with("__sanitizer") || name.starts_with("llvm.lifetime") => {}
            (_, [to, from, bytes, _]) if name.starts_with("llvm.mem") => self.copy(to, from, bytes),
            _ if name.starts_with("llvm.") => self.consume_arguments(call),
            _ => return ValueInfo { points: self.foreign(callee, call), ..unknown },
        }
        unknown
    }

    fn consume_arguments(&mut self, call: &ir::Call<'_>) {
        for argument in &call.arguments {
            self.consume(&argument.value);
        }
    }

    fn copy(&mut self, to: &Operand, from: &Operand, bytes: &Operand) {
        let bytes =
            if let Value::Bits(bytes) = bytes.value { bytes.min(END.into()) as u32 } else { 1 };
        let from = self.know(&from.value).points;
        let to = self.know(&to.value).points;
        let known = ValueInfo {
            variable: from.map(|from| self.variables.place(from, bytes)),
            ..ValueInfo::default()
        };
        let Some(to) = to.filter(|to| !self.variables.is_spill(to.root)) else {
            return self.consume_known(known);
        };
        if let Some(from) = from {
            self.variables.copy_pointers(from, to, bytes);
        }
        let place = self.variables.place(to, bytes);
        let is_exact =
            known.variable.is_some_and(|from| from.end - from.start == place.end - place.start);
        let name = self.variables.name(place);
        self.assign(known, Binding { place, is_exact }, &name);
    }

    fn by_pointer(&self, call: &ir::Call<'_>) -> Vec<RoutineId> {
        let Callee::Pointer(Value::Local(pointer)) = call.callee else { return Vec::new() };
        let slot = match self.variables.producer(self.routine, pointer) {
            Some(Op::Load { pointer, .. }) => match pointer.value {
                Value::Symbol(table, offset) => {
                    Some((Some(self.routine.module[table].name), offset))
                }
                Value::Local(slot) => match self.variables.producer(self.routine, slot) {
                    Some(Op::Address(address)) => Some((None, address.offset)),
                    _ => None,
                },
                _ => None,
            },
            _ => None,
        };
        let linker = self.shared.linker;
        let parameters: Vec<_> =
            call.arguments.iter().map(|argument| argument.ty.clone()).collect();
        let methods = slot
            .filter(|&(_, offset)| offset >= FIRST_METHOD)
            .map(|slot| linker.by_pointer(Some(slot), &parameters));
        let Some(methods) = methods.filter(|methods| !methods.is_empty()) else {
            return linker.by_pointer(None, &parameters).into_iter().collect();
        };
        // The IR does not say which trait is meant, but the line names the method.
        let line = self
            .routine
            .path
            .as_ref()
            .map(|path| self.shared.attribution.line(path, self.line))
            .unwrap_or_default();
        let is_named = |id: &RoutineId| {
            let path = symbol::path(linker.measured[*id as usize].symbol);
            text::words(&line).any(|word| symbol::last_segment(&path) == word)
        };
        let any_named = methods.iter().any(is_named);
        methods.into_iter().filter(|id| !any_named || is_named(id)).collect()
    }

    fn targets(&mut self, routines: &[RoutineId]) -> Vec<(RoutineId, AccessId)> {
        let measured = &self.shared.linker.measured;
        routines
            .iter()
            .map(|&id| (id, self.access(symbol::path(measured[id as usize].symbol))))
            .collect()
    }

    fn enter(
        &mut self,
        call: &ir::Call<'_>,
        result: Option<Local>,
        routines: &[RoutineId],
        dispatch: Dispatch,
    ) -> ValueInfo {
        let callee = &self.shared.linker.measured[routines[0] as usize];
        let in_place = callee.function.returns_in_place;
        let arguments = call.arguments.iter().enumerate();
        let arguments: Vec<_> =
            arguments.map(|(index, argument)| self.argument(callee, index, argument)).collect();
        let binding = match (result, arguments.first()) {
            (_, Some(&first)) if in_place => {
                let bytes = foreign::result_size(callee.module, &callee.function);
                Some(Binding { place: first.map(0, bytes.unwrap_or(END)), ..first })
            }
            (Some(local), _) => {
                Some(Binding { place: Place::whole(Root::Local(local.0)), is_exact: false })
            }
            _ => None,
        };
        let result = binding.map(|binding| {
            let name = symbol::path(callee.symbol);
            let name = format!("{}(..)", symbol::last_segment(&name));
            if !self.variables.is_result(binding.place.root) {
                self.variables.results.insert(binding.place.root, name);
            }
            self.variables.release(binding.place.root);
            (binding, self.access(self.variables.name(binding.place)))
        });
        let targets = self.targets(routines);
        self.events.push(FlowEvent::Call(Call { targets, dispatch, arguments, result }));
        let variable = binding.filter(|_| !in_place).map(|binding| binding.place);
        ValueInfo { variable, line: self.line, ..ValueInfo::default() }
    }

    /// A reference is bound to its target. Anything else is copied into a root of its own.
    fn argument(
        &mut self,
        callee: &MeasuredFunction<'_>,
        position: usize,
        argument: &Operand,
    ) -> Binding {
        let is_result = callee.function.returns_in_place && position == 0;
        let known = self.know(&argument.value);
        if let Some(target) = known.points.filter(|_| argument.ty == Type::Pointer) {
            let place = self.variables.place(target, 1);
            let binding = if target.is_exact {
                Binding { place: Place { start: target.offset, end: END, ..place }, is_exact: true }
            } else {
                Binding { place, is_exact: false }
            };
            if !is_result && matches!(place.root, Root::Local(_)) {
                self.emit(FlowEvent::Lend, binding.place);
            }
            return binding;
        }
        let root = Root::Local(self.variables.locals + position as u32);
        let binding = Binding { place: Place::whole(root), is_exact: false };
        // The IR numbers a parameter that is `mut` or a pattern, and splits `x` into `x.0` and `x.1`.
        let name = callee.function.locals.get(position).and_then(|name| name.split('.').next());
        let name = match name {
            Some(name) if name.starts_with(char::is_alphabetic) => format!("argument {name}"),
            _ => "an argument".to_owned(),
        };
        self.assign(known, binding, &name);
        binding
    }

    /// Lowers a call of a function that is not measured, and returns where its result leads.
    fn foreign(&mut self, callee: SymbolId, call: &ir::Call<'_>) -> Option<Target> {
        let linker = self.shared.linker;
        let module = self.routine.module;
        let (home, id) = linker.definition(module, callee);
        let known =
            self.shared.foreign.entry(home[id].name).or_insert_with(|| Foreign::new(home, id));
        let Foreign { effect, result_size, has_body } = known.clone();
        let result_arguments = if result_size.is_some() { 1 } else { 0 };
        let (result, arguments) = call.arguments.split_at(result_arguments);
        let result = result.first().and_then(|result| self.know(&result.value).points);
        let first = arguments.first().and_then(|first| self.know(&first.value).points);
        let leads = match &effect {
            Effect::View { inside } => {
                let distance = if *inside { None } else { Some(0) };
                first.map(|first| Target { is_guard: !inside, ..first.moved(distance) })
            }
            Effect::Unwrap => first.and_then(|guard| self.variables.pointer_at(guard)),
            _ => None,
        };
        for (index, argument) in arguments.iter().enumerate() {
            match &effect {
                Effect::Nothing => {}
                // A function that returns nothing has its result or its purpose in its first argument.
                Effect::Touches(touches) if index == 0 && touches.is_empty() && !has_body => {
                    self.touch(
                        argument,
                        Touch { writes: call.returns == Type::Void, ..Touch::READ },
                    );
                }
                Effect::Touches(touches) => {
                    self.touch(argument, touches.get(index).copied().unwrap_or(Touch::READ))
                }
                _ if index == 0 && leads.is_some() => {}
                _ => self.touch(argument, Touch::READ),
            }
        }
        let passed = arguments.iter().filter_map(|argument| match argument.value {
            Value::Symbol(id, _) => linker.routine(module[id].name),
            _ => None,
        });
        let routines: Vec<_> = linker.callbacks(home, id).into_iter().chain(passed).collect();
        if !routines.is_empty() {
            let targets = self.targets(&routines);
            self.events.push(FlowEvent::Call(Call {
                targets,
                dispatch: Dispatch::Callback,
                arguments: Vec::new(),
                result: None,
            }));
        }
        if let Some(result) = result {
            self.variables.release(result.root);
            if let Some(target) = leads {
                self.variables.store_pointer_at(result.root, None, StoredPointer::Always(target));
            }
            self.emit(FlowEvent::Define, self.variables.place(result, result_size.unwrap_or(1)));
        }
        leads
    }

    fn touch(&mut self, argument: &Operand, touch: Touch) {
        let known = self.know(&argument.value);
        self.consume_known(ValueInfo { points: None, ..known });
        let Some(target) = known.points else { return };
        let place = self.variables.place(target, touch.bytes);
        if touch.reads {
            self.emit(FlowEvent::Use, place);
        }
        if touch.writes {
            self.variables.release(place.root);
            self.emit(FlowEvent::Define, place);
        }
    }
}
