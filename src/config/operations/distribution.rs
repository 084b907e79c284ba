//! An input's `distribution`, and the keys that hold its parameters.

use toml::{Spanned, Value as Toml};

use super::input::{Keys, float};
use crate::config::schema::OF_NUMBERS;
use crate::error::Result;
use crate::model::operation::{Distribution, Domain, Type};

impl Keys<'_> {
    pub fn distribution(&mut self, ty: Type, domain: &Domain) -> Result<Distribution> {
        let (known, expected) = known_distributions(ty, domain);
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

/// The distributions that an input can have, and how an error message describes them.
fn known_distributions(ty: Type, domain: &Domain) -> (&'static [&'static str], String) {
    if matches!(domain, Domain::OneOf(_)) {
        let expected = "`weighted` or `uniform`, as the input has `values`";
        (&["weighted", "uniform"], expected.to_owned())
    } else if matches!(ty, Type::Bool | Type::Char) {
        (&["uniform"], "`uniform` for this type, or `weighted` with `values`".to_owned())
    } else {
        (&OF_NUMBERS, format!("one of {}, or `weighted` with `values`", OF_NUMBERS.join(", ")))
    }
}

#[cfg(test)]
mod tests {
    use super::Distribution::*;
    use crate::config::testing::{check_inputs_refused, input};

    #[test]
    fn each_parameter_goes_to_its_place() {
        for (keys, expected) in [
            ("'uniform'", Uniform),
            ("'normal', mean = -1, std_dev = 2.5", Normal { mean: -1.0, std_dev: 2.5 }),
            ("'log-normal', mu = -1, sigma = 2", LogNormal { mu: -1.0, sigma: 2.0 }),
            ("'exponential', rate = 0.5", Exponential { rate: 0.5 }),
            ("'gamma', shape = 1, scale = 2", Gamma { shape: 1.0, scale: 2.0 }),
            ("'weibull', shape = 1, scale = 2", Weibull { shape: 1.0, scale: 2.0 }),
            ("'beta', alpha = 1, beta = 2", Beta { alpha: 1.0, beta: 2.0 }),
            ("'triangular', min = 0, max = 9, mode = 9", Triangular { mode: 9.0 }),
            ("'poisson', mean = 4", Poisson { mean: 4.0 }),
            ("'binomial', trials = 1, p = 0.25", Binomial { trials: 1, p: 0.25 }),
            ("'weighted', values = [5, 6], weights = [0, 1.5]", Weighted(vec![0.0, 1.5])),
        ] {
            assert_eq!(
                input(&format!("type = 'f64', distribution = {keys}")).distribution,
                expected
            );
        }
    }

    #[test]
    fn without_a_name_it_is_uniform_unless_there_are_weights() {
        assert_eq!(input("type = 'u8'").distribution, Uniform);
        assert_eq!(input("type = 'u8', values = [1, 2]").distribution, Uniform);
        let weighted = input("type = 'u8', values = [1, 2], weights = [3, 4]");
        assert_eq!(weighted.distribution, Weighted(vec![3.0, 4.0]));
    }

    #[test]
    fn a_distribution_must_suit_the_input() {
        check_inputs_refused(&[
            (
                "type = 'u8', distribution = «'weighted'»",
                "`distribution` must be one of uniform, normal, log-normal, exponential, gamma, \
                 weibull, beta, triangular, poisson, binomial, or `weighted` with `values`",
            ),
            (
                "type = 'char', distribution = «'normal'»",
                "`distribution` must be `uniform` for this type, or `weighted` with `values`",
            ),
            (
                "type = 'u8', values = [1], distribution = «'normal'»",
                "`distribution` must be `weighted` or `uniform`, as the input has `values`",
            ),
        ]);
    }

    #[test]
    fn a_parameter_outside_its_range_is_underlined() {
        let mode = "`mode` must be a number from `min` to `max`, which must be finite and differ";
        let weights = "`weights` must be a list of 2 numbers, one for each value, none negative and not all 0";
        for (keys, expected) in [
            ("'normal', mean = «inf», std_dev = 1", "`mean` must be a finite number"),
            ("'normal', mean = 0, std_dev = «0»", "`std_dev` must be a number above 0"),
            ("'log-normal', mu = «'1'», sigma = 1", "`mu` must be a finite number"),
            ("'log-normal', mu = 0, sigma = «-1»", "`sigma` must be a number above 0"),
            ("'exponential', rate = «inf»", "`rate` must be a number above 0"),
            ("'gamma', shape = «0», scale = 1", "`shape` must be a number above 0"),
            ("'weibull', shape = 1, scale = «0»", "`scale` must be a number above 0"),
            ("'beta', alpha = «0», beta = 1", "`alpha` must be a number above 0"),
            ("'beta', alpha = 1", "input `x` needs `beta`\nset it to a number above 0"),
            ("'poisson', mean = «0»", "`mean` must be a number above 0"),
            ("'binomial', trials = «0», p = 1", "`trials` must be an integer above 0"),
            ("'binomial', trials = «1.5», p = 1", "`trials` must be an integer above 0"),
            ("'binomial', trials = 1, p = «1.1»", "`p` must be a number from 0 to 1"),
            ("'triangular', min = 0, max = 1, mode = «2»", mode),
            ("'triangular', min = 1, max = 1, mode = «1»", mode),
            ("'triangular', min = 0, mode = «1»", mode),
            ("'weighted', values = [1, 2], weights = «[1]»", weights),
            ("'weighted', values = [1, 2], weights = «[2, -1]»", weights),
            ("'weighted', values = [1, 2], weights = «[0, 0]»", weights),
            (
                "'weighted', values = [1, 2]",
                &weights.replace("`weights` must be", "input `x` needs `weights`\nset it to"),
            ),
        ] {
            check_inputs_refused(&[(&format!("type = 'f64', distribution = {keys}"), expected)]);
        }
    }
}
