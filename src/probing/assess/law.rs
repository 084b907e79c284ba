//! The distribution of one number, cut to a range: drawing from it, and its distribution function.

use statrs::distribution::{self as laws, ContinuousCDF};

use super::special;
use crate::model::operation::Distribution;

/// With less probability than this inside the range, draws would be mostly rounding error.
const LEAST_MASS: f64 = 1e-9;
/// How many quantiles are worked out ahead, to narrow each draw's search.
const KNOTS: usize = 512;

type Cdf = Box<dyn Fn(f64) -> f64 + Send + Sync>;

pub struct Law {
    /// The distribution function before it is cut to the range.
    uncut: Cdf,
    /// The uncut probability below the range, and inside it.
    below: f64,
    mass: f64,
    /// Whether the values are integers.
    pub is_whole: bool,
    knots: Vec<f64>,
}

impl Law {
    /// Returns `None` if almost nothing of the distribution lies in the range.
    pub fn new(
        distribution: &Distribution,
        (min, max): (f64, f64),
        is_whole: bool,
    ) -> Option<Self> {
        let is_counted =
            matches!(distribution, Distribution::Poisson { .. } | Distribution::Binomial { .. });
        let (min, max) = if is_counted { (min.ceil(), max.floor()) } else { (min, max) };
        let is_whole = is_whole || is_counted;
        let margin = if is_whole { 0.5 } else { 0.0 };
        let smooth = uncut(distribution, min, max, margin)?;
        let uncut: Cdf = if is_whole { Box::new(move |x| smooth(x.floor() + 0.5)) } else { smooth };
        let below = uncut(min - 2.0 * margin);
        let mass = uncut(max) - below;
        if mass.is_nan() || mass < LEAST_MASS {
            return None;
        }
        let mut law = Self { uncut, below, mass, is_whole, knots: Vec::new() };
        let knot = |index| bisect(min, max, |x| law.cdf(x) > index as f64 / KNOTS as f64);
        law.knots = (0..KNOTS).map(knot).chain([max]).collect();
        Some(law)
    }

    /// The probability of `x` or less.
    pub fn cdf(&self, x: f64) -> f64 {
        (((self.uncut)(x) - self.below) / self.mass).clamp(0.0, 1.0)
    }

    /// The least value at which the distribution function is above `u`, which is below 1.
    pub fn quantile(&self, u: f64) -> f64 {
        let knot = (u * KNOTS as f64) as usize;
        let mut low = self.knots[knot];
        let mut high = self.knots[knot + 1];
        let is_above = |x| self.cdf(x) > u;
        if self.is_whole {
            while (low..high).contains(&midpoint(low, high).floor()) && low + 1.0 > low {
                let middle = midpoint(low, high).floor();
                if is_above(middle) {
                    high = middle;
                } else {
                    low = middle.next_up().ceil();
                }
            }
            // Beyond 2^53, adding 1 no longer gives another float.
            return if low + 1.0 > low { low } else { bisect(low, high, is_above) };
        }
        // Between two knots the function is nearly straight, so secants close in fast.
        let mut under = knot as f64 / KNOTS as f64 - u;
        let mut over = (knot + 1) as f64 / KNOTS as f64 - u;
        for _ in 0..8 {
            let x = low - under * (high - low) / (over - under);
            if !(low < x && x < high) {
                break;
            }
            let miss = self.cdf(x) - u;
            if miss.abs() < 1e-14 {
                return x;
            }
            if miss > 0.0 {
                high = x;
                over = miss;
            } else {
                low = x;
                under = miss;
            }
        }
        bisect(low, high, is_above)
    }
}

fn midpoint(low: f64, high: f64) -> f64 {
    low / 2.0 + high / 2.0
}

