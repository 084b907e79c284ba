//! The crates' IR as one program: which functions an operation can reach, whose they are, and what
//! a call by pointer can enter.

use std::cell::RefCell;
use std::collections::BTreeSet;

use camino::Utf8Path;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Attribution;
use super::program::RoutineId;
use crate::llvm::symbol;
use crate::probing::driver::START;
use crate::probing::ir::{
    Callee, Function, MetadataId, Module, SymbolId, SymbolKind, Type, Unparsed, Value,
};

/// A function of the measured packages, or the operation's own expression.
pub struct MeasuredFunction<'m> {
    pub symbol: &'m str,
    pub module: &'m Module<'m>,
    pub function: Function<'m>,
    /// Its file, as reports show it, or `None` if it is in the driver.
    pub path: Option<String>,
    pub rust_module: String,
}

impl MeasuredFunction<'_> {
    /// Its component, or `None` if it is in the driver.
    pub fn component(&self, attribution: &Attribution<'_>) -> Option<String> {
        Some(attribution.component(self.path.as_ref()?, &self.rust_module))
    }
}

pub struct Linker<'m> {
    definitions: FxHashMap<&'m str, (&'m Module<'m>, SymbolId)>,
    /// Each routine comes after those that it refers to, except in recursion.
    pub measured: Vec<MeasuredFunction<'m>>,
    numbers: FxHashMap<&'m str, RoutineId>,
    /// The routines in reachable vtables: the vtable's symbol, the slot's offset, the routine.
    slots: Vec<(&'m str, u64, RoutineId)>,
    /// The routines whose address is taken in another way.
    pointed_to: BTreeSet<RoutineId>,
    callbacks: RefCell<FxHashMap<&'m str, Vec<RoutineId>>>,
}

