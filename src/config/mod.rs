//! `covrel.toml` and its diagnostics. docs/configuration.md describes the keys.

pub mod assess;
pub mod draft;
pub mod operations;
mod partitions;
mod strategies;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;

use camino::{Utf8Path, Utf8PathBuf};
use serde::Deserialize;
use toml::Spanned;

use crate::error::{Error, Result};
use crate::strategy::CovrelSettings;
use crate::text;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    partitions: BTreeMap<Spanned<String>, partitions::Entry>,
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
        config.operations()?;
        Ok(config)
    }

    pub fn covrel_settings(&self) -> CovrelSettings {
        self.file.strategies.covrel.settings()
    }

    fn error(&self, span: Range<usize>, message: impl Display) -> Error {
        Error::usage(message).at(&self.path, &self.source, span)
    }
}
