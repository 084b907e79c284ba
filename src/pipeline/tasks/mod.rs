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
use super::load::{Asked, Held};
use super::plan::{self, Planned, Ranking};
use super::refresh::{self, Freshness};
use super::usage::UsageFile;
use super::{Project, Wanted, load};
use crate::error::{Error, Result};
use crate::model::{EntityKind, TestName};
use crate::text;

/// Load, refresh and plan.
fn planned(
    project: &Project,
    wanted: &Wanted,
    freshness: Freshness<'_>,
    ranking: &Ranking,
) -> Result<Planned> {
    let (asked, held, usage) = loaded(project, wanted, freshness, ranking)?;
    let fresh = refresh::refresh(project, &asked, held, freshness)?;
    plan::plan(project, asked, fresh, usage, ranking)
}

fn loaded(
    project: &Project,
    wanted: &Wanted,
    freshness: Freshness<'_>,
    ranking: &Ranking,
) -> Result<(Asked, Held, Option<UsageFile>)> {
    // A wrong name should show before a collection is spent on it.
    if let Some(name) = &ranking.counting.scope {
        project.config()?.scope(name)?;
    }
    let usage = ranking.counting.usage.read(project)?;
    project.config()?.check_usage_is_known(usage.is_some())?;
    let branch = wanted.branch || ranking.counting.entity == Some(EntityKind::Branch);
    let preference = match freshness {
        Freshness::Allowing(..) => Preference::Default,
        Freshness::Describing | Freshness::Reporting => Preference::Latest,
    };
    let (asked, held) = load::load(project, &Wanted { branch, ..wanted.clone() }, preference)?;
    Ok((asked, held, usage))
}

/// The tests that `wanted` means: by their whole name, with the binary or without; or else by its end, or a part.
fn named<'a>(all: &[&'a TestName], wanted: &str) -> Result<Vec<&'a TestName>> {
    let is_exact = |name: &&TestName| name.test == wanted || name.to_string() == wanted;
    let is_end = |name: &&TestName| name.test.ends_with(&format!("::{wanted}"));
    let is_part = |name: &&TestName| name.test.contains(wanted);
    let rules: [&dyn Fn(&&TestName) -> bool; 3] = [&is_exact, &is_end, &is_part];
    let mut found =
        rules.into_iter().map(|rule| all.iter().copied().filter(rule).collect::<Vec<_>>());
    found.find(|tests| !tests.is_empty()).ok_or_else(|| {
        let nearest = text::nearest(wanted, all.iter().map(|name| &name.test));
        Error::usage(format!("there is no test `{wanted}`"))
            .hint(format!("the nearest are {nearest}"))
    })
}
