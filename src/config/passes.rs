//! `[passes]`: which tests always run, and what the user vouches does not matter.

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::{Config, Filterset};
use crate::error::Result;
use crate::text::PathSet;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Passes {
    /// A nextest filterset for the tests that are never left out.
    #[schemars(with = "String")]
    always: Option<Spanned<String>>,
    /// Globs for the variables that do not matter to any test.
    #[schemars(with = "Vec<String>")]
    ignore_variables: Vec<Spanned<String>>,
    /// Files, directories or globs that do not matter to any test: absolute, or from the workspace root.
    #[schemars(with = "Vec<String>")]
    ignore_paths: Vec<Spanned<String>>,
}

impl Config {
    pub fn always(&self) -> Option<Filterset<'_>> {
        self.file.passes.always.as_ref().map(|text| Filterset { text, config: self })
    }

    pub fn ignored_variables(&self) -> Result<Vec<String>> {
        Ok(self.globs(&self.file.passes.ignore_variables)?.patterns().to_vec())
    }

    pub fn ignored_paths(&self) -> Result<PathSet> {
        self.globs(&self.file.passes.ignore_paths)
    }
}

#[cfg(test)]
mod tests {
    use crate::config::testing::{check_refused, parsed};

    #[test]
    fn a_path_can_be_absolute() {
        let paths =
            parsed("passes.ignore_paths = ['/proc/meminfo', 'logs']").ignored_paths().unwrap();
        let files = ["/proc/meminfo", "/proc/uptime", "logs/a", "src/logs"];
        assert_eq!(files.map(|file| paths.is_match(file)), [true, false, true, false]);
    }

    #[test]
    fn mistakes_are_underlined() {
        check_refused(&[
            (
                "[passes]\nignore_variables = [«'A['»]",
                "invalid glob: unclosed character class; missing ']'",
            ),
            ("[passes]\nignore_paths = «'a'»", "invalid type: string \"a\", expected a sequence"),
        ]);
    }
}
