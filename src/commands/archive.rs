use camino::Utf8PathBuf;

use super::flags::SuiteFlags;
use super::project::{Project, ProjectFlags};
use crate::collect;
use crate::error::{Exit, Result};

/// Build the tests with instrumentation, into a nextest archive that other machines collect from
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  cargo covrel archive --workspace --archive-file target/tests.tar.zst"
)]
pub struct Archive {
    /// The file to write; its name ends in .tar.zst
    #[arg(long, value_name = "PATH")]
    archive_file: Utf8PathBuf,
    /// Record branches too, with an unstable compiler option
    #[arg(long)]
    branch: bool,
    #[command(flatten)]
    suite: SuiteFlags,
    #[command(flatten)]
    project: ProjectFlags,
}

impl Archive {
    pub fn execute(self) -> Result<Exit> {
        let project = Project::new(self.project);
        let nextest = self.suite.nextest_options(&project)?;
        let request = self.suite.workspace_request(&project, &nextest.config)?;
        collect::create_archive(
            &self.archive_file,
            project.workspace()?,
            &request,
            &nextest,
            self.branch,
        )?;
        Ok(Exit::Success)
    }
}
