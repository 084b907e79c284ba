//! What a set of entries can reach in a call graph. Where the compiled code leaves that open, the
//! search errs toward reaching more.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::call_sites::Site;
use super::declarations::{CLOSURE_OBJECT, Declarations, FUNCTION_POINTER, Mentions};
use super::graph::{Function, Graph, Role};
use crate::llvm::symbol;

/// How a function was first reached.
#[derive(Clone)]
pub struct Arrival {
    pub function: usize,
    /// The function that leads here. An entry has none.
    pub from: Option<usize>,
    pub link: Link,
}

#[derive(Clone)]
pub enum Link {
    Entry,
    /// `through` is the first node of unmeasured code on the way, if there is any.
    Reference {
        site: Option<Site>,
        through: Option<usize>,
    },
    /// The caller can pass it in, or gets it back.
    Given,
    /// A closure or an async block that escapes the function that defines it.
    Nested,
    /// Named in the source of a generic function that has no instance.
    Named,
}

pub struct Search<'a> {
    graph: &'a Graph,
    declarations: &'a Declarations,
    /// For each function, whether the search stops short of it.
    blocked: &'a [bool],
    visited: Vec<bool>,
    /// Each node with the way that leads to it.
    pending: VecDeque<(usize, Option<usize>, Link)>,
    /// Functions to enter with all their instances, once no node is pending.
    seeds: VecDeque<Arrival>,
    seeded: Vec<bool>,
    pub reached: Vec<bool>,
    /// Callers come before their callees.
    pub arrivals: Vec<Arrival>,
    /// The functions whose calls were followed by name.
    pub uncompiled: Vec<usize>,
}

