//! What an assessment found. The field names are the JSON keys.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::checks::Check;
use super::extent::{self, RegionsRun, Returned};
use super::pool::{CaseEnding, CaseId, CasePool};
use super::search::{Generation, Individual};
use super::{Settings, bound};
use crate::error::Result;
use crate::model::operation::Value;
use crate::probing::coupling::Access;
use crate::probing::driver::Outcome;
use crate::probing::exploration::{Call, test_source};

/// How many failing inputs are listed. All are counted.
const LISTED_FAILURES: usize = 100;
/// How many lines are quoted on each side of one that was missed.
const CONTEXT_LINES: u32 = 3;
const CURVE_POINTS: usize = 100;

#[derive(Serialize)]
pub struct Assessment {
    pub confidence: f64,
    pub target: Option<f64>,
    /// Whether the plain sample's bound is at most the target.
    pub meets_target: Option<bool>,
    pub allow_failures: bool,
    pub fail_under: Option<f64>,
    /// The regions that the plain sample ran.
    pub regions: RegionsRun,
    /// What the calls of the plain sample returned.
    pub returned: Vec<Returned>,
    /// For each operation, the draws that are not in `returned`.
    #[serde(skip)]
    pub other_endings: Vec<OtherEndings>,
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
    pub inputs_refused: usize,
    /// What the first input that was refused tried to do.
    pub refusal: Option<String>,
    pub failing_inputs: Vec<Failure>,
    /// The inputs that `value` or `assume` ties to others, each as `OPERATION.INPUT`.
    pub tied_inputs: Vec<String>,
    pub carried_state: BTreeSet<String>,
    pub components: BTreeSet<String>,
    pub pairs: Vec<PairResult>,
    /// The calls between components that the chosen set does not make.
    pub missed_calls: Vec<Access>,
    /// The calls between components that no run made, in any set.
    #[serde(skip)]
    pub calls_never_made: Vec<Access>,
    pub pairs_with_too_many_paths: usize,
    pub pairs_unforeseen: usize,
    pub traces_partly_followed: usize,
    pub generations: Vec<Generation>,
    /// The lines round each place that was missed, by path and number.
    #[serde(skip)]
    pub excerpts: BTreeMap<String, BTreeMap<u32, String>>,
    #[serde(skip)]
    pub curves: Vec<Curve>,
    /// Each chosen case: its operation, its values, and how it ended.
    #[serde(skip)]
    pub inputs: Vec<(usize, Vec<Value>, CaseEnding)>,
}

#[derive(Serialize)]
pub struct Sample {
    pub samples: usize,
    pub distinct_inputs: usize,
    pub failures: usize,
    /// The draws that confinement refused. The bound allows for each to be a failure.
    pub refused: usize,
    pub bound: f64,
    pub pairs_total: usize,
    pub pairs_covered: usize,
    /// The paper's other criteria. Its all-coupling-uses is the pairs above.
    pub calls: CoverageCount,
    pub defs: CoverageCount,
    pub paths: CoverageCount,
    pub tests: Vec<Check>,
}

#[derive(Clone, Copy, Serialize)]
pub struct CoverageCount {
    pub covered: usize,
    pub total: usize,
}

#[derive(Serialize)]
pub struct PairResult {
    pub def: Access,
    #[serde(rename = "use")]
    pub usage: Access,
    /// Whether the chosen set covers the pair.
    pub covered: bool,
    /// Whether any run covered it, in the plain sample or anywhere in the search.
    pub covered_by_any_run: bool,
    pub paths: Option<CoverageCount>,
}

