//! Finds an input that meets conditions, or shows that there is none.
//!
//! Conditions on one byte are settled by truth tables, and the others by bit-blasting onto batsat.
//! What that leaves open is tried input by input, or goes to a search by branch distance.

mod blast;
mod circuit;
mod descent;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use batsat::{Lit, SolverInterface, lbool};
use circuit::Circuit;
use descent::Descent;
use rand_chacha::ChaCha8Rng;
use rustc_hash::FxHashMap;

use super::input_layout::InputLayout;
use super::term::{ByteSet, Cone, Gate, Term, Terms};

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// The bytes to change, by offset.
    Found(Vec<(usize, u8)>),
    Impossible,
    Undecided,
}

/// What a first attempt may spend, in conflicts and in evaluated gates.
const CONFLICTS: u64 = 2_000;
const EVALUATIONS: u64 = 2_000_000;
/// So few take less time than building a circuit.
const QUICK_EVALUATIONS: u64 = 5_000;
/// The cache is emptied when it holds this many conditions.
const CACHED_CONDITIONS: usize = 8_000_000;

pub struct Solver<'a> {
    layout: &'a InputLayout,
    pub deadline: Instant,
    rng: ChaCha8Rng,
    /// The answer for each set of conditions, with the attempt that gave it.
    answers: FxHashMap<Vec<Term>, (Answer, u32)>,
    cached: usize,
    /// Grows roughly as the interpreter's steps would in the same time.
    pub work: u64,
}

impl<'a> Solver<'a> {
    pub fn new(layout: &'a InputLayout, deadline: Instant, rng: ChaCha8Rng) -> Self {
        Self { layout, deadline, rng, answers: FxHashMap::default(), cached: 0, work: 0 }
    }

    /// Changes `input`, which meets `kept`, so that it also meets `wanted`. Each `attempt` after
    /// the first, which is 0, may take four times as long as the one before.
    pub fn solve(
        &mut self,
        terms: &mut Terms,
        (kept, wanted): (&[Term], &[Term]),
        input: &[u8],
        attempt: u32,
    ) -> Answer {
        self.work += (kept.len() + wanted.len()) as u64 * 4;
        let conditions = related(terms, kept, wanted);
        let only = conditions.first().and_then(|&first| terms.support(first).only);
        if let Some(offset) = only
            && conditions.iter().all(|&condition| terms.support(condition).only == only)
        {
            let allowed = allowed_at(terms, &conditions, offset);
            return match self.layout.plainest_bytes(offset as usize, allowed).next() {
                Some(byte) => Answer::Found(vec![(offset as usize, byte)]),
                None => Answer::Impossible,
            };
        }
        match self.answers.get(&conditions) {
            Some((Answer::Undecided, tried)) if *tried < attempt => {}
            Some((answer, _)) => return answer.clone(),
            None => {}
        }
        let answer = self.search(terms, &conditions, input, 1 << (2 * attempt.min(16)));
        self.cached += conditions.len();
        if self.cached > CACHED_CONDITIONS {
            self.answers = FxHashMap::default();
            self.cached = 0;
        }
        self.answers.insert(conditions, (answer.clone(), attempt));
        answer
    }

    fn search(
        &mut self,
        terms: &mut Terms,
        conditions: &[Term],
        input: &[u8],
        effort: u64,
    ) -> Answer {
        let cone = Cone::new(terms, conditions);
        if let Some(answer) = self.by_trial(terms, conditions, &cone, QUICK_EVALUATIONS) {
            return answer;
        }
        let layout = self.layout;
        let numbers: BTreeSet<_> =
            cone.inputs().filter_map(|offset| layout.field_at(offset)).collect();
        let fields: Vec<_> =
            numbers.into_iter().map(|number| (number, &layout.fields[number])).collect();
        let wishes = fields.iter().flat_map(|(number, field)| field.wishes(*number, terms));
        let mut wishes: Vec<(u8, Term)> = wishes.collect();
        wishes.sort_by_key(|&(rank, _)| rank);
        let mut roots = conditions.to_vec();
        roots.extend(wishes.iter().map(|&(_, wish)| wish));
        let with_wishes = Cone::new(terms, &roots);

        let mut descent = Descent::new(&cone);
        let mut changed = input.to_vec();
        match self.by_circuit(&with_wishes, conditions.len(), CONFLICTS * effort) {
            Answer::Found(bytes) => {
                for (offset, byte) in bytes {
                    changed[offset] = byte;
                }
            }
            Answer::Impossible => return Answer::Impossible,
            Answer::Undecided => {}
        }
        if descent.distance(&changed) > 0.0 {
            if let Some(answer) = self.by_trial(terms, conditions, &cone, EVALUATIONS * effort) {
                return answer;
            }
            let fields: Vec<_> = fields.iter().map(|(_, field)| *field).collect();
            let limit = (EVALUATIONS * effort, self.deadline);
            let found = descent.search(input, &fields, limit, &mut self.rng);
            self.work += descent.work;
            let Some(found) = found else { return Answer::Undecided };
            changed = found;
        }
        Answer::Found(with_wishes.inputs().map(|offset| (offset, changed[offset])).collect())
    }

