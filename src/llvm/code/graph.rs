//! One program's units joined as the linker joins them, and the prints that follow.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use rustc_hash::FxHashMap;

use super::{CompiledFunction, Contents, Edge, Node, Unit, lasting_name, mix};
use crate::llvm::home::Home;
use crate::model::{Abilities, Part, Print, Prints, digest};

/// How far constants are followed to tell namesakes apart. Those of C can form a circle.
const NESTING: usize = 4;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Plain,
    /// A test's counters say whether it got here, so no print goes on through it.
    Counted,
    /// It has counters and a namesake, so its name alone does not say which is called.
    Namesake,
    /// The harness's entry for one test.
    Entry,
    /// The harness's table, or the `main` that has its length. Both change with any new test.
    Harness,
}

pub struct Graph<'a> {
    units: &'a [Unit],
    /// The number of each unit's first node.
    starts: Vec<usize>,
    nodes: Vec<Linked>,
    edges: Vec<u32>,
    /// For each node, whether the linker keeps it.
    is_live: Vec<bool>,
    /// See [`Prints::imports`].
    imports: u64,
}

struct Linked {
    own: u64,
    name: u64,
    role: Role,
    abilities: Abilities,
    withheld: Abilities,
    edges: std::ops::Range<u32>,
}

impl<'a> Graph<'a> {
    pub fn new(units: &'a [Unit]) -> Self {
        let ends = units.iter().scan(0, |end, unit| Some((*end, *end += unit.nodes.len()).0));
        let (nodes, edges, is_live) = Default::default();
        let mut graph = Self { units, starts: ends.collect(), nodes, edges, is_live, imports: 0 };
        // Of Rust's definitions the first wins, as the program's own objects come before its libraries.
        let mut exports = FxHashMap::default();
        for (symbol, node) in graph.listed(|unit| &unit.exports) {
            exports.entry(symbol).or_insert(node as u32);
        }
        let mut rivals = FxHashMap::<u64, Vec<u32>>::default();
        for (symbol, node) in graph.listed(|unit| &unit.rivals) {
            if exports[&symbol] != node as u32 {
                rivals.entry(symbol).or_default().push(node as u32);
            }
        }
        for (unit, &start) in units.iter().zip(&graph.starts) {
            let mut from = 0;
            for &Node { own, name, edges_end, abilities, withheld, .. } in &unit.nodes {
                let first = graph.edges.len() as u32;
                for edge in &unit.edges[from..edges_end as usize] {
                    match edge {
                        Edge::Node(node) => graph.edges.push(start as u32 + node),
                        Edge::Symbol(symbol) => {
                            graph.edges.extend(exports.get(symbol));
                            graph.edges.extend(rivals.get(symbol).into_iter().flatten());
                        }
                    }
                }
                from = edges_end as usize;
                let edges = first..graph.edges.len() as u32;
                graph.nodes.push(Linked {
                    own,
                    name,
                    role: Role::Plain,
                    abilities,
                    withheld,
                    edges,
                });
            }
        }
        graph.assign_roles();
        graph.find_live_nodes();
        let imports = graph.listed(|unit| &unit.imports).into_iter();
        let imports =
            imports.filter(|(symbol, at)| graph.is_live[*at] && !exports.contains_key(symbol));
        let imports: BTreeSet<u64> = imports.map(|(symbol, _)| symbol).collect();
        graph.imports = imports.into_iter().fold(0, mix);
        graph
    }

    /// Gives [`Abilities::UNKNOWN_CODE`] to each node that uses a C symbol which no unit defines, unless
    /// the symbol `is_known`.
    pub fn mark_unknown_imports(&mut self, is_known: impl Fn(&str) -> bool) {
        let names = self.units.iter().flat_map(|unit| &unit.import_names);
        let mut unknown: BTreeSet<u64> = names
            .filter(|name| !is_known(super::layout::imported_name(name)))
            .map(digest)
            .collect();
        for (symbol, _) in self.units.iter().flat_map(|unit| &unit.exports) {
            unknown.remove(symbol);
        }
        for (symbol, node) in self.listed(|unit| &unit.imports) {
            if unknown.contains(&symbol) {
                self.nodes[node].abilities |= Abilities::UNKNOWN_CODE;
            }
        }
    }

    fn find_live_nodes(&mut self) {
        let mut is_live = vec![false; self.nodes.len()];
        let mut pending = self.roots();
        while let Some(node) = pending.pop() {
            if !std::mem::replace(&mut is_live[node], true) {
                pending.extend(self.targets(node));
            }
        }
        self.is_live = is_live;
    }

