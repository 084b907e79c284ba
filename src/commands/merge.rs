use camino::Utf8PathBuf;

use super::project::{Project, ProjectFlags};
use crate::error::{Error, Exit, Result};
use crate::store::{Store, merge};
use crate::{report, text};

/// Join the stores of a collection's shards, in place of what the store holds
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
        let store = Project::new(self.project).store()?;
        let read = |path: &Utf8PathBuf| Store::new(path.clone()).open_existing()?.collection();
        let (first, others) = self.stores.split_first().expect("clap requires one");
        let mut joined = read(first)?;
        for path in others {
            let shard = read(path)?;
            if let Some(reason) = merge::mismatch(&joined, &shard) {
                return Err(Error::unfinished(format!(
                    "`{first}` and `{path}` are from different builds: {reason}"
                ))
                .hint("collect every shard from one `cargo covrel archive`, with the same flags"));
            }
            joined = merge::join(joined, shard);
        }
        let missing = joined.origin.missing_shards();
        if !missing.is_empty() && !self.allow_missing {
            return Err(Error::unfinished(format!(
                "these shards are missing:{}",
                text::some_of(missing)
            ))
            .hint("name their stores too, or go on without them with `--allow-missing`"));
        }
        store.write(&joined)?;
        report::summary::print_stored(&joined, store.path());
        Ok(Exit::Success)
    }
}