    /// Tries every input that the conditions on single bytes allow, if they are few enough. This
    /// is exact for floats too.
    fn by_trial(
        &mut self,
        terms: &mut Terms,
        conditions: &[Term],
        cone: &Cone,
        evaluations: u64,
    ) -> Option<Answer> {
        let mut choices = BTreeMap::new();
        let mut work = cone.gates.len() as u64;
        for offset in cone.inputs() {
            let allowed = allowed_at(terms, conditions, offset as u32);
            let bytes: Vec<u8> = self.layout.plainest_bytes(offset, allowed).collect();
            work = work.checked_mul(bytes.len() as u64).filter(|&work| work <= evaluations)?;
            choices.insert(offset, bytes);
        }
        self.work += work;
        let mut values = Vec::new();
        let (last_offset, _) = choices.last_key_value()?;
        let mut input = vec![0; last_offset + 1];
        for trial in 0..work / cone.gates.len() as u64 {
            if trial % 1024 == 1023 && Instant::now() >= self.deadline {
                return None;
            }
            let mut digits = trial as usize;
            for (&offset, bytes) in &choices {
                input[offset] = bytes[digits % bytes.len()];
                digits /= bytes.len();
            }
            cone.evaluate(|offset| input[offset], &mut values);
            if cone.holds(&values) {
                let bytes = choices.keys().map(|&offset| (offset, input[offset]));
                return Some(Answer::Found(bytes.collect()));
            }
        }
        Some(Answer::Impossible)
    }

    /// The first `required` roots must hold. The others are wishes, the first to be given up first.
    fn by_circuit(&mut self, cone: &Cone, required: usize, conflicts: u64) -> Answer {
        let mut circuit = Circuit::new(self.deadline);
        let words = circuit.blast(cone);
        self.work += u64::from(circuit.sat.num_vars()) * 60;
        let Some(words) = words else { return Answer::Undecided };
        let mut wishes: Vec<Lit> = cone.roots.iter().map(|&root| words[root][0]).collect();
        for condition in wishes.drain(..required) {
            circuit.require(&[condition]);
        }
        let verdict = loop {
            let verdict = circuit.solve(&wishes, conflicts);
            let in_the_way = |wish: &Lit| circuit.sat.unsat_core_contains_var(wish.var());
            if verdict == lbool::TRUE || wishes.is_empty() {
                break verdict;
            } else if verdict == lbool::FALSE
                && let Some(first) = wishes.iter().position(in_the_way)
            {
                wishes.remove(first);
            } else {
                wishes.clear();
            }
        };
        self.work += circuit.sat.num_propagations() * 8;
        if verdict != lbool::TRUE {
            return if verdict == lbool::FALSE { Answer::Impossible } else { Answer::Undecided };
        }
        let is_set = |bit: &Lit| u8::from(circuit.sat.value_lit(*bit) == lbool::TRUE);
        let bytes = cone.gates.iter().zip(&words).filter_map(|(gate, word)| match gate {
            Gate::Input(offset) => {
                Some((*offset as usize, word.iter().rfold(0, |byte, bit| byte << 1 | is_set(bit))))
            }
            _ => None,
        });
        Answer::Found(bytes.collect())
    }
}

/// The values of a byte that the conditions on it alone allow.
fn allowed_at(terms: &mut Terms, conditions: &[Term], offset: u32) -> ByteSet {
    let mut allowed = ByteSet::ALL;
    for &condition in conditions {
        if terms.support(condition).only == Some(offset) {
            allowed = allowed.intersection(terms.truth_table(condition));
        }
    }
    allowed
}

/// The wanted conditions and those that share a field with them, however indirectly.
fn related(terms: &Terms, kept: &[Term], wanted: &[Term]) -> Vec<Term> {
    let fields_of = |term: &Term| terms.support(*term).fields;
    let mut fields = wanted.iter().map(fields_of).fold(0, |union, more| union | more);
    loop {
        let before = fields;
        for more in kept.iter().map(fields_of) {
            if fields & more != 0 {
                fields |= more;
            }
        }
        if fields == before {
            break;
        }
    }
    let sharing = kept.iter().filter(|term| fields_of(term) & fields != 0);
    let mut conditions: Vec<Term> = sharing.chain(wanted).copied().collect();
    conditions.sort_unstable();
    conditions
}
