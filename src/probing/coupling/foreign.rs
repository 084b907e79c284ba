//! What a function that is not measured does with the references that it gets.

use super::variable_layout;
use crate::events;
use crate::llvm::symbol;
use crate::probing::ir::{Function, Module, SymbolId, SymbolKind};

/// Functions of std whose result points into their first argument.
const VIEWS: [&str; 14] = [
    "lock",
    "try_lock",
    "read",
    "write",
    "borrow",
    "borrow_mut",
    "deref",
    "deref_mut",
    "index",
    "index_mut",
    "as_str",
    "as_slice",
    "as_mut_slice",
    "as_bytes",
];

#[derive(Clone)]
pub struct Foreign {
    pub effect: Effect,
    pub result_size: Option<u32>,
    /// Whether it is generic or inline, so that the IR says what types it takes.
    pub has_body: bool,
}

#[derive(Clone)]
pub enum Effect {
    /// Dropping a value is no use of it.
    Nothing,
    /// The result leads to the first argument's contents, or `inside` a collection.
    View { inside: bool },
    /// The result leads where the guard in the first argument does.
    Unwrap,
    /// What it does with each argument. An argument without an entry has one part read.
    Touches(Vec<Touch>),
}

#[derive(Clone, Copy)]
pub struct Touch {
    pub reads: bool,
    pub writes: bool,
    pub bytes: u32,
}

impl Touch {
    pub const READ: Self = Self { reads: true, writes: false, bytes: 1 };
}

/// How many bytes a function writes behind its first argument, if it returns its result in place.
pub fn result_size(module: &Module<'_>, function: &Function<'_>) -> Option<u32> {
    let signature = module.node(module.node(function.subprogram?).link("type")?);
    let returned = module.node(signature.link("types")?).elements().next()?;
    function.returns_in_place.then(|| variable_layout::size(module.node(returned)).max(1))
}

impl Foreign {
    pub fn new(module: &Module<'_>, id: SymbolId) -> Self {
        let body = if module[id].kind == SymbolKind::Function {
            events::survive(format_args!("read `{}`", module[id].name), module.function(id))
        } else {
            None
        };
        let touches = body.as_ref().map(|function| touches(module, function)).unwrap_or_default();
        Self {
            effect: effect(&symbol::path(module[id].name), touches),
            result_size: body.as_ref().and_then(|function| {
                result_size(module, function).or(function.returns_in_place.then_some(1))
            }),
            has_body: body.is_some(),
        }
    }
}

fn effect(path: &str, mut touches: Vec<Touch>) -> Effect {
    let name = symbol::last_segment(path);
    let is_of = |types: &[&str]| types.iter().any(|ty| path.contains(ty));
    let is_std = is_of(&["core::", "alloc::", "std::"]);
    let is_lock = is_of(&["::Mutex::", "::RwLock::", "::RefCell::", "::LazyLock"]);
    match name {
        _ if path.starts_with("core::ptr::drop_in_place") || path == "core::mem::drop" => {
            Effect::Nothing
        }
        "deref" | "deref_mut" if is_std && is_of(&["Guard", "cell::Ref"]) => Effect::Unwrap,
        "unwrap" | "expect" | "unwrap_or_else" if is_of(&["core::result::Result::"]) => {
            Effect::Unwrap
        }
        "read" | "write" if !is_lock => Effect::Touches(touches),
        _ if is_std && VIEWS.contains(&name) => {
            Effect::View { inside: !is_lock || path.contains("Lazy") }
        }
        _ => {
            // These change their contents through a shared reference.
            if is_std && is_of(&["::atomic::Atomic", "cell::Cell::", "::RefCell::", "::Once"]) {
                let writers = [
                    "store", "set", "swap", "fetch_", "compare_", "replace", "take", "update",
                    "get_or_",
                ];
                let writes = writers.iter().any(|prefix| name.starts_with(prefix));
                let reads = !matches!(name, "store" | "set");
                touches.resize(touches.len().max(1), Touch::READ);
                touches[0] = Touch { reads, writes: writes || touches[0].writes, bytes: 1 };
            }
            Effect::Touches(touches)
        }
    }
}

/// What a function does with each argument, going by the types of its parameters. The result's
/// place, if it is passed, has no entry.
fn touches(module: &Module<'_>, function: &Function<'_>) -> Vec<Touch> {
    let first = if function.returns_in_place { 1 } else { 0 };
    let names = &function.locals[first..function.parameters.len()];
    let touch = |local: &&str| {
        let name = local.split('.').next();
        let mut variables = function.records.iter().map(|record| module.node(record.variable));
        let variable = variables.find(|variable| {
            variable.field("arg").is_some() && variable.string("name").as_deref() == name
        })?;
        let ty = module.node(variable.link("type")?);
        let writes = ty
            .string("name")
            .is_some_and(|name| name.starts_with("&mut ") || name.starts_with("*mut "));
        let spill = format!("{}.dbg.spill", name.unwrap_or_default());
        let is_in_place = function.locals.iter().all(|other| *other != spill);
        let bytes = match variable_layout::pointee(ty) {
            Some(pointee) => variable_layout::size(module.node(pointee)),
            None if is_in_place => variable_layout::size(ty),
            None => 1,
        };
        Some(Touch { reads: true, writes, bytes: bytes.max(1) })
    };
    names.iter().map(|name| touch(name).unwrap_or(Touch::READ)).collect()
}