    /// The first unit must be the program's own.
    pub fn contents(&self) -> Contents {
        let mut contents = Contents::default();
        let own_nodes = self.units.first().map_or(0, |unit| unit.nodes.len());
        for (home, at) in self.listed(|unit| &unit.homes) {
            let is_own = at < own_nodes;
            match home {
                _ if !is_own && !self.is_live[at] => {}
                Home::Item { library, path } => {
                    let node = &self.nodes[at];
                    let is_counted = matches!(node.role, Role::Counted | Role::Namesake);
                    let counted_as = is_counted.then_some(node.name);
                    contents.functions.push(CompiledFunction { library, path, counted_as, is_own });
                }
                Home::Unknown => contents.has_unknown_function = true,
                Home::None => {}
            }
        }
        contents
    }

    /// One of the units' lists, with nodes by their numbers in the graph.
    fn listed<T: Copy>(&self, list: fn(&Unit) -> &Vec<(T, u32)>) -> Vec<(T, usize)> {
        let units = self.units.iter().zip(&self.starts);
        let all = units.flat_map(|(unit, start)| {
            list(unit).iter().map(move |&(key, node)| (key, start + node as usize))
        });
        all.collect()
    }

    fn roots(&self) -> Vec<usize> {
        let units = self.units.iter().zip(&self.starts);
        units
            .flat_map(|(unit, start)| unit.roots.iter().map(move |&at| start + at as usize))
            .collect()
    }

    fn targets(&self, node: usize) -> impl Iterator<Item = usize> {
        let edges = &self.nodes[node].edges;
        self.edges[edges.start as usize..edges.end as usize].iter().map(|&target| target as usize)
    }

    /// The digest of a node, and of those without a name that it leads to.
    fn with_constants(&self, node: usize, depth: usize) -> u64 {
        let constants = self.targets(node).filter(|&to| depth > 0 && self.nodes[to].name == 0);
        constants.fold(self.nodes[node].own, |own, to| mix(own, self.with_constants(to, depth - 1)))
    }

    fn assign_roles(&mut self) {
        let mut by_name = FxHashMap::<_, Vec<_>>::default();
        for (hash, node) in self.listed(|unit| &unit.counted) {
            self.nodes[node].role = Role::Counted;
            by_name.entry(self.nodes[node].name).or_default().push((hash, node));
        }
        for all in by_name.values().filter(|all| all.iter().any(|(hash, _)| *hash != all[0].0)) {
            let owns: Vec<_> =
                all.iter().map(|&(_, at)| self.with_constants(at, NESTING)).collect();
            if owns.iter().any(|own| *own != owns[0]) {
                for (&(_, node), own) in all.iter().zip(owns) {
                    (self.nodes[node].role, self.nodes[node].own) = (Role::Namesake, own);
                }
            }
        }

        // Only the harness's `main` leads to its entries, whatever else may look like one.
        let entries: BTreeSet<_> =
            self.listed(|unit| &unit.tests).into_iter().map(|(_, at)| at).collect();
        let is_table = |&node: &usize| {
            self.nodes[node].name == 0
                && self.targets(node).next().is_some()
                && self.targets(node).all(|target| entries.contains(&target))
        };
        let roots = self.roots().into_iter();
        let mains = roots.flat_map(|root| self.targets(root).chain([root]));
        let mains = mains.filter(|&main| self.nodes[main].role == Role::Plain);
        let found: Vec<_> =
            mains.filter_map(|main| Some((main, self.targets(main).find(is_table)?))).collect();
        for (main, table) in found {
            for entry in Vec::from_iter(self.targets(table)) {
                self.nodes[entry].role = Role::Entry;
            }
            (self.nodes[main].role, self.nodes[table].role) = (Role::Harness, Role::Harness);
        }
        for (unblanked, node) in self.listed(|unit| &unit.unblanked) {
            let node = &mut self.nodes[node];
            if node.role != Role::Entry {
                node.own = mix(node.own, unblanked);
            }
        }
    }

