use camino::Utf8PathBuf;

use super::flags::ProjectFlags;
use crate::error::{Exit, Result};
use crate::pipeline::tasks::transfer;

/// Replace the store's spectra with those of a JSON Lines file
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  zcat spectra.jsonl.gz | cargo covrel import - --store other.db"
)]
pub struct Import {
    /// The spectra, or `-` for stdin
    file: Utf8PathBuf,
    #[command(flatten)]
    project: ProjectFlags,
}

impl Import {
    pub fn execute(self) -> Result<Exit> {
        transfer::import(&self.project.into(), &self.file)?;
        Ok(Exit::Success)
    }
}
