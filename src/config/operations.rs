//! The `[operations]` table. docs/operations.md describes the keys.

mod distribution;
mod input;

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::partitions::Usage;
use super::{Config, Named, in_file_order, schema};
use crate::error::Result;
use crate::model::operation::{self, Expression, Operation};
pub(super) use distribution::OF_NUMBERS;

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `call` and `inputs`")]
pub struct Entry {
    /// A Rust expression over the inputs.
    #[schemars(with = "String")]
    call: Spanned<String>,
    /// Inputs that make this expression false, or panic, cannot occur.
    #[schemars(with = "Option<String>")]
    assume: Option<Spanned<String>>,
    /// An expression over the inputs and the call's `result`. False is a failure.
    #[schemars(with = "Option<String>")]
    check: Option<Spanned<String>>,
    /// How often the operation occurs, on any scale: 70, 0.7 or "70%". The default is 1.
    #[serde(default)]
    #[schemars(schema_with = "schema::usage")]
    usage: Option<Spanned<Usage>>,
    /// A call that takes longer has hung. The default is "5s".
    #[schemars(with = "Option<String>")]
    timeout: Option<Spanned<String>>,
    /// Each input, by its name in the expressions.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, schema::Input>")]
    inputs: Named<input::Entry>,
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
