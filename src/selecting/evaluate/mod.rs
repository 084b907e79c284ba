//! Replaying strategies against known faults, as in section IV of Bertolino, Miranda,
//! Pietrantuono and Russo's covrel paper, and comparing them.

pub mod broken;
mod comparison;
pub mod faults;
mod measures;
pub mod mutants;
pub mod promise;
mod replay;
pub mod report;
mod sheet;
mod wilcoxon;

pub use comparison::{BaselineComparison, WinRecord};
use faults::Faults;
pub use measures::{BUDGETS, Caught, Measures};
use measures::{Trial, mean};
use serde::Serialize;

use crate::model::EntityKind;
use crate::selecting::budget::Plan;
use crate::selecting::strategy::StrategyName;

/// The most points that a curve has after its start.
const CURVE_POINTS: usize = 200;

pub struct Experiment {
    /// The strategies to replay, each once.
    pub strategies: Vec<StrategyName>,
    /// The one among them that the others are compared with.
    pub baseline: StrategyName,
    /// How often each is replayed, which is at least once.
    pub repetitions: usize,
    /// Whether each repetition draws the partitions' usage afresh.
    pub random_profiles: bool,
}

#[derive(Serialize)]
pub struct Evaluation {
    pub tests: usize,
    pub faults: usize,
    pub entity: EntityKind,
    pub seed: u64,
    pub repetitions: usize,
    pub random_profiles: bool,
    pub baseline: StrategyName,
    /// What a random choice of tests is expected to catch.
    pub by_chance: [Caught; BUDGETS.len()],
    /// What a random order is expected to have, if the faults' rates are known.
    pub field_lateness_by_chance: Option<f64>,
    pub strategies: Vec<Performance>,
}

/// How one strategy did. Each figure is a mean over the repetitions.
#[derive(Serialize)]
pub struct Performance {
    pub strategy: StrategyName,
    #[serde(flatten)]
    pub measures: Measures,
    /// `None` for the baseline itself.
    pub against_baseline: Option<BaselineComparison>,
    pub curve: Vec<CurvePoint>,
    pub repetitions: Vec<Measures>,
}

#[derive(Serialize)]
pub struct CurvePoint {
    /// How many tests have run.
    pub tests: usize,
    pub reliability: f64,
    /// The share of all faults that have been found.
    pub faults_found: f64,
}

impl Experiment {
    /// `faults` has at least one fault, and only the plan's candidates reveal them.
    pub fn run(&self, plan: &Plan, faults: &Faults) -> Evaluation {
        let trials = replay::all(self, plan, faults);
        let by_strategy = || self.strategies.iter().copied().zip(&trials);
        let (_, baseline) = by_strategy()
            .find(|&(strategy, _)| strategy == self.baseline)
            .expect("the baseline is one of the strategies");
        let strategies = by_strategy().map(|(strategy, trials)| {
            let repetitions: Vec<_> = trials.iter().map(|trial| trial.measures.clone()).collect();
            Performance {
                strategy,
                measures: Measures::mean(&repetitions),
                against_baseline: (strategy != self.baseline)
                    .then(|| BaselineComparison::new(trials, baseline)),
                curve: curve(trials, plan.candidates.len()),
                repetitions,
            }
        });
        Evaluation {
            tests: plan.candidates.len(),
            faults: faults.len(),
            entity: plan.coverage.kind,
            seed: plan.seed,
            repetitions: self.repetitions,
            random_profiles: self.random_profiles,
            baseline: self.baseline,
            by_chance: BUDGETS
                .map(|percent| Caught::by_chance(percent, faults, plan.candidates.len())),
            field_lateness_by_chance: faults.mean_in_field(|fault| {
                (plan.candidates.len() + 1) as f64 / (faults.sizes()[fault] + 1) as f64
            }),
            strategies: strategies.collect(),
        }
    }
}

impl Evaluation {
    /// The strategy to sum up: the first, unless that is a baseline other than the default strategy.
    pub fn subject(&self) -> &Performance {
        let is_apt = |performance: &&Performance| {
            performance.strategy == StrategyName::default() || performance.strategy != self.baseline
        };
        self.strategies.iter().find(is_apt).unwrap_or(&self.strategies[0])
    }

    pub fn of(&self, strategy: StrategyName) -> Option<&Performance> {
        self.strategies.iter().find(|performance| performance.strategy == strategy)
    }
}

fn curve(trials: &[Trial], tests: usize) -> Vec<CurvePoint> {
    // The points lie closer together at the start, where most happens.
    let spread = (0..=CURVE_POINTS)
        .map(|step| (tests * step * step / CURVE_POINTS.pow(2)).max(step).min(tests));
    let mut positions: Vec<_> = spread.collect();
    positions.dedup();
    let point = |tests| CurvePoint {
        tests,
        reliability: mean(trials, |trial| trial.reliability(tests)),
        faults_found: mean(trials, |trial| trial.share_found(tests)),
    };
    positions.into_iter().map(point).collect()
}
