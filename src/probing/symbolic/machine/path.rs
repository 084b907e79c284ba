//! The decisions of one run that depended on the input.

use rustc_hash::FxHashSet;

use crate::probing::symbolic::term::{ByteSet, Scalar, Term, Terms};

/// A branch, a switch, or the choice of one value for an address or a size.
#[derive(Clone, Copy, Debug)]
pub struct Decision {
    /// A hash of the instruction, and of the measured code that led to it.
    pub site: u64,
    /// What was looked at. Every run with the same decisions so far looks at the same term.
    pub subject: Term,
    /// What held in this run. The conditions of a subject's outcomes exclude each other.
    pub condition: Term,
    pub outcome: DecisionOutcome,
}

#[derive(Clone, Copy, Debug)]
pub struct DecisionOutcome {
    /// Tells the outcomes of one site apart.
    pub number: u32,
    /// How many there are, if that is known.
    pub among: Option<u32>,
}

#[derive(Default)]
pub struct Path {
    pub decisions: Vec<Decision>,
    /// For each byte of the input, the values that conditions on it alone still allow.
    allowed: Vec<ByteSet>,
    conditions: FxHashSet<Term>,
    /// The terms that have been held to one value.
    pinned: FxHashSet<Term>,
}

impl Path {
    pub fn restart(&mut self, input_len: usize) {
        self.decisions.clear();
        self.conditions.clear();
        self.pinned.clear();
        self.allowed.clear();
        self.allowed.resize(input_len, ByteSet::ALL);
    }

    /// Records a decision, unless the earlier ones plainly imply it.
    pub fn decide(&mut self, terms: &mut Terms, decision: Decision) {
        let condition = decision.condition;
        if terms.value(condition).is_some() || !self.conditions.insert(condition) {
            return;
        }
        if let Some(offset) = terms.support(condition).only {
            let allowed = &mut self.allowed[offset as usize];
            let narrowed = allowed.intersection(terms.truth_table(condition));
            if narrowed == *allowed {
                return;
            }
            *allowed = narrowed;
        }
        self.decisions.push(decision);
    }

    /// Notes that a decision has held a term to one value.
    pub fn pin(&mut self, term: Term) {
        self.pinned.insert(term);
    }

    /// Drops the term of a value that the decisions so far leave no choice in.
    #[inline]
    pub fn settled(&self, terms: &Terms, value: Scalar) -> Scalar {
        let is_single = |offset| self.allowed[offset as usize].is_single();
        let has_choice = !value.is_fixed()
            && !terms.support(value.term).only.is_some_and(is_single)
            && !self.pinned.contains(&value.term);
        if has_choice { value } else { Scalar::fixed(value.bits) }
    }
}
