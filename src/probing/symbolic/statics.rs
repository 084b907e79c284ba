//! What the mutable variables of a program hold. The interpreter only ever sees their first values.

use crate::llvm::symbol;
use crate::probing::ir::{Module, SymbolId, SymbolKind};

/// Crates whose statics are caches and bookkeeping, but for those of [`SET_AT_START`].
const RUNTIME_CRATES: [&str; 6] =
    ["std", "core", "alloc", "std_detect", "memchr", "covrel_runtime"];
/// The modules whose statics std fills before `main`.
const SET_AT_START: [(&str, &str); 2] =
    [("::args::", "the program's arguments"), ("::main_thread::", "the name of its thread")];
/// How the names of the compiler's own variables start.
const GENERATED: [&str; 2] = ["__prof", "_rust_extern_with_linkage"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    /// Nothing that changes what a call computes.
    Bookkeeping,
    /// Something from outside the program, as a message names it.
    Environment(&'static str),
    /// What an earlier call may have left.
    State,
}

impl Content {
    pub fn of(variable: &str) -> Self {
        // Any crate can put a static below `<alloc::string::String as Trait>`, so that has no owner.
        let path = symbol::path(variable);
        if RUNTIME_CRATES.contains(&path.split("::").next().unwrap_or_default()) {
            let set = SET_AT_START.iter().find(|(module, _)| path.contains(module));
            set.map_or(Self::Bookkeeping, |(_, what)| Self::Environment(what))
        } else if GENERATED.iter().any(|start| path.starts_with(start)) {
            Self::Bookkeeping
        } else {
            Self::State
        }
    }
}

/// Whether one call can leave something in a symbol for another.
pub fn is_state(module: &Module<'_>, id: SymbolId) -> bool {
    let is_fixed = || {
        module
            .variable(id)
            .is_ok_and(|variable| variable.constant || variable.initializer.is_none())
    };
    module[id].kind == SymbolKind::Variable
        && Content::of(module[id].name) == Content::State
        && !is_fixed()
}
