//! The `[assess]` table. docs/assess.md describes the keys.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::{Config, Named, in_file_order};
use crate::error::Result;
use crate::model::settings::{ComponentGroup, Thresholds};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Assess {
    /// A knock-out test passes at this p-value or more. The default is 0.1.
    #[schemars(with = "Option<f64>", range(min = 0, max = 1))]
    significance: Option<Spanned<f64>>,
    /// Autocorrelation is tested at lags 1 to this. The default is 3.
    #[schemars(with = "Option<usize>", range(max = 100))]
    lags: Option<Spanned<usize>>,
    /// If given, independence is judged by the coefficient instead.
    #[schemars(with = "Option<f64>", range(min = 0, max = 1))]
    max_correlation: Option<Spanned<f64>>,
    /// Whose code is measured, dependencies too. The default is the workspace.
    #[schemars(with = "Vec<String>")]
    packages: BTreeSet<String>,
    /// Each component's files, directories, modules or globs. The first match wins.
    #[schemars(with = "BTreeMap<String, Vec<String>>")]
    components: Named<Vec<String>>,
}

impl Config {
    pub fn thresholds(&self) -> Result<Thresholds> {
        let assess = &self.file.assess;
        let fraction = |value: &Option<Spanned<f64>>| {
            let Some(value) = value else { return Ok(None) };
            let number = *value.get_ref();
            if number > 0.0 && number < 1.0 {
                Ok(Some(number))
            } else {
                Err(self.error(value.span(), "expected a number between 0 and 1"))
            }
        };
        if let Some(lags) = assess.lags.as_ref().filter(|lags| *lags.get_ref() > 100) {
            return Err(self.error(lags.span(), "expected a number from 0 to 100"));
        }
        let defaults = Thresholds::default();
        Ok(Thresholds {
            significance: fraction(&assess.significance)?.unwrap_or(defaults.significance),
            lags: assess.lags.as_ref().map_or(defaults.lags, |lags| *lags.get_ref()),
            max_correlation: fraction(&assess.max_correlation)?,
        })
    }

    pub fn assessed_packages(&self) -> BTreeSet<String> {
        self.file.assess.packages.clone()
    }

    /// The components that the user has defined, in the order of the file.
    pub fn component_groups(&self) -> Vec<ComponentGroup> {
        in_file_order(&self.file.assess.components)
            .into_iter()
            .map(|(name, patterns)| ComponentGroup {
                name: name.get_ref().clone(),
                patterns: patterns.clone(),
            })
            .collect()
    }

    /// Checks that each group is among the components that the operations reach.
    pub fn check_groups(&self, reached: &BTreeSet<String>) -> Result<()> {
        let mut names = self.file.assess.components.keys();
        let Some(name) = names.find(|name| !reached.contains(name.get_ref())) else {
            return Ok(());
        };
        let error = self.error(
            name.span(),
            format!("component `{name}` has no code that the operations reach"),
        );
        Err(error.hint(format!(
            "name files from the workspace root, or modules; the nearest components are {}",
            crate::text::nearest(name.get_ref(), reached)
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::testing::{check_error, check_refused, parsed};

    #[test]
    fn thresholds_have_defaults() {
        let read = |keys: &str| {
            let Thresholds { significance, lags, max_correlation } =
                parsed(&format!("[assess]\n{keys}")).thresholds().unwrap();
            (significance, lags, max_correlation)
        };
        assert_eq!(read(""), (0.1, 3, None));
        assert_eq!(read("significance = 0.05\nlags = 0"), (0.05, 0, None));
        assert_eq!(read("max_correlation = 0.02\nlags = 100"), (0.1, 100, Some(0.02)));
    }

    #[test]
    fn thresholds_are_checked_when_they_are_asked_for() {
        let fraction = "expected a number between 0 and 1";
        for (marked, expected) in [
            ("assess.significance = «0»", fraction),
            ("assess.significance = «nan»", fraction),
            ("assess.max_correlation = «1»", fraction),
            ("assess.lags = «101»", "expected a number from 0 to 100"),
        ] {
            check_error(&parsed(marked).thresholds().err().unwrap(), marked, expected);
        }
    }

    #[test]
    fn an_unknown_key_is_refused() {
        check_refused(&[(
            "assess.«lag» = 1",
            "unknown field `lag`, expected one of `significance`, `lags`, `max_correlation`, \
             `packages`, `components`",
        )]);
    }

    #[test]
    fn components_keep_their_order_and_must_be_reached() {
        let marked = "[assess]\npackages = ['b', 'a', 'b']\n\
                      [assess.components]\n«pumps» = ['src/p.rs', 'app::p*']\ncooling = ['src']";
        let config = parsed(marked);
        assert_eq!(config.assessed_packages().into_iter().collect::<Vec<_>>(), ["a", "b"]);
        let groups = config.component_groups().into_iter();
        let groups = groups.map(|group| format!("{}: {}", group.name, group.patterns.join(" ")));
        assert_eq!(groups.collect::<Vec<_>>(), ["pumps: src/p.rs app::p*", "cooling: src"]);

        let check = |reached: [&str; 2]| config.check_groups(&reached.map(String::from).into());
        check(["cooling", "pumps"]).unwrap();
        check_error(
            &check(["cooling", "pump"]).unwrap_err(),
            marked,
            "component `pumps` has no code that the operations reach\n\
             name files from the workspace root, or modules; \
             the nearest components are `pump`, `cooling`",
        );
    }
}
