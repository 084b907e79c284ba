//! Strategies, which put tests in order. They are pure, and all chance comes from the seed.
//!
//! Only `risk` may change between releases. To give the same order on every platform, strategies
//! keep to integers and to the floating-point operations that IEEE 754 defines exactly.

mod covrel;
mod fastest;
mod greedy_additional;
mod greedy_total;
mod holders;
mod operational;
mod random;
mod reason;
mod risk;

use greedy_additional::GreedyAdditional;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
pub use reason::Reason;
use serde::Serialize;

use crate::model::settings::CovrelSettings;
use crate::model::{Coverage, Spectrum, TestId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum StrategyName {
    /// Code that use reaches often and tests have reached little comes first
    #[default]
    Risk,
    /// Batches shared out by usage and failures, filled with tests of rarely run code
    Covrel,
    /// A random partition by usage, then a random test of it
    Operational,
    /// Most entities first
    GreedyTotal,
    /// Most entities not yet covered first
    GreedyAdditional,
    /// Most in-scope entities not yet covered first
    Relevant,
    /// Shortest first
    Fastest,
    /// A shuffle
    Random,
}

impl std::fmt::Display for StrategyName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

pub trait Strategy {
    /// The next tests to run, best first. Empty once every test has been given out.
    fn next_batch(&mut self) -> Vec<Pick>;

    /// Tells the strategy how a test from its last batch went.
    fn observe(&mut self, _test: TestId, _failed: bool) {}
}

/// A strategy that does not adapt is only a sequence.
impl<I: Iterator<Item = Pick>> Strategy for I {
    fn next_batch(&mut self) -> Vec<Pick> {
        self.next().into_iter().collect()
    }
}

/// A test that a strategy has chosen, and why.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pick {
    pub test: TestId,
    pub reason: Reason,
}

/// The tests to put in order, and what is known of them.
pub struct Problem<'a> {
    /// The tests by partition. None is empty, and every test has a spectrum.
    pub pools: Vec<Pool>,
    pub coverage: &'a Coverage,
    /// The duration of each test of the suite, if those are known.
    pub seconds: Option<&'a [f64]>,
    /// Whether a test costs its duration, rather than one place.
    pub charges_time: bool,
    /// For each test of the suite, how many entities it executes outside the scope, if there is one.
    pub outside_scope: Option<&'a [usize]>,
    /// For each entity, the chance that one use executes it, if that was learned.
    pub chances: Option<&'a [f32]>,
    pub settings: CovrelSettings,
    pub seed: u64,
}

/// The tests of one partition, and the share of real use that they stand for.
#[derive(Clone)]
pub struct Pool {
    pub usage: f64,
    pub tests: Vec<TestId>,
}

impl<'a> Problem<'a> {
    /// The tests of all pools, in order of name.
    fn tests(&self) -> Vec<TestId> {
        let mut tests: Vec<_> = self.pools.iter().flat_map(|pool| &pool.tests).copied().collect();
        tests.sort_unstable();
        tests
    }

    fn spectrum(&self, test: TestId) -> &'a Spectrum {
        self.coverage
            .spectrum(test)
            .expect("tests without a spectrum are placed before any strategy runs")
    }

    fn generator(&self) -> ChaCha8Rng {
        ChaCha8Rng::seed_from_u64(self.seed)
    }
}

impl StrategyName {
    pub fn all() -> impl Iterator<Item = Self> {
        <Self as clap::ValueEnum>::value_variants().iter().copied()
    }

    pub fn start<'a>(self, problem: Problem<'a>) -> Box<dyn Strategy + 'a> {
        match self {
            Self::Risk => Box::new(risk::Risk::new(&problem)),
            Self::Covrel => Box::new(covrel::Covrel::new(problem)),
            Self::Operational => Box::new(operational::Operational::new(&problem)),
            Self::GreedyTotal => Box::new(greedy_total::order(&problem).into_iter()),
            Self::GreedyAdditional => {
                Box::new(GreedyAdditional::new(&Problem { outside_scope: None, ..problem }))
            }
            Self::Relevant => Box::new(GreedyAdditional::new(&problem)),
            Self::Fastest => Box::new(fastest::order(&problem).into_iter()),
            Self::Random => Box::new(random::order(&problem).into_iter()),
        }
    }

    /// Whether later batches depend on the outcomes of earlier ones.
    pub fn adapts(self) -> bool {
        self == Self::Covrel
    }

    /// Whether the order depends on the seed.
    pub fn is_seeded(self) -> bool {
        matches!(self, Self::Covrel | Self::Operational | Self::GreedyTotal | Self::Random)
    }

    /// Whether the order depends on [`Problem::charges_time`].
    pub fn weighs_time(self) -> bool {
        self == Self::Risk
    }
}

#[cfg(test)]
mod tests;
