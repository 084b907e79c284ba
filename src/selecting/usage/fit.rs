//! The usage of partitions that comes nearest to what was learned.
//!
//! A partition stands for the mean of its tests. The mix of those that best explains each entity's
//! chance, by Kullback-Leibler divergence, is found with Lee and Seung's multiplicative updates.

use crate::model::{Coverage, Profile, TestId};
use crate::{events, text};

/// The updates stop at this many, or sooner once they have read this many entries.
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

/// A share for each partition. `None` if no test executes anything that is used.
fn fit(members: &[Vec<TestId>], coverage: &Coverage, chances: &[f32]) -> Option<Vec<f64>> {
    let mut counts = vec![0u32; chances.len()];
    // For each partition, the share of its tests that execute each used entity, and the sum of
    // those shares over all entities.
    let means = members.iter().map(|tests| {
        let mut touched = Vec::new();
        for entity in tests.iter().flat_map(|&t| coverage.spectrum(t)).flat_map(|s| s.entities()) {
            touched.extend((counts[entity.index()] == 0).then_some(entity.index()));
            counts[entity.index()] += 1;
        }
        let share =
            |entity| (entity, f64::from(std::mem::take(&mut counts[entity])) / tests.len() as f64);
        let mut shares: Vec<(usize, f64)> = touched.into_iter().map(share).collect();
        let size: f64 = shares.iter().map(|(_, share)| share).sum();
        shares.retain(|&(entity, _)| chances[entity] > 0.0);
        (shares, size.max(f64::MIN_POSITIVE))
    });
    let means = Vec::from_iter(means);

    let entries: usize = means.iter().map(|(shares, _)| shares.len()).sum();
    let mut usage: Vec<_> = members.iter().map(|tests| tests.len() as f64).collect();
    let mut mix = vec![0.0; chances.len()];
    for _ in 0..(ENTRIES / (entries + chances.len() + 1)).clamp(1, ROUNDS) {
        mix.fill(f64::MIN_POSITIVE);
        for ((shares, _), usage) in means.iter().zip(&usage) {
            shares.iter().for_each(|&(entity, share)| mix[entity] += usage * share);
        }
        for ((shares, size), usage) in means.iter().zip(&mut usage) {
            let explained =
                shares.iter().map(|&(e, share)| f64::from(chances[e]) * (*usage * share / mix[e]));
            *usage = explained.sum::<f64>() / size;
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
            profile.partitions.iter().map(|one| (one.usage * 1000.0).round()).collect::<Vec<_>>()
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
