//! How likely each test is to show what an edit has broken.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Coverage, EntityKind, Place, Spectrum, Suite, Test};

/// A word says nothing if more than one in so many tests have it.
const COMMON: usize = 10;
/// How many letters of a word count.
const STEM: usize = 6;

/// For each entity, whether one of `hunks` touches it.
pub fn edited_entities(coverage: &Coverage, hunks: &[Place]) -> Vec<bool> {
    let mut is_edited = vec![false; coverage.entities.len()];
    for in_file in hunks.chunk_by(|a, b| a.path == b.path) {
        let places: Vec<(usize, &Place)> = coverage
            .entities
            .iter()
            .enumerate()
            .filter_map(|(index, entity)| Some((index, entity.place.as_ref()?)))
            .filter(|(_, place)| place.path == in_file[0].path)
            .collect();
        for hunk in in_file.iter().map(|hunk| hunk.span) {
            let on_lines = places.iter().filter(|(_, place)| {
                place.span.start.line <= hunk.end.line && hunk.start.line <= place.span.end.line
            });
            let overlaps = |place: &Place| {
                coverage.kind == EntityKind::Line
                    || (place.span.start < hunk.end && hunk.start < place.span.end)
            };
            // Keywords and operators can lie between regions. Then the whole line counts.
            let is_between = !on_lines.clone().any(|(_, place)| overlaps(place));
            for &(index, place) in on_lines {
                if is_between || overlaps(place) {
                    is_edited[index] = true;
                }
            }
        }
    }
    is_edited
}

/// Scores each test by the edited entities that it executes. Each is worth 1, divided among its
/// tests. An edit breaks a test or two far more often than all, so code that few tests run says
/// most.
pub fn scores(coverage: &Coverage, hunks: &[Place]) -> Vec<f64> {
    let is_edited = edited_entities(coverage, hunks);
    if !is_edited.contains(&true) {
        return vec![0.0; coverage.spectra.len()];
    }
    let edited_in = |spectrum: &Option<Spectrum>| -> Vec<usize> {
        let entities = spectrum.iter().flat_map(Spectrum::entities);
        entities.map(|entity| entity.index()).filter(|&entity| is_edited[entity]).collect()
    };
    let edited_by_test: Vec<_> = coverage.spectra.iter().map(edited_in).collect();
    let mut tests_by_entity = vec![0u32; is_edited.len()];
    for &entity in edited_by_test.iter().flatten() {
        tests_by_entity[entity] += 1;
    }
    let worth = |&entity: &usize| 1.0 / f64::from(tests_by_entity[entity]);
    edited_by_test.iter().map(|entities| entities.iter().map(worth).sum()).collect()
}

/// The words on the lines that `hunks` touch in `texts`.
pub fn edited_words(texts: &BTreeMap<String, String>, hunks: &[Place]) -> BTreeSet<String> {
    let mut words = BTreeSet::new();
    for in_file in hunks.chunk_by(|a, b| a.path == b.path) {
        let Some(text) = texts.get(&*in_file[0].path) else { continue };
        for (number, line) in (1..).zip(text.lines()) {
            if in_file.iter().any(|hunk| hunk.span.lines().contains(&number)) {
                words.extend(stems(line));
            }
        }
    }
    words
}

/// Scores each test by the `edited` words in its name. Each is worth 1, divided among its tests.
/// Where every test runs the edit, as with a table or a derive, nothing else tells which test is
/// about it.
pub fn echoes(suite: &Suite, edited: &BTreeSet<String>) -> Vec<f64> {
    if edited.is_empty() {
        return vec![0.0; suite.tests.len()];
    }
    let edited_in_name = |test: &Test| -> BTreeSet<_> {
        stems(&test.name.test).filter_map(|word| edited.get(&word)).collect()
    };
    let shared: Vec<_> = suite.tests.iter().map(edited_in_name).collect();
    let mut holders = BTreeMap::new();
    for word in shared.iter().flatten() {
        *holders.entry(word).or_insert(0_usize) += 1;
    }
    let weight =
        |count: usize| if count * COMMON > shared.len() { 0.0 } else { 1.0 / count as f64 };
    shared.iter().map(|words| words.iter().map(|word| weight(holders[word])).sum()).collect()
}

/// The start of each word in `text`, which its plural shares. `snake_case` and `CamelCase` are two
/// words each, and words of three letters or fewer are dropped.
fn stems(text: &str) -> impl Iterator<Item = String> {
    let words = text.as_bytes().chunk_by(|a, b| a.is_ascii_alphabetic() && b.is_ascii_lowercase());
    let stem = |word: &[u8]| String::from_utf8_lossy(&word[..word.len().min(STEM)]).to_lowercase();
    words.filter(|word| word.len() > 3).map(stem)
}

/// Rounds a score to a level, of which 0 is the highest. Scores within a factor of two share a
/// level, and the strategy decides among them.
pub fn level(score: f64) -> u8 {
    // The exponent is exact on every platform, as a logarithm is not.
    let exponent = (score.to_bits() >> 52 & 0x7ff) as i32 - 1023;
    (8 - exponent).clamp(0, u8::MAX.into()) as u8
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Entity, EntityId, Spectrum};

    #[test]
    fn a_name_echoes_the_rare_words_of_an_edit() {
        let names = (0..18)
            .map(|n| format!("a common_{n:02}"))
            .chain(["a line_numbers", "a lines"].map(String::from));
        let hunks: Vec<_> = Entity::from_name("a.rs:2").place.into_iter().collect();
        let texts = [("a.rs".to_owned(), "lines\nCommon::LineNumber\n".to_owned())].into();
        let echoes = echoes(&crate::testing::suite(names), &edited_words(&texts, &hunks));
        assert_eq!(echoes[17..], [0.0, 2.0, 0.0]);
    }

    #[test]
    fn rare_edited_code_and_more_of_it_come_first() {
        let entities: Vec<_> =
            (1..=4).map(|line| Entity::from_name(&format!("a.rs:{line}"))).collect();
        let hunks: Vec<_> = entities[..3].iter().flat_map(|entity| entity.place.clone()).collect();
        let tests: [&[usize]; 6] = [&[0, 1, 2], &[0, 1], &[0], &[0], &[0, 3], &[3]];
        let spectra =
            tests.map(|lines| Some(Spectrum::new(lines.iter().map(|&at| (EntityId::new(at), 1)))));
        let coverage = Coverage { kind: EntityKind::Line, entities, spectra: spectra.into() };
        let scores = scores(&coverage, &hunks);
        assert_eq!(scores, [0.2 + 0.5 + 1.0, 0.2 + 0.5, 0.2, 0.2, 0.2, 0.0]);
        assert_eq!(scores.into_iter().map(level).collect::<Vec<_>>(), [8, 9, 11, 11, 11, 255]);
    }
}
