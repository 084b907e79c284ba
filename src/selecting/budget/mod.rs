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
pub use ownership::{Load, Ownership};
pub use refresh::{Refreshed, refresh};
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
    /// What was learned of the entities, if anything was.
    pub in_use: Option<InUse>,
    /// The tests that the command is about, by name.
    pub candidates: Vec<TestId>,
    /// For each test, why it should run early, if it should.
    pub urgency: Vec<Option<Urgency>>,
    /// If only some candidates may be chosen: for each test, whether it may.
    pub allowed: Option<Vec<bool>>,
    /// The tests that verdicts let be left out, if they narrow the selection.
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
    /// If there are edits, and the selection may stop before all affected tests are taken.
    pub forecast: Option<Arc<Forecast>>,
    /// Where the selection stops, unless the budget ends first. It takes a forecast.
    pub confidence: Option<Confidence>,
    /// What it takes to compile each test binary that is not built.
    pub build_seconds: BTreeMap<String, f64>,
}

impl Plan {
    /// The whole selection, best first. A strategy that adapts sees the recorded outcomes.
    pub fn select(&self) -> Vec<Pick> {
        let mut selector = Selector::new(self);
        let mut picks = Vec::new();
        while let Some(batch) = selector.next_batch() {
            batch
                .iter()
                .for_each(|pick| selector.observe(pick.test, self.suite[pick.test].failed()));
            picks.extend(batch);
        }
        match &self.shard {
            Some(shard) => shard::take(picks, self.seconds.as_deref(), shard),
            None => picks,
        }
    }

    /// What it is worth that these tests pass, if there are edits. A shard sees too little to say.
    pub fn assurance(&self, tests: impl IntoIterator<Item = TestId>) -> Option<Assurance> {
        let forecast = self.forecast.as_ref().filter(|_| self.shard.is_none())?;
        Some(forecast.assurance(tests))
    }

    /// The forecast and its target, if they decide which tests are taken.
    pub fn by_confidence(&self) -> Option<(&Forecast, Confidence)> {
        let target = self.confidence.filter(|target| !target.is_certainty());
        self.forecast.as_deref().zip(target)
    }

    /// The candidates that may be chosen.
    pub fn eligible(&self) -> impl Iterator<Item = TestId> + Clone {
        self.candidates
            .iter()
            .copied()
            .filter(|test| self.allowed.as_ref().is_none_or(|allowed| allowed[test.index()]))
    }

    /// Lets these tests be chosen no longer, and counts them as unaffected.
    pub fn leave_out(&mut self, is_meant: impl Fn(&TestName) -> bool) {
        for (position, test) in self.suite.tests.iter().enumerate() {
            if is_meant(&test.name) {
                self.allowed.get_or_insert_with(|| vec![true; self.urgency.len()])[position] =
                    false;
                self.urgency[position] = None;
            }
        }
    }

    /// What is left of the budget once these tests have run.
    pub fn budget_after(&self, ran: &BTreeSet<TestName>) -> Budget {
        match (self.budget, self.budget.test_limit(self.candidates.len())) {
            (_, Some(limit)) => Budget::Tests(limit.saturating_sub(ran.len())),
            (Budget::Time(limit), _) => {
                let spent = self.wall_time(ran.iter().filter_map(|name| self.suite.find(name)));
                Budget::Time(limit.saturating_sub(Duration::from_secs_f64(spent.unwrap_or(0.0))))
            }
            (budget, _) => budget,
        }
    }

    /// Groups of pools, to be ranked one after another: under `risk` by urgency, and within that the
    /// tests in a partition ahead of those in none.
    fn tiers(&self, tests: Vec<TestId>) -> VecDeque<Vec<Pool>> {
        let sizes: Vec<_> =
            self.profile.members(tests.iter().copied()).iter().map(Vec::len).collect();
        let mut tiers: BTreeMap<_, Vec<TestId>> = BTreeMap::new();
        for test in tests {
            let urgency =
                self.urgency[test.index()].filter(|_| self.strategy == StrategyName::Risk);
            let is_unmatched = self.profile.partition_of(test).is_none();
            tiers.entry((urgency.is_none(), urgency, is_unmatched)).or_default().push(test);
        }
        let pools = tiers.into_iter().map(|((.., is_unmatched), tests)| {
            if is_unmatched {
                return vec![Pool { usage: 1.0, tests }];
            }
            let parts = self.profile.partitions.iter().zip(&sizes).zip(self.profile.members(tests));
            // A test keeps its chance in use, whichever tier it is in.
            let pools =
                parts.filter(|(_, tests)| !tests.is_empty()).map(|((partition, &size), tests)| {
                    Pool { usage: partition.usage * (tests.len() as f64 / size as f64), tests }
                });
            pools.collect()
        });
        pools.collect()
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
    /// Each is ranked only when all before it have been given out.
    later: VecDeque<Vec<Pool>>,
    /// With a confidence, this follows those.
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

    /// Counts against a time budget that the next batch waits for this one, and for nextest.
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
