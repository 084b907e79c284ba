//! A reliability bound from random inputs, with a search for a sample that also covers the
//! couplings between components (the interaction-coverage paper).

pub mod bound;
mod checks;
mod extent;
mod law;
mod pool;
mod profile;
pub mod report;
mod search;
mod special;
mod statistics;
mod summary;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

pub use self::checks::{Check, Objective};
pub use self::extent::{Regions, Returned};
pub use self::pool::CaseEnding;
use self::pool::{CasePool, Draws};
pub use self::profile::Profile;
use self::search::{Generation, GeneticSearch, Individual};
pub use self::summary::{Assessment, CoverageCount, Failure, Sample};
use crate::error::Result;
use crate::events::{self, Event};
use crate::model::operation::{Operation, Value};
use crate::model::settings::Thresholds;
use crate::probing::coupling::Coupling;
use crate::probing::driver::{Ask, Worker};
use crate::text;

pub struct Settings {
    pub samples: usize,
    pub confidence: f64,
    pub target: Option<f64>,
    pub allows_failures: bool,
    /// The least percentage of the regions that the plain sample must run.
    pub fail_under: Option<f64>,
    pub generations: usize,
    pub population: usize,
    pub seed: u64,
    pub thresholds: Thresholds,
    /// Whether to keep the chosen inputs.
    pub lists_inputs: bool,
}

pub fn assess<'a>(
    profile: &'a Profile<'a>,
    worker: Worker<'a>,
    coupling: Coupling,
    regions: Regions,
    settings: &Settings,
) -> Result<Assessment> {
    let mut pool = CasePool::new(profile, worker, coupling, regions);
    let mut generations = Vec::new();
    let sets = sample_and_search(&mut pool, settings, &mut generations);
    let (plain, optimized) = sets.inspect_err(|_| warn_of_failures(&pool))?;
    Assessment::new(pool, settings, plain, optimized, generations)
}

/// An error must not lose the failures that came before it.
fn warn_of_failures(pool: &CasePool<'_>) {
    let inputs = pool.cases.failures.iter().map(|&(id, _)| {
        let operation = &pool.profile.operations.list[pool.cases[id].operation];
        format!("{}: {}", operation.name, bindings(operation, &pool.values(id)))
    });
    if inputs.len() > 0 {
        events::warn(format!("these inputs failed:{}", text::some_of(inputs)));
    }
}

/// The plain sample, and the optimized set if there is a search.
fn sample_and_search(
    pool: &mut CasePool<'_>,
    settings: &Settings,
    generations: &mut Vec<Generation>,
) -> Result<(Individual, Option<Individual>)> {
    let mut random = ChaCha8Rng::seed_from_u64(settings.seed);
    events::emit(Event::Sampling { inputs: settings.samples });
    // The plain sample comes first, so that nothing that the search learns can shape it.
    let plain = pool.draw(settings.samples, &mut random)?;
    pool.ask = Ask::Run;
    let operations = &pool.profile.operations.list;
    for (operation, &Draws { kept, rejected }) in operations.iter().zip(&pool.cases.draws) {
        if rejected > 20 * kept {
            events::warn(format!(
                "`{}` keeps 1 draw in {}, which is slow; an input with `value` may do what `assume` does",
                operation.name,
                rejected / kept.max(1) + 1
            ));
        }
    }
    let pairs = pool.coupling.pairs.len();
    let mut search = GeneticSearch { pool, settings, random };
    let plain = search.judge(vec![plain]).swap_remove(0);
    let progress = |generation: Generation| {
        events::emit(Event::Generation {
            number: generation.generation,
            last: settings.generations,
            covered: generation.pairs_covered,
            pairs,
            checks_failed: generation.tests_failed,
        });
        generations.push(generation);
    };
    if settings.generations == 0 {
        return Ok((plain, None));
    }
    events::emit(Event::Evolving { sets: settings.population });
    let optimized = search.run(plain.clone(), progress)?;
    Ok((plain, Some(optimized)))
}

/// Rust statements that set the inputs to these values.
fn bindings(operation: &Operation, values: &[Value]) -> String {
    operation.arguments(values).iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
}
