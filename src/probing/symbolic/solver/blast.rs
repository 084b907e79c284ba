//! Operators as circuits over words, whose least significant bit comes first.

use batsat::{Lit, SolverInterface};

use super::circuit::Circuit;
use crate::probing::symbolic::term::{Cone, Gate, Kind, Operator};

pub type Word = Vec<Lit>;

/// A circuit with more variables would take too long to build, let alone to solve.
const MOST_VARIABLES: u32 = 400_000;

impl Circuit {
    /// The word of each gate, or `None` if the circuit grows too large.
    pub fn blast(&mut self, cone: &Cone) -> Option<Vec<Word>> {
        let mut words: Vec<Word> = Vec::with_capacity(cone.gates.len());
        for gate in &cone.gates {
            words.push(match *gate {
                Gate::Constant { value, width } => self.number(value, width.into()),
                Gate::Input(_) => (0..8).map(|_| self.free()).collect(),
                Gate::Apply(operator, operands) => {
                    self.apply(operator, operands.map(|operand| &words[operand][..]))
                }
            });
            if self.sat.num_vars() > MOST_VARIABLES {
                return None;
            }
        }
        Some(words)
    }

    fn apply(&mut self, operator: Operator, [a, b, c]: [&[Lit]; 3]) -> Word {
        let no = !self.yes;
        let width = usize::from(operator.to);
        match operator.kind {
            Kind::Add => self.add(a, b, no).0,
            Kind::Sub => self.subtract(a, b).0,
            Kind::Mul => self.multiply(a, b),
            Kind::UDiv => self.divide(a, b).0,
            Kind::URem => self.divide(a, b).1,
            Kind::SDiv | Kind::SRem => {
                let dividend = self.magnitude(a);
                let divisor = self.magnitude(b);
                let (quotient, remainder) = self.divide(&dividend, &divisor);
                if operator.kind == Kind::SRem {
                    return self.negate_if(sign(a), &remainder);
                }
                let negative = self.xor(sign(a), sign(b));
                self.negate_if(negative, &quotient)
            }
            Kind::Shl => reversed(&self.shift_right(&reversed(a), b, no)),
            Kind::LShr => self.shift_right(a, b, no),
            Kind::AShr => self.shift_right(a, b, sign(a)),
            Kind::And => self.bitwise(a, b, Self::and),
            Kind::Or => self.bitwise(a, b, Self::or),
            Kind::Xor => self.bitwise(a, b, Self::xor),
            Kind::Eq => {
                let differences = self.bitwise(a, b, Self::xor);
                vec![!self.any(&differences)]
            }
            Kind::Ult => vec![self.less(a, b)],
            Kind::Slt => {
                let below = self.less(a, b);
                let signs_differ = self.xor(sign(a), sign(b));
                vec![self.xor(below, signs_differ)]
            }
            Kind::UMulOverflows => vec![self.product_and_overflow(a, b).1],
            Kind::SMulOverflows => vec![self.signed_product_overflows(a, b)],
            Kind::SAddOverflows | Kind::SSubOverflows => {
                let adds = operator.kind == Kind::SAddOverflows;
                let (result, _) = if adds { self.add(a, b, no) } else { self.subtract(a, b) };
                // Both parts of the sum have one sign, and the result has the other.
                let parts = [sign(a), if adds { sign(b) } else { !sign(b) }];
                let [first, second] = parts.map(|part| self.xor(part, sign(&result)));
                vec![self.and(first, second)]
            }
            Kind::CountOnes => self.count(a),
            Kind::LeadingZeros => self.trailing_zeros(&reversed(a)),
            Kind::TrailingZeros => self.trailing_zeros(a),
            Kind::ZeroExtend => extended(a, width, no),
            Kind::SignExtend => extended(a, width, sign(a)),
            Kind::Extract(lowest) => a[lowest.into()..][..width].to_vec(),
            Kind::Concat => [a, b].concat(),
            Kind::Select => self.select(a[0], b, c),
            // Any result is allowed, so "no solution" stays true. A solution has to be checked.
            Kind::Float(_) => (0..width).map(|_| self.free()).collect(),
        }
    }

    fn number(&self, value: u128, width: usize) -> Word {
        (0..width).map(|bit| self.constant(value >> bit & 1 == 1)).collect()
    }

    fn bitwise(&mut self, a: &[Lit], b: &[Lit], gate: fn(&mut Self, Lit, Lit) -> Lit) -> Word {
        a.iter().zip(b).map(|(&a, &b)| gate(self, a, b)).collect()
    }

    fn select(&mut self, condition: Lit, a: &[Lit], b: &[Lit]) -> Word {
        a.iter().zip(b).map(|(&a, &b)| self.choice(condition, a, b)).collect()
    }

    /// The sum and the carry.
    fn add(&mut self, a: &[Lit], b: &[Lit], mut carry: Lit) -> (Word, Lit) {
        let sum = a.iter().zip(b).map(|(&a, &b)| {
            let differ = self.xor(a, b);
            let bit = self.xor(differ, carry);
            carry = self.choice(differ, carry, a);
            bit
        });
        (sum.collect(), carry)
    }

