//! Usage that is learned from real use. docs/usage.md has the rules.
//!
//! [`learn`] turns a [`recording`] into counts by function, which [`file`] keeps. Later they are
//! followed into the code as it is then, and [`Applied`] tells what they mean for its entities.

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
use evidence::{Evidence, Witness};
use file::Usage;
pub use follow::Drift;
pub use outline::BY_LINE;
use rustc_hash::FxHashMap;

use crate::model::scope::Standing;
use crate::model::{Coverage, Entity, EntityKind, Spectrum};

/// A usage, held against some code.
pub struct Applied<'a> {
    /// Each with its share of the weights.
    witnesses: Vec<(Witness<'a>, f64)>,
}

/// What a selection needs of a usage.
#[derive(Clone)]
pub struct InUse {
    /// For each entity, the chance that one use executes it.
    pub chances: Vec<f32>,
    total: f64,
    pub drift: Drift,
}

impl InUse {
    pub fn new(chances: Vec<f32>, drift: Drift) -> Self {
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

impl<'a> Applied<'a> {
    pub fn new(usage: &'a Usage, code: &'a Code) -> Self {
        let total: f64 = usage.parts.iter().map(|part| part.weight()).sum();
        let witnesses = usage.parts.iter().map(|p| (Witness::new(p, code), p.weight() / total));
        Self { witnesses: witnesses.collect() }
    }

    pub fn drift(&self) -> Drift {
        let all = || self.witnesses.iter().map(|(witness, _)| witness.drift());
        Drift {
            unchanged: all().map(|drift| drift.unchanged).sum(),
            edited: all().map(|drift| drift.edited).sum(),
            gone: all().map(|drift| drift.gone).sum(),
        }
    }

    pub fn has_samples(&self) -> bool {
        self.witnesses.iter().any(|(witness, _)| witness.part.kind == file::Kind::Sampled)
    }

    /// For each entity, the chance that one use executes it. `None` if none was seen to run.
    pub fn chances(&self, coverage: &Coverage) -> Option<Vec<f32>> {
        let mut sums = vec![0.0; coverage.entities.len()];
        let mut is_seen = false;
        for (witness, weight) in &self.witnesses {
            let evidence = witness.on(coverage.kind, &coverage.entities);
            is_seen |= evidence.iter().any(|evidence| evidence.observed() > 0);
            let chances = chance::chances(witness.part.kind, &evidence, coverage);
            sums.iter_mut().zip(chances).for_each(|(sum, chance)| *sum += (weight * chance) as f32);
        }
        is_seen.then_some(sums)
    }

    /// Inside is what was seen to run, and outside what is known not to have.
    pub fn standings(&self, kind: EntityKind, entities: &[Entity]) -> Vec<Standing> {
        let mut standings = vec![Standing::Outside; entities.len()];
        for (witness, _) in &self.witnesses {
            for (standing, evidence) in standings.iter_mut().zip(witness.on(kind, entities)) {
                *standing = (*standing).max(match evidence {
                    Evidence::Counted(0) | Evidence::Called(0) => Standing::Outside,
                    Evidence::Counted(_) => Standing::Inside,
                    Evidence::Within(..) if kind == EntityKind::Function => Standing::Inside,
                    _ => Standing::Unknown,
                });
            }
        }
        standings
    }

    /// `tested` has an answer for each entity that counts. Where only a function is known to have
    /// run, its entities share its count, and are untested only if all of them are.
    pub fn execution(
        &self,
        kind: EntityKind,
        entities: &[Entity],
        tested: &[Option<bool>],
    ) -> Vec<Execution> {
        let mut all = vec![Execution::default(); entities.len()];
        for (witness, weight) in &self.witnesses {
            let amounts = amounts(&witness.on(kind, entities), tested);
            let total: f64 = amounts.iter().map(|amount| amount.share).sum();
            for (sum, amount) in all.iter_mut().zip(amounts).filter(|_| total > 0.0) {
                sum.share += weight * amount.share / total;
                sum.untested += weight * amount.untested / total;
            }
        }
        all
    }
}

/// Each entity's execution in one part, in that part's own counts.
fn amounts(evidence: &[Evidence<'_>], tested: &[Option<bool>]) -> Vec<Execution> {
    // For each function that is only known to have run: its entities, and whether any is tested.
    let mut functions = FxHashMap::<FunctionId<'_>, (f64, bool)>::default();
    for pair in evidence.iter().zip(tested) {
        if let (Evidence::Within(function, _), Some(is_tested)) = pair {
            let (size, is_entered) = functions.entry(*function).or_default();
            (*size, *is_entered) = (*size + 1.0, *is_entered || *is_tested);
        }
    }
    let each = evidence.iter().zip(tested).map(|(evidence, is_tested)| {
        let (sharers, is_tested) = match (evidence, is_tested) {
            (_, None) => return Execution::default(),
            (Evidence::Within(function, _), _) => functions[function],
            (_, Some(is_tested)) => (1.0, *is_tested),
        };
        let share = evidence.observed() as f64 / sharers;
        Execution { share, untested: if is_tested { 0.0 } else { share } }
    });
    each.collect()
}
