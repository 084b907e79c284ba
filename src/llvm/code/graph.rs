//! Joins the units of one program as the linker would, and computes the prints of its functions.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use rustc_hash::FxHashMap;

use super::layout::imported_name;
use super::{CompiledFunction, Contents, Edge, Node, Unit, lasting_name, mix};
use crate::llvm::home::Home;
use crate::model::{Abilities, Part, Print, Prints, digest};

/// How many levels of constants are followed to tell functions of the same name apart. There must
/// be a limit, as constants in C can form a cycle.
const MAX_CONSTANT_DEPTH: usize = 4;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Plain,
    /// A function with counters. They say whether a test ran it, so its callers' prints stop here.
    Counted,
    /// A function with counters that shares its name with a different one. The name does not say
    /// which of them is called, so its callers' prints include its local digest.
    Namesake,
    /// The harness's entry for one test.
    Entry,
    /// The harness's table of tests, or the `main` that holds the table's length. Both change with
    /// any new test, so their bytes do not count.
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

/// A [`Node`] whose edges have been resolved to nodes of the graph.
struct Linked {
    local_digest: u64,
    name: u64,
    role: Role,
    abilities: Abilities,
    withheld: Abilities,
    edges: std::ops::Range<u32>,
}

/// The nodes that define each exported symbol, by the symbol's digest.
struct Definitions {
    /// The first definition. For a Rust symbol the linker takes this one, as the program's objects
    /// come before its libraries.
    first: FxHashMap<u64, u32>,
    /// Further definitions in C objects. See [`Unit::rivals`].
    rivals: FxHashMap<u64, Vec<u32>>,
}

impl<'a> Graph<'a> {
    pub fn new(units: &'a [Unit]) -> Self {
        let mut starts = Vec::with_capacity(units.len());
        let mut node_count = 0;
        for unit in units {
            starts.push(node_count);
            node_count += unit.nodes.len();
        }
        let mut graph = Self {
            units,
            starts,
            nodes: Vec::new(),
            edges: Vec::new(),
            is_live: Vec::new(),
            imports: 0,
        };
        let definitions = graph.definitions();
        graph.link(&definitions);
        graph.assign_roles();
        graph.find_live_nodes();
        graph.imports = graph.digest_of_imports(&definitions);
        graph
    }

    fn definitions(&self) -> Definitions {
        let mut first = FxHashMap::default();
        for (symbol, node) in self.across_units(|unit| &unit.exports) {
            first.entry(symbol).or_insert(node as u32);
        }
        let mut rivals = FxHashMap::<u64, Vec<u32>>::default();
        for (symbol, node) in self.across_units(|unit| &unit.rivals) {
            if first[&symbol] != node as u32 {
                rivals.entry(symbol).or_default().push(node as u32);
            }
        }
        Definitions { first, rivals }
    }

    /// Copies the nodes of all units into the graph, and resolves their edges.
    fn link(&mut self, definitions: &Definitions) {
        for (unit, &start) in self.units.iter().zip(&self.starts) {
            let mut edges_start = 0;
            for &Node { local_digest, name, edges_end, abilities, withheld, .. } in &unit.nodes {
                let first_edge = self.edges.len() as u32;
                for edge in &unit.edges[edges_start..edges_end as usize] {
                    match edge {
                        Edge::Node(node) => self.edges.push(start as u32 + node),
                        Edge::Symbol(symbol) => {
                            self.edges.extend(definitions.first.get(symbol));
                            if let Some(rivals) = definitions.rivals.get(symbol) {
                                self.edges.extend(rivals);
                            }
                        }
                    }
                }
                edges_start = edges_end as usize;
                let edges = first_edge..self.edges.len() as u32;
                let role = Role::Plain;
                self.nodes.push(Linked { local_digest, name, role, abilities, withheld, edges });
            }
        }
    }

