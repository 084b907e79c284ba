//! What a set of entries can reach in a call graph. Where the compiled code leaves that open, the
//! search errs toward reaching more.

use std::collections::{BTreeSet, VecDeque};

use rustc_hash::{FxHashMap, FxHashSet};

use super::call_sites::SourceLine;
use super::declarations::{
    CLOSURE_OBJECT, Declarations, FUNCTION_POINTER, FunctionDeclaration, MentionedNames,
};
use super::graph::{CallGraph, GraphFunction, NodeRole};
use crate::llvm::symbol;
use crate::text;

/// How a function was first reached.
pub struct Arrival {
    pub function: usize,
    /// The function that leads here. An entry has none, nor has what the runtime calls.
    pub from: Option<usize>,
    pub link: Link,
}

#[derive(Clone)]
pub enum Link {
    Entry,
    /// The runtime calls it, whatever the entries are.
    Hook,
    /// `through` is the first node of unmeasured code on the way, if there is any.
    Reference {
        site: Option<SourceLine>,
        through: Option<usize>,
    },
    /// The caller can pass it in, or gets it back.
    Given,
    /// The caller's code is handed a value of its type, as `Hash::hash` is a hasher.
    Handed,
    /// A closure or an async block that escapes the function that defines it.
    Nested,
    /// Named in the source of a function whose instances do not show all that it can call.
    Named,
}

/// What a name is to the functions that are looked up by it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum By {
    /// Their own name.
    Name,
    /// Their own name, if they return an `impl Trait`.
    OpaqueName,
    /// The trait that they belong to.
    Trait,
    /// The type that they implement a trait for.
    Type,
    /// The same, for [`Link::Handed`], which goes on from them to other types.
    HandedType,
    /// The type that they drop.
    DroppedType,
}

pub struct ReachSearch<'a> {
    graph: &'a CallGraph,
    declarations: &'a Declarations,
    /// For each function, whether the search stops short of it.
    blocked: &'a [bool],
    visited: Vec<bool>,
    /// Each node with the way that leads to it.
    pending: VecDeque<(usize, Option<usize>, Link)>,
    /// Functions to enter with all their instances, once no node is pending.
    seeds: Vec<Arrival>,
    seeded: Vec<bool>,
    /// A key goes once it is used, so that many entries take no longer than one that reaches as far.
    index: FxHashMap<(By, String), Vec<usize>>,
    /// The traits that a caller can bring an implementation of.
    bounds: FxHashSet<String>,
    /// The types whose parts have been followed for arguments, and for calls by name.
    given_types: FxHashSet<String>,
    named_types: FxHashSet<String>,
    /// By trait, the generic arguments that its methods are called with, and by which function.
    handed: FxHashMap<String, Vec<(usize, String)>>,
    pub reached: Vec<bool>,
    /// Callers come before their callees.
    pub arrivals: Vec<Arrival>,
    /// The functions whose calls were followed by name.
    pub by_name: Vec<usize>,
}

impl<'a> ReachSearch<'a> {
    pub fn run(
        graph: &'a CallGraph,
        declarations: &'a Declarations,
        entries: &[usize],
        blocked: &'a [bool],
    ) -> Self {
        let mut search = Self {
            graph,
            declarations,
            blocked,
            visited: vec![false; graph.nodes.len()],
            pending: VecDeque::new(),
            seeds: Vec::new(),
            seeded: vec![false; blocked.len()],
            index: index(graph, declarations),
            bounds: FxHashSet::default(),
            given_types: FxHashSet::default(),
            named_types: FxHashSet::default(),
            handed: FxHashMap::default(),
            reached: vec![false; blocked.len()],
            arrivals: Vec::new(),
            by_name: Vec::new(),
        };
        for &function in entries {
            search.enter(Arrival { function, from: None, link: Link::Entry });
        }
        search.follow_references();
        search.pending.extend(graph.hooks.iter().map(|&node| (node, None, Link::Hook)));
        let closures = closures(graph);
        loop {
            search.follow_references();
            if search.seeds.is_empty() {
                search.seed_closures(&closures);
                search.seed_handed_types();
            }
            if search.seeds.is_empty() {
                return search;
            }
            for seed in std::mem::take(&mut search.seeds) {
                search.enter(seed);
            }
        }
    }

    fn arrive(&mut self, arrival: Arrival) {
        if !std::mem::replace(&mut self.reached[arrival.function], true) {
            self.arrivals.push(arrival);
        }
    }

