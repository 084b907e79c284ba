//! The `[[inputs]]` entries: which tests read which files as they run.

use globset::{GlobBuilder, GlobSet};
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::Config;
use crate::changes::InputRule;
use crate::console;
use crate::error::Result;
use crate::filterset::Matcher;
use crate::model::Suite;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `paths` and `tests`")]
pub struct Entry {
    /// Files, directories or globs, from the workspace root.
    #[schemars(with = "Vec<String>")]
    paths: Vec<Spanned<String>>,
    /// A nextest filterset for the tests that read them, or `none()`.
    #[schemars(with = "String")]
    tests: Spanned<String>,
}

impl Config {
    pub(super) fn check_inputs(&self) -> Result<()> {
        self.file.inputs.iter().try_for_each(|entry| {
            self.globs(entry).and_then(|_| self.check_filterset(&entry.tests))
        })
    }

    /// If the suite is only `partial`, a rule may have all its tests elsewhere.
    pub fn input_rules(&self, suite: &Suite, partial: bool) -> Result<Vec<InputRule>> {
        let matcher = Matcher::new(suite)?;
        let rules = self.file.inputs.iter().map(|entry| {
            let source = entry.tests.get_ref();
            let matches = matcher
                .matches(source)
                .map_err(|mistake| self.filterset_error(&entry.tests, mistake))?;
            let tests: Vec<_> = suite.ids().filter(|test| matches[test.index()]).collect();
            if tests.is_empty() && source.trim() != "none()" {
                if !partial {
                    let error = self.error(entry.tests.span(), "this rule matches no test");
                    return Err(error.hint("for files that no test reads, write `tests = \"none()\"`"));
                }
                console::warn(format!("the rule `{source}` matches no test in the part of the suite that was collected"));
            }
            Ok(InputRule { paths: self.globs(entry)?, tests })
        });
        rules.collect()
    }

    fn globs(&self, entry: &Entry) -> Result<GlobSet> {
        let mut set = GlobSet::builder();
        for path in &entry.paths {
            let pattern = path.get_ref().trim_start_matches("./").trim_end_matches('/');
            // A directory stands for all that is in it.
            for pattern in [pattern, &format!("{pattern}/**")] {
                let glob = GlobBuilder::new(pattern).literal_separator(true).build();
                set.add(glob.map_err(|error| {
                    self.error(path.span(), format!("invalid glob: {}", error.kind()))
                })?);
            }
        }
        set.build().map_err(|error| self.error(entry.tests.span(), error))
    }
}
