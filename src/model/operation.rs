//! Operations: the ways in which code is used, each a call and the inputs that can occur.

mod form;
mod pattern;

use std::fmt::{self, Display};
use std::ops::Range;
use std::time::Duration;

use camino::Utf8PathBuf;

pub use self::form::{Argument, Composite, Form};
pub use self::pattern::Pattern;
use crate::error::Error;

/// The operations of one file, with its text, so that later mistakes can point into it.
#[derive(Clone, Debug)]
pub struct Operations {
    pub path: Utf8PathBuf,
    pub source: String,
    pub list: Vec<Operation>,
}

impl Operations {
    pub fn error(&self, span: Range<usize>, message: impl Display) -> Error {
        Error::usage(message).at(&self.path, &self.source, span)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Operation {
    pub name: String,
    pub span: Range<usize>,
    pub call: Expression,
    pub assume: Option<Expression>,
    pub check: Option<Expression>,
    pub usage: f64,
    /// A call that takes longer has hung.
    pub timeout: Duration,
    /// The bytes that a call's process may allocate.
    pub memory: u64,
    /// The free inputs, then the derived ones, each in file order.
    pub inputs: Vec<Input>,
    /// The inputs that are put together from parts.
    pub composites: Vec<Composite>,
    /// The statements that follow the call and work on its `result`.
    pub steps: Vec<Form>,
    /// The path of a cargo-fuzz target. Until that is read, `call` is empty.
    pub fuzz_target: Option<Expression>,
    /// Whether dropping the result is part of the call.
    pub drops_result: bool,
    /// What the user may not have meant.
    pub warnings: Vec<String>,
}

/// Rust code that a user wrote, and where its TOML string is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Expression {
    pub text: String,
    pub span: Range<usize>,
}

#[derive(Clone, Debug)]
pub struct Input {
    pub name: String,
    pub span: Range<usize>,
    pub ty: Type,
    pub domain: Domain,
    /// The distribution of the value, or for text that of its length.
    pub distribution: Distribution,
    /// Whether it is part of a composite or of a step, so that no expression knows it by its name.
    pub is_part: bool,
    pub pattern: Option<Pattern>,
    pub corpus: Option<Corpus>,
}

/// Texts that have occurred.
#[derive(Clone, Debug)]
pub struct Corpus {
    /// A folder, or a file of lines, from the root of the workspace.
    pub path: Expression,
    /// Whether the input has no `max_len` of its own, and is to hold the longest entry.
    pub sets_max_len: bool,
    /// Empty until the corpus is read.
    pub entries: Vec<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Int { name: &'static str, signed: bool, bytes: usize },
    Bool,
    Char,
    F32,
    F64,
    Str,
    Bytes,
}

/// The values that can occur. All bounds are inclusive.
#[derive(Clone, Debug, PartialEq)]
pub enum Domain {
    /// Integers, `bool` as 0 and 1, and `char` as code points.
    Int {
        min: i128,
        max: i128,
    },
    /// With both bounds infinite, NaN can occur too.
    Float {
        min: f64,
        max: f64,
    },
    /// Lengths are in bytes. For `bytes`, the alphabet's characters are ASCII.
    Text {
        min_len: usize,
        max_len: usize,
        alphabet: Option<Vec<char>>,
    },
    OneOf(Vec<Value>),
    Derived(Expression),
}

/// How often each value occurs, before it is cut to the domain.
#[derive(Clone, Debug, PartialEq)]
pub enum Distribution {
    Uniform,
    Normal {
        mean: f64,
        std_dev: f64,
    },
    LogNormal {
        mu: f64,
        sigma: f64,
    },
    Exponential {
        rate: f64,
    },
    Gamma {
        shape: f64,
        scale: f64,
    },
    Weibull {
        shape: f64,
        scale: f64,
    },
    Beta {
        alpha: f64,
        beta: f64,
    },
    Triangular {
        mode: f64,
    },
    Poisson {
        mean: f64,
    },
    Binomial {
        trials: u64,
        p: f64,
    },
    /// One weight for each of the domain's values.
    Weighted(Vec<f64>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Int(i128),
    Bool(bool),
    Char(char),
    F32(f32),
    F64(f64),
    Str(String),
    Bytes(Vec<u8>),
}

impl Operation {
    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        let values = self.inputs.iter().filter_map(Input::derivation);
        values.chain(&self.assume).chain([&self.call]).chain(&self.check)
    }

    /// All Rust code that the driver takes from the operation.
    pub fn code(&self) -> Vec<&str> {
        let mut code: Vec<_> = self.expressions().map(|expression| &*expression.text).collect();
        code.extend(self.composites.iter().map(|composite| &*composite.ty));
        for form in self.forms() {
            match form {
                Form::Fixed(text) | Form::Written(Expression { text, .. }) => code.push(text),
                Form::Arbitrary { ty, .. } => code.extend([ty, "arbitrary::Arbitrary"]),
                _ => {}
            }
        }
        code
    }