    /// A digest of the C symbols that live code uses and that no unit defines.
    fn digest_of_imports(&self, definitions: &Definitions) -> u64 {
        let imports: BTreeSet<u64> = self
            .across_units(|unit| &unit.imports)
            .into_iter()
            .filter(|(symbol, node)| self.is_live[*node] && !definitions.first.contains_key(symbol))
            .map(|(symbol, _)| symbol)
            .collect();
        imports.into_iter().fold(0, mix)
    }

    /// Gives [`Abilities::UNKNOWN_CODE`] to each node that uses a C symbol which no unit defines, unless
    /// the symbol `is_known`.
    pub fn mark_unknown_imports(&mut self, is_known: impl Fn(&str) -> bool) {
        let names = self.units.iter().flat_map(|unit| &unit.import_names);
        let mut unknown: BTreeSet<u64> =
            names.filter(|name| !is_known(imported_name(name))).map(digest).collect();
        for (symbol, _) in self.units.iter().flat_map(|unit| &unit.exports) {
            unknown.remove(symbol);
        }
        for (symbol, node) in self.across_units(|unit| &unit.imports) {
            if unknown.contains(&symbol) {
                self.nodes[node].abilities |= Abilities::UNKNOWN_CODE;
            }
        }
    }

    fn find_live_nodes(&mut self) {
        let mut is_live = vec![false; self.nodes.len()];
        let mut pending = self.roots();
        while let Some(node) = pending.pop() {
            if !is_live[node] {
                is_live[node] = true;
                pending.extend(self.targets(node));
            }
        }
        self.is_live = is_live;
    }

    /// Lists the items of the source that the program has code of. The first unit must be that of
    /// the program's own crate.
    pub fn contents(&self) -> Contents {
        let mut contents = Contents::default();
        let first_library_node = self.units.first().map_or(0, |unit| unit.nodes.len());
        for (home, node) in self.across_units(|unit| &unit.homes) {
            let is_own = node < first_library_node;
            if !is_own && !self.is_live[node] {
                continue;
            }
            match home {
                Home::Item { library, path } => {
                    let node = &self.nodes[node];
                    let is_counted = matches!(node.role, Role::Counted | Role::Namesake);
                    let counted_as = is_counted.then_some(node.name);
                    contents.functions.push(CompiledFunction {
                        library,
                        path,
                        counted_as,
                        is_compiled_by_program: is_own,
                    });
                }
                Home::Unknown => contents.has_unknown_function = true,
                Home::None => {}
            }
        }
        contents
    }

    /// Concatenates one of the lists of every unit, and renumbers its nodes for the graph.
    fn across_units<T: Copy>(&self, list: fn(&Unit) -> &Vec<(T, u32)>) -> Vec<(T, usize)> {
        let units = self.units.iter().zip(&self.starts);
        let all = units.flat_map(|(unit, start)| {
            list(unit).iter().map(move |&(key, node)| (key, start + node as usize))
        });
        all.collect()
    }

    fn roots(&self) -> Vec<usize> {
        let units = self.units.iter().zip(&self.starts);
        units
            .flat_map(|(unit, start)| unit.roots.iter().map(move |&root| start + root as usize))
            .collect()
    }

    fn targets(&self, node: usize) -> impl Iterator<Item = usize> {
        let edges = &self.nodes[node].edges;
        self.edges[edges.start as usize..edges.end as usize].iter().map(|&target| target as usize)
    }

    /// The digest of a node, and of the anonymous constants within `depth` edges of it.
    fn with_constants(&self, node: usize, depth: usize) -> u64 {
        let mut state = self.nodes[node].local_digest;
        if depth == 0 {
            return state;
        }
        for constant in self.targets(node).filter(|&target| self.nodes[target].name == 0) {
            state = mix(state, self.with_constants(constant, depth - 1));
        }
        state
    }

    fn assign_roles(&mut self) {
        self.mark_counted_functions();
        self.mark_harness();
        // A constant that only looked like a test's entry is the user's data, and all of it counts.
        for (unblanked, node) in self.across_units(|unit| &unit.unblanked) {
            let node = &mut self.nodes[node];
            if node.role != Role::Entry {
                node.local_digest = mix(node.local_digest, unblanked);
            }
        }
    }

