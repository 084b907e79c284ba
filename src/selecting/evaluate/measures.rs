//! How good one order is. Positions count from 1.

use serde::Serialize;

use super::faults::Faults;
use crate::model::{Budget, TestId};

/// Percentages of the suite's tests.
pub const BUDGETS: [u8; 5] = [1, 5, 10, 25, 50];

/// What a strategy gives for each kind of budget.
pub struct ReplayedOrders<'a> {
    /// The order under a budget of tests. It goes at least as far as the last fault, as `by_time`
    /// does.
    pub by_count: &'a [TestId],
    pub by_time: &'a [TestId],
    pub adequate: &'a [TestId],
}

#[derive(Clone, Debug, Serialize)]
pub struct Measures {
    pub lateness: f64,
    /// `None` without the faults' rates.
    pub field_lateness: Option<f64>,
    pub tests_to_last_fault: f64,
    pub apfd: f64,
    /// `None` without durations.
    pub apfdc: Option<f64>,
    pub budgets: [Caught; BUDGETS.len()],
    pub adequate: Adequate,
}

/// The faults that a budget of this `percent` of the tests catches.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Caught {
    pub percent: u8,
    pub tests: usize,
    pub faults: f64,
    /// The caught faults as a share of all.
    pub share: f64,
}

/// The selection for `--budget adequate`.
#[derive(Clone, Debug, Serialize)]
pub struct Adequate {
    pub tests: f64,
    /// The share of the suite that it leaves out.
    pub reduction: f64,
    pub faults: f64,
    pub faults_per_test: f64,
}

/// One strategy in one repetition.
#[derive(Clone)]
pub struct Trial {
    pub measures: Measures,
    /// The position at which each fault is found, in ascending order.
    found: Vec<usize>,
    /// Positions in ascending order, each with the chance of the tests that fail until then.
    failing: Vec<(usize, f64)>,
}

impl Trial {
    /// `chances` and `seconds` have a value for each test of the suite.
    pub fn new(
        orders: &ReplayedOrders<'_>,
        faults: &Faults,
        chances: &[f64],
        seconds: Option<&[f64]>,
        candidates: &[TestId],
    ) -> Self {
        let mut found = positions(orders.by_count, faults);
        // A failing test stops failing once the last of its faults has been found.
        let mut mended: Vec<_> = candidates
            .iter()
            .filter_map(|&test| {
                let last = faults.revealed_by(test).iter().map(|&fault| found[fault]).max()?;
                Some((last, chances[test.index()]))
            })
            .collect();
        mended.sort_by_key(|&(position, _)| position);
        let field_lateness = faults.mean_in_field(|fault| found[fault] as f64);
        found.sort_unstable();

        let tests = candidates.len();
        let caught = |percent| {
            let limit = limit(percent, tests);
            let faults = found.partition_point(|&position| position <= limit) as f64;
            Caught { percent, tests: limit, faults, share: faults / found.len() as f64 }
        };
        let measures = Measures {
            lateness: lateness(&mended),
            field_lateness,
            tests_to_last_fault: found.last().map_or(0.0, |&last| last as f64),
            apfd: 1.0 - (mean(&found, |&position| position as f64) - 0.5) / tests as f64,
            apfdc: seconds.map(|seconds| apfdc(orders.by_time, faults, seconds, candidates)),
            budgets: BUDGETS.map(caught),
            adequate: Adequate::new(orders.adequate, faults, tests),
        };
        Self { measures, found, failing: still_failing(&mended) }
    }

    /// The chance that a use does not fail, once this many tests have run.
    pub fn reliability(&self, tests: usize) -> f64 {
        let next = self.failing.partition_point(|&(position, _)| position <= tests);
        self.failing.get(next).map_or(1.0, |(_, chance)| (1.0 - chance).max(0.0))
    }

    pub fn share_found(&self, tests: usize) -> f64 {
        self.found.partition_point(|&position| position <= tests) as f64 / self.found.len() as f64
    }
}

