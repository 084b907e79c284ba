//! A routine's variables, and where its pointers lead.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Lowering, ValueInfo};
use crate::llvm::symbol;
use crate::probing::coupling::link::MeasuredFunction;
use crate::probing::coupling::program::{END, Place, Root};
use crate::probing::coupling::variable_layout;
use crate::probing::coupling::variable_layout::VariableLayout;
use crate::probing::ir::{Instruction, Local, Module, Op, SymbolId, SymbolKind, Type, Value};

/// What a routine's own result is called.
pub const RESULT: &str = "the result";

/// Where a pointer leads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Target {
    pub root: Root,
    pub offset: u32,
    /// This is false inside an array or a collection, where `offset` stays at its start.
    pub is_exact: bool,
    /// Whether it comes from a lock, so that passing it round is no use of the contents.
    pub is_guard: bool,
}

impl Target {
    pub fn at(root: Root) -> Self {
        Self { root, offset: 0, is_exact: true, is_guard: false }
    }

    /// The target `distance` bytes further on. `None` is a distance that only a run can tell.
    pub fn moved(self, distance: Option<u32>) -> Self {
        match distance.and_then(|distance| self.offset.checked_add(distance)) {
            Some(offset) if self.is_exact && offset < END => Self { offset, ..self },
            _ => Self { is_exact: false, ..self },
        }
    }
}

/// What a pointer in a local's memory leads to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StoredPointer {
    Always(Target),
    Various,
}

#[derive(Default)]
pub struct Variables {
    /// The roots that have a name in the source.
    named: FxHashMap<Root, VariableLayout>,
    /// What to call a temporary that holds a call's result.
    pub results: FxHashMap<Root, String>,
    spills: FxHashSet<Root>,
    /// The pointers in locals, by offset. A lock's guard has no offset, as it can be anywhere in
    /// its local.
    pointers: FxHashMap<(Root, Option<u32>), StoredPointer>,
    /// The locals that arguments pass through on their way into variables.
    prologue: FxHashSet<Local>,
    /// Roots from this number on stand for the arguments of calls.
    pub locals: u32,
}

impl Variables {
    /// Returns the variables, and what is known of each SSA value at the entry.
    pub(super) fn new(routine: &MeasuredFunction<'_>) -> (Self, Vec<ValueInfo>) {
        let function = &routine.function;
        let mut variables = Self { locals: function.locals.len() as u32, ..Self::default() };
        let mut known = vec![ValueInfo::default(); function.locals.len()];
        for (index, ty) in function.parameters.iter().enumerate() {
            let parameter = &mut known[index];
            if index == 0 && function.returns_in_place {
                parameter.points = Some(Target::at(Root::Result));
            } else if *ty == Type::Pointer {
                parameter.points = Some(Target::at(Root::Pointee(index as u32)));
            } else {
                parameter.variable = Some(Place::whole(Root::Value(index as u32)));
            }
        }
        let entry = function.blocks.first().map_or(&[][..], |block| &block.instructions);
        for instruction in entry {
            if let (Op::Alloca { .. }, Some(local)) = (&instruction.op, instruction.result) {
                let root = Root::Local(local.0);
                known[local.index()].points = Some(Target::at(root));
                let name = function.locals[local.index()];
                if name == "_0" {
                    variables.results.insert(root, RESULT.to_owned());
                }
                if name.contains(".dbg.spill") {
                    variables.spills.insert(root);
                }
            }
        }
        let filled = variables.trace_arguments(routine, entry);
        for record in &function.records {
            let is_inlined = routine.module.node(record.location).field("inlinedAt").is_some();
            if let Value::Local(address) = &record.address.value
                && !is_inlined
            {
                let arguments = filled.get(address).map_or(&[][..], Vec::as_slice);
                variables.declare(routine, record.variable, *address, arguments, &mut known);
            }
        }
        (variables, known)
    }

