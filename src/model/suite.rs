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

/// A test's identity. Names sort as nextest sorts them: by binary, then by test.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct TestName {
    pub binary: RustBinaryId,
    #[serde(skip)]
    pub kind: TestKind,
    pub test: String,
}

/// What lists and runs a test. Two tests of different kinds can share a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TestKind {
    Nextest,
    Doctest,
}

impl TestKind {
    /// The kind of the binary that stands for a library's doctests, whose id is `PACKAGE::doctest/NAME`.
    pub const DOCTEST: &str = "doctest";
}

impl TestName {
    pub fn new(binary: &str, test: &str) -> Self {
        let is_doctest = binary
            .split_once("::")
            .and_then(|(_package, target)| target.split_once('/'))
            .is_some_and(|(kind, _name)| kind == TestKind::DOCTEST);
        let kind = if is_doctest { TestKind::Doctest } else { TestKind::Nextest };
        Self { binary: RustBinaryId::new(binary), kind, test: test.to_owned() }
    }

    pub fn is_doctest(&self) -> bool {
        self.kind == TestKind::Doctest
    }

    pub fn package(&self) -> &str {
        self.binary.components().package_name
    }

    /// The top-level module that holds the test, if it is in one.
    pub fn module(&self) -> Option<&str> {
        if self.is_doctest() {
            return None;
        }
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
    /// The run that its spectrum is from. It has none without a spectrum, or with an imported one.
    pub measured: Option<Measured>,
}

/// When some tests ran, and on what.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Occasion {
    /// When they ran, in milliseconds since 1970.
    pub at: u64,
    /// See [`super::SourceTree::version`].
    pub version: String,
}

impl Occasion {
    pub fn now(version: String) -> Self {
        let at = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        Self { at: at as u64, version }
    }
}

/// The run that a test's spectrum comes from, which need not be its last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measured {
    pub run: RunId,
    pub occasion: Occasion,
    /// Whether that run met the code and files of the collection. If not, the spectrum is only the
    /// nearest that there is.
    pub is_current: bool,
}

/// Tells one command's run of tests from every other, on any machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RunId(#[serde(with = "postcard::fixint::le")] pub u64);

impl Test {
    pub fn new(name: TestName) -> Self {
        Self { name, seconds: None, outcome: None, measured: None }
    }

    /// Whether its spectrum is of other code or files than the collection's.
    pub fn is_outdated(&self) -> bool {
        self.measured.as_ref().is_some_and(|measured| !measured.is_current)
    }

    pub fn failed(&self) -> bool {
        self.outcome == Some(Outcome::Failed)
    }
}

/// A cargo target that can hold tests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binary {
    pub name: String,
    /// The kind of target, as nextest's `kind()` names it.
    pub kind: String,
    pub platform: BuildPlatform,
    /// The manifest's `test`, if that is not what is usual for the kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test: Option<bool>,
}

impl Binary {
    /// Whether cargo tests it when no flag names a target.
    /// <https://doc.rust-lang.org/cargo/reference/cargo-targets.html#the-test-field>
    pub fn is_tested(&self) -> bool {
        self.test.unwrap_or(!matches!(self.kind.as_str(), "example" | "bench"))
    }

    /// What an id alone tells of its binary.
    fn implied_by(id: &RustBinaryId) -> Self {
        let parts = id.components();
        let (kind, name) = match parts.binary_name_and_kind {
            RustBinaryIdNameAndKind::None => ("lib", parts.package_name.replace('-', "_")),
            RustBinaryIdNameAndKind::NameOnly { binary_name } => ("test", binary_name.to_owned()),
            RustBinaryIdNameAndKind::NameAndKind { kind, binary_name } => match kind {
                "bin" | "bench" | "example" => (kind, binary_name.to_owned()),
                TestKind::DOCTEST => (kind, format!("{kind}/{binary_name}")),
                _ => ("test", format!("{kind}/{binary_name}")),
            },
        };
        Self { name, kind: kind.to_owned(), platform: BuildPlatform::Target, test: None }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Suite {
    /// The tests, sorted by name and without duplicates.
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

    /// The same binaries and packages with these tests, not yet run.
    pub fn with_tests(&self, mut names: Vec<TestName>) -> Self {
        names.sort();
        let tests = names.into_iter().map(Test::new).collect();
        Self::new(tests, self.binaries.clone(), self.packages.clone())
    }

    pub fn ids(&self) -> impl Iterator<Item = TestId> + use<> {
        (0..self.tests.len()).map(TestId::new)
    }

    pub fn find(&self, name: &TestName) -> Option<TestId> {
        self.tests.binary_search_by(|test| test.name.cmp(name)).ok().map(TestId::new)
    }

    /// Whether `user` is `package`, or depends on it at any depth.
    pub fn depends_on(&self, user: &str, package: &str) -> bool {
        let mut dependencies = self.packages.get(user).into_iter().flatten();
        user == package || dependencies.any(|name| name == package)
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
