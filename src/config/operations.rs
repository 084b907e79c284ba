//! The `[operations]` table. docs/operations.md describes the keys.

mod distribution;
mod input;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;

use super::Config;
use super::partitions::Usage;
use crate::error::Result;
use crate::model::operation::{self, Expression, Operation};

const TIMEOUT: Duration = Duration::from_secs(5);

pub type Operations = BTreeMap<Spanned<String>, Entry>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `call` and `inputs`")]
pub struct Entry {
    call: Spanned<String>,
    assume: Option<Spanned<String>>,
    check: Option<Spanned<String>>,
    usage: Option<Spanned<Usage>>,
    timeout: Option<Spanned<String>>,
    #[serde(default)]
    inputs: BTreeMap<Spanned<String>, input::Entry>,
}

pub(super) fn in_file_order<T>(
    table: &BTreeMap<Spanned<String>, T>,
) -> Vec<(&Spanned<String>, &T)> {
    let mut entries = Vec::from_iter(table);
    entries.sort_by_key(|(name, _)| name.span().start);
    entries
}

impl Config {
    pub fn operations(&self) -> Result<operation::Operations> {
        let entries = in_file_order(&self.file.operations);
        self.check_scale(&entries)?;
        let list = entries.into_iter().map(|(name, entry)| self.operation(name, entry));
        let list = list.collect::<Result<_>>()?;
        Ok(operation::Operations { path: self.path.clone(), source: self.source.clone(), list })
    }

    /// Beside "70%", neither 30 nor the default of 1 has a clear meaning.
    fn check_scale(&self, entries: &[(&Spanned<String>, &Entry)]) -> Result<()> {
        let usage = |entry: &Entry| entry.usage.as_ref().map(|usage| *usage.get_ref());
        let (percentages, plain): (Vec<_>, Vec<_>) = entries
            .iter()
            .filter(|(_, entry)| usage(entry).is_none_or(|usage| usage.amount > 0.0))
            .partition(|(_, entry)| usage(entry).is_some_and(|usage| usage.is_percentage));
        match plain.first() {
            Some(&&(name, entry)) if !percentages.is_empty() => Err(self
                .error(
                    entry.usage.as_ref().map_or(name.span(), Spanned::span),
                    "usage is given as a percentage for some operations only",
                )
                .hint("write every operation's usage in the same way")),
            _ => Ok(()),
        }
    }

    fn operation(&self, name: &Spanned<String>, entry: &Entry) -> Result<Operation> {
        let optional = |text: &Option<_>| text.as_ref().map(|text| self.expression(text));
        let inputs = in_file_order(&entry.inputs).into_iter();
        let mut inputs =
            inputs.map(|(name, entry)| self.input(name, entry)).collect::<Result<Vec<_>>>()?;
        inputs.sort_by_key(|input| input.derivation().is_some());
        Ok(Operation {
            name: name.get_ref().clone(),
            span: name.span(),
            call: self.expression(&entry.call)?,
            assume: optional(&entry.assume).transpose()?,
            check: optional(&entry.check).transpose()?,
            usage: entry.usage.as_ref().map_or(1.0, |usage| usage.get_ref().amount),
            timeout: entry.timeout.as_ref().map_or(Ok(TIMEOUT), |text| self.timeout(text))?,
            inputs,
        })
    }

    /// Code whose brackets, strings and comments all close stays inside the block that the driver
    /// puts it in. The rest is for rustc to judge.
    fn expression(&self, text: &Spanned<String>) -> Result<Expression> {
        match text.get_ref().parse::<proc_macro2::TokenStream>() {
            Ok(tokens) if !tokens.is_empty() => {
                Ok(Expression { text: text.get_ref().clone(), span: text.span() })
            }
            _ => Err(self.error(text.span(), "this is not a Rust expression").hint(
                "check that it is not empty, and that its brackets and straight quotes pair up",
            )),
        }
    }

    fn timeout(&self, text: &Spanned<String>) -> Result<Duration> {
        let timeout = humantime::parse_duration(text.get_ref()).ok();
        timeout.filter(|timeout| timeout.as_millis() > 0).ok_or_else(|| {
            self.error(text.span(), r#"expected a time of at least 1ms, such as "200ms" or "5s""#)
        })
    }
}
