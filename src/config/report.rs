//! The `[report]` table.

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::Config;
use crate::error::Result;
use crate::text::PathSet;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table with `exclude`")]
pub struct Report {
    /// Files, directories or globs, from the workspace root, that no report counts.
    #[schemars(with = "Vec<String>")]
    exclude: Vec<Spanned<String>>,
}

impl Config {
    /// Each path that reports leave out, as it is written and as it matches.
    pub fn excluded_from_reports(&self) -> Result<Vec<(&str, PathSet)>> {
        let paths = self.file.report.exclude.iter();
        paths
            .map(|path| Ok((path.get_ref().as_str(), self.globs(std::slice::from_ref(path))?)))
            .collect()
    }
}