    pub fn prints(&self) -> Prints {
        let mut walk = Walk::new(self);
        let mut grouped = |members: Vec<(u64, usize)>| {
            let mut groups: BTreeMap<u64, BTreeSet<Print>> = BTreeMap::new();
            members
                .into_iter()
                .for_each(|(key, at)| _ = groups.entry(key).or_default().insert(walk.print(at)));
            BTreeMap::from_iter(groups.into_iter().map(|(key, prints)| (key, joined(0, prints))))
        };
        let counted = self.listed(|unit| &unit.counted);
        let functions = grouped(counted.iter().map(|&(_, at)| (self.nodes[at].name, at)).collect());
        let tests = grouped(self.entries());

        let opaque = self.units.iter().fold(0, |sum: u64, unit| sum.wrapping_add(unit.opaque));
        let roots = self.roots().into_iter().map(|root| match self.nodes[root].role {
            Role::Counted => plain(self.nodes[root].name),
            _ => walk.print(root),
        });
        let mut startup = joined(opaque, BTreeSet::from_iter(roots));
        if self.units.iter().any(|unit| unit.has_unread_code) {
            startup.abilities |= Abilities::UNKNOWN_CODE;
        }
        let mut members = BTreeSet::new();
        for (list, node) in self.listed(|unit| &unit.gathered) {
            let member = mix(list, walk.print(node).digest);
            // The roots already stand for each constructor, once.
            if !members.insert(member) || list != 0 {
                startup.digest = startup.digest.wrapping_add(member);
            }
        }
        let whole =
            joined(startup.digest, functions.values().chain(tests.values()).copied()).digest;
        let provides = self.units.iter().map(|unit| unit.provides).fold(opaque, u64::wrapping_add);
        let names = counted.into_iter().map(|(hash, at)| (hash, self.nodes[at].name)).collect();
        Prints {
            functions,
            names,
            tests,
            startup,
            whole,
            has_probe: false,
            is_optimized: false,
            imports: self.imports,
            provides,
        }
    }

    fn entries(&self) -> Vec<(u64, usize)> {
        let mut entries = self.listed(|unit| &unit.tests);
        entries.retain(|&(_, node)| self.nodes[node].role == Role::Entry);
        entries
    }

    /// Short digests of all pieces of code, by which [`Self::trace`] tells which are new.
    pub fn pieces(&self) -> impl Iterator<Item = u32> {
        self.nodes.iter().map(|node| node.own as u32)
    }

    /// The names along a shortest way from `part` to code that `is_new`, through code without
    /// counters. If none is new, only the name of the part.
    pub fn trace(&self, part: &Part, is_new: impl Fn(u32) -> bool) -> Vec<String> {
        let starts = match part {
            Part::Function(name) => {
                let counted = self.listed(|unit| &unit.counted).into_iter().map(|(_, node)| node);
                counted.filter(|&node| self.nodes[node].name == *name).collect()
            }
            Part::Test(name) => self
                .entries()
                .into_iter()
                .filter(|(own, _)| own == name)
                .map(|(_, at)| at)
                .collect(),
            _ => self.roots(),
        };
        let mut came_from = FxHashMap::from_iter(starts.iter().map(|&node| (node, None)));
        let mut pending = VecDeque::from(starts.clone());
        let mut found = starts.first().copied().filter(|_| matches!(part, Part::Function(_)));
        while let Some(node) = pending.pop_front() {
            if self.nodes[node].role != Role::Harness && is_new(self.nodes[node].own as u32) {
                found = Some(node);
                break;
            }
            for target in self.targets(node).filter(|&target| self.is_passed(target)) {
                came_from
                    .entry(target)
                    .or_insert_with(|| (pending.push_back(target), Some(node)).1);
            }
        }
        let way = Vec::from_iter(std::iter::successors(found, |node| came_from[node]));
        let name = |node: usize| {
            let unit = self.starts.partition_point(|&start| start <= node) - 1;
            lasting_name(self.units[unit].symbol(node - self.starts[unit]))
        };
        way.into_iter().rev().filter_map(name).collect()
    }

    /// Whether a print that reaches this node goes on through it.
    fn is_passed(&self, node: usize) -> bool {
        matches!(self.nodes[node].role, Role::Plain | Role::Harness)
    }
}

fn plain(digest: u64) -> Print {
    Print { digest, abilities: Abilities::default() }
}

fn joined(start: u64, prints: impl IntoIterator<Item = Print>) -> Print {
    prints.into_iter().fold(plain(start), |all, print| Print {
        digest: mix(all.digest, print.digest),
        abilities: all.abilities | print.abilities,
    })
}

/// Works prints out callees first. Functions that call each other in a circle are found by Tarjan's
/// algorithm, and each one's print covers them all.
struct Walk<'g> {
    graph: &'g Graph<'g>,
    prints: Vec<Option<Print>>,
    /// For the nodes on `open`, their position there from 1, and the lowest that they can reach.
    marks: Vec<(u32, u32)>,
    open: Vec<usize>,
}