    /// Each free input with its place in the flat buffer that the driver takes. Inputs are packed
    /// in order, little endian. Text is a `u32` length, then bytes, padded with zeros.
    pub fn slots(&self) -> impl Iterator<Item = (&Input, Range<usize>)> {
        let free = self.inputs.iter().filter(|input| input.derivation().is_none());
        free.scan(0, |end, input| {
            let start = *end;
            *end += input.ty.size() + input.max_len();
            Some((input, start..*end))
        })
    }

    pub fn buffer_len(&self) -> usize {
        self.slots().last().map_or(0, |(_, slot)| slot.end)
    }

    /// The buffer for one value of each free input.
    pub fn encode(&self, values: &[Value]) -> Vec<u8> {
        let mut buffer = Vec::new();
        for ((input, slot), value) in self.slots().zip(values) {
            value.encode(input.ty, &mut buffer);
            buffer.resize(slot.end, 0);
        }
        buffer
    }

    /// The free inputs in a buffer that the driver found to be inside the domain.
    pub fn decode(&self, buffer: &[u8]) -> Vec<Value> {
        self.slots().map(|(input, slot)| Value::decode(input.ty, &mut &buffer[slot])).collect()
    }
}

impl Input {
    /// A whole input that is drawn evenly.
    pub fn new(name: String, span: Range<usize>, ty: Type, domain: Domain) -> Self {
        let distribution = Distribution::Uniform;
        Self { name, span, ty, domain, distribution, is_part: false, pattern: None, corpus: None }
    }

    /// The name by which expressions know it, or the composite that it is part of.
    pub fn variable(&self) -> &str {
        self.name.split('.').next().unwrap_or_default()
    }

    /// These bytes as the input's text, if they are text of its type and length.
    pub fn text_value(&self, bytes: &[u8]) -> Option<Value> {
        let Domain::Text { min_len, max_len, .. } = self.domain else { return None };
        if !(min_len..=max_len).contains(&bytes.len()) {
            return None;
        }
        match self.ty {
            Type::Str => Some(Value::Str(str::from_utf8(bytes).ok()?.to_owned())),
            _ => Some(Value::Bytes(bytes.to_vec())),
        }
    }

    pub fn derivation(&self) -> Option<&Expression> {
        match &self.domain {
            Domain::Derived(expression) => Some(expression),
            _ => None,
        }
    }

    /// The most bytes of text that a free input holds; 0 for other types.
    pub fn max_len(&self) -> usize {
        match &self.domain {
            Domain::Text { max_len, .. } => *max_len,
            Domain::OneOf(values) => {
                values.iter().filter_map(Value::text).map(<[u8]>::len).max().unwrap_or(0)
            }
            _ => 0,
        }
    }
}

impl Domain {
    /// Every input is padded to its greatest length, so that length must stay modest.
    pub const LONGEST_TEXT: usize = 1 << 16;
    /// The `max_len` of text for which neither the user nor its pattern gives one.
    pub const USUAL_LEN: usize = 256;

    /// The ends of what a distribution is cut to: values, lengths, or positions in a list.
    pub fn ends(&self) -> (f64, f64) {
        match self {
            Self::Int { min, max } => (*min as f64, *max as f64),
            Self::Float { min, max } => (*min, *max),
            Self::Text { min_len, max_len, .. } => (*min_len as f64, *max_len as f64),
            Self::OneOf(values) => (0.0, values.len() as f64 - 1.0),
            Self::Derived(_) => (f64::NEG_INFINITY, f64::INFINITY),
        }
    }
}

impl Type {
    pub const ALL: [Self; 16] = [
        Self::Int { name: "i8", signed: true, bytes: 1 },
        Self::Int { name: "i16", signed: true, bytes: 2 },
        Self::Int { name: "i32", signed: true, bytes: 4 },
        Self::Int { name: "i64", signed: true, bytes: 8 },
        Self::Int { name: "isize", signed: true, bytes: size_of::<isize>() },
        Self::Int { name: "u8", signed: false, bytes: 1 },
        Self::Int { name: "u16", signed: false, bytes: 2 },
        Self::Int { name: "u32", signed: false, bytes: 4 },
        Self::Int { name: "u64", signed: false, bytes: 8 },
        Self::Int { name: "usize", signed: false, bytes: size_of::<usize>() },
        Self::Bool,
        Self::Char,
        Self::F32,
        Self::F64,
        Self::Str,
        Self::Bytes,
    ];

    /// As `covrel.toml` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Int { name, .. } => name,
            Self::Bool => "bool",
            Self::Char => "char",
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::Str => "str",
            Self::Bytes => "bytes",
        }
    }

