//! Results that are costly to work out, kept by name until what they depend on changes. They
//! survive a new collection, since a fingerprint decides whether they still hold.

use rusqlite::{OpenFlags, OptionalExtension, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Fault, Store, blob};
use crate::console;
use crate::error::Result;

impl Store {
    /// The finding `name`, if it was saved with this fingerprint. Otherwise it is worked out and
    /// saved. Close every snapshot first, as writers wait for them.
    pub fn remember<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        fingerprint: &str,
        work_out: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if let Some(found) = self.finding(name, fingerprint).map_err(|fault| self.explain(fault))? {
            return Ok(found);
        }
        let found = work_out()?;
        self.keep(name, fingerprint, &found);
        Ok(found)
    }

    /// Replaces the finding `name`. A store that may only be read is no reason to fail.
    pub fn keep(&self, name: &str, fingerprint: &str, found: &impl Serialize) {
        if let Err(fault) = self.save_finding(name, fingerprint, found) {
            console::warn(format!("{name} will be worked out again: {}", self.explain(fault)));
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
        value.optional()?.map(|value: Vec<u8>| blob::to_value(&value)).transpose()
    }

    fn save_finding(
        &self,
        name: &str,
        fingerprint: &str,
        value: &impl Serialize,
    ) -> Result<(), Fault> {
        self.connect(OpenFlags::empty())?.execute(
            "INSERT OR REPLACE INTO findings VALUES (?, ?, ?)",
            params![name, fingerprint, blob::from_value(value)],
        )?;
        Ok(())
    }
}
