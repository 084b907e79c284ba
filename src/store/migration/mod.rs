//! Stores of earlier formats, converted to the parts of today's.

mod blob;
mod format_1;
mod format_2;
mod passes;

use std::collections::{BTreeMap, BTreeSet};

use blob::Allowance;
use format_2::FactTable;
use passes::Converter;
use rusqlite::Connection;

use super::collections::{self, Packed};
use super::parts::Parts;
use super::{StoreError, WorkspaceInfo, findings, history, logs};
use crate::model::{Collection, History, Origin, SourceTree};
use crate::passes::log::RecordTag;
use crate::toolchain::secret;

pub const OLD_TABLES: [&str; 7] =
    ["facts", "collections", "tests", "entities", "spectra", "history", "findings"];

/// Format 2 kept the facts of earlier commits as findings whose names start so.
const PAST_FACTS: &str = "facts of ";

struct OldCollection {
    collection: Collection,
    fact_table: FactTable,
    /// For each test, the positions of its facts among those of the collection.
    fact_sets: Vec<Vec<usize>>,
}

struct OldFinding {
    name: String,
    fingerprint: String,
    json: String,
}

/// Reads a store of an earlier `format` as today's parts. Without a `workspace`, nothing tells
/// which files git tracks, so every file's digest is sealed.
pub fn convert(
    connection: &Connection,
    format: i32,
    workspace: Option<&WorkspaceInfo>,
) -> Result<Parts, StoreError> {
    let mut allowance = Allowance::of(connection)?;
    let old_collections = match format {
        1 => vec![format_1::collection(connection, &mut allowance)?],
        _ => format_2::collections(connection, &mut allowance)?,
    };
    let mut old_findings = old_findings(connection, &mut allowance)?;
    let mut past = Vec::new();
    for finding in old_findings.extract_if(.., |finding| finding.name.starts_with(PAST_FACTS)) {
        let fact_table: FactTable =
            serde_json::from_str(&finding.json).map_err(StoreError::damaged)?;
        past.push((finding.fingerprint, fact_table));
    }

    let converter = Converter::new(workspace);
    let mut parts = Parts::default();
    let mut converted = Vec::new();
    let mut histories = BTreeMap::new();
    let mut has_private_source = false;
    for mut old in old_collections {
        let Origin::Collected { request, .. } = &mut old.collection.origin else {
            collections::put_beside(&mut parts, Packed::of_matrix(&old.collection))?;
            continue;
        };
        let compilation = &mut request.build.compilation;
        if format == 2 {
            let flags = history::key(compilation);
            let runs = format_2::history(connection, &mut allowance, &flags)?;
            compilation.seal_withheld(secret::key());
            histories.insert(flags, (compilation.clone(), runs));
        }
        let new = converter.convert(old, &past)?;
        has_private_source |= new.has_private_source;
        collections::put_beside(&mut parts, Packed::of_inventory(&new.inventory))?;
        converted.push(new);
    }

    // Adding records can compact a log, which must know by then what the commits need.
    for (commit, held) in converted.iter().flat_map(|collection| &collection.commits) {
        logs::remember_commit(&mut parts, commit, held)?;
    }
    for collection in &converted {
        logs::add(&mut parts, &collection.records)?;
    }
    for (compilation, mut runs) in histories.into_values() {
        if has_private_source {
            seal_versions(&mut runs);
        }
        history::add(&mut parts, &compilation, &runs, |_| true)?;
    }
    // A finding's fingerprint covers the source, so it can confirm a guess at a private file.
    if has_private_source {
        old_findings.retain(|finding| finding.fingerprint.is_empty());
    }
    for OldFinding { name, fingerprint, json } in old_findings {
        findings::insert(&mut parts, &name, &fingerprint, json)?;
    }
    Ok(parts)
}

/// Reads every finding, the oldest first.
fn old_findings(
    connection: &Connection,
    allowance: &mut Allowance,
) -> Result<Vec<OldFinding>, StoreError> {
    let mut query =
        connection.prepare("SELECT name, fingerprint, value FROM findings ORDER BY rowid")?;
    let mut findings = Vec::new();
    for row in query.query_map([], |row| <(String, String, Vec<u8>)>::try_from(row))? {
        let (name, fingerprint, value) = row?;
        let json = String::from_utf8(allowance.decompress(&value)?).map_err(StoreError::damaged)?;
        findings.push(OldFinding { name, fingerprint, json });
    }
    Ok(findings)
}

fn seal_versions(history: &mut History) {
    for run in history.0.values_mut().flatten() {
        run.occasion.version = SourceTree::sealed_version(&run.occasion.version, secret::key());
    }
}

/// The tags of the passes that held at each of some commits.
type Commits = Vec<(String, BTreeSet<RecordTag>)>;
