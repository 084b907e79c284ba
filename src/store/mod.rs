//! The store: one SQLite file that holds a collection for each build, and a history of runs.
//! docs/formats.md describes its tables.

mod blob;
mod findings;
mod format_1;
mod history;
pub mod jsonl;
pub mod merge;
mod read;
mod stored;
mod tables;
#[cfg(test)]
mod tests;
mod write;

use std::fmt::Display;
use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
pub use read::Snapshot;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use serde::Serialize;
use serde::de::{DeserializeOwned, IntoDeserializer, value};
pub use stored::Stored;
pub use write::Rank;

use crate::error::{Error, Result};
use crate::limits;

/// `CVRL`, in the field that SQLite keeps for telling applications' files apart.
const APPLICATION_ID: i32 = 0x4356_524c;
/// Any change to the tables or to the encoding of a value needs a new number and a migration.
const FORMAT: i32 = 2;

#[derive(Clone, Debug)]
pub struct Store {
    path: Utf8PathBuf,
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
        // We write neither, and one in a file from elsewhere could compute without end.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
        Ok(connection)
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
            .hint("upgrade with `cargo install --locked cargo-covrel`, or give `--store` another path"),
            Fault::Damaged(reason) => Error::unfinished(format!("the store `{path}` is damaged: {reason}"))
                .hint("move the file away, then run `cargo covrel collect`"),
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

#[derive(Clone, Copy, PartialEq)]
enum Format {
    First,
    Current,
}

impl Format {
    /// `None` for a new, empty database.
    fn of(connection: &Connection) -> Result<Option<Self>, Fault> {
        let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
        match (pragma("application_id")?, pragma("user_version")?) {
            (APPLICATION_ID, 1) => Ok(Some(Self::First)),
            (APPLICATION_ID, FORMAT) => Ok(Some(Self::Current)),
            (APPLICATION_ID, format) if format > FORMAT => Err(Fault::Newer(format)),
            (0, 0) if pragma("schema_version")? == 0 => Ok(None),
            _ => Err(Fault::Foreign),
        }
    }
}

/// The name that serde gives an enum's variant.
fn name_of(variant: impl Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().to_owned()
}

/// The variant with this [name](name_of).
fn variant<T: DeserializeOwned>(name: String) -> Result<T, Fault> {
    T::deserialize(name.into_deserializer()).map_err(|error: value::Error| Fault::damaged(error))
}

/// Whether a file's bytes are a store's, by the application id in SQLite's header.
pub fn is_store(bytes: &[u8]) -> bool {
    bytes.starts_with(b"SQLite format 3\0")
        && bytes.get(68..72) == Some(&APPLICATION_ID.to_be_bytes())
}
