//! The `history` table: for each build and test binary, its tests' latest runs as one value.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::Fault;
use super::blob::{self, Allowance};
use crate::model::{
    Compilation, Continuity, History, Occasion, Outcome, PastRun, TestKind, TestName,
};

/// The position of the occasion, and the rest of a [`PastRun`].
type Run = (usize, Outcome, Option<f64>, u32, Continuity);

#[derive(Serialize, Deserialize)]
struct Row {
    occasions: Vec<Occasion>,
    tests: Vec<(TestKind, String, Vec<Run>)>,
}

/// Packages are left out, so that a test's past outlives a new member of the workspace.
pub fn key(compilation: &Compilation) -> String {
    compilation.shown().join(" ")
}

pub fn read(connection: &Connection, compilation: &Compilation) -> Result<History, Fault> {
    let mut query = connection.prepare("SELECT binary, runs FROM history WHERE build = ?")?;
    let (mut history, mut allowance) = (History::default(), Allowance::of(connection)?);
    for row in query.query_map([key(compilation)], |row| <(String, Vec<u8>)>::try_from(row))? {
        let (binary, value) = row?;
        history.0.extend(decode(&binary, allowance.value(&value)?)?.0);
    }
    Ok(history)
}

/// Adds runs, and rewrites only the binaries that have any. Of those, the tests that neither have a
/// new run nor are `kept` are forgotten.
pub fn add(
    connection: &Connection,
    compilation: &Compilation,
    runs: History,
    mut kept: impl FnMut(&TestName) -> Result<bool, Fault>,
) -> Result<(), Fault> {
    let (build, mut allowance) = (key(compilation), Allowance::of(connection)?);
    let mut by_binary: BTreeMap<_, History> = BTreeMap::new();
    for (test, runs) in runs.0 {
        by_binary.entry(test.binary.to_string()).or_default().0.insert(test, runs);
    }
    for (binary, mut history) in by_binary {
        let query = "SELECT runs FROM history WHERE build = ? AND binary = ?";
        let row = connection.query_one(query, [&build, &binary], |row| row.get::<_, Vec<u8>>(0));
        if let Some(value) = row.optional()? {
            let mut earlier = History::default();
            for (test, runs) in decode(&binary, allowance.value(&value)?)?.0 {
                if history.0.contains_key(&test) || kept(&test)? {
                    earlier.0.insert(test, runs);
                }
            }
            history.join(earlier);
        }
        connection.execute(
            "INSERT OR REPLACE INTO history VALUES (?, ?, ?)",
            params![build, binary, blob::from_value(&encode(&history))],
        )?;
    }
    Ok(())
}

fn encode(history: &History) -> Row {
    let occasions = BTreeSet::from_iter(history.0.values().flatten().map(|run| &run.occasion));
    let occasions = Vec::from_iter(occasions.into_iter().cloned());
    let run = |run: &PastRun| {
        let at = occasions.partition_point(|occasion| *occasion < run.occasion);
        (at, run.outcome, run.seconds, run.attempts, run.continuity)
    };
    let tests = history.0.iter();
    let tests =
        tests.map(|(name, runs)| (name.kind, name.test.clone(), runs.iter().map(run).collect()));
    Row { tests: tests.collect(), occasions }
}

fn decode(binary: &str, Row { occasions, tests }: Row) -> Result<History, Fault> {
    let run = |(at, outcome, seconds, attempts, continuity): Run| {
        Some(PastRun {
            occasion: occasions.get(at)?.clone(),
            outcome,
            seconds,
            attempts,
            continuity,
        })
    };
    let tests = tests.into_iter().map(|(kind, test, runs)| {
        let name = TestName { binary: binary.into(), kind, test };
        Some((name, runs.into_iter().map(run).collect::<Option<_>>()?))
    });
    let tests = tests.collect::<Option<_>>();
    tests.map(History).ok_or_else(|| Fault::damaged("a run in its history has no date"))
}
