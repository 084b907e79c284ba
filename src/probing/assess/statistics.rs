//! Tests of fit and of independence (interaction-coverage paper, sections 5.1 and 5.2).

use std::f64::consts::PI;

use statrs::distribution::{ChiSquared, ContinuousCDF, Normal, StudentsT};

/// Below this expected count in a cell, χ² is not trusted.
pub const LEAST_EXPECTED: f64 = 5.0;

/// A statistic, and the chance of one as extreme if the hypothesis holds.
#[derive(Clone, Copy, Debug)]
pub struct Significance {
    pub statistic: f64,
    pub p_value: f64,
}

pub fn chi_squared(observed: &[f64], expected: &[f64], freedom: usize) -> Option<Significance> {
    let statistic = observed.iter().zip(expected).map(|(o, e)| (o - e) * (o - e) / e).sum();
    Some(Significance { statistic, p_value: ChiSquared::new(freedom as f64).ok()?.sf(statistic) })
}

/// `sorted` holds the distribution function at each value, ascending.
pub fn kolmogorov_smirnov(sorted: &[f64]) -> Significance {
    let n = sorted.len() as f64;
    let gaps =
        sorted.iter().zip(0..).map(|(u, i)| (u - f64::from(i) / n).max(f64::from(i + 1) / n - u));
    let statistic = gaps.fold(0.0, f64::max);
    // Kolmogorov's limit, with Vrbik's correction for finite samples.
    let scaled = n.sqrt() * statistic;
    let x = scaled + 1.0 / (6.0 * n.sqrt()) + (scaled - 1.0) / (4.0 * n);
    let terms =
        (1..100).map(|k| 2.0 * (-1f64).powi(k - 1) * (-2.0 * (f64::from(k) * x).powi(2)).exp());
    Significance {
        statistic,
        p_value: if x < 0.15 { 1.0 } else { terms.sum::<f64>().clamp(0.0, 1.0) },
    }
}

/// For a distribution that is given in full. statrs' own test is for a fitted normal.
pub fn anderson_darling(sorted: &[f64]) -> Significance {
    let n = sorted.len() as f64;
    let terms = sorted.iter().zip(0..).map(|(u, i)| {
        let u = u.clamp(1e-300, 1f64.next_down());
        let weight = 2.0 * f64::from(i) + 1.0;
        weight * u.ln() + (2.0 * n - weight) * (-u).ln_1p()
    });
    let z = -n - terms.sum::<f64>() / n;
    Significance { statistic: z, p_value: anderson_darling_tail(z) }
}

/// The chance of `z` or more in the limit of large samples, where the statistic is a sum of χ²
/// variables, the jth over j(j + 1). This is Smirnov's formula for such a sum. The usual polynomial
/// fit has a small absolute error, but is out by half at 1e-5, and the search steers by ln p.
fn anderson_darling_tail(z: f64) -> f64 {
    const NODES: u32 = 64;
    if z < 0.03 {
        return 1.0;
    }
    // The kth integral is from u = (2k - 1)2k to 2k(2k + 1). With √(1 + 4u) = 4k + cos θ it is
    // smooth and periodic in θ, so that the midpoint rule converges geometrically.
    let integral = |k: f64| {
        let heights = (0..NODES).map(|node| {
            let (sin, cos) = (PI * (f64::from(node) + 0.5) / f64::from(NODES)).sin_cos();
            let root = 4.0 * k + cos;
            let u = (root * root - 1.0) / 4.0;
            (-u * z / 2.0).exp() * (PI / u / (PI / 2.0 * cos).cos()).sqrt() * root / 2.0 * sin
        });
        heights.sum::<f64>() / f64::from(NODES)
    };
    // The terms fall as exp(-2k²z).
    let last = (20.0 / z).sqrt() as i32 + 1;
    (1..=last).map(|k| (-1f64).powi(k - 1) * integral(f64::from(k))).sum::<f64>().clamp(0.0, 1.0)
}

/// Values less their mean, scaled to length 1, so that a dot product is a correlation.
pub struct Standardized(Vec<f64>);

