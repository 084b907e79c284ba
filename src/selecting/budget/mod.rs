//! From a strategy's order to a selection: which tests take part, and where the budget ends.

mod candidates;
mod meter;
mod ownership;
mod refresh;
mod schedule;
mod shard;
mod summary;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

pub use candidates::candidates;
use meter::Meter;
pub use ownership::{BinaryLoad, Ownership};
pub use refresh::{SuiteChanges, refresh};
use schedule::Schedule;
pub use schedule::wall_time;

use crate::model::settings::CovrelSettings;
use crate::model::{
    Budget, Confidence, Coverage, Profile, Shard, Suite, TestId, TestName, Urgency,
};
use crate::selecting::confidence::{Assurance, Chooser, Costs, Forecast};
use crate::selecting::strategy::{Pick, Pool, Problem, Reason, Strategy, StrategyName};
use crate::selecting::usage::InUse;

/// Everything that decides a selection.
#[derive(Clone)]
pub struct Plan {
    pub suite: Suite,
    pub coverage: Coverage,
    /// See [`Problem::outside_scope`].
    pub outside_scope: Option<Vec<usize>>,
    pub profile: Profile,
    /// How much real use relies on each entity, if that was learned.
    pub in_use: Option<InUse>,
    /// The tests that the command's flags choose, in order of name.
    pub candidates: Vec<TestId>,
    /// For each test, why it should run early, if it should.
    pub urgency: Vec<Option<Urgency>>,
    /// For each test, whether it may be chosen. `None` means that every candidate may.
    pub allowed: Option<Vec<bool>>,
    /// The tests whose passes hold, if verdicts narrow the selection.
    pub with_pass: BTreeSet<TestName>,
    /// The part of the selection that this machine runs.
    pub shard: Option<Shard>,
    /// See [`Suite::durations`].
    pub seconds: Option<Vec<f64>>,
    pub threads: usize,
    pub strategy: StrategyName,
    pub settings: CovrelSettings,
    pub seed: u64,
    pub budget: Budget,
    /// What is known of the edits, if the selection may stop before all affected tests are taken.
    pub forecast: Option<Arc<Forecast>>,
    /// Where the selection stops, unless the budget ends first. It has no effect without a
    /// forecast.
    pub confidence: Option<Confidence>,
    /// How long it takes to compile each test binary that is not built.
    pub build_seconds: BTreeMap<String, f64>,
}

impl Plan {
    /// The whole selection, best first. A strategy that adapts sees the recorded outcomes.
    pub fn select(&self) -> Vec<Pick> {
        let mut selector = Selector::new(self);
        let mut picks = Vec::new();
        while let Some(batch) = selector.next_batch() {
            for pick in &batch {
                selector.observe(pick.test, self.suite[pick.test].failed());
            }
            picks.extend(batch);
        }
        match &self.shard {
            Some(shard) => shard::take(picks, self.seconds.as_deref(), shard),
            None => picks,
        }
    }

    /// How sure of the edits we can be if these tests pass. A shard sees too few tests to say.
    pub fn assurance(&self, tests: impl IntoIterator<Item = TestId>) -> Option<Assurance> {
        if self.shard.is_some() {
            return None;
        }
        Some(self.forecast.as_ref()?.assurance(tests))
    }

    /// The forecast and its target, if they decide which tests are taken.
    pub fn by_confidence(&self) -> Option<(&Forecast, Confidence)> {
        let target = self.confidence.filter(|target| !target.is_certainty())?;
        Some((self.forecast.as_deref()?, target))
    }

    /// The candidates that may be chosen.
    pub fn eligible(&self) -> impl Iterator<Item = TestId> + Clone {
        self.candidates
            .iter()
            .copied()
            .filter(|test| self.allowed.as_ref().is_none_or(|allowed| allowed[test.index()]))
    }

    /// Stops these tests from being chosen, and counts them as unaffected.
    pub fn exclude(&mut self, is_excluded: impl Fn(&TestName) -> bool) {
        for (position, test) in self.suite.tests.iter().enumerate() {
            if is_excluded(&test.name) {
                let allowed = self.allowed.get_or_insert_with(|| vec![true; self.urgency.len()]);
                allowed[position] = false;
                self.urgency[position] = None;
            }
        }
    }

    /// What is left of the budget once these tests have run.
    pub fn budget_after(&self, spent_on: &BTreeSet<TestName>) -> Budget {
        if let Some(limit) = self.budget.test_limit(self.candidates.len()) {
            return Budget::Tests(limit.saturating_sub(spent_on.len()));
        }
        let Budget::Time(limit) = self.budget else { return self.budget };
        let spent = self.wall_time(spent_on.iter().filter_map(|name| self.suite.find(name)));
        Budget::Time(limit.saturating_sub(Duration::from_secs_f64(spent.unwrap_or(0.0))))
    }

