//! Counts that the compiler derives from counters by adding and subtracting.

use std::collections::BTreeMap;

use super::{Result, Unreadable};

/// How a count is obtained: from a counter, or from an expression over two other terms.
/// <https://llvm.org/docs/CoverageMappingFormat.html#coverage-mapping-counter>
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    Zero,
    Counter(u32),
    /// The sum of the operands of the expression with this index.
    Sum(u32),
    /// The difference of the operands of the expression with this index.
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

/// A function's counter expressions.
#[derive(Debug, Default)]
pub struct Formulas {
    /// Each expression's index and operands. An expression comes after those that it refers to.
    steps: Vec<(usize, [Term; 2])>,
    /// See [`Self::hidden`].
    is_hidden: bool,
}

/// A term written out as a sum of counters, each with its factor.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Form(BTreeMap<u32, i64>);

impl Form {
    /// Returns `self + other * times`.
    pub fn plus(&self, other: &Self, times: i64) -> Self {
        let mut factors = self.0.clone();
        for (counter, factor) in other.terms() {
            let sum = factors.entry(counter).or_default();
            *sum = sum.wrapping_add(factor.wrapping_mul(times));
        }
        factors.retain(|_, factor| *factor != 0);
        Self(factors)
    }

    /// Drops the counters for which `is_kept` is false.
    pub fn only(&self, is_kept: impl Fn(u32) -> bool) -> Self {
        Self(self.terms().filter(|&(counter, _)| is_kept(counter)).collect())
    }

    pub fn terms(&self) -> impl Iterator<Item = (u32, i64)> {
        self.0.iter().map(|(&counter, &factor)| (counter, factor))
    }

    pub fn factor(&self, counter: u32) -> i64 {
        self.0.get(&counter).copied().unwrap_or(0)
    }

    /// Whether the form has no counters.
    pub fn is_zero(&self) -> bool {
        self.0.is_empty()
    }

    /// The counter, if the form is a single counter with a factor of 1.
    pub fn counter(&self) -> Option<u32> {
        let (counter, factor) = self.terms().next()?;
        (factor == 1 && self.0.len() == 1).then_some(counter)
    }

    pub fn is_never_negative(&self) -> bool {
        self.terms().all(|(_, factor)| factor > 0)
    }
}

impl Formulas {
    /// The formulas of a function from `llvm-cov export`. Its "counters" are counts that llvm-cov
    /// has already derived, by expressions that we cannot see.
    pub(super) fn hidden() -> Self {
        Self { steps: Vec::new(), is_hidden: true }
    }

    /// Returns a function that gives the form of any term, or `None` if the formulas are hidden.
    pub(super) fn forms(&self) -> Option<impl Fn(Term) -> Form> {
        let form = |term: Term, operands: &[[Form; 2]]| {
            let known = term.expression().and_then(|index| operands.get(index));
            let [first, second] = known.cloned().unwrap_or_default();
            match term {
                Term::Zero => Form::default(),
                Term::Counter(index) => Form([(index, 1)].into()),
                Term::Sum(_) => first.plus(&second, 1),
                Term::Difference(_) => first.plus(&second, -1),
            }
        };
        let mut operands = vec![<[Form; 2]>::default(); self.steps.len()];
        for &(index, terms) in &self.steps {
            operands[index] = terms.map(|term| form(term, &operands));
        }
        (!self.is_hidden).then_some(move |term| form(term, &operands))
    }

    /// Sorts the expressions so that they can be evaluated in one pass. `expressions` has the
    /// operands of each, by its index. A cycle or a reference to a missing expression is an error.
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
                    if !done[index] {
                        done[index] = true;
                        steps.push((index, operands));
                    }
                }
            }
        }
        Ok(Self { steps, is_hidden: false })
    }

    /// Returns a function that gives the count of any term for these counters. A negative count
    /// becomes 0. `scratch` saves an allocation for each call.
    pub fn evaluate<'a>(
        &self,
        counters: &'a [u64],
        scratch: &'a mut Vec<[i64; 2]>,
    ) -> impl Fn(Term) -> u64 + use<'a> {
        let count = self.evaluate_signed(counters, scratch);
        move |term| count(term).max(0) as u64
    }

    /// Like [`Self::evaluate`], but keeps negative counts. They arise after a panic, or an exit in
    /// the middle of a function: <https://github.com/rust-lang/rust/issues/78544>.
    pub(super) fn evaluate_signed<'a>(
        &self,
        counters: &'a [u64],
        scratch: &'a mut Vec<[i64; 2]>,
    ) -> impl Fn(Term) -> i64 + use<'a> {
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
        move |term| value(term, scratch)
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
        let form = formulas.forms().unwrap()(Sum(0));
        assert_eq!(form.terms().collect::<Vec<_>>(), [(0, 1), (1, -1), (2, 1)]);
    }

    #[test]
    fn cycles_and_dangling_references_are_refused() {
        assert!(Formulas::new(&[[Sum(1), Zero], [Sum(0), Zero]]).is_err());
        assert!(Formulas::new(&[[Sum(7), Zero]]).is_err());
    }
}
