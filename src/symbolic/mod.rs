//! Symbolic exploration: which code the inputs of an operation can reach. docs/explore.md has the
//! method.
//!
//! One rule holds throughout. Whatever is not modelled, decided or finished is an [`Obstacle`], and
//! with an obstacle nothing that the operation refers to is called unreachable.

mod dictionary;
mod evidence;
mod examples;
mod layout;
mod machine;
mod mutation;
mod native;
mod obstacle;
mod paths;
mod search;
mod shrink;
mod solver;
mod statics;
mod target;
mod term;
mod tree;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::collect::catalog::Catalog;
use crate::driver::{self, Driver, Outcome};
use crate::error::{Error, Result};
use crate::ir::{Module, SymbolId};
use crate::model::EntityKind;
use crate::model::operation::{Operation, Operations};
use crate::model::scope::Standing;
use dictionary::Dictionary;
use evidence::Witness;
pub use examples::{Example, Finding, Suggestion};
use layout::Layout;
use machine::Machine;
use mutation::Mutator;
use native::Native;
pub use obstacle::Obstacle;
use obstacle::{CLOCK, Cause};
use paths::Paths;
use search::Search;
pub use search::Statistics;
use solver::Solver;
use target::Target;
pub use target::{Mark, marks_of};

#[derive(Clone, Copy)]
pub struct Settings {
    /// For all operations together.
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
    /// By [`Mark`].
    pub standings: Vec<Standing>,
    pub witnesses: Vec<Witness>,
    /// Why some entities are unknown. Empty if none is.
    pub obstacles: BTreeSet<Obstacle>,
    pub statistics: Statistics,
    failures: BTreeMap<String, (Rc<[u8]>, Outcome)>,
    reads_the_clock: bool,
}

pub struct Progress<'a> {
    pub operation: &'a str,
    pub statistics: Statistics,
    pub regions_witnessed: usize,
}

/// What a driver for a session must be built from: the operations, and then each again without its
/// `check` and with its result dropped, since what a result's `Drop` runs is reached too.
pub fn entries(operations: &Operations) -> Operations {
    let reaching = operations.list.iter().cloned().map(|mut operation| {
        operation.call.text = format!("::core::mem::drop((|| {{\n{}\n}})())", operation.call.text);
        Operation { check: None, ..operation }
    });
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
    let target = &Target::new(&module, catalog, worker.layout())?;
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

    /// Time that one search leaves goes to those after it.
    pub fn explore(
        &mut self,
        settings: Settings,
        progress: &dyn Fn(Progress<'_>),
    ) -> Result<Vec<Explored>> {
        let entries = (0..self.operations.len()).map(|at| self.symbol(self.reaching_entry(at)));
        let goals = self.native.target.within_reach(&entries.collect::<Result<Vec<_>>>()?);
        let end = Instant::now() + settings.time;
        let checks = self.operations.iter().filter(|operation| operation.check.is_some());
        let mut shares = self.operations.len() as u32 * REACHING_SHARE + checks.count() as u32;
        let mut deadline = |share: u32| {
            let part = end.saturating_duration_since(Instant::now()) / shares * share;
            shares -= share;
            Instant::now() + part
        };
        let mut all = Vec::new();
        for (index, operation) in self.operations.iter().enumerate() {
            let limits = (deadline(REACHING_SHARE), settings.seed);
            let entry = self.reaching_entry(index);
            let mut explored = self.search(entry, &goals[index], &[], limits, progress)?;
            if operation.check.is_some() {
                let limits = (deadline(1), settings.seed);
                let checked = self.search(index, &[], &explored.witnesses, limits, progress)?;
                explored.failures.extend(checked.failures);
            }
            all.push(explored);
        }
        Ok(all)
    }

    fn search(
        &mut self,
        entry: usize,
        goals: &[Mark],
        known: &[Witness],
        (deadline, seed): (Instant, u64),
        progress: &dyn Fn(Progress<'_>),
    ) -> Result<Explored> {
        let (target, is_reaching) = (self.native.target, entry >= self.operations.len());
        let operation = &self.operations[entry % self.operations.len()];
        let symbol = self.symbol(entry)?;
        let (layout, rng) = (&Layout::of(operation), || ChaCha8Rng::seed_from_u64(seed));
        let machine = Machine::new(target.module, &target.first_counters, deadline);
        let paths = Paths::new(machine, Solver::new(layout, deadline, rng()), symbol, layout);
        let dictionary = Dictionary::new(target, &target.referenced_from(symbol));
        let mutator = Mutator::new(operation, dictionary, rng());
        let mut search = Search::new(&mut self.native, entry, paths, mutator, deadline);
        let mut seeds = vec![Rc::from(layout.plainest())];
        seeds.extend(known.iter().map(|witness| Rc::clone(&witness.input)));
        search.run(&seeds, goals, &|search| {
            let regions =
                search.evidence.witnessed[marks_of(target.catalog, EntityKind::Region)].iter();
            let regions_witnessed = regions.filter(|&&witnessed| witnessed).count();
            progress(Progress {
                operation: &operation.name,
                statistics: search.statistics,
                regions_witnessed,
            });
        })?;
        if is_reaching && search.evidence.corpus.is_empty() {
            check_domain(self.file, operation, &search)?;
        }
        Ok(conclude(search, goals))
    }
}

/// No input was in the domain. That is the user's mistake, unless there was no time to look.
fn check_domain(file: &Operations, operation: &Operation, search: &Search<'_, '_>) -> Result<()> {
    let (name, obstacles) = (&operation.name, search.obstacles());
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

/// `goals` is all that the operation could reach, whatever its inputs.
fn conclude(search: Search<'_, '_>, goals: &[Mark]) -> Explored {
    let (mut obstacles, evidence) = (search.obstacles(), search.evidence);
    let reads_the_clock = obstacles.contains(&Obstacle::reading(CLOCK));
    let mut open = evidence.possible;
    if !obstacles.is_empty() {
        goals.iter().for_each(|&mark| open[mark] = true);
    }
    let standings = evidence.witnessed.iter().zip(open).map(|pair| match pair {
        (true, _) => Standing::Inside,
        (false, true) => Standing::Unknown,
        (false, false) => Standing::Outside,
    });
    let standings = Vec::from_iter(standings);
    if !standings.contains(&Standing::Unknown) {
        obstacles.clear();
    } else if obstacles.is_empty() {
        let detail = "an input panics, and then the counts do not show which regions ran";
        obstacles.insert(Obstacle::new(Cause::Panic, detail));
    }
    let (witnesses, failures) = (evidence.witnesses, evidence.failures);
    Explored {
        standings,
        witnesses,
        obstacles,
        statistics: search.statistics,
        failures,
        reads_the_clock,
    }
}
