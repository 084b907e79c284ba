//! Symbolic exploration: which code the inputs of an operation can reach. docs/explore.md has the
//! method.
//!
//! One rule holds throughout. Whatever is not modelled, decided or finished is an [`Obstacle`], and
//! nothing that may run after an obstacle is called unreachable.

mod dictionary;
mod evidence;
mod examples;
mod fuzzing;
mod input_layout;
mod ladder;
mod machine;
mod mutation;
mod native;
mod obstacle;
mod paths;
mod search;
mod seeds;
mod shrink;
mod solver;
mod statics;
mod target;
mod term;
mod text_edits;
mod tree;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::{Duration, Instant};

use dictionary::Dictionary;
use evidence::Witness;
pub use examples::{Example, Finding, Suggestion};
use input_layout::InputLayout;
use machine::Machine;
use mutation::Mutator;
use native::Native;
use obstacle::CLOCK;
pub use obstacle::{Cause, Obstacle};
use paths::ConcolicLoop;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use search::Search;
pub use search::Statistics;
use solver::Solver;
use target::Target;
pub use target::{Mark, marks_of};

use crate::error::{Error, Result};
use crate::llvm::catalog::Catalog;
use crate::model::EntityKind;
use crate::model::operation::{Operation, Operations};
use crate::model::scope::ScopeStatus;
use crate::probing::driver;
use crate::probing::driver::{Driver, Outcome};
use crate::probing::inputs::literals::Literals;
use crate::probing::ir::{Module, SymbolId};

#[derive(Clone, Copy)]
pub struct Settings {
    /// The time limit for all operations together.
    pub time: Duration,
    pub seed: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { time: Duration::from_secs(30), seed: 0 }
    }
}

/// What the search of one operation has found.
pub struct Explored {
    /// The standing of each [`Mark`].
    pub standings: Vec<ScopeStatus>,
    pub witnesses: Vec<Witness>,
    /// Why some entities are unknown. Empty if none is.
    pub obstacles: BTreeSet<Obstacle>,
    pub statistics: Statistics,
    /// Whether it has ruled out code that the operation refers to.
    pub has_proofs: bool,
    /// Whether it is unproved that the operation starts no program.
    pub may_start_programs: bool,
    /// What the first call that was refused tried to do.
    pub refusal: Option<String>,
    failures: BTreeMap<String, (Rc<[u8]>, Outcome)>,
    reads_the_clock: bool,
}

pub struct Progress<'a> {
    pub operation: &'a str,
    pub statistics: Statistics,
    pub regions_witnessed: usize,
}

/// What a search draws on beside its own driver.
pub struct Aids<'a> {
    pub literals: &'a Literals,
    /// Builds the optimized driver for the same entries. It is called once at most.
    pub optimize: &'a dyn Fn() -> Result<Driver>,
    pub progress: &'a dyn Fn(Progress<'_>),
}

/// What a driver for a session must be built from: the operations, and then each again without its
/// `check` and with its result dropped, since what a result's `Drop` runs is reached too.
pub fn entries(operations: &Operations) -> Operations {
    let reaching = operations.list.iter().cloned();
    let reaching =
        reaching.map(|operation| Operation { check: None, drops_result: true, ..operation });
    let list = operations.list.iter().cloned().chain(reaching).collect();
    Operations { list, ..operations.clone() }
}

/// A running driver, with its IR.
pub struct Session<'a> {
    file: &'a Operations,
    operations: &'a [Operation],
    native: Native<'a>,
}

