//! Plan: from fresh spectra to all that decides a selection.

use std::sync::Arc;

use super::compare::EditSummary;
use super::forecast::{AssumedEdits, Forecaster};
use super::load::Invocation;
use super::project::Project;
use super::refresh::{FreshCollection, Verdicts};
use super::scope;
use super::usage::{LearnedUsage, UsageChoice, UsageFile};
use crate::error::{Error, Result};
use crate::events::{self, Event, Stage};
use crate::measuring::collect::Prover;
use crate::model::scope::Scope;
use crate::model::{
    Budget, Confidence, Coverage, EditedLines, EntityKind, Origin, Profile, Suite, TestId, Urgency,
};
use crate::selecting::budget::{self, Ownership, Plan, SuiteChanges};
use crate::selecting::changes::Impact;
use crate::selecting::filterset::Matcher;
use crate::selecting::rules;
use crate::selecting::strategy::StrategyName;
use crate::selecting::usage::fit;
use crate::store::Stored;
use crate::text;

/// The options that say how coverage is counted, under any strategy.
#[derive(Clone, Default)]
pub struct CountingOptions {
    pub entity: Option<EntityKind>,
    pub scope: Option<String>,
    pub usage: UsageChoice,
    pub seed: u64,
}

/// The options that decide the order of the tests, and where a selection ends.
#[derive(Clone)]
pub struct RankingOptions {
    pub counting: CountingOptions,
    pub strategy: StrategyName,
    pub budget: Budget,
    pub confidence: Option<Confidence>,
    /// The lines of `--edited`. If there are any, only affected tests may be chosen.
    pub edited: Vec<EditedLines>,
    /// Whether tests that neither the verdicts nor `edited` take are left out.
    pub narrows: bool,
    /// The tests that this shard answers for, if it records passes.
    pub ownership: Option<Arc<Ownership>>,
}

impl RankingOptions {
    pub fn of_whole_suite(counting: CountingOptions) -> Self {
        Self {
            counting,
            strategy: StrategyName::default(),
            budget: Budget::Everything,
            confidence: None,
            edited: Vec::new(),
            narrows: false,
            ownership: None,
        }
    }
}

/// A plan, with what it was made from.
pub struct PlanOutput {
    pub plan: Plan,
    pub invocation: Invocation,
    /// The whole collection. The plan has only one kind of entity, and only those in scope.
    pub stored: Stored,
    pub scope: Scope,
    /// The usage that the plan goes by.
    pub learned: Option<LearnedUsage>,
    /// See [`FreshCollection::verdicts`].
    pub verdicts: Option<Verdicts>,
    /// See [`FreshCollection::caveats`].
    pub caveats: Vec<String>,
}

pub fn plan(
    project: &Project,
    mut invocation: Invocation,
    fresh: FreshCollection,
    usage: Option<UsageFile>,
    ranking: &RankingOptions,
) -> Result<PlanOutput> {
    let _timer = Stage::Plan.start();
    let FreshCollection { stored, mut edits, listed, verdicts, caveats } = fresh;
    let RankingOptions { ref counting, strategy, budget, confidence, ref edited, narrows, .. } =
        *ranking;
    let config = project.config()?;
    let mut suite = stored.suite.clone();
    let mut coverage = stored.coverage(stored.kind(counting.entity)?)?;
    let scope = scope::resolve(project, &stored, counting.scope.as_deref())?;

    // Which tests are affected, and how urgent is each?
    let assumed =
        if edited.is_empty() { None } else { Some(AssumedEdits::new(&stored, &coverage, edited)?) };
    // `--edited` replaces the real edits, unless `--changed` asks for those too.
    if assumed.is_some() && !narrows {
        edits = None;
    }
    let impact = urgency_by_edits(&stored, &coverage, edits.as_mut(), assumed.as_ref())?;
    let mut refreshed = budget::refresh(&mut suite, &mut coverage, impact, listed);
    let narrowing_verdicts = if narrows { verdicts.as_ref() } else { None };
    let allowed = allowed_tests(&suite, &stored.suite, narrowing_verdicts, assumed.as_ref());
    if let Some(allowed) = &allowed {
        refreshed.keep_only(allowed);
    }
    if let Some(edits) = &edits
        && !edits.is_provisional
    {
        announce_edits(edits, &refreshed, &stored, narrows);
    }
    let SuiteChanges { urgency, is_gone, affected } = refreshed;

    // How much does real use rely on each entity? A usage that ran none of them is dropped.
    let mut learned = None;
    let mut in_use = None;
    if let Some(file) = usage {
        let loaded = LearnedUsage::new(project, &stored, file)?;
        in_use = loaded.in_use(&coverage, &scope)?;
        learned = in_use.is_some().then_some(loaded);
    }
    config.check_usage_is_known(in_use.is_some())?;
    let outside_scope = scope.count_outside(&coverage);

    // Which tests do the flags choose?
    let mut matcher = Matcher::new(&suite)?;
    if let Some(filter) = &invocation.request.filter.default_filter {
        match matcher.set_default_filter(filter) {
            Ok(()) => {}
            // The filter is about this workspace, and the spectra are about another.
            Err(mistake) if mistake.is_unknown_name && stored.origin == Origin::Imported => {
                invocation.request.filter.default_filter = None;
            }
            Err(mistake) => return Err(mistake.in_source("nextest's default-filter", filter)),
        }
    }
    let mut candidates = budget::candidates(&suite, &matcher, &invocation.request)?;
    candidates.retain(|test| !is_gone[test.index()]);
    if let Some(ownership) = &ranking.ownership {
        candidates.retain(|&test| ownership.has_test(&suite[test].name));
    }

    // If the selection can end before all affected tests have run, we must say how sure it is.
    let changes = edits.as_ref().zip(verdicts.as_ref());
    let may_stop_early = confidence.is_some() || budget != Budget::Everything;
    let mut forecast = None;
    if may_stop_early && (changes.is_some() || assumed.is_some()) {
        let usage = learned.as_ref().and_then(|learned| learned.applied().chances(&coverage));
        let forecaster = Forecaster {
            stored: &stored,
            suite: &suite,
            coverage: &coverage,
            usage: usage.as_deref(),
            candidates: &candidates,
            urgency: &urgency,
        };
        let taken = allowed.as_ref().unwrap_or(&affected);
        forecast = Some(Arc::new(forecaster.forecast(changes, assumed.as_ref(), taken)?));
    }

    let coverage = scope.restrict(coverage);
    let mut profile = rules::profile(config, &suite, &matcher, stored.is_partial())?;
    if let Some(in_use) = &in_use {
        let is_written = config.has_written_usage();
        fit::reconcile(&mut profile, is_written, &coverage, &in_use.chances);
    }
    warn_of_unpartitioned(&suite, &candidates, &profile);

    let seconds = suite.durations();
    let needs_durations = matches!(budget, Budget::Time(_)) || strategy == StrategyName::Fastest;
    if needs_durations && seconds.is_none() && !suite.tests.is_empty() {
        return Err(Error::usage(
            "the store has no durations, which a time budget and `fastest` need",
        )
        .hint("import spectra that have `seconds`, or count tests, as in `--budget 10%`"));
    }
    let with_pass =
        narrowing_verdicts.map(|verdicts| verdicts.judgement.with_pass()).unwrap_or_default();
    let prover = verdicts.as_ref().and_then(|verdicts| verdicts.prover.as_ref());
    let plan = Plan {
        suite,
        coverage,
        outside_scope,
        profile,
        in_use,
        candidates,
        allowed,
        urgency,
        with_pass,
        shard: None,
        seconds,
        threads: invocation.nextest.threads,
        strategy,
        settings: config.covrel_settings(),
        seed: counting.seed,
        budget,
        forecast,
        confidence,
        build_seconds: prover.map(Prover::seconds_to_link).unwrap_or_default(),
    };
    Ok(PlanOutput { plan, invocation, stored, scope, learned, verdicts, caveats })
}

