use camino::{Utf8Path, Utf8PathBuf};
use clap::ValueEnum;

use super::output::Output;
use super::project::{Project, ProjectFlags};
use crate::assess::{self, Profile, Settings, bound};
use crate::config::Config;
use crate::coupling::{Coupling, Sources};
use crate::driver::{Build, Driver, Features, Flavour, Worker};
use crate::error::{Error, Exit, Result};
use crate::report::{self, assessment};
use crate::toolchain::workspace::Workspace;
use crate::{console, text};

const DEFAULT_SAMPLES: usize = 10_000;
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
    /// Generations of the genetic search; 0 gives a plain random sample
    #[arg(long, value_name = "N", default_value = "10")]
    generations: usize,
    /// Sets of inputs in each generation
    #[arg(long, value_name = "N", default_value = "10", value_parser = at_least::<2>)]
    population: usize,
    /// The only source of chance
    #[arg(long, value_name = "N", default_value = "0")]
    seed: u64,
    /// What to print
    #[arg(long, default_value = "text", help_heading = "Output")]
    format: Format,
    /// Also write the chosen inputs to this file, as CSV
    #[arg(long, value_name = "PATH", help_heading = "Output")]
    inputs: Option<Utf8PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    features: Features,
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
        let samples = self.samples()?;
        let project = Project::new(self.project);
        let (workspace, config) = (project.workspace()?, project.config()?);
        let operations = config.operations()?;
        if operations.list.is_empty() {
            let message =
                format!("`{}` has no `[operations]` to draw inputs for", project.config_path()?);
            return Err(Error::usage(message).hint(
                "a written test suite is no random sample, so it gives no bound; describe a use, as in\n\
                 [operations.parse]\ncall = \"app::parse(&text)\"\ninputs.text = { type = \"str\", max_len = 20 }",
            ));
        }
        let settings = Settings {
            samples,
            confidence: self.confidence,
            target: self.target,
            generations: self.generations,
            population: self.population,
            seed: self.seed,
            thresholds: config.thresholds()?,
            lists_inputs: self.inputs.is_some(),
        };
        let profile = Profile::new(&operations)?;
        let build = Build {
            flavour: Flavour::Trace,
            measured: config.assessed_packages(),
            features: self.features,
            branch: false,
        };
        let driver = Driver::build(workspace, &operations, &build)?;
        let worker = driver.worker()?;
        let coupling = analyze(workspace, config, &driver, &worker)?;
        let found = assess::assess(&profile, worker, coupling, &settings)?;

        if self.format != Format::Text {
            assessment::warn(&found);
        }
        self.output.write(|out| match self.format {
            Format::Text => out.write_all(assessment::text(&found).as_bytes()),
            Format::Json => report::write_json(out, &found),
            Format::Html => out.write_all(assessment::html(&found).as_bytes()),
        })?;
        if let Some(path) = self.inputs {
            Output::to(path).write(|out| assessment::csv(out, &operations.list, &found))?;
        }
        console::status("Assessed", assessment::verdict(&found));
        Ok(if found.passed() { Exit::Success } else { Exit::TestFailed })
    }

    fn samples(&self) -> Result<usize> {
        let needed = self.target.map(|target| bound::samples_for(target, self.confidence));
        let samples = self.samples.or(needed).unwrap_or(DEFAULT_SAMPLES);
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

fn analyze(
    workspace: &Workspace,
    config: &Config,
    driver: &Driver,
    worker: &Worker<'_>,
) -> Result<Coupling> {
    let sources = Sources {
        root: workspace.root(),
        packages: &driver.packages,
        unmeasured: &driver.unmeasured,
        groups: &config.component_groups(),
        read: &|path: &Utf8Path| text::read(path).ok(),
    };
    let ir = driver.ir.iter().map(fs_err::read_to_string).collect::<Result<Vec<_>, _>>()?;
    let coupling =
        Coupling::new(&ir, &fs_err::read(&driver.executable)?, worker.layout(), &sources)?;
    config.check_groups(&coupling.components)?;
    let (pairs, components) = (
        text::count(coupling.pairs.len(), "def-use pair"),
        text::count(coupling.components.len(), "component"),
    );
    console::status("Found", format!("{pairs} between {components}"));
    Ok(coupling)
}

fn probability(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number| *number > 0.0 && *number < 1.0);
    number.ok_or("expected a number between 0 and 1, such as 0.99 or 1e-4")
}

fn at_least<const LEAST: usize>(text: &str) -> Result<usize, String> {
    text.parse()
        .ok()
        .filter(|number| *number >= LEAST)
        .ok_or(format!("expected a whole number, {LEAST} or more"))
}
