//! The stored tests that a command's package, target and filter flags leave in.

use crate::error::Result;
use crate::filterset::Matcher;
use crate::model::{Binary, Request, Suite, Target, TestId};

pub fn candidates(suite: &Suite, matcher: &Matcher<'_>, request: &Request) -> Result<Vec<TestId>> {
    let matches = |source: &str| {
        matcher.matches(source).map_err(|mistake| mistake.in_source("--filterset", source))
    };
    let by_default = matches(if request.default_filter.is_some() { "default()" } else { "all()" })?;
    let filters =
        request.filtersets.iter().map(|source| matches(source)).collect::<Result<Vec<_>>>()?;
    let targeted: std::collections::BTreeSet<_> = (suite.binaries.iter())
        .filter(|(id, _)| request.packages.contains(id.components().package_name))
        .filter(|(_, binary)| {
            request.targets.is_empty()
                || request.targets.iter().any(|target| selects(target, binary))
        })
        .map(|(id, _)| id)
        .collect();
    let is_candidate = |test: &TestId| {
        let is_filtered_in =
            filters.is_empty() || filters.iter().any(|filter| filter[test.index()]);
        is_filtered_in && by_default[test.index()] && targeted.contains(&suite[*test].name.binary)
    };
    Ok(suite.ids().filter(is_candidate).collect())
}

fn selects(target: &Target, binary: &Binary) -> bool {
    let kind = if binary.kind == "proc-macro" { "lib" } else { &binary.kind };
    match (target.kind.as_str(), &target.name) {
        ("all-targets", _) => true,
        // As in cargo, these take in the unit tests too.
        (wanted @ ("test" | "bench"), None) => [wanted, "lib", "bin"].contains(&kind),
        (wanted, None) => wanted == kind,
        (wanted, Some(pattern)) => {
            wanted == kind && crate::text::matches_glob(pattern, &binary.name)
        }
    }
}
