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

#[derive(Serialize)]
pub struct Promise {
    pub promised: Confidence,
    /// Those that take part.
    pub faults: usize,
    pub caught: usize,
    pub achieved: Estimate,
    /// Sums over the edits: the tests that are taken, and all that run the edit.
    pub tests_taken: usize,
    pub tests_affected: usize,
    /// The one as a share of the other.
    pub tests: Estimate,
    /// The same for their durations, if those are known.
    pub seconds: Option<Estimate>,
    /// Faults whose names give no place, or that only tests reveal which do not run that place.
    pub faults_left_out: usize,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Estimate {
    pub share: f64,
    pub low: f64,
    pub high: f64,
}

/// What came of one fault. A cost is that of the chosen tests, and that of all which run the edit.
struct Trial {
    is_caught: bool,
    tests: [f64; 2],
    seconds: Option<[f64; 2]>,
}

impl Promise {
    /// Each fault has a name, and the tests that reveal it. `None` if none can take part.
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
        let trials: Vec<Trial> = trials.collect();
        if trials.is_empty() {
            return None;
        }

        let caught = trials.iter().filter(|trial| trial.is_caught).count();
        let tests: Vec<[f64; 2]> = trials.iter().map(|trial| trial.tests).collect();
        let seconds: Option<Vec<[f64; 2]>> = trials.iter().map(|trial| trial.seconds).collect();
        Some(Self {
            promised,
            faults: trials.len(),
            caught,
            achieved: Estimate::of_count(caught, trials.len()),
            tests_taken: tests.iter().map(|&[taken, _]| taken as usize).sum(),
            tests_affected: tests.iter().map(|&[_, all]| all as usize).sum(),
            tests: Estimate::of_costs(&tests, &mut generator),
            seconds: seconds.map(|seconds| Estimate::of_costs(&seconds, &mut generator)),
            faults_left_out: faults.len() - trials.len(),
        })
    }
}

/// A name starts with its place, as cargo-mutants' do: `src/lib.rs:7:5: replace + with -`.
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
) -> Option<Trial> {
    let reveals = |test: &TestId| revealing.binary_search(test).is_ok();
    let all = &forecast.affected;
    if !all.iter().any(reveals) {
        return None;
    }
    let builds = BTreeMap::new();
    let costs = Costs::new(&plan.suite, plan.seconds.as_deref(), &builds);
    let chooser = Chooser::new(forecast, promised, costs, all.iter().copied());
    let chosen: Vec<TestId> = chooser.map(|pick| pick.test).collect();
    let sum = |seconds: &[f64], tests: &[TestId]| tests.iter().map(|t| seconds[t.index()]).sum();
    Some(Trial {
        is_caught: chosen.iter().any(reveals),
        tests: [chosen.len() as f64, all.len() as f64],
        seconds: plan.seconds.as_ref().map(|seconds| [sum(seconds, &chosen), sum(seconds, all)]),
    })
}

impl Estimate {
    /// With the interval of Clopper and Pearson.
    fn of_count(part: usize, whole: usize) -> Self {
        let part = part as f64;
        let rest = whole as f64 - part;
        // The distribution does not exist if none or all were counted, and the bound is then 0 or 1.
        let quantile = |a, b, at| Beta::new(a, b).ok().map(|beta| beta.inverse_cdf(at));
        Self {
            share: part / whole as f64,
            low: quantile(part, rest + 1.0, TAIL).unwrap_or(0.0),
            high: quantile(part + 1.0, rest, 1.0 - TAIL).unwrap_or(1.0),
        }
    }

    /// The sum of the parts over the sum of the wholes, with a bootstrap interval.
    fn of_costs(costs: &[[f64; 2]], generator: &mut ChaCha8Rng) -> Self {
        fn share(costs: impl Iterator<Item = [f64; 2]>) -> f64 {
            let [part, whole] = costs.fold([0.0; 2], |[a, b], [c, d]| [a + c, b + d]);
            part / whole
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
