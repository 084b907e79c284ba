//! `covrel.toml` and its diagnostics. docs/configuration.md describes the keys.

mod assess;
pub mod draft;
mod inputs;
mod operations;
mod partitions;
mod schema;
mod scopes;
mod strategies;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;

use camino::{Utf8Path, Utf8PathBuf};
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use crate::error::{Error, Result};
use crate::filterset::{Matcher, Mistake};
use crate::model::Suite;
use crate::strategy::CovrelSettings;
use crate::text;
pub use schema::schema;
pub use scopes::Definition;

/// How this software is used, for `cargo covrel`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "covrel.toml")]
struct File {
    /// Groups of tests that each stand for one kind of use. A test is in the first that matches it.
    #[schemars(with = "BTreeMap<String, partitions::Entry>")]
    partitions: Named<partitions::Entry>,
    /// Which tests read which files as they run.
    inputs: Vec<inputs::Entry>,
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
}

/// A table whose keys the user chooses.
type Named<T> = BTreeMap<Spanned<String>, T>;

fn in_file_order<T>(table: &Named<T>) -> Vec<(&Spanned<String>, &T)> {
    let mut entries = Vec::from_iter(table);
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
    pub fn load(path: &Utf8Path) -> Result<Self> {
        let source = text::read(path)?;
        let file = toml::from_str(&source).map_err(|error| Error::toml(path, &source, &error))?;
        let config = Self { path: path.to_owned(), source, file };
        config.check_partitions()?;
        config.check_inputs()?;
        config.check_scopes()?;
        config.operations()?;
        Ok(config)
    }

    pub fn covrel_settings(&self) -> CovrelSettings {
        self.file.strategies.covrel.settings()
    }

    /// Finds the mistakes in a filterset that show without a suite.
    fn check_filterset(&self, filterset: &Spanned<String>) -> Result<()> {
        match Matcher::new(&Suite::default())?.matches(filterset.get_ref()) {
            Err(mistake) if !mistake.is_unknown_name => {
                Err(self.filterset_error(filterset, mistake))
            }
            _ => Ok(()),
        }
    }

    fn filterset_error(&self, filterset: &Spanned<String>, mistake: Mistake) -> Error {
        // The mistake's place carries over only if the string has no escapes.
        let whole = filterset.span();
        let span = match self.source[whole.clone()].find(filterset.get_ref()) {
            Some(offset) => {
                whole.start + offset + mistake.span.start..whole.start + offset + mistake.span.end
            }
            None => whole,
        };
        self.error(span, mistake.message).hint(Mistake::HINT)
    }

    fn error(&self, span: Range<usize>, message: impl Display) -> Error {
        Error::usage(message).at(&self.path, &self.source, span)
    }
}
