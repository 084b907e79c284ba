//! `covrel.toml` and its diagnostics. docs/configuration.md describes the keys.

pub mod assess;
pub mod draft;
mod inputs;
pub mod operations;
mod partitions;
mod scopes;
mod strategies;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;

use camino::{Utf8Path, Utf8PathBuf};
use serde::Deserialize;
use toml::Spanned;

use crate::error::{Error, Result};
use crate::filterset::{Matcher, Mistake};
use crate::model::Suite;
use crate::strategy::CovrelSettings;
use crate::text;
pub use scopes::Definition;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    partitions: BTreeMap<Spanned<String>, partitions::Entry>,
    inputs: Vec<inputs::Entry>,
    scopes: BTreeMap<Spanned<String>, scopes::Keys>,
    strategies: strategies::Strategies,
    operations: operations::Operations,
    assess: assess::Assess,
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
