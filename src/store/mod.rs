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

/// The path of a store. Each method opens the file anew, so this holds no lock.
#[derive(Clone)]
pub struct Store {
    path: Utf8PathBuf,
    workspace: Option<Arc<WorkspaceInfo>>,
}

/// What a migration needs to know of the workspace that a store describes.
struct WorkspaceInfo {
    root: Utf8PathBuf,
    /// The paths of each `[[inputs]]` rule.
    rules: Vec<PathSet>,
}

/// What can go wrong inside the store, before its path is attached.
enum StoreError {
    /// The file is no store of ours.
    Foreign,
    /// It has this format, which a later release has written.
    Newer(i32),
    Damaged(String),
    /// It unpacks to more than the limit.
    Swollen,
    Sqlite(rusqlite::Error),
}

impl StoreError {
    fn damaged(reason: impl Display) -> Self {
        Self::Damaged(reason.to_string())
    }
}

impl From<rusqlite::Error> for StoreError {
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
        Self { workspace: Some(Arc::new(WorkspaceInfo { root: root.to_owned(), rules })), ..self }
    }

    pub fn path(&self) -> &Utf8Path {
        &self.path
    }

    /// Turns a [`StoreError`] into an error that names the store.
    fn attach<T>(&self, result: Result<T, StoreError>) -> Result<T> {
        result.map_err(|error| self.explain(error))
    }

    fn explain(&self, error: StoreError) -> Error {
        let path = &self.path;
        match error {
            StoreError::Foreign => Error::unfinished(format!("`{path}` is not a covrel store"))
                .hint("the file was left as it is; give `--store` another path"),
            StoreError::Newer(format) => Error::unfinished(format!(
                "the store `{path}` has format {format}, and this release knows formats up to {FORMAT}"
            ))
            .hint("install the release of covrel that wrote it, or give `--store` another path"),
            StoreError::Damaged(reason) => Error::unfinished(format!("the store `{path}` is damaged: {reason}"))
                .hint("remove it with `cargo covrel clean`, then run `cargo covrel collect`"),
            StoreError::Swollen => Error::unfinished(format!(
                "the store `{path}` unpacks to more than the limit, which is {} MiB plus {} times its size",
                limits::STORE_ALLOWANCE >> 20,
                limits::STORE_EXPANSION
            ))
            .hint("no collection gives such a file; move it away, then run `cargo covrel collect`"),
            StoreError::Sqlite(error) => Error::unfinished(format!("cannot use the store `{path}`: {error}"))
                .hint("check that `--store` names a file that you may write, on a disk with room"),
        }
    }
}

/// Checks that tests from a file are sorted and distinct, as a `Suite` needs them.
fn in_order(tests: Vec<Test>) -> Result<Vec<Test>, StoreError> {
    if !tests.is_sorted_by(|a, b| a.name < b.name) {
        return Err(StoreError::damaged("its tests are out of order"));
    }
    Ok(tests)
}
