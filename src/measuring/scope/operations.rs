//! `operations`: what the inputs of a scope's operations reach.
//!
//! The search runs in a build with the checks of `cargo test`. Code is outside only if it is also
//! outside in a build with those of `--release`, where overflow wraps and debug assertions are off.

mod blind_spots;
mod probe;
mod programs;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub use self::probe::BuiltDriver;
use super::{ScopeContext, packages};
use crate::error::Result;
use crate::events::{self, Event};
use crate::model::EntityKind;
use crate::model::operation::Operations;
use crate::model::scope::{ScopeStatus, ScopeStatuses};
use crate::probing::driver::{Build, Checks, Driver, Flavour};
use crate::probing::inputs::literals::Literals;
use crate::probing::inputs::{self};
use crate::probing::symbolic::{
    self, Aids, Cause, Explored, Obstacle, Progress, Session, Settings,
};
use crate::store::Store;
use crate::text;

/// However long the search took, repeating its proofs for a release build gets at least the time
/// limit divided by this.
const CONFIRMING_PART: u32 = 4;

/// The drivers for a scope's operations.
pub struct Explorer<'a> {
    pub operations: Operations,
    /// The build that is searched.
    pub tested: BuiltDriver<'a>,
    /// `None` if the operations do not compile in a release build.
    pub released: Option<BuiltDriver<'a>>,
    build: Build,
    context: ScopeContext<'a>,
    store: &'a Store,
    blind_spots: Vec<String>,
}

/// What operations reach of the store's entities.
#[derive(Clone)]
pub struct Reach {
    pub standings: ScopeStatuses,
    pub notes: Vec<String>,
}

/// What the store keeps of an exploration. It outlasts a new collection.
#[derive(Serialize, Deserialize)]
struct StoredVerdicts {
    /// The standings in each build, indexed by the marks of that build.
    tested: Vec<ScopeStatus>,
    released: Vec<ScopeStatus>,
    may_start_programs: bool,
    notes: Vec<String>,
}

impl StoredVerdicts {
    fn new(operations: &Operations, explored: &[Explored], released: &[Vec<ScopeStatus>]) -> Self {
        let tested = greatest(explored.iter().map(|operation| &operation.standings));
        let notes = operations.list.iter().zip(explored).filter_map(|(operation, explored)| {
            let mut pairs = explored.standings.iter().zip(&tested);
            let matters = pairs.any(|pair| pair == (&ScopeStatus::Unknown, &ScopeStatus::Unknown))
                || explored
                    .obstacles
                    .iter()
                    .any(|obstacle| matches!(obstacle.cause, Cause::Build | Cause::Program));
            matters.then(|| {
                let reasons =
                    text::some_of(explored.obstacles.iter().map(|obstacle| &obstacle.detail));
                format!("it is unknown whether `{}` reaches some code:{reasons}", operation.name)
            })
        });
        let may_start_programs = explored.iter().any(|explored| explored.may_start_programs);
        Self {
            notes: notes.collect(),
            tested,
            released: greatest(released.iter()),
            may_start_programs,
        }
    }
}

/// For each mark, its greatest standing with any operation.
fn greatest<'a>(by_operation: impl Iterator<Item = &'a Vec<ScopeStatus>>) -> Vec<ScopeStatus> {
    let join = |greatest: Vec<_>, standings: Vec<_>| {
        greatest.into_iter().zip(standings).map(|(a, b)| Ord::max(a, b)).collect()
    };
    by_operation.cloned().reduce(join).unwrap_or_default()
}

impl<'a> Explorer<'a> {
    pub fn build(context: ScopeContext<'a>, store: &'a Store) -> Result<Self> {
        let ScopeContext { definition, workspace, request, entities, packages, confinement } =
            context;
        let operations = inputs::complete(&definition.operations()?, workspace.root())?;
        let named = packages::named(definition, packages)?;
        let mut measured: BTreeSet<_> = named.into_iter().map(str::to_owned).collect();
        if !measured.is_empty() {
            // The search is guided by the counters of the members too.
            measured.extend(workspace.member_names());
        }
        let build = Build {
            flavour: Flavour::Counters,
            checks: Checks::Test,
            measured,
            features: request.build.compilation.features.clone(),
            branch: entities.contains_key(&EntityKind::Branch),
            confinement,
        };
        let tested = BuiltDriver::build(context, &operations, &build)?;
        let linked = tested.driver.packages.iter().map(|(name, _)| name.as_str()).collect();
        let members = workspace.members();
        let built = &request.build.packages;
        let mut blind_spots = Vec::new();
        blind_spots.extend(blind_spots::features(members, built, &linked, &build.features));
        let release_build = Build { checks: Checks::Release, ..build.clone() };
        let released = match BuiltDriver::build(context, &operations, &release_build) {
            Ok(probe) => Some(probe),
            Err(error) => {
                blind_spots.push(format!(
                    "verdicts hold for the test profile only, as a release build fails: {error}"
                ));
                None
            }
        };
        Ok(Self { operations, tested, released, build, context, store, blind_spots })
    }

