//! Reading format 2, which held a collection for each build, and in it each test's last facts with
//! plain digests. Its tables were `collections`, `tests`, `entities`, `spectra`, `history` and `findings`.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::{Connection, params};
use serde::Deserialize;

use super::OldCollection;
use super::blob::{self, Allowance, variant};
use crate::model::{
    Access, Collection, History, Label, Measured, Occasion, Part, RunId, SourceTree, Suite, Test,
    TestName,
};
use crate::passes::fact::Subject;
use crate::store::{StoreError, history, in_order};

/// The facts were kept as one more kind of entity, with a set of them for each test.
const FACTS: &str = "fact";
/// The reason of the fact that release 0.3.0 made up for the tests of format 1.
const MADE_UP: &str = "they last passed under an earlier release";

/// The facts of all tests of one collection, and what its build read.
#[derive(Default, Deserialize)]
pub struct FactTable {
    pub facts: Vec<OldFact>,
    /// The positions of the facts that no longer held in the collection's own build.
    pub outdated: BTreeSet<usize>,
    pub build: OldStamp,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct OldFact {
    pub subject: OldSubject,
    pub state: u64,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub enum OldSubject {
    Code {
        program: String,
        part: Part,
    },
    File {
        path: String,
        access: Access,
    },
    Built {
        path: String,
        access: Access,
    },
    Variable(String),
    Settings,
    Source(String),
    Repository,
    /// The other facts are those of a run that has failed.
    Failure,
}

impl OldSubject {
    /// Today's subject, or `None` for one that was only a marker.
    pub fn converted(&self) -> Option<Subject> {
        Some(match self.clone() {
            Self::Code { program, part } => Subject::Code { program, part },
            Self::File { path, access } => Subject::File { path, access },
            Self::Built { path, access } => Subject::Built { path, access },
            Self::Variable(name) => Subject::Variable(name),
            Self::Settings => Subject::AllSettings,
            Self::Source(reason) if reason != MADE_UP => Subject::Source(reason),
            Self::Repository => Subject::Repository,
            Self::Source(_) | Self::Failure => return None,
        })
    }
}

#[derive(Default, Deserialize)]
pub struct OldStamp {
    pub files: BTreeSet<String>,
    pub untold: BTreeMap<String, u64>,
    pub variables: BTreeMap<String, u64>,
    pub configuration: Option<u64>,
    pub is_settled: bool,
    pub commit: Option<String>,
}

/// Reads every collection, the oldest first.
pub(super) fn collections(
    connection: &Connection,
    allowance: &mut Allowance,
) -> Result<Vec<OldCollection>, StoreError> {
    type Row = (i64, Vec<u8>, Vec<u8>, Vec<u8>, Vec<u8>, Vec<u8>);
    let query = "SELECT id, label, binaries, packages, source, texts FROM collections ORDER BY id";
    let mut collections = Vec::new();
    for row in connection.prepare(query)?.query_map([], |row| Row::try_from(row))? {
        let (id, label, binaries, packages, source, texts) = row?;
        let Label { origin, .. } = allowance.value(&label)?;
        let tests = tests(connection, id)?;
        let suite = Suite::new(tests, allowance.value(&binaries)?, allowance.value(&packages)?);
        let texts = allowance.value(&texts)?;
        let source: Option<SourceTree> = allowance.value(&source)?;
        let source = source.map(|source| SourceTree { texts, ..source });

        let mut kinds = blob::kinds(
            connection,
            "SELECT kind, names FROM entities WHERE collection = ?",
            "SELECT kind, data FROM spectra WHERE collection = ? ORDER BY kind, block",
            params![id],
        )?;
        let facts = kinds.remove(FACTS).ok_or_else(|| StoreError::damaged("it lacks its facts"))?;
        let fact_table: FactTable = allowance.value(&facts.names)?;
        let sets = allowance.spectra(&facts, fact_table.facts.len(), suite.tests.len())?;
        let fact_sets = sets
            .iter()
            .map(|set| set.iter().flat_map(|set| set.entities()).map(|fact| fact.index()).collect())
            .collect();
        let coverage = allowance.coverage(kinds, suite.tests.len())?;
        let collection = Collection { origin, suite, coverage, source };
        collections.push(OldCollection { collection, fact_table, fact_sets });
    }
    Ok(collections)
}

/// Reads one collection's tests. In this format, `is_current` is also false for a spectrum that a
/// failure has cut short.
fn tests(connection: &Connection, id: i64) -> Result<Vec<Test>, StoreError> {
    let query = "SELECT binary, kind, name, seconds, outcome, measured_at, version, is_whole
        FROM tests WHERE collection = ?";
    let mut query = connection.prepare(query)?;
    let tests = query.query_and_then([id], |row| {
        let binary = row.get::<_, String>(0)?.into();
        let name = TestName { binary, kind: variant(row.get(1)?)?, test: row.get(2)? };
        let measured = match row.get::<_, Option<i64>>(5)? {
            Some(at) => Some(Measured {
                run: RunId(0),
                occasion: Occasion { at: at as u64, version: row.get(6)? },
                is_current: row.get(7)?,
            }),
            None => None,
        };
        let outcome = row.get::<_, Option<String>>(4)?.map(variant).transpose()?;
        Ok(Test { name, seconds: row.get(3)?, outcome, measured })
    });
    let mut tests = tests?.collect::<Result<Vec<_>, StoreError>>()?;
    tests.sort_by(|a, b| a.name.cmp(&b.name));
    in_order(tests)
}

/// Reads the runs of the build with these flags.
pub fn history(
    connection: &Connection,
    allowance: &mut Allowance,
    flags: &str,
) -> Result<History, StoreError> {
    let mut query = connection.prepare("SELECT binary, runs FROM history WHERE build = ?")?;
    let mut runs = History::default();
    for row in query.query_map([flags], |row| <(String, Vec<u8>)>::try_from(row))? {
        let (binary, value) = row?;
        runs.0.extend(history::decode(&binary, allowance.value(&value)?)?.0);
    }
    Ok(runs)
}
