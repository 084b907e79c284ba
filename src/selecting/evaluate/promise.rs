//! `evaluate --confidence`: what the model promises for known faults, and what it achieves.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use regex::Regex;
use serde::Serialize;
use statrs::distribution::{Beta, ContinuousCDF};

use crate::model::{Confidence, EditedLines, Place, TestId};
use crate::selecting::budget::Plan;
use crate::selecting::confidence::{Chooser, Costs, Forecast, Locator, Modeller};

/// Each fault stands for an edit of this many lines, which holds it at a random place.
const EDIT_LINES: u32 = 7;
/// Intervals are at 95%.
const TAIL: f64 = 0.025;
const RESAMPLES: usize = 1000;

/// What a confidence promises for known faults, and what it achieves and costs.
#[derive(Serialize)]
pub struct Promise {
    pub promised: Confidence,
    /// How many faults take part.
    pub faults: usize,
    pub caught: usize,
    pub achieved: Estimate,
    /// The tests that are taken, summed over the edits.
    pub tests_taken: usize,
    /// The tests that run the edit, summed over the edits.
    pub tests_affected: usize,
    /// The taken tests as a share of the affected ones.
    pub tests: Estimate,
    /// The same share of their durations, if those are known.
    pub seconds: Option<Estimate>,
    /// How many faults have no place in their name, or are revealed only by tests that do not run
    /// it.
    pub faults_left_out: usize,
}

/// A share, with its 95% interval.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Estimate {
    pub share: f64,
    pub low: f64,
    pub high: f64,
}

/// What came of one fault.
struct FaultTrial {
    is_caught: bool,
    tests: Cost,
    seconds: Option<Cost>,
}

/// The cost of the chosen tests, and that of all tests that run the edit.
#[derive(Clone, Copy, Default)]
struct Cost {
    chosen: f64,
    affected: f64,
}

impl Promise {
    /// Each fault has a name, and the tests that reveal it. Returns `None` if no fault can take
    /// part.
    pub fn measure(
        plan: &Plan,
        faults: &[(String, Vec<TestId>)],
        promised: Confidence,
    ) -> Option<Self> {
        let mut generator = ChaCha8Rng::seed_from_u64(plan.seed);
        let locator = Locator::new(&plan.coverage);
        let mut edits = Vec::new();
        let mut revealing = Vec::new();
        for (name, tests) in faults {
            let Some(lines) = lines_around(name, &mut generator) else { continue };
            edits.push(locator.of_lines(&lines));
            revealing.push(tests);
        }
        let usage = plan.in_use.as_ref().map(|in_use| &in_use.chances[..]);
        let modeller = Modeller::new(&plan.suite, &plan.coverage, usage, &plan.candidates, &edits);
        let trials = edits.par_iter().zip(revealing).filter_map(|(edit, revealing)| {
            let model = modeller.model(edit)?;
            let affected = model.tests.clone();
            let forecast = Forecast { edits: vec![model], affected, ..Forecast::default() };
            trial(plan, &forecast, revealing, promised)
        });
        let trials: Vec<FaultTrial> = trials.collect();
        if trials.is_empty() {
            return None;
        }

        let caught = trials.iter().filter(|trial| trial.is_caught).count();
        let tests: Vec<Cost> = trials.iter().map(|trial| trial.tests).collect();
        let seconds: Option<Vec<Cost>> = trials.iter().map(|trial| trial.seconds).collect();
        Some(Self {
            promised,
            faults: trials.len(),
            caught,
            achieved: Estimate::of_count(caught, trials.len()),
            tests_taken: tests.iter().map(|cost| cost.chosen as usize).sum(),
            tests_affected: tests.iter().map(|cost| cost.affected as usize).sum(),
            tests: Estimate::of_costs(&tests, &mut generator),
            seconds: seconds.map(|seconds| Estimate::of_costs(&seconds, &mut generator)),
            faults_left_out: faults.len() - trials.len(),
        })
    }
}

