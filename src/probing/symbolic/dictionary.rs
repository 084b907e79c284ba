//! The constants in measured code, which are likely values for an input.

use std::collections::BTreeSet;

use super::target::Target;
use super::term::signed;
use crate::probing::ir::{Module, Op, Operand, SymbolId, SymbolKind, Type, Value};

const LONGEST_WORD: usize = 32;
const LONGEST_TABLE: usize = 256;

#[derive(Default)]
pub struct Dictionary {
    pub integers: Vec<i128>,
    pub floats: Vec<f64>,
    pub words: Vec<Vec<u8>>,
}

impl Dictionary {
    pub fn new(target: &Target<'_>, symbols: &BTreeSet<SymbolId>) -> Self {
        let module = target.module;
        let is_measured = |id: &&SymbolId| {
            module[**id].kind == SymbolKind::Function
                && module.references(**id).any(|other| target.first_counters.contains_key(&other))
        };
        let mut dictionary = Self::default();
        let functions =
            symbols.iter().filter(is_measured).filter_map(|&id| module.function(id).ok());
        for function in functions {
            for instruction in function.blocks.iter().flat_map(|block| &block.instructions) {
                dictionary.add_operands(module, &instruction.op);
            }
        }
        dictionary.integers.sort_unstable();
        dictionary.integers.dedup();
        dictionary.words.sort_unstable();
        dictionary.words.dedup();
        dictionary
    }

    fn add_operands(&mut self, module: &Module<'_>, op: &Op<'_>) {
        match op {
            Op::Compare(_, a, b) => {
                self.add(module, a);
                self.add(module, b);
            }
            Op::Call(call) => {
                for argument in &call.arguments {
                    self.add(module, argument);
                }
            }
            Op::Switch { value, cases, .. } => {
                for &(case, _) in cases {
                    self.add(module, &Operand { value: Value::Bits(case), ty: value.ty.clone() });
                }
            }
            _ => {}
        }
    }

    fn add(&mut self, module: &Module<'_>, operand: &Operand) {
        match (&operand.value, &operand.ty) {
            (&Value::Bits(bits), &Type::Int(width @ ..=64)) => {
                self.integers.extend([bits as i128, signed(bits, width as u8)]);
            }
            (&Value::Bits(bits), Type::Float(32)) => {
                self.floats.push(f32::from_bits(bits as u32).into())
            }
            (&Value::Bits(bits), Type::Float(64)) => self.floats.push(f64::from_bits(bits as u64)),
            // The lengths in a table of strings are bytes too.
            (Value::Bytes(word), _) if word.len() <= LONGEST_WORD && !word.ends_with(&[0; 4]) => {
                self.words.push(word.clone());
            }
            (Value::Aggregate(members), _) => {
                for member in members.iter().take(LONGEST_TABLE) {
                    self.add(module, member);
                }
            }
            (&Value::Symbol(id, _), _) if module[id].kind == SymbolKind::Variable => {
                // A `&&str` leads to its text in two steps; a static could lead in a circle.
                if !module[id].name.starts_with("alloc_") {
                    return;
                }
                let Ok(variable) = module.variable(id) else { return };
                let value = variable.initializer.unwrap_or(Value::Opaque);
                self.add(module, &Operand { ty: variable.ty, value });
            }
            _ => {}
        }
    }
}
