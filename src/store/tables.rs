//! The current format's tables, and a collection's rows in them.

use std::collections::BTreeMap;

use rusqlite::{Connection, Params, params};

use super::blob::{self, Allowance};
use super::stored::{Packed, Stored};
use super::{Fault, Store, name_of, variant};
use crate::model::{EntityKind, Label, Measured, Occasion, Suite, Test, TestName};

/// Evidence is kept as one more kind of entity, with a set of them for each test.
pub const FACTS: &str = "fact";

/// A collection's spectra are in the order of its tests' names.
pub const SCHEMA: &str = "
    CREATE TABLE collections (
        id INTEGER PRIMARY KEY, label BLOB NOT NULL, binaries BLOB NOT NULL, packages BLOB NOT NULL,
        source BLOB NOT NULL, texts BLOB NOT NULL, git_commit TEXT
    ) STRICT;
    CREATE TABLE tests (
        collection INTEGER NOT NULL, binary TEXT NOT NULL, kind TEXT NOT NULL, name TEXT NOT NULL,
        seconds REAL, outcome TEXT, measured_at INTEGER, version TEXT, is_whole INTEGER,
        PRIMARY KEY (collection, binary, kind, name)
    ) STRICT, WITHOUT ROWID;
    CREATE TABLE entities (collection INTEGER NOT NULL, kind TEXT NOT NULL, names BLOB NOT NULL) STRICT;
    CREATE TABLE spectra (
        collection INTEGER NOT NULL, kind TEXT NOT NULL, block INTEGER NOT NULL, data BLOB NOT NULL,
        PRIMARY KEY (collection, kind, block)
    ) STRICT;
    CREATE TABLE history (
        build TEXT NOT NULL, binary TEXT NOT NULL, runs BLOB NOT NULL, PRIMARY KEY (build, binary)
    ) STRICT;
    CREATE TABLE findings (name TEXT NOT NULL, fingerprint TEXT NOT NULL, value BLOB NOT NULL) STRICT;";

pub fn insert(connection: &Connection, id: i64, stored: &Stored) -> Result<(), Fault> {
    let Stored { suite, source, texts, commit, packed, evidence, .. } = stored;
    let (label, source) = (blob::from_value(&stored.label()), blob::from_value(source));
    let (binaries, packages) =
        (blob::from_value(&suite.binaries), blob::from_value(&suite.packages));
    connection.execute(
        "INSERT INTO collections VALUES (?, ?, ?, ?, ?, ?, ?)",
        params![id, label, binaries, packages, source, texts, commit],
    )?;

    let mut insert = connection.prepare("INSERT INTO tests VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    for Test { name, seconds, outcome, measured } in &suite.tests {
        let measured = measured.as_ref();
        insert.execute(params![
            id,
            name.binary.as_str(),
            name_of(name.kind),
            name.test,
            seconds,
            outcome.map(name_of),
            measured.map(|measured| measured.occasion.at as i64),
            measured.map(|measured| &measured.occasion.version),
            measured.map(|measured| measured.is_whole),
        ])?;
    }

    let mut insert = connection.prepare("INSERT INTO spectra VALUES (?, ?, ?, ?)")?;
    let kinds = packed.iter().map(|(kind, packed)| (kind.to_string(), packed));
    for (kind, Packed { names, blocks }) in kinds.chain([(FACTS.to_owned(), evidence)]) {
        connection.execute("INSERT INTO entities VALUES (?, ?, ?)", params![id, kind, names])?;
        for (number, block) in (0i64..).zip(blocks) {
            insert.execute(params![id, kind, number, block])?;
        }
    }
    Ok(())
}

pub fn delete(connection: &Connection, id: i64) -> Result<(), Fault> {
    connection.execute("DELETE FROM collections WHERE id = ?", [id])?;
    for table in ["tests", "entities", "spectra"] {
        connection.execute(&format!("DELETE FROM {table} WHERE collection = ?"), [id])?;
    }
    Ok(())
}

