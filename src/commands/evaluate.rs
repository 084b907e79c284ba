use camino::Utf8PathBuf;
use clap::builder::RangedU64ValueParser;
use clap::{ArgGroup, ValueEnum};

use super::flags::SuiteFlags;
use super::output::Output;
use super::project::{Project, ProjectFlags};
use super::ranking::{PlanFlags, Prepared};
use crate::error::{Error, Exit, Result};
use crate::evaluate::Experiment;
use crate::evaluate::faults::{self, Faults, Matrix};
use crate::evaluate::mutants::{self, Census};
use crate::model::Budget;
use crate::report::evaluation::Report;
use crate::selection::Plan;
use crate::strategy::StrategyName;
use crate::toolchain::mutants::{CargoMutants, read};
use crate::{console, text};

const DEFAULT_SAMPLE: usize = 100;

/// Compare strategies against known faults, or against mutants of your code
#[derive(clap::Args)]
#[command(group = ArgGroup::new("matrix").required(true))]
#[command(after_help = "Examples:\n  cargo covrel evaluate --mutants\n  \
    cargo covrel evaluate --faults faults.csv --random-profiles 50 --format html -o report.html")]
pub struct Evaluate {
    /// CSV with the header `fault,binary,test`: a row for each test that reveals a fault
    #[arg(long, value_name = "FILE", group = "matrix")]
    faults: Option<Utf8PathBuf>,
    /// Run cargo-mutants for the faults, or read them from this `mutants.out`
    #[arg(long, value_name = "DIR", group = "matrix")]
    mutants: Option<Option<Utf8PathBuf>>,
    /// How many mutants to test [default: 100]
    #[arg(long, value_name = "N", conflicts_with = "faults", value_parser = up_to(1_000_000))]
    sample: Option<usize>,
    /// Keep only the faults that under half of the tests reveal
    #[arg(long)]
    hard: bool,
    /// Repeat with this many random usages of the partitions, instead of yours
    #[arg(long, value_name = "N", value_parser = up_to(10_000))]
    random_profiles: Option<usize>,
    /// Repeat with this many seeds
    #[arg(long, value_name = "N", default_value = "50", value_parser = up_to(10_000))]
    #[arg(conflicts_with = "random_profiles")]
    repetitions: usize,
    /// The strategies to compare, separated by commas [default: all that apply]
    #[arg(long, value_delimiter = ',')]
    strategy: Vec<StrategyName>,
    /// The strategy that the others are compared with
    #[arg(
        long,
        value_name = "STRATEGY",
        default_value = "operational",
        hide_possible_values = true
    )]
    baseline: StrategyName,
    /// How to print the results
    #[arg(long, default_value = "text")]
    format: Format,
    #[command(flatten)]
    plan: PlanFlags,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    suite: SuiteFlags,
    #[command(flatten)]
    project: ProjectFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// One page, with the curves
    Html,
}

fn up_to(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}

/// Where the faults come from.
enum Source {
    Csv { path: Utf8PathBuf, text: String },
    MutantsOut(Utf8PathBuf),
    Sample(usize),
}

impl Evaluate {
    pub fn execute(self) -> Result<Exit> {
        let source = Source::new(self.faults, self.mutants.flatten(), self.sample)?;
        let project = Project::new(self.project);
        // `fastest` is the one strategy that a store may be unable to serve.
        let named = || self.strategy.iter().copied().chain([self.baseline]);
        let neediest = named().find(|&name| name == StrategyName::Fastest).unwrap_or_default();
        let prepared = self.plan.prepare(&project, &self.suite, neediest, Budget::Everything)?;
        let plan = &prepared.plan;

        let (matrix, mutants) = source.load(&project, &prepared)?;
        let faults = faults_in_play(matrix, plan, self.hard)?;
        let mut wanted = if self.strategy.is_empty() { applicable(plan) } else { self.strategy };
        wanted.push(self.baseline);
        let mut strategies = StrategyName::value_variants().to_vec();
        strategies.retain(|strategy| wanted.contains(strategy));
        let experiment = Experiment {
            strategies,
            baseline: self.baseline,
            repetitions: self.random_profiles.unwrap_or(self.repetitions),
            random_profiles: self.random_profiles.is_some(),
        };
        let strategies = text::count(experiment.strategies.len(), "strategy");
        console::status(
            "Replaying",
            format!("{strategies} against {}", text::count(faults.len(), "fault")),
        );

        let evaluation = experiment.run(plan, &faults);
        let report = Report { hard: self.hard, mutants, evaluation };
        self.output.write(|out| match self.format {
            Format::Text => report.text(out),
            Format::Json => report.json(out),
            Format::Html => report.html(out),
        })?;
        if !matches!(self.format, Format::Text) {
            console::status("Finished", report.conclusion());
        }
        Ok(Exit::Success)
    }
}

