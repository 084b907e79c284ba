//! Some conditions with all that they are made of, operands first, so that no walk needs recursion.

use rustc_hash::FxHashSet;

use super::{Node, Operator, Term, Terms};

pub enum Gate {
    Constant {
        value: u128,
        width: u8,
    },
    Input(u32),
    /// The operands are positions in [`Cone::gates`].
    Apply(Operator, [usize; 3]),
}

pub struct Cone {
    pub gates: Vec<Gate>,
    /// Where each condition is in `gates`.
    pub roots: Vec<usize>,
}

impl Cone {
    pub fn new(terms: &Terms, conditions: &[Term]) -> Self {
        let mut seen = FxHashSet::default();
        let mut pending = conditions.to_vec();
        while let Some(term) = pending.pop() {
            if seen.insert(term)
                && let Node::Apply(_, operands) = terms.node(term)
            {
                pending.extend(operands);
            }
        }
        // A term is younger than its operands.
        let mut order: Vec<Term> = seen.into_iter().collect();
        order.sort_unstable();
        let position = |term: Term| order.partition_point(|&earlier| earlier < term);
        let gates = order.iter().map(|&term| match terms.node(term) {
            Node::Constant { width, .. } => {
                Gate::Constant { value: terms.bounds(term).least, width }
            }
            Node::Input(offset) => Gate::Input(offset),
            Node::Apply(operator, operands) => Gate::Apply(operator, operands.map(position)),
        });
        Self { gates: gates.collect(), roots: conditions.iter().copied().map(position).collect() }
    }

    /// Puts the value of each gate in `values`.
    pub fn evaluate(&self, byte_at: impl Fn(usize) -> u8, values: &mut Vec<u128>) {
        values.clear();
        for gate in &self.gates {
            values.push(match *gate {
                Gate::Constant { value, .. } => value,
                Gate::Input(offset) => byte_at(offset as usize).into(),
                Gate::Apply(operator, [a, b, c]) => {
                    operator.evaluate([values[a], values[b], values[c]])
                }
            });
        }
    }

    pub fn holds(&self, values: &[u128]) -> bool {
        self.roots.iter().all(|&root| values[root] == 1)
    }

    /// The offsets of the bytes that the conditions read.
    pub fn inputs(&self) -> impl Iterator<Item = usize> {
        self.gates.iter().filter_map(|gate| match gate {
            Gate::Input(offset) => Some(*offset as usize),
            _ => None,
        })
    }
}