/// The draws of one operation in the plain sample that gave no value to show.
pub struct OtherEndings {
    pub operation: String,
    /// How many there are of each kind, by a phrase such as `panicked`.
    pub draws: BTreeMap<&'static str, usize>,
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
        mut pool: CasePool<'_>,
        settings: &Settings,
        plain: Individual,
        optimized: Option<Individual>,
        generations: Vec<Generation>,
    ) -> Result<Self> {
        let chosen = optimized.as_ref().unwrap_or(&plain);
        let failed = |set: &[CaseId]| {
            set.iter()
                .copied()
                .filter(|&id| pool.cases[id].ending == CaseEnding::Failed)
                .collect::<Vec<_>>()
        };
        let in_plain = failed(&plain.cases);
        let in_chosen = failed(&chosen.cases);
        // Every failing input counts against the optimized set, whichever set it was in. So its bound
        // is never below the plain sample's.
        let with_all = |in_set: &[CaseId]| {
            let distinct: BTreeSet<_> = in_set.iter().collect();
            in_set.len() + pool.cases.failures.len() - distinct.len()
        };
        let failures = with_all(&in_plain).max(with_all(&in_chosen));
        let covered = Union::of(&pool, &chosen.cases);
        let failing_inputs =
            failing_inputs(&mut pool, &in_plain.iter().copied().collect::<BTreeSet<_>>())?;
        let listed = if settings.lists_inputs { &chosen.cases[..] } else { &[] };
        let inputs = pool.all_values(listed)?.into_iter().zip(listed);
        let inputs =
            inputs.map(|(values, &id)| (pool.cases[id].operation, values, pool.cases[id].ending));
        let coupling = &pool.coupling;
        let missed_calls =
            coupling.calls.iter().zip(0..).filter(|(_, call)| !covered.calls.contains(call));
        let made = pool.cases.coverages.items.iter().flat_map(|covered| &covered.calls);
        let made: BTreeSet<_> = made.collect();
        let never_made = coupling.calls.iter().zip(0..).filter(|(_, call)| !made.contains(call));
        let refused_in = |set: &Individual| {
            set.cases.iter().filter(|&&id| pool.cases[id].ending == CaseEnding::Refused).count()
        };
        let plain_sample =
            Sample::new(&pool, &plain, in_plain.len(), refused_in(&plain), settings.confidence);
        // The search shuns inputs that were refused, as they cover nothing.
        let refused = refused_in(chosen).max(plain_sample.refused);
        let mut returned = Vec::new();
        for (position, operation) in pool.profile.operations.list.iter().enumerate() {
            let drawn = plain.cases.iter().filter(|&&id| pool.cases[id].operation == position);
            let words = drawn.filter_map(|id| Some(&**pool.returned.get(id)?));
            returned.extend(extent::returned(&operation.name, words));
        }
        Ok(Self {
            confidence: settings.confidence,
            target: settings.target,
            meets_target: settings.target.map(|target| plain_sample.bound <= target),
            allow_failures: settings.allows_failures,
            fail_under: settings.fail_under,
            regions: pool.regions.run(),
            returned,
            other_endings: other_endings(&pool, &plain.cases),
            seed: settings.seed,
            significance: settings.thresholds.significance,
            optimized: optimized.is_some(),
            chosen: Sample::new(&pool, chosen, failures, refused, settings.confidence),
            plain_sample,
            inputs_run: pool.cases.count(),
            inputs_failed: pool.cases.failures.len(),
            inputs_rejected: pool.cases.draws.iter().map(|draws| draws.rejected).sum(),
            inputs_refused: pool.cases.count_refused(),
            refusal: pool.cases.refusal.clone(),
            failing_inputs,
            tied_inputs: tied_inputs(&pool),
            carried_state: coupling.carried_state(),
            components: coupling.components.clone(),
            pairs: covered.pair_results(&pool),
            missed_calls: missed_calls.map(|(call, _)| call.clone()).collect(),
            calls_never_made: never_made.map(|(call, _)| call.clone()).collect(),
            pairs_with_too_many_paths: coupling
                .pairs
                .iter()
                .filter(|pair| pair.paths.is_none())
                .count(),
            pairs_unforeseen: coupling.unforeseen.len(),
            traces_partly_followed: coupling.partly_followed,
            generations,
            excerpts: BTreeMap::new(),
            curves: curves(&pool, &chosen.cases),
            inputs: inputs.collect(),
        })
    }

    /// The pairs that no run covered, in any set.
    pub fn missed_pairs(&self) -> Vec<&PairResult> {
        self.pairs.iter().filter(|pair| !pair.covered_by_any_run).collect()
    }

    /// The path and line of each end of a missed pair, each missed call, and each missed function.
    pub fn missed_places(&self) -> BTreeSet<(&str, u32)> {
        let ends = self.missed_pairs().into_iter().flat_map(|pair| [&pair.def, &pair.usage]);
        let accesses = ends.chain(&self.calls_never_made);
        let functions = self.regions.missed.iter().map(|missed| (&*missed.path, missed.line));
        accesses.map(|access| (&*access.path, access.line)).chain(functions).collect()
    }

    /// Fills `excerpts`. `read` gives the text of a file.
    pub fn quote(&mut self, read: impl Fn(&str) -> Option<String>) {
        let places: Vec<_> = self.missed_places().into_iter().collect();
        let files = places.chunk_by(|(a, _), (b, _)| a == b).filter_map(|places| {
            let (path, _) = places[0];
            let text = read(path)?;
            let is_near =
                |number: u32| places.iter().any(|(_, line)| line.abs_diff(number) <= CONTEXT_LINES);
            let lines = (1..).zip(text.lines()).filter(|&(number, _)| is_near(number));
            Some((path.to_owned(), lines.map(|(number, line)| (number, line.to_owned())).collect()))
        });
        self.excerpts = files.collect();
    }

    pub fn passed(&self) -> bool {
        (self.allow_failures || self.inputs_failed == 0)
            && self.meets_target != Some(false)
            && self.ran_enough()
    }

    pub fn ran_enough(&self) -> bool {
        let RegionsRun { covered, total, .. } = self.regions;
        self.fail_under.is_none_or(|least| 100.0 * covered as f64 >= least * total.max(1) as f64)
    }
}

