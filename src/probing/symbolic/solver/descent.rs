//! A search by branch distance, for conditions that the circuit does not describe or cannot settle.
//! It can find a solution, and never shows that there is none.

use std::time::Instant;

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use crate::probing::symbolic::input_layout::Field;
use crate::probing::symbolic::term::{Cone, Gate, Kind, signed};

pub struct Descent<'a> {
    cone: &'a Cone,
    values: Vec<u128>,
    /// For each gate of one bit: how far it is from being false, and from being true.
    distances: Vec<[f64; 2]>,
    /// How many gates have been evaluated.
    pub work: u64,
}

impl<'a> Descent<'a> {
    pub fn new(cone: &'a Cone) -> Self {
        Self { cone, values: Vec::new(), distances: Vec::new(), work: 0 }
    }

    /// Changes `fields` of `start` until all conditions hold, or `work` has been done.
    pub fn search(
        &mut self,
        start: &[u8],
        fields: &[&Field],
        (work, deadline): (u64, Instant),
        rng: &mut ChaCha8Rng,
    ) -> Option<Vec<u8>> {
        let mut input = start.to_vec();
        let mut best = self.distance(&input);
        while best > 0.0 {
            let before = best;
            for field in fields {
                if self.work >= work || Instant::now() >= deadline {
                    return None;
                }
                best = self.improve(&mut input, field, best);
            }
            if best == before {
                input.copy_from_slice(start);
                for field in fields {
                    if rng.random_ratio(3, 4) {
                        field.write(&mut input, field.random(rng));
                    }
                }
                best = self.distance(&input);
            }
        }
        Some(input)
    }

    /// Takes the best step of any power of two. Floats are in the order of their bits.
    fn improve(&mut self, input: &mut [u8], field: &Field, distance: f64) -> f64 {
        let origin = field.read(input);
        let mut least_distance = distance;
        let mut best_value = origin;
        for step in (0..field.width()).map(|power| 1 << power) {
            for value in [origin.wrapping_add(step), origin.wrapping_sub(step)] {
                field.write(input, value);
                let distance = self.distance(input);
                if distance < least_distance {
                    least_distance = distance;
                    best_value = value;
                }
            }
        }
        field.write(input, best_value);
        least_distance
    }

    /// How far `input` is from meeting the conditions. It is zero exactly if all of them hold.
    pub fn distance(&mut self, input: &[u8]) -> f64 {
        self.cone.evaluate(|offset| input[offset], &mut self.values);
        self.work += self.values.len() as u64;
        self.distances.clear();
        for (gate, &value) in self.cone.gates.iter().zip(&self.values) {
            let flip = self.to_flip(gate, value == 1);
            self.distances.push(if value == 1 { [flip, 0.0] } else { [0.0, flip] });
        }
        // Breaking one more condition costs more than any nearness gains.
        let distances = self.cone.roots.iter().map(|&root| self.distances[root][1]);
        distances.filter(|&distance| distance > 0.0).map(|distance| 100.0 + distance).sum()
    }

    /// How far a gate is from its other value, on a logarithmic scale.
    fn to_flip(&self, gate: &Gate, holds: bool) -> f64 {
        let &Gate::Apply(operator, [a, b, _]) = gate else { return 1.0 };
        let x = self.values[a];
        let y = self.values[b];
        let apart = |gap: u128| 1.0 + (gap as f64).ln_1p();
        let flips = |gate: usize| self.distances[gate][0] + self.distances[gate][1];
        let wanted = |gate: usize| {
            let [to_false, to_true] = self.distances[gate];
            if holds { to_false } else { to_true }
        };
        match (operator.kind, holds) {
            _ if operator.to > 1 => 1.0,
            (Kind::Eq | Kind::Slt, _) => {
                apart(signed(x, operator.from).abs_diff(signed(y, operator.from)))
            }
            (Kind::Ult, _) => apart(x.abs_diff(y)),
            (Kind::And, false) | (Kind::Or, true) => wanted(a) + wanted(b),
            (Kind::And | Kind::Or, _) => wanted(a).min(wanted(b)),
            (Kind::Xor, _) if matches!(self.cone.gates[b], Gate::Constant { .. }) => flips(a),
            (Kind::Xor, _) => flips(a).min(flips(b)),
            _ => 1.0,
        }
    }
}
