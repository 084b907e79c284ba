//! The parts of an operation's input buffer that a search may change, and which values are plain.

use std::ops::Range;

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::term::{ByteSet, Kind, Term, Terms, ones};
use crate::model::operation::{Domain, Input, Operation, Type};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// An integer, a `bool`, or the length of text.
    Int {
        min: i128,
        max: i128,
    },
    Char {
        min: i128,
        max: i128,
    },
    Float {
        min: f64,
        max: f64,
    },
    /// One byte of text.
    Letter,
}

/// A little-endian number in the buffer.
#[derive(Clone, Debug)]
pub struct Field {
    pub bytes: Range<usize>,
    pub shape: Shape,
}

/// Bytes outside every field are zero in all inputs of the domain.
pub struct InputLayout {
    pub fields: Vec<Field>,
    len: usize,
}

impl InputLayout {
    pub fn new(fields: Vec<Field>, len: usize) -> Self {
        Self { fields, len }
    }

    pub fn of(operation: &Operation) -> Self {
        let mut fields = Vec::new();
        for (input, slot) in operation.slots() {
            fields.push(Field::head(input, slot.start));
            let text = slot.start + input.ty.size()..slot.end;
            fields.extend(text.map(|byte| Field { bytes: byte..byte + 1, shape: Shape::Letter }));
        }
        Self::new(fields, operation.buffer_len())
    }

    /// The number of the field that holds a byte.
    pub fn field_at(&self, offset: usize) -> Option<usize> {
        let number = self.fields.partition_point(|field| field.bytes.end <= offset);
        self.fields.get(number).filter(|field| field.bytes.contains(&offset)).map(|_| number)
    }

    /// The input that a search starts from. `assume` may reject it.
    pub fn plainest(&self) -> Vec<u8> {
        let mut input = vec![0; self.len];
        for field in &self.fields {
            let bits = match field.shape {
                Shape::Int { min, max } => 0.clamp(min, max).cast_unsigned(),
                Shape::Char { min, max } => i128::from(b'a').clamp(min, max).cast_unsigned(),
                Shape::Float { min, max } => field.bits_of(0_f64.clamp(min, max)),
                Shape::Letter => b'a'.into(),
            };
            field.write(&mut input, bits);
        }
        input
    }

    /// The `allowed` values of a byte, the plainest first.
    pub fn plainest_bytes(&self, offset: usize, allowed: ByteSet) -> impl Iterator<Item = u8> {
        let is_letter = self.field_at(offset).is_some_and(|number| {
            let field = &self.fields[number];
            matches!(field.shape, Shape::Letter | Shape::Char { .. }) && offset == field.bytes.start
        });
        let ranges: &[_] = if is_letter {
            &[b'a'..=b'~', b'0'..=b'`', b' '..=b'/', 0..=0x1f, 0x7f..=0xff]
        } else {
            &[0..=0xff]
        };
        ranges.iter().cloned().flatten().filter(move |&byte| allowed.contains(byte))
    }
}

impl Field {
    /// The value of an input, or the length of text.
    pub fn head(input: &Input, start: usize) -> Self {
        let (min, max) = match input.domain {
            Domain::Int { min, max } => (min, max),
            Domain::Text { min_len, max_len, .. } => (min_len as i128, max_len as i128),
            _ => input.ty.limits().unwrap_or((0, input.max_len() as i128)),
        };
        let shape = match (input.ty, &input.domain) {
            (_, &Domain::Float { min, max }) => Shape::Float { min, max },
            (Type::F32 | Type::F64, _) => Shape::Float { min: -f64::INFINITY, max: f64::INFINITY },
            (Type::Char, _) => Shape::Char { min, max },
            _ => Shape::Int { min, max },
        };
        let is_natural = min >= 0 && !matches!(shape, Shape::Float { .. });
        let size = if is_natural { max.max(1).ilog2() as usize / 8 + 1 } else { input.ty.size() };
        Self { bytes: start..start + size, shape }
    }

    pub fn width(&self) -> u8 {
        self.bytes.len() as u8 * 8
    }

    pub fn read(&self, input: &[u8]) -> u128 {
        input[self.bytes.clone()].iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte))
    }

    pub fn write(&self, input: &mut [u8], bits: u128) {
        input[self.bytes.clone()].copy_from_slice(&bits.to_le_bytes()[..self.bytes.len()]);
    }

    pub fn bits_of(&self, float: f64) -> u128 {
        if self.width() == 32 { (float as f32).to_bits().into() } else { float.to_bits().into() }
    }

    /// Any value of the domain, or as often one of a random magnitude.
    pub fn random(&self, rng: &mut ChaCha8Rng) -> u128 {
        match self.shape {
            Shape::Int { min, max } | Shape::Char { min, max } => {
                let reach =
                    if rng.random() { 1 << rng.random_range(0..self.width()) } else { 1 << 64 };
                let centre = 0.clamp(min, max);
                rng.random_range(min.max(centre - reach)..=max.min(centre + reach)).cast_unsigned()
            }
            Shape::Float { min, max } => {
                let reach = if rng.random() { 2_f64.powi(rng.random_range(-4..32)) } else { 1e30 };
                let centre = 0_f64.clamp(min, max);
                let low = min.max(centre - reach);
                let high = max.min(centre + reach);
                self.bits_of(low + (high - low) * rng.random::<f64>())
            }
            Shape::Letter if rng.random_ratio(3, 4) => rng.random_range(0x20..0x7f),
            Shape::Letter => rng.random_range(0..0x100),
        }
    }

    /// Conditions that make the value easy to read. Those of a lower rank ask for more.
    pub fn wishes(&self, number: usize, terms: &mut Terms) -> Vec<(u8, Term)> {
        let bytes: Vec<Term> =
            self.bytes.clone().map(|offset| terms.input(offset as u32, number)).collect();
        let value = bytes[1..].iter().fold(bytes[0], |low, &high| {
            let width = terms.width(low);
            terms.apply(Kind::Concat.between(width, width + 8), [low, high, Term::NONE])
        });
        let mask = ones(self.width());
        let within = |terms: &mut Terms, value, low: u128, high: u128| {
            let above = terms.with_constant(Kind::Sub, value, low & mask);
            terms.with_constant(Kind::Ult, above, (high.wrapping_sub(low) + 1).min(mask))
        };
        let wishes = match self.shape {
            Shape::Letter | Shape::Char { .. } => vec![within(terms, value, 0x20, 0x7e)],
            Shape::Int { .. } => {
                let ranges = [(0, 100), (-1000, 1000), (-1_000_000, 1_000_000_i128)];
                let fitting = ranges.into_iter().filter(|&(_, high)| high < (mask >> 1) as i128);
                fitting.map(|(low, high)| within(terms, value, low as u128, high as u128)).collect()
            }
            Shape::Float { .. } => {
                let fine_bits = terms.with_constant(Kind::And, value, ones(self.width() - 16));
                let magnitude = terms.with_constant(Kind::And, value, mask >> 1);
                let moderate = within(terms, magnitude, self.bits_of(0.01), self.bits_of(1e6));
                vec![terms.with_constant(Kind::Eq, fine_bits, 0), moderate]
            }
        };
        (0..).zip(wishes).collect()
    }
}
