//! What each binary is expected to cost a shard. Every shard must come to the same figures, so they
//! rest on the collection and the source alone, and never on the log of passes.

use std::collections::{BTreeMap, BTreeSet};

use super::compare::{Changes, SourceDiff};
use super::load::Asked;
use super::project::Project;
use crate::error::Result;
use crate::model::{Shard, TestId};
use crate::passes::proofs::Witness;
use crate::selecting::budget::{self, Load, Ownership};
use crate::selecting::changes::Impact;
use crate::selecting::filterset::Matcher;
use crate::store::Stored;

/// What a test or a build weighs that the edits seem not to affect.
const UNLIKELY: f64 = 0.02;

pub fn ownership(
    project: &Project,
    asked: &Asked,
    stored: &Stored,
    shard: &Shard,
) -> Result<Ownership> {
    let suite = &stored.suite;
    let mut request = asked.request.clone();
    request.filter.default_filter = None;
    let candidates = budget::candidates(suite, &Matcher::new(suite)?, &request)?;
    let likely = likely_tests(project, asked, stored)?;
    let build_seconds = stored.build_seconds()?;
    let seconds = suite.durations();

    let mut loads = BTreeMap::new();
    for tests in candidates.chunk_by(|&a, &b| suite[a].name.binary == suite[b].name.binary) {
        let binary = suite[tests[0]].name.binary.to_string();
        let weight = |test: &TestId| match &likely {
            Some(likely) if !likely.contains(test) => UNLIKELY,
            _ => 1.0,
        };
        let build = build_seconds.get(&binary).copied().unwrap_or(Witness::USUAL_SECONDS);
        let build = build * tests.iter().map(weight).fold(0.0, f64::max);
        let tests = tests.iter().map(|test| {
            let duration = seconds.as_ref().map_or(1.0, |all| all[test.index()]);
            (suite[*test].name.test.clone(), duration * weight(test))
        });
        loads.insert(binary, Load { build, tests: tests.collect() });
    }
    Ok(Ownership::new(loads, shard))
}

/// The tests that run an edited function. `None` if an edit is outside functions, and may reach any.
fn likely_tests(
    project: &Project,
    asked: &Asked,
    stored: &Stored,
) -> Result<Option<BTreeSet<TestId>>> {
    let diff = SourceDiff::find(project, stored, &Changes::default(), Some(&asked.nextest))?;
    let Some(diff) = diff else { return Ok(None) };
    let hunks = diff.hunks(&mut Impact::new(&stored.suite))?;
    if hunks.len() < diff.changed_inputs.len() {
        return Ok(None);
    }
    let hunks: Vec<_> = hunks.into_values().flatten().collect();
    let (tests, is_inside) = Impact::executing(&stored.functions()?, &hunks);
    Ok(is_inside.then(|| tests.into_iter().collect()))
}
