//! Coupling coverage (interaction-coverage paper, section 3). Reaching definitions over the IR give
//! the calls, def-use pairs and paths that join components. A run's trace is then followed under
//! the same rules, to see which of them it covers.

mod analysis;
mod attribution;
mod flow;
mod foreign;
mod graph;
mod link;
mod lower;
mod paths;
mod program;
mod replay;
#[cfg(test)]
mod tests;
mod trace;
mod variable_layout;

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

pub use self::attribution::Attribution;
use self::link::Linker;
use self::lower::Lowering;
pub use self::paths::MOST_PATHS;
use self::paths::{PathTable, Paths};
pub use self::program::{Access, Interner};
use self::program::{AccessId, Dispatch, Place, Program, Root, RoutineId};
use self::trace::Blocks;
use crate::error::{Error, Result};
use crate::probing::ir::Module;

/// A definition in one component, and a use in another that it can reach.
pub struct Pair {
    pub definition: Access,
    pub usage: Access,
    /// How many coupling paths join them; `None` for more than [`MOST_PATHS`].
    pub paths: Option<usize>,
}

/// What a run covers.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Covered {
    /// Positions in [`Coupling::pairs`] and [`Coupling::calls`].
    pub pairs: Vec<u32>,
    pub calls: Vec<u32>,
    /// Each path, as the position of its pair and a number of its own.
    pub paths: Vec<(u32, u32)>,
}

pub struct Coupling {
    pub components: BTreeSet<String>,
    pub pairs: Vec<Pair>,
    /// Each call of a function in another component; by pointer, one for each that it can enter.
    pub calls: Vec<Access>,
    /// Runs whose trace was cut off or left by a caught panic. What came before still counts.
    pub partly_followed: usize,
    /// Pairs that a run showed and the static analysis did not. Each is a flaw of ours.
    pub unforeseen: BTreeSet<(Access, Access)>,
    program: Program,
    table: PathTable,
    blocks: Blocks,
    pair_numbers: FxHashMap<(AccessId, AccessId), (u32, Paths)>,
    call_numbers: FxHashMap<AccessId, u32>,
    /// Statics that some run read before it wrote them, and that some run wrote.
    read: BTreeSet<Place>,
    written: BTreeSet<Place>,
}

impl Coupling {
    /// `ir` is the text of each crate, the driver's first. `layout` is the worker's.
    pub fn new(
        ir: &[String],
        executable: &[u8],
        layout: &[u8],
        attribution: &Attribution<'_>,
    ) -> Result<Self> {
        let unreadable = |error| {
            Error::unfinished(format!("rustc wrote {error}"))
                .hint("please report this, with `rustc -V`")
        };
        let modules = ir
            .iter()
            .map(|text| Module::new(text))
            .collect::<Result<Vec<_>, _>>()
            .map_err(unreadable)?;
        let linker = Linker::new(&modules, attribution).map_err(unreadable)?;
        let mut lowering = Lowering::new(&linker, attribution);
        for routine in &linker.measured {
            lowering.add(routine);
        }
        let program = lowering.program;
        let mut table = PathTable::new();
        let reached = analysis::reaching(&program, &mut table).ok_or_else(|| {
            Error::unfinished("the analysis of def-use pairs does not settle")
                .hint("measure fewer `packages` under `[assess]`")
        })?;
        table.is_complete = true;

        let access = |id: AccessId| &program.accesses[id];
        let mut pairs: Vec<_> = reached
            .into_iter()
            .filter(|((from, to), _)| couples(access(*from), access(*to)))
            .collect();
        pairs.sort_by_key(|((from, to), _)| (access(*from), access(*to)));
        let calls =
            crossing_calls(&program, |id| linker.measured[id as usize].component(attribution));
        let pair = |&((from, to), paths): &((AccessId, AccessId), Paths)| Pair {
            definition: access(from).clone(),
            usage: access(to).clone(),
            paths: (paths != Paths::TOO_MANY).then(|| table.members(paths).len()),
        };
        Ok(Self {
            components: linker
                .measured
                .iter()
                .filter_map(|routine| routine.component(attribution))
                .collect(),
            pairs: pairs.iter().map(pair).collect(),
            calls: calls.iter().map(|&call| access(call).clone()).collect(),
            pair_numbers: pairs
                .iter()
                .zip(0..)
                .map(|(&(key, paths), number)| (key, (number, paths)))
                .collect(),
            call_numbers: calls.into_iter().zip(0..).collect(),
            blocks: Blocks::new(&linker, executable, layout)?,
            partly_followed: 0,
            unforeseen: BTreeSet::new(),
            read: BTreeSet::new(),
            written: BTreeSet::new(),
            program,
            table,
        })
    }

    /// The number under which the worker is to trace each block.
    pub fn block_numbers(&self) -> &[u32] {
        &self.blocks.numbers
    }

    /// What the run that left this trace covers.
    pub fn follow(&mut self, trace: &[u8]) -> Covered {
        let mut seen = replay::replay(&self.program, &mut self.table, &self.blocks.decode(trace));
        if !seen.is_whole {
            self.partly_followed += 1;
        }
        self.read.extend(seen.read);
        self.written.extend(seen.written);
        let mut covered = Covered::default();
        seen.reached.sort_unstable();
        seen.reached.dedup();
        for (from, to, taken) in seen.reached {
            let Some(&(pair, possible)) = self.pair_numbers.get(&(from, to)) else {
                let from = &self.program.accesses[from];
                let to = &self.program.accesses[to];
                if couples(from, to) {
                    self.unforeseen.insert((from.clone(), to.clone()));
                }
                continue;
            };
            covered.pairs.push(pair);
            let paths = self
                .table
                .members(taken)
                .iter()
                .filter(|path| self.table.members(possible).contains(path));
            covered.paths.extend(paths.map(|&path| (pair, path)));
        }
        covered.pairs.dedup();
        let calls: BTreeSet<u32> =
            seen.calls.iter().filter_map(|call| self.call_numbers.get(call).copied()).collect();
        covered.calls = calls.into_iter().collect();
        covered
    }

    /// The statics through which one run can have affected the next.
    pub fn carried_state(&self) -> BTreeSet<String> {
        let carried = self
            .read
            .iter()
            .filter(|read| self.written.iter().any(|written| written.overlap(**read).is_some()));
        let name = |place: &Place| match place.root {
            Root::Static(number) => Some(self.program.statics[number].clone()),
            _ => None,
        };
        carried.filter_map(name).collect()
    }
}

/// The calls of a routine in another component, in the order of the source.
fn crossing_calls(
    program: &Program,
    component: impl Fn(RoutineId) -> Option<String>,
) -> Vec<AccessId> {
    let calls = program.routines.iter().flat_map(|routine| routine.calls());
    let calls = calls.filter(|call| call.dispatch != Dispatch::Callback);
    let crossing = calls.flat_map(|call| &call.targets).filter(|&&(target, call)| {
        let from = program.accesses[call].component.as_ref();
        from.zip(component(target)).is_some_and(|(from, to)| *from != to)
    });
    let sorted: BTreeSet<_> = crossing.map(|&(_, call)| (&program.accesses[call], call)).collect();
    sorted.into_iter().map(|(_, call)| call).collect()
}

fn couples(definition: &Access, usage: &Access) -> bool {
    definition.component.as_ref().zip(usage.component.as_ref()).is_some_and(|(from, to)| from != to)
}
