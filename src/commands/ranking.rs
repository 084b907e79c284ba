//! What `order`, `select` and `run` share: from flags to a plan, collecting first if it must.

use super::collect::collect_into;
use super::flags::SuiteFlags;
use super::project::Project;
use crate::collect::CollectOptions;
use crate::error::{Error, Result};
use crate::filterset::Matcher;
use crate::model::{Budget, EntityKind, Origin, Request};
use crate::selection::{self, Plan};
use crate::store::Snapshot;
use crate::strategy::StrategyName;
use crate::toolchain::nextest::NextestOptions;
use crate::{console, text};

#[derive(clap::Args)]
#[command(next_help_heading = "Ranking")]
pub struct RankingFlags {
    /// How to put the tests in order
    #[arg(long, default_value = "risk")]
    strategy: StrategyName,
    /// What coverage is counted in [default: region, or an imported store's kind]
    #[arg(long)]
    entity: Option<EntityKind>,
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
}

impl RankingFlags {
    pub fn prepare(
        &self,
        project: &Project,
        flags: &SuiteFlags,
        budget: Budget,
    ) -> Result<Prepared> {
        let config = project.config()?;
        let nextest = flags.nextest_options(project)?;
        let Spectra { snapshot, mut request, inherited, partial } =
            self.spectra(project, flags, &nextest)?;
        let coverage = snapshot.coverage(self.entity)?;
        let (origin, suite) = snapshot.close();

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
        let candidates = selection::candidates(&suite, &matcher, &request)?;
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
            matches!(budget, Budget::Time(_)) || self.strategy == StrategyName::Fastest;
        if needs_durations && seconds.is_none() && !suite.tests.is_empty() {
            return Err(Error::usage(
                "the store has no durations, which a time budget and `fastest` need",
            )
            .hint("import spectra that have `seconds`, or count tests, as in `--budget 10%`"));
        }
        let Self { strategy, seed, .. } = *self;
        let (threads, settings) = (nextest.threads, config.covrel_settings());
        let plan = Plan {
            suite,
            coverage,
            profile,
            candidates,
            seconds,
            threads,
            strategy,
            settings,
            seed,
            budget,
        };
        Ok(Prepared { plan, request, nextest, inherited })
    }

    /// Opens the store, after collecting if it is missing or cannot answer the flags.
    fn spectra(
        &self,
        project: &Project,
        flags: &SuiteFlags,
        nextest: &NextestOptions,
    ) -> Result<Spectra> {
        let store = project.store()?;
        let mut options = CollectOptions {
            branch: self.entity == Some(EntityKind::Branch),
            on_demand: true,
            ..Default::default()
        };
        let request = match store.open()? {
            // A path that was typed and is not there is more likely a slip than a wish to collect.
            None if project.names_store() || project.find_workspace()?.is_none() => {
                return Err(store.missing());
            }
            None => {
                let request = flags.workspace_request(project, &nextest.config)?;
                console::note("there are no spectra yet, so the whole suite runs once");
                request
            }
            Some(snapshot) => {
                options.branch |= snapshot.kinds.contains(&EntityKind::Branch);
                let spectra = Spectra::new(snapshot, project, flags, nextest)?;
                let Origin::Collected { request: stored, on_demand } = &spectra.snapshot.origin
                else {
                    return Ok(spectra);
                };
                let Some(gap) = stored.lacks(&spectra.request) else { return Ok(spectra) };
                if !on_demand || project.find_workspace()?.is_none() {
                    return Err(Error::usage(format!("the store `{}` was collected {gap}", store.path()))
                        .hint("run `cargo covrel collect` with the flags of this command, or leave them out"));
                }
                console::note(format!(
                    "the spectra were collected {gap}, so the whole suite runs again"
                ));
                spectra.request
            }
        };
        collect_into(&store, project.workspace()?, &request, nextest, options)?;
        Spectra::new(store.open_existing()?, project, flags, nextest)
    }
}

/// An open store, and what the command asks of it.
struct Spectra {
    snapshot: Snapshot,
    request: Request,
    inherited: Vec<String>,
    /// Whether the workspace has tests that the collection left out.
    partial: bool,
}

impl Spectra {
    fn new(
        snapshot: Snapshot,
        project: &Project,
        flags: &SuiteFlags,
        nextest: &NextestOptions,
    ) -> Result<Self> {
        let known = snapshot.suite.packages.keys().cloned().collect();
        let Origin::Collected { request: stored, on_demand } = &snapshot.origin else {
            let request = flags.request(&known, known.clone(), &nextest.config)?;
            return Ok(Self { snapshot, request, inherited: Vec::new(), partial: false });
        };
        let workspace = project.find_workspace()?;
        let mut request = match workspace {
            Some(_) => flags.workspace_request(project, &nextest.config)?,
            None => flags.request(&known, stored.packages.clone(), &nextest.config)?,
        };
        if workspace.is_some_and(|workspace| workspace.member_names().is_disjoint(&known))
            && (!on_demand || project.names_store())
        {
            return Err(Error::unfinished(format!(
                "the store `{}` describes another workspace",
                project.store()?.path()
            ))
            .hint("give `--store` another path, or replace it with `cargo covrel collect`"));
        }
        let mut inherited = Vec::new();
        if !on_demand || workspace.is_none() {
            let keeps_packages = flags.names_packages()
                || workspace.is_some_and(|workspace| !workspace.is_at_root());
            inherited = request.inherit(stored, &known, keeps_packages);
            if !inherited.is_empty() {
                console::note(format!(
                    "using `{}`, as the store was collected",
                    inherited.join(" ")
                ));
            }
        }
        let partial = stored.packages != known || !stored.is_whole();
        Ok(Self { snapshot, request, inherited, partial })
    }
}
