//! A function's control flow, without the blocks from which it can only panic.

use std::collections::BTreeSet;

use super::program::{Block, Edge};
use crate::probing::ir::{Function, Op};

pub struct ControlFlow {
    successors: Vec<Vec<usize>>,
    /// The blocks on a way from the entry to a return, in reverse postorder.
    pub order: Vec<usize>,
}

impl ControlFlow {
    pub fn new(function: &Function<'_>) -> Self {
        let last = |block: usize| function.blocks[block].instructions.last().map(|last| &last.op);
        let blocks = 0..function.blocks.len();
        let mut graph = Self {
            successors: blocks.clone().map(|block| successors(last(block))).collect(),
            order: Vec::new(),
        };
        let returns = blocks.filter(|&block| matches!(last(block), Some(Op::Return(_))));
        let live = graph.leading_to(returns.collect(), None);
        for successors in &mut graph.successors {
            successors.retain(|block| live.contains(block));
        }
        // Each block on the stack comes with how many of its successors have been looked at.
        let mut stack = if live.contains(&0) { vec![(0, 0)] } else { Vec::new() };
        let mut visited = BTreeSet::from([0]);
        while let Some((block, done)) = stack.pop() {
            match graph.successors[block].get(done) {
                Some(&next) => {
                    stack.push((block, done + 1));
                    if visited.insert(next) {
                        stack.push((next, 0));
                    }
                }
                None => graph.order.push(block),
            }
        }
        graph.order.reverse();
        graph
    }

    /// The blocks that lead to `goals` without passing through `barrier`.
    fn leading_to(&self, mut goals: Vec<usize>, barrier: Option<usize>) -> BTreeSet<usize> {
        let mut predecessors = vec![Vec::new(); self.successors.len()];
        for (block, successors) in self.successors.iter().enumerate() {
            for &next in successors {
                predecessors[next].push(block);
            }
        }
        let mut found: BTreeSet<usize> = barrier.into_iter().collect();
        while let Some(block) = goals.pop() {
            if found.insert(block) {
                goals.extend(&predecessors[block]);
            }
        }
        found
    }

    /// Gives the blocks their edges. `decision` numbers a way out of a block if the source has a
    /// choice there, and `mark` numbers the loop that starts at a block.
    pub fn connect(
        &self,
        blocks: &mut [Block],
        mut decision: impl FnMut(usize, usize) -> Option<u32>,
        mut mark: impl FnMut(usize) -> u32,
    ) {
        for &block in &self.order {
            let next = &self.successors[block];
            let edge = |(way, &to)| {
                let decision = if next.len() > 1 { decision(block, way) } else { None };
                Edge { to, decision, repeats: None }
            };
            blocks[block].edges = next.iter().enumerate().map(edge).collect();
        }
        // Inner loops first, so that going round an outer one forgets their marks too.
        for (position, &header) in self.order.iter().enumerate().rev() {
            let later = self.order[position..].iter().copied();
            let latches: Vec<_> =
                later.filter(|&block| self.successors[block].contains(&header)).collect();
            if latches.is_empty() {
                continue;
            }
            let body = self.leading_to(latches.clone(), Some(header));
            let edges = body.iter().flat_map(|&block| &blocks[block].edges);
            let inside = edges
                .flat_map(|edge| [edge.decision, edge.repeats.as_ref().map(|&(mark, _)| mark)]);
            let repeats = (mark(header), inside.flatten().collect::<Vec<_>>());
            for latch in latches {
                for edge in blocks[latch].edges.iter_mut().filter(|edge| edge.to == header) {
                    edge.repeats = Some(repeats.clone());
                }
            }
        }
    }
}

fn successors(last: Option<&Op<'_>>) -> Vec<usize> {
    let targets = match last {
        Some(Op::Jump(to)) => vec![*to],
        Some(Op::Branch { then, otherwise, .. }) => vec![*then, *otherwise],
        Some(Op::Switch { cases, default, .. }) => {
            cases.iter().map(|&(_, block)| block).chain([*default]).collect()
        }
        Some(Op::Call(call)) => call.continues.iter().map(|&(normal, _)| normal).collect(),
        _ => Vec::new(),
    };
    let mut seen = BTreeSet::new();
    targets.into_iter().map(|block| block.index()).filter(|&block| seen.insert(block)).collect()
}
