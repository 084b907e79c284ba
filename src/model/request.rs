//! Which tests a command is about and how they are built, as cargo's and nextest's flags put it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// Names of workspace members.
    pub packages: BTreeSet<String>,
    /// Empty for cargo's default targets.
    pub targets: BTreeSet<Target>,
    /// Cargo flags that change what is compiled: features, profile, target triple, config.
    pub build_flags: Vec<String>,
    /// A test must match one of these, if there are any.
    pub filtersets: Vec<String>,
    /// The default filter of the nextest profile, if it has one and it applies.
    pub default_filter: Option<String>,
    /// The value of nextest's `--run-ignored`.
    pub run_ignored: Option<String>,
    /// The dependencies that are measured too: their names, by directory.
    #[serde(default)]
    pub reused: BTreeMap<String, String>,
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
    pub fn flag(&self) -> String {
        match (&self.name, self.kind.as_str()) {
            (Some(name), kind) => format!("--{kind}={name}"),
            (None, kind @ ("lib" | "all-targets")) => format!("--{kind}"),
            (None, "bench") => "--benches".to_owned(),
            (None, kind) => format!("--{kind}s"),
        }
    }

    fn is_tested_by_default(&self) -> bool {
        matches!(self.kind.as_str(), "lib" | "bin" | "test")
    }
}

impl Request {
    /// Whether no target flag or filter leaves out tests of the packages.
    pub fn is_whole(&self) -> bool {
        let has_all_targets = self.targets.is_empty()
            || self.targets.iter().any(|target| target.kind == "all-targets");
        has_all_targets && self.filtersets.is_empty() && self.default_filter.is_none()
    }

    /// The values of cargo's `--config`.
    pub fn cargo_settings(&self) -> impl Iterator<Item = &str> {
        self.build_flags.iter().filter_map(|flag| flag.strip_prefix("--config="))
    }

    /// This request, for a workspace whose members were `before` and are `now`.
    pub fn among(&self, before: &BTreeSet<String>, now: &BTreeSet<String>) -> Self {
        Self { packages: &(&self.packages & now) | &(now - before), ..self.clone() }
    }

    /// Takes from `stored` whatever no flag has decided here, and returns that as flags.
    pub fn inherit(
        &mut self,
        stored: &Self,
        members: &BTreeSet<String>,
        keeps_packages: bool,
    ) -> Vec<String> {
        let mut flags = Vec::new();
        if !keeps_packages && self.packages != stored.packages {
            self.packages.clone_from(&stored.packages);
            if stored.packages == *members {
                flags.push("--workspace".to_owned());
            } else {
                flags.extend(stored.packages.iter().map(|package| format!("-p {package}")));
            }
        }
        if self.targets.is_empty() {
            self.targets.clone_from(&stored.targets);
            flags.extend(stored.targets.iter().map(Target::flag));
        }
        if self.build_flags.is_empty() {
            self.build_flags.clone_from(&stored.build_flags);
            flags.extend_from_slice(&stored.build_flags);
        }
        if self.filtersets.is_empty() {
            self.filtersets.clone_from(&stored.filtersets);
            flags.extend(stored.filtersets.iter().map(|set| format!("-E '{set}'")));
        }
        if self.run_ignored.is_none() {
            self.run_ignored.clone_from(&stored.run_ignored);
            flags.extend(stored.run_ignored.iter().map(|which| format!("--run-ignored={which}")));
        }
        flags
    }

    /// Why spectra collected for `self` cannot answer `wanted`, if they cannot.
    pub fn lacks(&self, wanted: &Self) -> Option<String> {
        let has_targets = if self.targets.is_empty() {
            wanted.targets.iter().all(Target::is_tested_by_default)
        } else {
            self.targets.iter().any(|target| target.kind == "all-targets")
                || !wanted.targets.is_empty() && wanted.targets.is_subset(&self.targets)
        };
        if let Some(package) = wanted.packages.difference(&self.packages).next() {
            Some(format!("without package `{package}`"))
        } else if let Some(package) =
            wanted.reused.values().find(|name| !self.reused.values().any(|own| own == *name))
        {
            Some(format!("without measuring `{package}`"))
        } else if self.build_flags != wanted.build_flags {
            Some(match self.build_flags.join(" ") {
                flags if flags.is_empty() => format!("without `{}`", wanted.build_flags.join(" ")),
                flags => format!("with `{flags}`"),
            })
        } else if !has_targets {
            Some("for other targets".to_owned())
        } else if !self.filtersets.is_empty() && self.filtersets != wanted.filtersets {
            Some(format!("with the filterset `{}`", self.filtersets.join(" | ")))
        } else if self.run_ignored != wanted.run_ignored {
            Some("with another `--run-ignored`".to_owned())
        } else {
            let filter = self.default_filter.as_ref();
            let other = filter.filter(|_| self.default_filter != wanted.default_filter);
            other.map(|filter| format!("under the default filter `{filter}`"))
        }
    }
}
