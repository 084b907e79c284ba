use super::flags::{BuildFlags, ProjectFlags};
use super::output::Output;
use crate::error::{Exit, Result};
use crate::model::EntityKind;
use crate::pipeline::tasks::transfer;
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
    build: BuildFlags,
    #[command(flatten)]
    project: ProjectFlags,
}

impl Export {
    pub fn execute(self) -> Result<Exit> {
        let compilation = self.build.named();
        let (suite, coverage) =
            transfer::export(&self.project.into(), compilation.as_ref(), self.entity)?;
        self.output.write(|out| jsonl::write(&suite, &coverage, out))?;
        Ok(Exit::Success)
    }
}
