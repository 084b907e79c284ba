//! Making an input easier to read: small numbers, and short printable text.

use crate::error::Result;
use crate::model::operation::{Domain, Operation, Value};

const MOST_ROUNDS: usize = 200;
/// Steps that lie farther apart are not left out together.
const FARTHEST_PAIR: usize = 16;
/// Longer text only loses whole stretches.
const LONGEST_EDITED: usize = 64;

/// How hard values are to read. Less is plainer.
pub fn weight(values: &[Value]) -> u64 {
    let of_letter = |letter: u32| match char::from_u32(letter) {
        Some('a' | '0') => 100,
        Some('a'..='z' | '1'..='9') => 101,
        Some(' '..='~') => 103,
        _ => 400 + u64::from(letter.max(1).ilog2()),
    };
    let weights = values.iter().map(|value| match value {
        Value::Bool(value) => u64::from(*value),
        Value::Char(letter) => of_letter(*letter as u32),
        Value::Str(text) => text.chars().map(|letter| of_letter(letter as u32)).sum(),
        Value::Bytes(bytes) => bytes.iter().map(|&byte| of_letter(byte.into())).sum(),
        number => {
            let weight = |letter: char| 100 + letter.to_digit(10).map_or(10, |d| d.min(2).into());
            number.to_string().chars().map(weight).sum()
        }
    });
    weights.sum()
}

/// Leaves out one step at a time, or two. The numbers of the first may go to a later step of its kind.
pub fn shorten(
    mut values: Vec<Value>,
    operation: &Operation,
    mut first_fit: impl FnMut(&[Vec<Value>]) -> Result<Option<usize>>,
) -> Result<Vec<Value>> {
    const NO_STEP: Value = Value::Int(0);
    loop {
        let steps = operation.steps.iter().filter_map(|step| Some((step.choice()?, step)));
        let taken: Vec<_> = steps.filter(|&(choice, _)| values[choice] != NO_STEP).collect();
        let apart = (0..taken.len().min(FARTHEST_PAIR)).map(|gap| taken.iter().zip(&taken[gap..]));
        let mut candidates = Vec::new();
        for (&(first, earlier), &(second, _)) in apart.flatten() {
            let mut candidate = values.clone();
            candidate[first] = NO_STEP;
            candidate[second] = NO_STEP;
            candidates.push(candidate.clone());
            let heir = taken
                .iter()
                .find(|&&(choice, _)| choice > first && candidate[choice] == values[first]);
            let Some((_, later)) = heir else { continue };
            // After `add(16); save(); clear(); add(93)`, what counts may be the difference.
            for sign in [1, -1] {
                let mut folded = candidate.clone();
                for (from, to) in earlier.parts().into_iter().zip(later.parts()) {
                    if let (Value::Int(a), Value::Int(b), Domain::Int { min, max }) =
                        (&values[from], &values[to], &operation.inputs[to].domain)
                    {
                        folded[to] = Value::Int(b.saturating_add(sign * a).clamp(*min, *max));
                    }
                }
                candidates.push(folded);
            }
        }
        let Some(fit) = first_fit(&candidates)? else { return Ok(values) };
        values = candidates.swap_remove(fit);
    }
}

/// Replaces one value at a time with a plainer one. `first_fit` picks the first candidate that
/// still does what the input is kept for.
pub fn shrink(
    mut values: Vec<Value>,
    mut first_fit: impl FnMut(&[Vec<Value>]) -> Result<Option<usize>>,
) -> Result<Vec<Value>> {
    for _ in 0..MOST_ROUNDS {
        let limit = weight(&values);
        let mut candidates = Vec::new();
        for (index, value) in values.iter().enumerate() {
            for variant in variants(value) {
                let mut candidate = values.clone();
                candidate[index] = variant;
                if weight(&candidate) < limit {
                    candidates.push(candidate);
                }
            }
        }
        candidates.sort_by_cached_key(|candidate| weight(candidate));
        let Some(fit) = first_fit(&candidates)? else { break };
        values = candidates.swap_remove(fit);
    }
    Ok(values)
}

fn variants(value: &Value) -> Vec<Value> {
    match value {
        Value::Bool(_) => vec![Value::Bool(false)],
        Value::Char(_) => LETTERS.map(|letter| Value::Char(letter.into())).into(),
        &Value::Int(number) => {
            // Only numbers nearer to zero are sure to fit the type.
            let units = (0..20).map(|power| 10_i128.pow(power));
            let rounded = units
                .flat_map(|unit| [unit * number.signum(), number / unit * unit, number / unit]);
            let numbers = (0..10).chain(rounded).chain([number / 2, -number - 1]);
            let fits = |new: &i128| new.abs() <= number.abs() && (*new >= 0 || number < 0);
            numbers.filter(fits).map(Value::Int).collect()
        }
        &Value::F32(number) => floats(number.into()).map(|new| Value::F32(new as f32)).collect(),
        &Value::F64(number) => floats(number).map(Value::F64).collect(),
        Value::Str(text) => {
            let letters: Vec<char> = text.chars().collect();
            let edits = edits(&letters, LETTERS.map(char::from));
            edits.into_iter().map(|text| Value::Str(text.into_iter().collect())).collect()
        }
        Value::Bytes(bytes) => edits(bytes, LETTERS).into_iter().map(Value::Bytes).collect(),
    }
}

const LETTERS: [u8; 5] = *b"a01 !";

fn floats(number: f64) -> impl Iterator<Item = f64> {
    let magnitudes = [0.0, 1.0, 2.0, 5.0, 0.5, 0.1, 10.0, 100.0, 1000.0, 1e6];
    let round = (0..16).filter_map(move |digits| format!("{number:.digits$e}").parse().ok());
    let whole = [
        number.floor(),
        number.ceil(),
        (number * 10.0).floor() / 10.0,
        (number * 10.0).ceil() / 10.0,
    ];
    magnitudes.into_iter().flat_map(|x| [x, -x]).chain(round).chain(whole)
}

fn edits<T: Copy>(text: &[T], letters: [T; 5]) -> Vec<Vec<T>> {
    let (front, back) = text.split_at(text.len() / 2);
    let mut edits = vec![Vec::new(), front.to_vec(), back.to_vec(), vec![letters[0]; text.len()]];
    let sizes = std::iter::successors(Some(text.len() / 4), |size| Some(size / 2)).take(5);
    for size in sizes.filter(|&size| size > 0).chain(2..=4) {
        let starts =
            (0..text.len().saturating_sub(size - 1)).step_by(text.len() / LONGEST_EDITED + 1);
        edits.extend(starts.map(|start| [&text[..start], &text[start + size..]].concat()));
    }
    if text.len() <= LONGEST_EDITED {
        for index in 0..text.len() {
            let around = |middle: &[T]| [&text[..index], middle, &text[index + 1..]].concat();
            edits.push(around(&[]));
            edits.extend(letters.map(|letter| around(&[letter])));
        }
    }
    edits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_become_as_plain_as_the_condition_allows() {
        let start = vec![
            Value::Int(-77_123_456),
            Value::Str("\u{1}x-\u{7f}é".into()),
            Value::F64(2.731_945),
        ];
        let fits = |values: &Vec<Value>| match &values[..] {
            [Value::Int(n), Value::Str(text), Value::F64(x)] => {
                *n < -500 && text.contains('-') && text.len() > 1 && (2.7..2.8).contains(x)
            }
            _ => false,
        };
        let plain = shrink(start, |candidates| Ok(candidates.iter().position(fits))).unwrap();
        assert_eq!(plain, [Value::Int(-700), Value::Str("a-".into()), Value::F64(2.7)]);
    }
}
