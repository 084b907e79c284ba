use camino::Utf8PathBuf;
use clap::ArgGroup;

use super::flags::{FeatureFlags, ProjectFlags};
use super::output::Output;
use crate::error::{Exit, Result};
use crate::pipeline::tasks::learn::{self, LearnArgs};
use crate::selecting::usage::file::is_weight;
use crate::{events, text};

/// Learn from real use which code matters: from a run, or from recordings
#[derive(clap::Args)]
#[command(group = ArgGroup::new("use").required(true).multiple(true))]
#[command(after_help = "Examples:
  cargo covrel learn -- cargo run --example demo
  cargo covrel learn staging.info production.folded --weight 1,4
  cargo covrel learn --add server.profraw path/to/server")]
pub struct Learn {
    /// lcov, folded stacks, pprof, or .profraw and .profdata with the program that wrote them;
    /// `-` for stdin
    #[arg(value_name = "FILE", group = "use")]
    files: Vec<Utf8PathBuf>,
    /// Run this on an instrumented build, until it ends or you press Ctrl-C
    #[arg(last = true, value_name = "COMMAND", group = "use")]
    command: Vec<String>,
    /// How much each recording counts, whatever its length, separated by commas [default: they
    /// add up]
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = weight)]
    #[arg(allow_negative_numbers = true)]
    weight: Vec<f64>,
    /// Keep what was learned before
    #[arg(long)]
    add: bool,
    /// Learn nothing: say how much of the used code has changed, and exit with 100 if that is a quarter
    #[arg(long, group = "use", conflicts_with_all = ["files", "command", "weight", "add"])]
    check: bool,
    /// Write the usage here, or to stdout for `-` [default: covrel-usage.json at the workspace root]
    #[arg(long, short, value_name = "PATH")]
    output: Option<Utf8PathBuf>,
    #[command(flatten)]
    features: FeatureFlags,
    #[command(flatten)]
    project: ProjectFlags,
}

impl Learn {
    pub fn execute(self) -> Result<Exit> {
        let project = self.project.into();
        if self.check {
            learn::check(&project, self.output)?;
            return Ok(Exit::Success);
        }
        let args = LearnArgs {
            files: self.files,
            command: self.command,
            features: self.features.or_configured(&project)?,
            weights: self.weight,
            adds: self.add,
            output: self.output,
        };
        let (usage, path) = learn::learn(&project, args)?;
        Output::to(path.clone()).write(|out| text::write_json(out, &usage))?;
        if path != "-" {
            events::conclude("Learned", format!("{} in {path}", learn::summary(&usage)));
        }
        Ok(Exit::Success)
    }
}

fn weight(text: &str) -> Result<f64, &'static str> {
    match text.trim().trim_end_matches('%').parse() {
        Ok(number) if is_weight(number) => Ok(number),
        _ => Err("expected a number above 0, as in `3,1`"),
    }
}
