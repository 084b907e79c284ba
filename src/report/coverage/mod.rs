//! `report`: traditional and relevant coverage, in every format.

pub mod cobertura;
mod figures;
mod gaps;
pub mod lcov;
mod listing;
pub mod page;
pub mod sections;
pub mod why;

use std::collections::BTreeMap;

use serde::Serialize;

use crate::collect::lines;
use crate::model::scope::{Packages, Scope, Standing};
use crate::model::{Coverage, Entity, EntityKind, Place, TestId};
use crate::selection::Plan;
use crate::text;
pub use figures::Figures;
use gaps::{Missed, Thin};

/// What a report is made from.
pub struct Measurement<'a> {
    /// Its candidates are the tests that count, and its kind of entity is the report's own.
    pub plan: &'a Plan,
    pub scope: &'a Scope,
    pub packages: &'a Packages,
    /// Each kind, whole.
    pub coverage: BTreeMap<EntityKind, Coverage>,
    /// How often the tests execute each entity, between them.
    counts: BTreeMap<EntityKind, Vec<u64>>,
}

/// An entity that is measured.
#[derive(Clone, Copy)]
struct Item<'a> {
    index: usize,
    entity: &'a Entity,
    standing: Standing,
    count: u64,
}

impl<'a> Measurement<'a> {
    pub fn new(
        plan: &'a Plan,
        scope: &'a Scope,
        packages: &'a Packages,
        coverage: BTreeMap<EntityKind, Coverage>,
    ) -> Self {
        let sums = coverage.iter().map(|(&kind, of_kind)| (kind, sum(of_kind, &plan.candidates)));
        let mut counts: BTreeMap<_, _> = sums.collect();
        // As in llvm-cov, a line takes the greatest of its regions' sums, which can be less than
        // the sum of each test's greatest.
        if let [Some(regions), Some(all)] =
            [EntityKind::Region, EntityKind::Line].map(|kind| coverage.get(&kind))
        {
            let of_lines =
                lines::from_regions(&regions.entities, &counts[&EntityKind::Region], &all.entities);
            for (own, count) in counts.entry(EntityKind::Line).or_default().iter_mut().zip(of_lines)
            {
                *own = count.unwrap_or(*own);
            }
        }
        Self { plan, scope, packages, coverage, counts }
    }

    /// The files that have measured lines.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.by_file(EntityKind::Line, |_| true).into_keys()
    }

    /// In source order. There are none of a kind that the store lacks.
    fn items(&self, kind: EntityKind) -> impl Iterator<Item = Item<'_>> {
        let entities = self.coverage.get(&kind).into_iter().flat_map(|all| &all.entities);
        let items = entities.zip(self.counts.get(&kind).into_iter().flatten()).enumerate();
        let items = items.map(move |(index, (entity, &count))| Item {
            index,
            entity,
            standing: self.scope.standing(kind, index),
            count,
        });
        items.filter(|item| item.standing != Standing::Unmeasured)
    }

    /// The items that have a place and that are `wanted`, by file and in order of line.
    fn by_file(
        &self,
        kind: EntityKind,
        wanted: impl Fn(Standing) -> bool,
    ) -> BTreeMap<&str, Vec<(&Place, Item<'_>)>> {
        let mut files = BTreeMap::<_, Vec<_>>::new();
        for item in self.items(kind).filter(|item| wanted(item.standing)) {
            let Some(place) = &item.entity.place else { continue };
            files.entry(&*place.path).or_default().push((place, item));
        }
        files.values_mut().for_each(|items| items.sort_by_key(|(place, _)| place.span));
        files
    }

    /// The figures of each group that `group_of` makes of the files.
    fn grouped<'s>(
        &'s self,
        group_of: impl Fn(&'s str) -> Option<&'s str>,
    ) -> BTreeMap<&'s str, ByKind> {
        let (mut groups, none) = (BTreeMap::<_, ByKind>::new(), self.figures(|_, _| None));
        for &kind in self.coverage.keys() {
            for (path, items) in self.by_file(kind, |_| true) {
                let Some(group) = group_of(path) else { continue };
                let all = groups.entry(group).or_insert_with(|| none.clone());
                let figures = all.entry(kind).or_default();
                items.iter().for_each(|(_, item)| figures.add(item.standing, item.count > 0));
            }
        }
        groups
    }

    /// The figures of the items for which `is_covered` has an answer.
    fn figures(&self, is_covered: impl Fn(EntityKind, Item<'_>) -> Option<bool>) -> ByKind {
        let of_kind = |&kind| {
            let mut figures = Figures::new(self.scope.name.is_some());
            for item in self.items(kind) {
                is_covered(kind, item).into_iter().for_each(|is| figures.add(item.standing, is));
            }
            (kind, figures)
        };
        self.coverage.keys().map(of_kind).collect()
    }
}

