//! Which of a store's collections answers a command. docs/commands.md gives the rules to users.

use super::suite_options::{SuiteOptions, WorkspaceDefaults};
use crate::error::Result;
use crate::model::{BuildSpec, Label, Request};
use crate::toolchain::nextest_config::NextestConfig;

/// Which collection a command gets if its flags name no build.
#[derive(Clone, Copy, PartialEq)]
pub enum Preference {
    /// The build that cargo would make, if the store has it. This is for commands that run tests.
    Default,
    /// The build that was collected last.
    Latest,
}

pub struct CollectionChoice {
    /// The request, with all that it has inherited from a collection.
    pub request: Request,
    /// What it has inherited, spelled as flags.
    pub inherited: Vec<String>,
    pub answer: StoreMatch,
}

/// Whether a stored collection answers a request. Each `usize` is an index into the store's labels.
#[derive(Debug, PartialEq)]
pub enum StoreMatch {
    Stored(usize),
    Missing {
        /// How the likeliest collection falls short; see [`Request::lacks`].
        gap: String,
        /// A collection of the same code, whose spectra the new one can reuse.
        seed: Option<usize>,
    },
}

pub struct CollectionChooser<'a> {
    /// The labels of the store's collections, the latest first. None of them is imported.
    pub labels: &'a [Label],
    pub suite_options: &'a SuiteOptions,
    pub preference: Preference,
    pub config: &'a NextestConfig,
    /// `None` without a workspace. Each collection's own members then stand in for it.
    pub defaults: Option<&'a WorkspaceDefaults>,
    /// Given a part of a build and the whole, names a package whose features differ between them.
    /// Cargo unifies features across the packages that are built together:
    /// <https://doc.rust-lang.org/cargo/reference/features.html#feature-unification>
    pub difference: &'a dyn Fn(&BuildSpec, &BuildSpec) -> Option<String>,
}

/// The indexes of `labels`, the most preferred first. What `collect` has made comes before what was
/// collected on demand, and the sort is stable, so the latest wins a tie.
pub fn in_order(labels: &[Label], prefers_default: bool) -> Vec<usize> {
    let mut order: Vec<usize> = (0..labels.len()).collect();
    order.sort_by_key(|&index| {
        let origin = &labels[index].origin;
        let is_default =
            origin.request().is_some_and(|request| request.build.compilation.is_default());
        (origin.is_on_demand(), prefers_default && !is_default)
    });
    order
}

/// The most preferred collection that does not answer the request.
struct NearMiss {
    request: Request,
    inherited: Vec<String>,
    gap: String,
}