impl<'a> Search<'a> {
    pub fn run(
        graph: &'a Graph,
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
            seeds: VecDeque::new(),
            seeded: vec![false; blocked.len()],
            reached: vec![false; blocked.len()],
            arrivals: Vec::new(),
            uncompiled: Vec::new(),
        };
        for &function in entries {
            search.enter(Arrival { function, from: None, link: Link::Entry });
        }
        let closures = closures(graph);
        loop {
            search.follow_references();
            if search.seeds.is_empty() {
                let escaped = closures.iter().filter(|&&(parent, closure)| {
                    // Any instance of a seed may hand its closure out, not just the one seen.
                    let is_done =
                        if search.seeded[parent] { &search.seeded } else { &search.reached };
                    search.reached[parent] && !is_done[closure] && !blocked[closure]
                });
                search.seeds.extend(escaped.map(|&(parent, function)| Arrival {
                    function,
                    from: Some(parent),
                    link: Link::Nested,
                }));
            }
            if search.seeds.is_empty() {
                return search;
            }
            std::mem::take(&mut search.seeds).into_iter().for_each(|seed| search.enter(seed));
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
            let onward = match (node.role, link) {
                (Role::TestCode, _) => continue,
                (Role::Instance(function), _) if self.blocked[function] => continue,
                (Role::Instance(function), link) => {
                    self.arrive(Arrival { function, from, link });
                    from = Some(function);
                    None
                }
                (Role::Passage, Link::Reference { site, through }) => {
                    let is_named = |&id: &usize| self.graph.nodes[id].symbol.is_some();
                    let through = through.filter(is_named).or(Some(id));
                    Some(Link::Reference { site, through })
                }
                (Role::Passage, link) => Some(link),
            };
            for (to, site) in node.edges.iter().filter(|(to, _)| !self.visited[*to]) {
                let direct = || Link::Reference { site: site.clone(), through: None };
                self.pending.push_back((*to, from, onward.clone().unwrap_or_else(direct)));
            }
        }
    }

    /// Enters a function as an unknown caller would: with any arguments that its signature allows.
    fn enter(&mut self, arrival: Arrival) {
        let (graph, id) = (self.graph, arrival.function);
        if self.blocked[id] || std::mem::replace(&mut self.seeded[id], true) {
            return;
        }
        let (function, is_entry) = (&graph.functions[id], arrival.from.is_none());
        let mut instances = function.instances.clone();
        if instances.is_empty() {
            // A blanket implementation is compiled under the name of each type that uses it.
            let twins = &graph.functions[graph.starting_at(&function.place)];
            let twins = twins.iter().filter(|twin| twin.name() == function.name());
            instances.extend(twins.flat_map(|twin| &twin.instances));
        }
        self.arrive(arrival);
        let is_compiled = !instances.is_empty();
        if is_entry && function.name() == "main" {
            instances.extend(&graph.constructors);
        }
        let link = Link::Reference { site: None, through: None };
        self.pending.extend(instances.into_iter().map(|node| (node, Some(id), link.clone())));

        let name = symbol::last_segment(symbol::outside_closures(&function.path));
        let Some(declaration) = self.declarations.of(&function.place, name) else { return };
        if name == function.name() {
            self.seed_arguments(id, &self.declarations.expand(declaration.signature.clone()));
        }
        if !is_compiled {
            self.uncompiled.push(id);
            let mut mentions = declaration.body.clone();
            mentions.extend(&declaration.signature);
            self.seed_by_name(id, mentions);
        }
    }

    /// Seeds the implementations that values of these types can bring along, and their `Drop`s.
    fn seed_arguments(&mut self, from: usize, Mentions { traits, names }: &Mentions) {
        let values = &self.declarations.values;
        // What is given for a bound such as `F: Fn()` shows in the instances, so needs no guess.
        let takes_closure = traits.contains(CLOSURE_OBJECT);
        let takes_function = takes_closure || traits.contains(FUNCTION_POINTER);
        let given = self.graph.functions.iter().filter_map(|f| symbol::implementation(&f.path));
        let given: Vec<_> = given.filter(|(_, name)| traits.contains(*name)).collect();
        self.seed(from, Link::Given, |function| match symbol::implementation(&function.path) {
            Some((owner, "Drop")) => names.contains(owner) || given.iter().any(|g| g.0 == owner),
            Some((_, implemented)) => traits.contains(implemented),
            None => {
                let owner = function.path.rsplit("::").nth(1).unwrap_or_default();
                traits.contains(owner) || takes_function && values.contains(function.name())
            }
        });
        // A closure becomes a trait object or a pointer through a shim that the compiler writes.
        let shims = [("6vtable", takes_closure), ("9call_once", traits.contains(FUNCTION_POINTER))];
        for (suffix, _) in shims.into_iter().filter(|(_, is_wanted)| *is_wanted) {
            let nodes = self.graph.nodes.iter().enumerate().filter(|(_, node)| {
                node.symbol.as_ref().is_some_and(|s| s.contains("6FnOnce") && s.contains(suffix))
            });
            self.pending.extend(nodes.map(|(node, _)| (node, Some(from), Link::Given)));
        }
    }

    /// Seeds each function that a body names. Operators, loops and formatting name none, so it also
    /// seeds every trait method of the types that the body and those functions mention.
    fn seed_by_name(&mut self, from: usize, mut mentions: Mentions) {
        let called = self.declarations.with_originals(&mentions.names);
        for function in self.graph.functions.iter().filter(|f| called.contains(f.name())) {
            let declaration = self.declarations.of(&function.place, function.name());
            declaration.into_iter().for_each(|callee| mentions.extend(&callee.signature));
        }
        let types = self.declarations.expand(mentions).names;
        self.seed(from, Link::Named, |function| {
            called.contains(function.name())
                || symbol::implementation(&function.path).is_some_and(|(t, _)| types.contains(t))
        });
    }

    fn seed(&mut self, from: usize, link: Link, wanted: impl Fn(&Function) -> bool) {
        for (id, function) in self.graph.functions.iter().enumerate() {
            let is_closure = function.name().starts_with('{');
            if !self.seeded[id] && !is_closure && wanted(function) {
                self.seeds.push_back(Arrival {
                    function: id,
                    from: Some(from),
                    link: link.clone(),
                });
            }
        }
    }
}

/// Each closure and async block, after the function that defines it.
fn closures(graph: &Graph) -> Vec<(usize, usize)> {
    // Implementations of one trait for one type share a path, so the nearest before it is meant.
    let mut latest = FxHashMap::default();
    let mut pairs = Vec::new();
    for (id, function) in graph.functions.iter().enumerate() {
        let parent = function.path.rsplit_once("::").filter(|(_, name)| name.starts_with('{'));
        pairs.extend(parent.map(|(parent, _)| (parent, latest.get(parent).copied(), id)));
        latest.insert(function.path.as_str(), id);
    }
    let parent = |(path, before, id): (_, Option<usize>, _)| {
        Some((before.or_else(|| latest.get(path).copied())?, id))
    };
    pairs.into_iter().filter_map(parent).collect()
}