impl Standardized {
    /// Returns `None` if all values are the same.
    pub fn new(values: &[f64]) -> Option<Self> {
        if values.iter().all(|&value| value == values[0]) {
            return None;
        }
        // Squares of large values would overflow.
        let scale = values.iter().fold(0.0, |most: f64, value| most.max(value.abs()));
        let mean = values.iter().map(|value| value / scale).sum::<f64>() / values.len() as f64;
        let mut centred: Vec<_> = values.iter().map(|value| value / scale - mean).collect();
        let length = dot(&centred, &centred).sqrt();
        for value in &mut centred {
            *value /= length;
        }
        Some(Self(centred))
    }

    /// Pearson's coefficient, which is Spearman's if the values are ranks.
    pub fn correlation(&self, other: &Self) -> Option<Significance> {
        let r = dot(&self.0, &other.0).clamp(-1.0, 1.0);
        let freedom = self.0.len() as f64 - 2.0;
        let t = r.abs() * (freedom / (1.0 - r * r).max(1e-300)).sqrt();
        Some(Significance {
            statistic: r,
            p_value: 2.0 * StudentsT::new(0.0, 1.0, freedom).ok()?.sf(t),
        })
    }

    pub fn autocorrelation(&self, lag: usize) -> Option<Significance> {
        let r = dot(&self.0, self.0.get(lag..).filter(|rest| !rest.is_empty())?);
        let n = self.0.len() as f64;
        // Ljung and Box's variance.
        let z = r.abs() * (n * (n + 2.0) / (n - lag as f64)).sqrt();
        Some(Significance { statistic: r, p_value: 2.0 * Normal::standard().sf(z) })
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Each value's rank, with ties at their mean, and the positions in ascending order.
pub fn ranks(values: &[f64]) -> (Vec<f64>, Vec<u32>) {
    let mut sorted: Vec<(f64, u32)> = values.iter().copied().zip(0..).collect();
    sorted.sort_unstable_by(|(a, _), (b, _)| a.total_cmp(b));
    let mut ranks = vec![0.0; values.len()];
    let mut before = 0;
    for tied in sorted.chunk_by(|(a, _), (b, _)| a == b) {
        for &(_, index) in tied {
            ranks[index as usize] = before as f64 + (tied.len() + 1) as f64 / 2.0;
        }
        before += tied.len();
    }
    (ranks, sorted.into_iter().map(|(_, index)| index).collect())
}

/// Cramér's V of two classifications, with the p-value of their χ². `None` if a cell is too thin.
pub fn cramers_v(rows: &[u8], columns: &[u8]) -> Option<Significance> {
    let classes = |labels: &[u8]| labels.iter().max().map_or(0, |&most| usize::from(most) + 1);
    let height = classes(rows);
    let width = classes(columns);
    let mut observed = vec![0.0; height * width];
    let mut across = vec![0.0; height];
    let mut down = vec![0.0; width];
    for (&row, &column) in rows.iter().zip(columns) {
        observed[usize::from(row) * width + usize::from(column)] += 1.0;
        across[usize::from(row)] += 1.0;
        down[usize::from(column)] += 1.0;
    }
    let n = rows.len() as f64;
    let expected: Vec<f64> =
        across.iter().flat_map(|a| down.iter().map(move |d| a * d / n)).collect();
    let is_valid = height > 1 && width > 1 && expected.iter().all(|&count| count >= LEAST_EXPECTED);
    if !is_valid {
        return None;
    }
    let significance = chi_squared(&observed, &expected, (height - 1) * (width - 1))?;
    Some(Significance {
        statistic: (significance.statistic / n / (height.min(width) - 1) as f64).sqrt(),
        ..significance
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 500 numbers between 0 and 1 that Python can make too.
    fn data(factor: u32) -> Vec<f64> {
        (1..=500)
            .map(|i: u32| (f64::from((i * i * factor + 7 * i) % 1009) + 0.5) / 1009.0)
            .collect()
    }

    /// The relative error allowed where nothing is approximated.
    const EXACT: f64 = 1e-9;

    #[track_caller]
    fn agrees(found: Option<Significance>, statistic: f64, p_value: f64, tolerance: f64) {
        let found = found.unwrap();
        assert!((found.statistic / statistic - 1.0).abs() < EXACT, "{found:?}");
        assert!((found.p_value / p_value - 1.0).abs() < tolerance, "{found:?}");
    }

    /// The further `power` is from 1, the worse they fit.
    fn skewed(count: usize, power: f64) -> Vec<f64> {
        let mut sorted: Vec<_> = data(31)[..count].iter().map(|u| u.powf(power)).collect();
        sorted.sort_by(f64::total_cmp);
        sorted
    }

    /// From `kstest(method="exact")` of SciPy 1.17. Ours is an approximation that is best near the
    /// usual levels of significance, and each tolerance is just above its error there.
    #[test]
    fn kolmogorov_smirnov_agrees_with_scipy() {
        for (count, power, statistic, p_value, tolerance) in [
            (500, 0.95, 0.03871476719323, 0.430998151295, 1e-4),
            (500, 1.0, 0.05406342913776, 0.1036732831198, 3e-6),
            (500, 1.05, 0.07198685842848, 0.01066600472649, 2e-3),
            (500, 1.1, 0.08909892210869, 6.651312931537e-4, 7e-3),
            (50, 1.0, 0.1639048562934, 0.12152802572, 1e-4),
            (50, 1.1, 0.1903631913848, 0.04632546671852, 4e-3),
        ] {
            agrees(Some(kolmogorov_smirnov(&skewed(count, power))), statistic, p_value, tolerance);
        }
    }

    /// SciPy only simulates these p-values. They are from Anderson and Darling's own series for
    /// the limit, summed with mpmath at 40 digits. The statistics are from NumPy.
    #[test]
    fn anderson_darling_agrees_with_the_series() {
        for (power, statistic, p_value) in [
            (0.95, 0.6818945574901, 0.5741362878894),
            (1.0, 2.073167316781, 0.08374714766604),
            (1.1, 7.69513326328, 1.573322152124e-4),
            (1.3, 27.75590341501, 1.626593917361e-13),
        ] {
            agrees(Some(anderson_darling(&skewed(500, power))), statistic, p_value, EXACT);
        }
        for (z, expected) in [
            (0.0, 1.0),
            (0.03, 1.0),
            (0.2, 0.9904125472498),
            (1.0, 0.357266673214),
            (10.0, 1.381503541069e-5),
            (15.0, 7.633223180234e-8),
        ] {
            let p_value = anderson_darling_tail(z);
            assert!((p_value / expected - 1.0).abs() < EXACT, "{z}: {p_value}");
        }
    }

    /// From `chisquare`.
    #[test]
    fn chi_squared_agrees_with_scipy() {
        let of = |observed: [f64; 3]| chi_squared(&observed, &[25.0, 50.0, 25.0], 2);
        agrees(of([18.0, 55.0, 27.0]), 2.62, 0.2698200563847, EXACT);
        agrees(of([5.0, 40.0, 55.0]), 54.0, 1.879528816539e-12, EXACT);
    }

    /// From `pearsonr`, `spearmanr`, `chi2.sf` of Ljung and Box's term, and `contingency`.
    #[test]
    fn independence_agrees_with_scipy() {
        let x = data(31);
        let y = data(57);
        let standard = |values: &[f64]| Standardized::new(values).unwrap();
        let pearson = |a: &[f64], b: &[f64]| standard(a).correlation(&standard(b));
        agrees(pearson(&x, &y), -0.03251157865757, 0.4682353647051, EXACT);
        let mixed: Vec<_> = x.iter().zip(&y).map(|(x, y)| x + 3.0 * y).collect();
        agrees(pearson(&x, &mixed), 0.2989087219284, 8.873023548159e-12, EXACT);
        agrees(pearson(&ranks(&x).0, &ranks(&y).0), -0.03597333211301, 0.4221859162295, EXACT);
        agrees(standard(&x).autocorrelation(2), 0.02315950515527, 0.6031068675136, EXACT);
        let classes = |values: &[f64], count: f64| {
            values.iter().map(|u| (u * count) as u8).collect::<Vec<_>>()
        };
        let association = cramers_v(&classes(&x, 4.0), &classes(&y, 3.0));
        agrees(association, 0.07370653742317, 0.4896335052826, EXACT);
    }
}
