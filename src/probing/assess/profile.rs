//! The operational profile: how often each operation occurs, and each value of its inputs.

use std::collections::BTreeSet;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::law::Law;
use crate::error::Result;
use crate::model::operation::{Distribution, Domain, Input, Operation, Operations, Type, Value};
use crate::text::words;

const SURROGATES: std::ops::Range<i128> = 0xD800..0xE000;

pub struct Profile<'a> {
    pub operations: &'a Operations,
    /// The law by which an operation is drawn, as its position in the list.
    pub mix: Law,
    /// For each operation, its free inputs.
    pub inputs: Vec<Vec<FreeInput<'a>>>,
}

/// A free input, and the law of its number: its value, its length, or its position in a list.
pub struct FreeInput<'a> {
    pub input: &'a Input,
    /// This is `None` for a float that has one value, and for text from a pattern or a corpus.
    pub law: Option<Law>,
    /// Whether `assume` reads it, at first hand or through a derived input.
    pub is_assumed: bool,
    /// Whether a derived input reads it.
    pub is_read_by_value: bool,
}

impl<'a> Profile<'a> {
    pub fn new(operations: &'a Operations) -> Result<Self> {
        let list = &operations.list;
        let used = || list.iter().filter(|operation| operation.usage > 0.0);
        if let Some(first) = used().next()
            && used().all(|operation| operation.buffer_len() == 0)
        {
            let error = operations.error(
                first.span.clone(),
                format!("operation `{}` has no inputs to draw", first.name),
            );
            return Err(
                error.hint("a fixed call is no random sample, so it gives no bound; add `inputs`")
            );
        }
        let usage = Distribution::Weighted(list.iter().map(|operation| operation.usage).collect());
        let mix = Law::new(&usage, (0.0, list.len() as f64 - 1.0), true).ok_or_else(|| {
            let span = list.first().map(|first| first.span.clone()).unwrap_or_default();
            operations
                .error(span, "the usage of all operations adds up to zero")
                .hint("give at least one a usage above zero")
        })?;
        let inputs = |operation: &'a Operation| {
            operation
                .slots()
                .map(|(input, _)| FreeInput::new(operations, operation, input))
                .collect()
        };
        Ok(Self { operations, mix, inputs: list.iter().map(inputs).collect::<Result<_>>()? })
    }

    pub fn draw_operation(&self, random: &mut ChaCha8Rng) -> usize {
        self.mix.quantile(random.random()) as usize
    }

    pub fn draw(&self, operation: usize, random: &mut ChaCha8Rng) -> Vec<Value> {
        self.inputs[operation].iter().map(|free| free.draw(random)).collect()
    }
}

impl<'a> FreeInput<'a> {
    fn new(operations: &Operations, operation: &Operation, input: &'a Input) -> Result<Self> {
        let (mut min, mut max) = input.domain.ends();
        let error = |problem: &str| {
            operations.error(input.span.clone(), format!("input `{}` {problem}", input.name))
        };
        if let Domain::Float { .. } = input.domain {
            if input.distribution == Distribution::Uniform && !(min.is_finite() && max.is_finite())
            {
                return Err(error("is uniform over an endless range")
                    .hint("give it `min` and `max`, or a `distribution`"));
            }
            let most = if input.ty == Type::F32 { f32::MAX.into() } else { f64::MAX };
            min = min.max(-most);
            max = max.min(most);
        }
        if let Domain::Int { min: first, max: last } = input.domain
            && input.distribution == Distribution::Uniform
        {
            min = 0.0;
            max = rank(input.ty, first, last) as f64;
        }
        let is_whole = !matches!(input.domain, Domain::Float { .. });
        let law = Law::new(&input.distribution, (min, max), is_whole);
        if law.is_none() && (is_whole || min != max) {
            return Err(error("has almost none of its distribution inside its range")
                .hint("check the parameters against the bounds and the type"));
        }
        let trial = &mut ChaCha8Rng::seed_from_u64(0);
        if let (Some(pattern), None) = (&input.pattern, &input.corpus)
            && (0..1000).all(|_| input.text_value(&pattern.draw(trial)).is_none())
        {
            return Err(error("has a pattern whose draws almost never have its length")
                .hint("check `min_len` and `max_len`, or limit the repeats, as in `{1,5}`"));
        }
        let law = law.filter(|_| input.pattern.is_none() && input.corpus.is_none());
        // A name in a format string or a comment counts too, which can only drop a test.
        let mut assumed: BTreeSet<_> =
            operation.assume.iter().flat_map(|assume| words(&assume.text)).collect();
        let mut read = BTreeSet::new();
        for derived in operation.inputs.iter().rev() {
            let text = derived.derivation().map_or("", |expression| &expression.text);
            read.extend(words(text));
            if assumed.contains(derived.name.as_str()) {
                assumed.extend(words(text));
            }
        }
        let name = input.variable();
        Ok(Self {
            input,
            law,
            is_assumed: assumed.contains(name),
            is_read_by_value: read.contains(name),
        })
    }

