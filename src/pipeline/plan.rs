//! Plan: from fresh spectra to all that decides a selection.

use std::sync::Arc;

use super::compare::Edits;
use super::forecast::{Forecaster, Pretence};
use super::load::Asked;
use super::project::Project;
use super::refresh::{Fresh, Verdicts};
use super::scope;
use super::usage::{Learned, UsageChoice, UsageFile};
use crate::error::{Error, Result};
use crate::events::{self, Event, Stage};
use crate::measuring::collect::Prover;
use crate::model::scope::Scope;
use crate::model::{Budget, Confidence, Coverage, EditedLines, EntityKind, Origin, Urgency};
use crate::selecting::budget::{self, Ownership, Plan, Refreshed};
use crate::selecting::changes::Impact;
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
    pub confidence: Option<Confidence>,
    /// Lines to take for edited. If there are any, only affected tests may be chosen.
    pub edited: Vec<EditedLines>,
    /// Whether only the tests that the verdicts take may be chosen, beside those.
    pub narrows: bool,
    /// The tests that this shard answers for, if it records passes.
    pub ownership: Option<Arc<Ownership>>,
}

impl Ranking {
    pub fn of_whole_suite(counting: Counting) -> Self {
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
    let Ranking { ref counting, strategy, budget, confidence, ref edited, narrows, .. } = *ranking;
    let config = project.config()?;
    let mut suite = stored.suite.clone();
    let mut coverage = stored.coverage(stored.kind(counting.entity)?)?;
    let scope = scope::resolve(project, &stored, counting.scope.as_deref())?;

    let pretence = (!edited.is_empty()).then(|| Pretence::new(&stored, &coverage, edited));
    let pretence = pretence.transpose()?;
    if pretence.is_some() && !narrows {
        edits = None;
    }
    let impact = urgency_by_edits(&stored, &coverage, edits.as_mut(), pretence.as_ref())?;
    let mut refreshed = budget::refresh(&mut suite, &mut coverage, impact, listed);
    let mut allowed = verdicts.as_ref().filter(|_| narrows).map(|verdicts| verdicts.taken(&suite));
    if let Some(pretence) = &pretence {
        let allowed = allowed.get_or_insert_with(|| vec![false; suite.tests.len()]);
        for (test, is_allowed) in suite.tests.iter().zip(allowed) {
            let known = stored.suite.find(&test.name);
            *is_allowed |= known.is_none_or(|known| pretence.affected[known.index()]);
        }
    }
    if let Some(allowed) = &allowed {
        refreshed.keep_only(allowed);
    }
    if let Some(edits) = edits.as_ref().filter(|edits| !edits.is_provisional) {
        tell_of(edits, &refreshed, &stored, narrows);
    }
    let Refreshed { urgency, is_gone, affected } = refreshed;
    let learned = usage.map(|file| Learned::new(project, &stored, file)).transpose()?;
    let in_use = learned.as_ref().map(|learned| learned.in_use(&coverage, &scope));
    let in_use = in_use.transpose()?.flatten();
    let learned = learned.filter(|_| in_use.is_some());
    config.check_usage_is_known(in_use.is_some())?;
    let outside_scope = scope.count_outside(&coverage);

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
    let mut candidates = budget::candidates(&suite, &matcher, &asked.request)?;
    candidates.retain(|test| !is_gone[test.index()]);
    if let Some(ownership) = &ranking.ownership {
        candidates.retain(|&test| ownership.has_test(&suite[test].name));
    }

    let changes = edits.as_ref().zip(verdicts.as_ref());
    let may_stop_early = confidence.is_some() || budget != Budget::Everything;
    let mut forecast = None;
    if may_stop_early && (changes.is_some() || pretence.is_some()) {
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
        forecast = Some(Arc::new(forecaster.forecast(changes, pretence.as_ref(), taken)?));
    }

    let coverage = scope.restrict(coverage);
    let mut profile = rules::profile(config, &suite, &matcher, stored.is_partial())?;
    if let Some(in_use) = &in_use {
        let is_written = config.has_written_usage();
        fit::reconcile(&mut profile, is_written, &coverage, &in_use.chances);
    }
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
    let with_pass = verdicts.as_ref().filter(|_| narrows);
    let with_pass = with_pass.map(|all| all.judgement.with_pass()).unwrap_or_default();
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
        threads: asked.nextest.threads,
        strategy,
        settings: config.covrel_settings(),
        seed: counting.seed,
        budget,
        forecast,
        confidence,
        build_seconds: prover.map(Prover::seconds_to_link).unwrap_or_default(),
    };
    Ok(Planned { plan, asked, stored, scope, learned, verdicts, caveats })
}

/// For each stored test, why real or pretended edits make it urgent, if they do.
fn urgency_by_edits(
    stored: &Stored,
    coverage: &Coverage,
    edits: Option<&mut Edits>,
    pretence: Option<&Pretence>,
) -> Result<Vec<Option<Urgency>>> {
    let suite = &stored.suite;
    let mut urgency = vec![None; suite.tests.len()];
    if let Some(edits) = edits {
        edits.impact.sharpen(suite, coverage);
        urgency = std::mem::take(&mut edits.impact.tests);
    }
    if let Some(pretence) = pretence {
        let mut impact = Impact::new(suite);
        impact.hunks.clone_from(&pretence.places);
        impact.mark(suite.ids().filter(|test| pretence.affected[test.index()]), Urgency::AFFECTED);
        if stored.source.is_some() {
            impact.mark_edited(&stored.coverage(EntityKind::TestFunction)?);
        }
        impact.sharpen(suite, coverage);
        for (real, pretended) in urgency.iter_mut().zip(impact.tests) {
            *real = real.iter().copied().chain(pretended).min();
        }
    }
    Ok(urgency)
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
