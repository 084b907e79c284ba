use camino::Utf8PathBuf;

use super::flags::{ProjectFlags, SuiteFlags, UsageFlags};
use super::output::Output;
use crate::error::{Error, Exit, Result};
use crate::events;
use crate::pipeline::Project;
use crate::pipeline::tasks::housekeeping;

/// Draft a covrel.toml, with partitions from the suite's binaries and modules
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo covrel init --workspace")]
pub struct Init {
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    /// Write the draft here instead, or to stdout for `-`
    #[arg(long, short, value_name = "PATH")]
    output: Option<Utf8PathBuf>,
    #[command(flatten)]
    usage: UsageFlags,
    #[command(flatten)]
    suite: SuiteFlags,
    #[command(flatten)]
    project: ProjectFlags,
}

impl Init {
    pub fn execute(self) -> Result<Exit> {
        let project = Project::from(self.project);
        let path = match self.output {
            Some(path) => path,
            None => project.config_path()?,
        };
        if path.exists() && !self.force {
            return Err(Error::usage(format!("`{path}` already exists"))
                .hint("see a fresh draft with `--output -`, or replace the file with `--force`"));
        }
        let (draft, is_fitted) =
            housekeeping::draft(&project, &self.suite.into(), &self.usage.into())?;
        Output::to(path.clone()).write(|out| out.write_all(draft.as_bytes()))?;
        if path != "-" {
            let next = if is_fitted {
                ", with the learned usage"
            } else {
                "; now set each partition's usage"
            };
            events::conclude("Drafted", format!("{path}{next}"));
        }
        Ok(Exit::Success)
    }
}
