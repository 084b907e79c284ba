//! The operators that every instruction is built from, and what they compute.
//!
//! Each is total. Where LLVM leaves a result undefined, such as a division by zero, safe Rust never
//! uses it, and the result here is SMT-LIB's.

use super::bits::{ones, signed};
use super::float::Float;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Add,
    Sub,
    Mul,
    UDiv,
    SDiv,
    URem,
    SRem,
    Shl,
    LShr,
    AShr,
    And,
    Or,
    Xor,
    Eq,
    Ult,
    Slt,
    UMulOverflows,
    SMulOverflows,
    SAddOverflows,
    SSubOverflows,
    CountOnes,
    LeadingZeros,
    TrailingZeros,
    ZeroExtend,
    SignExtend,
    /// The bits from this one upwards.
    Extract(u8),
    /// The low part, then the high part.
    Concat,
    /// A one-bit condition, then the values for true and for false.
    Select,
    Float(Float),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operator {
    pub kind: Kind,
    /// The width of the first operand; for a `Select`, of the other two.
    pub from: u8,
    /// The width of the result.
    pub to: u8,
}

impl Kind {
    /// The operator on operands of `width`, for kinds where that settles the width of the result.
    pub fn at(self, width: u8) -> Operator {
        let is_test = matches!(
            self,
            Self::Eq
                | Self::Ult
                | Self::Slt
                | Self::UMulOverflows
                | Self::SMulOverflows
                | Self::SAddOverflows
                | Self::SSubOverflows
        );
        self.between(width, if is_test { 1 } else { width })
    }

    pub fn between(self, from: u8, to: u8) -> Operator {
        Operator { kind: self, from, to }
    }
}

impl Operator {
    /// Cuts a number, or extends it with zeros.
    pub fn resize(from: u8, to: u8) -> Self {
        if to > from { Kind::ZeroExtend } else { Kind::Extract(0) }.between(from, to)
    }

    /// The width of each operand, and 0 for those that it does not have.
    pub fn operand_widths(self) -> [u8; 3] {
        let Self { kind, from, to } = self;
        match kind {
            Kind::CountOnes
            | Kind::LeadingZeros
            | Kind::TrailingZeros
            | Kind::ZeroExtend
            | Kind::SignExtend
            | Kind::Extract(_) => [from, 0, 0],
            Kind::Concat => [from, to - from, 0],
            Kind::Select => [1, from, from],
            Kind::Float(float) => [0, 1, 2].map(|n| if n < float.arity() { from } else { 0 }),
            _ => [from, from, 0],
        }
    }

    #[inline]
    pub fn evaluate(self, [a, b, c]: [u128; 3]) -> u128 {
        let Self { kind, from, to } = self;
        let sign = |bits| signed(bits, from);
        let overflows = |exact: Option<i128>| {
            exact.is_none_or(|exact| exact != sign(exact.cast_unsigned())).into()
        };
        let shifts_out = || b >= u128::from(from);
        let result = match kind {
            Kind::Add => a.wrapping_add(b),
            Kind::Sub => a.wrapping_sub(b),
            Kind::Mul => a.wrapping_mul(b),
            Kind::UDiv => a.checked_div(b).unwrap_or(u128::MAX),
            Kind::URem => a.checked_rem(b).unwrap_or(a),
            Kind::SDiv if b == 0 => {
                if sign(a) < 0 {
                    1
                } else {
                    u128::MAX
                }
            }
            Kind::SRem if b == 0 => a,
            Kind::SDiv => sign(a).wrapping_div(sign(b)).cast_unsigned(),
            Kind::SRem => sign(a).wrapping_rem(sign(b)).cast_unsigned(),
            Kind::Shl | Kind::LShr if shifts_out() => 0,
            Kind::Shl => a << b,
            Kind::LShr => a >> b,
            Kind::AShr => (sign(a) >> b.min(127)).cast_unsigned(),
            Kind::And => a & b,
            Kind::Or => a | b,
            Kind::Xor => a ^ b,
            Kind::Eq => (a == b).into(),
            Kind::Ult => (a < b).into(),
            Kind::Slt => (sign(a) < sign(b)).into(),
            Kind::UMulOverflows => a.checked_mul(b).is_none_or(|wide| wide > ones(from)).into(),
            Kind::SMulOverflows => overflows(sign(a).checked_mul(sign(b))),
            Kind::SAddOverflows => overflows(sign(a).checked_add(sign(b))),
            Kind::SSubOverflows => overflows(sign(a).checked_sub(sign(b))),
            Kind::CountOnes => a.count_ones().into(),
            Kind::LeadingZeros => (a.leading_zeros() - (128 - u32::from(from))).into(),
            Kind::TrailingZeros => a.trailing_zeros().min(from.into()).into(),
            Kind::ZeroExtend => a,
            Kind::SignExtend => sign(a).cast_unsigned(),
            Kind::Extract(lowest) => a >> lowest,
            Kind::Concat => a | b << from,
            Kind::Select => {
                if a == 1 {
                    b
                } else {
                    c
                }
            }
            Kind::Float(float) => float.evaluate(from, to, [a, b, c]),
        };
        result & ones(to)
    }

