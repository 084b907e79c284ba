//! `operational`: draw a partition by usage, then one of its unused tests uniformly.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::{Pick, Pool, Problem, Reason};
use crate::model::TestId;

pub struct Operational {
    pools: Vec<Pool>,
    generator: ChaCha8Rng,
}

impl Operational {
    pub fn new(problem: &Problem<'_>) -> Self {
        Self { pools: problem.pools.clone(), generator: problem.generator() }
    }
}

impl Iterator for Operational {
    type Item = Pick;

    fn next(&mut self) -> Option<Pick> {
        let (_, test) = draw(&mut self.pools, &mut self.generator)?;
        Some(Pick { test, reason: Reason::DrawnByUsage })
    }
}

/// Takes one test out of the pools, and says which it was in. Pools without usage come last.
pub fn draw(pools: &mut [Pool], generator: &mut ChaCha8Rng) -> Option<(usize, TestId)> {
    let open = || pools.iter().enumerate().filter(|(_, pool)| !pool.tests.is_empty());
    let any_used = open().any(|(_, pool)| pool.usage > 0.0);
    let weights = || {
        open().map(|(index, pool)| {
            (index, if any_used { pool.usage } else { pool.tests.len() as f64 })
        })
    };
    let mut rest = generator.random::<f64>() * weights().map(|(_, weight)| weight).sum::<f64>();
    let mut chosen = None;
    for (index, weight) in weights().filter(|&(_, weight)| weight > 0.0) {
        chosen = Some(index);
        rest -= weight;
        if rest < 0.0 {
            break;
        }
    }
    let pool = chosen?;
    let tests = &mut pools[pool].tests;
    let test = tests.swap_remove(generator.random_range(0..tests.len()));
    Some((pool, test))
}