impl Source {
    /// Fails on what it can before a collection starts.
    fn new(
        csv: Option<Utf8PathBuf>,
        out: Option<Utf8PathBuf>,
        sample: Option<usize>,
    ) -> Result<Self> {
        match (csv, out, sample) {
            (Some(path), ..) => {
                Ok(Self::Csv { text: text::read_at_most(&path, crate::limits::DATA_BYTES)?, path })
            }
            (_, Some(_), Some(_)) => {
                Err(Error::usage("`--sample` does not apply to mutants that are already tested")
                    .hint("leave out either `--sample` or the directory"))
            }
            (_, Some(directory), None) => Ok(Self::MutantsOut(directory)),
            (None, None, size) => Ok(Self::Sample(size.unwrap_or(DEFAULT_SAMPLE))),
        }
    }

    fn load(self, project: &Project, prepared: &Prepared) -> Result<(Matrix, Option<Census>)> {
        let Prepared { plan: Plan { suite, seed, .. }, request, nextest, .. } = prepared;
        let verdicts = match self {
            Self::Csv { path, text } => return Ok((faults::parse(&path, &text, suite)?, None)),
            Self::MutantsOut(directory) => read(&directory, suite)?,
            Self::Sample(size) => {
                let tool = CargoMutants::new(project.workspace()?, request, nextest)?;
                mutants::sample(&tool, size, *seed, suite)?
            }
        };
        let (matrix, census) = mutants::matrix(verdicts, suite)?;
        if matrix.is_empty() {
            return Err(Error::unfinished(format!("there are no faults to find: {census}")).hint(
                "test more mutants with `--mutants --sample N`, or add tests that catch them",
            ));
        }
        Ok((matrix, Some(census)))
    }
}

fn applicable(plan: &Plan) -> Vec<StrategyName> {
    let applies = |strategy: &StrategyName| match strategy {
        StrategyName::Fastest => plan.seconds.is_some(),
        // Without a scope it is `greedy-additional`.
        StrategyName::Relevant => plan.outside_scope.is_some(),
        _ => true,
    };
    StrategyName::value_variants().iter().copied().filter(applies).collect()
}

/// The faults that the plan's tests can find, or the hard ones among them.
fn faults_in_play(mut matrix: Matrix, plan: &Plan, hard: bool) -> Result<Faults> {
    let all = matrix.len();
    for tests in &mut matrix {
        tests.retain(|test| plan.candidates.binary_search(test).is_ok());
    }
    matrix.retain(|tests| !tests.is_empty());
    if matrix.is_empty() {
        return Err(Error::usage("no test that reveals a fault is among those chosen")
            .hint("leave out the flags that choose packages, targets or tests"));
    }
    if matrix.len() < all {
        let lost = text::count(all - matrix.len(), "fault");
        console::warn(format!("leaving out {lost} that none of the chosen tests reveals"));
    }
    matrix.retain(|tests| !hard || 2 * tests.len() < plan.candidates.len());
    if matrix.is_empty() {
        return Err(Error::usage("no fault is hard: half of the tests or more reveal each one")
            .hint("leave out `--hard`"));
    }
    Ok(Faults::new(matrix, plan.suite.tests.len()))
}
