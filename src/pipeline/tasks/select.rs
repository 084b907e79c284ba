//! `order` and `select`.

use crate::error::Result;
use crate::events;
use crate::model::{Budget, Confidence, EditedLines, Shard};
use crate::pipeline::compare::BuildMode;
use crate::pipeline::load::Lookup;
use crate::pipeline::plan::RankingOptions;
use crate::pipeline::refresh::Freshness;
use crate::pipeline::{Changes, CountingOptions, PlanOutput, Project, SuiteOptions, plan, refresh};
use crate::selecting::strategy::StrategyName;

/// The options of `order`, `select`, `run` and `watch` that decide which tests are chosen.
#[derive(Clone)]
pub struct Selection {
    pub suite_options: SuiteOptions,
    pub changes: Changes,
    pub counting: CountingOptions,
    pub strategy: StrategyName,
    pub budget: Budget,
    pub confidence: Option<Confidence>,
    /// The lines of `--edited`.
    pub edited: Vec<EditedLines>,
    /// The part of the selection that this machine takes.
    pub shard: Option<Shard>,
}

impl Selection {
    /// Whether neither a budget nor a confidence can end the selection early.
    pub(super) fn takes_all_affected(&self) -> bool {
        self.budget == Budget::Everything && self.confidence.is_none_or(Confidence::is_certainty)
    }

    pub(super) fn ranking(&self) -> RankingOptions {
        RankingOptions {
            counting: self.counting.clone(),
            strategy: self.strategy,
            budget: self.budget,
            confidence: self.confidence,
            edited: self.edited.clone(),
            narrows: self.changes.narrows(),
            ownership: self.changes.ownership.clone(),
        }
    }
}

pub fn plan(project: &Project, selection: Selection) -> Result<PlanOutput> {
    let freshness = Freshness::Selection(&selection.changes, BuildMode::ForVerdicts);
    let ranking = selection.ranking();
    let (invocation, lookup, usage) =
        super::loaded(project, &selection.suite_options, freshness, &ranking)?;
    if selection.shard.is_some() && !matches!(lookup, Lookup::Found(_)) {
        events::warn(
            "this shard must collect for itself, so it may split the tests otherwise than the rest \
             do, and a test may fall to none; give every shard the same store",
        );
    }
    let fresh = refresh::refresh(project, &invocation, lookup, freshness)?;
    let mut planned = plan::plan(project, invocation, fresh, usage, &ranking)?;
    planned.plan.shard = selection.shard;
    if let Some(prover) = planned.verdicts.as_ref().and_then(|verdicts| verdicts.prover.as_ref()) {
        prover.tell();
    }
    Ok(planned)
}
