//! Logic gates as clauses. Gates with constant inputs fold away, and equal gates are shared.

use std::time::Instant;

use batsat::{Callbacks, ClauseKind, Lit, SolverInterface, lbool};
use rustc_hash::FxHashMap;

/// Ends a search at a number of conflicts, which is the same on every machine, or at the deadline.
pub struct Limit {
    conflicts_left: u64,
    deadline: Instant,
}

impl Callbacks for Limit {
    fn on_new_clause(&mut self, _: &[Lit], kind: ClauseKind) {
        if matches!(kind, ClauseKind::Learnt) {
            let late = self.conflicts_left.is_multiple_of(16) && Instant::now() >= self.deadline;
            self.conflicts_left = if late { 0 } else { self.conflicts_left.saturating_sub(1) };
        }
    }

    fn stop(&self) -> bool {
        self.conflicts_left == 0
    }
}

#[derive(PartialEq, Eq, Hash)]
enum GateShape {
    And(Lit, Lit),
    Xor(Lit, Lit),
    Choice(Lit, Lit, Lit),
}

pub struct Circuit {
    pub sat: batsat::Solver<Limit>,
    pub yes: Lit,
    gates: FxHashMap<GateShape, Lit>,
    clause: Vec<Lit>,
}

impl Circuit {
    pub fn new(deadline: Instant) -> Self {
        let limit = Limit { conflicts_left: 0, deadline };
        let mut sat = batsat::Solver::new(Default::default(), limit);
        let yes = Lit::new(sat.new_var_default(), true);
        let mut circuit = Self { sat, yes, gates: FxHashMap::default(), clause: Vec::new() };
        circuit.require(&[yes]);
        circuit
    }

    pub fn solve(&mut self, assumptions: &[Lit], conflicts: u64) -> lbool {
        self.sat.cb_mut().conflicts_left = conflicts;
        self.sat.solve_limited(assumptions)
    }

    pub fn constant(&self, value: bool) -> Lit {
        if value { self.yes } else { !self.yes }
    }

    pub fn free(&mut self) -> Lit {
        Lit::new(self.sat.new_var_default(), true)
    }

    pub fn require(&mut self, any_of: &[Lit]) {
        self.clause.clear();
        self.clause.extend(any_of);
        self.sat.add_clause_reuse(&mut self.clause);
    }

    fn gate(&mut self, shape: GateShape) -> Lit {
        if let Some(&out) = self.gates.get(&shape) {
            return out;
        }
        let out = self.free();
        let clauses: &[&[Lit]] = match shape {
            GateShape::And(a, b) => &[&[!out, a], &[!out, b], &[out, !a, !b]],
            GateShape::Xor(a, b) => &[&[!out, a, b], &[!out, !a, !b], &[out, !a, b], &[out, a, !b]],
            GateShape::Choice(c, a, b) => {
                &[&[!c, !a, out], &[!c, a, !out], &[c, !b, out], &[c, b, !out]]
            }
        };
        for clause in clauses {
            self.require(clause);
        }
        self.gates.insert(shape, out);
        out
    }

    pub fn and(&mut self, a: Lit, b: Lit) -> Lit {
        // The constants are the least literals.
        match (a.min(b), a.max(b)) {
            (a, b) if a == self.yes || a == b => b,
            (a, b) if a == !self.yes || a == !b => !self.yes,
            (a, b) => self.gate(GateShape::And(a, b)),
        }
    }

    pub fn or(&mut self, a: Lit, b: Lit) -> Lit {
        !self.and(!a, !b)
    }

    pub fn xor(&mut self, a: Lit, b: Lit) -> Lit {
        match (a.min(b), a.max(b)) {
            (a, b) if a.var() == b.var() => self.constant(a != b),
            (a, b) if a == self.yes => !b,
            (a, b) if a == !self.yes => b,
            (a, b) => self.gate(GateShape::Xor(a, b)),
        }
    }

    pub fn choice(&mut self, condition: Lit, then: Lit, otherwise: Lit) -> Lit {
        if then == otherwise {
            then
        } else if [condition, then, otherwise].iter().any(|bit| bit.var() == self.yes.var()) {
            let then = self.and(condition, then);
            let otherwise = self.and(!condition, otherwise);
            self.or(then, otherwise)
        } else {
            self.gate(GateShape::Choice(condition, then, otherwise))
        }
    }

    pub fn any(&mut self, bits: &[Lit]) -> Lit {
        bits.iter().fold(!self.yes, |any, &bit| self.or(any, bit))
    }
}
