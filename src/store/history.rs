//! The history: for each build and test binary, its tests' latest runs as one part.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Fault;
use super::parts::{self, Parts};
use crate::model::{
    Compilation, Continuity, History, Occasion, Outcome, PastRun, TestKind, TestName,
};

/// A build's [`key`] follows, then a line break and the id of a test binary.
const HISTORY: &str = "history/";

/// The position of the occasion, and the rest of a [`PastRun`].
type Run = (usize, Outcome, Option<f64>, u32, Continuity);

#[derive(Serialize, Deserialize)]
pub struct Row {
    occasions: Vec<Occasion>,
    tests: Vec<(TestKind, String, Vec<Run>)>,
}

/// Packages are left out, so that a test's past outlives a new member of the workspace.
pub fn key(compilation: &Compilation) -> String {
    compilation.shown().join(" ")
}

fn prefix_of(compilation: &Compilation) -> String {
    format!("{HISTORY}{}\n", key(compilation))
}

pub fn read(parts: &Parts, compilation: &Compilation) -> Result<History, Fault> {
    let prefix = prefix_of(compilation);
    let mut history = History::default();
    for binary in parts.names_under(&prefix) {
        history.0.extend(of_binary(parts, &prefix, binary)?.0);
    }
    Ok(history)
}

fn of_binary(parts: &Parts, prefix: &str, binary: &str) -> Result<History, Fault> {
    let row = parts.get(&format!("{prefix}{binary}"))?;
    row.map_or_else(|| Ok(History::default()), |row| decode(binary, row))
}

/// Adds runs, and rewrites only the binaries that have any. Of those, the tests that neither have a
/// new run nor are `kept` are forgotten.
pub fn add(
    parts: &mut Parts,
    compilation: &Compilation,
    runs: &History,
    is_kept: impl Fn(&TestName) -> bool,
) -> Result<(), Fault> {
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

/// Forgets the runs of all other builds.
pub fn keep_only<'a>(parts: &mut Parts, builds: impl Iterator<Item = &'a Compilation>) {
    let kept: Vec<String> = builds.map(prefix_of).collect();
    let names = parts.names_under(HISTORY).into_iter().map(|name| format!("{HISTORY}{name}"));
    let others = names.filter(|name| !kept.iter().any(|prefix| name.starts_with(prefix)));
    for name in others.collect::<Vec<_>>() {
        parts.remove(&name);
    }
}

fn encode(history: &History) -> Row {
    let occasions: BTreeSet<_> = history.0.values().flatten().map(|run| &run.occasion).collect();
    let occasions: Vec<_> = occasions.into_iter().cloned().collect();
    let run = |run: &PastRun| {
        let at = occasions.partition_point(|occasion| *occasion < run.occasion);
        (at, run.outcome, run.seconds, run.attempts, run.continuity)
    };
    let tests = history.0.iter();
    let tests =
        tests.map(|(name, runs)| (name.kind, name.test.clone(), runs.iter().map(run).collect()));
    Row { tests: tests.collect(), occasions }
}

pub fn decode(binary: &str, Row { occasions, tests }: Row) -> Result<History, Fault> {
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