impl Sample {
    fn new(
        pool: &CasePool<'_>,
        set: &Individual,
        failures: usize,
        refused: usize,
        confidence: f64,
    ) -> Self {
        let covered = Union::of(pool, &set.cases);
        let pairs = &pool.coupling.pairs;
        let covered_defs = covered.pairs.iter().map(|&pair| &pairs[pair as usize].definition);
        Self {
            samples: set.cases.len(),
            distinct_inputs: set.cases.iter().collect::<BTreeSet<_>>().len(),
            failures,
            refused,
            bound: bound::upper(set.cases.len(), failures + refused, confidence),
            pairs_total: pairs.len(),
            pairs_covered: covered.pairs.len(),
            calls: CoverageCount { covered: covered.calls.len(), total: pool.coupling.calls.len() },
            defs: CoverageCount {
                covered: covered_defs.collect::<BTreeSet<_>>().len(),
                total: pairs.iter().map(|pair| &pair.definition).collect::<BTreeSet<_>>().len(),
            },
            paths: CoverageCount {
                covered: covered.paths.len(),
                total: pairs.iter().filter_map(|pair| pair.paths).sum(),
            },
            tests: set.checks.clone(),
        }
    }
}

impl Union {
    fn of(pool: &CasePool<'_>, set: &[CaseId]) -> Self {
        let mut union = Self::default();
        for coverage in set.iter().map(|&id| pool.cases[id].coverage).collect::<BTreeSet<_>>() {
            let covered = &pool.cases.coverages[coverage];
            union.pairs.extend(&covered.pairs);
            union.calls.extend(&covered.calls);
            union.paths.extend(&covered.paths);
        }
        union
    }

    fn pair_results(&self, pool: &CasePool<'_>) -> Vec<PairResult> {
        let results = pool.coupling.pairs.iter().zip(0..).map(|(pair, number)| PairResult {
            def: pair.definition.clone(),
            usage: pair.usage.clone(),
            covered: self.pairs.contains(&number),
            covered_by_any_run: pool.witnesses[number as usize].is_some(),
            paths: pair.paths.map(|total| CoverageCount {
                covered: self.paths.range((number, 0)..(number + 1, 0)).count(),
                total,
            }),
        });
        results.collect()
    }
}

