//! One strategy against the baseline, repetition by repetition.

use serde::Serialize;

use super::measures::{Trial, mean};
use super::wilcoxon;

/// Percentages of the tests that the quicker of the two needs for its last fault (the covrel
/// paper, section IV.D).
const CHECKPOINTS: [u8; 3] = [10, 50, 90];

#[derive(Serialize)]
pub struct Comparison {
    pub lateness: Record,
    pub tests_to_last_fault: Record,
    pub apfd: Record,
    pub checkpoints: [Checkpoint; CHECKPOINTS.len()],
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Record {
    pub wins: usize,
    pub losses: usize,
    pub ties: usize,
    /// Of the two-sided Wilcoxon signed-rank test. `None` if every repetition has the same lead.
    pub p_value: Option<f64>,
}

#[derive(Serialize)]
pub struct Checkpoint {
    pub percent: u8,
    pub reliability: f64,
    pub baseline_reliability: f64,
    #[serde(flatten)]
    pub record: Record,
}

impl Comparison {
    pub fn new(own: &[Trial], baseline: &[Trial]) -> Self {
        let pairs = || own.iter().zip(baseline);
        let higher_wins = |value: fn(&Trial) -> f64| {
            Record::new(pairs().map(|(trial, baseline)| value(trial) - value(baseline)))
        };
        let checkpoint = |percent| {
            let reached = pairs().map(|(own, baseline)| {
                let last = own.measures.tests_to_last_fault;
                let last = last.min(baseline.measures.tests_to_last_fault) as usize;
                let tests = (last * usize::from(percent)).div_ceil(100);
                (own.reliability(tests), baseline.reliability(tests))
            });
            let reached: Vec<_> = reached.collect();
            Checkpoint {
                percent,
                reliability: mean(&reached, |pair| pair.0),
                baseline_reliability: mean(&reached, |pair| pair.1),
                record: Record::new(reached.iter().map(|pair| pair.0 - pair.1)),
            }
        };
        Self {
            lateness: higher_wins(|trial| -trial.measures.lateness),
            tests_to_last_fault: higher_wins(|trial| -trial.measures.tests_to_last_fault),
            apfd: higher_wins(|trial| trial.measures.apfd),
            checkpoints: CHECKPOINTS.map(checkpoint),
        }
    }
}

impl Record {
    fn new(leads: impl Iterator<Item = f64>) -> Self {
        // The order in which chances were summed must not decide a tie.
        let leads: Vec<f64> = leads.map(|lead| (lead * 1e10).round()).collect();
        let wins = leads.iter().filter(|&&lead| lead > 0.0).count();
        let losses = leads.iter().filter(|&&lead| lead < 0.0).count();
        // Copies of one result are no evidence, however many there are.
        let varies = leads.iter().any(|&lead| lead != leads[0]);
        let p_value = wilcoxon::p_value(&leads).filter(|_| varies);
        Self { wins, losses, ties: leads.len() - wins - losses, p_value }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_noise_is_a_tie() {
        let record = Record::new([0.1 + 0.2 - 0.3, 2.0, 1.0, -0.5].into_iter());
        assert_eq!(record, Record { wins: 2, losses: 1, ties: 1, p_value: Some(0.5) });
    }
}
