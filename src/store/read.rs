//! Reading the store. A command loads only the kinds of entity that it needs.

use rusqlite::{Connection, OpenFlags};
use serde::de::{DeserializeOwned, IntoDeserializer, value};

use super::{Fault, Store, blob, is_filled};
use crate::error::{Error, Result};
use crate::model::{Coverage, Entity, EntityKind, Origin, Suite, Test, TestName};

/// One consistent view of a store. Writers wait while it lives, so close it before long work.
pub struct Snapshot {
    store: Store,
    connection: Connection,
    pub origin: Origin,
    pub suite: Suite,
    pub kinds: Vec<EntityKind>,
}

impl Store {
    /// Returns `None` if nothing has been stored at this path.
    pub fn open(&self) -> Result<Option<Snapshot>> {
        if !self.path.exists() {
            return Ok(None);
        }
        self.snapshot().map_err(|fault| self.explain(fault))
    }

    pub fn open_existing(&self) -> Result<Snapshot> {
        self.open()?.ok_or_else(|| self.missing())
    }

    pub fn missing(&self) -> Error {
        Error::unfinished(format!("there is no store at `{}`", self.path))
            .hint("make one with `cargo covrel collect` or `cargo covrel import`, with the same `--store`")
    }

    fn snapshot(&self) -> Result<Option<Snapshot>, Fault> {
        let connection = self.connect(OpenFlags::empty())?;
        connection.execute_batch("BEGIN")?;
        if !is_filled(&connection)? {
            return Ok(None);
        }
        let suite = Suite::new(
            tests(&connection)?,
            fact(&connection, "binaries")?,
            fact(&connection, "packages")?,
        );
        let mut kinds = connection
            .prepare("SELECT kind FROM entities")?
            .query_and_then([], |row| variant(row.get(0)?))?
            .collect::<Result<Vec<_>, _>>()?;
        kinds.sort();
        let origin = fact(&connection, "origin")?;
        Ok(Some(Snapshot { store: self.clone(), connection, origin, suite, kinds }))
    }
}

impl Snapshot {
    /// The spectra for one kind of entity. The default is regions, or the only kind there is.
    pub fn coverage(&self, kind: Option<EntityKind>) -> Result<Coverage> {
        let kind = kind.unwrap_or(match self.kinds[..] {
            [only] => only,
            _ => EntityKind::Region,
        });
        if !self.kinds.contains(&kind) {
            let error =
                Error::usage(format!("the store `{}` has no {kind} spectra", self.store.path));
            return Err(match (&self.origin, self.kinds.first()) {
                (Origin::Imported, Some(only)) => {
                    error.hint(format!("it was imported with {only} spectra; leave out `--entity`"))
                }
                _ => error.hint("collect them with `cargo covrel collect --branch`"),
            });
        }
        self.read_coverage(kind).map_err(|fault| self.store.explain(fault))
    }

    /// Lets writers in again.
    pub fn close(self) -> (Origin, Suite) {
        (self.origin, self.suite)
    }

    /// The entities of one of [`Self::kinds`], without their spectra.
    pub fn entities(&self, kind: EntityKind) -> Result<Vec<Entity>> {
        self.read_entities(kind).map_err(|fault| self.store.explain(fault))
    }

    fn read_entities(&self, kind: EntityKind) -> Result<Vec<Entity>, Fault> {
        let names: Vec<u8> = self.connection.query_one(
            "SELECT names FROM entities WHERE kind = ?",
            [kind.to_string()],
            |row| row.get(0),
        )?;
        blob::to_value(&names)
    }

    fn read_coverage(&self, kind: EntityKind) -> Result<Coverage, Fault> {
        let (key, entities) = ([kind.to_string()], self.read_entities(kind)?);
        let mut spectra = Vec::with_capacity(self.suite.tests.len());
        let mut blocks =
            self.connection.prepare("SELECT data FROM spectra WHERE kind = ? ORDER BY block")?;
        for block in blocks.query_map(key, |row| row.get::<_, Vec<u8>>(0))? {
            spectra.extend(blob::to_spectra(&block?, entities.len())?);
        }
        if spectra.len() != self.suite.tests.len() {
            return Err(Fault::damaged("its spectra do not match its tests"));
        }
        Ok(Coverage { kind, entities, spectra })
    }
}

fn fact<T: DeserializeOwned>(connection: &Connection, name: &str) -> Result<T, Fault> {
    let value: Vec<u8> =
        connection.query_one("SELECT value FROM facts WHERE name = ?", [name], |row| row.get(0))?;
    blob::to_value(&value)
}

fn tests(connection: &Connection) -> Result<Vec<Test>, Fault> {
    let tests = connection
        .prepare("SELECT binary, name, seconds, outcome FROM tests ORDER BY id")?
        .query_and_then([], |row| {
            let name = TestName { binary: row.get::<_, String>(0)?.into(), test: row.get(1)? };
            let outcome = row.get::<_, Option<String>>(3)?.map(variant).transpose()?;
            Ok(Test { name, seconds: row.get(2)?, outcome })
        })?
        .collect::<Result<Vec<_>, Fault>>()?;
    if !tests.is_sorted_by(|a, b| a.name < b.name) {
        return Err(Fault::damaged("its tests are out of order"));
    }
    Ok(tests)
}

/// An enum's variant, from the name that serde gives it.
fn variant<T: DeserializeOwned>(name: String) -> Result<T, Fault> {
    T::deserialize(name.into_deserializer()).map_err(|error: value::Error| Fault::damaged(error))
}
