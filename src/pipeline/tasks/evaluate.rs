//! `evaluate`.

use camino::Utf8PathBuf;

use crate::error::{Error, Result};
use crate::events::{self, Event};
use crate::model::{Confidence, TestId};
use crate::pipeline::plan::RankingOptions;
use crate::pipeline::refresh::Freshness;
use crate::pipeline::{CountingOptions, PlanOutput, Project, SuiteOptions, UsageChoice};
use crate::selecting::budget::Plan;
use crate::selecting::evaluate::faults::{self, Faults, Matrix, NamedMatrix};
use crate::selecting::evaluate::mutants::{self, Census};
use crate::selecting::evaluate::promise::Promise;
use crate::selecting::evaluate::report::EvaluationReport;
use crate::selecting::evaluate::{Experiment, broken};
use crate::selecting::strategy::StrategyName;
use crate::text;
use crate::toolchain::mutants::{CargoMutants, read};

pub struct EvaluateArgs {
    pub suite_options: SuiteOptions,
    pub counting: CountingOptions,
    pub faults: FaultList,
    /// Whether to keep only the faults that under half of the tests reveal.
    pub hard: bool,
    /// If it names no strategies, all that apply are compared.
    pub experiment: Experiment,
    pub confidence: Option<Confidence>,
}

/// Where the faults come from.
pub enum FaultList {
    Csv { matrix: Csv, rates: Option<Csv> },
    MutantsOut(Utf8PathBuf),
    Sample(usize),
}

/// A file that has been read.
pub struct Csv {
    pub path: Utf8PathBuf,
    pub text: String,
}

/// The faults, before any is left out.
struct LoadedFaults {
    matrix: NamedMatrix,
    rates: Option<Vec<f64>>,
    mutants: Option<Census>,
}

pub fn evaluate(project: &Project, args: EvaluateArgs) -> Result<EvaluationReport> {
    let EvaluateArgs { suite_options, mut counting, faults, hard, mut experiment, confidence } =
        args;
    if experiment.random_profiles {
        // Every strategy is to go by the usage that is drawn.
        counting.usage = UsageChoice::Ignored;
    }
    // `fastest` is the one strategy that a store may be unable to serve. Planning with it checks
    // that.
    let needs_durations = experiment.baseline == StrategyName::Fastest
        || experiment.strategies.contains(&StrategyName::Fastest);
    let mut ranking = RankingOptions::of_whole_suite(counting);
    if needs_durations {
        ranking.strategy = StrategyName::Fastest;
    }
    let planned = super::planned(project, &suite_options, Freshness::Description, &ranking)?;
    let plan = &planned.plan;

    let LoadedFaults { matrix, rates, mutants } = faults.load(project, &planned)?;
    let promise = confidence.map(|target| promise(plan, &matrix, target, hard)).transpose()?;
    let faults = faults_in_play(matrix.into_values().collect(), rates, plan, hard)?;
    let is_compared = |strategy: &StrategyName| match &experiment.strategies[..] {
        _ if *strategy == experiment.baseline => true,
        [] => applies(*strategy, plan),
        named => named.contains(strategy),
    };
    experiment.strategies = StrategyName::all().filter(is_compared).collect();
    events::emit(Event::Replaying {
        strategies: experiment.strategies.len(),
        faults: faults.len(),
    });
    // A store that was collected with the same flags holds only the chosen tests.
    let is_whole_suite =
        plan.candidates.len() == plan.suite.tests.len() && !chooses_tests(&suite_options);
    Ok(EvaluationReport {
        hard,
        mutants,
        confidence: promise,
        is_whole_suite,
        evaluation: experiment.run(plan, &faults),
    })
}

/// Whether under half of the tests reveal a fault.
fn is_hard(revealing: &[TestId], plan: &Plan) -> bool {
    2 * revealing.len() < plan.candidates.len()
}

/// Measures what the `target` confidence achieves and costs, with each fault as an edit.
fn promise(plan: &Plan, faults: &NamedMatrix, target: Confidence, hard: bool) -> Result<Promise> {
    let mut faults: Vec<_> = faults.clone().into_iter().collect();
    if hard {
        faults.retain(|(_, tests)| is_hard(tests, plan));
    }
    Promise::measure(plan, &faults, target).ok_or_else(|| {
        Error::usage("`--confidence` needs to know where the faults are, and no name tells that")
            .hint("start each fault's name with its file and line, as in `src/lib.rs:7#1`")
    })
}

