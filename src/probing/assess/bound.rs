//! Upper bounds on the probability of failure (interaction-coverage paper, section 2).

use super::special;

/// Clopper-Pearson's one-sided bound. Without failures it is the paper's equation 2.
pub fn upper(samples: usize, failures: usize, confidence: f64) -> f64 {
    let n = samples as f64;
    let k = failures as f64;
    if failures >= samples {
        return 1.0;
    }
    if failures == 0 {
        return -((-confidence).ln_1p() / n).exp_m1();
    }
    super::law::bisect(0.0, 1.0, |p| at_most(k, n, p) <= 1.0 - confidence)
}

/// The binomial distribution function.
fn at_most(k: f64, n: f64, p: f64) -> f64 {
    // Few failures, as is usual, are summed exactly.
    if k > 1e5 || k >= n * p {
        return 1.0 - special::beta(k + 1.0, n - k, p);
    }
    let ln_last = statrs::function::factorial::ln_binomial(n as u64, k as u64)
        + k * p.ln()
        + (n - k) * (-p).ln_1p();
    let ratios = (1..=k as u64).rev().map(|i| i as f64 / (n - i as f64 + 1.0) * (1.0 - p) / p);
    let terms = ratios.scan(1.0, |term, ratio| {
        *term *= ratio;
        (*term > 1e-18).then_some(*term)
    });
    ln_last.exp() * (1.0 + terms.sum::<f64>())
}

/// The fewest runs without a failure that bring the bound down to `target`.
pub fn samples_for(target: f64, confidence: f64) -> usize {
    let estimate = ((-confidence).ln_1p() / (-target).ln_1p()).ceil().clamp(1.0, 1e18) as usize;
    // Rounding must not leave the bound a hair above the target.
    if upper(estimate, 0, confidence) > target { estimate + 1 } else { estimate }
}

/// The fewest runs that bring the bound down to `target` although some of them fail.
pub fn samples_despite(failures: usize, target: f64, confidence: f64) -> usize {
    let is_too_few = |samples| upper(samples, failures, confidence) > target;
    let mut too_few = failures;
    let mut enough = samples_for(target, confidence).max(failures + 1);
    while is_too_few(enough) && enough < 1 << 40 {
        too_few = enough;
        enough *= 2;
    }
    while too_few + 1 < enough {
        let middle = too_few.midpoint(enough);
        if is_too_few(middle) {
            too_few = middle;
        } else {
            enough = middle;
        }
    }
    enough
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn table_1_of_the_paper() {
        let rows = [(1e-3, 0.99), (1e-4, 0.99), (1e-4, 0.999), (1e-5, 0.999)];
        let samples = rows.map(|(target, confidence)| samples_for(target, confidence));
        assert_eq!(samples, [4_603, 46_050, 69_075, 690_773]);
        assert_eq!(format!("{:.2e}", upper(50_000, 0, 0.99)), "9.21e-5");
    }

    #[test]
    fn room_for_failures_takes_no_more_runs_than_it_must() {
        assert_eq!(samples_despite(0, 1e-3, 0.99), 4_603);
        let samples = samples_despite(2, 1e-3, 0.99);
        assert!(upper(samples, 2, 0.99) <= 1e-3 && upper(samples - 1, 2, 0.99) > 1e-3);
    }

    #[test]
    fn with_failures_it_is_scipys_beta_quantile() {
        let cases = [
            (10, 9, 0.9, 0.9895192582062),
            (1000, 1, 0.95, 0.0047349935755),
            (50000, 7, 0.99, 0.0003199704700655),
            (690773, 3, 0.999, 1.890946178134e-05),
            (1000000, 40000, 0.99, 0.04045818626132),
            (5000000, 2000000, 0.99, 0.4005098559694),
            (100000000, 50000000, 0.6, 0.5000126723551),
        ];
        for (samples, failures, confidence, expected) in cases {
            let bound = upper(samples, failures, confidence);
            assert!((bound / expected - 1.0).abs() < 1e-9, "{failures} of {samples}: {bound}");
        }
        assert_eq!(upper(5, 5, 0.9), 1.0);
    }
}
