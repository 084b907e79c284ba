use camino::Utf8PathBuf;
use clap::ValueEnum;

use super::flags::{FeatureFlags, ProjectFlags, SeedFlag, percentage};
use super::output::Output;
use crate::error::{Error, Exit, Result};
use crate::pipeline::tasks::assess;
use crate::probing::assess::{Settings, bound, report as assessment};
use crate::{events, text};

const DEFAULT_SAMPLES: usize = 10_000;
/// With `--allow-failures`, the sample is large enough to meet the target despite this many.
const SPARE_FAILURES: usize = 2;
/// Every input that is run stays in memory, at 100 bytes or more.
const MOST_INPUTS: f64 = 1e8;

/// Bound the probability of failure in operation, with a sample that covers how components interact
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo covrel assess --target 1e-4 --confidence 0.99")]
pub struct Assess {
    /// How many inputs to draw [default: as many as --target needs, or 10000]
    #[arg(long, value_name = "N", value_parser = at_least::<1>)]
    samples: Option<usize>,
    /// The confidence of the bound
    #[arg(long, value_name = "C", default_value = "0.99", value_parser = probability)]
    confidence: f64,
    /// Fail unless the bound is this probability of failure or less
    #[arg(long, value_name = "P", value_parser = probability)]
    target: Option<f64>,
    /// Do not fail for a failing input: with --target, the bound alone decides
    #[arg(long)]
    allow_failures: bool,
    /// Fail if the sample runs less than this share of the regions that the operations can reach
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    fail_under: Option<f64>,
    /// Generations of the genetic search; 0 gives a plain random sample
    #[arg(long, value_name = "N", default_value = "10")]
    generations: usize,
    /// Sets of inputs in each generation
    #[arg(long, value_name = "N", default_value = "10", value_parser = at_least::<2>)]
    population: usize,
    #[command(flatten)]
    seed: SeedFlag,
    /// What to print
    #[arg(long, default_value = "text", help_heading = "Output")]
    format: Format,
    /// Also write the chosen inputs to this file, as CSV
    #[arg(long, value_name = "PATH", help_heading = "Output")]
    inputs: Option<Utf8PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    features: FeatureFlags,
    #[command(flatten)]
    project: ProjectFlags,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Json,
    Html,
}

impl Assess {
    pub fn execute(self) -> Result<Exit> {
        let settings = Settings {
            samples: self.samples()?,
            confidence: self.confidence,
            target: self.target,
            allows_failures: self.allow_failures,
            fail_under: self.fail_under,
            generations: self.generations,
            population: self.population,
            seed: self.seed.seed,
            thresholds: Default::default(),
            lists_inputs: self.inputs.is_some(),
        };
        let project = self.project.into();
        let features = self.features.or_configured(&project)?;
        let (found, operations) = assess::assess(&project, features, settings)?;
        // The text report includes the warnings itself.
        if self.format != Format::Text {
            assessment::warn(&found);
        }
        self.output.write(|out| match self.format {
            Format::Text => out.write_all(assessment::text(&found).as_bytes()),
            Format::Json => text::write_json(out, &found),
            Format::Html => out.write_all(assessment::html(&found).as_bytes()),
        })?;
        if let Some(path) = self.inputs {
            Output::to(path).write(|out| assessment::csv(out, &operations, &found))?;
        }
        events::conclude("Assessed", assessment::verdict(&found));
        Ok(Exit::of_tests(found.passed()))
    }

    /// How many inputs to draw. Fails if the search over that many would not fit in memory.
    fn samples(&self) -> Result<usize> {
        let spare_failures = if self.allow_failures { SPARE_FAILURES } else { 0 };
        let samples = match (self.samples, self.target) {
            (Some(samples), _) => samples,
            (None, Some(target)) => bound::samples_despite(spare_failures, target, self.confidence),
            (None, None) => DEFAULT_SAMPLES,
        };
        // The search draws a whole sample for each set, and more inputs in each generation.
        let sets = match self.generations {
            0 => 1.0,
            generations => self.population as f64 * (1.0 + generations as f64 / 10.0),
        };
        if samples as f64 * sets > MOST_INPUTS {
            return Err(Error::usage(format!(
                "{} would mean running more than {MOST_INPUTS} inputs",
                text::count(samples, "sample")
            ))
            .hint("ask for fewer samples or a higher target, or pass `--generations 0`"));
        }
        Ok(samples)
    }
}

fn probability(text: &str) -> Result<f64, &'static str> {
    match text.parse() {
        Ok(number) if number > 0.0 && number < 1.0 => Ok(number),
        _ => Err("expected a number between 0 and 1, such as 0.99 or 1e-4"),
    }
}

fn at_least<const LEAST: usize>(text: &str) -> Result<usize, String> {
    match text.parse() {
        Ok(number) if number >= LEAST => Ok(number),
        _ => Err(format!("expected a whole number, {LEAST} or more")),
    }
}
