//! Splits the suite among shards, by what each binary is expected to cost. Every shard must come to
//! the same figures, so they rest on the collection and the source alone, and never on the log of
//! passes.

use std::collections::{BTreeMap, BTreeSet};

use super::compare::SourceDiff;
use super::load::Invocation;
use crate::error::Result;
use crate::model::{Shard, TestId};
use crate::passes::proofs::Witness;
use crate::selecting::budget::{self, BinaryLoad, Ownership};
use crate::selecting::changes::Impact;
use crate::selecting::filterset::Matcher;
use crate::store::Stored;

/// The weight of a test or a build that the edits seem not to affect, where an affected one has 1.
const UNLIKELY: f64 = 0.02;

/// Which tests `shard` answers for. `diff` has the edits since the collection, if they are known.
pub fn ownership(
    invocation: &Invocation,
    stored: &Stored,
    diff: Option<&SourceDiff<'_>>,
    shard: &Shard,
) -> Result<Ownership> {
    let suite = &stored.suite;
    let mut request = invocation.request.clone();
    request.filter.default_filter = None;
    let candidates = budget::candidates(suite, &Matcher::new(suite)?, &request)?;
    let likely = match diff {
        Some(diff) => likely_tests(stored, diff)?,
        None => None,
    };
    let build_seconds = stored.build_seconds()?;
    let seconds = suite.durations();

    let mut loads = BTreeMap::new();
    for tests in candidates.chunk_by(|&a, &b| suite[a].name.binary == suite[b].name.binary) {
        let binary = suite[tests[0]].name.binary.to_string();
        let weight = |test: &TestId| match &likely {
            Some(likely) if !likely.contains(test) => UNLIKELY,
            _ => 1.0,
        };
        // A binary is built if any of its tests runs, so its build is as likely as the likeliest.
        let chance_of_build = tests.iter().map(weight).fold(0.0, f64::max);
        let seconds_to_build =
            build_seconds.get(&binary).copied().unwrap_or(Witness::USUAL_SECONDS);
        let build = seconds_to_build * chance_of_build;
        let tests = tests.iter().map(|test| {
            let duration = seconds.as_ref().map_or(1.0, |seconds| seconds[test.index()]);
            (suite[*test].name.test.clone(), duration * weight(test))
        });
        loads.insert(binary, BinaryLoad { build, tests: tests.collect() });
    }
    Ok(Ownership::new(loads, shard))
}

/// The tests that run an edited function. Returns `None` if an edit is outside functions, as it may
/// then reach any test.
fn likely_tests(stored: &Stored, diff: &SourceDiff<'_>) -> Result<Option<BTreeSet<TestId>>> {
    let hunks = diff.hunks(&mut Impact::new(&stored.suite))?;
    if hunks.len() < diff.changed_inputs.len() {
        return Ok(None);
    }
    let hunks: Vec<_> = hunks.into_values().flatten().collect();
    let (tests, is_inside) = Impact::executing(&stored.functions()?, &hunks);
    Ok(is_inside.then(|| tests.into_iter().collect()))
}