impl<'m> Linker<'m> {
    pub fn new(modules: &'m [Module<'m>], attribution: &Attribution<'_>) -> Result<Self, Unparsed> {
        let mut definitions = FxHashMap::default();
        for (module, id) in
            modules.iter().flat_map(|module| module.ids().map(move |id| (module, id)))
        {
            let is_defined = match module[id].kind {
                SymbolKind::Function => true,
                SymbolKind::Variable => {
                    is_mangled(module[id].name)
                        && module.variable(id).is_ok_and(|variable| variable.initializer.is_some())
                }
                _ => false,
            };
            if is_defined {
                definitions.entry(module[id].name).or_insert((module, id));
            }
        }
        let mut linker = Self {
            definitions,
            measured: Vec::new(),
            numbers: FxHashMap::default(),
            slots: Vec::new(),
            pointed_to: BTreeSet::new(),
            callbacks: RefCell::default(),
        };
        let driver =
            modules.iter().take(1).flat_map(|module| module.ids().map(move |id| (module, id)));
        let starts = driver.filter(|(module, id)| symbol::path(module[*id].name) == START);
        let reachable = linker.reachable(starts.collect(), |_| true);
        for &(module, id) in
            reachable.iter().filter(|(module, id)| module[*id].kind == SymbolKind::Function)
        {
            linker.consider(module, id, attribution)?;
        }
        linker.name_modules();
        for (module, id) in reachable {
            linker.note_addresses(module, id);
        }
        Ok(linker)
    }

    /// Where a symbol is defined. A private constant's name is only good in its own module.
    pub fn definition(&self, module: &'m Module<'m>, id: SymbolId) -> (&'m Module<'m>, SymbolId) {
        self.definitions.get(module[id].name).copied().unwrap_or((module, id))
    }

    pub fn routine(&self, symbol: &str) -> Option<RoutineId> {
        self.numbers.get(symbol).copied()
    }

    /// What `starts` refer to at any depth, in postorder. It looks only into symbols that it `enters`.
    fn reachable(
        &self,
        starts: Vec<(&'m Module<'m>, SymbolId)>,
        enters: impl Fn(&str) -> bool,
    ) -> Vec<(&'m Module<'m>, SymbolId)> {
        let mut visited = FxHashSet::default();
        let mut order = Vec::new();
        let mut stack: Vec<_> = starts.into_iter().map(|start| (start, false)).collect();
        while let Some(((module, id), is_done)) = stack.pop() {
            let (module, id) = self.definition(module, id);
            let name = module[id].name;
            if is_done {
                order.push((module, id));
            } else if !name.starts_with("__sancov")
                && visited.insert((std::ptr::from_ref(module), id))
            {
                stack.push(((module, id), true));
                if enters(name) {
                    stack.extend(module.references(id).map(|next| ((module, next), false)));
                }
            }
        }
        order
    }

    fn consider(
        &mut self,
        module: &'m Module<'m>,
        id: SymbolId,
        attribution: &Attribution<'_>,
    ) -> Result<(), Unparsed> {
        let function = module.function(id)?;
        let symbol = module[id].name;
        let Some(subprogram) = function.subprogram else { return Ok(()) };
        let rust_module = namespace(module, subprogram, symbol);
        let path = module.file(subprogram).and_then(|file| attribution.shown(Utf8Path::new(&file)));
        let is_driver = rust_module.split("::").next() == Some("covrel_driver");
        if is_driver || path.is_some() {
            self.numbers.insert(symbol, self.measured.len() as RoutineId);
            let path = path.filter(|_| !is_driver);
            self.measured.push(MeasuredFunction { symbol, module, function, path, rust_module });
        }
        Ok(())
    }

    /// In debug information, a function is a namespace of the closures and items inside it.
    fn name_modules(&mut self) {
        let full_name = |routine: &MeasuredFunction<'_>| {
            let name = routine.module.node(routine.function.subprogram?).string("name")?;
            Some((
                format!("{}::{}", routine.rust_module, name.split('<').next()?),
                routine.path.clone(),
            ))
        };
        let functions: FxHashSet<_> = self.measured.iter().filter_map(full_name).collect();
        for routine in &mut self.measured {
            let name = &routine.rust_module;
            let mut ends = name.match_indices("::").map(|(offset, _)| offset).chain([name.len()]);
            let end = ends
                .find(|&end| functions.contains(&(name[..end].to_owned(), routine.path.clone())));
            if let Some(outer) = end.and_then(|end| name[..end].rfind("::")) {
                routine.rust_module.truncate(outer);
            }
        }
    }

    fn note_addresses(&mut self, module: &'m Module<'m>, id: SymbolId) {
        let name = module[id].name;
        let routine = |id: SymbolId| self.numbers.get(module[id].name).copied();
        if self.numbers.contains_key(name) {
            self.pointed_to.extend(module.addresses_taken(id).filter_map(routine));
        } else if module[id].kind == SymbolKind::Variable && !name.starts_with("vtable") {
            self.pointed_to.extend(module.references(id).filter_map(routine));
        } else if module[id].kind == SymbolKind::Variable
            && let Ok(table) = module.variable(id)
            && let Some(Value::Aggregate(members)) = &table.initializer
        {
            for (index, member) in members.iter().enumerate() {
                if let Value::Symbol(method, 0) = member.value
                    && let Some((offset, _)) = table.ty.member(index as u64)
                    && let Some(method) = routine(method)
                {
                    self.slots.push((name, offset, method));
                }
            }
        }
    }

    /// The routines that a function which is not measured can call.
    pub fn callbacks(&self, module: &'m Module<'m>, id: SymbolId) -> Vec<RoutineId> {
        let mut known = self.callbacks.borrow_mut();
        let found = known.entry(module[id].name).or_insert_with(|| {
            let reached = self.reachable(vec![(module, id)], |name| self.routine(name).is_none());
            reached.iter().filter_map(|(module, id)| self.routine(module[*id].name)).collect()
        });
        found.clone()
    }

    /// The routines that take `parameters` and that a pointer can lead to. If it was loaded from a
    /// `slot`, the vtable may be known too.
    pub fn by_pointer(
        &self,
        slot: Option<(Option<&str>, u64)>,
        parameters: &[Type],
    ) -> BTreeSet<RoutineId> {
        let fits = |id: &RoutineId| self.measured[*id as usize].function.parameters == parameters;
        let Some((table, offset)) = slot else {
            return self.pointed_to.iter().copied().filter(fits).collect();
        };
        self.slots
            .iter()
            .filter(|&&(slot_table, slot_offset, _)| {
                slot_offset == offset && table.is_none_or(|table| table == slot_table)
            })
            .map(|&(_, _, routine)| routine)
            .filter(fits)
            .collect()
    }
}

fn is_mangled(name: &str) -> bool {
    rustc_demangle::try_demangle(name).is_ok()
}

pub fn direct(callee: &Callee<'_>) -> Option<SymbolId> {
    match callee {
        Callee::Pointer(Value::Symbol(id, _)) => Some(*id),
        _ => None,
    }
}

/// The namespaces round a function, up to any `impl`, closure, type or trait.
fn namespace(module: &Module<'_>, subprogram: MetadataId, symbol: &str) -> String {
    // A method's scope is its type, which may be in another module than its `impl`.
    if let Some((home, _)) =
        format!("{:#}", rustc_demangle::demangle(symbol)).split_once("::<impl ")
        && !home.contains('<')
    {
        return modules(home.split("::"));
    }
    let scopes = std::iter::successors(module.node(subprogram).link("scope"), |&id| {
        module.node(id).link("scope")
    });
    let scopes = scopes.map(|id| module.node(id)).filter(|scope| scope.kind() == "DINamespace");
    let names: Vec<_> = scopes.filter_map(|scope| scope.string("name")).collect();
    modules(names.iter().rev().map(String::as_str))
}

/// Debug information does not tell a type or a trait from a module, but Rust's naming does.
/// Derived code sits in a constant named `_`.
fn modules<'a>(mut path: impl Iterator<Item = &'a str>) -> String {
    let is_module =
        |name: &&str| *name != "_" && !name.starts_with(|c: char| c == '{' || c.is_uppercase());
    let crate_name = path.next();
    let segments: Vec<&str> = crate_name.into_iter().chain(path.take_while(is_module)).collect();
    segments.join("::")
}