impl Caught {
    /// The exact mean over every choice of that many of the `suite` tests.
    pub fn by_chance(percent: u8, faults: &Faults, suite: usize) -> Self {
        let tests = limit(percent, suite);
        let share = mean(faults.sizes(), |&revealing| {
            let is_left_out =
                |nth| (suite - tests).saturating_sub(nth) as f64 / (suite - nth) as f64;
            1.0 - (0..revealing).map(is_left_out).product::<f64>()
        });
        Self { percent, tests, faults: share * faults.len() as f64, share }
    }
}

impl Adequate {
    fn new(selection: &[TestId], faults: &Faults, suite: usize) -> Self {
        let found = positions(selection, faults)
            .into_iter()
            .filter(|&position| position <= selection.len());
        let tests = selection.len() as f64;
        let faults = found.count() as f64;
        let reduction = 1.0 - tests / suite as f64;
        Self { tests, reduction, faults, faults_per_test: faults / tests.max(1.0) }
    }
}

impl Measures {
    /// The mean of each measure. There must be at least one run.
    pub fn mean(runs: &[Self]) -> Self {
        // Either every run has an optional measure, or none has.
        let mean_if_known = |value: fn(&Self) -> Option<f64>| {
            value(&runs[0]).map(|_| mean(runs, |run| value(run).unwrap_or_default()))
        };
        Self {
            lateness: mean(runs, |run| run.lateness),
            field_lateness: mean_if_known(|run| run.field_lateness),
            tests_to_last_fault: mean(runs, |run| run.tests_to_last_fault),
            apfd: mean(runs, |run| run.apfd),
            apfdc: mean_if_known(|run| run.apfdc),
            budgets: std::array::from_fn(|budget| Caught {
                faults: mean(runs, |run| run.budgets[budget].faults),
                share: mean(runs, |run| run.budgets[budget].share),
                ..runs[0].budgets[budget]
            }),
            adequate: Adequate {
                tests: mean(runs, |run| run.adequate.tests),
                reduction: mean(runs, |run| run.adequate.reduction),
                faults: mean(runs, |run| run.adequate.faults),
                faults_per_test: mean(runs, |run| run.adequate.faults_per_test),
            },
        }
    }
}

/// The mean over at least one item. It sums differences from the first value, so that the mean of
/// equal values is exactly that value.
pub fn mean<T>(items: &[T], value: impl Fn(&T) -> f64) -> f64 {
    let first = value(&items[0]);
    first + items.iter().map(|item| value(item) - first).sum::<f64>() / items.len() as f64
}

fn limit(percent: u8, suite: usize) -> usize {
    Budget::Percent(percent.into()).test_limit(suite).unwrap_or(suite)
}

/// For each fault, the position of the first test that reveals it, or one past the end.
fn positions(order: &[TestId], faults: &Faults) -> Vec<usize> {
    let mut found = vec![order.len() + 1; faults.len()];
    // Going backwards lets the earliest test have the last word.
    for (index, &test) in order.iter().enumerate().rev() {
        for &fault in faults.revealed_by(test) {
            found[fault] = index + 1;
        }
    }
    found
}

/// The mean position at which a failing test stops failing, weighted by each one's chance in use.
/// If use reaches none of them, they count alike.
fn lateness(mended: &[(usize, f64)]) -> f64 {
    let total: f64 = mended.iter().map(|(_, chance)| chance).sum();
    if total > 0.0 {
        mended.iter().map(|&(position, chance)| position as f64 * chance).sum::<f64>() / total
    } else {
        mean(mended, |&(position, _)| position as f64)
    }
}

/// For each position at which some test stops failing, the chance in use of all that fail until
/// then.
fn still_failing(mended: &[(usize, f64)]) -> Vec<(usize, f64)> {
    let mut steps = Vec::new();
    let mut failing = 0.0;
    for step in mended.chunk_by(|(a, _), (b, _)| a == b).rev() {
        failing += step.iter().map(|(_, chance)| chance).sum::<f64>();
        let (position, _) = step[0];
        steps.push((position, failing));
    }
    steps.reverse();
    steps
}

