use camino::Utf8PathBuf;

use super::flags::{BranchFlag, ProjectFlags, SuiteFlags};
use crate::error::{Exit, Result};
use crate::events;
use crate::pipeline::SuiteOptions;
use crate::pipeline::tasks::collect;

/// Build the tests with instrumentation, into a nextest archive that other machines collect from
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  cargo covrel archive --workspace --archive-file target/tests.tar.zst"
)]
pub struct Archive {
    /// The file to write; its name ends in .tar.zst
    #[arg(long, value_name = "PATH")]
    archive_file: Utf8PathBuf,
    #[command(flatten)]
    branch: BranchFlag,
    #[command(flatten)]
    suite: SuiteFlags,
    #[command(flatten)]
    project: ProjectFlags,
}

impl Archive {
    pub fn execute(self) -> Result<Exit> {
        let suite_options = SuiteOptions { branch: self.branch.branch, ..self.suite.into() };
        collect::archive(&self.project.into(), &suite_options, &self.archive_file)?;
        events::conclude("Wrote", &self.archive_file);
        Ok(Exit::Success)
    }
}
