//! What `order`, `select` and `run` share: from flags to a plan.

use super::edits::{self, ChangeFlags};
use super::flags::SuiteFlags;
use super::project::Project;
use super::scoping::ScopeFlag;
use super::spectra::Spectra;
use crate::error::{Error, Result};
use crate::filterset::Matcher;
use crate::model::scope::Scope;
use crate::model::{Budget, EntityKind, Origin, Request};
use crate::selection::{self, Plan, Refreshed};
use crate::strategy::StrategyName;
use crate::toolchain::nextest::NextestOptions;
use crate::{console, text};

#[derive(clap::Args)]
#[command(next_help_heading = "Ranking")]
pub struct RankingFlags {
    /// How to put the tests in order
    #[arg(long, default_value = "risk")]
    strategy: StrategyName,
    #[command(flatten)]
    plan: PlanFlags,
    #[command(flatten)]
    changes: ChangeFlags,
}

/// The flags that hold for any strategy.
#[derive(clap::Args)]
#[command(next_help_heading = "Ranking")]
pub struct PlanFlags {
    /// What coverage is counted in [default: region, or an imported store's kind]
    #[arg(long)]
    entity: Option<EntityKind>,
    #[command(flatten)]
    scope: ScopeFlag,
    /// The only source of chance
    #[arg(long, value_name = "N", default_value = "0")]
    seed: u64,
}

pub struct Prepared {
    pub plan: Plan,
    /// How to build the tests that the plan is about.
    pub request: Request,
    pub nextest: NextestOptions,
    /// Flags that the store was collected with, and that this command took over.
    pub inherited: Vec<String>,
    pub origin: Origin,
    /// What the plan's coverage has been restricted to.
    pub scope: Scope,
}

impl RankingFlags {
    /// `usual` is the budget if none is given. With `--changed`, that is every affected test.
    pub fn prepare(
        &self,
        project: &Project,
        flags: &SuiteFlags,
        budget: Option<Budget>,
        usual: Budget,
    ) -> Result<Prepared> {
        let budget =
            budget.unwrap_or(if self.changes.narrows() { Budget::Everything } else { usual });
        self.plan.prepare_for(Some(&self.changes), project, flags, self.strategy, budget)
    }
}

impl PlanFlags {
    /// A plan of the suite as it is stored, for commands that describe it rather than run it.
    pub fn prepare(
        &self,
        project: &Project,
        flags: &SuiteFlags,
        strategy: StrategyName,
        budget: Budget,
    ) -> Result<Prepared> {
        self.prepare_for(None, project, flags, strategy, budget)
    }

    fn prepare_for(
        &self,
        changes: Option<&ChangeFlags>,
        project: &Project,
        flags: &SuiteFlags,
        strategy: StrategyName,
        budget: Budget,
    ) -> Result<Prepared> {
        let config = project.config()?;
        self.scope.check(config)?;
        let nextest = flags.nextest_options(project)?;
        let spectra = Spectra::open(project, flags, &nextest, self.entity)?;
        let (spectra, edits) = match changes {
            Some(changes) => {
                let edits = changes.find(project, config, &spectra)?;
                (spectra, edits)
            }
            None => (spectra.renewed(project, flags, &nextest)?, None),
        };
        let Spectra { snapshot, mut request, inherited, .. } = spectra;
        let partial = snapshot.is_partial();
        let mut coverage = snapshot.coverage(self.entity)?;
        let (origin, mut suite, scope) = self.scope.resolve(project, snapshot)?;
        let Refreshed { mut urgency, is_gone, .. } =
            edits::apply(edits, project, &request, &nextest, &mut suite, &mut coverage)?;
        if changes.is_none() {
            urgency.fill(None);
        }
        let outside_scope = scope.count_outside(&coverage);
        let coverage = scope.restrict(coverage);

        let mut matcher = Matcher::new(&suite)?;
        if let Some(filter) = &request.default_filter {
            match matcher.set_default_filter(filter) {
                // The filter is about this workspace, and the spectra are about another.
                Err(mistake) if mistake.is_unknown_name && origin == Origin::Imported => {
                    request.default_filter = None
                }
                other => other
                    .map_err(|mistake| mistake.in_source("nextest's default-filter", filter))?,
            }
        }
        let profile = config.profile(&suite, &matcher, partial)?;
        let mut candidates = selection::candidates(&suite, &matcher, &request)?;
        candidates.retain(|test| !is_gone[test.index()]);
        let unmatched: Vec<_> =
            candidates.iter().filter(|&&test| profile.partition_of(test).is_none()).collect();
        if !unmatched.is_empty() {
            let (count, names) = (
                text::count(unmatched.len(), "test"),
                unmatched.iter().map(|&&test| &suite[test].name),
            );
            console::warn(format!(
                "{count} in no partition will come last:{}",
                text::some_of(names)
            ));
        }

        let seconds = suite.durations();
        let needs_durations =
            matches!(budget, Budget::Time(_)) || strategy == StrategyName::Fastest;
        if needs_durations && seconds.is_none() && !suite.tests.is_empty() {
            return Err(Error::usage(
                "the store has no durations, which a time budget and `fastest` need",
            )
            .hint("import spectra that have `seconds`, or count tests, as in `--budget 10%`"));
        }
        let (threads, settings) = (nextest.threads, config.covrel_settings());
        // A test that failed has not been mended by leaving the code alone.
        let allowed = changes
            .is_some_and(ChangeFlags::narrows)
            .then(|| urgency.iter().map(Option::is_some).collect());
        let plan = Plan {
            suite,
            coverage,
            outside_scope,
            profile,
            candidates,
            urgency,
            allowed,
            shard: None,
            seconds,
            threads,
            strategy,
            settings,
            seed: self.seed,
            budget,
        };
        Ok(Prepared { plan, request, nextest, inherited, origin, scope })
    }
}
