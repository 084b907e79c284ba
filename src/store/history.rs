//! The history: for each build and test binary, its tests' latest runs as one part.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::StoreError;
use super::parts::{self, Parts};
use crate::model::{
    Compilation, Continuity, History, Occasion, Outcome, PastRun, TestKind, TestName,
};

/// This prefix is followed by a build's [`key`], a line break, and the id of a test binary.
const HISTORY: &str = "history/";

/// A [`PastRun`] with an index in place of its occasion, which many runs share.
#[derive(Serialize, Deserialize)]
struct PackedRun(usize, Outcome, Option<f64>, u32, Continuity);

/// The history of one test binary, as it is stored.
#[derive(Serialize, Deserialize)]
pub struct PackedHistory {
    occasions: Vec<Occasion>,
    tests: Vec<(TestKind, String, Vec<PackedRun>)>,
}

/// What the history knows a build by. Packages are left out, so that a test's past outlives a new
/// member of the workspace.
pub fn key(compilation: &Compilation) -> String {
    compilation.shown().join(" ")
}

fn prefix_of(compilation: &Compilation) -> String {
    format!("{HISTORY}{}\n", key(compilation))
}

pub fn read(parts: &Parts, compilation: &Compilation) -> Result<History, StoreError> {
    let prefix = prefix_of(compilation);
    let mut history = History::default();
    for binary in parts.names_under(&prefix) {
        history.0.extend(of_binary(parts, &prefix, binary)?.0);
    }
    Ok(history)
}

fn of_binary(parts: &Parts, prefix: &str, binary: &str) -> Result<History, StoreError> {
    match parts.get(&format!("{prefix}{binary}"))? {
        Some(packed) => decode(binary, packed),
        None => Ok(History::default()),
    }
}

/// Adds runs, and rewrites only the binaries that have any. Of those, the tests that neither have a
/// new run nor are `kept` are forgotten.
pub fn add(
    parts: &mut Parts,
    compilation: &Compilation,
    runs: &History,
    is_kept: impl Fn(&TestName) -> bool,
) -> Result<(), StoreError> {
    let prefix = prefix_of(compilation);
    let mut by_binary: BTreeMap<&str, History> = BTreeMap::new();
    for (test, runs) in &runs.0 {
        by_binary.entry(test.binary.as_str()).or_default().0.insert(test.clone(), runs.clone());
    }
    for (binary, mut history) in by_binary {
        let mut earlier = of_binary(parts, &prefix, binary)?;
        earlier.0.retain(|test, _| history.0.contains_key(test) || is_kept(test));
        history.join(earlier);
        parts.put(format!("{prefix}{binary}"), parts::postcard(&encode(&history)));
    }
    Ok(())
}

/// Forgets the runs of all builds but these.
pub fn keep_only<'a>(parts: &mut Parts, builds: impl Iterator<Item = &'a Compilation>) {
    let kept: Vec<String> = builds.map(prefix_of).collect();
    parts.remove_where(|name| {
        name.starts_with(HISTORY) && !kept.iter().any(|prefix| name.starts_with(prefix))
    });
}

fn encode(history: &History) -> PackedHistory {
    let occasions: BTreeSet<_> = history.0.values().flatten().map(|run| &run.occasion).collect();
    let occasions: Vec<_> = occasions.into_iter().cloned().collect();
    let pack = |run: &PastRun| {
        let index = occasions.partition_point(|occasion| *occasion < run.occasion);
        PackedRun(index, run.outcome, run.seconds, run.attempts, run.continuity)
    };
    let tests = history
        .0
        .iter()
        .map(|(name, runs)| (name.kind, name.test.clone(), runs.iter().map(pack).collect()))
        .collect();
    PackedHistory { occasions, tests }
}

pub fn decode(binary: &str, packed: PackedHistory) -> Result<History, StoreError> {
    let unpack = |PackedRun(index, outcome, seconds, attempts, continuity)| {
        let occasion = packed.occasions.get(index).cloned();
        let occasion =
            occasion.ok_or_else(|| StoreError::damaged("a run in its history has no date"))?;
        Ok(PastRun { occasion, outcome, seconds, attempts, continuity })
    };
    let mut history = History::default();
    for (kind, test, runs) in packed.tests {
        let runs = runs.into_iter().map(unpack).collect::<Result<_, StoreError>>()?;
        history.0.insert(TestName { binary: binary.into(), kind, test }, runs);
    }
    Ok(history)
}
