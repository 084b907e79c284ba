use camino::Utf8PathBuf;

use super::flags::ProjectFlags;
use crate::error::{Exit, Result};
use crate::pipeline::tasks::transfer;

/// Join the stores of a collection's shards, into the store
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo covrel merge target/shards/*.db")]
pub struct Merge {
    /// The shards' stores
    #[arg(required = true, value_name = "STORE")]
    stores: Vec<Utf8PathBuf>,
    /// Write the store even if shards are missing
    #[arg(long)]
    allow_missing: bool,
    #[command(flatten)]
    project: ProjectFlags,
}

impl Merge {
    pub fn execute(self) -> Result<Exit> {
        let (first, others) = self.stores.split_first().expect("clap requires one");
        transfer::merge(&self.project.into(), first, others, self.allow_missing)?;
        Ok(Exit::Success)
    }
}
