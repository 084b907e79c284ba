//! The `[assess]` table. docs/assess.md describes the keys.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::{Config, Named, in_file_order};
use crate::assess::Thresholds;
use crate::coupling::Group;
use crate::error::Result;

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
        let fraction = |value: &Option<Spanned<f64>>| match value {
            Some(value) if !(*value.get_ref() > 0.0 && *value.get_ref() < 1.0) => {
                Err(self.error(value.span(), "expected a number between 0 and 1"))
            }
            _ => Ok(value.as_ref().map(|value| *value.get_ref())),
        };
        if let Some(lags) = assess.lags.as_ref().filter(|lags| *lags.get_ref() > 100) {
            return Err(self.error(lags.span(), "expected a number from 0 to 100"));
        }
        Ok(Thresholds {
            significance: fraction(&assess.significance)?.unwrap_or(0.1),
            lags: assess.lags.as_ref().map_or(3, |lags| *lags.get_ref()),
            max_correlation: fraction(&assess.max_correlation)?,
        })
    }

    pub fn assessed_packages(&self) -> BTreeSet<String> {
        self.file.assess.packages.clone()
    }

    /// In file order.
    pub fn component_groups(&self) -> Vec<Group> {
        let entries = in_file_order(&self.file.assess.components).into_iter();
        entries
            .map(|(name, patterns)| Group {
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
