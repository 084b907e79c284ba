//! From counts to the chance that one use executes an entity.
//!
//! A recording does not say how many uses it holds, so the median count stands for that number.
//! Among samples the least count does, since only code that runs a great deal is sampled at all.
//! The chances are then the same for a recording of any length.

use rustc_hash::FxHashMap;

use super::evidence::Evidence;
use super::file::RecordingKind;
use crate::model::Coverage;

/// The chance of each entity, from what a part of this `kind` says of it.
pub fn chances(kind: RecordingKind, evidence: &[Evidence<'_>], coverage: &Coverage) -> Vec<f64> {
    let mut counts: Vec<_> =
        evidence.iter().map(|evidence| evidence.observed()).filter(|&count| count > 0).collect();
    counts.sort_unstable();
    let typical = if kind == RecordingKind::Sampled { 0 } else { counts.len() / 2 };
    let uses = counts.get(typical).map_or(1.0, |&count| count as f64);
    let chance = |count: u64| count as f64 / (count as f64 + uses);
    let is_exact = evidence.iter().all(|evidence| matches!(evidence, Evidence::Counted(_)));
    let seen: Vec<_> = evidence.iter().map(|evidence| chance(evidence.observed())).collect();
    if is_exact {
        return seen;
    }

    let likely = by_tests(&seen, coverage);
    // A function is entered as often as its likeliest entity runs.
    let mut entries = FxHashMap::default();
    for (evidence, &likely) in evidence.iter().zip(&likely) {
        if let Evidence::Within(function, _) = evidence {
            let entry = entries.entry(function).or_insert(f64::MIN_POSITIVE);
            *entry = likely.max(*entry);
        }
    }
    let chances = evidence.iter().zip(likely).map(|(evidence, likely)| {
        // Squaring keeps a chance high only for code that nearly always runs along with what was
        // seen.
        let unseen = likely * likely;
        match evidence {
            Evidence::Counted(count) | Evidence::Called(count) => chance(*count),
            // A call takes the paths through a function that tests take.
            Evidence::Within(function, count) => {
                (chance(*count) * likely / entries[function]).max(unseen)
            }
            Evidence::Unknown => unseen,
        }
    });
    chances.collect()
}

/// Each entity's chance if use were a mix of the tests. What was seen shares its chance among the
/// tests that execute it, so a test weighs as much as it explains. That finds what an optimizer has
/// inlined, or a sampler has missed, beside the code that it runs with.
fn by_tests(seen: &[f64], coverage: &Coverage) -> Vec<f64> {
    let spectra = || coverage.spectra.iter().flatten();
    let mut tests_running = vec![0.0; seen.len()];
    for entity in spectra().flat_map(|spectrum| spectrum.entities()) {
        tests_running[entity.index()] += 1.0;
    }
    let mut likely = vec![0.0; seen.len()];
    let mut total = f64::MIN_POSITIVE;
    for spectrum in spectra() {
        let entities = || spectrum.entities().map(|entity| entity.index());
        let weight: f64 = entities().map(|entity| seen[entity] / tests_running[entity]).sum();
        for entity in entities() {
            likely[entity] += weight;
        }
        total += weight;
    }
    likely.into_iter().map(|weight| weight / total).collect()
}

#[cfg(test)]
mod tests {
    use super::Evidence::*;
    use super::*;
    use crate::selecting::usage::code::FunctionId;
    use crate::testing::coverage;

    #[test]
    fn the_length_of_a_recording_makes_no_difference() {
        for times in [1, 1000] {
            let evidence = [0, 1, 3, 9].map(|count| Counted(count * times));
            assert_eq!(
                chances(RecordingKind::Counted, &evidence, &coverage(&[[1; 4]])),
                [0.0, 0.25, 0.5, 0.75]
            );
        }
    }

    #[test]
    fn what_no_sample_shows_counts_as_the_code_that_it_runs_with() {
        let sampled = Within(FunctionId { path: "a.rs", index: 0 }, 7);
        let evidence = [sampled, Unknown, Unknown, Unknown];
        let coverage = coverage(&[[1, 1, 1, 0], [1, 1, 0, 0], [0, 0, 0, 1]]);
        assert_eq!(chances(RecordingKind::Sampled, &evidence, &coverage), [1.0, 1.0, 0.25, 0.0]);
    }
}