/// The first failure of each sort comes first, so that a frequent one cannot hide a rare one.
fn failing_inputs(pool: &mut CasePool<'_>, in_plain: &BTreeSet<CaseId>) -> Result<Vec<Failure>> {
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
    let ids: Vec<CaseId> = failures.iter().map(|&(id, _)| id).collect();
    let values = pool.all_values(&ids)?;
    let failures = failures.iter().zip(values).map(|((id, outcome), values)| {
        let operation = &pool.profile.operations.list[pool.cases[*id].operation];
        let (kind, message) = describe(outcome);
        let arguments = operation.arguments(&values).into_iter();
        let statements = test_source::body(&Call { operation, values: values.clone() }, false);
        Failure {
            operation: operation.name.clone(),
            kind,
            message: message.to_owned(),
            inputs: arguments.map(|argument| (argument.name.to_owned(), argument.code)).collect(),
            reproduce: statements
                .lines()
                .map(|line| line.strip_prefix("    ").unwrap_or(line))
                .collect::<Vec<_>>()
                .join("\n"),
            in_plain_sample: in_plain.contains(id),
        }
    });
    Ok(failures.collect())
}

fn other_endings(pool: &CasePool<'_>, plain: &[CaseId]) -> Vec<OtherEndings> {
    let failures: BTreeMap<_, _> =
        pool.cases.failures.iter().map(|(id, outcome)| (id, outcome)).collect();
    let operations = pool.profile.operations.list.iter();
    let mut endings: Vec<_> = operations
        .map(|operation| OtherEndings { operation: operation.name.clone(), draws: BTreeMap::new() })
        .collect();
    for id in plain.iter().filter(|id| !pool.returned.contains_key(id)) {
        let case = &pool.cases[*id];
        let phrase = match failures.get(id) {
            Some(Outcome::Panicked(_)) => "panicked",
            Some(Outcome::Aborted(_)) => "aborted",
            Some(Outcome::Hung) => "hung",
            Some(_) => "failed the check",
            None if case.ending == CaseEnding::Refused => "were refused by confinement",
            // Its type has no `Debug`.
            None => "returned",
        };
        *endings[case.operation].draws.entry(phrase).or_default() += 1;
    }
    endings
}

fn describe(outcome: &Outcome) -> (&'static str, &str) {
    match outcome {
        Outcome::Panicked(message) => ("panic", message),
        Outcome::Aborted(message) => ("abort", message),
        Outcome::Hung => ("hang", "no result within the timeout"),
        _ => ("check", "`check` is false"),
    }
}

fn tied_inputs(pool: &CasePool<'_>) -> Vec<String> {
    let mut tied = Vec::new();
    for (position, operation) in pool.profile.operations.list.iter().enumerate() {
        for (index, input) in operation.inputs.iter().enumerate() {
            let free = pool.profile.inputs[position].get(index);
            if free.is_none_or(|free| pool.cases.is_tied(position, free)) {
                tied.push(format!("{}.{}", operation.name, input.name));
            }
        }
    }
    tied
}

fn curves(pool: &CasePool<'_>, set: &[CaseId]) -> Vec<Curve> {
    let mut curves = Vec::new();
    for (position, operation) in pool.profile.operations.list.iter().enumerate() {
        for (index, free) in pool.profile.inputs[position].iter().enumerate() {
            if free.input.is_part {
                continue;
            }
            let drawn = set.iter().filter(|&&id| pool.cases[id].operation == position);
            let mut numbers: Vec<f64> = drawn.map(|&id| pool.cases.number(id, index)[0]).collect();
            let Some(law) = &free.law else { continue };
            if numbers.is_empty() {
                continue;
            }
            numbers.sort_by(f64::total_cmp);
            let mut marks: Vec<_> = (0..=CURVE_POINTS)
                .map(|mark| numbers[mark * (numbers.len() - 1) / CURVE_POINTS])
                .collect();
            marks.dedup();
            // A plot's axis must be able to span them.
            marks.retain(|x| x.abs() < 1e300);
            let line = |share: &dyn Fn(f64) -> f64| {
                marks.iter().map(|&x| (x + free.origin(), share(x))).collect()
            };
            curves.push(Curve {
                name: format!("{}.{}", operation.name, free.input.name),
                stated: line(&|x| law.cdf(x)),
                drawn: line(&|x| {
                    numbers.partition_point(|&number| number <= x) as f64 / numbers.len() as f64
                }),
            });
        }
    }
    curves
}
