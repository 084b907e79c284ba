//! Inputs for the native search: small random changes to inputs that reached something new.

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

use super::dictionary::Dictionary;
use super::input_layout::{Field, Shape};
use super::ladder;
use super::term::signed;
use super::text_edits::Editor;
use crate::model::operation::{Domain, Input, Operation, Type};

const MOST_RUNGS: usize = 256;
/// How many changes a child gets. Each of these is equally likely.
const CHANGES: [usize; 8] = [1, 1, 2, 2, 3, 4, 6, 8];

#[derive(Clone)]
pub struct Mutator<'a> {
    /// Each free input, with its value or length and the start of its text. Choices stand twice.
    slots: Vec<(&'a Input, Field, usize)>,
    dictionary: &'a Dictionary,
    pub rng: ChaCha8Rng,
    /// These buffers are kept, so that a child needs no allocation.
    text: Vec<u8>,
    piece: Vec<u8>,
}

impl<'a> Mutator<'a> {
    pub fn new(operation: &'a Operation, dictionary: &'a Dictionary, rng: ChaCha8Rng) -> Self {
        let slots = operation.slots().map(|(input, slot)| {
            (input, Field::head(input, slot.start), slot.start + input.ty.size())
        });
        let mut slots: Vec<_> = slots.collect();
        for choice in operation.choices() {
            slots.push(slots[choice].clone());
        }
        Self { slots, dictionary, rng, text: Vec::new(), piece: Vec::new() }
    }

    /// Adds a variant of `parent` to `batch`. It may have parts of the `other` input.
    pub fn append(&mut self, parent: &[u8], other: &[u8], batch: &mut Vec<u8>) {
        let start = batch.len();
        batch.extend_from_slice(parent);
        let child = &mut batch[start..];
        for _ in 0..CHANGES[self.rng.random_range(0..8_u8) as usize] {
            let Some((input, head, text)) = self.slots.choose(&mut self.rng).cloned() else {
                break;
            };
            match &input.domain {
                Domain::OneOf(values) => {
                    self.text.clear();
                    if let Some(value) = values.choose(&mut self.rng) {
                        value.encode(input.ty, &mut self.text);
                    }
                    child[head.bytes.start..][..self.text.len()].copy_from_slice(&self.text);
                }
                Domain::Text { min_len, max_len, alphabet } => {
                    let len = |buffer: &[u8]| (head.read(buffer) as usize).min(*max_len);
                    self.text.clear();
                    self.text.extend_from_slice(&child[text..][..len(child)]);
                    let mut editor = Editor {
                        dictionary: self.dictionary,
                        alphabet: alphabet.as_deref(),
                        is_unicode: input.ty == Type::Str,
                        max_len: *max_len,
                        other: &other[text..][..len(other)],
                        rng: &mut self.rng,
                    };
                    match &input.pattern {
                        Some(pattern) if editor.rng.random_ratio(1, 16) => {
                            self.text = pattern.draw(editor.rng);
                        }
                        _ => editor.edit(&mut self.text, &mut self.piece),
                    }
                    self.text.truncate(*max_len);
                    child[text..][..self.text.len()].copy_from_slice(&self.text);
                    head.write(child, self.text.len().max(*min_len) as u128);
                }
                _ => {
                    // Code often compares one input with another, such as the keys of two steps.
                    let twin = self
                        .slots
                        .choose(&mut self.rng)
                        .filter(|(_, field, _)| field.shape == head.shape);
                    let bits = match twin.map(|(_, field, _)| field.read(child)) {
                        Some(bits) if self.rng.random_ratio(1, 4) => bits,
                        _ => self.number(&head, head.read(child)),
                    };
                    head.write(child, bits);
                }
            }
        }
    }

    /// Adds the variants of `parent` that a [ladder] gives for one of its texts.
    pub fn append_ladder(
        &mut self,
        parent: &[u8],
        others: &[&[u8]],
        omits: bool,
        batch: &mut Vec<u8>,
    ) {
        let texts = self.slots.iter().filter_map(|(input, head, start)| match input.domain {
            Domain::Text { min_len, max_len, .. } => Some((min_len..=max_len, head, *start)),
            _ => None,
        });
        let texts: Vec<_> = texts.collect();
        let Some((lengths, head, start)) = texts.choose(&mut self.rng) else { return };
        let end = |input: &[u8]| start + (head.read(input) as usize).min(*lengths.end());
        let text = &parent[*start..end(parent)];
        let others: Vec<_> = others.iter().map(|other| &other[*start..end(other)]).collect();
        let rungs = if omits {
            ladder::omissions(text, &mut self.rng)
        } else {
            ladder::replacements(text, &others, &mut self.rng)
        };
        for (part, piece) in rungs.into_iter().take(MOST_RUNGS) {
            let new = [&text[..part.start], &piece, &text[part.end..]].concat();
            if lengths.contains(&new.len()) {
                let child = batch.len();
                batch.extend_from_slice(parent);
                batch[child + start..][..new.len()].copy_from_slice(&new);
                head.write(&mut batch[child..], new.len() as u128);
            }
        }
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
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;
    use crate::model::operation::Value;

    /// Whether `wanted` is among the children of `parent`.
    fn breeds(parent: &str, alphabet: Option<Vec<char>>, known: i128, wanted: &str) -> bool {
        let domain = Domain::Text { min_len: 0, max_len: 900, alphabet };
        let inputs = vec![Input::new("text".to_owned(), 0..0, Type::Str, domain)];
        let operation = Operation { inputs, ..Operation::default() };
        let dictionary = Dictionary { integers: vec![known], ..Dictionary::default() };
        let mut mutator = Mutator::new(&operation, &dictionary, ChaCha8Rng::seed_from_u64(0));
        let parent = operation.encode(&[Value::Str(parent.to_owned())]);
        (0..10_000).any(|_| {
            let mut child = Vec::new();
            mutator.append(&parent, &parent, &mut child);
            operation.decode(&child) == [Value::Str(wanted.to_owned())]
        })
    }

    #[test]
    fn text_grows_at_once_to_a_length_that_the_code_names() {
        assert!(breeds("", Some(vec!['é', 'x']), 500, &"x".repeat(501)));
    }

    #[test]
    fn a_number_in_text_becomes_one_that_the_code_names_or_the_end_of_a_type() {
        assert!(breeds("12s 5ms", None, 86_400, "12s 86400ms"));
        assert!(breeds("12s 5ms", None, 0, "18446744073709551615s 5ms"));
    }
}
