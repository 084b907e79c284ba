use super::flags::ProjectFlags;
use crate::error::{Exit, Result};
use crate::pipeline::tasks::housekeeping;

/// Remove the store and the instrumented builds
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo covrel clean --keep-store")]
pub struct Clean {
    /// Remove only the builds
    #[arg(long)]
    keep_store: bool,
    #[command(flatten)]
    project: ProjectFlags,
}

impl Clean {
    pub fn execute(self) -> Result<Exit> {
        housekeeping::clean(&self.project.into(), self.keep_store)?;
        Ok(Exit::Success)
    }
}
