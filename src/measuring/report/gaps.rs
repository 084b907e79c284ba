//! Where more tests would help: in-scope code that none runs, and code that is used more than it
//! is tested.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;
use serde::Serialize;

use super::measurement::{Item, Measurement};
use crate::llvm::symbol;
use crate::model::scope::ScopeStatus;
use crate::model::{Entity, EntityKind, Place};
use crate::selecting::usage::AppliedUsage;

/// Code is thinly tested if its share of use is at least this many times its share of the tests.
const THIN: f64 = 2.0;

/// A range of code that no test runs.
#[derive(Serialize)]
pub struct Missed<'a> {
    /// The name of an imported entity that has no place, and otherwise the file.
    pub path: &'a str,
    pub first_line: Option<u32>,
    pub last_line: Option<u32>,
    pub function: Option<&'a str>,
    /// Whether the scope neither reaches it nor rules it out.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub scope_unknown: bool,
    /// How many entities it holds.
    #[serde(skip)]
    pub size: usize,
}

impl Missed<'_> {
    /// Sorts `ranges` by size, the largest first. Those of one size stay in source order.
    pub fn worst_first(ranges: &[Self]) -> Vec<&Self> {
        let mut ranges: Vec<_> = ranges.iter().collect();
        ranges.sort_by_key(|range| std::cmp::Reverse(range.size));
        ranges
    }
}

/// An entity that is used much more than it is tested.
#[derive(Serialize)]
pub struct Thin {
    pub name: Entity,
    /// The chance that one use executes it.
    pub usage: f64,
    pub tests: usize,
    /// Its tests' share of all tests.
    pub effort: f64,
}

pub fn missed<'a>(measurement: &'a Measurement<'_>) -> Vec<Missed<'a>> {
    let kind = kind_or_own(measurement, EntityKind::Line);
    let mut ranges = ranges(measurement, kind, |_, item| item.is_missed());
    let placeless = measurement.items(kind).filter(|item| item.entity.place.is_none());
    ranges.extend(placeless.filter(Item::is_missed).map(|item| Missed {
        path: &item.entity.label,
        first_line: None,
        last_line: None,
        function: None,
        scope_unknown: item.standing == ScopeStatus::Unknown,
        size: 1,
    }));
    ranges
}

/// The lines that ran, and on which a missed entity of the report's own kind starts: the error path
/// of a `?`, say. Without them, a figure could be short of 100% with nothing listed.
pub fn partly_run<'a>(measurement: &'a Measurement<'_>) -> Vec<Missed<'a>> {
    let start = |place: &'a Place| (&*place.path, place.span.start.line);
    let missed = measurement.items(measurement.plan.coverage.kind).filter(Item::is_missed);
    let starts: FxHashSet<_> = missed.flat_map(|item| &item.entity.place).map(start).collect();
    ranges(measurement, EntityKind::Line, |place, line| {
        line.count > 0 && starts.contains(&start(place))
    })
}

/// Joins the wanted items into ranges. A range runs on over comments and blank lines, up to the end
/// of its function or to code that is left out.
pub(super) fn ranges<'a>(
    measurement: &'a Measurement<'_>,
    kind: EntityKind,
    is_wanted: impl Fn(&'a Place, &Item<'_>) -> bool,
) -> Vec<Missed<'a>> {
    let excluded: BTreeSet<&Place> =
        measurement.excluded(kind).filter_map(|(_, item)| item.entity.place.as_ref()).collect();
    let joins = |a: &Place, b: &Place| excluded.range::<&Place, _>(a..b).next().is_none();
    runs(measurement, kind, is_wanted, joins)
}

/// The lines that a test which left calls unfinished may or may not have run, and that no test is
/// known to run.
pub fn doubtful<'a>(measurement: &'a Measurement<'_>) -> Vec<Missed<'a>> {
    let Some(lines) = measurement.coverage.get(&EntityKind::Line) else { return Vec::new() };
    let in_doubt = lines.in_doubt(&measurement.plan.candidates);
    unbroken_lines(measurement, |_, line| line.standing.is_in_scope() && in_doubt[line.index])
}