    /// For each local that the prologue fills, the parameters that go into it.
    fn trace_arguments(
        &mut self,
        routine: &MeasuredFunction<'_>,
        entry: &[Instruction<'_>],
    ) -> FxHashMap<Local, Vec<usize>> {
        let parameters = 0..routine.function.parameters.len();
        let mut filled: FxHashMap<_, _> =
            parameters.map(|index| (Local(index as u32), vec![index])).collect();
        let mut bases = FxHashMap::default();
        for instruction in entry.iter().filter(|instruction| instruction.location.is_none()) {
            let (from, to) = match (&instruction.op, instruction.result) {
                (Op::Address(address), Some(result)) => {
                    bases.extend(local(&address.base.value).map(|base| (result, base)));
                    continue;
                }
                (Op::Cast(_, from, _), result) => (local(&from.value), result),
                (Op::Store { value, pointer }, _) => (local(&value.value), local(&pointer.value)),
                (Op::Call(copy), _) if copy.arguments.len() == 4 => {
                    (local(&copy.arguments[1].value), local(&copy.arguments[0].value))
                }
                _ => continue,
            };
            if let (Some(arguments), Some(to)) =
                (from.and_then(|from| filled.get(&from).cloned()), to)
            {
                filled.entry(*bases.get(&to).unwrap_or(&to)).or_default().extend(arguments);
                self.prologue.insert(to);
            }
        }
        filled
    }

    /// Names the variable at `address`, which holds these IR parameters, if any.
    fn declare(
        &mut self,
        routine: &MeasuredFunction<'_>,
        variable: crate::probing::ir::MetadataId,
        address: Local,
        arguments: &[usize],
        known: &mut [ValueInfo],
    ) {
        let module = routine.module;
        let function = &routine.function;
        let variable = module.node(variable);
        let (Some(name), Some(ty)) = (variable.string("name"), variable.link("type")) else {
            return;
        };
        let is_spill = self.is_spill(Root::Local(address.0));
        let (root, ty) = match (arguments, known[address.index()].points) {
            (_, None) => return,
            (_, Some(target))
                if arguments.is_empty() || address.index() < function.parameters.len() =>
            {
                (target.root, Some(ty))
            }
            (&[first, ref rest @ ..], _)
                if is_spill && function.parameters[first] == Type::Pointer =>
            {
                let root = Root::Pointee(first as u32);
                let is_object =
                    module.node(ty).string("name").is_some_and(|name| name.contains("dyn "));
                // A slice is one part, and its length is of that part.
                for &length in rest {
                    known[length] = ValueInfo {
                        variable: (!is_object).then_some(Place { root, start: 0, end: 1 }),
                        ..ValueInfo::default()
                    };
                    known[first].points = Some(Target { is_exact: is_object, ..Target::at(root) });
                }
                (root, variable_layout::pointee(module.node(ty)))
            }
            _ => {
                let root = Root::Value(arguments[0] as u32);
                known[address.index()].points =
                    Some(Target { is_exact: false, ..Target::at(root) });
                for &part in arguments {
                    known[part] =
                        ValueInfo { variable: Some(Place::whole(root)), ..ValueInfo::default() };
                }
                (root, None)
            }
        };
        self.named.entry(root).or_insert_with(|| VariableLayout::new(module, name, ty));
    }

    pub fn is_prologue(&self, instruction: &Instruction<'_>) -> bool {
        let to = match &instruction.op {
            Op::Store { pointer, .. } => local(&pointer.value),
            Op::Call(copy) => copy.arguments.first().and_then(|to| local(&to.value)),
            _ => instruction.result,
        };
        to.is_some_and(|to| self.prologue.contains(&to))
    }

    /// The start of a symbol, if it is a static of the measured packages that can change.
    pub fn of_static<'m>(
        &mut self,
        shared: &mut Lowering<'_, 'm>,
        module: &'m Module<'m>,
        id: SymbolId,
    ) -> Option<Target> {
        let (module, id) = shared.linker.definition(module, id);
        if module[id].kind != SymbolKind::Variable || module[id].name.starts_with("__sancov") {
            return None;
        }
        let variable = module.variable(id).ok().filter(|variable| !variable.constant)?;
        let declaration = module.node(variable.debug?).link("var")?;
        shared.attribution.shown(module.file(declaration)?.as_ref())?;
        let root = Root::Static(shared.program.statics.add(symbol::path(module[id].name)));
        let declaration = module.node(declaration);
        let name = declaration.string("name")?;
        self.named
            .entry(root)
            .or_insert_with(|| VariableLayout::new(module, name, declaration.link("type")));
        Some(Target::at(root))
    }

