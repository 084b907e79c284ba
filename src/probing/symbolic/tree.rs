//! The tree of all decisions seen, and the order in which to try their other outcomes.
//!
//! A node stands for the inputs that meet the conditions on the way to it. When no node has an
//! outcome left, every input of the domain goes the way of some run.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::machine::Decision;
use super::term::Term;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NodeId(u32);

struct TreeNode {
    /// The node before this one, and the condition that leads here.
    edge: Option<(NodeId, Term)>,
    next: Next,
}

enum Next {
    Unseen,
    End,
    Choice(Choice),
}

struct Choice {
    site: u64,
    subject: Term,
    among: Option<u32>,
    /// An input that comes here.
    input: Rc<[u8]>,
    taken: Vec<(Term, NodeId)>,
}

/// What to ask the solver, to leave a node by a new way.
pub struct Question {
    pub kept: Vec<Term>,
    pub avoided: Vec<Term>,
    pub input: Rc<[u8]>,
}

/// The open nodes of one site.
#[derive(Default)]
struct OpenSite {
    nodes: VecDeque<NodeId>,
    outcomes: FxHashSet<u32>,
    among: Option<u32>,
    tries: u64,
}

impl OpenSite {
    /// The lowest rank goes first: sites that lead somewhere new, and then those that were tried
    /// least.
    fn rank(&self) -> u64 {
        let leads_to_new_code = self.among.is_some_and(|ways| self.outcomes.len() < ways as usize);
        if leads_to_new_code { self.tries } else { 4 * (self.tries + 1) }
    }
}

/// A run went another way than an earlier one that decided alike.
pub struct Inconsistent;

pub struct Tree {
    nodes: Vec<TreeNode>,
    sites: FxHashMap<u64, OpenSite>,
    /// Each site that has nodes, once, by its rank when it was put in and then by age.
    queue: BinaryHeap<Reverse<(u64, u64, u64)>>,
    clock: u64,
    /// Roughly the bytes that the tree holds.
    pub size: usize,
}

impl Tree {
    pub fn new() -> Self {
        let nodes = vec![TreeNode { edge: None, next: Next::Unseen }];
        Self { nodes, sites: FxHashMap::default(), queue: BinaryHeap::new(), clock: 0, size: 0 }
    }

    /// Adds a run, which is `whole` if it came to its end. A `promising` run's nodes go first.
    pub fn add(
        &mut self,
        decisions: &[Decision],
        input: &Rc<[u8]>,
        whole: bool,
        promising: bool,
    ) -> Result<(), Inconsistent> {
        let mut current = NodeId(0);
        self.size += input.len();
        for &Decision { site, subject, condition, outcome } in decisions {
            let seen = self.sites.entry(site).or_default();
            seen.outcomes.insert(outcome.number);
            seen.among = outcome.among;
            if let Next::Unseen = self.nodes[current.0 as usize].next {
                let among = outcome.among;
                let input = Rc::clone(input);
                let choice = Choice { site, subject, among, input, taken: Vec::with_capacity(2) };
                self.nodes[current.0 as usize].next = Next::Choice(choice);
                self.reopen(current, promising);
            }
            let fresh = NodeId(self.nodes.len() as u32);
            let Next::Choice(choice) = &mut self.nodes[current.0 as usize].next else {
                return Err(Inconsistent);
            };
            if (choice.site, choice.subject) != (site, subject) {
                return Err(Inconsistent);
            }
            current = match choice.taken.iter().find(|(known, _)| *known == condition) {
                Some(&(_, child)) => child,
                None => {
                    choice.taken.push((condition, fresh));
                    self.nodes
                        .push(TreeNode { edge: Some((current, condition)), next: Next::Unseen });
                    self.size += size_of::<TreeNode>() + 32;
                    fresh
                }
            };
        }
        match &mut self.nodes[current.0 as usize].next {
            _ if !whole => {}
            Next::Choice(_) => return Err(Inconsistent),
            next => *next = Next::End,
        }
        Ok(())
    }

    fn choice(&self, node: NodeId) -> Option<&Choice> {
        match &self.nodes[node.0 as usize].next {
            Next::Choice(choice) => Some(choice),
            _ => None,
        }
    }

    /// How many ways out of a node have been taken.
    pub fn ways_taken(&self, node: NodeId) -> usize {
        self.choice(node).map_or(0, |choice| choice.taken.len())
    }

    pub fn has_ways_left(&self, node: NodeId) -> bool {
        let among = self.choice(node).and_then(|choice| choice.among);
        among.is_none_or(|ways| self.ways_taken(node) < ways as usize)
    }

    /// Puts a node in line, unless all ways out of it have been taken.
    pub fn reopen(&mut self, node: NodeId, first: bool) {
        let Some(key) = self.choice(node).map(|choice| choice.site) else { return };
        if !self.has_ways_left(node) {
            return;
        }
        let site = self.sites.entry(key).or_default();
        if site.nodes.is_empty() {
            self.clock += 1;
            self.queue.push(Reverse((site.rank(), self.clock, key)));
        }
        if first { site.nodes.push_front(node) } else { site.nodes.push_back(node) }
    }

    pub fn has_open_nodes(&self) -> bool {
        !self.queue.is_empty()
    }

    /// Takes the most promising node out of the line.
    pub fn next_open(&mut self) -> Option<NodeId> {
        loop {
            let Reverse((rank, _, key)) = self.queue.pop()?;
            let site = self.sites.get_mut(&key)?;
            let node = if rank >= site.rank() { site.nodes.pop_front() } else { None };
            if node.is_some() {
                site.tries += 1;
            }
            if !site.nodes.is_empty() {
                self.clock += 1;
                self.queue.push(Reverse((site.rank(), self.clock, key)));
            }
            if let Some(node) = node.filter(|&node| self.has_ways_left(node)) {
                return Some(node);
            }
        }
    }

    pub fn question(&self, node: NodeId) -> Option<Question> {
        let choice = self.choice(node)?;
        let edge = |node: NodeId| self.nodes[node.0 as usize].edge;
        let edges = std::iter::successors(edge(node), |&(parent, _)| edge(parent));
        Some(Question {
            kept: edges.map(|(_, condition)| condition).collect(),
            avoided: choice.taken.iter().map(|&(condition, _)| condition).collect(),
            input: Rc::clone(&choice.input),
        })
    }
}
