//! Writing a collection to the store, in one transaction.

use rusqlite::{Connection, OpenFlags, TransactionBehavior, params};

use super::{APPLICATION_ID, FORMAT, Fault, Store, blob, is_filled, read};
use crate::error::Result;
use crate::model::{Collection, Test};

const SCHEMA: &str = "
    CREATE TABLE facts (name TEXT PRIMARY KEY, value BLOB NOT NULL) STRICT;
    CREATE TABLE tests (
        id INTEGER PRIMARY KEY, binary TEXT NOT NULL, name TEXT NOT NULL, seconds REAL, outcome TEXT
    ) STRICT;
    CREATE TABLE entities (kind TEXT PRIMARY KEY, names BLOB NOT NULL) STRICT;
    CREATE TABLE findings (
        name TEXT PRIMARY KEY, fingerprint TEXT NOT NULL, value BLOB NOT NULL
    ) STRICT;
    CREATE TABLE spectra (
        kind TEXT NOT NULL, block INTEGER NOT NULL, data BLOB NOT NULL, PRIMARY KEY (kind, block)
    ) STRICT;";

impl Store {
    /// Replaces what the store holds. Whatever happens, it holds the old collection or the new.
    pub fn write(&self, collection: &Collection) -> Result<()> {
        self.transact(|connection| replace(connection, collection))
    }

    /// Replaces what the store holds by what `combine` makes of it, with no write in between.
    pub fn update(
        &self,
        combine: impl FnOnce(Option<Collection>) -> Result<Collection>,
    ) -> Result<Collection> {
        self.transact(|connection| {
            let held = is_filled(connection)?.then(|| read::collection(connection)).transpose()?;
            let combined = combine(held);
            combined.iter().try_for_each(|collection| replace(connection, collection))?;
            Ok(combined)
        })?
    }

    /// Keeps the outcomes and durations of those of `results` that the store has.
    pub fn record(&self, results: &[Test]) -> Result<()> {
        self.transact(|connection| {
            let stored = read::tests(connection)?;
            let mut update =
                connection.prepare("UPDATE tests SET seconds = ?, outcome = ? WHERE id = ?")?;
            for result in results {
                if let Ok(id) = stored.binary_search_by(|test| test.name.cmp(&result.name)) {
                    update.execute(params![
                        result.seconds,
                        serde_json::json!(result.outcome).as_str(),
                        id as i64
                    ])?;
                }
            }
            Ok(())
        })
    }

    pub(super) fn transact<T>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, Fault>,
    ) -> Result<T> {
        if let Some(directory) = self.path.parent() {
            fs_err::create_dir_all(directory)?;
        }
        let transact = || {
            let mut connection = self.connect(OpenFlags::SQLITE_OPEN_CREATE)?;
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let result = work(&transaction)?;
            transaction.commit()?;
            if connection
                .pragma_query_value(None, "freelist_count", |row| row.get::<_, i64>(0))
                .is_ok_and(|free| free > 16)
            {
                // Only gives unused pages back, so the store is whole even if this fails.
                let _ = connection.execute_batch("VACUUM");
            }
            Ok(result)
        };
        transact().map_err(|fault| self.explain(fault))
    }
}

fn replace(connection: &Connection, collection: &Collection) -> Result<(), Fault> {
    if is_filled(connection)? {
        connection.execute_batch(
            "DELETE FROM facts; DELETE FROM tests; DELETE FROM entities; DELETE FROM spectra",
        )?;
    } else {
        connection.execute_batch(SCHEMA)?;
        connection.pragma_update(None, "application_id", APPLICATION_ID)?;
        connection.pragma_update(None, "user_version", FORMAT)?;
    }

    let Collection { origin, suite, coverage, source } = collection;
    for (name, value) in [
        ("origin", blob::from_value(origin)),
        ("binaries", blob::from_value(&suite.binaries)),
        ("packages", blob::from_value(&suite.packages)),
        ("source", blob::from_value(source)),
        ("texts", blob::from_value(&source.as_ref().map(|source| &source.texts))),
    ] {
        connection.execute("INSERT INTO facts VALUES (?, ?)", params![name, value])?;
    }

    let mut insert = connection.prepare("INSERT INTO tests VALUES (?, ?, ?, ?, ?)")?;
    for (id, test) in (0i64..).zip(&suite.tests) {
        let outcome = serde_json::json!(test.outcome);
        let name = &test.name;
        insert.execute(params![
            id,
            name.binary.as_str(),
            name.test,
            test.seconds,
            outcome.as_str()
        ])?;
    }

    let mut insert = connection.prepare("INSERT INTO spectra VALUES (?, ?, ?)")?;
    for coverage in coverage {
        let (kind, names) = (coverage.kind.to_string(), blob::from_value(&coverage.entities));
        connection.execute("INSERT INTO entities VALUES (?, ?)", params![kind, names])?;
        for (block, spectra) in (0i64..).zip(coverage.spectra.chunks(blob::SPECTRA_PER_BLOCK)) {
            insert.execute(params![kind, block, blob::from_spectra(spectra)])?;
        }
    }
    Ok(())
}