    fn follow_references(&mut self) {
        while let Some((id, mut from, link)) = self.pending.pop_front() {
            let node = &self.graph.nodes[id];
            if std::mem::replace(&mut self.visited[id], true) {
                continue;
            }
            if let Some((from, symbol)) = from.zip(node.symbol.as_deref())
                && let Some((implemented, arguments)) = generic_trait_method(symbol)
            {
                self.handed.entry(implemented).or_default().push((from, arguments));
            }
            let onward = match (node.role, link) {
                (NodeRole::TestCode, _) => continue,
                (NodeRole::Instance(function), _) if self.blocked[function] => continue,
                (NodeRole::Instance(function), link) => {
                    self.arrive(Arrival { function, from, link });
                    from = Some(function);
                    None
                }
                (NodeRole::Passage, Link::Reference { site, through }) => {
                    let is_named = |&id: &usize| self.graph.nodes[id].symbol.is_some();
                    let through = through.filter(is_named).or(Some(id));
                    Some(Link::Reference { site, through })
                }
                (NodeRole::Passage, link) => Some(link),
            };
            for (to, site) in node.edges.iter().filter(|(to, _)| !self.visited[*to]) {
                let direct = || Link::Reference { site: site.clone(), through: None };
                self.pending.push_back((*to, from, onward.clone().unwrap_or_else(direct)));
            }
        }
    }

    /// Enters a function as an unknown caller would: with any arguments that its signature allows.
    fn enter(&mut self, arrival: Arrival) {
        let graph = self.graph;
        let declarations = self.declarations;
        let id = arrival.function;
        if self.blocked[id] || std::mem::replace(&mut self.seeded[id], true) {
            return;
        }
        self.arrive(arrival);
        let function = &graph.functions[id];
        let instances = graph.instances_of(id);
        // What starts a `main` also reports its result.
        let starts = graph.starts.iter().filter(|&&start| {
            graph.nodes[start].edges.iter().any(|(to, _)| instances.contains(to))
        });
        let link = Link::Reference { site: None, through: None };
        let nodes = instances.iter().chain(starts);
        self.pending.extend(nodes.map(|&node| (node, Some(id), link.clone())));

        let Some(declaration) = declaration_of(function, declarations) else { return };
        let is_named = !function.is_closure();
        if is_named {
            self.seed_arguments(id, &declaration.signature);
        }
        // The compiler leaves out of an instance what its constants rule out.
        if instances.is_empty() || (is_named && declarations.takes_constants(declaration)) {
            self.by_name.push(id);
            self.seed_by_name(id, declaration);
        } else if is_named && declaration.is_opaque {
            // A function in the result's type is called only from the caller's instances.
            self.seed(id, Link::Given, By::Name, declarations.behind_values(&declaration.values));
            let called = declarations.with_originals(&declaration.body.names);
            self.seed(id, Link::Given, By::OpaqueName, called);
        }
    }

    /// Seeds the implementations that values of these types can bring along, and their `Drop`s.
    fn seed_arguments(&mut self, from: usize, signature: &MentionedNames) {
        let graph = self.graph;
        let declarations = self.declarations;
        let MentionedNames { mut traits, mut names } =
            declarations.expand(signature, &mut self.given_types);
        traits.retain(|bound| self.bounds.insert(bound.clone()));
        // What is given for a bound such as `F: Fn()` shows in the instances, so needs no guess.
        // A closure becomes a trait object or a pointer through a shim that the compiler writes.
        for (bound, suffix) in [(CLOSURE_OBJECT, "6vtable"), (FUNCTION_POINTER, "9call_once")] {
            if traits.contains(bound) {
                let values = declarations.behind_values(&declarations.values);
                self.seed(from, Link::Given, By::Name, values);
                let shims = graph.nodes.iter().enumerate().filter(|(_, node)| {
                    let symbol = node.symbol.as_deref().unwrap_or_default();
                    symbol.contains("6FnOnce") && symbol.contains(suffix)
                });
                self.pending.extend(shims.map(|(node, _)| (node, Some(from), Link::Given)));
            }
        }
        let given = self.seed(from, Link::Given, By::Trait, traits).into_iter();
        let given = given.filter_map(|function| symbol::implementation(&function.path));
        names.extend(given.map(|(owner, _)| owner.to_owned()));
        self.seed(from, Link::Given, By::DroppedType, names);
    }

    /// Seeds each function that a body names. Operators, loops and formatting name none, so it also
    /// seeds every trait method of the types that the body and those functions mention.
    fn seed_by_name(&mut self, from: usize, declaration: &FunctionDeclaration) {
        let declarations = self.declarations;
        let mut mentions = declaration.body.clone();
        mentions.extend(&declaration.signature);
        let names = declarations.with_originals(&mentions.names);
        for callee in self.seed(from, Link::Named, By::Name, names) {
            if let Some(declaration) = declaration_of(callee, declarations) {
                mentions.extend(&declaration.signature);
            }
        }
        let types = declarations.expand(&mentions, &mut self.named_types).names;
        self.seed(from, Link::Named, By::Type, types);
    }

