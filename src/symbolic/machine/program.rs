//! The program as the interpreter sees it. Globals are laid out, and functions lowered, on first use.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::code::Routine;
use super::lower;
use super::memory::{Memory, Segment};
use super::system::System;
use crate::ir::{Module, SymbolId, SymbolKind, Type, Value};
use crate::llvm::symbol;
use crate::symbolic::statics::Content;

#[derive(Clone)]
pub enum Callable {
    Routine(Rc<Routine>),
    System(System),
    Unknown,
}

pub struct Program<'a> {
    pub module: &'a Module<'a>,
    /// For each array of coverage counters, the number of its first.
    pub counters: &'a FxHashMap<SymbolId, u32>,
    pub memory: Memory,
    callables: Vec<Option<Callable>>,
    addresses: FxHashMap<SymbolId, u64>,
    /// Where each global starts, with its end.
    globals: std::collections::BTreeMap<u64, (u64, SymbolId)>,
    uninitialized: Vec<(u64, Type, Value)>,
}

impl<'a> Program<'a> {
    pub fn new(module: &'a Module<'a>, counters: &'a FxHashMap<SymbolId, u32>) -> Self {
        Self {
            module,
            counters,
            memory: Memory::default(),
            callables: vec![None; module.symbols.len()],
            addresses: FxHashMap::default(),
            globals: Default::default(),
            uninitialized: Vec::new(),
        }
    }

    /// A symbol as a person writes it.
    pub fn name(&self, id: SymbolId) -> String {
        symbol::path(self.module[id].name)
    }

    /// The extent of the global at an address, and its symbol.
    pub fn global_at(&self, address: u64) -> Option<(std::ops::Range<u64>, SymbolId)> {
        let (&start, &(end, id)) = self.globals.range(..=address).next_back()?;
        (address < end).then_some((start..end, id))
    }

    pub fn function_at(&self, address: u64) -> Option<SymbolId> {
        let id = SymbolId(address as u32 / 16);
        (Segment::Functions.holds(address) && id.index() < self.callables.len()).then_some(id)
    }

    pub fn callable(&mut self, id: SymbolId) -> Callable {
        if let Some(callable) = &self.callables[id.index()] {
            return callable.clone();
        }
        let symbol = &self.module[id];
        let system = match symbol.kind {
            SymbolKind::Function => System::replacing(symbol.name),
            _ => System::named(symbol.name),
        };
        let callable = system.map(Callable::System).or_else(|| {
            let body = (symbol.kind == SymbolKind::Function).then(|| self.module.function(id));
            let routine = lower::routine(self, &body?.ok()?);
            while let Some((address, ty, value)) = self.uninitialized.pop() {
                self.initialize(address, &ty, &value);
            }
            Some(Callable::Routine(Rc::new(routine)))
        });
        self.callables[id.index()].insert(callable.unwrap_or(Callable::Unknown)).clone()
    }

    /// A global that cannot be laid out gets an address that cannot be used.
    pub fn address(&mut self, id: SymbolId) -> u64 {
        if let Some(&address) = self.addresses.get(&id) {
            return address;
        }
        let within = |segment: Segment| segment.start() + u64::from(id.0) * 16;
        let address = match self.module[id].kind {
            SymbolKind::Function | SymbolKind::Declaration => return within(Segment::Functions),
            _ => self.lay_out(id).unwrap_or_else(|| {
                let address = within(Segment::External);
                self.globals.insert(address, (address + 16, id));
                address
            }),
        };
        self.addresses.insert(id, address);
        address
    }

    fn lay_out(&mut self, id: SymbolId) -> Option<u64> {
        let variable = self.module.variable(id).ok()?;
        let initializer = variable.initializer.filter(is_known)?;
        if let (SymbolKind::Alias, &Value::Symbol(other, at)) = (self.module[id].kind, &initializer)
        {
            return Some(self.address(other).wrapping_add(at));
        }
        let segment = match () {
            () if variable.constant => Segment::Constants,
            () if Content::of(self.module[id].name) == Content::Bookkeeping => Segment::Runtime,
            () => Segment::Statics,
        };
        let size = variable.ty.size().max(1);
        let address = self.memory.allocate(segment, size, variable.align)?;
        self.globals.insert(address, (address + size, id));
        self.uninitialized.push((address, variable.ty, initializer));
        Some(address)
    }

    fn initialize(&mut self, address: u64, ty: &Type, value: &Value) -> Option<()> {
        let bits = match value {
            Value::Bytes(bytes) => return self.memory.initialize(address, bytes),
            Value::Aggregate(members) => {
                for (index, member) in (0..).zip(members) {
                    self.initialize(address + ty.member(index)?.0, &member.ty, &member.value);
                }
                return Some(());
            }
            Value::Bits(bits) => *bits,
            Value::Symbol(id, offset) => self.address(*id).wrapping_add(*offset).into(),
            _ => return Some(()),
        };
        self.memory.initialize(address, &bits.to_le_bytes()[..ty.stored_size().min(16) as usize])
    }
}

fn is_known(value: &Value) -> bool {
    match value {
        Value::Opaque | Value::Local(_) => false,
        Value::Aggregate(members) => members.iter().all(|member| is_known(&member.value)),
        _ => true,
    }
}