/// For each test of `suite`, whether it may be chosen. `None` means that every test may.
fn allowed_tests(
    suite: &Suite,
    stored: &Suite,
    verdicts: Option<&Verdicts>,
    assumed: Option<&AssumedEdits>,
) -> Option<Vec<bool>> {
    let taken = verdicts.map(|verdicts| verdicts.taken(suite));
    let Some(assumed) = assumed else { return taken };
    let mut allowed = taken.unwrap_or_else(|| vec![false; suite.tests.len()]);
    for (test, is_allowed) in suite.tests.iter().zip(&mut allowed) {
        // A new test has no spectrum, and may run any line.
        let known = stored.find(&test.name);
        *is_allowed |= known.is_none_or(|known| assumed.affected[known.index()]);
    }
    Some(allowed)
}

fn warn_of_unpartitioned(suite: &Suite, candidates: &[TestId], profile: &Profile) {
    let unmatched: Vec<_> = candidates
        .iter()
        .filter(|&&test| profile.partition_of(test).is_none())
        .map(|&test| &suite[test].name)
        .collect();
    if !unmatched.is_empty() {
        let count = text::count(unmatched.len(), "test");
        events::warn(format!(
            "{count} in no partition will come last:{}",
            text::some_of(unmatched)
        ));
    }
}

/// For each stored test, why real edits or those of `--edited` make it urgent, if they do.
fn urgency_by_edits(
    stored: &Stored,
    coverage: &Coverage,
    edits: Option<&mut EditSummary>,
    assumed: Option<&AssumedEdits>,
) -> Result<Vec<Option<Urgency>>> {
    let suite = &stored.suite;
    let mut urgency = vec![None; suite.tests.len()];
    if let Some(edits) = edits {
        edits.impact.sharpen(suite, coverage);
        urgency = std::mem::take(&mut edits.impact.tests);
    }
    if let Some(assumed) = assumed {
        let mut impact = Impact::new(suite);
        impact.hunks.clone_from(&assumed.places);
        impact.mark(suite.ids().filter(|test| assumed.affected[test.index()]), Urgency::AFFECTED);
        if stored.source.is_some() {
            impact.mark_edited(&stored.coverage(EntityKind::TestFunction)?);
        }
        impact.sharpen(suite, coverage);
        for (urgency, by_assumed_edit) in urgency.iter_mut().zip(impact.tests) {
            // The most urgent sorts first.
            *urgency = [*urgency, by_assumed_edit].into_iter().flatten().min();
        }
    }
    Ok(urgency)
}

/// Tells the user what has been edited since the collection, and how many tests that affects.
fn announce_edits(edits: &EditSummary, refreshed: &SuiteChanges, stored: &Stored, narrows: bool) {
    let present = || (0..refreshed.is_gone.len()).filter(|&test| !refreshed.is_gone[test]);
    let new = present().filter(|&test| refreshed.urgency[test] == Some(Urgency::New)).count();
    let affected = present().filter(|&test| refreshed.affected[test]).count() - new;
    events::emit(Event::Compared {
        collected_at: stored.collected_at().unwrap_or_default(),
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