    pub fn rust(self) -> &'static str {
        match self {
            Self::Str => "String",
            Self::Bytes => "Vec<u8>",
            _ => self.name(),
        }
    }

    /// How many bytes it takes in the flat buffer. For text, those are the bytes of its length.
    pub fn size(self) -> usize {
        match self {
            Self::Int { bytes, .. } => bytes,
            Self::Bool => 1,
            Self::Char | Self::F32 | Self::Str | Self::Bytes => 4,
            Self::F64 => 8,
        }
    }

    /// The least and greatest value of a type that [`Domain::Int`] describes.
    pub fn limits(self) -> Option<(i128, i128)> {
        let bits = 8 * self.size();
        match self {
            Self::Int { signed: true, .. } => Some((-1 << (bits - 1), (1 << (bits - 1)) - 1)),
            Self::Int { signed: false, .. } => Some((0, (1 << bits) - 1)),
            Self::Bool => Some((0, 1)),
            Self::Char => Some((0, char::MAX as i128)),
            _ => None,
        }
    }
}

impl Value {
    /// The value that `number` stands for in a [`Domain::Int`].
    pub fn from_number(ty: Type, number: i128) -> Self {
        match ty {
            Type::Bool => Self::Bool(number != 0),
            Type::Char => Self::Char(char::from_u32(number as u32).unwrap_or('\u{fffd}')),
            _ => Self::Int(number),
        }
    }

    /// The reverse of [`Self::from_number`].
    pub fn number(&self) -> Option<i128> {
        match *self {
            Self::Int(number) => Some(number),
            Self::Bool(value) => Some(value.into()),
            Self::Char(value) => Some(value as i128),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<&[u8]> {
        match self {
            Self::Str(text) => Some(text.as_bytes()),
            Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// Adds the value to `out`, without padding.
    pub fn encode(&self, ty: Type, out: &mut Vec<u8>) {
        let text = self.text().unwrap_or_default();
        let head = match self {
            Self::F32(value) => value.to_bits().into(),
            Self::F64(value) => value.to_bits().into(),
            _ => self.number().unwrap_or(text.len() as i128),
        };
        out.extend_from_slice(&head.to_le_bytes()[..ty.size()]);
        out.extend_from_slice(text);
    }

    /// Takes one value off the front of `bytes`.
    pub fn decode(ty: Type, bytes: &mut &[u8]) -> Self {
        let mut take = |count: usize| bytes.split_off(..count.min(bytes.len())).unwrap_or_default();
        let head = take(ty.size()).iter().rev().fold(0, |head, &byte| head << 8 | u64::from(byte));
        match ty {
            Type::Int { signed: true, bytes, .. } => {
                // Shifting there and back extends the sign.
                let spare = 64 - 8 * bytes;
                Self::Int(((head << spare) as i64 >> spare).into())
            }
            Type::Int { .. } | Type::Bool | Type::Char => Self::from_number(ty, head.into()),
            Type::F32 => Self::F32(f32::from_bits(head as u32)),
            Type::F64 => Self::F64(f64::from_bits(head)),
            Type::Str => Self::Str(String::from_utf8_lossy(take(head as usize)).into_owned()),
            Type::Bytes => Self::Bytes(take(head as usize).to_vec()),
        }
    }
}

/// A Rust expression for the value.
impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let constant = |value: f64| match value {
            f64::INFINITY => "INFINITY",
            f64::NEG_INFINITY => "NEG_INFINITY",
            _ => "NAN",
        };
        match self {
            Self::Int(value) => write!(f, "{value}"),
            Self::Bool(value) => write!(f, "{value}"),
            Self::Char(value) => write!(f, "{value:?}"),
            Self::F32(value) if value.is_finite() => write!(f, "{value:?}"),
            Self::F64(value) if value.is_finite() => write!(f, "{value:?}"),
            // Code can tell one NaN from another, as `total_cmp` does.
            Self::F32(value) if value.is_nan() && value.to_bits() != f32::NAN.to_bits() => {
                write!(f, "f32::from_bits({:#x})", value.to_bits())
            }
            Self::F64(value) if value.is_nan() && value.to_bits() != f64::NAN.to_bits() => {
                write!(f, "f64::from_bits({:#x})", value.to_bits())
            }
            Self::F32(value) => write!(f, "f32::{}", constant((*value).into())),
            Self::F64(value) => write!(f, "f64::{}", constant(*value)),
            Self::Str(text) => write!(f, "String::from({text:?})"),
            Self::Bytes(bytes) => write!(f, "b\"{}\".to_vec()", bytes.escape_ascii()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_survive_the_buffer() {
        let mut cases = vec![
            (Type::F32, Value::F32(-0.1)),
            (Type::F64, Value::F64(f64::MIN_POSITIVE)),
            (Type::Str, Value::Str("é\0".to_owned())),
            (Type::Bytes, Value::Bytes(vec![0, 255])),
        ];
        for ty in Type::ALL {
            let ends = ty.limits().into_iter().flat_map(<[i128; 2]>::from);
            cases.extend(ends.map(|end| (ty, Value::from_number(ty, end))));
        }
        let mut buffer = Vec::new();
        cases.iter().for_each(|(ty, value)| value.encode(*ty, &mut buffer));
        let mut rest = buffer.as_slice();
        for (ty, value) in cases {
            assert_eq!(Value::decode(ty, &mut rest), value);
        }
        assert!(rest.is_empty());
    }
}
