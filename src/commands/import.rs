use camino::Utf8PathBuf;

use super::project::{Project, ProjectFlags};
use crate::error::{Error, Exit, Result};
use crate::store::jsonl;
use crate::{report, text};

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
        let store = Project::new(self.project).store()?;
        let collection = if self.file == "-" {
            jsonl::read("stdin", text::decode(std::io::stdin()))?
        } else {
            jsonl::read(
                self.file.as_str(),
                text::decode(fs_err::File::open(&self.file).map_err(Error::usage)?),
            )?
        };
        store.write(&collection)?;
        report::summary::print_stored(&collection, store.path());
        Ok(Exit::Success)
    }
}