    pub fn draw(&self, random: &mut ChaCha8Rng) -> Value {
        let Input { ty, domain, distribution, pattern, corpus, .. } = self.input;
        loop {
            let entry = corpus.as_ref().and_then(|corpus| corpus.entries.choose(random));
            let text = match (entry, pattern) {
                (Some(entry), _) => self.input.text_value(entry),
                (None, Some(pattern)) => self.input.text_value(&pattern.draw(random)),
                (None, None) => break,
            };
            if let Some(text) = text {
                return text;
            }
        }
        if let (&Domain::Int { min, max }, Distribution::Uniform) = (domain, distribution) {
            // This draws an integer, as a float would not reach every 64-bit value.
            let number = min + i128::from(random.random_range(0..=rank(*ty, min, max) as u64));
            let is_past_gap =
                *ty == Type::Char && min < SURROGATES.start && number >= SURROGATES.start;
            let gap = if is_past_gap { SURROGATES.end - SURROGATES.start } else { 0 };
            return Value::from_number(*ty, number + gap);
        }
        let number = self.law.as_ref().map_or(domain.ends().0, |law| law.quantile(random.random()));
        match (domain, ty) {
            (&Domain::Int { min, max }, _) => Value::Int((number as i128).clamp(min, max)),
            (Domain::OneOf(values), _) => values[number as usize].clone(),
            (Domain::Text { alphabet, .. }, _) => {
                text(*ty, number as usize, alphabet.as_deref(), random)
            }
            (_, Type::F32) => Value::F32(number as f32),
            _ => Value::F64(number),
        }
    }

    /// The number that the law is about.
    pub fn number(&self, value: &Value) -> f64 {
        match (&self.input.domain, value) {
            (Domain::OneOf(values), _) => {
                // NaN is the one value that is not equal to itself.
                let is_nan = |value: &Value| value.ne(value);
                let is_same = |other: &Value| other == value || (is_nan(other) && is_nan(value));
                values.iter().position(is_same).unwrap_or(0) as f64
            }
            (&Domain::Int { min, .. }, _) if self.input.distribution == Distribution::Uniform => {
                rank(self.input.ty, min, value.number().unwrap_or(min)) as f64
            }
            (_, &Value::F32(number)) => number.into(),
            (_, &Value::F64(number)) => number,
            _ => value.number().unwrap_or(value.text().unwrap_or_default().len() as i128) as f64,
        }
    }

    /// What to add to a number to get the value that a person knows.
    pub fn origin(&self) -> f64 {
        match self.input.domain {
            Domain::Int { min, .. } if self.input.distribution == Distribution::Uniform => {
                min as f64
            }
            _ => 0.0,
        }
    }

    /// Whether the number has an order that means something.
    pub fn is_ordered(&self) -> bool {
        !matches!(self.input.domain, Domain::OneOf(_))
    }
}

/// How many values of the type lie from `first` up to `value`.
fn rank(ty: Type, first: i128, value: i128) -> i128 {
    let spans_gap = ty == Type::Char && first < SURROGATES.start && value >= SURROGATES.end;
    let gap = if spans_gap { SURROGATES.end - SURROGATES.start } else { 0 };
    value - first - gap
}

fn text(ty: Type, len: usize, alphabet: Option<&[char]>, random: &mut ChaCha8Rng) -> Value {
    let mut letter = || match (alphabet, ty) {
        (Some(alphabet), _) => alphabet[random.random_range(0..alphabet.len())],
        (None, Type::Str) => char::from(random.random_range(b' '..=b'~')),
        (None, _) => char::from(random.random::<u8>()),
    };
    if ty == Type::Bytes {
        return Value::Bytes((0..len).map(|_| letter() as u8).collect());
    }
    let narrowest =
        alphabet.and_then(|alphabet| alphabet.iter().map(|c| c.len_utf8()).min()).unwrap_or(1);
    let mut text = String::new();
    while text.len() + narrowest <= len {
        let next = letter();
        if text.len() + next.len_utf8() <= len {
            text.push(next);
        }
    }
    Value::Str(text)
}
