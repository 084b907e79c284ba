//! Tests of fit and of independence (interaction-coverage paper, sections 5.1 and 5.2).

use statrs::distribution::{ChiSquared, ContinuousCDF, Normal, StudentsT};

/// Below this expected count in a cell, χ² is not trusted.
pub const LEAST_EXPECTED: f64 = 5.0;

#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    pub statistic: f64,
    pub p_value: f64,
}

pub fn chi_squared(observed: &[f64], expected: &[f64], freedom: usize) -> Option<Verdict> {
    let statistic = observed.iter().zip(expected).map(|(o, e)| (o - e) * (o - e) / e).sum();
    Some(Verdict { statistic, p_value: ChiSquared::new(freedom as f64).ok()?.sf(statistic) })
}

/// `sorted` holds the distribution function at each value, ascending.
pub fn kolmogorov_smirnov(sorted: &[f64]) -> Verdict {
    let n = sorted.len() as f64;
    let gaps =
        sorted.iter().zip(0..).map(|(u, i)| (u - f64::from(i) / n).max(f64::from(i + 1) / n - u));
    let statistic = gaps.fold(0.0, f64::max);
    // Kolmogorov's limit, with Vrbik's correction for finite samples.
    let scaled = n.sqrt() * statistic;
    let x = scaled + 1.0 / (6.0 * n.sqrt()) + (scaled - 1.0) / (4.0 * n);
    let terms =
        (1..100).map(|k| 2.0 * (-1f64).powi(k - 1) * (-2.0 * (f64::from(k) * x).powi(2)).exp());
    Verdict { statistic, p_value: if x < 0.15 { 1.0 } else { terms.sum::<f64>().clamp(0.0, 1.0) } }
}

/// For a distribution that is given in full. statrs' own test is for a fitted normal.
pub fn anderson_darling(sorted: &[f64]) -> Verdict {
    let n = sorted.len() as f64;
    let terms = sorted.iter().zip(0..).map(|(u, i)| {
        let (u, weight) = (u.clamp(1e-300, 1f64.next_down()), 2.0 * f64::from(i) + 1.0);
        weight * u.ln() + (2.0 * n - weight) * (-u).ln_1p()
    });
    let z = -n - terms.sum::<f64>() / n;
    // The limiting distribution, as Marsaglia and Marsaglia fit it.
    let polynomial =
        |factors: [f64; 6]| factors.iter().rev().fold(0.0, |sum, factor| sum * z + factor);
    let p_value = if z < 2.0 {
        let fitted = polynomial([2.00012, 0.247105, -0.0649821, 0.0347962, -0.011672, 0.00168691]);
        1.0 - (-1.2337141 / z).exp() / z.sqrt() * fitted
    } else {
        let fitted = polynomial([1.0776, -2.30695, 0.43424, -0.082433, 0.008056, -0.0003146]);
        -(-fitted.exp()).exp_m1()
    };
    Verdict { statistic: z, p_value }
}

/// Values less their mean, scaled to length 1, so that a dot product is a correlation.
pub struct Standardized(Vec<f64>);

impl Standardized {
    /// `None` if all values are the same.
    pub fn new(values: &[f64]) -> Option<Self> {
        values.iter().find(|&&value| value != values[0])?;
        // Squares of large values would overflow.
        let scale = values.iter().fold(0.0, |most: f64, value| most.max(value.abs()));
        let mean = values.iter().map(|value| value / scale).sum::<f64>() / values.len() as f64;
        let mut centred: Vec<_> = values.iter().map(|value| value / scale - mean).collect();
        let length = dot(&centred, &centred).sqrt();
        centred.iter_mut().for_each(|value| *value /= length);
        Some(Self(centred))
    }

    /// Pearson's coefficient; of ranks, Spearman's.
    pub fn correlation(&self, other: &Self) -> Option<Verdict> {
        let (r, freedom) = (dot(&self.0, &other.0).clamp(-1.0, 1.0), self.0.len() as f64 - 2.0);
        let t = r.abs() * (freedom / (1.0 - r * r).max(1e-300)).sqrt();
        Some(Verdict { statistic: r, p_value: 2.0 * StudentsT::new(0.0, 1.0, freedom).ok()?.sf(t) })
    }

