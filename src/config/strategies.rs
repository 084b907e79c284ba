//! The `[strategies]` table.

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::model::settings::CovrelSettings;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Strategies {
    pub covrel: Covrel,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Covrel {
    /// How much of the allocation carries over to the next batch. The default is 0.5.
    #[serde(deserialize_with = "fraction")]
    #[schemars(range(min = 0, max = 1))]
    gamma: Option<f64>,
    /// The tolerated error; a smaller one makes batches larger. The default is 0.2.
    #[serde(deserialize_with = "tolerance")]
    #[schemars(range(min = 0.0001, max = 0.9999))]
    xi: Option<f64>,
    /// One less the confidence. The default is 0.05.
    #[serde(deserialize_with = "tolerance")]
    #[schemars(range(min = 0.0001, max = 0.9999))]
    delta: Option<f64>,
    /// What an entity adds to the rank of a test.
    weights: Weights,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Weights {
    /// Of the third that has run least. The default is 10.
    #[serde(deserialize_with = "weight")]
    #[schemars(range(min = 0))]
    low: Option<f64>,
    /// Of the middle third. The default is 1.
    #[serde(deserialize_with = "weight")]
    #[schemars(range(min = 0))]
    medium: Option<f64>,
    /// Of the third that has run most. The default is 0.1.
    #[serde(deserialize_with = "weight")]
    #[schemars(range(min = 0))]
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::testing::{check_refused, parsed};

    fn table(keys: &str) -> String {
        format!("[strategies.covrel]\n{keys}")
    }

    #[test]
    fn each_key_replaces_only_its_own_default() {
        let read = |keys| parsed(&table(keys)).covrel_settings();
        let paper = CovrelSettings::default();
        assert_eq!(read(""), paper);
        assert_eq!(read("gamma = 1"), CovrelSettings { gamma: 1.0, ..paper });
        assert_eq!(read("xi = 0.0001"), CovrelSettings { xi: 0.0001, ..paper });
        assert_eq!(read("delta = 0.9999"), CovrelSettings { delta: 0.9999, ..paper });
        assert_eq!(
            read("weights.medium = 0"),
            CovrelSettings { weights: [10.0, 0.0, 0.1], ..paper }
        );
        assert_eq!(read("weights = { high = 3, medium = 2, low = 1 }").weights, [1.0, 2.0, 3.0]);
    }

    #[test]
    fn the_defaults_are_those_in_the_manual() {
        let page = include_str!("../../docs/configuration.md");
        let shown = page.split("```toml").find(|rest| rest.trim().starts_with("[strategies."));
        let (shown, _) = shown.unwrap().split_once("```").unwrap();
        assert_eq!(parsed(shown).covrel_settings(), CovrelSettings::default());
    }

    #[test]
    fn mistakes_are_underlined() {
        let fraction = "expected a number from 0 to 1";
        let tolerance = "expected a number from 0.0001 to 0.9999";
        let weight = "expected a number from 0 to 1000000000";
        check_refused(&[
            (table("gamma = «1.01»"), fraction),
            (table("gamma = «-0.01»"), fraction),
            (table("gamma = «nan»"), fraction),
            (table("xi = «0»"), tolerance),
            (table("delta = «1»"), tolerance),
            (table("weights.low = «-1»"), weight),
            (table("weights.medium = «inf»"), weight),
            (table("weights = { low = 1, high = «2e9» }"), weight),
            (
                table("weights.«mid» = 1"),
                "unknown field `mid`, expected one of `low`, `medium`, `high`",
            ),
            (
                table("«gama» = 1"),
                "unknown field `gama`, expected one of `gamma`, `xi`, `delta`, `weights`",
            ),
            ("[strategies.«risk»]".to_owned(), "unknown field `risk`, expected `covrel`"),
        ]);
    }
}
