//! The store: one SQLite file that holds the log of passes, a collection for each build, and a history
//! of runs. docs/formats.md describes its parts.

mod collections;
mod file;
mod findings;
pub mod folder;
mod history;
pub mod jsonl;
mod logs;
mod matrix;
pub mod merge;
mod migration;
mod parts;
mod stored;
#[cfg(test)]
mod tests;
mod witnesses;
mod worktrees;
mod write;

use std::fmt::Display;
use std::sync::Arc;

use camino::{Utf8Path, Utf8PathBuf};
pub use collections::Rank;
use rusqlite::ErrorCode;
pub use stored::{Snapshot, Stored};
pub use witnesses::Shelf;
pub use worktrees::Sharing;
pub use write::Update;

use crate::error::{Error, Result};
use crate::limits;
use crate::model::Test;
use crate::text::PathSet;

/// `CVRL`, in the field that SQLite keeps for telling applications' files apart.
const APPLICATION_ID: i32 = 0x4356_524c;
/// Any change to the names of the parts or to the encoding of one needs a new number and a migration.
const FORMAT: i32 = 3;

#[derive(Clone)]
pub struct Store {
    path: Utf8PathBuf,
    workspace: Option<Arc<Workplace>>,
}

/// What a migration needs to know of the workspace that a store describes.
struct Workplace {
    root: Utf8PathBuf,
    /// The paths of each `[[inputs]]` rule.
    rules: Vec<PathSet>,
}

/// What can go wrong inside the store, before its path is attached.
enum Fault {
    Foreign,
    Newer(i32),
    Damaged(String),
    Swollen,
    Sqlite(rusqlite::Error),
}

impl Fault {
    fn damaged(reason: impl Display) -> Self {
        Self::Damaged(reason.to_string())
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase) => Self::Foreign,
            None | Some(ErrorCode::DatabaseCorrupt | ErrorCode::Unknown) => Self::damaged(error),
            Some(_) => Self::Sqlite(error),
        }
    }
}

impl Store {
    pub fn new(path: Utf8PathBuf) -> Self {
        Self { path, workspace: None }
    }

    /// Tells a migration which files are private. `rules` are the paths of each `[[inputs]]` rule.
    pub fn of_workspace(self, root: &Utf8Path, rules: Vec<PathSet>) -> Self {
        Self { workspace: Some(Arc::new(Workplace { root: root.to_owned(), rules })), ..self }
    }

    pub fn path(&self) -> &Utf8Path {
        &self.path
    }

    fn attach<T>(&self, result: Result<T, Fault>) -> Result<T> {
        result.map_err(|fault| self.explain(fault))
    }

    fn explain(&self, fault: Fault) -> Error {
        let path = &self.path;
        match fault {
            Fault::Foreign => Error::unfinished(format!("`{path}` is not a covrel store"))
                .hint("the file was left as it is; give `--store` another path"),
            Fault::Newer(format) => Error::unfinished(format!(
                "the store `{path}` has format {format}, and this release knows formats up to {FORMAT}"
            ))
            .hint("install the release of covrel that wrote it, or give `--store` another path"),
            Fault::Damaged(reason) => Error::unfinished(format!("the store `{path}` is damaged: {reason}"))
                .hint("remove it with `cargo covrel clean`, then run `cargo covrel collect`"),
            Fault::Swollen => Error::unfinished(format!(
                "the store `{path}` unpacks to more than the limit, which is {} MiB plus {} times its size",
                limits::STORE_ALLOWANCE >> 20,
                limits::STORE_EXPANSION
            ))
            .hint("no collection gives such a file; move it away, then run `cargo covrel collect`"),
            Fault::Sqlite(error) => Error::unfinished(format!("cannot use the store `{path}`: {error}"))
                .hint("check that `--store` names a file that you may write, on a disk with room"),
        }
    }
}

/// Checks tests that were read from a file.
fn in_order(tests: Vec<Test>) -> Result<Vec<Test>, Fault> {
    match tests.is_sorted_by(|a, b| a.name < b.name) {
        true => Ok(tests),
        false => Err(Fault::damaged("its tests are out of order")),
    }
}
