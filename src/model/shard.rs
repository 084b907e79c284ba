//! Shards: the parts into which `--partition` splits work among machines.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const MOST_SHARDS: u32 = 10_000;

/// One shard, which nextest writes as `hash:1/4`.
#[derive(Clone, Debug, PartialEq)]
pub struct Shard {
    pub scheme: String,
    /// The first shard has the number 1.
    pub number: u32,
    pub total: u32,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (scheme, share) = text.split_once(':').unwrap_or(("hash", text));
            let (number, total) = share.split_once('/')?;
            let shard = Self {
                scheme: scheme.to_owned(),
                number: number.parse().ok()?,
                total: total.parse().ok()?,
            };
            let is_valid = (1..=shard.total).contains(&shard.number) && shard.total <= MOST_SHARDS;
            (is_valid && ["hash", "count", "slice"].contains(&scheme)).then_some(shard)
        };
        parse()
            .ok_or("give a shard such as `hash:1/4`, the first of four; there can be up to 10000")
    }
}

impl Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}/{}", self.scheme, self.number, self.total)
    }
}

/// The shards that an incomplete collection holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shards {
    pub scheme: String,
    pub total: u32,
    pub present: BTreeSet<u32>,
}

impl Shards {
    pub fn only(shard: &Shard) -> Self {
        Self { scheme: shard.scheme.clone(), total: shard.total, present: [shard.number].into() }
    }

    pub fn missing(&self) -> Vec<String> {
        let numbers = (1..=self.total).filter(|number| !self.present.contains(number));
        numbers
            .map(|number| {
                Shard { scheme: self.scheme.clone(), number, total: self.total }.to_string()
            })
            .collect()
    }

    /// Returns `None` once nothing is missing.
    pub fn if_incomplete(self) -> Option<Self> {
        (self.present.len() < self.total as usize).then_some(self)
    }
}
