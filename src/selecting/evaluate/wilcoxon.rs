//! The Wilcoxon signed-rank test, with the choices that `scipy.stats.wilcoxon` makes by default:
//! two-sided, zeros dropped, ties given their mean rank, and no continuity correction.

use statrs::function::erf::erfc;

/// The longest samples whose p-value is exact, without and with ties or zeros.
const EXACT: usize = 50;
const EXACT_WITH_TIES: usize = 13;

/// Returns `None` if every difference is zero.
pub fn p_value(differences: &[f64]) -> Option<f64> {
    let mut sorted: Vec<f64> = differences.iter().copied().filter(|&d| d != 0.0).collect();
    sorted.sort_by(|a, b| a.abs().total_cmp(&b.abs()));
    // Ranks are doubled, so that mean ranks are whole.
    let mut ranks = Vec::new();
    let mut positive = 0;
    let mut distinct = 0;
    for tied in sorted.chunk_by(|a, b| a.abs() == b.abs()) {
        let rank = 2 * ranks.len() + tied.len() + 1;
        ranks.extend(std::iter::repeat_n(rank, tied.len()));
        positive += rank * tied.iter().filter(|&&difference| difference > 0.0).count();
        distinct += 1;
    }
    if distinct == 0 {
        return None;
    }
    let smaller = positive.min(ranks.iter().sum::<usize>() - positive);
    let longest_exact = if distinct == differences.len() { EXACT } else { EXACT_WITH_TIES };
    let tail = if differences.len() <= longest_exact {
        exact_tail(&ranks, smaller)
    } else {
        normal_tail(&ranks, smaller)
    };
    Some((2.0 * tail).min(1.0))
}

/// The chance that the ranks that get a plus, each by the toss of a coin, sum to `limit` or less.
fn exact_tail(ranks: &[usize], limit: usize) -> f64 {
    let mut ways = vec![0u64; limit + 1];
    ways[0] = 1;
    for &rank in ranks {
        for sum in (rank..=limit).rev() {
            ways[sum] += ways[sum - rank];
        }
    }
    ways.iter().sum::<u64>() as f64 / (1u64 << ranks.len()) as f64
}

/// Approximates [`exact_tail`] by the normal distribution of the same mean and variance.
fn normal_tail(ranks: &[usize], limit: usize) -> f64 {
    let mean = ranks.iter().sum::<usize>() as f64 / 2.0;
    let variance = ranks.iter().map(|&rank| (rank as f64).powi(2)).sum::<f64>() / 4.0;
    erfc((mean - limit as f64) / (2.0 * variance).sqrt()) / 2.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(differences: &[i32], expected: f64) {
        let p = p_value(&differences.iter().copied().map(f64::from).collect::<Vec<_>>()).unwrap();
        assert!((p / expected - 1.0).abs() < 1e-8, "{p} is not {expected}");
    }

    /// The values are from SciPy's `wilcoxon(differences).pvalue`.
    #[test]
    fn p_values_are_scipys() {
        let series = |length, term: fn(i32) -> i32| (1..=length).map(term).collect::<Vec<_>>();
        check(&[6, 8, 14, 16, 23, 24, 28, 29, 41, -48, 49, 56, 60, -67, 75], 0.041259765625);
        check(&[1, 2, 3, 4, 5], 0.0625);
        check(&[3], 1.0);
        check(&[1, -2, -3, 4], 1.0);
        check(&[0, 0, 1, -1, 2, 2, -3, 5, 5, 5], 0.1171875);
        check(&[2, 2, 2, 2, 2, 2, -2], 0.125);
        check(&series(13, |i| i % 5 - 1), 0.03125);
        check(&series(14, |i| i % 5 - 1), 0.014912049655215934);
        check(&series(50, |i| if i % 3 == 0 { -i } else { i }), 0.02616696817119646);
        check(&series(51, |i| if i % 3 == 0 { -i } else { i }), 0.055852182035584695);
        check(&series(20, |i| if i % 4 == 0 { 1 - i } else { i - 1 }), 0.10746614473256638);
        check(&series(200, |i| i % 7 - 1), 3.0223446936087305e-24);
    }

    #[test]
    fn zeros_alone_give_no_p_value() {
        assert_eq!([p_value(&[]), p_value(&[0.0, -0.0])], [None, None]);
    }
}
