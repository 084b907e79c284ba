//! The suite: its tests, and as much of the workspace as filtersets can ask about.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::Index;

use nextest_metadata::{BuildPlatform, RustBinaryId, RustBinaryIdNameAndKind};
use serde::{Deserialize, Serialize};

super::index_type! {
    /// A position in [`Suite::tests`]. Tests are sorted, so comparing ids compares names.
    TestId
}

/// What identifies a test to nextest. Names sort as nextest sorts them: by binary, then by test.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct TestName {
    pub binary: RustBinaryId,
    pub test: String,
}

impl TestName {
    pub fn new(binary: &str, test: &str) -> Self {
        Self { binary: RustBinaryId::new(binary), test: test.to_owned() }
    }

    pub fn package(&self) -> &str {
        self.binary.components().package_name
    }

    /// The top-level module that holds the test, if it is in one.
    pub fn module(&self) -> Option<&str> {
        self.test.split_once("::").map(|(module, _)| module)
    }
}

impl Display for TestName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.binary, self.test)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Passed,
    /// Passed on a retry.
    Flaky,
    Failed,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Test {
    pub name: TestName,
    pub seconds: Option<f64>,
    pub outcome: Option<Outcome>,
}

impl Test {
    pub fn failed(&self) -> bool {
        self.outcome == Some(Outcome::Failed)
    }
}

/// A cargo target that can hold tests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binary {
    pub name: String,
    /// As in nextest's `kind()`.
    pub kind: String,
    pub platform: BuildPlatform,
}

impl Binary {
    /// What an id alone tells of its binary.
    fn implied_by(id: &RustBinaryId) -> Self {
        let parts = id.components();
        let (kind, name) = match parts.binary_name_and_kind {
            RustBinaryIdNameAndKind::None => ("lib", parts.package_name.replace('-', "_")),
            RustBinaryIdNameAndKind::NameOnly { binary_name } => ("test", binary_name.to_owned()),
            RustBinaryIdNameAndKind::NameAndKind { kind, binary_name } => match kind {
                "bin" | "bench" | "example" => (kind, binary_name.to_owned()),
                _ => ("test", format!("{kind}/{binary_name}")),
            },
        };
        Self { name, kind: kind.to_owned(), platform: BuildPlatform::Target }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Suite {
    /// Sorted by name, without duplicates.
    pub tests: Vec<Test>,
    pub binaries: BTreeMap<RustBinaryId, Binary>,
    /// Each package of the workspace, with the others that it depends on.
    pub packages: BTreeMap<String, Vec<String>>,
}

impl Suite {
    /// Adds the binaries and packages that the tests imply and the arguments lack.
    pub fn new(
        tests: Vec<Test>,
        mut binaries: BTreeMap<RustBinaryId, Binary>,
        mut packages: BTreeMap<String, Vec<String>>,
    ) -> Self {
        debug_assert!(tests.is_sorted_by(|a, b| a.name < b.name));
        for run in tests.chunk_by(|a, b| a.name.binary == b.name.binary) {
            binaries.entry(run[0].name.binary.clone()).or_insert_with_key(Binary::implied_by);
        }
        for id in binaries.keys() {
            packages.entry(id.components().package_name.to_owned()).or_default();
        }
        Self { tests, binaries, packages }
    }

    pub fn ids(&self) -> impl Iterator<Item = TestId> + use<> {
        (0..self.tests.len()).map(TestId::new)
    }

    pub fn find(&self, name: &TestName) -> Option<TestId> {
        self.tests.binary_search_by(|test| test.name.cmp(name)).ok().map(TestId::new)
    }

    /// Whether `user` is `package`, or depends on it at any depth.
    pub fn depends_on(&self, user: &str, package: &str) -> bool {
        user == package
            || self.packages.get(user).is_some_and(|all| all.iter().any(|name| name == package))
    }

    /// Each test's expected duration, or `None` if no test has one. A test without a duration is
    /// taken to last as long as the median test.
    pub fn durations(&self) -> Option<Vec<f64>> {
        // nextest reports whole milliseconds, and no process is free.
        const SHORTEST: f64 = 0.0005;
        let mut known: Vec<f64> = self.tests.iter().filter_map(|test| test.seconds).collect();
        known.sort_by(f64::total_cmp);
        let median = *known.get(known.len() / 2)?;
        Some(self.tests.iter().map(|test| test.seconds.unwrap_or(median).max(SHORTEST)).collect())
    }
}

impl Index<TestId> for Suite {
    type Output = Test;

    fn index(&self, id: TestId) -> &Test {
        &self.tests[id.index()]
    }
}
