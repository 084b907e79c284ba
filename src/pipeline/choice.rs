//! Which of a store's collections answers a command. docs/commands.md gives the rules to users.

use super::wanted::{Surroundings, Wanted};
use crate::error::Result;
use crate::model::{BuildSpec, Label, Request};
use crate::toolchain::nextest_config::NextestConfig;

/// What a command that names no build gets, of those that `collect` has stored.
#[derive(Clone, Copy, PartialEq)]
pub enum Preference {
    /// The one that cargo would make, if it is there: the tests are going to be run.
    Default,
    /// The one that was collected last.
    Latest,
}

pub struct Choice {
    /// With what it took over from a collection.
    pub request: Request,
    /// That as flags.
    pub inherited: Vec<String>,
    pub answer: Answer,
}

/// Positions are among the labels.
#[derive(Debug, PartialEq)]
pub enum Answer {
    Stored(usize),
    Missing {
        /// How the likeliest collection falls short; see [`Request::lacks`].
        gap: String,
        /// One of the same code, whose spectra can be kept.
        seed: Option<usize>,
    },
}

pub struct Chooser<'a> {
    /// The latest first. None is imported.
    pub labels: &'a [Label],
    pub wanted: &'a Wanted,
    pub preference: Preference,
    pub config: &'a NextestConfig,
    /// `None` without a workspace, where each collection stands for its own.
    pub around: Option<&'a Surroundings>,
    /// Names a package that has other features in a part of a build than in the whole, if any has.
    pub difference: &'a dyn Fn(&BuildSpec, &BuildSpec) -> Option<String>,
}

/// The positions of `labels` from the most preferred on: those collected by name come first.
pub fn in_order(labels: &[Label], prefers_default: bool) -> Vec<usize> {
    let mut order = Vec::from_iter(0..labels.len());
    order.sort_by_key(|&at| {
        let origin = &labels[at].origin;
        let is_default =
            origin.request().is_some_and(|request| request.build.compilation.is_default());
        (origin.is_on_demand(), prefers_default && !is_default)
    });
    order
}

