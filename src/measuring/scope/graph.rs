//! The call graph: the sections of all object files, joined by symbol, and the source functions
//! that they are compiled from.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::call_sites::SourceLine;
use super::objects::{ObjectFile, Referent};
use crate::llvm::{Region, symbol};
use crate::model::Place;

/// Parts of the symbols that a global allocator or a panic handler defines, and that std calls.
const HOOKS: [&str; 4] = ["__rust_alloc", "__rust_dealloc", "__rust_realloc", "rust_begin_unwind"];

#[derive(Default)]
pub struct CallGraph {
    pub nodes: Vec<GraphNode>,
    /// The measured functions, in source order.
    pub functions: Vec<GraphFunction>,
    /// The nodes by which the runtime calls code that nothing else need refer to.
    pub hooks: Vec<usize>,
    /// The node of each program that the system starts, and that calls Rust's `main`.
    pub starts: Vec<usize>,
}

/// A compiled function, or data such as a vtable.
#[derive(Default)]
pub struct GraphNode {
    pub symbol: Option<String>,
    pub role: NodeRole,
    pub edges: Vec<(usize, Option<SourceLine>)>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum NodeRole {
    /// Data, or code that is not measured, such as std's.
    #[default]
    Passage,
    /// What a test does is no part of any use.
    TestCode,
    /// An instance of this one of [`CallGraph::functions`].
    Instance(usize),
}

/// A function in the source, which may be compiled several times.
pub struct GraphFunction {
    pub path: String,
    /// The place of its first region.
    pub place: Place,
    /// The nodes that are compiled from it. A generic function that nothing uses has none.
    pub instances: Vec<usize>,
}

impl GraphFunction {
    /// The last segment of its path.
    pub fn name(&self) -> &str {
        symbol::last_segment(&self.path)
    }

    /// Whether it is a closure or an async block.
    pub fn is_closure(&self) -> bool {
        self.name().starts_with('{')
    }
}

/// What the coverage map says of a region.
pub enum CodeOwner {
    Measured(Place),
    Test,
    /// Such as what a build script wrote.
    Other,
}

impl CallGraph {
    pub fn link(mut units: Vec<ObjectFile>, source_of: impl FnMut(&Region) -> CodeOwner) -> Self {
        let mut graph = Self::default();
        let roles = graph.add_functions(&units, source_of);
        let mut definitions = FxHashMap::<String, Vec<usize>>::default();
        let mut bases = Vec::new();
        for unit in &mut units {
            bases.push(graph.nodes.len());
            for section in &mut unit.sections {
                let id = graph.nodes.len();
                let role = section.symbols.iter().find_map(|symbol| roles.get(symbol));
                let role = role.copied().unwrap_or_default();
                if let NodeRole::Instance(function) = role {
                    graph.functions[function].instances.push(id);
                }
                let symbol = section.symbols.first().cloned();
                let name = symbol.as_deref().unwrap_or_default();
                if section.is_constructor || HOOKS.iter().any(|hook| name.contains(hook)) {
                    graph.hooks.push(id);
                }
                if name == "main" {
                    graph.starts.push(id);
                }
                if section.is_shared {
                    for symbol in section.symbols.drain(..) {
                        definitions.entry(symbol).or_default().push(id);
                    }
                }
                graph.nodes.push(GraphNode { symbol, role, edges: Vec::new() });
            }
        }
        for (unit, base) in units.into_iter().zip(bases) {
            for (node, section) in graph.nodes[base..].iter_mut().zip(unit.sections) {
                for (referent, site) in section.references {
                    match referent {
                        Referent::Section(index) => node.edges.push((base + index, site)),
                        // What is defined nowhere is std's or the system's. It can call our code
                        // only through an address that some node has taken.
                        Referent::Symbol(name) => {
                            let targets = definitions.get(&name).into_iter().flatten();
                            node.edges.extend(targets.map(|&target| (target, site.clone())));
                        }
                    }
                }
            }
        }
        graph
    }

    /// Returns the role of each symbol that has a coverage mapping.
    fn add_functions(
        &mut self,
        units: &[ObjectFile],
        mut source_of: impl FnMut(&Region) -> CodeOwner,
    ) -> FxHashMap<String, NodeRole> {
        let mut roles = FxHashMap::default();
        let mut symbols = BTreeMap::<_, Vec<&String>>::new();
        for mapping in units.iter().flat_map(|unit| &unit.mappings) {
            match mapping.regions.first().map(&mut source_of) {
                Some(CodeOwner::Measured(place)) => {
                    let key = (place, symbol::path(&mapping.symbol));
                    symbols.entry(key).or_default().push(&mapping.symbol);
                }
                Some(CodeOwner::Test) => {
                    roles.insert(mapping.symbol.clone(), NodeRole::TestCode);
                }
                Some(CodeOwner::Other) | None => {}
            }
        }
        for ((place, path), symbols) in symbols {
            let role = NodeRole::Instance(self.functions.len());
            roles.extend(symbols.into_iter().map(|symbol| (symbol.clone(), role)));
            self.functions.push(GraphFunction { path, place, instances: Vec::new() });
        }
        roles
    }

    /// A blanket implementation is compiled under the name of each type that uses it, so a function
    /// with no instance of its own takes theirs.
    pub fn instances_of(&self, id: usize) -> Vec<usize> {
        let function = &self.functions[id];
        if !function.instances.is_empty() {
            return function.instances.clone();
        }
        let twins = self.functions[self.starting_at(&function.place)].iter();
        let twins = twins.filter(|twin| twin.name() == function.name());
        twins.flat_map(|twin| twin.instances.clone()).collect()
    }

    /// The functions that start where `place` does: one, or a macro's expansions, or a blanket
    /// implementation under the name of each type.
    pub fn starting_at(&self, place: &Place) -> std::ops::Range<usize> {
        let order = |function: &GraphFunction| {
            (&function.place.path, function.place.span.start).cmp(&(&place.path, place.span.start))
        };
        let start = self.functions.partition_point(|function| order(function).is_lt());
        let end = self.functions.partition_point(|function| order(function).is_le());
        start..end
    }
}