    /// Assigns [`Role::Counted`] and [`Role::Namesake`].
    fn mark_counted_functions(&mut self) {
        let mut by_name = FxHashMap::<_, Vec<_>>::default();
        for (hash, node) in self.across_units(|unit| &unit.counted) {
            self.nodes[node].role = Role::Counted;
            by_name.entry(self.nodes[node].name).or_default().push((hash, node));
        }
        for functions in by_name.values() {
            let (first_hash, _) = functions[0];
            let are_copies = functions.iter().all(|&(hash, _)| hash == first_hash);
            if are_copies {
                continue;
            }
            let digests: Vec<_> = functions
                .iter()
                .map(|&(_, node)| self.with_constants(node, MAX_CONSTANT_DEPTH))
                .collect();
            let have_same_code = digests.iter().all(|&digest| digest == digests[0]);
            if have_same_code {
                continue;
            }
            for (&(_, node), digest) in functions.iter().zip(digests) {
                self.nodes[node].role = Role::Namesake;
                self.nodes[node].local_digest = digest;
            }
        }
    }

    /// Assigns [`Role::Harness`] and [`Role::Entry`]. Any constant can look like a test's entry, so
    /// we accept only those in a table that the harness's `main` refers to.
    fn mark_harness(&mut self) {
        let possible_entries: BTreeSet<_> =
            self.across_units(|unit| &unit.tests).into_iter().map(|(_, node)| node).collect();
        let is_table = |&node: &usize| {
            self.nodes[node].name == 0
                && self.targets(node).next().is_some()
                && self.targets(node).all(|target| possible_entries.contains(&target))
        };
        let mut harnesses = Vec::new();
        for root in self.roots() {
            // The root is C's `main`, which refers to Rust's unless that was inlined.
            for main in self.targets(root).chain([root]) {
                if self.nodes[main].role == Role::Plain
                    && let Some(table) = self.targets(main).find(is_table)
                {
                    harnesses.push((main, table));
                }
            }
        }
        for (main, table) in harnesses {
            let entries: Vec<_> = self.targets(table).collect();
            for entry in entries {
                self.nodes[entry].role = Role::Entry;
            }
            self.nodes[main].role = Role::Harness;
            self.nodes[table].role = Role::Harness;
        }
    }

