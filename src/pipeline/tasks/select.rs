//! `order` and `select`.

use crate::error::Result;
use crate::events;
use crate::measuring::collect::Prover;
use crate::model::{Budget, Confidence, EditedLines, Shard};
use crate::pipeline::compare::Building;
use crate::pipeline::load::Held;
use crate::pipeline::plan::Ranking;
use crate::pipeline::refresh::Freshness;
use crate::pipeline::{Changes, Counting, Planned, Project, Wanted, plan, refresh};
use crate::selecting::strategy::StrategyName;

#[derive(Clone)]
pub struct Selection {
    pub wanted: Wanted,
    pub changes: Changes,
    pub counting: Counting,
    pub strategy: StrategyName,
    pub budget: Budget,
    pub confidence: Option<Confidence>,
    /// Lines to take for edited.
    pub edited: Vec<EditedLines>,
    /// The part of it that this machine takes.
    pub shard: Option<Shard>,
}

impl Selection {
    /// Whether neither a budget nor a confidence can end it.
    pub(super) fn takes_all_affected(&self) -> bool {
        self.budget == Budget::Everything && self.confidence.is_none_or(Confidence::is_certainty)
    }

    pub(super) fn ranking(&self) -> Ranking {
        Ranking {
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

pub fn plan(project: &Project, selection: Selection) -> Result<Planned> {
    let freshness = Freshness::Allowing(&selection.changes, Building::ForVerdicts);
    let ranking = selection.ranking();
    let (asked, held, usage) = super::loaded(project, &selection.wanted, freshness, &ranking)?;
    if selection.shard.is_some() && !matches!(held, Held::Found(_)) {
        events::warn(
            "this shard must collect for itself, so it may split the tests otherwise than the rest \
             do, and a test may fall to none; give every shard the same store",
        );
    }
    let fresh = refresh::refresh(project, &asked, held, freshness)?;
    let mut planned = plan::plan(project, asked, fresh, usage, &ranking)?;
    planned.plan.shard = selection.shard;
    planned.verdicts.iter().flat_map(|verdicts| &verdicts.prover).for_each(Prover::tell);
    Ok(planned)
}
