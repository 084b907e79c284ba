//! A reliability bound from random inputs, with a search for a sample that also covers the
//! couplings between components (the interaction-coverage paper).

pub mod bound;
mod checks;
mod law;
mod pool;
mod profile;
mod search;
mod special;
mod statistics;
mod summary;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

pub use self::checks::{Check, Objective, Thresholds};
pub use self::profile::Profile;
pub use self::summary::{Assessment, Failure, Sample, Tally};

use self::pool::Pool;
use self::search::{Generation, Individual, Search};
use crate::coupling::Coupling;
use crate::driver::Worker;
use crate::error::Result;
use crate::model::operation::{Operation, Value};
use crate::{console, text};

pub struct Settings {
    pub samples: usize,
    pub confidence: f64,
    pub target: Option<f64>,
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
    settings: &Settings,
) -> Result<Assessment> {
    let mut pool = Pool::new(profile, worker, coupling);
    let mut generations = Vec::new();
    let sets = sample_and_search(&mut pool, settings, &mut generations);
    let (plain, optimized) = sets.inspect_err(|_| warn_of_failures(&pool))?;
    Assessment::new(pool, settings, plain, optimized, generations)
}

/// An error must not lose the failures that came before it.
fn warn_of_failures(pool: &Pool<'_>) {
    let inputs = pool.cases.failures.iter().map(|&(id, _)| {
        let operation = &pool.profile.operations.list[pool.cases[id].operation];
        format!("{}: {}", operation.name, bindings(operation, &pool.values(id)))
    });
    if inputs.len() > 0 {
        console::warn(format!("these inputs failed:{}", text::some_of(inputs)));
    }
}

/// The plain sample, and the optimized set if there is a search.
fn sample_and_search(
    pool: &mut Pool<'_>,
    settings: &Settings,
    generations: &mut Vec<Generation>,
) -> Result<(Individual, Option<Individual>)> {
    let mut random = ChaCha8Rng::seed_from_u64(settings.seed);
    console::status("Sampling", text::count(settings.samples, "input"));
    // The plain sample comes first, so that nothing that the search learns can shape it.
    let plain = pool.draw(settings.samples, &mut random)?;
    for (operation, &[kept, rejected]) in pool.profile.operations.list.iter().zip(&pool.cases.draws)
    {
        if rejected > 20 * kept {
            console::warn(format!(
                "`{}` keeps 1 draw in {}, which is slow; an input with `value` may do what `assume` does",
                operation.name,
                rejected / kept.max(1) + 1
            ));
        }
    }
    let total = pool.coupling.pairs.len();
    let mut search = Search { pool, settings, random };
    let plain = search.judge(vec![plain]).swap_remove(0);
    let progress = |generation: Generation| {
        console::status(
            "Generation",
            format!(
                "{} of {}: the fittest set covers {} of {} and misses {}",
                generation.generation,
                settings.generations,
                generation.pairs_covered,
                text::count(total, "pair"),
                text::count(generation.tests_failed, "knock-out test"),
            ),
        );
        generations.push(generation);
    };
    if settings.generations == 0 {
        return Ok((plain, None));
    }
    console::status("Searching", format!("from {} random sets", settings.population));
    let optimized = search.run(plain.clone(), progress)?;
    Ok((plain, Some(optimized)))
}

/// Rust statements that set the inputs to these values.
fn bindings(operation: &Operation, values: &[Value]) -> String {
    let inputs = operation.inputs.iter().zip(values);
    let statements =
        inputs.map(|(input, value)| format!("let {}: {} = {value};", input.name, input.ty.rust()));
    statements.collect::<Vec<_>>().join(" ")
}
