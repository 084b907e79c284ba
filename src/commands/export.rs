use super::output::Output;
use super::project::{Project, ProjectFlags};
use crate::error::{Exit, Result};
use crate::model::EntityKind;
use crate::store::jsonl;

/// Print the store's spectra as JSON Lines
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo covrel export --entity line --output spectra.jsonl")]
pub struct Export {
    /// Which spectra [default: region, or an imported store's kind]
    #[arg(long)]
    entity: Option<EntityKind>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    project: ProjectFlags,
}

impl Export {
    pub fn execute(self) -> Result<Exit> {
        let snapshot = Project::new(self.project).existing_store()?;
        super::edits::warn_of_missing_shards(&snapshot);
        let coverage = snapshot.coverage(self.entity)?;
        let (_, suite) = snapshot.close();
        self.output.write(|out| jsonl::write(&suite, &coverage, out))?;
        Ok(Exit::Success)
    }
}
