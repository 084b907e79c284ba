//! The program as the interpreter sees it. Globals are laid out on first use.

use rustc_hash::FxHashMap;

use super::memory::{Memory, Segment};
use crate::llvm::symbol;
use crate::probing::ir::{Module, SymbolId, SymbolKind, Type, Value};
use crate::probing::symbolic::statics::Content;

pub struct Program<'a> {
    pub module: &'a Module<'a>,
    /// For each array of coverage counters, the number of its first.
    pub counters: &'a FxHashMap<SymbolId, u32>,
    pub memory: Memory,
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
        (Segment::Functions.holds(address) && id.index() < self.module.symbols.len()).then_some(id)
    }

    /// The address of a symbol. A global that cannot be laid out gets one that cannot be used.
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

    /// Fills the globals that have been given an address, and those that they point to.
    pub fn initialize_globals(&mut self) {
        while let Some((address, ty, value)) = self.uninitialized.pop() {
            self.initialize(address, &ty, &value);
        }
    }

    fn lay_out(&mut self, id: SymbolId) -> Option<u64> {
        let variable = self.module.variable(id).ok()?;
        let initializer = variable.initializer.filter(is_known)?;
        if self.module[id].kind == SymbolKind::Alias
            && let Value::Symbol(other, offset) = initializer
        {
            return Some(self.address(other).wrapping_add(offset));
        }
        let segment = if variable.constant {
            Segment::Constants
        } else if Content::of(self.module[id].name) == Content::Bookkeeping {
            Segment::Runtime
        } else {
            Segment::Statics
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
                    let (offset, _) = ty.member(index)?;
                    self.initialize(address + offset, &member.ty, &member.value);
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
