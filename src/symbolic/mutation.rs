//! Inputs for the native search: small random changes to inputs that reached something new.

use std::ops::Range;

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

use super::dictionary::Dictionary;
use super::layout::{Field, Shape};
use super::term::signed;
use crate::model::operation::{Domain, Input, Operation, Type};

pub struct Mutator<'a> {
    operation: &'a Operation,
    slots: Vec<(&'a Input, Range<usize>)>,
    dictionary: Dictionary,
    rng: ChaCha8Rng,
}

impl<'a> Mutator<'a> {
    pub fn new(operation: &'a Operation, dictionary: Dictionary, rng: ChaCha8Rng) -> Self {
        Self { operation, slots: operation.slots().collect(), dictionary, rng }
    }

    /// A variant of one of `parents`, of which there must be some. Later ones are chosen more often.
    pub fn next(&mut self, parents: &[impl AsRef<[u8]>]) -> Vec<u8> {
        let [a, b] = [(); 2].map(|()| self.rng.random_range(0..parents.len() as u32) as usize);
        let (mut child, other) = (parents[a.max(b)].as_ref().to_vec(), parents[a.min(b)].as_ref());
        for _ in 0..1 << self.rng.random_range(0..3) {
            let Some((input, slot)) = self.slots.choose(&mut self.rng).cloned() else { break };
            let head = Field::head(input, slot.start);
            match &input.domain {
                Domain::OneOf(values) => {
                    let chosen = values.choose(&mut self.rng).cloned();
                    let mut all = self.operation.decode(&child);
                    let position =
                        self.slots.iter().position(|(other, _)| other.name == input.name);
                    position.zip(chosen).into_iter().for_each(|(at, value)| all[at] = value);
                    child[slot.clone()].copy_from_slice(&self.operation.encode(&all)[slot]);
                }
                Domain::Text { min_len, max_len, alphabet } => {
                    let room = slot.start + input.ty.size()..slot.end;
                    let text_of = |buffer: &[u8]| {
                        buffer[room.clone()][..(head.read(buffer) as usize).min(*max_len)].to_vec()
                    };
                    let mut text = text_of(&child);
                    self.edit(&mut text, &text_of(other), input.ty, alphabet.as_deref());
                    if self.rng.random_ratio(1, 16) {
                        let filler = alphabet.iter().flatten().find(|letter| letter.is_ascii());
                        text.resize(self.length(*max_len), filler.map_or(b'a', |&c| c as u8));
                    }
                    text.truncate(*max_len);
                    child[room][..text.len()].copy_from_slice(&text);
                    head.write(&mut child, text.len().max(*min_len) as u128);
                }
                _ => {
                    let bits = self.number(&head, head.read(&child));
                    head.write(&mut child, bits);
                }
            }
        }
        child
    }

    fn number(&mut self, field: &Field, bits: u128) -> u128 {
        let rng = &mut self.rng;
        match (field.shape, rng.random_range(0..6)) {
            (Shape::Int { min, max } | Shape::Char { min, max }, how @ 0..4) => {
                let old = if min < 0 { signed(bits, field.width()) } else { bits as i128 };
                let known = self.dictionary.integers.choose(rng).copied().unwrap_or(0);
                let new = match how {
                    0 => old + rng.random_range(-16..=16),
                    1 => old ^ 1 << rng.random_range(0..field.width()),
                    2 => known + rng.random_range(-1..=1),
                    _ => [min, max, 0, -old, known][rng.random_range(0..5_u8) as usize],
                };
                new.clamp(min, max).cast_unsigned()
            }
            (Shape::Float { min, max }, how @ 0..4) => {
                let single = f32::from_bits(bits as u32).into();
                let old = if field.width() == 32 { single } else { f64::from_bits(bits as u64) };
                let known = self.dictionary.floats.choose(rng).copied().unwrap_or(1.0);
                let step = rng.random_range(-1.0..1.0) * 2_f64.powi(-rng.random_range(0..24));
                let new = match how {
                    0 => old + step * old.abs().max(1.0),
                    1 => known + step * known.abs(),
                    2 => known,
                    _ => [min, max, 0.0, -old, old.round(), f64::NAN]
                        [rng.random_range(0..6_u8) as usize],
                };
                field.bits_of(new.clamp(min, max))
            }
            _ => field.random(rng),
        }
    }

    /// Edits change a length by little, so they would not pass a limit on it.
    fn length(&mut self, max_len: usize) -> usize {
        let known = self.dictionary.integers.choose(&mut self.rng).copied().unwrap_or(0);
        let near = usize::try_from(known + self.rng.random_range(0..=1));
        near.map_or(max_len, |near| near.min(max_len))
    }

    /// Replaces a stretch of text, which may be empty, with a letter, a word or nothing.
    fn edit(&mut self, text: &mut Vec<u8>, other: &[u8], ty: Type, alphabet: Option<&[char]>) {
        let rng = &mut self.rng;
        let letter = |letter: char| letter.to_string().into_bytes();
        let known = self.dictionary.integers.choose(rng).map_or(0, |&number| number as u8);
        let piece = match (rng.random_range(0..8), alphabet) {
            (0, _) => Vec::new(),
            (1, _) => other[stretch(other.len(), other.len(), rng)].to_vec(),
            (2, _) => self.dictionary.words.choose(rng).cloned().unwrap_or_default(),
            (_, Some(alphabet)) => alphabet.choose(rng).copied().map(letter).unwrap_or_default(),
            (3, _) if ty == Type::Str => {
                let beyond = 1 << rng.random_range(7..=20);
                char::from_u32(rng.random_range(0..beyond)).map(letter).unwrap_or_default()
            }
            (3, _) => vec![rng.random()],
            (4 | 5, _) => vec![known],
            _ => vec![rng.random_range(b' '..=b'~')],
        };
        text.splice(stretch(text.len(), piece.len().max(1), rng), piece);
    }
}

/// A range within `len` that has at most `longest` positions.
fn stretch(len: usize, longest: usize, rng: &mut ChaCha8Rng) -> Range<usize> {
    let start = rng.random_range(0..=len as u32) as usize;
    start..len.min(start + rng.random_range(0..=longest as u32) as usize)
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;
    use crate::model::operation::{Distribution, Expression, Value};

    #[test]
    fn text_grows_at_once_to_a_length_that_the_code_names() {
        let input = Input {
            name: "text".to_owned(),
            span: 0..0,
            ty: Type::Str,
            domain: Domain::Text { min_len: 0, max_len: 900, alphabet: Some(vec!['é', 'x']) },
            distribution: Distribution::Uniform,
        };
        let operation = Operation {
            name: "read".to_owned(),
            span: 0..0,
            call: Expression { text: String::new(), span: 0..0 },
            assume: None,
            check: None,
            usage: 1.0,
            timeout: Default::default(),
            inputs: vec![input],
        };
        let dictionary = Dictionary { integers: vec![500], ..Dictionary::default() };
        let mut mutator = Mutator::new(&operation, dictionary, ChaCha8Rng::seed_from_u64(0));
        let empty = [operation.encode(&[Value::Str(String::new())])];
        let mut children = (0..500).flat_map(|_| operation.decode(&mutator.next(&empty)));
        assert!(children.any(|child| child == Value::Str("x".repeat(501))));
    }
}
