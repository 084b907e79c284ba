//! Results that are costly to work out, kept by name until what they depend on changes. They
//! survive a new collection, since a fingerprint decides whether they still hold.

use rusqlite::{Connection, OpenFlags, OptionalExtension, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::blob::{self, Allowance};
use super::{Fault, Store};
use crate::error::Result;
use crate::model::BuildSpec;
use crate::{events, text};

/// Under one name, so that going between builds or branches costs nothing.
const KEPT: i64 = 4;

impl Store {
    /// The finding `name`, if it was saved with this fingerprint. Otherwise it is worked out and
    /// saved. Drop every snapshot first, as writers wait for them.
    pub fn remember<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        fingerprint: &str,
        work_out: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if let Some(found) = self.recall(name, fingerprint)? {
            return Ok(found);
        }
        let found = work_out()?;
        self.keep(name, fingerprint, &found);
        Ok(found)
    }

    pub fn recall<T: DeserializeOwned>(&self, name: &str, fingerprint: &str) -> Result<Option<T>> {
        self.attach(self.finding(name, fingerprint))
    }

    /// Saves the finding `name`. A store that may only be read is no reason to fail.
    pub fn keep(&self, name: &str, fingerprint: &str, found: &impl Serialize) {
        if let Err(error) = self.save_finding(name, fingerprint, found) {
            events::warn(format!("{name} will be worked out again: {error}"));
        }
    }

    fn finding<T: DeserializeOwned>(
        &self,
        name: &str,
        fingerprint: &str,
    ) -> Result<Option<T>, Fault> {
        let query = "SELECT value FROM findings WHERE name = ? AND fingerprint = ?";
        let connection = self.connect(OpenFlags::empty())?;
        let value = connection.query_one(query, [name, fingerprint], |row| row.get(0));
        value
            .optional()?
            .map(|value: Vec<u8>| Allowance::of(&connection)?.value(&value))
            .transpose()
    }

    fn save_finding(&self, name: &str, fingerprint: &str, value: &impl Serialize) -> Result<()> {
        self.transact(|connection| insert(connection, name, fingerprint, &blob::from_value(value)))
    }
}

/// The name under which the facts of a build are kept for each commit, once the source has moved on.
pub(super) fn past_facts(build: &BuildSpec) -> String {
    format!("facts of {}", text::digest(serde_json::json!(build).to_string()))
}

pub(super) fn insert(
    connection: &Connection,
    name: &str,
    fingerprint: &str,
    value: &[u8],
) -> Result<(), Fault> {
    connection.execute(
        "DELETE FROM findings WHERE name = ?1 AND rowid NOT IN (
            SELECT rowid FROM findings WHERE name = ?1 AND fingerprint != ?2
            ORDER BY rowid DESC LIMIT ?3
        )",
        params![name, fingerprint, KEPT - 1],
    )?;
    let row = params![name, fingerprint, value];
    Ok(connection.execute("INSERT INTO findings VALUES (?, ?, ?)", row).map(drop)?)
}
