//! What to build, which of its tests to run, and what to measure of them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Binary, Compilation, TestKind};
use crate::text;

/// What a command asks for, and what a collection answers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub build: BuildSpec,
    pub filter: TestFilter,
    pub measures: Measures,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BuildSpec {
    /// The names of the workspace members to build.
    pub packages: BTreeSet<String>,
    /// The target flags. Without any, cargo builds its default targets.
    pub targets: BTreeSet<Target>,
    #[serde(default)]
    pub doctests: bool,
    pub compilation: Compilation,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TestFilter {
    /// A test must match one of these, if there are any.
    pub filtersets: Vec<String>,
    /// The default filter of the nextest profile, if it has one and it applies.
    pub default_filter: Option<String>,
    /// The value of nextest's `--run-ignored`.
    pub run_ignored: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measures {
    /// The dependencies that are measured beside the members: their names, by directory.
    pub reused: BTreeMap<String, String>,
    pub branch: bool,
}

/// One of cargo's target selection flags.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Target {
    /// `lib`, `bin`, `test`, `bench`, `example` or `all-targets`.
    pub kind: String,
    /// A name or a glob; `None` for all of the kind.
    pub name: Option<String>,
}

impl Target {
    /// The flag for the tests of one target. `kind` is in nextest's words.
    pub fn of(kind: &str, name: &str) -> Self {
        match kind {
            "lib" | "proc-macro" => Self { kind: "lib".to_owned(), name: None },
            _ => Self { kind: kind.to_owned(), name: Some(name.to_owned()) },
        }
    }

    pub fn flag(&self) -> String {
        match (&self.name, self.kind.as_str()) {
            (Some(name), kind) => format!("--{kind}={name}"),
            (None, kind @ ("lib" | "all-targets")) => format!("--{kind}"),
            (None, "bench") => "--benches".to_owned(),
            (None, kind) => format!("--{kind}s"),
        }
    }

    pub fn selects(&self, binary: &Binary) -> bool {
        let kind = if binary.kind == "proc-macro" { "lib" } else { &binary.kind };
        match (self.kind.as_str(), &self.name) {
            ("all-targets", _) => kind != "test" || binary.is_tested(),
            ("test", None) => binary.is_tested(),
            // As in cargo, this takes in the unit tests too.
            ("bench", None) => ["bench", "lib", "bin"].contains(&kind),
            (wanted, name) => {
                let is_named = |pattern: &String| text::matches_glob(pattern, &binary.name);
                wanted == kind && name.as_ref().is_none_or(is_named)
            }
        }
    }

    fn is_tested_by_default(&self) -> bool {
        matches!(self.kind.as_str(), "lib" | "bin" | "test")
    }
}

impl BuildSpec {
    /// This build, for a workspace whose members were `before` and are `now`.
    pub fn among(&self, before: &BTreeSet<String>, now: &BTreeSet<String>) -> Self {
        let kept = &self.packages & now;
        let added = now - before;
        Self { packages: &kept | &added, ..self.clone() }
    }

    /// Whether both compile the same code. Cargo unifies the features of the packages that it builds
    /// together, so other packages can mean other code.
    /// <https://doc.rust-lang.org/cargo/reference/features.html#feature-unification>
    pub fn compiles_as(&self, other: &Self) -> bool {
        self.packages == other.packages && self.compilation == other.compilation
    }

    /// The flags that choose these packages from a workspace of `members`, as we show them.
    pub fn package_flags(&self, members: &BTreeSet<String>) -> Vec<String> {
        if self.packages == *members {
            return vec!["--workspace".to_owned()];
        }
        self.packages.iter().map(|package| format!("-p {package}")).collect()
    }

    /// The flags that ask for this build, as we show them.
    pub fn shown(&self, members: &BTreeSet<String>) -> String {
        let mut flags = self.package_flags(members);
        flags.extend(self.targets.iter().map(Target::flag));
        if self.doctests {
            flags.push("--doctests".to_owned());
        }
        flags.extend(self.compilation.shown());
        flags.join(" ")
    }

    /// Whether it has the tests of this binary of one of its packages.
    pub fn builds(&self, binary: &Binary) -> bool {
        match binary.kind.as_str() {
            TestKind::DOCTEST => self.doctests,
            _ if self.targets.is_empty() => binary.is_tested(),
            _ => self.targets.iter().any(|target| target.selects(binary)),
        }
    }

    fn has_all_targets(&self) -> bool {
        self.targets.iter().any(|target| target.kind == "all-targets")
    }

    fn lacks(&self, wanted: &Self) -> Option<String> {
        let has_targets = if self.targets.is_empty() {
            wanted.targets.iter().all(Target::is_tested_by_default)
        } else {
            self.has_all_targets()
                || (!wanted.targets.is_empty() && wanted.targets.is_subset(&self.targets))
        };
        if let Some(package) = wanted.packages.difference(&self.packages).next() {
            Some(format!("without package `{package}`"))
        } else if wanted.doctests && !self.doctests {
            Some("without `--doctests`".to_owned())
        } else if self.compilation == wanted.compilation {
            (!has_targets).then(|| "for other targets".to_owned())
        } else if self.compilation.is_default() {
            Some(format!("without `{}`", wanted.compilation.shown().join(" ")))
        } else {
            Some(format!("with `{}`", self.compilation.shown().join(" ")))
        }
    }
}

impl TestFilter {
    /// The flags for nextest, except `--run-ignored`.
    pub fn flags(&self) -> impl Iterator<Item = String> {
        let filtersets = self.filtersets.iter().map(|set| format!("--filterset={set}"));
        filtersets.chain(self.default_filter.is_none().then(|| "--ignore-default-filter".into()))
    }

    pub fn ignored_flag(&self) -> Option<String> {
        self.run_ignored.as_ref().map(|which| format!("--run-ignored={which}"))
    }

    fn lacks(&self, wanted: &Self) -> Option<String> {
        if !self.filtersets.is_empty() && self.filtersets != wanted.filtersets {
            Some(format!("with the filterset `{}`", self.filtersets.join(" | ")))
        } else if self.run_ignored != wanted.run_ignored {
            Some("with another `--run-ignored`".to_owned())
        } else if let Some(filter) = &self.default_filter
            && self.default_filter != wanted.default_filter
        {
            Some(format!("under the default filter `{filter}`"))
        } else {
            None
        }
    }
}

impl Measures {
    pub fn lacks(&self, wanted: &Self) -> Option<String> {
        let is_missing = |name: &&String| !self.reused.values().any(|known| known == *name);
        match wanted.reused.values().find(is_missing) {
            Some(package) => Some(format!("without measuring `{package}`")),
            None => (wanted.branch && !self.branch).then(|| "without `--branch`".to_owned()),
        }
    }
}

impl Request {
    /// Whether no target flag or filter leaves out tests of the packages.
    pub fn is_whole(&self) -> bool {
        let Self { build, filter, .. } = self;
        (build.targets.is_empty() || build.has_all_targets())
            && filter.filtersets.is_empty()
            && filter.default_filter.is_none()
    }

    /// Why spectra collected for `self` cannot answer `wanted`, if they cannot. It completes the
    /// words "they were collected".
    pub fn lacks(&self, wanted: &Self) -> Option<String> {
        self.build
            .lacks(&wanted.build)
            .or_else(|| self.measures.lacks(&wanted.measures))
            .or_else(|| self.filter.lacks(&wanted.filter))
    }
}
