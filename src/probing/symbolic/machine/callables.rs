//! What a call of each symbol runs. A function is lowered when it is first called.

use std::rc::Rc;

use super::code::Routine;
use super::lower;
use super::program::Program;
use super::roles::Role;
use super::system::System;
use crate::events;
use crate::probing::ir::{Module, SymbolId, SymbolKind};

#[derive(Clone)]
pub enum Callable {
    Routine(Rc<Routine>),
    System(System),
    Unknown,
}

pub struct Callables(Vec<Option<Callable>>);

impl Callables {
    pub fn new(module: &Module<'_>) -> Self {
        Self(vec![None; module.symbols.len()])
    }

    pub fn get(&mut self, program: &mut Program<'_>, id: SymbolId) -> Callable {
        self.0[id.index()]
            .get_or_insert_with(|| load(program, id).unwrap_or(Callable::Unknown))
            .clone()
    }
}

fn load(program: &mut Program<'_>, id: SymbolId) -> Option<Callable> {
    let symbol = &program.module[id];
    if symbol.kind != SymbolKind::Function {
        return System::named(symbol.name).map(Callable::System);
    }
    if let Some(system) = System::replacing(symbol.name) {
        return Some(Callable::System(system));
    }
    let attempt = format_args!("interpret `{}`", symbol.name);
    let function = events::survive(attempt, program.module.function(id))?;
    let mut routine = lower::routine(program, &function);
    routine.role = Role::of(symbol.name, routine.is_measured());
    program.initialize_globals();
    Some(Callable::Routine(Rc::new(routine)))
}
