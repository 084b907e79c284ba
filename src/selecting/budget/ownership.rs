//! Which shard answers for which test, when shards record their passes.
//!
//! One shard's passes change what the next would select, so the shards cannot split a selection. They
//! split the whole suite instead, by what no shard changes, and each runs its tests that have no pass.

use std::collections::BTreeMap;

use crate::model::{Shard, TestName, digest};

/// What a binary is expected to cost, in seconds.
pub struct BinaryLoad {
    pub build: f64,
    pub tests: Vec<(String, f64)>,
}

/// The split of the whole suite among the shards, as one of them sees it.
pub struct Ownership {
    shard: Shard,
    binaries: BTreeMap<String, Owners>,
}

/// The shards that answer for one binary, by their numbers, which start at 1.
struct Owners {
    /// The shards that build the binary. There is at least one.
    shards: Vec<u32>,
    /// The shard that runs each test.
    tests: BTreeMap<String, u32>,
}

impl BinaryLoad {
    fn in_tests(&self) -> f64 {
        self.tests.iter().map(|(_, seconds)| seconds).sum()
    }

    /// How many shards should share the binary. Each must build it again, so it gets only as many
    /// as bring it within a `fair` share, and each of those must have at least as much to run as to
    /// build.
    fn shards_needed(&self, fair: f64, shards: usize) -> usize {
        let in_tests = self.in_tests();
        let is_enough = |count: &usize| {
            self.build + in_tests / *count as f64 <= fair
                || in_tests / ((count + 1) as f64) < self.build
        };
        let most = shards.min(self.tests.len()).max(1);
        (1..most).find(is_enough).unwrap_or(most)
    }
}

impl Ownership {
    /// The largest binaries are dealt out first, each to the shards that have least so far.
    pub fn new(loads: BTreeMap<String, BinaryLoad>, shard: &Shard) -> Self {
        let whole = |load: &BinaryLoad| load.build + load.in_tests();
        let fair = loads.values().map(whole).sum::<f64>() / f64::from(shard.total);
        let mut loads: Vec<(String, BinaryLoad)> = loads.into_iter().collect();
        loads.sort_by(|(_, a), (_, b)| whole(b).total_cmp(&whole(a)));

        let mut seconds = vec![0.0_f64; shard.total as usize];
        let mut binaries = BTreeMap::new();
        for (binary, mut load) in loads {
            let mut builders: Vec<usize> = (0..seconds.len()).collect();
            builders.sort_by(|&a, &b| seconds[a].total_cmp(&seconds[b]));
            builders.truncate(load.shards_needed(fair, seconds.len()));
            for &builder in &builders {
                seconds[builder] += load.build;
            }

            load.tests.sort_by(|(_, a), (_, b)| b.total_cmp(a));
            let mut tests = BTreeMap::new();
            for (test, duration) in load.tests {
                let least = builders.iter().min_by(|&&a, &&b| seconds[a].total_cmp(&seconds[b]));
                let runner = least.copied().unwrap_or_default();
                seconds[runner] += duration;
                tests.insert(test, runner as u32 + 1);
            }
            let shards = builders.into_iter().map(|builder| builder as u32 + 1).collect();
            binaries.insert(binary, Owners { shards, tests });
        }
        Self { shard: shard.clone(), binaries }
    }

    /// Whether this shard builds a binary. A new binary goes to a shard by the digest of its name.
    pub fn has_binary(&self, binary: &str) -> bool {
        match self.binaries.get(binary) {
            Some(owners) => owners.shards.contains(&self.shard.number),
            None => {
                digest(binary) % u64::from(self.shard.total) + 1 == u64::from(self.shard.number)
            }
        }
    }

    /// Whether this shard runs a test. A new test goes to one of the shards that build its binary.
    pub fn has_test(&self, name: &TestName) -> bool {
        let Some(Owners { shards, tests }) = self.binaries.get(name.binary.as_str()) else {
            return self.has_binary(name.binary.as_str());
        };
        let owner = match tests.get(&name.test) {
            Some(&owner) => owner,
            None => shards[(digest(&name.test) % shards.len() as u64) as usize],
        };
        owner == self.shard.number
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    /// Each binary has its build time, and the durations of its tests.
    fn shards(binaries: &[(f64, Vec<f64>)], total: u32) -> Vec<Ownership> {
        let load = |(build, tests): &(f64, Vec<f64>)| BinaryLoad {
            build: *build,
            tests: (0..).map(|test| format!("t{test}")).zip(tests.iter().copied()).collect(),
        };
        let loads = || (0..).map(|binary| format!("b{binary}")).zip(binaries.iter().map(load));
        let shard = |number| Shard { scheme: "hash".to_owned(), number, total };
        (1..=total).map(|number| Ownership::new(loads().collect(), &shard(number))).collect()
    }

    fn builders(shards: &[Ownership], binary: &str) -> Vec<bool> {
        shards.iter().map(|shard| shard.has_binary(binary)).collect()
    }

    #[test]
    fn a_binary_is_split_only_if_its_tests_outweigh_its_build() {
        let slow_build = shards(&[(20.0, vec![1.0; 10]), (1.0, vec![1.0; 4]), (1.0, vec![])], 2);
        assert_eq!(builders(&slow_build, "b0"), [true, false]);
        assert_eq!(builders(&slow_build, "b1"), [false, true]);
        let slow_tests = shards(&[(2.0, vec![1.0; 40]), (1.0, vec![1.0])], 2);
        assert_eq!(builders(&slow_tests, "b0"), [true, true]);
        let has_test = |test| slow_tests[0].has_test(&TestName::new("b0", &format!("t{test}")));
        assert_eq!((0..40).filter(|&test| has_test(test)).count(), 20);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]
        #[test]
        fn each_test_has_one_owner_which_builds_it_even_if_it_is_new(
            binaries in vec((0.0..9.0, vec(0.0..9.0, 0..6)), 0..5),
            total in 1..5u32,
        ) {
            let shards = shards(&binaries, total);
            for (binary, test) in (0..6).flat_map(|binary| (0..7).map(move |test| (binary, test))) {
                let name = TestName::new(&format!("b{binary}"), &format!("t{test}"));
                let owners: Vec<_> = shards.iter().filter(|shard| shard.has_test(&name)).collect();
                prop_assert_eq!(owners.len(), 1);
                prop_assert!(owners[0].has_binary(name.binary.as_str()));
            }
        }
    }
}
