//! The usage of partitions that comes nearest to what was learned.
//!
//! A partition stands for the mean of its tests. The mix of those that best explains each entity's
//! chance, by Kullback-Leibler divergence, is found with Lee and Seung's multiplicative updates.

use crate::model::{Coverage, Profile, TestId};
use crate::{events, text};

/// The updates stop after this many rounds, or sooner once they have read this many entries.
const ROUNDS: usize = 300;
const ENTRIES: usize = 1 << 27;

/// This share of the usage goes by the number of tests: what a recording lacks may still be used.
const UNSEEN: f64 = 0.01;
/// A written share and a fitted one disagree widely if they are this far apart.
const WIDE: f64 = 0.25;

/// Gives each partition its fitted usage, unless the user has written one. Then that stays, with a
/// warning where the two are far apart.
pub fn reconcile(profile: &mut Profile, is_written: bool, coverage: &Coverage, chances: &[f32]) {
    let members = profile.members((0..coverage.spectra.len()).map(TestId::new));
    let tests = members.iter().map(Vec::len).sum::<usize>().max(1);
    let even: Vec<_> = members.iter().map(|member| member.len() as f64 / tests as f64).collect();
    let fitted = fit(&members, coverage, chances).unwrap_or_else(|| even.clone());
    let mut apart = Vec::new();
    for ((partition, fitted), even) in profile.partitions.iter_mut().zip(fitted).zip(even) {
        let fitted = (1.0 - UNSEEN) * fitted + UNSEEN * even;
        if !is_written {
            partition.usage = fitted;
        } else if even > 0.0 && (partition.usage - fitted).abs() >= WIDE {
            let [written, fitted] = [partition.usage, fitted].map(text::percent);
            apart.push(format!("{}: {written} written, {fitted} learned", partition.name));
        }
    }
    if !apart.is_empty() {
        events::warn(format!(
            "the written usage of these partitions holds, but disagrees with what was learned:{}",
            text::some_of(apart)
        ));
    }
}

/// The mean of one partition's tests.
struct MeanSpectrum {
    /// Each entity that is used, with the share of the tests that execute it.
    shares: Vec<(usize, f64)>,
    /// The sum of such shares over all entities, used or not.
    size: f64,
}

impl MeanSpectrum {
    /// `counts` is scratch space with a 0 for each entity, and is left that way.
    fn new(tests: &[TestId], coverage: &Coverage, chances: &[f32], counts: &mut [u32]) -> Self {
        let mut touched = Vec::new();
        for spectrum in tests.iter().filter_map(|&test| coverage.spectrum(test)) {
            for entity in spectrum.entities().map(|entity| entity.index()) {
                if counts[entity] == 0 {
                    touched.push(entity);
                }
                counts[entity] += 1;
            }
        }
        let mut shares = Vec::new();
        let mut size = 0.0;
        for entity in touched {
            let share = f64::from(std::mem::take(&mut counts[entity])) / tests.len() as f64;
            size += share;
            if chances[entity] > 0.0 {
                shares.push((entity, share));
            }
        }
        Self { shares, size: f64::max(size, f64::MIN_POSITIVE) }
    }
}

/// Finds a share for each partition. Returns `None` if no test executes anything that is used.
fn fit(members: &[Vec<TestId>], coverage: &Coverage, chances: &[f32]) -> Option<Vec<f64>> {
    let mut counts = vec![0; chances.len()];
    let means: Vec<_> = members
        .iter()
        .map(|tests| MeanSpectrum::new(tests, coverage, chances, &mut counts))
        .collect();

    let entries: usize = means.iter().map(|mean| mean.shares.len()).sum();
    let rounds = (ENTRIES / (entries + chances.len() + 1)).clamp(1, ROUNDS);
    let mut usage: Vec<_> = members.iter().map(|tests| tests.len() as f64).collect();
    let mut mix = vec![0.0; chances.len()];
    for _ in 0..rounds {
        mix.fill(f64::MIN_POSITIVE);
        for (mean, usage) in means.iter().zip(&usage) {
            for &(entity, share) in &mean.shares {
                mix[entity] += usage * share;
            }
        }
        // Each partition is credited with its part of the mix, of each entity's chance.
        for (mean, usage) in means.iter().zip(&mut usage) {
            let explained = mean.shares.iter().map(|&(entity, share)| {
                f64::from(chances[entity]) * (*usage * share / mix[entity])
            });
            *usage = explained.sum::<f64>() / mean.size;
        }
    }
    let total: f64 = usage.iter().sum();
    (total > 0.0).then(|| usage.iter().map(|usage| usage / total).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Partition, PartitionId};
    use crate::testing::coverage;

    #[test]
    fn a_written_usage_stays_and_any_other_is_fitted() {
        let partitions = ["a", "b"].map(|name| Partition { name: name.into(), usage: 1.0 });
        let written =
            Profile::new(partitions.into(), [0, 1].map(|at| Some(PartitionId::new(at))).into());
        let usage = |is_written| {
            let mut profile = written.clone();
            reconcile(&mut profile, is_written, &coverage(&[[1, 0], [0, 1]]), &[0.0, 0.5]);
            let per_mille = |partition: &Partition| (partition.usage * 1000.0).round();
            profile.partitions.iter().map(per_mille).collect::<Vec<_>>()
        };
        assert_eq!([usage(true), usage(false)], [[500.0, 500.0], [5.0, 995.0]]);
    }

    #[test]
    fn a_mix_of_partitions_is_found_again() {
        let coverage =
            coverage(&[[1, 1, 1, 0, 0], [1, 1, 0, 0, 0], [1, 0, 0, 1, 0], [0, 0, 0, 0, 1]]);
        let members =
            [&[0, 1][..], &[2], &[3]].map(|tests| tests.iter().map(|&t| TestId::new(t)).collect());
        let usage = fit(&members, &coverage, &[1.0, 0.8, 0.4, 0.2, 0.0]).unwrap();
        assert_eq!(
            usage.iter().map(|u| (u * 1000.0).round()).collect::<Vec<_>>(),
            [800.0, 200.0, 0.0]
        );
        assert_eq!(fit(&members, &coverage, &[0.0; 5]), None);
    }
}
