//! Counts that the compiler derives from counters by adding and subtracting.

use super::{Result, Unreadable};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    Zero,
    Counter(u32),
    /// The sum of the operands of the expression with this index.
    Sum(u32),
    /// Their difference.
    Difference(u32),
}

impl Term {
    fn expression(self) -> Option<usize> {
        match self {
            Self::Sum(index) | Self::Difference(index) => Some(index as usize),
            Self::Zero | Self::Counter(_) => None,
        }
    }
}

/// A function's expressions, each after those that it refers to.
#[derive(Debug, Default)]
pub struct Formulas {
    steps: Vec<(usize, [Term; 2])>,
}

impl Formulas {
    /// Takes the operands of each expression, in the order of their indexes.
    pub(super) fn new(expressions: &[[Term; 2]]) -> Result<Self> {
        let mut entered = vec![false; expressions.len()];
        let mut done = entered.clone();
        let mut steps = Vec::with_capacity(expressions.len());
        // A long `match` makes a chain too deep for recursion.
        let mut stack: Vec<usize> = (0..expressions.len()).rev().collect();
        while let Some(&index) = stack.last() {
            let operands = expressions[index];
            entered[index] = true;
            let mut needed = operands.iter().filter_map(|term| term.expression());
            match needed.find(|&operand| done.get(operand) != Some(&true)) {
                Some(operand) if entered.get(operand) == Some(&false) => stack.push(operand),
                Some(_) => return Err(Unreadable::damaged("a counter expression has no value")),
                None => {
                    stack.pop();
                    if !std::mem::replace(&mut done[index], true) {
                        steps.push((index, operands));
                    }
                }
            }
        }
        Ok(Self { steps })
    }

    /// Returns the count of any term for these counters. `scratch` is reused between calls.
    ///
    /// After a panic, or an exit in the middle of a function, a derived count can be negative
    /// (rust-lang/rust#78544), so the arithmetic is signed and the result is clamped.
    pub fn evaluate<'a>(
        &self,
        counters: &'a [u64],
        scratch: &'a mut Vec<[i64; 2]>,
    ) -> impl Fn(Term) -> u64 + use<'a> {
        let value = move |term, operands: &[[i64; 2]]| match term {
            Term::Zero => 0,
            Term::Counter(index) => counters.get(index as usize).map_or(0, |&count| count as i64),
            Term::Sum(index) => operands.get(index as usize).map_or(0, |[a, b]| a.wrapping_add(*b)),
            Term::Difference(index) => {
                operands.get(index as usize).map_or(0, |[a, b]| a.wrapping_sub(*b))
            }
        };
        scratch.clear();
        scratch.resize(self.steps.len(), [0, 0]);
        for &(index, operands) in &self.steps {
            scratch[index] = operands.map(|term| value(term, scratch));
        }
        move |term| value(term, scratch).max(0) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::Term::*;
    use super::*;

    #[test]
    fn only_the_result_is_clamped() {
        let formulas =
            Formulas::new(&[[Difference(1), Counter(2)], [Counter(0), Counter(1)]]).unwrap();
        let mut scratch = Vec::new();
        let count = formulas.evaluate(&[1, 2, 5], &mut scratch);
        assert_eq!([Difference(1), Sum(1), Sum(0), Zero].map(count), [0, 3, 4, 0]);
    }

    #[test]
    fn cycles_and_dangling_references_are_refused() {
        assert!(Formulas::new(&[[Sum(1), Zero], [Sum(0), Zero]]).is_err());
        assert!(Formulas::new(&[[Sum(7), Zero]]).is_err());
    }
}
