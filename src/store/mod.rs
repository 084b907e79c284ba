//! The store: one SQLite file that holds one collection. docs/formats.md describes its tables.

mod blob;
pub mod findings;
pub mod jsonl;
pub mod merge;
mod read;
mod write;

use std::fmt::Display;
use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use rusqlite::{Connection, ErrorCode, OpenFlags};

use crate::error::{Error, Result};
pub use read::Snapshot;

/// `CVRL`, in the field that SQLite keeps for telling applications' files apart.
const APPLICATION_ID: i32 = 0x4356_524c;
/// Any change to the tables or to the encoding of a value needs a new number and a migration.
const FORMAT: i32 = 1;

#[derive(Clone, Debug)]
pub struct Store {
    path: Utf8PathBuf,
}

/// What can go wrong inside the store, before its path is attached.
enum Fault {
    Foreign,
    Newer(i32),
    Damaged(String),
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
        Self { path }
    }

    pub fn path(&self) -> &Utf8Path {
        &self.path
    }

    fn connect(&self, extra: OpenFlags) -> Result<Connection, Fault> {
        // Even a reader opens for writing where it may, to roll back what a killed writer left.
        // The leading directory keeps names such as `:memory:` and `file:x` ordinary.
        let path = Utf8Path::new(".").join(&self.path);
        let connection =
            Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | extra)?;
        connection.busy_timeout(Duration::from_secs(120))?;
        Ok(connection)
    }

    fn explain(&self, fault: Fault) -> Error {
        let path = &self.path;
        match fault {
            Fault::Foreign => Error::unfinished(format!("`{path}` is not a covrel store"))
                .hint("the file was left as it is; give `--store` another path"),
            Fault::Newer(format) => Error::unfinished(format!(
                "the store `{path}` has format {format}, and this release knows formats up to {FORMAT}"
            ))
            .hint("upgrade with `cargo install --locked cargo-covrel`, or give `--store` another path"),
            Fault::Damaged(reason) => Error::unfinished(format!("the store `{path}` is damaged: {reason}"))
                .hint("move the file away, then run `cargo covrel collect`"),
            Fault::Sqlite(error) => Error::unfinished(format!("cannot use the store `{path}`: {error}"))
                .hint("check that `--store` names a file that you may write, on a disk with room"),
        }
    }
}

/// Whether the database holds a collection. A new, empty one does not; anything else is a fault.
fn is_filled(connection: &Connection) -> Result<bool, Fault> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
    match (pragma("application_id")?, pragma("user_version")?) {
        (APPLICATION_ID, FORMAT) => Ok(true),
        (APPLICATION_ID, format) if format > FORMAT => Err(Fault::Newer(format)),
        (0, 0) if pragma("schema_version")? == 0 => Ok(false),
        _ => Err(Fault::Foreign),
    }
}

/// Whether a file's bytes are a store's, by the application id in SQLite's header.
pub fn is_store(bytes: &[u8]) -> bool {
    bytes.starts_with(b"SQLite format 3\0")
        && bytes.get(68..72) == Some(&APPLICATION_ID.to_be_bytes())
}
