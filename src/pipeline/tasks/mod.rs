//! One walk over the stages for each command. A task whose result borrows from its work hands that
//! result to a closure, which the command prints in.

pub mod assess;
pub mod collect;
pub mod doctor;
pub mod evaluate;
pub mod explore;
pub mod history;
pub mod housekeeping;
pub mod learn;
pub mod report;
pub mod run;
pub mod select;
pub mod status;
pub mod transfer;
pub mod watch;
mod waves;
pub mod who;
pub mod why;

use super::choice::Preference;
use super::load::{Invocation, Lookup};
use super::plan::{self, PlanOutput, RankingOptions};
use super::refresh::{self, Freshness};
use super::usage::UsageFile;
use super::{Project, SuiteOptions, load};
use crate::error::{Error, Result};
use crate::model::{EntityKind, TestName};
use crate::text;

/// Walks the first three stages: load, refresh and plan.
fn planned(
    project: &Project,
    suite_options: &SuiteOptions,
    freshness: Freshness<'_>,
    ranking: &RankingOptions,
) -> Result<PlanOutput> {
    let (invocation, lookup, usage) = loaded(project, suite_options, freshness, ranking)?;
    let fresh = refresh::refresh(project, &invocation, lookup, freshness)?;
    plan::plan(project, invocation, fresh, usage, ranking)
}

/// Walks the load stage, and reads the usage file that the plan will need.
fn loaded(
    project: &Project,
    suite_options: &SuiteOptions,
    freshness: Freshness<'_>,
    ranking: &RankingOptions,
) -> Result<(Invocation, Lookup, Option<UsageFile>)> {
    // A wrong name should show before a collection is spent on it.
    if let Some(name) = &ranking.counting.scope {
        project.config()?.scope(name)?;
    }
    let usage = ranking.counting.usage.read(project)?;
    project.config()?.check_usage_is_known(usage.is_some())?;
    let branch = suite_options.branch || ranking.counting.entity == Some(EntityKind::Branch);
    let preference = match freshness {
        Freshness::Selection(..) => Preference::Default,
        Freshness::Description | Freshness::Report => Preference::Latest,
    };
    let (invocation, lookup) =
        load::load(project, &SuiteOptions { branch, ..suite_options.clone() }, preference)?;
    Ok((invocation, lookup, usage))
}

/// Finds the tests that a user means by `query`. A whole name, with or without its binary, is the
/// best match. Next comes the end of a name, and last any part of one.
fn named<'a>(tests: &[&'a TestName], query: &str) -> Result<Vec<&'a TestName>> {
    let ending = format!("::{query}");
    let is_exact = |name: &TestName| name.test == query || name.to_string() == query;
    let is_end = |name: &TestName| name.test.ends_with(&ending);
    let is_part = |name: &TestName| name.test.contains(query);
    let rules: [&dyn Fn(&TestName) -> bool; 3] = [&is_exact, &is_end, &is_part];
    for is_match in rules {
        let found: Vec<_> = tests.iter().copied().filter(|name| is_match(name)).collect();
        if !found.is_empty() {
            return Ok(found);
        }
    }
    let nearest = text::nearest(query, tests.iter().map(|name| &name.test));
    Err(Error::usage(format!("there is no test `{query}`"))
        .hint(format!("the nearest are {nearest}")))
}
