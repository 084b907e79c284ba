//! The knock-out tests of one set of inputs: is it representative, and are its inputs independent?

use serde::Serialize;

use super::law::Law;
use super::pool::{CaseId, Cases};
use super::profile::{FreeInput, Profile};
use super::statistics::{self, LEAST_EXPECTED, Significance, Standardized};
use crate::model::operation::Type;
use crate::model::settings::Thresholds;

/// With fewer draws, the tests' p-values are not to be trusted.
const FEWEST_DRAWS: usize = 30;
const MOST_BINS: usize = 100;
const MOST_CLASSES: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Objective {
    Fit,
    Independence,
}

#[derive(Clone, Serialize)]
pub struct Check {
    pub objective: Objective,
    pub test: &'static str,
    /// The operation whose inputs are tested, or `None` for a test of the mix of operations.
    pub operation: Option<String>,
    pub inputs: Vec<String>,
    pub lag: Option<usize>,
    pub statistic: f64,
    pub p_value: f64,
    pub passed: bool,
    /// How far it is from passing, on a logarithmic scale.
    #[serde(skip)]
    pub excess: f64,
}

/// One input across a set.
struct Column<'a> {
    free: &'a FreeInput<'a>,
    is_tied: bool,
    numbers: Vec<f64>,
    /// The distribution function at each number, ascending.
    sorted: Vec<f64>,
    values: Option<Standardized>,
    ranks: Option<Standardized>,
    classes: Vec<u8>,
}

struct CheckRunner<'a> {
    thresholds: Thresholds,
    operation: Option<&'a str>,
    done: Vec<Check>,
}

pub fn run(
    profile: &Profile<'_>,
    cases: &Cases,
    set: &[CaseId],
    thresholds: Thresholds,
) -> Vec<Check> {
    let mut checks = CheckRunner { thresholds, operation: None, done: Vec::new() };
    let mix: Vec<f64> = set.iter().map(|&id| cases[id].operation as f64).collect();
    checks.add(Objective::Fit, "chi-squared", &[], None, chi_squared(&profile.mix, &mix));
    for (position, operation) in profile.operations.list.iter().enumerate() {
        let drawn: Vec<_> =
            set.iter().copied().filter(|&id| cases[id].operation == position).collect();
        if drawn.len() < FEWEST_DRAWS {
            continue;
        }
        checks.operation = Some(&operation.name);
        let column = |(index, free)| {
            let numbers = drawn.iter().map(|&id| cases.number(id, index));
            Column::new(free, cases.is_tied(position, free), numbers)
        };
        // A list or a sequence has so many parts that no set would pass the tests of all.
        let whole =
            profile.inputs[position].iter().enumerate().filter(|(_, free)| !free.input.is_part);
        let columns: Vec<_> = whole.map(column).collect();
        for (index, column) in columns.iter().enumerate() {
            checks.of_one(column);
            for other in &columns[index + 1..] {
                if !column.is_tied && !other.is_tied {
                    checks.of_two(column, other);
                }
            }
        }
    }
    checks.done
}

impl<'a> Column<'a> {
    fn new(free: &'a FreeInput<'a>, is_tied: bool, drawn: impl Iterator<Item = [f64; 2]>) -> Self {
        let (numbers, probabilities): (Vec<f64>, Vec<f64>) = drawn.map(<(f64, f64)>::from).unzip();
        let (ranks, ascending) = statistics::ranks(&numbers);
        // Classes of about equal size, which keep equal values together.
        let count = ((numbers.len() as f64 / (4.0 * LEAST_EXPECTED)).sqrt() as usize)
            .clamp(2, MOST_CLASSES);
        let mut classes = vec![0; numbers.len()];
        let mut class = 0;
        let mut last_share = None;
        for &index in &ascending {
            let share = ((ranks[index as usize] - 1.0) * count as f64) as usize / numbers.len();
            if last_share.is_some_and(|last| last != share) {
                class += 1;
            }
            last_share = Some(share);
            classes[index as usize] = class;
        }
        let sorted = ascending.iter().map(|&index| probabilities[index as usize]).collect();
        Self {
            free,
            is_tied,
            values: Standardized::new(&numbers),
            ranks: Standardized::new(&ranks),
            numbers,
            sorted,
            classes,
        }
    }
}

