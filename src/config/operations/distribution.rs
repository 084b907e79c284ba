//! An input's `distribution`, and the keys that hold its parameters.

use toml::{Spanned, Value as Toml};

use super::input::{Keys, float};
use crate::error::Result;
use crate::model::operation::{Distribution, Domain, Type};

pub const OF_NUMBERS: [&str; 10] = [
    "uniform",
    "normal",
    "log-normal",
    "exponential",
    "gamma",
    "weibull",
    "beta",
    "triangular",
    "poisson",
    "binomial",
];

impl Keys<'_> {
    pub fn distribution(&mut self, ty: Type, domain: &Domain) -> Result<Distribution> {
        let (known, expected) = match (domain, ty) {
            (Domain::OneOf(_), _) => (
                &["weighted", "uniform"][..],
                "`weighted` or `uniform`, as the input has `values`".to_owned(),
            ),
            (_, Type::Bool | Type::Char) => (
                &OF_NUMBERS[..1],
                "`uniform` for this type, or `weighted` with `values`".to_owned(),
            ),
            _ => (
                &OF_NUMBERS[..],
                format!("one of {}, or `weighted` with `values`", OF_NUMBERS.join(", ")),
            ),
        };
        let name = self.take("distribution", &expected, |toml| {
            toml.as_str().filter(|name| known.contains(name))
        })?;
        let name = name.map(Spanned::into_inner);
        Ok(match (name.unwrap_or_default(), domain) {
            ("weighted" | "", Domain::OneOf(values)) => {
                self.weights(values.len(), name.is_some())?
            }
            ("normal", _) => Distribution::Normal {
                mean: self.finite("mean")?,
                std_dev: self.positive("std_dev")?,
            },
            ("log-normal", _) => {
                Distribution::LogNormal { mu: self.finite("mu")?, sigma: self.positive("sigma")? }
            }
            ("exponential", _) => Distribution::Exponential { rate: self.positive("rate")? },
            ("gamma", _) => Distribution::Gamma {
                shape: self.positive("shape")?,
                scale: self.positive("scale")?,
            },
            ("weibull", _) => Distribution::Weibull {
                shape: self.positive("shape")?,
                scale: self.positive("scale")?,
            },
            ("beta", _) => {
                Distribution::Beta { alpha: self.positive("alpha")?, beta: self.positive("beta")? }
            }
            ("triangular", _) => self.triangular(domain)?,
            ("poisson", _) => Distribution::Poisson { mean: self.positive("mean")? },
            ("binomial", _) => self.binomial()?,
            _ => Distribution::Uniform,
        })
    }

    fn number(
        &mut self,
        key: &'static str,
        expected: &str,
        is_valid: impl Fn(f64) -> bool,
    ) -> Result<f64> {
        let read =
            |toml: &Toml| float(toml).filter(|&number| number.is_finite() && is_valid(number));
        Ok(self.require(key, expected, read)?.into_inner())
    }

    fn finite(&mut self, key: &'static str) -> Result<f64> {
        self.number(key, "a finite number", |_| true)
    }

    fn positive(&mut self, key: &'static str) -> Result<f64> {
        self.number(key, "a number above 0", |number| number > 0.0)
    }

    fn triangular(&mut self, domain: &Domain) -> Result<Distribution> {
        let (min, max) = domain.ends();
        let has_width = min < max && (max - min).is_finite();
        let expected = "a number from `min` to `max`, which must be finite and differ";
        let mode =
            self.number("mode", expected, |mode| has_width && (min..=max).contains(&mode))?;
        Ok(Distribution::Triangular { mode })
    }

    fn binomial(&mut self) -> Result<Distribution> {
        let is_count = |number: f64| number >= 1.0 && number.fract() == 0.0;
        Ok(Distribution::Binomial {
            trials: self.number("trials", "an integer above 0", is_count)? as u64,
            p: self.number("p", "a number from 0 to 1", |p| (0.0..=1.0).contains(&p))?,
        })
    }

    fn weights(&mut self, count: usize, is_required: bool) -> Result<Distribution> {
        let expected =
            format!("a list of {count} numbers, one for each value, none negative and not all 0");
        let read = |toml: &Toml| {
            let weights = toml
                .as_array()?
                .iter()
                .map(|toml| float(toml).filter(|weight| (0.0..1e300).contains(weight)));
            let weights: Vec<f64> = weights.collect::<Option<_>>()?;
            (weights.len() == count && weights.iter().sum::<f64>() > 0.0).then_some(weights)
        };
        let weights = if is_required {
            Some(self.require("weights", &expected, read)?)
        } else {
            self.take("weights", &expected, read)?
        };
        Ok(weights
            .map_or(Distribution::Uniform, |weights| Distribution::Weighted(weights.into_inner())))
    }
}
