//! From a function's IR to steps: operands, memory and control flow.
//!
//! Throughout, `None` means that there is no model. Such an instruction becomes a step that stops
//! the run, so it matters only if it is reached.

mod arithmetic;
mod intrinsics;

use rustc_hash::FxHashMap;

use super::code::{Call, Label, Routine, ScalarRef, Step, Switch};
use super::program::Program;
use crate::probing::ir;
use crate::probing::ir::{BlockId, Callee, Function, Local, Op, Operand, Type, Value};
use crate::probing::symbolic::term::{Kind, Operator};

/// The scalars of one value.
type ScalarRow = Vec<ScalarRef>;

/// A larger value is not held in registers.
const LONGEST_ROW: u64 = 256;

struct Lowering<'l, 'a> {
    program: &'l mut Program<'a>,
    function: &'l Function<'a>,
    routine: Routine,
    locals: Vec<Option<ScalarRow>>,
    constants: FxHashMap<u128, u32>,
    /// What an edge leaves for each phi. All phis of a block read their operands at once.
    arriving: FxHashMap<Local, ScalarRow>,
    /// The edges into blocks with phis. Their labels follow those of the blocks.
    edges: Vec<(BlockId, BlockId)>,
    block: BlockId,
}

pub fn routine<'a>(program: &mut Program<'a>, function: &Function<'a>) -> Routine {
    let mut lowering = Lowering {
        program,
        function,
        routine: Routine { frame_align: 16, ..Routine::default() },
        locals: vec![None; function.locals.len()],
        constants: FxHashMap::default(),
        arriving: FxHashMap::default(),
        edges: Vec::new(),
        block: BlockId(0),
    };
    lowering.constant(0);
    if lowering.body().is_none() {
        lowering.routine.steps = vec![Step::Unsupported("a value of an unusual type".into())];
    }
    lowering.routine
}

/// The offset and width of each scalar in a type.
fn scalars(ty: &Type) -> Option<Vec<(u64, u8)>> {
    let members = match ty {
        Type::Void => 0,
        Type::Struct(layout) => layout.fields.len() as u64,
        Type::Array(length, _) | Type::Vector(length, _) => *length,
        _ => return Some(vec![(0, width(ty)?)]),
    };
    let mut row = Vec::new();
    for index in 0..members {
        if row.len() >= LONGEST_ROW as usize {
            return None;
        }
        let (start, member) = ty.member(index)?;
        row.extend(scalars(member)?.into_iter().map(|(offset, width)| (start + offset, width)));
    }
    Some(row)
}

/// The width of a scalar, or of a vector's lanes.
fn width(ty: &Type) -> Option<u8> {
    match ty {
        Type::Vector(_, lane) => width(lane),
        _ => ty.bits().filter(|&bits| bits <= 128).map(|bits| bits as u8),
    }
}

/// Like [`scalars`], for a load or a store. Lanes that are not whole bytes are packed in memory,
/// which has no model.
fn scalars_in_memory(ty: &Type) -> Option<Vec<(u64, u8)>> {
    let is_packed = matches!(ty, Type::Vector(..)) && !matches!(width(ty)?, 8 | 16 | 32 | 64 | 128);
    if is_packed { None } else { scalars(ty) }
}