fn sum(coverage: &Coverage, tests: &[TestId]) -> Vec<u64> {
    let mut sums = vec![0u64; coverage.entities.len()];
    let spectra = tests.iter().filter_map(|&test| coverage.spectrum(test));
    for (entity, count) in spectra.flat_map(|spectrum| spectrum.counts()) {
        sums[entity.index()] = sums[entity.index()].saturating_add(count);
    }
    sums
}

type ByKind = BTreeMap<EntityKind, Figures>;

/// The figures. Serialized, it is the JSON format.
#[derive(Serialize)]
pub struct Report<'a> {
    scope: Option<&'a str>,
    pub entity: EntityKind,
    tests: usize,
    pub totals: ByKind,
    packages: Vec<Package<'a>>,
    files: Vec<File<'a>>,
    partitions: Vec<Partition<'a>>,
    missed: Vec<Missed<'a>>,
    partly_run: Vec<Missed<'a>>,
    thinly_tested: Vec<Thin>,
    notes: Vec<String>,
    #[serde(skip)]
    measurement: &'a Measurement<'a>,
}

#[derive(Serialize)]
struct Package<'a> {
    name: &'a str,
    coverage: ByKind,
}

#[derive(Serialize)]
struct File<'a> {
    path: &'a str,
    package: Option<&'a str>,
    coverage: ByKind,
}

#[derive(Serialize)]
struct Partition<'a> {
    name: &'a str,
    usage: f64,
    tests: usize,
    /// Its share of the tests.
    effort: f64,
    coverage: ByKind,
}

impl<'a> Report<'a> {
    /// `notes` are those on the store, which come before the report's own.
    pub fn new(measurement: &'a Measurement<'a>, mut notes: Vec<String>) -> Self {
        let Measurement { plan, scope, packages, .. } = *measurement;
        let files = measurement.grouped(Some).into_iter();
        let files =
            files.map(|(path, coverage)| File { path, package: packages.name_of(path), coverage });
        let by_package = measurement.grouped(|path| packages.name_of(path));
        notes.extend(scope.notes.iter().cloned().chain(notes_on_tests(plan)));
        Self {
            scope: scope.name.as_deref(),
            entity: plan.coverage.kind,
            tests: plan.candidates.len(),
            totals: measurement.figures(|_, item| Some(item.count > 0)),
            packages: by_package
                .into_iter()
                .map(|(name, coverage)| Package { name, coverage })
                .collect(),
            files: files.collect(),
            partitions: partitions(measurement),
            missed: gaps::missed(measurement),
            partly_run: gaps::partly_run(measurement),
            thinly_tested: gaps::thinly_tested(measurement),
            notes,
            measurement,
        }
    }

    fn title(&self) -> String {
        match self.scope {
            Some(name) => format!("Coverage of scope {name}"),
            None => "Coverage".to_owned(),
        }
    }
}

fn partitions<'a>(measurement: &Measurement<'a>) -> Vec<Partition<'a>> {
    let plan = measurement.plan;
    let members = plan.profile.members(plan.candidates.iter().copied());
    let partitions = plan.profile.partitions.iter().zip(members).map(|(partition, tests)| {
        let kinds = measurement.coverage.iter();
        let covered: BTreeMap<_, _> =
            kinds.map(|(kind, all)| (kind, all.covered_by(tests.iter().copied()))).collect();
        Partition {
            name: &partition.name,
            usage: partition.usage,
            tests: tests.len(),
            effort: tests.len() as f64 / plan.candidates.len().max(1) as f64,
            coverage: measurement.figures(|kind, item| Some(covered[&kind][item.index])),
        }
    });
    partitions.collect()
}

/// The tests that make the figures less than they seem.
pub fn notes_on_tests(plan: &Plan) -> impl Iterator<Item = String> {
    let note = |applies: &dyn Fn(TestId) -> bool, what: &str| {
        let tests = plan.candidates.iter().filter(|&&test| applies(test));
        let names: Vec<_> = tests.map(|&test| &plan.suite[test].name).collect();
        let count = text::count(names.len(), "test");
        (!names.is_empty()).then(|| format!("{what} {count}:{}", text::some_of(names)))
    };
    let unknown = note(&|test| plan.coverage.spectrum(test).is_none(), "coverage is unknown for");
    let failed = note(&|test| plan.suite[test].failed(), "the figures count the failed runs of");
    unknown.into_iter().chain(failed)
}

/// For formats that cannot carry a control character, or would take it for the end of a record.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), "\u{fffd}")
}