/// Calls `work` with a session. The driver was built from the [`entries`] of `operations`.
pub fn with_session<T>(
    operations: &Operations,
    driver: &Driver,
    (ir, catalog): (&str, &Catalog),
    work: impl FnOnce(&mut Session<'_>) -> Result<T>,
) -> Result<T> {
    let module = Module::new(ir).map_err(|problem| {
        Error::unfinished(format!("cannot explore: the driver has {problem}"))
            .hint("`explore` needs a 64-bit, little-endian host")
    })?;
    let worker = driver.worker()?;
    let target = &Target::new(&module, catalog, &worker.counter_layout)?;
    work(&mut Session {
        file: operations,
        operations: &operations.list,
        native: Native { driver, worker, target },
    })
}

/// The search for code gets this many times the time of the search for a false `check`.
const REACHING_SHARE: u32 = 3;

impl Session<'_> {
    fn reaching_entry(&self, operation: usize) -> usize {
        self.operations.len() + operation
    }

    fn symbol(&self, entry: usize) -> Result<SymbolId> {
        let symbol = self.native.target.module.symbol(&driver::entry_symbol(entry));
        symbol.ok_or_else(|| Error::unfinished("the driver's IR lacks an operation"))
    }

    /// For each operation, all that it could reach whatever its inputs.
    fn within_reach(&self) -> Result<Vec<BTreeSet<SymbolId>>> {
        let entries =
            (0..self.operations.len()).map(|index| self.symbol(self.reaching_entry(index)));
        Ok(self.native.target.within_reach(&entries.collect::<Result<Vec<_>>>()?))
    }

    /// Searches each operation in turn. Returns what was found, and the time that is left.
    pub fn explore(
        &mut self,
        settings: Settings,
        aids: &Aids<'_>,
    ) -> Result<(Vec<Explored>, Duration)> {
        let file = self.file;
        let target = self.native.target;
        let operations = self.operations;
        let reach = self.within_reach()?;
        let optimized = OnceCell::new();
        let checks = operations.iter().filter(|operation| operation.check.is_some());
        let shares = operations.len() as u32 * REACHING_SHARE + checks.count() as u32;
        let mut budget = TimeBudget { left: settings.time, shares };
        let mut by_operation = Vec::<Explored>::new();
        for (index, operation) in operations.iter().enumerate() {
            let plainest = InputLayout::of(operation).plainest();
            let rng = &mut ChaCha8Rng::seed_from_u64(settings.seed);
            let mut seeds = seeds::of(operation, plainest, aids.literals, rng);
            let finish = |search: &mut Search<'_, '_>, first: &[u8], goals: &BTreeSet<Mark>| {
                if search.solve(true)? || Instant::now() >= search.deadline {
                    return Ok(());
                }
                let started = Instant::now();
                let driver = match optimized.get() {
                    Some(driver) => driver,
                    None => {
                        let driver = (aids.optimize)()?;
                        optimized.get_or_init(|| driver)
                    }
                };
                search.postpone(started.elapsed());
                search.fuzz(driver, first, goals, &|search| {
                    (aids.progress)(progress(operation, search, target))
                })
            };
            let entry = self.reaching_entry(index);
            let goals = target.marks_in(&reach[index]);
            let limits = (&mut budget, REACHING_SHARE, settings.seed);
            let mut explored = self.search(entry, &seeds, limits, |mut search| {
                finish(&mut search, &seeds[0], &goals)?;
                if search.evidence.corpus.is_empty() {
                    check_domain(file, operation, &search)?;
                }
                Ok((search.deadline, conclude(search, target, &reach[index])))
            })?;
            if operation.check.is_some() {
                seeds.splice(
                    1..1,
                    explored.witnesses.iter().map(|witness| Rc::clone(&witness.input)),
                );
                let (failures, refusal) =
                    self.search(index, &seeds, (&mut budget, 1, settings.seed), |mut search| {
                        finish(&mut search, &seeds[0], &BTreeSet::new())?;
                        Ok((search.deadline, (search.evidence.failures, search.evidence.refusal)))
                    })?;
                explored.failures.extend(failures);
                explored.refusal = explored.refusal.or(refusal);
            }
            by_operation.push(explored);
        }
        Ok((by_operation, budget.left))
    }

    /// Tries to repeat the proofs that were found in another build. It looks for no failures.
    pub fn confirm(
        &mut self,
        explored: &mut [Explored],
        settings: Settings,
    ) -> Result<Vec<Vec<ScopeStatus>>> {
        let target = self.native.target;
        let reach = self.within_reach()?;
        let shares = explored.iter().filter(|explored| explored.has_proofs).count() as u32;
        let mut budget = TimeBudget { left: settings.time, shares };
        let each = explored.iter_mut().zip(&reach).enumerate().map(|(index, (explored, reach))| {
            if !explored.has_proofs {
                explored.may_start_programs |= target.can_start_programs(reach);
                let goals = target.marks_in(reach);
                let standing = |mark| {
                    if goals.contains(&mark) { ScopeStatus::Unknown } else { ScopeStatus::Outside }
                };
                return Ok((0..target.marks()).map(standing).collect());
            }
            let seeds = [Rc::from(InputLayout::of(&self.operations[index]).plainest())];
            let entry = self.reaching_entry(index);
            self.search(entry, &seeds, (&mut budget, 1, settings.seed), |mut search| {
                search.solve(false)?;
                let deadline = search.deadline;
                let confirmed = conclude(search, target, reach);
                explored.may_start_programs |= confirmed.may_start_programs;
                Ok((deadline, confirmed.standings))
            })
        });
        each.collect()
    }

    /// Starts a search with its share of the budget. `finish` also returns the deadline that it had.
    fn search<T>(
        &mut self,
        entry: usize,
        seeds: &[Rc<[u8]>],
        (budget, share, seed): (&mut TimeBudget, u32, u64),
        finish: impl FnOnce(Search<'_, '_>) -> Result<(Instant, T)>,
    ) -> Result<T> {
        let target = self.native.target;
        let symbol = self.symbol(entry)?;
        let operation = &self.operations[entry % self.operations.len()];
        let dictionary = Dictionary::new(target, &target.referenced_from([symbol]));
        let layout = &InputLayout::of(operation);
        let rng = || ChaCha8Rng::seed_from_u64(seed);
        let deadline = Instant::now() + budget.take(share);
        let machine = Machine::new(target.module, &target.first_counters, deadline);
        let paths =
            ConcolicLoop::new(machine, Solver::new(layout, deadline, rng()), symbol, layout);
        let mutator = Mutator::new(operation, &dictionary, rng());
        let mut search = Search::new(&mut self.native, entry, paths, mutator, deadline);
        search.start(seeds)?;
        let (deadline, result) = finish(search)?;
        budget.settle(deadline);
        Ok(result)
    }
}