impl<'a> Lowering<'_, 'a> {
    fn body(&mut self) -> Option<()> {
        let function = self.function;
        for (number, ty) in (0..).zip(&function.parameters) {
            self.row(ty, &Value::Local(Local(number)))?;
        }
        for (number, block) in (0..).zip(&function.blocks) {
            self.block = BlockId(number);
            self.routine.labels.push(self.routine.steps.len() as u32);
            for instruction in &block.instructions {
                match (self.instruction(&instruction.op, instruction.result), instruction.result) {
                    (Some(row), Some(local)) => self.define(local, row),
                    (Some(_), None) => {}
                    (None, _) => {
                        self.push(Step::Unsupported(self.describe(&instruction.op).into()))
                    }
                }
            }
        }
        for (from, to) in std::mem::take(&mut self.edges) {
            self.routine.labels.push(self.routine.steps.len() as u32);
            if self.edge(from, to).is_none() {
                self.push(Step::Unsupported("a value of an unusual type".into()));
            }
        }
        Some(())
    }

    fn describe(&self, op: &Op<'_>) -> String {
        match op {
            Op::Call(ir::Call { callee: Callee::Assembly(_), .. }) => "inline assembly".into(),
            Op::Call(ir::Call { callee: Callee::Pointer(Value::Symbol(id, _)), .. }) => {
                format!("a call of `{}`", self.program.name(*id))
            }
            Op::Unknown(text) => {
                format!("the instruction `{}`", text.split(' ').next().unwrap_or_default())
            }
            _ => "a value of an unusual type".into(),
        }
    }

    fn push(&mut self, step: Step) {
        self.routine.steps.push(step);
    }

    fn registers(&mut self, count: usize) -> std::ops::Range<u32> {
        let first = self.routine.registers;
        self.routine.registers += count as u32;
        first..self.routine.registers
    }

    fn fresh_row(&mut self, ty: &Type) -> Option<ScalarRow> {
        Some(self.registers(scalars(ty)?.len()).map(ScalarRef::Register).collect())
    }

    fn produce(&mut self, step: impl FnOnce(u32) -> Step) -> ScalarRef {
        let to = self.registers(1).start;
        self.push(step(to));
        ScalarRef::Register(to)
    }

    fn compute(&mut self, operator: Operator, operands: &[ScalarRef]) -> ScalarRef {
        let operands = [0, 1, 2].map(|n| operands.get(n).copied().unwrap_or(ScalarRef::ZERO));
        self.produce(|to| Step::Compute { operator, operands, to })
    }

    fn constant(&mut self, bits: u128) -> ScalarRef {
        let pool = &mut self.routine.constants;
        ScalarRef::Constant(*self.constants.entry(bits).or_insert_with(|| {
            pool.push(bits);
            pool.len() as u32 - 1
        }))
    }

    fn copy(&mut self, from: &[ScalarRef], to: &[ScalarRef]) {
        for (&from, to) in from.iter().zip(to) {
            if let ScalarRef::Register(to) = *to {
                self.push(Step::Copy { from, to });
            }
        }
    }

    /// A local is just a name for its row, unless an earlier block has given it registers.
    fn define(&mut self, local: Local, row: ScalarRow) {
        match self.locals[local.index()].clone() {
            Some(registers) => self.copy(&row, &registers),
            None => self.locals[local.index()] = Some(row),
        }
    }

    fn row(&mut self, ty: &Type, value: &Value) -> Option<ScalarRow> {
        Some(match value {
            Value::Local(local) => {
                if self.locals[local.index()].is_none() {
                    self.locals[local.index()] = self.fresh_row(ty);
                }
                self.locals[local.index()].clone()?
            }
            Value::Symbol(id, offset) => {
                let address = self.program.address(*id).wrapping_add(*offset);
                vec![self.constant(address.into())]
            }
            Value::Bits(bits) => vec![self.constant(*bits)],
            Value::Zero | Value::Undefined => vec![ScalarRef::ZERO; scalars(ty)?.len()],
            Value::Bytes(bytes) => bytes.iter().map(|&byte| self.constant(byte.into())).collect(),
            Value::Aggregate(members) => self.operands(members)?.concat(),
            Value::Opaque => return None,
        })
    }

    fn operand(&mut self, operand: &Operand) -> Option<ScalarRow> {
        self.row(&operand.ty, &operand.value)
    }

    fn operands(&mut self, operands: &[Operand]) -> Option<Vec<ScalarRow>> {
        operands.iter().map(|operand| self.operand(operand)).collect()
    }

    fn scalar(&mut self, operand: &Operand) -> Option<ScalarRef> {
        match self.operand(operand)?[..] {
            [scalar] => Some(scalar),
            _ => None,
        }
    }

    fn instruction(&mut self, op: &Op<'a>, result: Option<Local>) -> Option<ScalarRow> {
        let step = match op {
            Op::Alloca { size, align } => return Some(vec![self.slot(*size, *align)?]),
            Op::Load { ty, pointer } => return self.load(ty, pointer),
            Op::Store { value, pointer } => {
                let row = self.operand(value)?;
                return self.store(&value.ty, pointer, &row);
            }
            Op::Update { how, pointer, value } => return self.update(how, pointer, value),
            Op::CompareExchange { pointer, expected, new } => {
                let old = self.load(&new.ty, pointer)?[0];
                let width = width(&new.ty)?;
                let expected = self.scalar(expected)?;
                let replacement = self.scalar(new)?;
                let same = self.compute(Kind::Eq.at(width), &[old, expected]);
                let kept = self.compute(Kind::Select.at(width), &[same, replacement, old]);
                self.store(&new.ty, pointer, &[kept])?;
                return Some(vec![old, same]);
            }
            Op::Fence => return Some(ScalarRow::new()),
            Op::Phi(ty, _) => {
                let arriving = self.arriving(result?, ty)?;
                let row = self.fresh_row(ty)?;
                self.copy(&arriving, &row);
                return Some(row);
            }
            Op::Call(call) => return self.call(call, result),
            Op::LandingPad => {
                return Some(vec![self.produce(|to| Step::Land { to }), ScalarRef::ZERO]);
            }
            Op::Unreachable => Step::Unreachable,
            Op::Jump(to) => Step::Jump(self.label(*to)),
            Op::Branch { condition, then, otherwise } => Step::Branch {
                condition: self.scalar(condition)?,
                then: self.label(*then),
                otherwise: self.label(*otherwise),
            },
            Op::Switch { value, cases, default } => self.switch(value, cases, *default)?,
            Op::Return(value) => Step::Return(self.operands(value.as_slice())?.concat().into()),
            Op::Resume(exception) => Step::Resume(*self.operand(exception)?.first()?),
            _ => return self.arithmetic(op),
        };
        self.push(step);
        Some(ScalarRow::new())
    }

    fn slot(&mut self, size: u64, align: u64) -> Option<ScalarRef> {
        let offset = self.routine.frame_size.checked_next_multiple_of(align)?;
        self.routine.frame_size = offset.checked_add(size)?;
        self.routine.frame_align = self.routine.frame_align.max(align);
        Some(ScalarRef::Slot(offset.try_into().ok()?))
    }

    fn load(&mut self, ty: &Type, pointer: &Operand) -> Option<ScalarRow> {
        let pointer = self.scalar(pointer)?;
        let loads = scalars_in_memory(ty)?.into_iter().map(|(offset, width)| {
            self.produce(|to| Step::Load { pointer, offset: offset as u32, width, to })
        });
        Some(loads.collect())
    }

    fn store(&mut self, ty: &Type, pointer: &Operand, row: &[ScalarRef]) -> Option<ScalarRow> {
        let pointer = self.scalar(pointer)?;
        for ((offset, width), &value) in scalars_in_memory(ty)?.into_iter().zip(row) {
            self.push(Step::Store { pointer, offset: offset as u32, width, value });
        }
        Some(ScalarRow::new())
    }

    /// There is one thread, so an atomic update is a load and a store.
    fn update(&mut self, how: &str, pointer: &Operand, value: &Operand) -> Option<ScalarRow> {
        if let (Value::Symbol(id, offset), "add", Value::Bits(1)) =
            (&pointer.value, how, &value.value)
            && let Some(first) = self.program.counters.get(id)
        {
            self.routine.counters.insert(*first);
            self.push(Step::Count(first + (offset / 8) as u32));
            return Some(vec![ScalarRef::ZERO]);
        }
        let old = self.load(&value.ty, pointer)?[0];
        let operand = self.scalar(value)?;
        let new = self.updated(how, width(&value.ty)?, old, operand)?;
        self.store(&value.ty, pointer, &[new])?;
        Some(vec![old])
    }

    fn switch(
        &mut self,
        value: &Operand,
        cases: &[(u128, BlockId)],
        default: BlockId,
    ) -> Option<Step> {
        let cases = cases.iter().filter(|(_, to)| *to != default);
        let cases: Vec<(u128, Label)> = cases.map(|&(case, to)| (case, self.label(to))).collect();
        let labels =
            cases.iter().map(|&(_, label)| label).collect::<std::collections::BTreeSet<_>>();
        let value = self.scalar(value)?;
        let default = self.label(default);
        Some(Step::Switch(Box::new(Switch {
            value,
            ways: labels.len() as u32 + 1,
            cases,
            default,
        })))
    }

    fn call(&mut self, call: &ir::Call<'a>, result: Option<Local>) -> Option<ScalarRow> {
        let module = self.program.module;
        let row = match &call.callee {
            Callee::Assembly(template) => self.assembly(template, call)?,
            Callee::Pointer(Value::Symbol(id, _)) if intrinsics::is_inline(module[*id].name) => {
                self.intrinsic(module[*id].name, call)?
            }
            Callee::Pointer(callee) => self.ordinary_call(callee, call)?,
        };
        let Some((normal, _)) = call.continues else { return Some(row) };
        // The result must be in place before the jump.
        if let Some(local) = result {
            self.define(local, row);
        }
        let normal = self.label(normal);
        self.push(Step::Jump(normal));
        Some(ScalarRow::new())
    }

    fn ordinary_call(&mut self, callee: &Value, call: &ir::Call<'a>) -> Option<ScalarRow> {
        let callee = *self.row(&Type::Pointer, callee)?.first()?;
        let mut arguments = self.operands(&call.arguments)?;
        for &(position, size) in &call.copied {
            let pointer = arguments[position][0];
            let copy = self.slot(size, 16)?;
            for offset in 0..u32::try_from(size).ok()? {
                let value = self.produce(|to| Step::Load { pointer, offset, width: 8, to });
                self.push(Step::Store { pointer: copy, offset, width: 8, value });
            }
            arguments[position] = vec![copy];
        }
        let results = self.registers(scalars(&call.returns)?.len());
        let arguments = arguments.concat();
        let unwind = call.continues.map(|(_, unwind)| self.label(unwind));
        self.push(Step::Call(Box::new(Call {
            callee,
            arguments,
            results: results.clone(),
            unwind,
        })));
        Some(results.map(ScalarRef::Register).collect())
    }

    /// Where to jump to get from the current block to another.
    fn label(&mut self, to: BlockId) -> Label {
        let first = self.function.blocks[to.index()].instructions.first();
        if !first.is_some_and(|first| matches!(first.op, Op::Phi(..))) {
            return to.0;
        }
        let edge = (self.block, to);
        let position = self.edges.iter().rposition(|known| *known == edge).unwrap_or_else(|| {
            self.edges.push(edge);
            self.edges.len() - 1
        });
        (self.function.blocks.len() + position) as Label
    }

    fn arriving(&mut self, phi: Local, ty: &Type) -> Option<ScalarRow> {
        if !self.arriving.contains_key(&phi) {
            let row = self.fresh_row(ty)?;
            self.arriving.insert(phi, row);
        }
        self.arriving.get(&phi).cloned()
    }

    fn edge(&mut self, from: BlockId, to: BlockId) -> Option<()> {
        for instruction in &self.function.blocks[to.index()].instructions {
            let Op::Phi(ty, incoming) = &instruction.op else { break };
            let (_, value) = incoming.iter().find(|(block, _)| *block == from)?;
            let row = self.row(ty, value)?;
            let arriving = self.arriving(instruction.result?, ty)?;
            self.copy(&row, &arriving);
        }
        self.push(Step::Jump(to.0));
        Some(())
    }
}
