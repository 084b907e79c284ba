//! The `[[inputs]]` entries: which tests read which files as they run.

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::{Config, Filterset};
use crate::error::Result;
use crate::text::PathSet;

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
    /// The files of each entry, and the tests that read them.
    pub fn inputs(&self) -> Result<Vec<(PathSet, Filterset<'_>)>> {
        let mut inputs = Vec::new();
        for entry in &self.file.inputs {
            let tests = Filterset { text: &entry.tests, config: self };
            inputs.push((self.globs(&entry.paths)?, tests));
        }
        Ok(inputs)
    }

    /// The files of each entry, without its tests.
    pub fn input_paths(&self) -> Result<Vec<PathSet>> {
        self.file.inputs.iter().map(|entry| self.globs(&entry.paths)).collect()
    }

    pub(super) fn globs(&self, paths: &[Spanned<String>]) -> Result<PathSet> {
        let mut set = PathSet::default();
        for path in paths {
            set.add(path.get_ref()).map_err(|error| {
                self.error(path.span(), format!("invalid glob: {}", error.kind()))
            })?;
        }
        Ok(set)
    }
}

#[cfg(test)]
mod tests {
    use crate::config::testing::{check_refused, parsed};

    const FILES: [&str; 4] = ["a.snap", "data/b.snap", "data/deep/c.txt", "database.rs"];

    fn matched(paths: &str) -> Vec<&'static str> {
        let config = parsed(&format!("[[inputs]]\npaths = [{paths}]\ntests = 'all()'"));
        let (globs, _) = &config.inputs().unwrap()[0];
        FILES.into_iter().filter(|file| globs.is_match(file)).collect()
    }

    #[test]
    fn a_directory_stands_for_all_that_is_in_it() {
        for path in ["'data'", "'data/'", "'./data'", "'data/*'", "'data/**'"] {
            assert_eq!(matched(path), ["data/b.snap", "data/deep/c.txt"], "{path}");
        }
    }

    #[test]
    fn the_workspace_root_is_a_directory_too() {
        assert_eq!([matched("'.'"), matched("'./'")], [FILES, FILES]);
    }

    #[test]
    fn only_two_stars_cross_directories() {
        assert_eq!(matched("'*.snap'"), ["a.snap"]);
        assert_eq!(matched("'**/*.snap'"), ["a.snap", "data/b.snap"]);
        assert_eq!(matched("'a.snap', 'deep', 'database.rs'"), ["a.snap", "database.rs"]);
    }

    #[test]
    fn each_entry_has_its_own_tests() {
        let config =
            parsed("inputs = [{ paths = ['b'], tests = 'y' }, { paths = ['a'], tests = 'x' }]");
        let entries = config.inputs().unwrap();
        let read = entries.iter().map(|(globs, tests)| (globs.is_match("a"), tests.source()));
        assert_eq!(read.collect::<Vec<_>>(), [(false, "y"), (true, "x")]);
    }

    #[test]
    fn mistakes_are_underlined() {
        check_refused(&[
            (
                "[[inputs]]\npaths = ['a', «'b['»]\ntests = 'all()'",
                "invalid glob: unclosed character class; missing ']'",
            ),
            ("«[[inputs]]»\npaths = ['a']", "missing field `tests`"),
            ("[[inputs]]\n«path» = 'a'", "unknown field `path`, expected `paths` or `tests`"),
            ("[[inputs]]\npaths = «'a'»", "invalid type: string \"a\", expected a sequence"),
        ]);
    }
}
