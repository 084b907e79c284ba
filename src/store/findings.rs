//! Results that are costly to work out, kept by name until what they depend on changes. They
//! survive a new collection, since a fingerprint decides whether they still hold.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::parts::{self, Parts};
use super::{Store, StoreError};
use crate::error::Result;
use crate::events;

/// How many findings are kept under one name, so that going between builds or branches costs
/// nothing.
const KEPT: usize = 4;

/// Pairs of a fingerprint and a value in JSON, the latest first.
type Findings = Vec<(String, String)>;

fn part_of(name: &str) -> String {
    format!("finding/{name}")
}

impl Store {
    /// Returns the finding `name`, if it was saved with this fingerprint. Otherwise works it out
    /// and saves it.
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
        let part = part_of(name);
        let parts = self.read(&|known| known == part)?;
        let findings: Findings = self.attach(parts.get(&part))?.unwrap_or_default();
        let Some((_, json)) = findings.iter().find(|(known, _)| known == fingerprint) else {
            return Ok(None);
        };
        self.attach(serde_json::from_str(json).map(Some).map_err(StoreError::damaged))
    }

    /// Saves the finding `name`. A store that may only be read is no reason to fail.
    pub fn keep(&self, name: &str, fingerprint: &str, found: &impl Serialize) {
        let json = serde_json::to_string(found).expect("findings serialize");
        if let Err(error) = self.change(|parts| insert(parts, name, fingerprint, json)) {
            events::warn(format!("{name} will be worked out again: {error}"));
        }
    }
}

pub fn insert(
    parts: &mut Parts,
    name: &str,
    fingerprint: &str,
    json: String,
) -> Result<(), StoreError> {
    let mut findings: Findings = parts.get(&part_of(name))?.unwrap_or_default();
    findings.retain(|(known, _)| known != fingerprint);
    findings.insert(0, (fingerprint.to_owned(), json));
    findings.truncate(KEPT);
    parts.put(part_of(name), parts::postcard(&findings));
    Ok(())
}
