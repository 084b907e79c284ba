use super::flags::SuiteFlags;
use super::project::{Project, ProjectFlags};
use crate::config::draft::draft;
use crate::console;
use crate::error::{Error, Exit, Result};
use crate::model::Suite;
use crate::toolchain::nextest;

/// Draft a covrel.toml, with partitions from the suite's binaries and modules
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo covrel init --workspace")]
pub struct Init {
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    /// Write the draft here instead, or to stdout for `-`
    #[arg(long, short, value_name = "PATH")]
    output: Option<camino::Utf8PathBuf>,
    #[command(flatten)]
    suite: SuiteFlags,
    #[command(flatten)]
    project: ProjectFlags,
}

impl Init {
    pub fn execute(self) -> Result<Exit> {
        let project = Project::new(self.project);
        let path = self.output.map_or_else(|| project.config_path(), Ok)?;
        if path.exists() && !self.force {
            return Err(Error::usage(format!("`{path}` already exists"))
                .hint("see a fresh draft with `--output -`, or replace the file with `--force`"));
        }
        let suite = match project.open_store()? {
            Some(snapshot) => snapshot.close().1,
            None => list(&project, &self.suite)?,
        };
        super::output::Output::to(path.clone())
            .write(|out| out.write_all(draft(&suite).as_bytes()))?;
        if path != "-" {
            console::status("Drafted", format!("{path}; now set each partition's usage"));
        }
        Ok(Exit::Success)
    }
}

/// Asks nextest for the tests, without running them.
fn list(project: &Project, flags: &SuiteFlags) -> Result<Suite> {
    let nextest = flags.nextest_options(project)?;
    let request = flags.workspace_request(project, &nextest.config)?;
    nextest::list(project.workspace()?, &request, &nextest)
}
