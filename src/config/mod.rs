//! `covrel.toml` as plain data, and its diagnostics. docs/configuration.md describes the keys.

mod assess;
mod inputs;
mod operations;
mod partitions;
mod passes;
mod report;
mod schema;
mod scopes;
mod strategies;
#[cfg(test)]
mod testing;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;

use camino::{Utf8Path, Utf8PathBuf};
pub use schema::schema;
use schemars::JsonSchema;
pub use scopes::Definition;
use serde::Deserialize;
use toml::Spanned;

use crate::error::{Error, Result};
use crate::model::settings::CovrelSettings;

/// How this software is used, for `cargo covrel`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "covrel.toml")]
struct File {
    /// The package, target and feature flags for commands that are given none.
    #[schemars(with = "Vec<String>")]
    cargo_args: Option<Spanned<Vec<String>>>,
    /// Whether doctests are part of the suite, as with `--doctests`.
    doctests: bool,
    /// Groups of tests that each stand for one kind of use. A test is in the first that matches it.
    #[schemars(with = "BTreeMap<String, partitions::Entry>")]
    partitions: Named<partitions::Entry>,
    /// Which tests read which files as they run.
    inputs: Vec<inputs::Entry>,
    /// Which tests always run, and what does not matter to any.
    passes: passes::Passes,
    /// The code that each use can reach.
    #[schemars(with = "BTreeMap<String, scopes::Keys>")]
    scopes: Named<scopes::Keys>,
    /// The settings of strategies.
    strategies: strategies::Strategies,
    /// Calls and the inputs that can occur, for `explore` and `assess`.
    #[schemars(with = "BTreeMap<String, operations::Entry>")]
    operations: Named<operations::Entry>,
    /// The settings of `assess`.
    assess: assess::Assess,
    /// The settings of `report`.
    report: report::Report,
}

/// A table whose keys the user chooses.
type Named<T> = BTreeMap<Spanned<String>, T>;

fn in_file_order<T>(table: &Named<T>) -> Vec<(&Spanned<String>, &T)> {
    let mut entries: Vec<_> = table.iter().collect();
    entries.sort_by_key(|(name, _)| name.span().start);
    entries
}

#[derive(Default)]
pub struct Config {
    path: Utf8PathBuf,
    source: String,
    file: File,
}

impl Config {
    /// Parses `source`, which is the text of the file at `path`. Everything is checked except the
    /// filtersets and `[assess]`, which are checked when they are used.
    pub fn parse(path: &Utf8Path, source: String) -> Result<Self> {
        let file = toml::from_str(&source).map_err(|error| Error::toml(path, &source, &error))?;
        let config = Self { path: path.to_owned(), source, file };
        config.check_partitions()?;
        config.inputs()?;
        config.ignored_variables()?;
        config.ignored_paths()?;
        config.check_scopes()?;
        config.operations()?;
        config.excluded_from_reports()?;
        Ok(config)
    }

    /// Parses the `cargo_args` key with `parse`, whose error message is shown at the key.
    pub fn cargo_args<T>(&self, parse: fn(&[String]) -> Result<T, String>) -> Result<Option<T>> {
        let Some(words) = &self.file.cargo_args else { return Ok(None) };
        parse(words.get_ref()).map(Some).map_err(|message| {
            self.error(words.span(), format!("invalid `cargo_args`: {message}")).hint(
                "write package, target and feature flags, a word each: `[\"--features\", \"full\"]`",
            )
        })
    }

    pub fn has_doctests(&self) -> bool {
        self.file.doctests
    }

    pub fn covrel_settings(&self) -> CovrelSettings {
        self.file.strategies.covrel.settings()
    }

    fn error(&self, span: Range<usize>, message: impl Display) -> Error {
        Error::usage(message).at(&self.path, &self.source, span)
    }
}

/// A nextest filterset, as the user wrote it.
#[derive(Clone, Copy)]
pub struct Filterset<'a> {
    text: &'a Spanned<String>,
    config: &'a Config,
}

impl<'a> Filterset<'a> {
    pub fn source(self) -> &'a str {
        self.text.get_ref()
    }

    pub fn error(self, message: impl Display) -> Error {
        self.config.error(self.text.span(), message)
    }

    /// An error that underlines `part` of [`Self::source`].
    pub fn error_within(self, part: Range<usize>, message: impl Display) -> Error {
        // An offset in the string is also one in the file only if the string has no escapes.
        let whole = self.text.span();
        let span = match self.config.source[whole.clone()].find(self.source()) {
            Some(offset) => {
                let start = whole.start + offset;
                start + part.start..start + part.end
            }
            None => whole,
        };
        self.config.error(span, message)
    }
}

#[cfg(test)]
mod tests {
    use super::testing::{check_error, check_refused, parsed};

    #[test]
    fn broken_toml_and_unknown_tables_are_refused() {
        check_refused(&[
            ("[assess]\nlags = 1\n«lags» = 2", "duplicate key"),
            ("# é\r\n[partitions.a«»\r\n", "unclosed table, expected `]`"),
            (
                "[«partition».a]",
                "unknown field `partition`, expected one of `cargo_args`, `doctests`, `partitions`, `inputs`, `passes`, \
                 `scopes`, `strategies`, `operations`, `assess`, `report`",
            ),
        ]);
    }

    #[test]
    fn part_of_a_filterset_is_underlined_unless_it_has_escapes() {
        for tests in [
            r#""test(é) | «tset»(a)""#,
            r"'test(é) | «tset»(/\d/)'",
            "'''\ntest(é) |\n«tset»(a)'''",
            r#"«"test(\u00e9) | tset(a)"»"#,
        ] {
            let marked = format!("[partitions.a]\nusage = 1\ntests = {tests}");
            let config = parsed(&marked);
            let filterset = config.partitions()[0].1;
            assert_eq!(filterset.source().find("tset"), Some(11));
            check_error(&filterset.error_within(11..15, "wrong"), &marked, "wrong");
        }
    }
}