/// The time for several searches. What one leaves goes to those after it.
struct TimeBudget {
    left: Duration,
    shares: u32,
}

impl TimeBudget {
    fn take(&mut self, share: u32) -> Duration {
        let part = self.left / self.shares * share;
        self.left -= part;
        self.shares -= share;
        part
    }

    /// Allows for a search that has ended before or after its deadline.
    fn settle(&mut self, deadline: Instant) {
        self.left = (deadline + self.left).saturating_duration_since(Instant::now());
    }
}

fn progress<'a>(
    operation: &'a Operation,
    search: &Search<'_, '_>,
    target: &Target<'_>,
) -> Progress<'a> {
    let regions = &search.evidence.witnessed[marks_of(target.catalog, EntityKind::Region)];
    let regions_witnessed = regions.iter().filter(|&&witnessed| witnessed).count();
    Progress { operation: &operation.name, statistics: search.statistics, regions_witnessed }
}

/// No input was in the domain. That is the user's mistake, unless there was no time to look.
fn check_domain(file: &Operations, operation: &Operation, search: &Search<'_, '_>) -> Result<()> {
    let name = &operation.name;
    let obstacles = search.obstacles();
    let span = operation.assume.as_ref().map_or(&operation.span, |assume| &assume.span).clone();
    let hint =
        "check `assume`, each `value` and the bounds; an input that makes one panic is outside";
    match obstacles.first() {
        None => {
            Err(file.error(span, format!("no input meets the constraints of `{name}`")).hint(hint))
        }
        Some(first) if first.cause == Cause::Time || search.has_untried_paths() => Ok(()),
        Some(Obstacle { detail, .. }) => Err(file
            .error(span, format!("found no input that meets the constraints of `{name}`: {detail}"))
            .hint(
                "if there is one, work it out with `value` rather than `assume`, or raise `--time`",
            )),
    }
}

/// `reach` is all that the operation could reach, whatever its inputs.
fn conclude(
    mut search: Search<'_, '_>,
    target: &Target<'_>,
    reach: &BTreeSet<SymbolId>,
) -> Explored {
    let mut obstacles = search.obstacles();
    let goals = target.marks_in(reach);
    let reads_the_clock = obstacles.contains(&Obstacle::reading(CLOCK));
    let doubtful = if obstacles.is_empty() {
        BTreeSet::new()
    } else if search.confine_obstacles() {
        let callees = search.evidence.callees.iter().copied().chain(target.pointed_at(reach));
        target.referenced_from(callees)
    } else {
        reach.clone()
    };
    let evidence = search.evidence;
    let mut open = evidence.possible;
    obstacles.extend(evidence.refusal.as_deref().map(Obstacle::refused));
    for mark in target.marks_in(&doubtful) {
        open[mark] = true;
    }
    let standings = evidence.witnessed.iter().zip(open).map(|pair| match pair {
        (true, _) => ScopeStatus::Inside,
        (false, true) => ScopeStatus::Unknown,
        (false, false) => ScopeStatus::Outside,
    });
    let standings: Vec<ScopeStatus> = standings.collect();
    if !standings.contains(&ScopeStatus::Unknown) {
        obstacles.clear();
    } else if obstacles.is_empty() {
        let detail = "an input panics, and then the counts do not show which regions ran";
        obstacles.insert(Obstacle::new(Cause::Panic, detail));
    }
    let witnesses = evidence.witnesses;
    let failures = evidence.failures;
    Explored {
        has_proofs: goals.iter().any(|&goal| standings[goal] == ScopeStatus::Outside),
        may_start_programs: target.can_start_programs(&doubtful),
        refusal: evidence.refusal,
        standings,
        witnesses,
        obstacles,
        statistics: search.statistics,
        failures,
        reads_the_clock,
    }
}