    /// Splits the tests into tiers, which the strategy ranks one after another. Under `risk` the
    /// more urgent tests come first. Within one urgency, tests in a partition come before those in
    /// none.
    fn tiers(&self, tests: Vec<TestId>) -> VecDeque<Vec<Pool>> {
        let partition_sizes: Vec<_> =
            self.profile.members(tests.iter().copied()).iter().map(Vec::len).collect();
        let mut tiers: BTreeMap<_, Vec<TestId>> = BTreeMap::new();
        for test in tests {
            let urgency =
                if self.strategy == StrategyName::Risk { self.urgency[test.index()] } else { None };
            let is_unmatched = self.profile.partition_of(test).is_none();
            // `None` would sort first, and the tests without an urgency must come last.
            tiers.entry((urgency.is_none(), urgency, is_unmatched)).or_default().push(test);
        }
        tiers
            .into_iter()
            .map(|((.., is_unmatched), tests)| {
                if is_unmatched {
                    vec![Pool { usage: 1.0, tests }]
                } else {
                    self.pools(tests, &partition_sizes)
                }
            })
            .collect()
    }

    /// Groups one tier's tests by partition. A pool gets the share of its partition's usage that
    /// its tests stand for, so a test keeps its chance in use whichever tier it is in.
    fn pools(&self, tier: Vec<TestId>, partition_sizes: &[usize]) -> Vec<Pool> {
        let mut pools = Vec::new();
        for (partition, tests) in self.profile.members(tier).into_iter().enumerate() {
            if !tests.is_empty() {
                let share = tests.len() as f64 / partition_sizes[partition] as f64;
                pools.push(Pool { usage: self.profile.partitions[partition].usage * share, tests });
            }
        }
        pools
    }

    pub fn names(&self, picks: &[Pick]) -> Vec<&TestName> {
        picks.iter().map(|pick| &self.suite[pick.test].name).collect()
    }

    /// The estimated wall time of running `tests` in this order.
    pub fn wall_time(&self, tests: impl IntoIterator<Item = TestId>) -> Option<f64> {
        let seconds = self.seconds.as_ref()?;
        Some(wall_time(tests.into_iter().map(|test| seconds[test.index()]), self.threads))
    }
}

/// Gives out a selection batch by batch, so that outcomes can steer what follows.
pub struct Selector<'a> {
    plan: &'a Plan,
    meter: Meter<'a>,
    strategy: Box<dyn Strategy + 'a>,
    /// The tiers to come. Each is ranked only when all before it have been given out.
    later: VecDeque<Vec<Pool>>,
    /// With a confidence, the tiers hold only the required tests, and this chooses the rest after
    /// them.
    chooser: Option<Chooser<'a>>,
}

impl<'a> Selector<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let meter = Meter::new(plan);
        let mut tests: Vec<TestId> = plan.eligible().filter(|&test| meter.fits(test)).collect();
        let chooser = plan.by_confidence().map(|(forecast, target)| {
            let optional = tests.extract_if(.., |test| !forecast.is_required(*test));
            let costs = Costs::new(&plan.suite, plan.seconds.as_deref(), &plan.build_seconds);
            Chooser::new(forecast, target, costs, optional)
        });
        // A test that may execute anything is not left out for seeming to execute nothing.
        let (known, unknown): (Vec<_>, Vec<_>) =
            tests.into_iter().partition(|&test| plan.coverage.spectrum(test).is_some());
        let first = unknown.into_iter().map(|test| Pick { test, reason: Reason::UnknownCoverage });

        Self { plan, meter, strategy: Box::new(first), later: plan.tiers(known), chooser }
    }

    /// The next tests that fit the budget, or `None` when no more do.
    pub fn next_batch(&mut self) -> Option<Vec<Pick>> {
        while !self.meter.is_spent() {
            let mut batch = self.strategy.next_batch();
            if batch.is_empty() {
                // This tier is exhausted.
                self.strategy = match self.later.pop_front() {
                    Some(pools) => self.plan.strategy.start(self.problem(pools)),
                    None => Box::new(self.chooser.take()?),
                };
            }
            batch.retain(|pick| self.meter.admit(pick.test));
            if !batch.is_empty() {
                return Some(batch);
            }
        }
        None
    }

    pub fn observe(&mut self, test: TestId, failed: bool) {
        self.strategy.observe(test, failed);
    }

    /// Charges a time budget for the wait until this batch has ended and nextest has started again.
    pub fn wait_for_batch(&mut self) {
        self.meter.wait();
    }

    fn problem(&self, pools: Vec<Pool>) -> Problem<'a> {
        let Plan { coverage, seconds, budget, settings, seed, .. } = self.plan;
        Problem {
            pools,
            coverage,
            seconds: seconds.as_deref(),
            charges_time: budget.charges_time(),
            outside_scope: self.plan.outside_scope.as_deref(),
            chances: self.plan.in_use.as_ref().map(|in_use| &in_use.chances[..]),
            settings: *settings,
            seed: *seed,
        }
    }
}
