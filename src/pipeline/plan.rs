//! Plan: from fresh spectra to all that decides a selection.

use super::compare::Edits;
use super::load::Asked;
use super::project::Project;
use super::refresh::{Fresh, Verdicts};
use super::scope;
use super::usage::{Learned, UsageChoice, UsageFile};
use crate::error::{Error, Result};
use crate::events::{self, Event, Stage};
use crate::model::scope::Scope;
use crate::model::{Budget, EntityKind, Origin, Urgency};
use crate::selecting::budget::{self, Plan, Refreshed};
use crate::selecting::filterset::Matcher;
use crate::selecting::rules;
use crate::selecting::strategy::StrategyName;
use crate::selecting::usage::fit;
use crate::store::Stored;
use crate::text;

/// What coverage is counted in, under any strategy.
#[derive(Clone, Default)]
pub struct Counting {
    pub entity: Option<EntityKind>,
    pub scope: Option<String>,
    pub usage: UsageChoice,
    pub seed: u64,
}

#[derive(Clone)]
pub struct Ranking {
    pub counting: Counting,
    pub strategy: StrategyName,
    pub budget: Budget,
    /// Whether only the tests that edits can affect may be chosen.
    pub narrows: bool,
}

pub struct Planned {
    pub plan: Plan,
    pub asked: Asked,
    /// Whole, where the plan has one kind of entity and only its scope.
    pub stored: Stored,
    pub scope: Scope,
    /// The usage that the plan goes by.
    pub learned: Option<Learned>,
    /// These are as in [`Fresh`].
    pub verdicts: Option<Verdicts>,
    pub caveats: Vec<String>,
}

pub fn plan(
    project: &Project,
    mut asked: Asked,
    fresh: Fresh,
    usage: Option<UsageFile>,
    ranking: &Ranking,
) -> Result<Planned> {
    let _timer = Stage::Plan.start();
    let Fresh { stored, mut edits, listed, verdicts, caveats } = fresh;
    let Ranking { ref counting, strategy, budget, narrows } = *ranking;
    let config = project.config()?;
    let (mut suite, mut coverage) =
        (stored.suite.clone(), stored.coverage(stored.kind(counting.entity)?)?);
    let scope = scope::resolve(project, &stored, counting.scope.as_deref())?;

    let impact = edits.as_mut().map(|edits| {
        edits.impact.sharpen(&suite, &coverage);
        std::mem::take(&mut edits.impact.tests)
    });
    let impact = impact.unwrap_or_else(|| vec![None; suite.tests.len()]);
    let mut refreshed = budget::refresh(&mut suite, &mut coverage, impact, listed);
    let allowed = verdicts.as_ref().filter(|_| narrows).map(|verdicts| verdicts.taken(&suite));
    if let Some(allowed) = &allowed {
        refreshed.keep_only(allowed);
    }
    if let Some(edits) = edits.as_ref().filter(|edits| !edits.is_provisional) {
        tell_of(edits, &refreshed, &stored, narrows);
    }
    let Refreshed { urgency, is_gone, .. } = refreshed;
    let learned = usage.map(|file| Learned::new(project, &stored, file)).transpose()?;
    let in_use = learned.as_ref().map(|learned| learned.in_use(&coverage, &scope));
    let in_use = in_use.transpose()?.flatten();
    let learned = learned.filter(|_| in_use.is_some());
    config.check_usage_is_known(in_use.is_some())?;
    let outside_scope = scope.count_outside(&coverage);
    let coverage = scope.restrict(coverage);

    let mut matcher = Matcher::new(&suite)?;
    if let Some(filter) = &asked.request.filter.default_filter {
        match matcher.set_default_filter(filter) {
            // The filter is about this workspace, and the spectra are about another.
            Err(mistake) if mistake.is_unknown_name && stored.origin == Origin::Imported => {
                asked.request.filter.default_filter = None
            }
            other => {
                other.map_err(|mistake| mistake.in_source("nextest's default-filter", filter))?
            }
        }
    }
    let mut profile = rules::profile(config, &suite, &matcher, stored.is_partial())?;
    if let Some(in_use) = &in_use {
        let is_written = config.has_written_usage();
        fit::reconcile(&mut profile, is_written, &coverage, &in_use.chances);
    }
    let mut candidates = budget::candidates(&suite, &matcher, &asked.request)?;
    candidates.retain(|test| !is_gone[test.index()]);
    let unmatched = candidates.iter().filter(|&&test| profile.partition_of(test).is_none());
    let unmatched = Vec::from_iter(unmatched.map(|&test| &suite[test].name));
    if !unmatched.is_empty() {
        let count = text::count(unmatched.len(), "test");
        events::warn(format!(
            "{count} in no partition will come last:{}",
            text::some_of(unmatched)
        ));
    }

    let seconds = suite.durations();
    let needs_durations = matches!(budget, Budget::Time(_)) || strategy == StrategyName::Fastest;
    if needs_durations && seconds.is_none() && !suite.tests.is_empty() {
        return Err(Error::usage(
            "the store has no durations, which a time budget and `fastest` need",
        )
        .hint("import spectra that have `seconds`, or count tests, as in `--budget 10%`"));
    }
    let plan = Plan {
        suite,
        coverage,
        outside_scope,
        profile,
        in_use,
        candidates,
        allowed,
        urgency,
        shard: None,
        seconds,
        threads: asked.nextest.threads,
        strategy,
        settings: config.covrel_settings(),
        seed: counting.seed,
        budget,
    };
    Ok(Planned { plan, asked, stored, scope, learned, verdicts, caveats })
}

/// Says how stale the spectra are.
fn tell_of(edits: &Edits, refreshed: &Refreshed, stored: &Stored, narrows: bool) {
    let present = || (0..refreshed.is_gone.len()).filter(|&test| !refreshed.is_gone[test]);
    let new = present().filter(|&test| refreshed.urgency[test] == Some(Urgency::New)).count();
    let affected = present().filter(|&test| refreshed.affected[test]).count() - new;
    let collected_at = stored.collected_at().unwrap_or_default();
    events::emit(Event::Compared {
        collected_at,
        files: edits.files,
        affected,
        new,
        is_estimate: edits.needs_build,
    });

    let widened = edits.impact.causes.iter().filter(|cause| cause.widened);
    let widened = text::some_of(widened.map(|cause| {
        format!("{} {}: {}", cause.path, cause.why, text::count(cause.tests, "test"))
    }));
    if narrows && !widened.is_empty() {
        events::note(format!(
            "nothing tells which tests these affect, so more are taken:{widened}"
        ));
    }
}
