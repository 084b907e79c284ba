//! What an assessment found. The field names are the JSON keys.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::checks::Check;
use super::pool::{CaseId, Pool};
use super::search::{Generation, Individual};
use super::{Settings, bindings, bound};
use crate::coupling::Access;
use crate::driver::Outcome;
use crate::error::Result;
use crate::model::operation::Value;

/// How many failing inputs are listed. All are counted.
const LISTED_FAILURES: usize = 100;
const CURVE_POINTS: usize = 100;

#[derive(Serialize)]
pub struct Assessment {
    pub confidence: f64,
    pub target: Option<f64>,
    pub seed: u64,
    pub significance: f64,
    /// Whether `chosen` comes from the search. If not, it is the plain sample.
    pub optimized: bool,
    #[serde(flatten)]
    pub chosen: Sample,
    pub plain_sample: Sample,
    pub inputs_run: usize,
    pub inputs_failed: usize,
    pub inputs_rejected: usize,
    pub failing_inputs: Vec<Failure>,
    /// Each as `OPERATION.INPUT`.
    pub tied_inputs: Vec<String>,
    pub carried_state: BTreeSet<String>,
    pub components: BTreeSet<String>,
    pub pairs: Vec<PairResult>,
    pub missed_calls: Vec<Access>,
    pub pairs_with_too_many_paths: usize,
    pub pairs_unforeseen: usize,
    pub traces_partly_followed: usize,
    pub generations: Vec<Generation>,
    #[serde(skip)]
    pub curves: Vec<Curve>,
    /// Each chosen case: its operation, its values, and whether it failed.
    #[serde(skip)]
    pub inputs: Vec<(usize, Vec<Value>, bool)>,
}

#[derive(Serialize)]
pub struct Sample {
    pub samples: usize,
    pub distinct_inputs: usize,
    pub failures: usize,
    pub bound: f64,
    pub pairs_total: usize,
    pub pairs_covered: usize,
    /// All-coupling-uses is the pairs.
    pub calls: Tally,
    pub defs: Tally,
    pub paths: Tally,
    pub tests: Vec<Check>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Tally {
    pub covered: usize,
    pub total: usize,
}

#[derive(Serialize)]
pub struct PairResult {
    pub def: Access,
    #[serde(rename = "use")]
    pub usage: Access,
    pub covered: bool,
    pub paths: Option<Tally>,
}

#[derive(Serialize)]
pub struct Failure {
    pub operation: String,
    pub kind: &'static str,
    pub message: String,
    /// A Rust expression for each input.
    pub inputs: BTreeMap<String, String>,
    /// Rust statements that make the call again.
    pub reproduce: String,
    pub in_plain_sample: bool,
}

/// An input's distribution function, as stated and as drawn.
pub struct Curve {
    pub name: String,
    pub stated: Vec<(f64, f64)>,
    pub drawn: Vec<(f64, f64)>,
}

/// All that a set covers.
#[derive(Default)]
struct Union {
    pairs: BTreeSet<u32>,
    calls: BTreeSet<u32>,
    paths: BTreeSet<(u32, u32)>,
}

impl Assessment {
    pub(super) fn new(
        mut pool: Pool<'_>,
        settings: &Settings,
        plain: Individual,
        optimized: Option<Individual>,
        generations: Vec<Generation>,
    ) -> Result<Self> {
        let chosen = optimized.as_ref().unwrap_or(&plain);
        let failed = |set: &[CaseId]| {
            Vec::from_iter(set.iter().copied().filter(|&id| pool.cases[id].failed))
        };
        let (in_plain, in_chosen) = (failed(&plain.cases), failed(&chosen.cases));
        // Every failing input counts against the optimized set, whichever set it was in. So its bound
        // is never below the plain sample's.
        let with_all =
            |own: &[CaseId]| own.len() + pool.cases.failures.len() - BTreeSet::from_iter(own).len();
        let failures = with_all(&in_plain).max(with_all(&in_chosen));
        let covered = Union::of(&pool, &chosen.cases);
        let failing_inputs =
            failing_inputs(&mut pool, &BTreeSet::from_iter(in_plain.iter().copied()))?;
        let listed = if settings.lists_inputs { &chosen.cases[..] } else { &[] };
        let inputs = pool.all_values(listed)?.into_iter().zip(listed);
        let inputs =
            inputs.map(|(values, &id)| (pool.cases[id].operation, values, pool.cases[id].failed));
        let coupling = &pool.coupling;
        let missed_calls =
            coupling.calls.iter().zip(0..).filter(|(_, call)| !covered.calls.contains(call));
        Ok(Self {
            confidence: settings.confidence,
            target: settings.target,
            seed: settings.seed,
            significance: settings.thresholds.significance,
            optimized: optimized.is_some(),
            chosen: Sample::new(&pool, chosen, failures, settings.confidence),
            plain_sample: Sample::new(&pool, &plain, in_plain.len(), settings.confidence),
            inputs_run: pool.cases.count(),
            inputs_failed: pool.cases.failures.len(),
            inputs_rejected: pool.cases.draws.iter().map(|[_, rejected]| rejected).sum(),
            failing_inputs,
            tied_inputs: tied_inputs(&pool),
            carried_state: coupling.carried_state(),
            components: coupling.components.clone(),
            pairs: covered.pair_results(&pool),
            missed_calls: missed_calls.map(|(call, _)| call.clone()).collect(),
            pairs_with_too_many_paths: coupling
                .pairs
                .iter()
                .filter(|pair| pair.paths.is_none())
                .count(),
            pairs_unforeseen: coupling.unforeseen.len(),
            traces_partly_followed: coupling.partly_followed,
            generations,
            curves: curves(&pool, &chosen.cases),
            inputs: inputs.collect(),
        })
    }