    /// The whole parts that `bytes` at the target touch.
    pub fn place(&self, target: Target, bytes: u32) -> Place {
        let root = target.root;
        let start = target.offset;
        let end = start.saturating_add(if target.is_exact { bytes.max(1) } else { 1 }).min(END);
        match (root, self.named.get(&root)) {
            (Root::Value(_), _) => Place::whole(root),
            (_, None) => Place { root, start, end },
            (_, Some(layout)) => {
                let (start, end, _) = layout.widen(start, end);
                Place { root, start, end }
            }
        }
    }

    pub fn name(&self, place: Place) -> String {
        match (self.named.get(&place.root), place.root) {
            (Some(layout), _) => {
                let (_, _, name) = layout.widen(place.start, place.end);
                name
            }
            (None, Root::Result) => RESULT.to_owned(),
            (None, Root::Value(_) | Root::Pointee(_)) => "a parameter".to_owned(),
            (None, root) => {
                self.results.get(&root).cloned().unwrap_or_else(|| "an expression".to_owned())
            }
        }
    }

    pub fn is_temporary(&self, root: Root) -> bool {
        matches!(root, Root::Local(_) | Root::Result) && !self.named.contains_key(&root)
    }

    pub fn is_result(&self, root: Root) -> bool {
        root == Root::Result || self.results.get(&root).is_some_and(|name| name == RESULT)
    }

    pub fn is_argument(&self, root: Root) -> bool {
        matches!(root, Root::Local(number) if number >= self.locals)
    }

    pub fn is_spill(&self, root: Root) -> bool {
        self.spills.contains(&root)
    }

    pub fn producer<'f, 't>(
        &self,
        routine: &'f MeasuredFunction<'t>,
        local: Local,
    ) -> Option<&'f Op<'t>> {
        let mut instructions = routine.function.blocks.iter().flat_map(|block| &block.instructions);
        instructions.find(|instruction| instruction.result == Some(local)).map(|found| &found.op)
    }

    /// Where the pointer that is stored at `slot` leads.
    pub fn pointer_at(&self, slot: Target) -> Option<Target> {
        let exact = self.pointers.get(&(slot.root, Some(slot.offset))).filter(|_| slot.is_exact);
        match exact.or(self.pointers.get(&(slot.root, None)))? {
            StoredPointer::Always(target) => Some(*target),
            StoredPointer::Various => None,
        }
    }

    pub fn store_pointer(&mut self, slot: Target, pointer: StoredPointer) {
        let pointer = if slot.is_exact { pointer } else { StoredPointer::Various };
        self.store_pointer_at(slot.root, Some(slot.offset), pointer);
    }

    pub fn store_pointer_at(&mut self, root: Root, offset: Option<u32>, pointer: StoredPointer) {
        if matches!(root, Root::Local(_)) {
            let known = self.pointers.entry((root, offset)).or_insert(pointer);
            if *known != pointer {
                *known = StoredPointer::Various;
            }
        }
    }

    /// Notes that code which we do not follow has written to `root`, so that the pointers in it can
    /// lead anywhere.
    pub fn release(&mut self, root: Root) {
        for (&(slot_root, offset), pointer) in &mut self.pointers {
            if slot_root == root && offset.is_some() {
                *pointer = StoredPointer::Various;
            }
        }
    }

    pub fn copy_pointers(&mut self, from: Target, to: Target, bytes: u32) {
        let mut copies = Vec::new();
        for (&(root, offset), &pointer) in &self.pointers {
            if root != from.root {
                continue;
            }
            match offset.map(|offset| offset.checked_sub(from.offset)) {
                None => copies.push((None, pointer)),
                Some(Some(distance)) if distance < bytes => {
                    copies.push((Some(to.offset + distance), pointer));
                }
                Some(_) => {}
            }
        }
        for (offset, pointer) in copies {
            self.store_pointer_at(to.root, offset, pointer);
        }
    }
}

fn local(value: &Value) -> Option<Local> {
    match value {
        Value::Local(local) => Some(*local),
        _ => None,
    }
}