/// The least float from `low` to `high` for which `holds` is true, or `high` if there is none.
/// `holds` must be true for every greater float too.
pub fn bisect(low: f64, high: f64, holds: impl Fn(f64) -> bool) -> f64 {
    // In this order of their bits, floats are halved in 64 steps whatever their scale.
    let flip = |bits: i64| if bits < 0 { bits ^ i64::MAX } else { bits };
    let float = |rank: i64| f64::from_bits(flip(rank) as u64);
    let mut low = flip(low.to_bits() as i64);
    let mut high = flip(high.to_bits() as i64);
    while low < high {
        let middle = ((i128::from(low) + i128::from(high)) >> 1) as i64;
        if holds(float(middle)) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    // Adding zero turns -0.0 into 0.0.
    float(low) + 0.0
}

/// For integers, a value `k` has the probability between `k - margin` and `k + margin`.
fn uncut(distribution: &Distribution, min: f64, max: f64, margin: f64) -> Option<Cdf> {
    fn smooth(cdf: impl Fn(f64) -> f64 + Send + Sync + 'static, scale: f64) -> Cdf {
        // statrs is not sure-footed at the very ends of the floats.
        Box::new(move |x| match x / scale {
            1e290.. => 1.0,
            x if x.abs() < 1e-290 => cdf(0.0),
            x => cdf(x.max(-1e290)),
        })
    }
    fn of(law: impl ContinuousCDF<f64, f64> + Send + Sync + 'static, scale: f64) -> Cdf {
        smooth(move |x| law.cdf(x), scale)
    }
    fn counted(cdf: impl Fn(f64) -> f64 + Send + Sync + 'static) -> Cdf {
        smooth(move |x| if x < 0.0 { 0.0 } else { cdf(x.floor()) }, 1.0)
    }
    let poisson = |mean| counted(move |k| 1.0 - special::gamma(k + 1.0, mean));
    Some(match *distribution {
        Distribution::Uniform => {
            let from = min - margin;
            let to = max + margin;
            Box::new(move |x| ((x / 2.0 - from / 2.0) / (to / 2.0 - from / 2.0)).clamp(0.0, 1.0))
        }
        Distribution::Normal { mean, std_dev } => of(laws::Normal::new(mean, std_dev).ok()?, 1.0),
        Distribution::LogNormal { mu, sigma } => of(laws::LogNormal::new(mu, sigma).ok()?, 1.0),
        Distribution::Exponential { rate } => of(laws::Exp::new(rate).ok()?, 1.0),
        Distribution::Gamma { shape, scale } => smooth(move |x| special::gamma(shape, x), scale),
        Distribution::Weibull { shape, scale } => of(laws::Weibull::new(shape, 1.0).ok()?, scale),
        Distribution::Beta { alpha, beta } => smooth(move |x| special::beta(alpha, beta, x), 1.0),
        Distribution::Triangular { mode } => of(laws::Triangular::new(min, max, mode).ok()?, 1.0),
        Distribution::Poisson { mean } => poisson(mean),
        // The two differ by less than `p`, and by less than beta's rounding with so many trials.
        Distribution::Binomial { trials, p } if p < 1e-7 => poisson(trials as f64 * p),
        Distribution::Binomial { trials, p } => {
            let n = trials as f64;
            counted(move |k| if k < n { special::beta(n - k, k + 1.0, 1.0 - p) } else { 1.0 })
        }
        Distribution::Weighted(ref weights) => {
            let total: f64 = weights.iter().sum();
            let sums = weights.iter().scan(0.0, |sum, weight| {
                *sum += weight;
                Some(*sum / total)
            });
            let sums: Vec<f64> = sums.collect();
            Box::new(
                move |x| if x < 0.0 { 0.0 } else { sums.get(x as usize).copied().unwrap_or(1.0) },
            )
        }
    })
}

#[cfg(test)]
mod tests {
    use Distribution::*;

    use super::*;

    /// SciPy's quantiles at 0.001, 0.3 and 0.9999 of what is left after the cut.
    #[test]
    fn quantiles_agree_with_scipy() {
        let cases = [
            (Uniform, (-2.0, 5.0), false, [-1.993, 0.1, 4.9993]),
            (
                Normal { mean: 3.0, std_dev: 2.0 },
                (0.0, f64::MAX),
                false,
                [0.01433309380946, 2.211861957547, 10.47289455422],
            ),
            (Normal { mean: 30.0, std_dev: 9.0 }, (10.0, 90.0), true, [10.0, 25.0, 63.0]),
            (
                LogNormal { mu: 1.0, sigma: 2.0 },
                (f64::MIN, f64::MAX),
                false,
                [0.005625392180549, 0.9523706083927, 4619.459430808],
            ),
            (
                Exponential { rate: 0.25 },
                (1.0, 9.0),
                false,
                [1.00346015502, 2.201175282568, 8.997445193614],
            ),
            (
                Gamma { shape: 0.4, scale: 3.0 },
                (f64::MIN, f64::MAX),
                false,
                [7.034823254299e-08, 0.1126256593123, 21.48078097902],
            ),
            (
                Gamma { shape: 90.0, scale: 2.0 },
                (f64::MIN, f64::MAX),
                false,
                [127.0110665626, 169.5879085376, 259.2492903942],
            ),
            (
                Weibull { shape: 1.5, scale: 8.0 },
                (f64::MIN, f64::MAX),
                false,
                [0.08002668223309, 4.023509719326, 35.15122304215],
            ),
            (
                Beta { alpha: 2.0, beta: 5.0 },
                (f64::MIN, f64::MAX),
                false,
                [0.008255492787747, 0.1818034713189, 0.8870314439321],
            ),
            (
                Triangular { mode: 2.0 },
                (1.0, 5.0),
                false,
                [1.063245553203, 2.101724650762, 4.965358983849],
            ),
            (Poisson { mean: 40.0 }, (25.0, 1e+18), true, [25.0, 37.0, 66.0]),
            (Binomial { trials: 50, p: 0.3 }, (-1e+18, 1e+18), true, [6.0, 13.0, 28.0]),
        ];
        for (distribution, range, is_whole, expected) in cases {
            let law = Law::new(&distribution, range, is_whole).unwrap();
            for (u, expected) in [0.001, 0.3, 0.9999].into_iter().zip::<[f64; 3]>(expected) {
                let x = law.quantile(u);
                assert!(
                    (x - expected).abs() <= 1e-9 * expected.abs(),
                    "{distribution:?} at {u}: {x}"
                );
            }
        }
    }

    /// SciPy's quantiles as above, and the standard deviation, by which the error is measured: it is
    /// so small a part of the value that an error relative to the value would say little.
    #[test]
    fn large_parameters_agree_with_scipy() {
        let cases = [
            (
                Binomial { trials: 1_000_000_000, p: 0.5 },
                [499951139.0, 499991708.0, 500058803.0],
                16000.0,
            ),
            (Binomial { trials: 1 << 50, p: 1e-14 }, [3.0, 9.0, 26.0], 3.4),
            (Poisson { mean: 1e9 }, [999902280.0, 999983417.0, 1000117608.0], 32000.0),
            (Poisson { mean: 2e4 }, [19564.0, 19926.0, 20528.0], 140.0),
            (
                Gamma { shape: 1e9, scale: 2.0 },
                [1999804562.248, 1999966833.516, 2000235219.809],
                63000.0,
            ),
            (
                Beta { alpha: 1e7, beta: 3e7 },
                [0.2497884618911, 0.2499640937305, 0.2502546770966],
                6.8e-05,
            ),
            (
                Beta { alpha: 9e3, beta: 9e3 },
                [0.4884847515865, 0.498045654998, 0.5138574864467],
                0.0037,
            ),
        ];
        for (distribution, expected, deviation) in cases {
            let law = Law::new(&distribution, (f64::MIN, f64::MAX), false).unwrap();
            for (u, expected) in [0.001, 0.3, 0.9999].into_iter().zip::<[f64; 3]>(expected) {
                let x = law.quantile(u);
                assert!((x - expected).abs() < 1e-6 * deviation, "{distribution:?} at {u}: {x}");
            }
        }
    }

    #[test]
    fn a_value_without_weight_is_never_drawn() {
        let law = Law::new(&Weighted(vec![0.0, 1.0, 0.0, 1.0, 0.0]), (0.0, 4.0), true).unwrap();
        assert_eq!(
            [0.0, 0.499, 0.5, 1f64.next_down()].map(|u| law.quantile(u)),
            [1.0, 1.0, 3.0, 3.0]
        );
    }

    #[test]
    fn a_range_far_in_the_tail_is_refused() {
        assert!(Law::new(&Normal { mean: 0.0, std_dev: 1.0 }, (50.0, 60.0), false).is_none());
    }
}