    /// The name of the verdicts in the store, and all that they depend on. No test is part of that.
    fn key(&self) -> (String, String) {
        let operations = self.operations.list.iter();
        let timeouts: Vec<_> =
            operations.map(|operation| (&operation.name, operation.timeout)).collect();
        let builds =
            (self.tested.fingerprint(), self.released.as_ref().map(BuiltDriver::fingerprint));
        let about = (env!("CARGO_PKG_VERSION"), timeouts, builds);
        let name = format!("the exploration of scope `{}`", self.context.definition.name);
        (name, text::digest(serde_json::json!(about).to_string()))
    }

    /// Explores only if the store has no verdicts on these builds.
    pub(super) fn recall(&self) -> Result<Reach> {
        let (name, fingerprint) = self.key();
        let search = || self.search(Settings::default(), |_, _, verdicts| Ok(verdicts));
        self.reach(self.store.remember(&name, &fingerprint, search)?)
    }

    /// Searches afresh, stores the verdicts, and calls `then` while the driver is still running.
    pub fn explore<T>(
        &self,
        settings: Settings,
        then: impl FnOnce(&mut Session<'_>, &[Explored], Reach) -> Result<T>,
    ) -> Result<T> {
        self.search(settings, |session, explored, verdicts| {
            let (name, fingerprint) = self.key();
            self.store.keep(&name, &fingerprint, &verdicts);
            then(session, explored, self.reach(verdicts)?)
        })
    }

    fn search<T>(
        &self,
        settings: Settings,
        then: impl FnOnce(&mut Session<'_>, &[Explored], StoredVerdicts) -> Result<T>,
    ) -> Result<T> {
        let operations = self.operations.list.len();
        events::emit(Event::Exploring { operations, limit: settings.time });
        let progress = |Progress { operation, statistics, regions_witnessed }: Progress<'_>| {
            events::emit(Event::Explored {
                operation,
                regions: regions_witnessed,
                interpreted: statistics.interpreted,
                native: statistics.native,
            });
        };
        let workspace = self.context.workspace;
        let optimize = || {
            let build = Build { flavour: Flavour::Edges, branch: false, ..self.build.clone() };
            Driver::build(workspace, &symbolic::entries(&self.operations), &build)
        };
        let literals = &Literals::read(workspace.root());
        let aids = Aids { literals, optimize: &optimize, progress: &progress };
        self.tested.with_session(&self.operations, |session| {
            let (mut explored, left) = session.explore(settings, &aids)?;
            let time = left.max(settings.time / CONFIRMING_PART);
            let released = self.confirm(&mut explored, Settings { time, ..settings })?;
            self.note_programs(&mut explored)?;
            then(session, &explored, StoredVerdicts::new(&self.operations, &explored, &released))
        })
    }

    /// Each operation's standings in the release build. One that may reach more there gets an obstacle.
    fn confirm(
        &self,
        explored: &mut [Explored],
        settings: Settings,
    ) -> Result<Vec<Vec<ScopeStatus>>> {
        let Some(probe) = &self.released else { return Ok(Vec::new()) };
        let by_operation =
            probe.with_session(&self.operations, |session| session.confirm(explored, settings))?;
        for (explored, verdicts) in explored.iter_mut().zip(&by_operation) {
            let (mut tested, _) = self.tested.reach(&explored.standings);
            let (released, _) = probe.reach(verdicts);
            if allow_for(&mut tested, &released) {
                let detail = "a release build, in which overflow wraps and debug assertions are off, \
                              may reach more";
                explored.obstacles.insert(Obstacle::new(Cause::Build, detail));
            }
        }
        Ok(by_operation)
    }

    /// Gives an obstacle to each operation that may start one of the workspace's programs.
    fn note_programs(&self, explored: &mut [Explored]) -> Result<()> {
        for explored in explored.iter_mut().filter(|explored| explored.may_start_programs) {
            if !programs::packages(&self.context)?.is_empty() {
                let detail =
                    "the code starts a program or loads a library, which may be the workspace's";
                explored.obstacles.insert(Obstacle::new(Cause::Program, detail));
            }
        }
        Ok(())
    }

    fn reach(&self, verdicts: StoredVerdicts) -> Result<Reach> {
        let StoredVerdicts { tested, released, may_start_programs, mut notes } = verdicts;
        let (mut standings, moved) = self.tested.reach(&tested);
        if let Some(probe) = &self.released {
            let (released, _) = probe.reach(&released);
            allow_for(&mut standings, &released);
        }
        if may_start_programs {
            programs::allow_for(&mut standings, &self.context, &programs::packages(&self.context)?);
        }
        notes.extend(self.blind_spots.iter().cloned().chain(moved));
        Ok(Reach { standings, notes })
    }
}

/// Makes unknown what is outside only in the `tested` build. Returns whether there is any.
fn allow_for(tested: &mut ScopeStatuses, released: &ScopeStatuses) -> bool {
    let mut has_changed = false;
    for (standing, released) in tested.values_mut().flatten().zip(released.values().flatten()) {
        if *standing == ScopeStatus::Outside && released.is_in_scope() {
            *standing = ScopeStatus::Unknown;
            has_changed = true;
        }
    }
    has_changed
}