impl<'g> Walk<'g> {
    fn new(graph: &'g Graph<'g>) -> Self {
        let count = graph.nodes.len();
        Self { graph, prints: vec![None; count], marks: vec![(0, 0); count], open: Vec::new() }
    }

    fn print(&mut self, start: usize) -> Print {
        let graph = self.graph;
        let mut path = Vec::new();
        let mut entering = self.prints[start].is_none().then_some(start);
        loop {
            if let Some(node) = entering.take() {
                self.open.push(node);
                self.marks[node] = (self.open.len() as u32, self.open.len() as u32);
                path.push((node, graph.targets(node).filter(|&target| graph.is_passed(target))));
            }
            let Some((node, targets)) = path.last_mut() else { break };
            let node = *node;
            let next = targets.find(|&target| self.prints[target].is_none());
            match next {
                Some(target) if self.marks[target].0 == 0 => entering = Some(target),
                Some(target) => self.marks[node].1 = self.marks[node].1.min(self.marks[target].0),
                None => {
                    path.pop();
                    let (position, lowest) = self.marks[node];
                    match path.last() {
                        Some(&(caller, _)) if lowest < position => {
                            self.marks[caller].1 = self.marks[caller].1.min(lowest)
                        }
                        _ => self.close(position as usize - 1),
                    }
                }
            }
        }
        self.prints[start].expect("a walk closes all that it opens")
    }

    /// Gives their prints to the open nodes from `first` on, which are one circle or one node.
    fn close(&mut self, first: usize) {
        let members = self.open.split_off(first);
        let prints: Vec<_> = members.iter().map(|&node| self.of_one(node)).collect();
        let sum = prints.iter().fold(0, |sum: u64, print| sum.wrapping_add(print.digest));
        let abilities = joined(0, prints.iter().copied()).abilities;
        for (node, print) in members.into_iter().zip(prints) {
            self.prints[node] = Some(Print { digest: mix(print.digest, sum), abilities });
        }
    }

    fn of_one(&self, node: usize) -> Print {
        let Linked { own, role, abilities, withheld, .. } = self.graph.nodes[node];
        let targets = self.graph.targets(node).filter_map(|target| {
            match (self.graph.nodes[target].role, self.prints[target]) {
                (Role::Entry, _) => None,
                (Role::Counted, _) => Some(plain(0)),
                (Role::Namesake, _) | (_, None) => Some(plain(self.graph.nodes[target].own)),
                (_, print) => print,
            }
        });
        let print = joined(if role == Role::Harness { 0 } else { own }, targets);
        Print { abilities: (abilities | print.abilities).without(withheld), ..print }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    /// Each node's targets, and whether it has counters.
    fn prints(nodes: &[(Vec<u32>, bool)], edited: Option<usize>) -> Prints {
        let mut unit = Unit::default();
        for (at, (targets, is_counted)) in nodes.iter().enumerate() {
            unit.edges.extend(targets.iter().copied().map(Edge::Node));
            let own = mix(at as u64, u64::from(edited == Some(at)));
            let edges_end = unit.edges.len() as u32;
            let (abilities, withheld) = Default::default();
            let name = at as u64 + 1;
            unit.nodes.push(Node { own, name, edges_end, symbol_end: 0, abilities, withheld });
            unit.counted.extend(is_counted.then_some((at as u64, at as u32)));
        }
        Graph::new(&[unit]).prints()
    }

    proptest! {
            #![proptest_config(crate::testing::seeded())]
            #[test]
            fn an_edit_changes_just_the_prints_that_reach_it_past_no_counter(
                nodes in vec((vec(0..12u32, 0..4), proptest::bool::weighted(0.3)), 12),
                edited in 0..12usize,
            ) {
                let mut reaches = BTreeSet::from([edited]);
                for _ in &nodes {
                    let passed: Vec<_> = reaches.iter().copied().filter(|&at| !nodes[at].1).collect();
                    let leads_there = |&at: &usize| nodes[at].0.iter().any(|&to| passed.contains(&(to as usize)));
                    reaches.extend((0..12).filter(leads_there));
                }
    let before = prints(&nodes, None);
    let after = prints(&nodes, Some(edited));
                for (name, print) in &before.functions {
                    prop_assert_eq!(*print != after.functions[name], reaches.contains(&(*name as usize - 1)));
                }
            }
        }
}
