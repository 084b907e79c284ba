//! All the ways to change one token of a text, for a search that keeps the last that is accepted.
//!
//! That takes each number of a valid input to its limit, one after another. Overflows lie where several
//! limits meet, and no new edge marks the way there.
//!
//! A call need not say whether it has accepted its input: it may return a `bool`, or nothing. So an
//! input counts as accepted if it runs the [`landmark`] of the one that the climb began with.

use std::ops::Range;

use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use rand_chacha::ChaCha8Rng;

/// A part of a text, and what takes its place.
pub type Rung = (Range<usize>, Vec<u8>);

/// Picks an edge that is likely to be taken only once an input has been accepted. Each of `edges` is
/// one that the input takes, with the number of its damaged copies that take it too.
///
/// Nearly any damage has an input refused, so the code that follows acceptance is among the code
/// that the fewest copies run. So is code for this input's own values, which would hold a climb
/// back. Nothing tells the two apart, and each climb draws anew.
pub fn landmark(mut edges: Vec<(u32, usize)>, rng: &mut ChaCha8Rng) -> Option<u32> {
    edges.sort_by_key(|&(_, survivors)| survivors);
    let (_, most_survivors) = *edges.get(rng.random_range(0..=edges.len() / 4))?;
    edges.retain(|&(_, survivors)| survivors <= most_survivors);
    edges.choose(rng).map(|&(edge, _)| edge)
}

/// Runs of letters or of digits, and each other byte.
fn tokens(text: &[u8]) -> Vec<Range<usize>> {
    let is_alike = |a: &u8, b: &u8| {
        (a.is_ascii_digit() && b.is_ascii_digit())
            || (a.is_ascii_alphabetic() && b.is_ascii_alphabetic())
    };
    let ranges = text.chunk_by(is_alike).scan(0, |end, token| {
        *end += token.len();
        Some(*end - token.len()..*end)
    });
    ranges.collect()
}

/// Picks a token of `text`, and returns what can take its place. For a number, that is larger and
/// larger ones, or seldom smaller. For a word, it is the words in `others`.
pub fn replacements(text: &[u8], others: &[&[u8]], rng: &mut ChaCha8Rng) -> Vec<Rung> {
    let mut candidates = tokens(text);
    candidates.retain(|token| text[token.start] != b' ');
    let Some(token) = candidates.choose(rng) else { return Vec::new() };
    let written = &text[token.clone()];
    let mut pieces = Vec::new();
    if written[0].is_ascii_digit() {
        let value = String::from_utf8_lossy(written).parse().unwrap_or(u64::MAX);
        let width = if written[0] == b'0' { written.len() } else { 0 };
        let numbers = numbers(value, rng.random_ratio(7, 8)).into_iter();
        pieces.extend(numbers.map(|number| format!("{number:0width$}").into_bytes()));
    } else {
        if written[0].is_ascii_alphabetic() {
            let words =
                others.iter().flat_map(|text| tokens(text).into_iter().map(|range| &text[range]));
            pieces.extend(words.filter(|word| word[0].is_ascii_alphabetic()).map(<[u8]>::to_vec));
            pieces.sort_unstable();
            pieces.dedup();
        } else {
            pieces.extend((0..128).filter(u8::is_ascii_punctuation).map(|mark| vec![mark]));
        }
        pieces.shuffle(rng);
    }
    pieces.into_iter().map(|piece| (token.clone(), piece)).collect()
}

/// The ways to leave out up to three tokens in a row, such as an optional part that ties others down.
pub fn omissions(text: &[u8], rng: &mut ChaCha8Rng) -> Vec<Rung> {
    let tokens = tokens(text);
    let mut rungs: Vec<Rung> = (1..=3)
        .flat_map(|count| tokens.windows(count))
        .map(|stretch| (stretch[0].start..stretch[stretch.len() - 1].end, Vec::new()))
        .collect();
    rungs.shuffle(rng);
    rungs
}

/// Further and further from `value`: by powers of two, and to the usual limits.
fn numbers(value: u64, is_upward: bool) -> Vec<u64> {
    let powers = (0..64).map(|power| 1_u64 << power);
    let limits = powers.clone().map(|power| power | (power - 1)).chain([0]);
    let limits = limits.chain((1..20).flat_map(|power| [10_u64.pow(power) - 1, 10_u64.pow(power)]));
    let step = |by| if is_upward { value.checked_add(by) } else { value.checked_sub(by) };
    let mut numbers: Vec<_> = powers.filter_map(step).chain(limits).collect();
    numbers.retain(|&number| number != value && (number > value) == is_upward);
    numbers.sort_unstable_by_key(|number| number.abs_diff(value));
    numbers.dedup();
    numbers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_landmark_is_any_of_the_edges_that_damage_loses_most() {
        let rng = &mut rand::SeedableRng::seed_from_u64(0);
        let edges = vec![(0, 100), (1, 3), (2, 60), (3, 3), (4, 1), (5, 100), (6, 40)];
        let drawn: std::collections::BTreeSet<_> =
            (0..50).filter_map(|_| landmark(edges.clone(), rng)).collect();
        assert_eq!(drawn, [1, 3, 4].into());
        assert_eq!(landmark(Vec::new(), rng), None);
    }

    #[test]
    fn the_last_accepted_number_soon_is_the_limit() {
        for (limit, most_steps) in [(31, 1), (23, 3), (262_143, 1), (86_400, 11), (u64::MAX, 1)] {
            let next =
                |&value: &u64| numbers(value, true).into_iter().rfind(|&number| number <= limit);
            let steps: Vec<_> = std::iter::successors(next(&1), next).collect();
            assert!(steps.len() <= most_steps && steps.last() == Some(&limit), "{steps:?}");
        }
        assert_eq!(numbers(5, false), [4, 3, 1, 0]);
    }
}