impl CheckRunner<'_> {
    fn of_one(&mut self, column: &Column<'_>) {
        if let Some(law) = &column.free.law
            && !column.is_tied
        {
            let significance = chi_squared(law, &column.numbers);
            self.add(Objective::Fit, "chi-squared", &[column], None, significance);
            // Both assume that no value has a probability of its own.
            if !law.is_whole && matches!(column.free.input.ty, Type::F32 | Type::F64) {
                let significance = statistics::kolmogorov_smirnov(&column.sorted);
                self.add(Objective::Fit, "kolmogorov-smirnov", &[column], None, Some(significance));
                let significance = statistics::anderson_darling(&column.sorted);
                self.add(Objective::Fit, "anderson-darling", &[column], None, Some(significance));
            }
        }
        for lag in 1..=self.thresholds.lags {
            let significance =
                column.values.as_ref().and_then(|values| values.autocorrelation(lag));
            self.add(
                Objective::Independence,
                "autocorrelation",
                &[column],
                Some(lag),
                significance,
            );
        }
    }

    fn of_two(&mut self, a: &Column<'_>, b: &Column<'_>) {
        if a.free.is_ordered() && b.free.is_ordered() {
            for (test, x, y) in
                [("pearson", &a.values, &b.values), ("spearman", &a.ranks, &b.ranks)]
            {
                let significance = x.as_ref().zip(y.as_ref()).and_then(|(x, y)| x.correlation(y));
                self.add(Objective::Independence, test, &[a, b], None, significance);
            }
        }
        let significance = statistics::cramers_v(&a.classes, &b.classes);
        self.add(Objective::Independence, "cramers-v", &[a, b], None, significance);
    }

    /// Records the result of a test. A test without a significance is not valid for this data, and
    /// is left out.
    fn add(
        &mut self,
        objective: Objective,
        test: &'static str,
        columns: &[&Column<'_>],
        lag: Option<usize>,
        significance: Option<Significance>,
    ) {
        let Some(Significance { statistic, p_value }) = significance else { return };
        let ratio = match self.thresholds.max_correlation {
            Some(most) if objective == Objective::Independence => statistic.abs() / most,
            _ => self.thresholds.significance / p_value.max(1e-12),
        };
        self.done.push(Check {
            objective,
            test,
            operation: self.operation.map(str::to_owned),
            inputs: columns.iter().map(|column| column.free.input.name.clone()).collect(),
            lag,
            statistic,
            p_value,
            passed: ratio <= 1.0,
            excess: ratio.ln().max(0.0),
        });
    }
}

/// Pearson's test of fit. It has Moore's 2n^0.4 bins of about equal probability, which are merged
/// until each expects enough draws.
fn chi_squared(law: &Law, numbers: &[f64]) -> Option<Significance> {
    let n = numbers.len() as f64;
    let bins = ((2.0 * n.powf(0.4)) as usize).clamp(2, MOST_BINS);
    let mut edges: Vec<f64> = (1..bins).map(|bin| law.quantile(bin as f64 / bins as f64)).collect();
    if law.is_whole {
        // A frequent value must not swallow the rare ones below it.
        edges = edges.iter().flat_map(|&edge| [edge - 1.0, edge]).collect();
    }
    let mut below = 0.0;
    let mut expected = Vec::new();
    edges.retain(|&edge| {
        let upto = n * law.cdf(edge);
        let is_kept = upto - below >= LEAST_EXPECTED && n - upto >= LEAST_EXPECTED;
        if is_kept {
            expected.push(upto - below);
            below = upto;
        }
        is_kept
    });
    expected.push(n - below);
    let mut observed = vec![0.0; expected.len()];
    for &number in numbers {
        let bin = edges.partition_point(|&edge| edge < number);
        observed[bin] += 1.0;
    }
    statistics::chi_squared(&observed, &expected, edges.len())
}