    pub fn prints(&self) -> Prints {
        let mut walk = Walk::new(self);
        let counted = self.across_units(|unit| &unit.counted);
        let by_name = counted.iter().map(|&(_, node)| (self.nodes[node].name, node));
        let functions = walk.prints_by_key(by_name);
        let tests = walk.prints_by_key(self.entries());
        let opaque = self.units.iter().map(|unit| unit.opaque).fold(0, u64::wrapping_add);
        let startup = self.startup_print(opaque, &mut walk);
        let parts = functions.values().chain(tests.values()).copied();
        let whole = combined(startup.digest, parts).digest;
        let provides = self.units.iter().map(|unit| unit.provides).fold(opaque, u64::wrapping_add);
        let names = counted.into_iter().map(|(hash, node)| (hash, self.nodes[node].name)).collect();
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

    /// The print of all that can run around any test. `opaque` is the sum of each [`Unit::opaque`].
    fn startup_print(&self, opaque: u64, walk: &mut Walk<'_>) -> Print {
        let print_of_root = |root: usize| match self.nodes[root].role {
            Role::Counted => without_abilities(self.nodes[root].name),
            _ => walk.print(root),
        };
        let roots: BTreeSet<Print> = self.roots().into_iter().map(print_of_root).collect();
        let mut startup = combined(opaque, roots);
        if self.units.iter().any(|unit| unit.has_unread_code) {
            startup.abilities |= Abilities::UNKNOWN_CODE;
        }
        for (list, node) in self.across_units(|unit| &unit.gathered) {
            let member = mix(list, walk.print(node).digest);
            startup.digest = startup.digest.wrapping_add(member);
        }
        startup
    }

    /// The harness's entries, each under the digest of every string that may be its test's name.
    fn entries(&self) -> Vec<(u64, usize)> {
        let mut entries = self.across_units(|unit| &unit.tests);
        entries.retain(|&(_, node)| self.nodes[node].role == Role::Entry);
        entries
    }

    /// A short digest of each node. Comparing them with those of an earlier build tells
    /// [`Self::trace`] which code is new.
    pub fn pieces(&self) -> impl Iterator<Item = u32> {
        self.nodes.iter().map(|node| node.local_digest as u32)
    }

    /// The names along a shortest path from `part` to code that `is_new`, through code without
    /// counters. If no code is new, this returns just the name of a function, and nothing for other
    /// parts.
    pub fn trace(&self, part: &Part, is_new: impl Fn(u32) -> bool) -> Vec<String> {
        let starts = self.nodes_of(part);
        let mut came_from: FxHashMap<_, _> = starts.iter().map(|&node| (node, None)).collect();
        let mut found = match part {
            Part::Function(_) => starts.first().copied(),
            _ => None,
        };
        let mut pending = VecDeque::from(starts);
        while let Some(node) = pending.pop_front() {
            let Linked { role, local_digest, .. } = self.nodes[node];
            if role != Role::Harness && is_new(local_digest as u32) {
                found = Some(node);
                break;
            }
            for target in self.targets(node).filter(|&target| self.is_traversed(target)) {
                if let Entry::Vacant(unvisited) = came_from.entry(target) {
                    unvisited.insert(Some(node));
                    pending.push_back(target);
                }
            }
        }
        let way_back: Vec<_> = std::iter::successors(found, |node| came_from[node]).collect();
        way_back.into_iter().rev().filter_map(|node| self.name_of(node)).collect()
    }

    /// The nodes at which the print of `part` starts.
    fn nodes_of(&self, part: &Part) -> Vec<usize> {
        match part {
            Part::Function(name) => {
                let counted =
                    self.across_units(|unit| &unit.counted).into_iter().map(|(_, node)| node);
                counted.filter(|&node| self.nodes[node].name == *name).collect()
            }
            Part::Test(name) => {
                let entries = self.entries().into_iter();
                entries.filter(|(test, _)| test == name).map(|(_, node)| node).collect()
            }
            _ => self.roots(),
        }
    }

    fn name_of(&self, node: usize) -> Option<String> {
        let unit = self.starts.partition_point(|&start| start <= node) - 1;
        lasting_name(self.units[unit].symbol(node - self.starts[unit]))
    }

    /// Whether a print that reaches this node goes on through it.
    fn is_traversed(&self, node: usize) -> bool {
        matches!(self.nodes[node].role, Role::Plain | Role::Harness)
    }
}

fn without_abilities(digest: u64) -> Print {
    Print { digest, abilities: Abilities::default() }
}

fn combined(start: u64, prints: impl IntoIterator<Item = Print>) -> Print {
    prints.into_iter().fold(without_abilities(start), |all, print| Print {
        digest: mix(all.digest, print.digest),
        abilities: all.abilities | print.abilities,
    })
}

/// Computes prints, those of callees first. Tarjan's algorithm for strongly connected components
/// finds the functions that call each other in a cycle, and the print of each covers them all.
struct Walk<'g> {
    graph: &'g Graph<'g>,
    prints: Vec<Option<Print>>,
    marks: Vec<Mark>,
    /// The stack of the nodes that have been visited and have no print yet.
    open: Vec<usize>,
}

/// The state of one node in Tarjan's algorithm.
#[derive(Clone, Copy, Default)]
struct Mark {
    /// The node's position in [`Walk::open`], counted from 1. It is 0 until the node is visited.
    position: u32,
    /// The lowest position that the node is known to reach.
    lowest: u32,
}

impl Mark {
    fn reaches(&mut self, position: u32) {
        self.lowest = self.lowest.min(position);
    }
}

impl<'g> Walk<'g> {
    fn new(graph: &'g Graph<'g>) -> Self {
        let count = graph.nodes.len();
        Self {
            graph,
            prints: vec![None; count],
            marks: vec![Mark::default(); count],
            open: Vec::new(),
        }
    }

