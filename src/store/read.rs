//! Opening the store, and taking collections out of it.

use rusqlite::{Connection, OpenFlags};

use super::stored::Stored;
use super::{Fault, Format, Store, format_1, history, tables};
use crate::error::{Error, Result};
use crate::model::{Compilation, History, Label};

/// One consistent view of a store. Writers wait while it lives, so drop it before long work.
pub struct Snapshot {
    store: Store,
    connection: Connection,
    format: Format,
    ids: Vec<i64>,
    /// Of each collection, the latest first. There is at least one.
    pub labels: Vec<Label>,
}

impl Store {
    /// Returns `None` if nothing has been stored at this path. A store of an earlier format is
    /// migrated, if it may be written.
    pub fn open(&self) -> Result<Option<Snapshot>> {
        match self.open_as_it_is()? {
            Some(old) if old.format == Format::First => {
                drop(old);
                if self.is_writable() {
                    // It is whole if this fails, and can be read as it is.
                    let _ = self.migrate();
                }
                self.open_as_it_is()
            }
            other => Ok(other),
        }
    }

    /// Like [`Self::open`], for a store that is only an input.
    pub fn open_as_it_is(&self) -> Result<Option<Snapshot>> {
        if !self.path.exists() {
            return Ok(None);
        }
        self.attach(self.snapshot())
    }

    pub fn missing(&self) -> Error {
        Error::unfinished(format!("there is no store at `{}`", self.path))
            .hint("make one with `cargo covrel collect` or `cargo covrel import`, with the same `--store`")
    }

    fn snapshot(&self) -> Result<Option<Snapshot>, Fault> {
        let connection = self.connect(OpenFlags::empty())?;
        connection.execute_batch("BEGIN")?;
        let Some(format) = Format::of(&connection)? else { return Ok(None) };
        let (ids, labels): (Vec<_>, _) = match format {
            Format::First => (vec![0], vec![format_1::label(&connection)?]),
            Format::Current => tables::labels(&connection)?.into_iter().unzip(),
        };
        let snapshot = Snapshot { store: self.clone(), connection, format, ids, labels };
        Ok((!snapshot.ids.is_empty()).then_some(snapshot))
    }
}

impl Snapshot {
    /// The collection at this position of [`Self::labels`].
    pub fn load(&self, at: usize) -> Result<Stored> {
        let Self { store, connection, .. } = self;
        store.attach(match self.format {
            Format::First => format_1::load(store, connection),
            Format::Current => tables::load(store, connection, self.ids[at], &self.labels[at]),
        })
    }

    pub fn history(&self, compilation: &Compilation) -> Result<History> {
        self.store.attach(match self.format {
            Format::First => Ok(History::default()),
            Format::Current => history::read(&self.connection, compilation),
        })
    }
}