    pub fn autocorrelation(&self, lag: usize) -> Option<Verdict> {
        let (r, n) =
            (dot(&self.0, self.0.get(lag..).filter(|rest| !rest.is_empty())?), self.0.len() as f64);
        // Ljung and Box's variance.
        let z = r.abs() * (n * (n + 2.0) / (n - lag as f64)).sqrt();
        Some(Verdict { statistic: r, p_value: 2.0 * Normal::standard().sf(z) })
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Each value's rank, with ties at their mean, and the positions in ascending order.
pub fn ranks(values: &[f64]) -> (Vec<f64>, Vec<u32>) {
    let mut sorted: Vec<(f64, u32)> = values.iter().copied().zip(0..).collect();
    sorted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (mut ranks, mut before) = (vec![0.0; values.len()], 0);
    for tied in sorted.chunk_by(|a, b| a.0 == b.0) {
        tied.iter().for_each(|&(_, at)| {
            ranks[at as usize] = before as f64 + (tied.len() + 1) as f64 / 2.0
        });
        before += tied.len();
    }
    (ranks, sorted.into_iter().map(|(_, at)| at).collect())
}

/// Cramér's V of two classifications, with the p-value of their χ². `None` if a cell is too thin.
pub fn cramers_v(rows: &[u8], columns: &[u8]) -> Option<Verdict> {
    let classes = |all: &[u8]| all.iter().max().map_or(0, |&most| usize::from(most) + 1);
    let (height, width) = (classes(rows), classes(columns));
    let (mut observed, mut across, mut down) =
        (vec![0.0; height * width], vec![0.0; height], vec![0.0; width]);
    for (&row, &column) in rows.iter().zip(columns) {
        observed[usize::from(row) * width + usize::from(column)] += 1.0;
        across[usize::from(row)] += 1.0;
        down[usize::from(column)] += 1.0;
    }
    let n = rows.len() as f64;
    let expected: Vec<f64> =
        across.iter().flat_map(|a| down.iter().map(move |d| a * d / n)).collect();
    (height > 1 && width > 1 && expected.iter().all(|&count| count >= LEAST_EXPECTED))
        .then_some(())?;
    let verdict = chi_squared(&observed, &expected, (height - 1) * (width - 1))?;
    Some(Verdict {
        statistic: (verdict.statistic / n / (height.min(width) - 1) as f64).sqrt(),
        ..verdict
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

    #[track_caller]
    fn agrees(verdict: Option<Verdict>, statistic: f64, p_value: f64, tolerance: f64) {
        let verdict = verdict.unwrap();
        assert!((verdict.statistic - statistic).abs() < 1e-9, "{verdict:?}");
        assert!((verdict.p_value - p_value).abs() < tolerance, "{verdict:?}");
    }

    #[test]
    fn fit_agrees_with_scipy() {
        let mut sorted: Vec<_> = data(31).iter().map(|u| u.powf(1.1)).collect();
        sorted.sort_by(f64::total_cmp);
        agrees(Some(kolmogorov_smirnov(&sorted)), 0.089098922109, 0.00066513129315, 1e-4);
        // SciPy finds this p-value by simulation, here from 80,000 samples.
        agrees(Some(anderson_darling(&sorted)), 7.6951332633, 0.0001, 4e-3);
        agrees(chi_squared(&[18.0, 55.0, 27.0], &[25.0, 50.0, 25.0], 2), 2.62, 0.26982005638, 1e-9);
    }

    #[test]
    fn independence_agrees_with_scipy() {
        let (x, y) = (data(31), data(57));
        let standard = |values: &[f64]| Standardized::new(values).unwrap();
        agrees(standard(&x).correlation(&standard(&y)), -0.032511578658, 0.46823536471, 1e-9);
        agrees(
            standard(&ranks(&x).0).correlation(&standard(&ranks(&y).0)),
            -0.035973332113,
            0.42218591623,
            1e-9,
        );
        agrees(standard(&x).autocorrelation(2), 0.023159505155, 0.60310686751, 1e-9);
        let classes =
            |values: &[f64], count: f64| Vec::from_iter(values.iter().map(|u| (u * count) as u8));
        agrees(
            cramers_v(&classes(&x, 4.0), &classes(&y, 3.0)),
            0.073706537423,
            0.48963350528,
            1e-9,
        );
    }
}