/// Like [`ranges`], but every line of a range is a wanted one.
pub(super) fn unbroken_lines<'a>(
    measurement: &'a Measurement<'_>,
    is_wanted: impl Fn(&'a Place, &Item<'_>) -> bool,
) -> Vec<Missed<'a>> {
    let joins = |a: &Place, b: &Place| b.span.start.line - a.span.start.line == 1;
    runs(measurement, EntityKind::Line, is_wanted, joins)
}

fn runs<'a>(
    measurement: &'a Measurement<'_>,
    kind: EntityKind,
    is_wanted: impl Fn(&'a Place, &Item<'_>) -> bool,
    joins: impl Fn(&'a Place, &'a Place) -> bool,
) -> Vec<Missed<'a>> {
    let functions = measurement.by_file(EntityKind::Function, |_| true);
    let mut ranges = Vec::new();
    for (path, items) in measurement.by_file(kind, |_| true) {
        let functions = functions.get(path).map_or(&[][..], Vec::as_slice);
        let function_at = |place: &Place| {
            let line = place.span.start.line;
            let begun = functions.partition_point(|(function, _)| function.span.start.line <= line);
            let (_, innermost) =
                functions[..begun].iter().rfind(|(function, _)| line <= function.span.end.line)?;
            innermost.entity.paths().next().map(symbol::outside_closures)
        };
        // Neighbours are in one range only if they have the same key. Unwanted items have none.
        let key_of = |place: &'a Place, item: &Item<'_>| {
            let scope_unknown = item.standing == ScopeStatus::Unknown;
            is_wanted(place, item).then(|| (function_at(place), scope_unknown))
        };
        let keyed: Vec<_> =
            items.iter().map(|(place, item)| (*place, key_of(place, item))).collect();
        for run in keyed.chunk_by(|(a, a_key), (b, b_key)| a_key == b_key && joins(a, b)) {
            let (first, Some((function, scope_unknown))) = run[0] else { continue };
            ranges.push(Missed {
                path,
                first_line: Some(first.span.start.line),
                last_line: run.iter().map(|(place, _)| place.span.end.line).max(),
                function,
                scope_unknown,
                size: run.len(),
            });
        }
    }
    ranges
}

/// The functions that are used much more than they are tested, with the widest gap first. Unless
/// usage is `learned`, each test stands for an equal part of its partition's usage.
pub fn thinly_tested(
    measurement: &Measurement<'_>,
    learned: Option<&AppliedUsage<'_>>,
) -> Vec<Thin> {
    let plan = measurement.plan;
    let kind = kind_or_own(measurement, EntityKind::Function);
    let coverage = &measurement.coverage[&kind];
    let mut sums = vec![(0.0, 0); coverage.entities.len()];
    let members = plan.profile.members(plan.candidates.iter().copied());
    let sizes: Vec<usize> = plan.profile.members(plan.suite.ids()).iter().map(Vec::len).collect();
    for ((partition, tests), size) in plan.profile.partitions.iter().zip(members).zip(sizes) {
        let spectra = tests.iter().filter_map(|&test| coverage.spectrum(test));
        for entity in spectra.flat_map(|spectrum| spectrum.entities()) {
            let (usage, count) = &mut sums[entity.index()];
            *usage += partition.usage / size as f64;
            *count += 1;
        }
    }
    let chances = learned.and_then(|learned| learned.chances(coverage)).unwrap_or_default();
    for ((usage, _), chance) in sums.iter_mut().zip(chances) {
        *usage = chance.into();
    }
    let items = measurement.items(kind).filter(|item| item.standing.is_in_scope());
    let thin = items.filter_map(|item| {
        let (usage, tests) = sums[item.index];
        let usage = f64::min(usage, 1.0);
        let effort = tests as f64 / plan.candidates.len() as f64;
        (tests > 0 && usage + 1e-9 >= THIN * effort).then(|| Thin {
            name: item.entity.clone(),
            usage,
            tests,
            effort,
        })
    });
    let mut thin: Vec<_> = thin.collect();
    thin.sort_by(|a, b| (b.usage - b.effort).total_cmp(&(a.usage - a.effort)));
    thin
}

/// `wanted` if the store has that kind of entity, and otherwise the kind that the report is about.
pub(super) fn kind_or_own(measurement: &Measurement<'_>, wanted: EntityKind) -> EntityKind {
    if measurement.coverage.contains_key(&wanted) { wanted } else { measurement.plan.coverage.kind }
}