    pub fn passed(&self) -> bool {
        self.inputs_failed == 0 && self.target.is_none_or(|target| self.chosen.bound <= target)
    }
}

impl Sample {
    fn new(pool: &Pool<'_>, set: &Individual, failures: usize, confidence: f64) -> Self {
        let (covered, pairs) = (Union::of(pool, &set.cases), &pool.coupling.pairs);
        let covered_defs = covered.pairs.iter().map(|&pair| &pairs[pair as usize].definition);
        Self {
            samples: set.cases.len(),
            distinct_inputs: BTreeSet::from_iter(&set.cases).len(),
            failures,
            bound: bound::upper(set.cases.len(), failures, confidence),
            pairs_total: pairs.len(),
            pairs_covered: covered.pairs.len(),
            calls: Tally { covered: covered.calls.len(), total: pool.coupling.calls.len() },
            defs: Tally {
                covered: BTreeSet::from_iter(covered_defs).len(),
                total: BTreeSet::from_iter(pairs.iter().map(|pair| &pair.definition)).len(),
            },
            paths: Tally {
                covered: covered.paths.len(),
                total: pairs.iter().filter_map(|pair| pair.paths).sum(),
            },
            tests: set.checks.clone(),
        }
    }
}

impl Union {
    fn of(pool: &Pool<'_>, set: &[CaseId]) -> Self {
        let mut union = Self::default();
        for coverage in BTreeSet::from_iter(set.iter().map(|&id| pool.cases[id].coverage)) {
            let covered = &pool.cases.coverages[coverage];
            union.pairs.extend(&covered.pairs);
            union.calls.extend(&covered.calls);
            union.paths.extend(&covered.paths);
        }
        union
    }

    fn pair_results(&self, pool: &Pool<'_>) -> Vec<PairResult> {
        let results = pool.coupling.pairs.iter().zip(0..).map(|(pair, number)| PairResult {
            def: pair.definition.clone(),
            usage: pair.usage.clone(),
            covered: self.pairs.contains(&number),
            paths: pair.paths.map(|total| Tally {
                covered: self.paths.range((number, 0)..(number + 1, 0)).count(),
                total,
            }),
        });
        results.collect()
    }
}

/// The first failure of each sort comes first, so that a frequent one cannot hide a rare one.
fn failing_inputs(pool: &mut Pool<'_>, in_plain: &BTreeSet<CaseId>) -> Result<Vec<Failure>> {
    let mut seen = BTreeMap::new();
    let mut failures = pool.cases.failures.clone();
    failures.sort_by_cached_key(|(id, outcome)| {
        let (kind, message) = describe(outcome);
        let place = message.split(": ").next().map(str::to_owned);
        *seen
            .entry((pool.cases[*id].operation, kind, place))
            .and_modify(|times| *times += 1)
            .or_insert(0)
    });
    failures.truncate(LISTED_FAILURES);
    let values = pool.all_values(&Vec::from_iter(failures.iter().map(|failure| failure.0)))?;
    let failures = failures.iter().zip(values).map(|((id, outcome), values)| {
        let operation = &pool.profile.operations.list[pool.cases[*id].operation];
        let (kind, message) = describe(outcome);
        let names = operation.inputs.iter().map(|input| input.name.clone());
        Failure {
            operation: operation.name.clone(),
            kind,
            message: message.to_owned(),
            inputs: names.zip(values.iter().map(Value::to_string)).collect(),
            reproduce: format!("{}\n{}", bindings(operation, &values), operation.call.text.trim()),
            in_plain_sample: in_plain.contains(id),
        }
    });
    Ok(failures.collect())
}

fn describe(outcome: &Outcome) -> (&'static str, &str) {
    match outcome {
        Outcome::Panicked(message) => ("panic", message),
        Outcome::Aborted(message) => ("abort", message),
        Outcome::Hung => ("hang", "no result within the timeout"),
        _ => ("check", "`check` is false"),
    }
}

fn tied_inputs(pool: &Pool<'_>) -> Vec<String> {
    let mut tied = Vec::new();
    for (position, operation) in pool.profile.operations.list.iter().enumerate() {
        for (at, input) in operation.inputs.iter().enumerate() {
            let source = pool.profile.inputs[position].get(at);
            if source.is_none_or(|source| pool.cases.is_tied(position, source)) {
                tied.push(format!("{}.{}", operation.name, input.name));
            }
        }
    }
    tied
}

fn curves(pool: &Pool<'_>, set: &[CaseId]) -> Vec<Curve> {
    let mut curves = Vec::new();
    for (position, operation) in pool.profile.operations.list.iter().enumerate() {
        for (at, source) in pool.profile.inputs[position].iter().enumerate() {
            let own = set.iter().filter(|&&id| pool.cases[id].operation == position);
            let mut numbers: Vec<f64> = own.map(|&id| pool.cases.number(id, at)[0]).collect();
            let Some(law) = source.law.as_ref().filter(|_| !numbers.is_empty()) else { continue };
            numbers.sort_by(f64::total_cmp);
            let mut marks: Vec<_> = (0..=CURVE_POINTS)
                .map(|mark| numbers[mark * (numbers.len() - 1) / CURVE_POINTS])
                .collect();
            marks.dedup();
            // A plot's axis must be able to span them.
            marks.retain(|x| x.abs() < 1e300);
            let line = |share: &dyn Fn(f64) -> f64| {
                marks.iter().map(|&x| (x + source.origin(), share(x))).collect()
            };
            curves.push(Curve {
                name: format!("{}.{}", operation.name, source.input.name),
                stated: line(&|x| law.cdf(x)),
                drawn: line(&|x| {
                    numbers.partition_point(|&number| number <= x) as f64 / numbers.len() as f64
                }),
            });
        }
    }
    curves
}