/// APFD with time in the place of position: a fault is found halfway through its first test.
fn apfdc(order: &[TestId], faults: &Faults, seconds: &[f64], candidates: &[TestId]) -> f64 {
    let mut halfway = Vec::new();
    let mut elapsed = 0.0;
    for test in order {
        elapsed += seconds[test.index()];
        halfway.push(elapsed - seconds[test.index()] / 2.0);
    }
    let total: f64 = candidates.iter().map(|test| seconds[test.index()]).sum();
    1.0 - mean(&positions(order, faults), |&position| halfway[position - 1]) / total
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Tests 0 to 3 run in the order 2, 0, 3, 1. They find fault 0 at position 2, fault 1 at 4 and
    /// fault 2 at 1. So test 0 fails until 2, test 1 until 4 and test 2 until 1.
    fn trial(chances: [f64; 4]) -> Trial {
        let ids = |tests: &[usize]| tests.iter().copied().map(TestId::new).collect::<Vec<_>>();
        let mut faults = Faults::new([ids(&[0, 1]), ids(&[1]), ids(&[2])], 4);
        faults.rates = Some(vec![3.0, 1.0, 0.0]);
        let order = ids(&[2, 0, 3, 1]);
        let orders = ReplayedOrders { by_count: &order, by_time: &order, adequate: &order[..3] };
        Trial::new(&orders, &faults, &chances, Some(&[2.0, 4.0, 1.0, 3.0]), &ids(&[0, 1, 2, 3]))
    }

    #[track_caller]
    fn assert_near(value: f64, expected: f64) {
        assert!((value - expected).abs() < 1e-12, "{value} is not {expected}");
    }

    #[test]
    fn the_measures_are_those_worked_out_by_hand() {
        let Measures {
            lateness,
            field_lateness,
            tests_to_last_fault,
            apfd,
            apfdc,
            budgets,
            adequate,
        } = trial([0.125, 0.125, 0.5, 0.25]).measures;
        assert_near(lateness, (2.0 * 0.125 + 4.0 * 0.125 + 1.0 * 0.5) / 0.75);
        assert_near(field_lateness.unwrap(), (2.0 * 3.0 + 4.0 * 1.0) / 4.0);
        assert_near(tests_to_last_fault, 4.0);
        assert_near(apfd, 1.0 - (2.0 + 4.0 + 1.0) / (4.0 * 3.0) + 1.0 / 8.0);
        // The time from each fault's test to the end, less half of that test.
        assert_near(apfdc.unwrap(), ((9.0 - 1.0) + (4.0 - 2.0) + (10.0 - 0.5)) / (10.0 * 3.0));
        assert_eq!(budgets.map(|caught| caught.tests), [1, 1, 1, 1, 2]);
        assert_eq!(budgets.map(|caught| caught.faults), [1.0, 1.0, 1.0, 1.0, 2.0]);
        assert_eq!([adequate.tests, adequate.reduction, adequate.faults], [3.0, 0.25, 2.0]);
        assert_near(adequate.faults_per_test, 2.0 / 3.0);
    }

    #[test]
    fn a_test_fails_until_its_last_fault_is_found() {
        let trial = trial([0.125, 0.125, 0.5, 0.25]);
        let curve = [0, 1, 2, 3, 4].map(|tests| trial.reliability(tests));
        assert_eq!(curve, [0.25, 0.75, 0.875, 0.875, 1.0]);
        let area: f64 = curve.iter().map(|reliability| 1.0 - reliability).sum();
        assert_near(area / 0.75, trial.measures.lateness);
    }

    #[test]
    fn chance_is_the_mean_over_all_choices() {
        // Of the six pairs of four tests, three have test 0, and five have test 0 or test 1.
        let faults = Faults::new([vec![TestId::new(0)], vec![TestId::new(0), TestId::new(1)]], 4);
        assert_near(Caught::by_chance(50, &faults, 4).faults, 3.0 / 6.0 + 5.0 / 6.0);
    }

    #[test]
    fn failing_tests_that_are_never_used_count_alike() {
        let trial = trial([0.0, 0.0, 0.0, 1.0]);
        assert_near(trial.measures.lateness, 7.0 / 3.0);
        assert_eq!(trial.reliability(0), 1.0);
    }
}
