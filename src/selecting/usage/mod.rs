//! Usage that is learned from real use. docs/usage.md has the rules.
//!
//! [`learn`] turns a [`recording`] into counts by function, which [`file`] keeps. Later they are
//! followed into the code as it is then, and [`AppliedUsage`] tells what they mean for its
//! entities.

mod calls;
mod chance;
pub mod code;
mod evidence;
pub mod file;
pub mod fit;
mod follow;
pub mod learn;
mod outline;
mod paths;
pub mod recording;
mod samples;
mod symbols;

use code::{Code, FunctionId};
use evidence::{Evidence, FollowedPart};
use file::Usage;
pub use follow::UsageDrift;
pub use outline::BY_LINE;
use rustc_hash::FxHashMap;

use crate::model::scope::ScopeStatus;
use crate::model::{Coverage, Entity, EntityKind, Spectrum};

/// A usage, applied to some version of the code.
pub struct AppliedUsage<'a> {
    /// Each part, with its share of the weights.
    parts: Vec<(FollowedPart<'a>, f64)>,
}

/// What a selection needs of a usage.
#[derive(Clone)]
pub struct InUse {
    /// For each entity, the chance that one use executes it.
    pub chances: Vec<f32>,
    total: f64,
    pub drift: UsageDrift,
}

impl InUse {
    pub fn new(chances: Vec<f32>, drift: UsageDrift) -> Self {
        Self { total: chances.iter().copied().map(f64::from).sum(), chances, drift }
    }

    /// The share of the used entities that a test executes, each counted by its chance.
    pub fn share_of(&self, spectrum: &Spectrum) -> f64 {
        let chances = spectrum.entities().map(|entity| f64::from(self.chances[entity.index()]));
        chances.fold(0.0, |sum, chance| sum + chance) / self.total.max(f64::MIN_POSITIVE)
    }
}

/// An entity's share of all that was seen to run.
#[derive(Clone, Copy, Default)]
pub struct Execution {
    pub share: f64,
    /// The part of that which is known to be untested.
    pub untested: f64,
}

impl<'a> AppliedUsage<'a> {
    pub fn new(usage: &'a Usage, code: &'a Code) -> Self {
        let total: f64 = usage.parts.iter().map(|part| part.weight()).sum();
        let parts =
            usage.parts.iter().map(|part| (FollowedPart::new(part, code), part.weight() / total));
        Self { parts: parts.collect() }
    }

    pub fn drift(&self) -> UsageDrift {
        let mut total = UsageDrift::default();
        for (part, _) in &self.parts {
            let UsageDrift { unchanged, edited, gone } = part.drift();
            total.unchanged += unchanged;
            total.edited += edited;
            total.gone += gone;
        }
        total
    }

    pub fn has_samples(&self) -> bool {
        self.parts.iter().any(|(part, _)| part.recorded.kind == file::RecordingKind::Sampled)
    }

    /// For each entity, the chance that one use executes it. Returns `None` if none was seen to
    /// run.
    pub fn chances(&self, coverage: &Coverage) -> Option<Vec<f32>> {
        let mut sums = vec![0.0; coverage.entities.len()];
        let mut is_seen = false;
        for (part, weight) in &self.parts {
            let evidence = part.on(coverage.kind, &coverage.entities);
            is_seen |= evidence.iter().any(|evidence| evidence.observed() > 0);
            let chances = chance::chances(part.recorded.kind, &evidence, coverage);
            for (sum, chance) in sums.iter_mut().zip(chances) {
                *sum += (weight * chance) as f32;
            }
        }
        is_seen.then_some(sums)
    }

    /// The usage as a scope. What was seen to run is inside, and what is known not to have run is
    /// outside.
    pub fn standings(&self, kind: EntityKind, entities: &[Entity]) -> Vec<ScopeStatus> {
        let mut standings = vec![ScopeStatus::Outside; entities.len()];
        for (part, _) in &self.parts {
            for (standing, evidence) in standings.iter_mut().zip(part.on(kind, entities)) {
                *standing = (*standing).max(match evidence {
                    Evidence::Counted(0) | Evidence::Called(0) => ScopeStatus::Outside,
                    Evidence::Counted(_) => ScopeStatus::Inside,
                    Evidence::Within(..) if kind == EntityKind::Function => ScopeStatus::Inside,
                    _ => ScopeStatus::Unknown,
                });
            }
        }
        standings
    }

    /// Each entity's share of all that was seen to run. `tested` has an answer for each entity that
    /// counts. Where only a function is known to have run, its entities share its count, and are
    /// untested only if all of them are.
    pub fn execution(
        &self,
        kind: EntityKind,
        entities: &[Entity],
        tested: &[Option<bool>],
    ) -> Vec<Execution> {
        let mut sums = vec![Execution::default(); entities.len()];
        for (part, weight) in &self.parts {
            let amounts = amounts(&part.on(kind, entities), tested);
            let total: f64 = amounts.iter().map(|amount| amount.share).sum();
            if total == 0.0 {
                continue;
            }
            for (sum, amount) in sums.iter_mut().zip(amounts) {
                sum.share += weight * amount.share / total;
                sum.untested += weight * amount.untested / total;
            }
        }
        sums
    }
}

/// Each entity's execution in one part, in that part's own counts.
fn amounts(evidence: &[Evidence<'_>], tested: &[Option<bool>]) -> Vec<Execution> {
    // For each function that is only known to have run: its entities, and whether any is tested.
    let mut functions = FxHashMap::<FunctionId<'_>, (f64, bool)>::default();
    for pair in evidence.iter().zip(tested) {
        if let (Evidence::Within(function, _), Some(is_tested)) = pair {
            let (size, is_entered) = functions.entry(*function).or_default();
            *size += 1.0;
            *is_entered |= *is_tested;
        }
    }
    let amounts = evidence.iter().zip(tested).map(|(evidence, is_tested)| {
        let (sharers, is_tested) = match (evidence, is_tested) {
            (_, None) => return Execution::default(),
            (Evidence::Within(function, _), _) => functions[function],
            (_, Some(is_tested)) => (1.0, *is_tested),
        };
        let share = evidence.observed() as f64 / sharers;
        Execution { share, untested: if is_tested { 0.0 } else { share } }
    });
    amounts.collect()
}