    /// The difference, and whether `a >= b`.
    fn subtract(&mut self, a: &[Lit], b: &[Lit]) -> (Word, Lit) {
        let complement: Word = b.iter().map(|&bit| !bit).collect();
        self.add(a, &complement, self.yes)
    }

    fn less(&mut self, a: &[Lit], b: &[Lit]) -> Lit {
        a.iter().zip(b).fold(!self.yes, |below, (&a, &b)| {
            let differ = self.xor(a, b);
            self.choice(differ, b, below)
        })
    }

    fn negate_if(&mut self, condition: Lit, a: &[Lit]) -> Word {
        let flipped = self.bitwise(a, &vec![condition; a.len()], Self::xor);
        self.add(&flipped, &self.number(0, a.len()), condition).0
    }

    fn magnitude(&mut self, a: &[Lit]) -> Word {
        self.negate_if(sign(a), a)
    }

    fn multiply(&mut self, a: &[Lit], b: &[Lit]) -> Word {
        let mut product = vec![!self.yes; a.len()];
        for (shift, &bit) in b.iter().enumerate() {
            let row = self.bitwise(&a[..a.len() - shift], &vec![bit; a.len()], Self::and);
            let (sum, _) = self.add(&product[shift..], &row, !self.yes);
            product[shift..].copy_from_slice(&sum);
        }
        product
    }

    /// Either two high bits meet, or the product fits in one bit more, which then tells.
    fn product_and_overflow(&mut self, a: &[Lit], b: &[Lit]) -> (Word, Lit) {
        let no = !self.yes;
        let width = a.len();
        let mut product = self.multiply(&extended(a, width + 1, no), &extended(b, width + 1, no));
        let mut overflows = product[width];
        let mut high_in_a = no;
        for bit in 1..width {
            high_in_a = self.or(high_in_a, a[width - bit]);
            let meet = self.and(high_in_a, b[bit]);
            overflows = self.or(overflows, meet);
        }
        product.truncate(width);
        (product, overflows)
    }

    fn signed_product_overflows(&mut self, a: &[Lit], b: &[Lit]) -> Lit {
        let left = self.magnitude(a);
        let right = self.magnitude(b);
        let (product, overflows) = self.product_and_overflow(&left, &right);
        let least = 1 << (a.len() - 1);
        let negative = self.xor(sign(a), sign(b));
        let limits = [least, least - 1].map(|limit| self.number(limit, a.len()));
        let limit = self.select(negative, &limits[0], &limits[1]);
        let beyond = self.less(&limit, &product);
        self.or(overflows, beyond)
    }

    /// Long division: the quotient and the remainder.
    fn divide(&mut self, a: &[Lit], b: &[Lit]) -> (Word, Word) {
        let no = !self.yes;
        // A remainder is less than the divisor, so a small divisor makes a small circuit.
        let used = match b.iter().rposition(|&bit| bit != no) {
            Some(highest) if b.contains(&self.yes) => highest + 1,
            _ => b.len(),
        };
        let divisor = extended(&b[..used], used + 1, no);
        let mut quotient = vec![no; a.len()];
        let mut remainder = vec![no; used];
        for bit in (0..a.len()).rev() {
            remainder.insert(0, a[bit]);
            let (difference, fits) = self.subtract(&remainder, &divisor);
            remainder = self.select(fits, &difference[..used], &remainder);
            quotient[bit] = fits;
        }
        (quotient, extended(&remainder, a.len(), no))
    }

    fn shift_right(&mut self, a: &[Lit], amount: &[Lit], fill: Lit) -> Word {
        let mut word = a.to_vec();
        for (stage, &bit) in amount.iter().enumerate() {
            let distance = (1 << stage.min(8)).min(a.len());
            word = self.select(bit, &extended(&word[distance..], a.len(), fill), &word);
        }
        word
    }

    fn count(&mut self, bits: &[Lit]) -> Word {
        let zero = self.number(0, bits.len().min(8));
        let sum = bits.iter().fold(zero.clone(), |sum, &bit| self.add(&sum, &zero, bit).0);
        extended(&sum, bits.len(), !self.yes)
    }

    fn trailing_zeros(&mut self, a: &[Lit]) -> Word {
        let of_zero = self.number(a.len() as u128, a.len());
        a.iter().enumerate().rfold(of_zero, |higher, (position, &bit)| {
            self.select(bit, &self.number(position as u128, a.len()), &higher)
        })
    }
}

fn sign(word: &[Lit]) -> Lit {
    word[word.len() - 1]
}

fn reversed(word: &[Lit]) -> Word {
    word.iter().rev().copied().collect()
}

fn extended(word: &[Lit], width: usize, fill: Lit) -> Word {
    word.iter().copied().chain(std::iter::repeat(fill)).take(width).collect()
}
