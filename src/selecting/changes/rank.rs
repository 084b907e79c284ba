//! How likely each test is to show what an edit has broken.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Coverage, EntityKind, Place, Suite, Test};

/// A word says nothing if more than one in so many tests have it.
const COMMON: usize = 10;
/// How many letters of a word count.
const STEM: usize = 6;

/// For each entity, whether one of `hunks` touches it.
pub fn edited_entities(coverage: &Coverage, hunks: &[Place]) -> Vec<bool> {
    let mut is_edited = vec![false; coverage.entities.len()];
    for in_file in hunks.chunk_by(|a, b| a.path == b.path) {
        let places = coverage.entities.iter().enumerate();
        let places = places.filter_map(|(at, entity)| Some((at, entity.place.as_ref()?)));
        let places = Vec::from_iter(places.filter(|(_, place)| place.path == in_file[0].path));
        for hunk in in_file.iter().map(|hunk| hunk.span) {
            let on_lines = places.iter().filter(|(_, place)| {
                place.span.start.line <= hunk.end.line && hunk.start.line <= place.span.end.line
            });
            let overlaps = |(_, place): &&(usize, &Place)| {
                coverage.kind == EntityKind::Line
                    || place.span.start < hunk.end && hunk.start < place.span.end
            };
            // Keywords and operators can lie between regions.
            let is_between = !on_lines.clone().any(|place| overlaps(&place));
            let hit = on_lines.filter(|place| is_between || overlaps(place));
            hit.for_each(|&(at, _)| is_edited[at] = true);
        }
    }
    is_edited
}

/// For each test, the edited entities that it executes, each divided among all that do. An edit
/// breaks a test or two far more often than all, so code that few tests run says most.
pub fn scores(coverage: &Coverage, hunks: &[Place]) -> Vec<f64> {
    let is_edited = edited_entities(coverage, hunks);
    if !is_edited.contains(&true) {
        return vec![0.0; coverage.spectra.len()];
    }
    let reached: Vec<_> = coverage
        .spectra
        .iter()
        .map(|spectrum| {
            let entities = spectrum
                .iter()
                .flat_map(|spectrum| spectrum.entities())
                .map(|entity| entity.index());
            Vec::from_iter(entities.filter(|&entity| is_edited[entity]))
        })
        .collect();
    let mut holders = vec![0u32; is_edited.len()];
    reached.iter().flatten().for_each(|&entity| holders[entity] += 1);
    let score =
        |entities: &Vec<usize>| entities.iter().map(|&at| 1.0 / f64::from(holders[at])).sum();
    reached.iter().map(score).collect()
}

/// The words on the lines that `hunks` touch in `texts`.
pub fn edited_words(texts: &BTreeMap<String, String>, hunks: &[Place]) -> BTreeSet<String> {
    let mut words = BTreeSet::new();
    for in_file in hunks.chunk_by(|a, b| a.path == b.path) {
        let lines = texts.get(&*in_file[0].path).into_iter().flat_map(|text| text.lines()).zip(1..);
        let is_edited = |line| in_file.iter().any(|hunk| hunk.span.lines().contains(&line));
        words.extend(lines.filter(|&(_, line)| is_edited(line)).flat_map(|(text, _)| stems(text)));
    }
    words
}

/// For each test, the `edited` words in its name, each divided among all that have it. Where every
/// test runs the edit, as with a table or a derive, nothing else tells which is about it.
pub fn echoes(suite: &Suite, edited: &BTreeSet<String>) -> Vec<f64> {
    let shared = |test: &Test| {
        let all = stems(&test.name.test).filter(|_| !edited.is_empty());
        all.filter_map(|word| edited.get(&word)).collect::<BTreeSet<_>>()
    };
    let shared: Vec<_> = suite.tests.iter().map(shared).collect();
    let mut holders = BTreeMap::new();
    shared.iter().flatten().for_each(|word| *holders.entry(word).or_insert(0_usize) += 1);
    let weight =
        |count: usize| if count * COMMON > shared.len() { 0.0 } else { 1.0 / count as f64 };
    shared.iter().map(|words| words.iter().map(|word| weight(holders[word])).sum()).collect()
}

/// The start of each word, which its plural shares. `snake_case` and `CamelCase` are two each.
fn stems(text: &str) -> impl Iterator<Item = String> {
    let words = text.as_bytes().chunk_by(|a, b| a.is_ascii_alphabetic() && b.is_ascii_lowercase());
    let stem = |word: &[u8]| String::from_utf8_lossy(&word[..word.len().min(STEM)]).to_lowercase();
    words.filter(|word| word.len() > 3).map(stem)
}

/// Scores within a factor of two share a level, in which the strategy decides. 0 is the highest.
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
        let hunks = Vec::from_iter(Entity::from_name("a.rs:2").place);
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
