//! The inputs that a search starts from.

use std::rc::Rc;

use rand_chacha::ChaCha8Rng;
use rustc_hash::FxHashSet;

use crate::model::operation::{Domain, Input, Operation, Type, Value};
use crate::probing::inputs::literals::{Literal, Literals};

const MOST_SEEDS: usize = 20_000;
const MOST_BYTES: usize = 1 << 28;
const DRAWS_OF_A_PATTERN: usize = 100;

/// The `plainest` input, and variants of it: with each entry of a corpus, with each row of literals
/// in the source, and with draws from a pattern.
pub fn of(
    operation: &Operation,
    plainest: Vec<u8>,
    literals: &Literals,
    rng: &mut ChaCha8Rng,
) -> Vec<Rc<[u8]>> {
    let mut base = operation.decode(&plainest);
    let mut texts = Vec::new();
    for (slot, (input, _)) in operation.slots().enumerate() {
        let entries = input.corpus.iter().flat_map(|corpus| corpus.entries.iter().cloned());
        let patterns = input.pattern.iter().cycle().take(DRAWS_OF_A_PATTERN);
        let candidates = entries.chain(patterns.map(|pattern| pattern.draw(rng)));
        let first = texts.len();
        texts.extend(candidates.filter_map(|text| Some((slot, input.text_value(&text)?))));
        // The plainest text is unlikely to match a pattern.
        if let Some((_, value)) = texts.get(first) {
            base[slot] = value.clone();
        }
    }
    let with_text = texts.into_iter().map(|(slot, value)| {
        let mut values = base.clone();
        values[slot] = value;
        values
    });
    let rows = literals.rows_for(operation).filter_map(|row| filled(operation, &base, row));
    let buffers = with_text.chain(rows).map(|values| operation.encode(&values));
    let most = MOST_SEEDS.min(MOST_BYTES / plainest.len().max(1)).max(1);
    let mut seen = FxHashSet::default();
    let seeds = [plainest].into_iter().chain(buffers).map(Rc::<[u8]>::from);
    seeds.filter(|seed| seen.insert(Rc::clone(seed))).take(most).collect()
}

/// Gives each input the first literal of the row that fits it and is left. `None` if none fits.
fn filled(operation: &Operation, base: &[Value], row: &[Literal]) -> Option<Vec<Value>> {
    let mut values = base.to_vec();
    let mut left: Vec<&Literal> = row.iter().collect();
    let choices = operation.choices();
    for (slot, (input, _)) in operation.slots().enumerate() {
        if choices.contains(&slot) {
            continue;
        }
        let mut literals = left.iter().enumerate();
        let fitting = literals.find_map(|(index, literal)| Some((index, value(input, literal)?)));
        if let Some((used, value)) = fitting {
            values[slot] = value;
            left.remove(used);
        }
    }
    (left.len() < row.len()).then_some(values)
}

/// The value that `literal` gives to `input`, if it fits. Text that is too long is cut.
fn value(input: &Input, literal: &Literal) -> Option<Value> {
    match (literal, &input.domain, input.ty) {
        (Literal::Text(text), &Domain::Text { max_len, .. }, _) => {
            let ends = (max_len.saturating_sub(3)..=max_len).rev();
            ends.into_iter().find_map(|end| input.text_value(&text[..text.len().min(end)]))
        }
        (&Literal::Int(number), &Domain::Int { min, max }, Type::Int { .. }) => {
            (min..=max).contains(&number).then_some(Value::Int(number))
        }
        (&Literal::Bool(value), _, Type::Bool) => Some(Value::Bool(value)),
        (&Literal::Char(letter), _, Type::Char) => Some(Value::Char(letter)),
        (&Literal::Float(number), _, Type::F32) => Some(Value::F32(number as f32)),
        (&Literal::Float(number), _, Type::F64) => Some(Value::F64(number)),
        (_, Domain::OneOf(values), _) => {
            let is_same = |value: &&Value| match literal {
                Literal::Text(text) => value.text() == Some(text),
                _ => matches!(literal, &Literal::Int(number) if **value == Value::Int(number)),
            };
            values.iter().find(is_same).cloned()
        }
        _ => None,
    }
}
