use camino::Utf8PathBuf;
use clap::ArgGroup;
use clap::builder::RangedU64ValueParser;

use super::flags::{CountingFlags, ProjectFlags, SuiteFlags};
use super::output::Output;
use crate::error::{Error, Exit, Result};
use crate::model::Confidence;
use crate::pipeline::tasks::evaluate::{self, Csv, EvaluateArgs, FaultList};
use crate::selecting::evaluate::Experiment;
use crate::selecting::strategy::StrategyName;
use crate::{events, limits, text};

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
    /// CSV with the header `fault,rate`: how often each fault strikes in real use
    #[arg(long, value_name = "FILE", conflicts_with = "mutants")]
    field_rates: Option<Utf8PathBuf>,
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
    #[arg(long, value_name = "N", value_parser = up_to(10_000), conflicts_with = "usage")]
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
    /// Also measure what this confidence achieves and costs, with each fault as an edit
    #[arg(long, value_name = "C", allow_negative_numbers = true)]
    confidence: Option<Confidence>,
    /// How to print the results
    #[arg(long, default_value = "text")]
    format: Format,
    #[command(flatten)]
    counting: CountingFlags,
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

impl Evaluate {
    pub fn execute(self) -> Result<Exit> {
        let args = EvaluateArgs {
            suite_options: self.suite.into(),
            counting: self.counting.into(),
            faults: fault_list(self.faults, self.field_rates, self.mutants.flatten(), self.sample)?,
            hard: self.hard,
            confidence: self.confidence,
            experiment: Experiment {
                strategies: self.strategy,
                baseline: self.baseline,
                repetitions: self.random_profiles.unwrap_or(self.repetitions),
                random_profiles: self.random_profiles.is_some(),
            },
        };
        let report = evaluate::evaluate(&self.project.into(), args)?;
        self.output.write(|out| match self.format {
            Format::Text => report.text(out),
            Format::Json => report.json(out),
            Format::Html => report.html(out),
        })?;
        if !matches!(self.format, Format::Text) {
            events::conclude("Finished", report.conclusion());
        }
        Ok(Exit::Success)
    }
}

/// Reads the CSV files at once, so that a wrong path shows before a collection starts.
fn fault_list(
    faults_file: Option<Utf8PathBuf>,
    rates_file: Option<Utf8PathBuf>,
    mutants_out: Option<Utf8PathBuf>,
    sample: Option<usize>,
) -> Result<FaultList> {
    if let Some(path) = faults_file {
        let matrix = read_csv(path)?;
        let rates = rates_file.map(read_csv).transpose()?;
        return Ok(FaultList::Csv { matrix, rates });
    }
    match (mutants_out, sample) {
        (Some(_), Some(_)) => {
            Err(Error::usage("`--sample` does not apply to mutants that are already tested")
                .hint("leave out either `--sample` or the directory"))
        }
        (Some(directory), None) => Ok(FaultList::MutantsOut(directory)),
        (None, size) => Ok(FaultList::Sample(size.unwrap_or(DEFAULT_SAMPLE))),
    }
}

fn read_csv(path: Utf8PathBuf) -> Result<Csv> {
    let text = text::read_at_most(&path, limits::DATA_BYTES)?;
    Ok(Csv { path, text })
}