    /// Bounds on the unsigned result, from bounds on the operands. They settle most overflow checks
    /// without a solver.
    pub fn bounds(self, [a, b, c]: [Bounds; 3]) -> Bounds {
        let Self { kind, from, to } = self;
        let any = Bounds::new(0, ones(to));
        let fitting = |least: Option<u128>, greatest: Option<u128>| match (least, greatest) {
            (Some(least), Some(greatest)) if greatest <= any.greatest => Bounds { least, greatest },
            _ => any,
        };
        let test = |always: bool, never: bool| Bounds::new(always.into(), (!never).into());
        let positive = a.greatest.max(b.greatest) <= ones(from) >> 1;
        // Sets every bit below the highest that is set.
        let smear = |bits: u128| u128::MAX.checked_shr(bits.leading_zeros()).unwrap_or(0);
        match kind {
            Kind::Add => fitting(a.least.checked_add(b.least), a.greatest.checked_add(b.greatest)),
            Kind::Sub => fitting(a.least.checked_sub(b.greatest), a.greatest.checked_sub(b.least)),
            Kind::Mul => fitting(a.least.checked_mul(b.least), a.greatest.checked_mul(b.greatest)),
            Kind::UDiv => fitting(a.least.checked_div(b.greatest), a.greatest.checked_div(b.least)),
            Kind::URem if b.least > 0 => Bounds::new(0, a.greatest.min(b.greatest - 1)),
            Kind::Shl if b.greatest < u128::from(from) => {
                fitting(a.least.checked_mul(1 << b.least), a.greatest.checked_mul(1 << b.greatest))
            }
            Kind::LShr if b.greatest < u128::from(from) => {
                Bounds::new(a.least >> b.greatest, a.greatest >> b.least)
            }
            Kind::And => Bounds::new(0, a.greatest.min(b.greatest)),
            Kind::Or => Bounds::new(a.least.max(b.least), smear(a.greatest | b.greatest)),
            Kind::Xor => Bounds::new(0, smear(a.greatest | b.greatest)),
            Kind::Eq => test(false, a.greatest < b.least || b.greatest < a.least),
            Kind::Ult => test(a.greatest < b.least, a.least >= b.greatest),
            Kind::Slt if positive => test(a.greatest < b.least, a.least >= b.greatest),
            Kind::UMulOverflows => {
                let product = a.greatest.checked_mul(b.greatest);
                test(false, product.is_some_and(|product| product <= ones(from)))
            }
            Kind::CountOnes | Kind::LeadingZeros | Kind::TrailingZeros => {
                Bounds::new(0, from.into())
            }
            Kind::ZeroExtend => a,
            Kind::SignExtend if positive => a,
            Kind::Extract(lowest) => fitting(Some(a.least >> lowest), Some(a.greatest >> lowest)),
            Kind::Concat => Bounds::new(a.least | b.least << from, a.greatest | b.greatest << from),
            Kind::Select => Bounds::new(b.least.min(c.least), b.greatest.max(c.greatest)),
            _ => any,
        }
    }

    /// How many bits the exact signed result can need, from how many the operands need. If that is
    /// no more than their width, the operator cannot overflow.
    pub fn signed_bits(self, [a, b, c]: [u8; 3]) -> Option<u16> {
        let [a, b, c] = [a, b, c].map(u16::from);
        match self.kind {
            Kind::Add | Kind::Sub | Kind::SAddOverflows | Kind::SSubOverflows => Some(a.max(b) + 1),
            Kind::Mul | Kind::SMulOverflows => Some(a + b),
            Kind::SignExtend | Kind::AShr | Kind::Extract(0) => Some(a),
            Kind::Select => Some(b.max(c)),
            _ => None,
        }
    }
}

/// The least and the greatest unsigned value that a term can have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds {
    pub least: u128,
    pub greatest: u128,
}

impl Bounds {
    pub fn new(least: u128, greatest: u128) -> Self {
        Self { least, greatest }
    }

    /// The bits that a signed number needs to hold any of these, which have `width` bits.
    pub fn signed_bits(self, width: u8) -> u8 {
        let digits = |bits: u128| (128 - bits.leading_zeros()) as u8 + 1;
        let as_negative = digits(!self.least & u128::MAX.unbounded_shr(128 - u32::from(width)));
        digits(self.greatest).min(as_negative).min(width)
    }
}