/// Makes up an edit that holds a fault. The fault's name must start with its place, as those of
/// cargo-mutants do: `src/lib.rs:7:5: replace + with -`.
fn lines_around(fault: &str, generator: &mut ChaCha8Rng) -> Option<Place> {
    static PLACE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("^(.+?):([0-9]+)").expect("the pattern is valid"));
    let (_, [path, line]) = PLACE.captures(fault)?.extract();
    let line: u32 = line.parse().ok()?;
    let first = line.saturating_sub(generator.random_range(0..EDIT_LINES)).max(1);
    Some(EditedLines::new(path, first, first.saturating_add(EDIT_LINES - 1)).0)
}

fn trial(
    plan: &Plan,
    forecast: &Forecast,
    revealing: &[TestId],
    promised: Confidence,
) -> Option<FaultTrial> {
    let reveals = |test: &TestId| revealing.binary_search(test).is_ok();
    let affected = &forecast.affected;
    if !affected.iter().any(reveals) {
        return None;
    }
    let builds = BTreeMap::new();
    let costs = Costs::new(&plan.suite, plan.seconds.as_deref(), &builds);
    let chooser = Chooser::new(forecast, promised, costs, affected.iter().copied());
    let chosen: Vec<TestId> = chooser.map(|pick| pick.test).collect();
    let seconds = plan.seconds.as_ref().map(|seconds| {
        let sum = |tests: &[TestId]| tests.iter().map(|test| seconds[test.index()]).sum();
        Cost { chosen: sum(&chosen), affected: sum(affected) }
    });
    Some(FaultTrial {
        is_caught: chosen.iter().any(reveals),
        tests: Cost { chosen: chosen.len() as f64, affected: affected.len() as f64 },
        seconds,
    })
}

impl Estimate {
    /// The share of a count, with the exact interval of Clopper and Pearson.
    fn of_count(part: usize, whole: usize) -> Self {
        let part = part as f64;
        let rest = whole as f64 - part;
        // The distribution does not exist if none or all were counted, and the bound is then 0 or 1.
        let quantile = |a, b, level| Beta::new(a, b).ok().map(|beta| beta.inverse_cdf(level));
        Self {
            share: part / whole as f64,
            low: quantile(part, rest + 1.0, TAIL).unwrap_or(0.0),
            high: quantile(part + 1.0, rest, 1.0 - TAIL).unwrap_or(1.0),
        }
    }

    /// What the chosen tests cost as a share of the affected ones, with a bootstrap interval.
    fn of_costs(costs: &[Cost], generator: &mut ChaCha8Rng) -> Self {
        fn share(costs: impl Iterator<Item = Cost>) -> f64 {
            let mut total = Cost::default();
            for cost in costs {
                total.chosen += cost.chosen;
                total.affected += cost.affected;
            }
            total.chosen / total.affected
        }
        let mut resample =
            || share((0..costs.len()).map(|_| costs[generator.random_range(0..costs.len())]));
        let mut shares: Vec<f64> = (0..RESAMPLES).map(|_| resample()).collect();
        shares.sort_by(f64::total_cmp);
        let outside = (RESAMPLES as f64 * TAIL) as usize;
        Self {
            share: share(costs.iter().copied()),
            low: shares[outside],
            high: shares[RESAMPLES - 1 - outside],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_of_a_count_is_the_exact_one() {
        let Estimate { low, high, .. } = Estimate::of_count(38, 40);
        assert!((low - 0.8308).abs() < 1e-4 && (high - 0.9939).abs() < 1e-4, "{low} {high}");
        let Estimate { low, high, .. } = Estimate::of_count(10, 10);
        assert!((low - 0.6915).abs() < 1e-4 && high == 1.0, "{low} {high}");
    }

    #[test]
    fn an_edit_holds_its_fault() {
        let mut generator = ChaCha8Rng::seed_from_u64(0);
        for name in ["src/a.rs:20#3", "src/a.rs:20:5: replace a::b with ()"].repeat(20) {
            let Place { path, span } = lines_around(name, &mut generator).unwrap();
            assert_eq!((&*path, span.lines().count()), ("src/a.rs", 7));
            assert!(span.lines().contains(&20));
        }
        assert_eq!(lines_around("F1", &mut generator), None);
    }
}
