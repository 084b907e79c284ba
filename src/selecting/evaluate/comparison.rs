//! One strategy against the baseline, repetition by repetition.

use serde::Serialize;

use super::measures::{Trial, mean};
use super::wilcoxon;

/// Where reliability is compared, as percentages of the tests that the quicker of the two
/// strategies needs for its last fault (the covrel paper, section IV.D).
const CHECKPOINTS: [u8; 3] = [10, 50, 90];

#[derive(Serialize)]
pub struct BaselineComparison {
    pub lateness: WinRecord,
    pub tests_to_last_fault: WinRecord,
    pub apfd: WinRecord,
    pub checkpoints: [Checkpoint; CHECKPOINTS.len()],
}

/// How often a strategy has beaten the baseline on one measure.
#[derive(Debug, PartialEq, Serialize)]
pub struct WinRecord {
    pub wins: usize,
    pub losses: usize,
    pub ties: usize,
    /// The result of the two-sided Wilcoxon signed-rank test, unless every repetition has the same
    /// lead.
    pub p_value: Option<f64>,
}

#[derive(Serialize)]
pub struct Checkpoint {
    pub percent: u8,
    pub reliability: f64,
    pub baseline_reliability: f64,
    #[serde(flatten)]
    pub record: WinRecord,
}

impl BaselineComparison {
    pub fn new(trials: &[Trial], baseline: &[Trial]) -> Self {
        let pairs = || trials.iter().zip(baseline);
        let higher_wins = |value: fn(&Trial) -> f64| {
            WinRecord::new(pairs().map(|(trial, baseline)| value(trial) - value(baseline)))
        };
        let checkpoint = |percent| {
            let reliabilities = |(trial, baseline): (&Trial, &Trial)| {
                let last_fault =
                    trial.measures.tests_to_last_fault.min(baseline.measures.tests_to_last_fault);
                let tests = (last_fault as usize * usize::from(percent)).div_ceil(100);
                (trial.reliability(tests), baseline.reliability(tests))
            };
            let reached: Vec<_> = pairs().map(reliabilities).collect();
            Checkpoint {
                percent,
                reliability: mean(&reached, |&(ours, _)| ours),
                baseline_reliability: mean(&reached, |&(_, baseline)| baseline),
                record: WinRecord::new(reached.iter().map(|(ours, baseline)| ours - baseline)),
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

impl WinRecord {
    fn new(leads: impl Iterator<Item = f64>) -> Self {
        // The order in which chances were summed must not decide a tie.
        let leads: Vec<f64> = leads.map(|lead| (lead * 1e10).round()).collect();
        let wins = leads.iter().filter(|&&lead| lead > 0.0).count();
        let losses = leads.iter().filter(|&&lead| lead < 0.0).count();
        // Copies of one result are no evidence, however many there are.
        let varies = leads.iter().any(|&lead| lead != leads[0]);
        let p_value = if varies { wilcoxon::p_value(&leads) } else { None };
        Self { wins, losses, ties: leads.len() - wins - losses, p_value }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_noise_is_a_tie() {
        let record = WinRecord::new([0.1 + 0.2 - 0.3, 2.0, 1.0, -0.5].into_iter());
        assert_eq!(record, WinRecord { wins: 2, losses: 1, ties: 1, p_value: Some(0.5) });
    }
}