fn chooses_tests(suite_options: &SuiteOptions) -> bool {
    !suite_options.filtersets.is_empty()
        || !suite_options.targets.is_empty()
        || !suite_options.packages.named.is_empty()
        || !suite_options.packages.excluded.is_empty()
        || suite_options.run_ignored.as_deref() == Some("only")
}

impl FaultList {
    fn load(self, project: &Project, planned: &PlanOutput) -> Result<LoadedFaults> {
        let PlanOutput { plan: Plan { suite, coverage, seed, .. }, invocation, .. } = planned;
        let verdicts = match self {
            Self::Csv { matrix, rates } => {
                let named = faults::parse(&matrix.path, &matrix.text, suite)?;
                let rates = rates.map(|csv| faults::rates(&csv.path, &csv.text, &named));
                return Ok(LoadedFaults {
                    rates: rates.transpose()?,
                    matrix: named,
                    mutants: None,
                });
            }
            Self::MutantsOut(directory) => {
                let mut out = read(&directory, suite)?;
                let broken = broken::discard(&mut out, suite, coverage);
                if !broken.is_empty() {
                    events::warn(format!(
                        "these tests fail without any mutation, so they catch no mutant:{}",
                        text::some_of(broken)
                    ));
                }
                out.fates
            }
            Self::Sample(size) => {
                let tool = CargoMutants::new(
                    project.workspace()?,
                    &invocation.request,
                    &invocation.nextest,
                )?;
                mutants::sample(&tool, size, *seed, suite)?
            }
        };
        let (matrix, census) = mutants::matrix(verdicts, suite)?;
        if matrix.is_empty() {
            return Err(Error::unfinished(format!("there are no faults to find: {census}")).hint(
                "test more mutants with `--mutants --sample N`, or add tests that catch them",
            ));
        }
        Ok(LoadedFaults { matrix, rates: None, mutants: Some(census) })
    }
}

fn applies(strategy: StrategyName, plan: &Plan) -> bool {
    match strategy {
        StrategyName::Fastest => plan.seconds.is_some(),
        // Without a scope it is `greedy-additional`.
        StrategyName::Relevant => plan.outside_scope.is_some(),
        _ => true,
    }
}

/// The faults that the plan's tests can find, or the hard ones among them.
fn faults_in_play(
    matrix: Matrix,
    rates: Option<Vec<f64>>,
    plan: &Plan,
    hard: bool,
) -> Result<Faults> {
    let fault_count = matrix.len();
    // Each fault keeps its index, by which its rate is found.
    let mut matrix: Vec<_> = matrix.into_iter().enumerate().collect();
    for (_, tests) in &mut matrix {
        tests.retain(|test| plan.candidates.binary_search(test).is_ok());
    }
    matrix.retain(|(_, tests)| !tests.is_empty());
    if matrix.is_empty() {
        return Err(Error::usage("no test that reveals a fault is among those chosen")
            .hint("leave out the flags that choose packages, targets or tests"));
    }
    if matrix.len() < fault_count {
        let lost = text::count(fault_count - matrix.len(), "fault");
        events::warn(format!("leaving out {lost} that none of the chosen tests reveals"));
    }
    if hard {
        matrix.retain(|(_, tests)| is_hard(tests, plan));
    }
    if matrix.is_empty() {
        return Err(Error::usage("no fault is hard: half of the tests or more reveal each one")
            .hint("leave out `--hard`"));
    }
    let rates: Option<Vec<f64>> =
        rates.map(|rates| matrix.iter().map(|&(fault, _)| rates[fault]).collect());
    if rates.as_ref().is_some_and(|rates| rates.iter().all(|&rate| rate == 0.0)) {
        return Err(Error::usage("every fault that takes part has the rate 0")
            .hint("give some a rate above 0, or leave out `--field-rates`"));
    }
    let mut faults =
        Faults::new(matrix.into_iter().map(|(_, tests)| tests), plan.suite.tests.len());
    faults.rates = rates;
    Ok(faults)
}
