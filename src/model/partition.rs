//! The operational profile: partitions of the suite, and how much of real use each stands for.

use std::collections::BTreeMap;

use super::{Suite, TestId};

super::index_type! {
    /// A position in [`Profile::partitions`].
    PartitionId
}

#[derive(Clone, Debug, PartialEq)]
pub struct Partition {
    pub name: String,
    /// The partition's share of use. The shares of a profile sum to 1.
    pub usage: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    pub partitions: Vec<Partition>,
    /// Whether the usage comes from the user, rather than from counting tests.
    pub is_given: bool,
    /// For each test, its partition if it has one.
    membership: Vec<Option<PartitionId>>,
}

impl Profile {
    /// Usage may come on any scale whose total is positive.
    pub fn new(mut partitions: Vec<Partition>, membership: Vec<Option<PartitionId>>) -> Self {
        let total: f64 = partitions.iter().map(|partition| partition.usage).sum();
        for partition in &mut partitions {
            partition.usage /= total;
        }
        Self { partitions, is_given: true, membership }
    }

    /// The profile of a suite that has none: each top-level module of each binary is a partition,
    /// with usage in proportion to its tests.
    pub fn by_module(suite: &Suite) -> Self {
        let mut modules: BTreeMap<_, Vec<TestId>> = BTreeMap::new();
        for test in suite.ids() {
            let name = &suite[test].name;
            modules.entry((&name.binary, name.module())).or_default().push(test);
        }
        let mut membership = vec![None; suite.tests.len()];
        let mut partitions = Vec::new();
        for ((binary, module), tests) in modules {
            let id = PartitionId::new(partitions.len());
            for test in &tests {
                membership[test.index()] = Some(id);
            }
            let name =
                module.map_or_else(|| binary.to_string(), |module| format!("{binary}/{module}"));
            partitions.push(Partition { name, usage: tests.len() as f64 });
        }
        Self { is_given: false, ..Self::new(partitions, membership) }
    }

    pub fn partition_of(&self, test: TestId) -> Option<PartitionId> {
        self.membership[test.index()]
    }

    pub fn name_of(&self, test: TestId) -> Option<&str> {
        self.partition_of(test).map(|id| self.partitions[id.index()].name.as_str())
    }

    /// For each partition, those of `tests` that belong to it.
    pub fn members(&self, tests: impl IntoIterator<Item = TestId>) -> Vec<Vec<TestId>> {
        let mut members = vec![Vec::new(); self.partitions.len()];
        for test in tests {
            if let Some(partition) = self.partition_of(test) {
                members[partition.index()].push(test);
            }
        }
        members
    }
}