    /// Combines the prints of the nodes that share a key. Their order and any duplicates do not count.
    fn prints_by_key(
        &mut self,
        nodes: impl IntoIterator<Item = (u64, usize)>,
    ) -> BTreeMap<u64, Print> {
        let mut groups: BTreeMap<u64, BTreeSet<Print>> = BTreeMap::new();
        for (key, node) in nodes {
            groups.entry(key).or_default().insert(self.print(node));
        }
        groups.into_iter().map(|(key, prints)| (key, combined(0, prints))).collect()
    }

    /// The search keeps its path in a vector, as a long chain of calls could overflow the stack.
    fn print(&mut self, start: usize) -> Print {
        let graph = self.graph;
        let mut path = Vec::new();
        let mut entering = self.prints[start].is_none().then_some(start);
        loop {
            if let Some(node) = entering.take() {
                self.open.push(node);
                let position = self.open.len() as u32;
                self.marks[node] = Mark { position, lowest: position };
                path.push((node, graph.targets(node).filter(|&target| graph.is_traversed(target))));
            }
            let Some((node, targets)) = path.last_mut() else { break };
            let node = *node;
            let next = targets.find(|&target| self.prints[target].is_none());
            match next {
                Some(target) => match self.marks[target].position {
                    0 => entering = Some(target),
                    position => self.marks[node].reaches(position),
                },
                None => {
                    path.pop();
                    let Mark { position, lowest } = self.marks[node];
                    match path.last() {
                        Some(&(caller, _)) if lowest < position => {
                            self.marks[caller].reaches(lowest)
                        }
                        _ => self.close(position as usize - 1),
                    }
                }
            }
        }
        self.prints[start].expect("a walk closes all that it opens")
    }

    /// Computes the prints of the open nodes from `first` on, which are one cycle or a single node.
    fn close(&mut self, first: usize) {
        let members = self.open.split_off(first);
        let prints: Vec<_> = members.iter().map(|&node| self.of_one(node)).collect();
        // A sum does not depend on which member of the cycle was visited first.
        let sum = prints.iter().map(|print| print.digest).fold(0, u64::wrapping_add);
        let abilities = combined(0, prints.iter().copied()).abilities;
        for (node, print) in members.into_iter().zip(prints) {
            self.prints[node] = Some(Print { digest: mix(print.digest, sum), abilities });
        }
    }

    /// The print of a node and its targets. Targets in the same cycle have no print yet, and count
    /// by their local digest.
    fn of_one(&self, node: usize) -> Print {
        let Linked { local_digest, role, abilities, withheld, .. } = self.graph.nodes[node];
        let targets = self.graph.targets(node).filter_map(|target| {
            match (self.graph.nodes[target].role, self.prints[target]) {
                (Role::Entry, _) => None,
                (Role::Counted, _) => Some(without_abilities(0)),
                (Role::Namesake, _) | (_, None) => {
                    Some(without_abilities(self.graph.nodes[target].local_digest))
                }
                (_, print) => print,
            }
        });
        let start = if role == Role::Harness { 0 } else { local_digest };
        let print = combined(start, targets);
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
            let local_digest = mix(at as u64, u64::from(edited == Some(at)));
            let edges_end = unit.edges.len() as u32;
            let abilities = Abilities::default();
            let withheld = Abilities::default();
            let name = at as u64 + 1;
            unit.nodes.push(Node {
                local_digest,
                name,
                edges_end,
                symbol_end: 0,
                abilities,
                withheld,
            });
            if *is_counted {
                unit.counted.push((at as u64, at as u32));
            }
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
                let leads_there =
                    |&at: &usize| nodes[at].0.iter().any(|&to| passed.contains(&(to as usize)));
                reaches.extend((0..12).filter(leads_there));
            }
            let before = prints(&nodes, None);
            let after = prints(&nodes, Some(edited));
            for (name, print) in &before.functions {
                let has_changed = *print != after.functions[name];
                prop_assert_eq!(has_changed, reaches.contains(&(*name as usize - 1)));
            }
        }
    }
}