impl Chooser<'_> {
    pub fn choose(&self) -> Result<Choice> {
        let prefers_default = self.preference == Preference::Default && !self.wanted.names_build;
        let mut order = in_order(self.labels, prefers_default);
        order.retain(|&at| !self.is_foreign(at));

        let mut first = None;
        for &at in &order {
            let (request, inherited) = match &first {
                // What is collected on demand is what the flags meant beside the named collection.
                Some((request, inherited, _)) if !self.passes_flags_on(at) => {
                    (Request::clone(request), Vec::clone(inherited))
                }
                _ => self.request_beside(at)?,
            };
            match self.gap(at, &request) {
                None => {
                    let answer = Answer::Stored(self.later_part(at, &request).unwrap_or(at));
                    return Ok(Choice { request, inherited, answer });
                }
                Some(gap) => first.get_or_insert((request, inherited, gap)),
            };
        }
        let (mut request, inherited, gap) = match first {
            Some(first) => first,
            None => {
                let (request, inherited) = self.request_beside(0)?;
                (request, inherited, "from another workspace".to_owned())
            }
        };
        let stored = |at: usize| Some((at, self.labels[at].origin.request()?));
        let mut by_date =
            (0..self.labels.len()).filter(|&at| !self.is_foreign(at)).flat_map(stored);
        let seed = by_date.find(|(_, stored)| stored.build.compiles_as(&request.build));
        request.measures.branch |= seed.is_some_and(|(_, stored)| stored.measures.branch);
        let answer = Answer::Missing { gap, seed: seed.map(|(at, _)| at) };
        Ok(Choice { request, inherited, answer })
    }

    /// A collection of just the part of the one at `whole` that is asked for, which has run since.
    fn later_part(&self, whole: usize, request: &Request) -> Option<usize> {
        let is_exact = |at: usize| {
            self.labels[at].origin.request().is_some_and(|stored| stored.build == request.build)
        };
        let fits =
            |&at: &usize| is_exact(at) && !self.is_foreign(at) && self.gap(at, request).is_none();
        (0..whole).find(fits).filter(|_| self.preference == Preference::Default && !is_exact(whole))
    }

    fn is_foreign(&self, at: usize) -> bool {
        self.around.is_some_and(|around| self.labels[at].is_foreign_to(&around.members))
    }

    fn passes_flags_on(&self, at: usize) -> bool {
        !self.labels[at].origin.is_on_demand() || self.around.is_none()
    }

    fn request_beside(&self, at: usize) -> Result<(Request, Vec<String>)> {
        let label = &self.labels[at];
        let stored = label.origin.request().cloned().unwrap_or_default();
        let own = Surroundings {
            members: label.members.clone(),
            default_members: stored.build.packages,
            ..Surroundings::default()
        };
        let around = self.around.unwrap_or(&own);
        match label.request_among(&around.members).filter(|_| self.passes_flags_on(at)) {
            Some(stored) => self.wanted.request_after(&stored, around, self.config),
            None => Ok((self.wanted.request(around, self.config)?, Vec::new())),
        }
    }

    fn gap(&self, at: usize, request: &Request) -> Option<String> {
        let label = &self.labels[at];
        let stored = label.origin.request()?;
        // A package that has been added since is an edit, and its tests are new.
        let mut known = request.clone();
        if !known.build.packages.is_disjoint(&label.members) {
            known.build.packages.retain(|package| label.members.contains(package));
        }
        let mut binaries = self.around.into_iter().flat_map(|around| &around.binaries);
        let untested = binaries.find(|(id, binary)| {
            binary.test == Some(false)
                && known.build.packages.contains(id.components().package_name)
                && known.build.builds(binary)
                && !stored.build.builds(binary)
        });
        let untested = untested.map(|(id, _)| format!("without `{id}`, which has `test = false`"));
        stored.lacks(&known).or(untested).or_else(|| {
            let packages = stored.build.among(&label.members, &self.around?.members).packages;
            let whole = BuildSpec { packages, ..request.build.clone() };
            let is_part = whole.packages != request.build.packages;
            let package = is_part.then(|| (self.difference)(&request.build, &whole))??;
            Some(format!("with more packages, which gives `{package}` other features"))
        })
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

    /// In a workspace where `b` alone has other features than among the others.
    fn choose(
        labels: &[Label],
        package: &str,
        features: Option<&str>,
        preference: Preference,
    ) -> Choice {
        let mut wanted = Wanted {
            compilation: with(features.unwrap_or_default()),
            names_build: features.is_some(),
            ..Wanted::default()
        };
        wanted.packages.named.extend(names(package));
        let around = Surroundings {
            members: names("a b c"),
            default_members: names("a b c"),
            ..Surroundings::default()
        };
        let config = &NextestConfig::load("nowhere".into(), None, None).unwrap();
        let difference = &|part: &BuildSpec, _: &BuildSpec| part.packages.get("b").cloned();
        let wanted = &wanted;
        let around = Some(&around);
        Chooser { labels, wanted, preference, config, around, difference }.choose().unwrap()
    }

    #[test]
    fn flags_find_their_build_and_no_flags_find_the_default_or_the_latest() {
        let labels =
            [label("a b c", "y", true), label("a b c", "x", false), label("a b c", "", false)];
        let answer = |features, preference| choose(&labels, "", features, preference).answer;
        assert_eq!(answer(None, Preference::Default), Answer::Stored(2));
        assert_eq!(answer(None, Preference::Latest), Answer::Stored(1));
        for (at, features) in ["y", "x", ""].into_iter().enumerate() {
            assert_eq!(answer(Some(features), Preference::Latest), Answer::Stored(at));
        }
        let gap = "with `--features=x`".to_owned();
        assert_eq!(answer(Some("z"), Preference::Default), Answer::Missing { gap, seed: None });
    }

    #[test]
    fn only_a_named_collection_passes_its_flags_on() {
        let named = choose(&[label("a", "x", false)], "", None, Preference::Default);
        assert_eq!(named.inherited, ["-p a", "--features=x"]);
        let passing = choose(&[label("a", "x", true)], "", None, Preference::Default);
        assert!(matches!(passing.answer, Answer::Missing { .. }) && passing.inherited.is_empty());
    }

    #[test]
    fn a_package_with_other_features_alone_is_another_build() {
        let mut labels = vec![label("a b c", "x", false)];
        let answer =
            |labels: &[_], package| choose(labels, package, None, Preference::Default).answer;
        assert_eq!(answer(&labels, "a"), Answer::Stored(0));
        assert!(matches!(answer(&labels, "b"), Answer::Missing { gap, .. } if gap.contains("`b`")));
        labels.insert(0, label("b", "x", true));
        assert_eq!([answer(&labels, "b"), answer(&labels, "")], [0, 1].map(Answer::Stored));
    }
}