    /// The implementations at hand may use little of what they are handed, and a caller's own all
    /// of it: each trait method of those types, and of the types that these lead to.
    fn seed_handed_types(&mut self) {
        let open = self.handed.extract_if(|implemented, _| self.bounds.contains(implemented));
        let mut calls: Vec<_> = open.flat_map(|(_, calls)| calls).collect();
        calls.sort();
        for (from, arguments) in calls {
            let mut types: BTreeSet<_> = text::words(&arguments).map(str::to_owned).collect();
            while !types.is_empty() {
                let mut onward = MentionedNames::default();
                for method in self.seed(from, Link::Handed, By::HandedType, types) {
                    if let Some(declaration) = declaration_of(method, self.declarations) {
                        onward.extend(&declaration.signature);
                    }
                }
                types = self.declarations.with_originals(&onward.names);
            }
        }
    }

    fn seed_closures(&mut self, closures: &[(usize, usize)]) {
        for &(parent, function) in closures {
            // Any instance of a seed may hand its closure out, not just the one seen.
            let is_done = if self.seeded[parent] { &self.seeded } else { &self.reached };
            if self.reached[parent] && !is_done[function] && !self.blocked[function] {
                self.seeds.push(Arrival { function, from: Some(parent), link: Link::Nested });
            }
        }
    }

    /// Seeds the functions that go by one of `names`, and returns those that no earlier call has
    /// found in the same way.
    fn seed(
        &mut self,
        from: usize,
        link: Link,
        by: By,
        names: BTreeSet<String>,
    ) -> Vec<&'a GraphFunction> {
        let mut found = Vec::new();
        for name in names {
            for function in self.index.remove(&(by, name)).unwrap_or_default() {
                self.seeds.push(Arrival { function, from: Some(from), link: link.clone() });
                found.push(&self.graph.functions[function]);
            }
        }
        found
    }
}

fn index(graph: &CallGraph, declarations: &Declarations) -> FxHashMap<(By, String), Vec<usize>> {
    let mut index = FxHashMap::<_, Vec<_>>::default();
    for (id, function) in graph.functions.iter().enumerate() {
        if function.is_closure() {
            continue;
        }
        let mut add = |by, name: &str| index.entry((by, name.to_owned())).or_default().push(id);
        add(By::Name, function.name());
        if declaration_of(function, declarations).is_some_and(|declaration| declaration.is_opaque) {
            add(By::OpaqueName, function.name());
        }
        match symbol::implementation(&function.path) {
            Some((owner, implemented)) => {
                add(By::Trait, implemented);
                add(By::Type, owner);
                add(By::HandedType, owner);
                if implemented == "Drop" {
                    add(By::DroppedType, owner);
                }
            }
            None => add(By::Trait, function.path.rsplit("::").nth(1).unwrap_or_default()),
        }
    }
    index
}

/// The declaration of `function`, or for a closure that of the function around it.
fn declaration_of<'a>(
    function: &GraphFunction,
    declarations: &'a Declarations,
) -> Option<&'a FunctionDeclaration> {
    let name = symbol::last_segment(symbol::outside_closures(&function.path));
    declarations.of(&function.place, name)
}

/// The trait and the arguments of an instance such as `<u8 as Hash>::hash::<Hasher>`. Those of an
/// iterator's methods are closures, which the search has seen.
fn generic_trait_method(mangled: &str) -> Option<(String, String)> {
    // Checking the start of the v0 symbol first spares demangling all the others.
    mangled.strip_prefix("_RINv")?.strip_prefix(['X', 'Y'])?;
    let path = symbol::path(mangled);
    let (_, implemented) =
        symbol::implementation(&path).filter(|_| !path.contains(" as core::iter::"))?;
    let whole = format!("{:#}", rustc_demangle::demangle(mangled));
    let (_, arguments) = whole.split_once(&format!(">::{}::<", symbol::last_segment(&path)))?;
    Some((implemented.to_owned(), arguments.to_owned()))
}

/// Each closure and async block, after the function that defines it.
fn closures(graph: &CallGraph) -> Vec<(usize, usize)> {
    // Implementations of one trait for one type share a path, so the nearest before it is meant.
    let mut latest = FxHashMap::default();
    let mut pairs = Vec::new();
    for (id, function) in graph.functions.iter().enumerate() {
        if function.is_closure()
            && let Some((parent, _)) = function.path.rsplit_once("::")
        {
            pairs.push((parent, latest.get(parent).copied(), id));
        }
        latest.insert(function.path.as_str(), id);
    }
    let parent = |(path, before, id): (_, Option<usize>, _)| {
        Some((before.or_else(|| latest.get(path).copied())?, id))
    };
    pairs.into_iter().filter_map(parent).collect()
}