/// With their ids, the latest first.
pub fn labels(connection: &Connection) -> Result<Vec<(i64, Label)>, Fault> {
    let mut allowance = Allowance::of(connection)?;
    connection
        .prepare("SELECT id, label FROM collections ORDER BY id DESC")?
        .query_and_then([], |row| Ok((row.get(0)?, allowance.value(&row.get::<_, Vec<u8>>(1)?)?)))?
        .collect()
}

pub fn load(
    store: &Store,
    connection: &Connection,
    id: i64,
    label: &Label,
) -> Result<Stored, Fault> {
    let mut allowance = Allowance::of(connection)?;
    let query =
        "SELECT binaries, packages, source, texts, git_commit FROM collections WHERE id = ?";
    let (binaries, packages, source, texts, commit): (Vec<u8>, Vec<u8>, Vec<u8>, _, _) =
        connection.query_one(query, [id], |row| row.try_into())?;
    let suite = Suite::new(
        tests(connection, id)?,
        allowance.value(&binaries)?,
        allowance.value(&packages)?,
    );
    let (packed, evidence) = packed(
        connection,
        "SELECT kind, names FROM entities WHERE collection = ?",
        "SELECT kind, data FROM spectra WHERE collection = ? ORDER BY kind, block",
        params![id],
    )?;
    let (origin, source) = (label.origin.clone(), allowance.value(&source)?);
    let evidence = evidence.ok_or_else(|| Fault::damaged("it lacks its facts"))?;
    Ok(Stored {
        origin,
        suite,
        source,
        texts,
        commit,
        packed,
        evidence,
        allowance,
        store: store.clone(),
    })
}

/// Both queries give a kind and a value. The facts come apart from the rest.
pub fn packed(
    connection: &Connection,
    entities: &str,
    spectra: &str,
    keys: impl Params + Copy,
) -> Result<(BTreeMap<EntityKind, Packed>, Option<Packed>), Fault> {
    let rows = |query| -> Result<Vec<(String, _)>, Fault> {
        let mut query = connection.prepare(query)?;
        query.query_and_then(keys, |row| Ok((row.get(0)?, row.get(1)?)))?.collect()
    };
    let kinds = rows(entities)?.into_iter();
    let mut packed = BTreeMap::from_iter(
        kinds.map(|(kind, names)| (kind, Packed { names, blocks: Vec::new() })),
    );
    for (kind, block) in rows(spectra)? {
        packed.entry(kind).and_modify(|packed| packed.blocks.push(block));
    }
    let facts = packed.remove(FACTS);
    let kinds = packed.into_iter().map(|(kind, packed)| Ok((variant(kind)?, packed)));
    Ok((kinds.collect::<Result<_, Fault>>()?, facts))
}

fn tests(connection: &Connection, id: i64) -> Result<Vec<Test>, Fault> {
    let query = "SELECT binary, kind, name, seconds, outcome, measured_at, version, is_whole
        FROM tests WHERE collection = ? ORDER BY binary, kind, name";
    let mut query = connection.prepare(query)?;
    let tests = query.query_and_then([id], |row| {
        let binary = row.get::<_, String>(0)?.into();
        let name = TestName { binary, kind: variant(row.get(1)?)?, test: row.get(2)? };
        let measured = match row.get::<_, Option<i64>>(5)? {
            Some(at) => Some(Measured {
                occasion: Occasion { at: at as u64, version: row.get(6)? },
                is_whole: row.get(7)?,
            }),
            None => None,
        };
        let outcome = row.get::<_, Option<String>>(4)?.map(variant).transpose()?;
        Ok(Test { name, seconds: row.get(3)?, outcome, measured })
    });
    let mut tests = tests?.collect::<Result<Vec<_>, Fault>>()?;
    // nextest's order of binaries is not that of their ids as text.
    tests.sort_by(|a, b| a.name.cmp(&b.name));
    in_order(tests)
}

pub fn in_order(tests: Vec<Test>) -> Result<Vec<Test>, Fault> {
    match tests.is_sorted_by(|a, b| a.name < b.name) {
        true => Ok(tests),
        false => Err(Fault::damaged("its tests are out of order")),
    }
}
