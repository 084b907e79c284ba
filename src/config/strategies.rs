//! The `[strategies]` table.

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::strategy::CovrelSettings;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Strategies {
    pub covrel: Covrel,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Covrel {
    #[serde(deserialize_with = "fraction")]
    gamma: Option<f64>,
    #[serde(deserialize_with = "tolerance")]
    xi: Option<f64>,
    #[serde(deserialize_with = "tolerance")]
    delta: Option<f64>,
    weights: Weights,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Weights {
    #[serde(deserialize_with = "weight")]
    low: Option<f64>,
    #[serde(deserialize_with = "weight")]
    medium: Option<f64>,
    #[serde(deserialize_with = "weight")]
    high: Option<f64>,
}

impl Covrel {
    pub fn settings(&self) -> CovrelSettings {
        let paper = CovrelSettings::default();
        let Weights { low, medium, high } = self.weights;
        CovrelSettings {
            gamma: self.gamma.unwrap_or(paper.gamma),
            xi: self.xi.unwrap_or(paper.xi),
            delta: self.delta.unwrap_or(paper.delta),
            weights: std::array::from_fn(|third| {
                [low, medium, high][third].unwrap_or(paper.weights[third])
            }),
        }
    }
}

fn fraction<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    within(deserializer, 0.0, 1.0)
}

fn tolerance<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    within(deserializer, 0.0001, 0.9999)
}

fn weight<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    within(deserializer, 0.0, 1e9)
}

fn within<'de, D: Deserializer<'de>>(
    deserializer: D,
    least: f64,
    most: f64,
) -> Result<Option<f64>, D::Error> {
    match f64::deserialize(deserializer)? {
        value if (least..=most).contains(&value) => Ok(Some(value)),
        _ => Err(D::Error::custom(format!("expected a number from {least} to {most}"))),
    }
}
