//! Joining the blocks that the driver traces to those of the IR.

use object::{Object, ObjectSymbol};
use rustc_hash::FxHashMap;

use super::link::{Linker, MeasuredFunction, direct};
use super::program::RoutineId;
use crate::error::{Error, Result};
use crate::probing::ir::{Op, Value};

/// The function from which the worker measures addresses.
const ANCHOR: &str = "covrel_call_begins";

pub struct Blocks {
    /// For each of the worker's blocks, its position in `meanings`; 0 if it is not measured.
    pub numbers: Vec<u32>,
    meanings: Vec<(RoutineId, u32)>,
}

impl Blocks {
    pub fn new(linker: &Linker<'_>, executable: &[u8], layout: &[u8]) -> Result<Self> {
        let file = object::File::parse(executable).map_err(Error::unfinished)?;
        let prefix = if file.format() == object::BinaryFormat::MachO { "_" } else { "" };
        let symbols = || {
            file.symbols().filter_map(|symbol| {
                Some((symbol.name().ok()?.strip_prefix(prefix)?, symbol.address()))
            })
        };
        let (_, anchor) = symbols().find(|&(name, _)| name == ANCHOR).ok_or_else(|| {
            Error::unfinished("the driver has no symbols")
                .hint("remove the linker argument that strips them from your rustflags")
        })?;
        let routines: FxHashMap<_, _> = symbols()
            .filter_map(|(name, address)| {
                Some((address.wrapping_sub(anchor), linker.routine(name)?))
            })
            .collect();
        let (distances, _) = layout.as_chunks::<8>();
        // 0 marks a panic, or the end of a trace that was cut off. It is no block of any routine.
        let mut blocks =
            Self { numbers: vec![0; distances.len()], meanings: vec![(RoutineId::MAX, u32::MAX)] };
        for (first, distance) in distances.iter().enumerate() {
            let Some(&routine) = routines.get(&u64::from_le_bytes(*distance)) else { continue };
            for (guard, block) in guards(&linker.measured[routine as usize]) {
                if let Some(number) = blocks.numbers.get_mut(first + guard) {
                    *number = blocks.meanings.len() as u32;
                    blocks.meanings.push((routine, block));
                }
            }
        }
        Ok(blocks)
    }

    pub fn decode(&self, trace: &[u8]) -> Vec<(RoutineId, u32)> {
        let meaning =
            |number: &[u8; 4]| self.meanings.get(u32::from_le_bytes(*number) as usize).copied();
        let (numbers, _) = trace.as_chunks::<4>();
        numbers.iter().map(|number| meaning(number).unwrap_or(self.meanings[0])).collect()
    }
}

/// The position of each guard among the routine's own, and the block that reports it.
fn guards(routine: &MeasuredFunction<'_>) -> impl Iterator<Item = (usize, u32)> {
    routine.function.blocks.iter().zip(0..).filter_map(|(block, number)| {
        block.instructions.iter().find_map(|instruction| {
            let Op::Call(call) = &instruction.op else { return None };
            let is_guard =
                routine.module[direct(&call.callee)?].name == "__sanitizer_cov_trace_pc_guard";
            let Value::Symbol(_, offset) = call.arguments.first()?.value else { return None };
            is_guard.then_some((offset as usize / 4, number))
        })
    })
}
