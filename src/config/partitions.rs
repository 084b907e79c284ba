//! The `[partitions]` table, and sorting a suite's tests by it.

use schemars::JsonSchema;
use serde::Deserialize;
use toml::{Spanned, Value};

use super::{Config, in_file_order, schema};
use crate::error::Result;
use crate::filterset::Matcher;
use crate::model::{Partition, PartitionId, Profile, Suite};
use crate::{console, text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `usage` and `tests`")]
pub struct Entry {
    /// How often this use occurs, on any scale: 70, 0.7, a count of requests or "70%".
    #[schemars(schema_with = "schema::usage")]
    usage: Spanned<Usage>,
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
    /// The partitions in file order, each with its usage.
    fn entries(&self) -> Vec<(Partition, &Entry)> {
        let entries = in_file_order(&self.file.partitions);
        let partition = |name: &Spanned<String>, entry: &Entry| Partition {
            name: name.get_ref().clone(),
            usage: entry.usage.get_ref().amount,
        };
        entries.into_iter().map(|(name, entry)| (partition(name, entry), entry)).collect()
    }

    /// Finds the mistakes that show without a suite, so that no collection is spent first.
    pub(super) fn check_partitions(&self) -> Result<()> {
        let entries = self.entries();
        let Some((_, first)) = entries.first() else { return Ok(()) };
        if entries.iter().all(|(partition, _)| partition.usage == 0.0) {
            let error =
                self.error(first.usage.span(), "the usage of all partitions adds up to zero");
            return Err(error.hint("give at least one partition a usage above zero"));
        }
        // Beside "70%", 30 and 0.3 could each mean 30%. Zero is the same on any scale.
        let mut used = entries
            .iter()
            .map(|(_, entry)| &entry.usage)
            .filter(|usage| usage.get_ref().amount > 0.0);
        let is_percentage = used.next().map(|usage| usage.get_ref().is_percentage);
        if let Some(usage) = used.find(|usage| Some(usage.get_ref().is_percentage) != is_percentage)
        {
            let error =
                self.error(usage.span(), "usage is given both as percentages and as plain numbers");
            return Err(error.hint("write every partition's usage in the same way"));
        }
        entries.iter().try_for_each(|(_, entry)| self.check_filterset(&entry.tests))
    }

    /// Puts each test in the first partition that matches it. If the suite is only `partial`, a
    /// partition may have all its tests elsewhere.
    pub fn profile(&self, suite: &Suite, matcher: &Matcher<'_>, partial: bool) -> Result<Profile> {
        if self.file.partitions.is_empty() {
            return Ok(Profile::by_module(suite));
        }
        let mut membership = vec![None; suite.tests.len()];
        let mut partitions = Vec::new();
        for (partition, entry) in self.entries() {
            let matches = matcher
                .matches(entry.tests.get_ref())
                .map_err(|mistake| self.filterset_error(&entry.tests, mistake))?;
            let id = Some(PartitionId::new(partitions.len()));
            let free = membership
                .iter_mut()
                .zip(&matches)
                .filter(|(owner, matches)| owner.is_none() && **matches);
            free.for_each(|(owner, _)| *owner = id);
            if !membership.contains(&id) {
                let name = &partition.name;
                if matches.contains(&true) && !partial {
                    let error = self.error(
                        entry.tests.span(),
                        format!("partition `{name}` matches no test of its own"),
                    );
                    return Err(error.hint(
                        "a test belongs to the first partition that matches it; move this one up",
                    ));
                } else if !partial {
                    let error = self
                        .error(entry.tests.span(), format!("partition `{name}` matches no test"));
                    return Err(error.hint(nearest_modules(suite, entry)));
                }
                console::warn(format!(
                    "partition `{name}` has no test in the part of the suite that was collected"
                ));
            }
            partitions.push(partition);
        }
        Ok(Profile::new(partitions, membership))
    }
}

fn nearest_modules(suite: &Suite, entry: &Entry) -> String {
    let wanted = entry.tests.get_ref().replace("test(", "").replace(['/', '^', '$', ')'], "");
    let names = suite.tests.iter().map(|test| test.name.test.as_str());
    let modules: std::collections::BTreeSet<_> =
        names.map(|name| name.rsplit_once("::").map_or(name, |(module, _)| module)).collect();
    if modules.is_empty() {
        return "the suite has no tests".to_owned();
    }
    format!("the nearest modules and tests are {}", text::nearest(&wanted, modules))
}
