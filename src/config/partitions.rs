//! The `[partitions]` table.

use schemars::JsonSchema;
use serde::Deserialize;
use toml::{Spanned, Value};

use super::{Config, Filterset, in_file_order, schema};
use crate::error::Result;
use crate::model::Partition;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `usage` and `tests`")]
pub struct Entry {
    /// How often this use occurs, on any scale: 70, 0.7, a count of requests or "70%". If no
    /// partition has one, each is fitted to what `cargo covrel learn` wrote.
    #[serde(default)]
    #[schemars(schema_with = "schema::usage")]
    usage: Option<Spanned<Usage>>,
    /// A nextest filterset.
    #[schemars(with = "String")]
    tests: Spanned<String>,
}

/// `70`, `0.7` or `"70%"`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub struct Usage {
    pub amount: f64,
    pub is_percentage: bool,
}

impl TryFrom<Value> for Usage {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let amount = match &value {
            Value::Integer(amount) => Some(*amount as f64),
            Value::Float(amount) => Some(*amount),
            Value::String(text) => {
                text.trim().strip_suffix('%').and_then(|amount| amount.trim().parse().ok())
            }
            _ => None,
        };
        match amount {
            Some(amount) if (0.0..1e300).contains(&amount) => {
                Ok(Self { amount, is_percentage: value.is_str() })
            }
            _ => Err(r#"usage must be a number that is not negative, such as 70, 0.7 or "70%""#),
        }
    }
}

impl Config {
    /// The partitions in file order, each with the tests that it asks for.
    pub fn partitions(&self) -> Vec<(Partition, Filterset<'_>)> {
        let partitions = in_file_order(&self.file.partitions).into_iter().map(|(name, entry)| {
            let usage = entry.usage.as_ref().map_or(1.0, |usage| usage.get_ref().amount);
            let name = name.get_ref().clone();
            (Partition { name, usage }, Filterset { text: &entry.tests, config: self })
        });
        partitions.collect()
    }

    pub fn has_written_usage(&self) -> bool {
        self.file.partitions.values().any(|entry| entry.usage.is_some())
    }

    /// Refuses partitions that have no usage, neither in the file nor learned.
    pub fn check_usage_is_known(&self, is_learned: bool) -> Result<()> {
        if is_learned || self.has_written_usage() {
            return Ok(());
        }
        let partitions = in_file_order(&self.file.partitions);
        let Some((name, _)) = partitions.first() else { return Ok(()) };
        let message = format!("partition `{name}` has no `usage`, and none is learned");
        let error = self.error(name.span(), message);
        Err(error.hint("write one for every partition, or run `cargo covrel learn`"))
    }

    pub(super) fn check_partitions(&self) -> Result<()> {
        let entries = in_file_order(&self.file.partitions);
        let usages: Vec<_> = entries.iter().flat_map(|(_, entry)| &entry.usage).collect();
        let Some(first) = usages.first() else { return Ok(()) };
        if let Some((name, _)) = entries.iter().find(|(_, entry)| entry.usage.is_none()) {
            return Err(self
                .error(name.span(), format!("partition `{name}` has no `usage`, and others have"))
                .hint("write one for every partition, or for none to have them fitted to learned usage"));
        }
        if usages.iter().all(|usage| usage.get_ref().amount == 0.0) {
            let error = self.error(first.span(), "the usage of all partitions adds up to zero");
            return Err(error.hint("give at least one partition a usage above zero"));
        }
        // Beside "70%", 30 and 0.3 could each mean 30%. Zero is the same on any scale.
        let mut used = usages.iter().filter(|usage| usage.get_ref().amount > 0.0);
        let is_percentage = used.next().map(|usage| usage.get_ref().is_percentage);
        if let Some(usage) = used.find(|usage| Some(usage.get_ref().is_percentage) != is_percentage)
        {
            let error =
                self.error(usage.span(), "usage is given both as percentages and as plain numbers");
            return Err(error.hint("write every partition's usage in the same way"));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::config::testing::{check_error, check_refused, parsed};

    /// Their names descend, so that the order of the file is not that of the alphabet.
    fn with_usages(usages: &[&str]) -> String {
        let table =
            |(name, usage)| format!("[partitions.{name}]\nusage = {usage}\ntests = 'all()'\n");
        ('a'..='z').rev().zip(usages).map(table).collect()
    }

    #[test]
    fn partitions_keep_the_order_of_the_file() {
        let marked = "[partitions.z]\nusage = 1\ntests = 'test(a)'\n\
                      [partitions.'a b']\nusage = 2\ntests = «'all()'»";
        let config = parsed(marked);
        let partitions = config.partitions();
        let read = partitions
            .iter()
            .map(|(partition, tests)| (&*partition.name, partition.usage, tests.source()));
        assert_eq!(read.collect::<Vec<_>>(), [("z", 1.0, "test(a)"), ("a b", 2.0, "all()")]);
        check_error(&partitions[1].1.error("wrong"), marked, "wrong");
        assert!(parsed("").partitions().is_empty());
    }

    #[test]
    fn usage_is_on_any_one_scale_and_zero_is_on_all() {
        let amounts = |usages: &[&str]| {
            let config = parsed(&with_usages(usages));
            config.partitions().iter().map(|(partition, _)| partition.usage).collect::<Vec<_>>()
        };
        assert_eq!(amounts(&["70", "0.7", "1_000_000", "'0%'"]), [70.0, 0.7, 1e6, 0.0]);
        assert_eq!(amounts(&["0", "'70%'", "' 0.5 % '", "'250%'"]), [0.0, 70.0, 0.5, 250.0]);
    }

    #[test]
    fn a_usage_that_is_no_amount_is_refused() {
        let message = r#"usage must be a number that is not negative, such as 70, 0.7 or "70%""#;
        let wrong = ["-1", "nan", "inf", "'70'", "'%'", "'-1%'", "'inf%'", "'0,5%'", "true", "[1]"];
        check_refused(&wrong.map(|usage| (with_usages(&["1", &format!("«{usage}»")]), message)));
    }

    #[test]
    fn usages_that_give_no_shares_are_refused() {
        let mixed = "usage is given both as percentages and as plain numbers\n\
                     write every partition's usage in the same way";
        check_refused(&[
            (with_usages(&["'70%'", "«0.3»"]), mixed),
            (with_usages(&["'0%'", "1", "2", "«'3%'»"]), mixed),
            (
                with_usages(&["«0»", "'0%'"]),
                "the usage of all partitions adds up to zero\n\
                 give at least one partition a usage above zero",
            ),
        ]);
    }

    #[test]
    fn a_partition_has_exactly_its_two_keys() {
        check_refused(&[
            ("«[partitions.a]»\nusage = 1", "missing field `tests`"),
            (
                "[partitions.a]\nusage = 1\ntests = ''\n[partitions.«b»]\ntests = ''",
                "partition `b` has no `usage`, and others have\n\
                 write one for every partition, or for none to have them fitted to learned usage",
            ),
            ("[partitions.a]\n«test» = ''", "unknown field `test`, expected `usage` or `tests`"),
            (
                "[partitions]\na = «70»",
                "invalid type: integer `70`, expected a table with `usage` and `tests`",
            ),
        ]);
    }
}
