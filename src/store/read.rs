//! Reading the store. A command loads only the kinds of entity that it needs.

use std::collections::BTreeMap;

use rusqlite::{Connection, OpenFlags};
use serde::de::{DeserializeOwned, IntoDeserializer, value};

use super::{Fault, Store, blob, is_filled};
use crate::error::{Error, Result};
use crate::model::{
    Collection, Coverage, Entity, EntityKind, Origin, Source, Suite, Test, TestName,
};

/// One consistent view of a store. Writers wait while it lives, so close it before long work.
pub struct Snapshot {
    store: Store,
    connection: Connection,
    pub origin: Origin,
    pub suite: Suite,
    /// Those that a user can ask for.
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
        let (suite, mut kinds) = (suite(&connection)?, kinds(&connection)?);
        kinds.retain(|&kind| kind != EntityKind::TestFunction);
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
        self.attach(coverage(&self.connection, kind, &self.suite))
    }

    /// Whether the workspace had tests that the collection left out.
    pub fn is_partial(&self) -> bool {
        let Origin::Collected { request, shards, .. } = &self.origin else { return false };
        !request.packages.iter().eq(self.suite.packages.keys())
            || !request.is_whole()
            || shards.is_some()
    }

    /// Lets writers in again.
    pub fn close(self) -> (Origin, Suite) {
        (self.origin, self.suite)
    }

    /// The entities of one of [`Self::kinds`], without their spectra.
    pub fn entities(&self, kind: EntityKind) -> Result<Vec<Entity>> {
        self.attach(entities(&self.connection, kind))
    }

    /// The text of the source's Rust files and manifests.
    pub fn texts(&self) -> Result<BTreeMap<String, String>> {
        self.attach(fact(&self.connection, "texts").map(Option::unwrap_or_default))
    }

    /// The source that the spectra describe, without its texts.
    pub fn source(&self) -> Result<Option<Source>> {
        self.attach(fact(&self.connection, "source"))
    }

    /// The spectra of the product's functions and of the tests' own.
    pub fn functions(&self) -> Result<[Coverage; 2]> {
        let coverage = |kind| self.attach(coverage(&self.connection, kind, &self.suite));
        Ok([coverage(EntityKind::Function)?, coverage(EntityKind::TestFunction)?])
    }

    pub fn collection(self) -> Result<Collection> {
        self.attach(collection(&self.connection))
    }

    fn attach<T>(&self, result: Result<T, Fault>) -> Result<T> {
        result.map_err(|fault| self.store.explain(fault))
    }
}

pub(super) fn collection(connection: &Connection) -> Result<Collection, Fault> {
    let suite = suite(connection)?;
    let coverage = kinds(connection)?.into_iter().map(|kind| coverage(connection, kind, &suite));
    let coverage = coverage.collect::<Result<_, _>>()?;
    let (source, texts): (Option<Source>, Option<_>) =
        (fact(connection, "source")?, fact(connection, "texts")?);
    let source = source.zip(texts).map(|(source, texts)| Source { texts, ..source });
    Ok(Collection { origin: fact(connection, "origin")?, suite, coverage, source })
}

fn suite(connection: &Connection) -> Result<Suite, Fault> {
    Ok(Suite::new(tests(connection)?, fact(connection, "binaries")?, fact(connection, "packages")?))
}

fn kinds(connection: &Connection) -> Result<Vec<EntityKind>, Fault> {
    let mut query = connection.prepare("SELECT kind FROM entities")?;
    let mut kinds =
        query.query_and_then([], |row| variant(row.get(0)?))?.collect::<Result<Vec<_>, _>>()?;
    kinds.sort();
    Ok(kinds)
}

fn entities(connection: &Connection, kind: EntityKind) -> Result<Vec<Entity>, Fault> {
    let query = "SELECT names FROM entities WHERE kind = ?";
    blob::to_value(
        &connection.query_one(query, [kind.to_string()], |row| row.get::<_, Vec<u8>>(0))?,
    )
}

fn coverage(connection: &Connection, kind: EntityKind, suite: &Suite) -> Result<Coverage, Fault> {
    let (key, entities) = ([kind.to_string()], entities(connection, kind)?);
    let mut spectra = Vec::with_capacity(suite.tests.len());
    let mut blocks =
        connection.prepare("SELECT data FROM spectra WHERE kind = ? ORDER BY block")?;
    for block in blocks.query_map(key, |row| row.get::<_, Vec<u8>>(0))? {
        spectra.extend(blob::to_spectra(&block?, entities.len())?);
    }
    if spectra.len() != suite.tests.len() {
        return Err(Fault::damaged("its spectra do not match its tests"));
    }
    Ok(Coverage { kind, entities, spectra })
}

fn fact<T: DeserializeOwned>(connection: &Connection, name: &str) -> Result<T, Fault> {
    let value: Vec<u8> =
        connection.query_one("SELECT value FROM facts WHERE name = ?", [name], |row| row.get(0))?;
    blob::to_value(&value)
}

pub(super) fn tests(connection: &Connection) -> Result<Vec<Test>, Fault> {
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
