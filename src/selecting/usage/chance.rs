//! From counts to the chance that one use executes an entity.
//!
//! A recording does not say how many uses it holds, so the median count stands for that number.
//! Of samples the least count does, since only code that runs a great deal is sampled at all.
//! The chances are then the same for a recording of any length.

use rustc_hash::FxHashMap;

use super::evidence::Evidence;
use super::file::Kind;
use crate::model::Coverage;

/// The chance of each entity, from what a part of this `kind` says of it.
pub fn chances(kind: Kind, evidence: &[Evidence<'_>], coverage: &Coverage) -> Vec<f64> {
    let mut counts: Vec<_> = evidence.iter().map(|e| e.observed()).filter(|&n| n > 0).collect();
    counts.sort_unstable();
    let typical = if kind == Kind::Sampled { 0 } else { counts.len() / 2 };
    let uses = counts.get(typical).map_or(1.0, |&count| count as f64);
    let chance = |count: u64| count as f64 / (count as f64 + uses);
    let is_exact = evidence.iter().all(|evidence| matches!(evidence, Evidence::Counted(_)));
    let seen: Vec<_> = evidence.iter().map(|evidence| chance(evidence.observed())).collect();
    if is_exact {
        return seen;
    }

    let likely = by_tests(&seen, coverage);
    let mut entries = FxHashMap::default();
    for (evidence, &likely) in evidence.iter().zip(&likely) {
        if let Evidence::Within(function, _) = evidence {
            let entry = entries.entry(function).or_insert(f64::MIN_POSITIVE);
            *entry = likely.max(*entry);
        }
    }
    let each = evidence.iter().zip(likely).map(|(evidence, likely)| {
        // That nothing was seen of it speaks against all but what nearly always goes along.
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
    each.collect()
}

/// Each entity's chance if use were a mix of the tests. What was seen shares its chance among the
/// tests that execute it, so a test weighs as much as it explains. That finds what an optimizer has
/// inlined, or a sampler has missed, beside the code that it runs with.
fn by_tests(seen: &[f64], coverage: &Coverage) -> Vec<f64> {
    let spectra = || coverage.spectra.iter().flatten();
    let mut tests = vec![0.0; seen.len()];
    spectra().flat_map(|spectrum| spectrum.entities()).for_each(|e| tests[e.index()] += 1.0);
    let mut likely = vec![0.0; seen.len()];
    let mut total = f64::MIN_POSITIVE;
    for spectrum in spectra() {
        let weight: f64 = spectrum.entities().map(|e| seen[e.index()] / tests[e.index()]).sum();
        spectrum.entities().for_each(|entity| likely[entity.index()] += weight);
        total += weight;
    }
    likely.into_iter().map(|weight| weight / total).collect()
}

#[cfg(test)]
mod tests {
    use super::Evidence::*;
    use super::*;
    use crate::testing::coverage;

    #[test]
    fn the_length_of_a_recording_makes_no_difference() {
        for times in [1, 1000] {
            let evidence = [0, 1, 3, 9].map(|count| Counted(count * times));
            assert_eq!(
                chances(Kind::Counted, &evidence, &coverage(&[[1; 4]])),
                [0.0, 0.25, 0.5, 0.75]
            );
        }
    }

    #[test]
    fn what_no_sample_shows_counts_as_the_code_that_it_runs_with() {
        let evidence = [Within(("a.rs", 0), 7), Unknown, Unknown, Unknown];
        let coverage = coverage(&[[1, 1, 1, 0], [1, 1, 0, 0], [0, 0, 0, 1]]);
        assert_eq!(chances(Kind::Sampled, &evidence, &coverage), [1.0, 1.0, 0.25, 0.0]);
    }
}