impl CollectionChooser<'_> {
    pub fn choose(&self) -> Result<CollectionChoice> {
        let prefers_default =
            self.preference == Preference::Default && !self.suite_options.names_build;
        let mut order = in_order(self.labels, prefers_default);
        order.retain(|&index| !self.is_foreign(index));

        let mut near_miss: Option<NearMiss> = None;
        for index in order {
            let (request, inherited) = match &near_miss {
                // A collection on demand was made for what the flags meant beside the named
                // collection, so it is held against that same request.
                Some(miss) if !self.passes_flags_on(index) => {
                    (miss.request.clone(), miss.inherited.clone())
                }
                _ => self.request_beside(index)?,
            };
            let Some(gap) = self.gap(index, &request) else {
                let answer = StoreMatch::Stored(self.later_part(index, &request).unwrap_or(index));
                return Ok(CollectionChoice { request, inherited, answer });
            };
            near_miss.get_or_insert(NearMiss { request, inherited, gap });
        }

        let NearMiss { mut request, inherited, gap } = match near_miss {
            Some(miss) => miss,
            None => {
                let (request, inherited) = self.request_beside(0)?;
                NearMiss { request, inherited, gap: "from another workspace".to_owned() }
            }
        };
        let seed = self.seed_for(&request);
        // Spectra can be reused only if the new build measures what the seed did.
        if let Some(stored) = seed.and_then(|index| self.stored_request(index)) {
            request.measures.branch |= stored.measures.branch;
        }
        Ok(CollectionChoice { request, inherited, answer: StoreMatch::Missing { gap, seed } })
    }

    fn stored_request(&self, index: usize) -> Option<&Request> {
        self.labels[index].origin.request()
    }

    /// The latest collection whose code is compiled as that of `request` will be.
    fn seed_for(&self, request: &Request) -> Option<usize> {
        (0..self.labels.len()).filter(|&index| !self.is_foreign(index)).find(|&index| {
            self.stored_request(index)
                .is_some_and(|stored| stored.build.compiles_as(&request.build))
        })
    }

    /// If `request` asks for only a part of the collection at `whole`, finds a later collection of
    /// exactly that part. Its outcomes and spectra are fresher.
    fn later_part(&self, whole: usize, request: &Request) -> Option<usize> {
        let is_exact =
            |index| self.stored_request(index).is_some_and(|stored| stored.build == request.build);
        if self.preference != Preference::Default || is_exact(whole) {
            return None;
        }
        (0..whole).find(|&index| {
            is_exact(index) && !self.is_foreign(index) && self.gap(index, request).is_none()
        })
    }

    fn is_foreign(&self, index: usize) -> bool {
        self.defaults.is_some_and(|defaults| self.labels[index].is_foreign_to(&defaults.members))
    }

    /// Whether later commands inherit the flags of this collection. Those of a collection on demand
    /// were meant for one command, and are inherited only if there is no workspace to go by.
    fn passes_flags_on(&self, index: usize) -> bool {
        !self.labels[index].origin.is_on_demand() || self.defaults.is_none()
    }

    /// What the flags mean beside the collection at `index`, and the flags that they inherit from
    /// it.
    fn request_beside(&self, index: usize) -> Result<(Request, Vec<String>)> {
        let label = &self.labels[index];
        let stored = label.origin.request().cloned().unwrap_or_default();
        let from_label = WorkspaceDefaults {
            members: label.members.clone(),
            default_members: stored.build.packages,
            ..WorkspaceDefaults::default()
        };
        let defaults = self.defaults.unwrap_or(&from_label);
        match label.request_among(&defaults.members) {
            Some(stored) if self.passes_flags_on(index) => {
                self.suite_options.request_after(&stored, defaults, self.config)
            }
            _ => Ok((self.suite_options.request(defaults, self.config)?, Vec::new())),
        }
    }

    /// How the collection at `index` falls short of `request`, in words that follow "was
    /// collected".
    fn gap(&self, index: usize, request: &Request) -> Option<String> {
        let label = &self.labels[index];
        let stored = label.origin.request()?;
        // A package that has been added since is an edit, and its tests are new.
        let mut known = request.clone();
        if !known.build.packages.is_disjoint(&label.members) {
            known.build.packages.retain(|package| label.members.contains(package));
        }
        if let Some(gap) = stored.lacks(&known) {
            return Some(gap);
        }

        // Cargo builds a target with `test = false` only if a flag names it.
        // https://doc.rust-lang.org/cargo/reference/cargo-targets.html#the-test-field
        let defaults = self.defaults?;
        let untested = defaults.binaries.iter().find(|(id, binary)| {
            binary.test == Some(false)
                && known.build.packages.contains(id.components().package_name)
                && known.build.builds(binary)
                && !stored.build.builds(binary)
        });
        if let Some((id, _)) = untested {
            return Some(format!("without `{id}`, which has `test = false`"));
        }

        let packages = stored.build.among(&label.members, &defaults.members).packages;
        if packages == request.build.packages {
            return None;
        }
        let whole = BuildSpec { packages, ..request.build.clone() };
        let package = (self.difference)(&request.build, &whole)?;
        Some(format!("with more packages, which gives `{package}` other features"))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::model::{Compilation, Features, Origin};

    fn names(list: &str) -> BTreeSet<String> {
        list.split_whitespace().map(str::to_owned).collect()
    }

    fn with(features: &str) -> Compilation {
        Compilation::new(Features::new(&[features], false, false), None, None)
    }

    fn label(packages: &str, features: &str, on_demand: bool) -> Label {
        let build = BuildSpec {
            packages: names(packages),
            compilation: with(features),
            ..Default::default()
        };
        let request = Request { build, ..Request::default() }.into();
        Label {
            origin: Origin::Collected { request, on_demand, shards: None },
            members: names("a b c"),
        }
    }

    /// Chooses in a workspace where `b` gets other features alone than with the other packages.
    fn choose(
        labels: &[Label],
        package: &str,
        features: Option<&str>,
        preference: Preference,
    ) -> CollectionChoice {
        let mut suite_options = SuiteOptions {
            compilation: with(features.unwrap_or_default()),
            names_build: features.is_some(),
            ..SuiteOptions::default()
        };
        suite_options.packages.named.extend(names(package));
        let defaults = WorkspaceDefaults {
            members: names("a b c"),
            default_members: names("a b c"),
            ..WorkspaceDefaults::default()
        };
        let config = &NextestConfig::load("nowhere".into(), None, None).unwrap();
        let difference = &|part: &BuildSpec, _: &BuildSpec| part.packages.get("b").cloned();
        let suite_options = &suite_options;
        let defaults = Some(&defaults);
        CollectionChooser { labels, suite_options, preference, config, defaults, difference }
            .choose()
            .unwrap()
    }

    #[test]
    fn flags_find_their_build_and_no_flags_find_the_default_or_the_latest() {
        let labels =
            [label("a b c", "y", true), label("a b c", "x", false), label("a b c", "", false)];
        let answer = |features, preference| choose(&labels, "", features, preference).answer;
        assert_eq!(answer(None, Preference::Default), StoreMatch::Stored(2));
        assert_eq!(answer(None, Preference::Latest), StoreMatch::Stored(1));
        for (index, features) in ["y", "x", ""].into_iter().enumerate() {
            assert_eq!(answer(Some(features), Preference::Latest), StoreMatch::Stored(index));
        }
        let gap = "with `--features=x`".to_owned();
        assert_eq!(answer(Some("z"), Preference::Default), StoreMatch::Missing { gap, seed: None });
    }

    #[test]
    fn only_a_named_collection_passes_its_flags_on() {
        let named = choose(&[label("a", "x", false)], "", None, Preference::Default);
        assert_eq!(named.inherited, ["-p a", "--features=x"]);
        let passing = choose(&[label("a", "x", true)], "", None, Preference::Default);
        assert!(
            matches!(passing.answer, StoreMatch::Missing { .. }) && passing.inherited.is_empty()
        );
    }

    #[test]
    fn a_package_with_other_features_alone_is_another_build() {
        let mut labels = vec![label("a b c", "x", false)];
        let answer =
            |labels: &[_], package| choose(labels, package, None, Preference::Default).answer;
        assert_eq!(answer(&labels, "a"), StoreMatch::Stored(0));
        assert!(
            matches!(answer(&labels, "b"), StoreMatch::Missing { gap, .. } if gap.contains("`b`"))
        );
        labels.insert(0, label("b", "x", true));
        assert_eq!([answer(&labels, "b"), answer(&labels, "")], [0, 1].map(StoreMatch::Stored));
    }
}
