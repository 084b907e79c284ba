//! The stored tests that a command's package, target and filter flags leave in.

use std::collections::BTreeSet;

use crate::error::Result;
use crate::model::{Binary, Request, Suite, TestId, TestKind};
use crate::selecting::filterset::Matcher;

/// The tests of `suite` that nextest would run for `request`, in ascending order.
pub fn candidates(suite: &Suite, matcher: &Matcher<'_>, request: &Request) -> Result<Vec<TestId>> {
    let Request { build, filter, .. } = request;
    let matches = |source: &str| {
        matcher.matches(source).map_err(|mistake| mistake.in_source("--filterset", source))
    };
    let by_default = matches(if filter.default_filter.is_some() { "default()" } else { "all()" })?;
    let filters =
        filter.filtersets.iter().map(|source| matches(source)).collect::<Result<Vec<_>>>()?;
    // Imported spectra are of whatever targets they were collected for, so without target flags
    // every binary counts.
    let is_targeted = |binary: &Binary| {
        build.builds(binary) || (build.targets.is_empty() && binary.kind != TestKind::DOCTEST)
    };
    let targeted: BTreeSet<_> = suite
        .binaries
        .iter()
        .filter(|(id, _)| build.packages.contains(id.components().package_name))
        .filter(|(_, binary)| is_targeted(binary))
        .map(|(id, _)| id)
        .collect();
    let is_candidate = |test: &TestId| {
        let is_filtered_in =
            filters.is_empty() || filters.iter().any(|filter| filter[test.index()]);
        is_filtered_in && by_default[test.index()] && targeted.contains(&suite[*test].name.binary)
    };
    Ok(suite.ids().filter(is_candidate).collect())
}
