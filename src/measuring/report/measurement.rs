//! The entities that a report counts, each with its standing and its count.

use std::collections::{BTreeMap, BTreeSet};

use super::exclusion::{Cause, Exclusions};
use super::figures::{ByKind, Figures};
use crate::model::scope::{Packages, Scope, ScopeStatus};
use crate::model::{Coverage, Entity, EntityKind, Place, TestId, lines};
use crate::selecting::budget::Plan;

/// What a report is made from.
pub struct Measurement<'a> {
    /// The plan's candidates are the tests that count, and its kind of entity is the one that the
    /// report is about.
    pub plan: &'a Plan,
    pub scope: &'a Scope,
    pub packages: &'a Packages,
    /// The coverage of each kind of entity, before anything is left out.
    pub coverage: BTreeMap<EntityKind, Coverage>,
    pub exclusions: Exclusions,
    /// How often the tests execute each entity, between them.
    counts: BTreeMap<EntityKind, Vec<u64>>,
}

/// An entity that is measured.
#[derive(Clone, Copy)]
pub(super) struct Item<'a> {
    pub index: usize,
    pub entity: &'a Entity,
    pub standing: ScopeStatus,
    pub count: u64,
}

/// Items of one file, in source order.
pub(super) type Items<'a> = [(&'a Place, Item<'a>)];

impl Item<'_> {
    pub fn is_missed(&self) -> bool {
        self.standing.is_in_scope() && self.count == 0
    }
}

impl<'a> Measurement<'a> {
    pub fn new(
        plan: &'a Plan,
        scope: &'a Scope,
        packages: &'a Packages,
        coverage: BTreeMap<EntityKind, Coverage>,
        exclusions: Exclusions,
    ) -> Self {
        let sums = coverage.iter().map(|(&kind, of_kind)| (kind, sum(of_kind, &plan.candidates)));
        Self { counts: sums.collect(), plan, scope, packages, coverage, exclusions }
    }

    /// As in llvm-cov, gives a line the greatest of its regions' sums, which can be less than the
    /// sum of each test's greatest. The regions must be those of one build.
    pub fn count_lines_by_regions(&mut self) {
        let Some(regions) = self.coverage.get(&EntityKind::Region) else { return };
        let Some(lines) = self.coverage.get(&EntityKind::Line) else { return };
        let region_counts = &self.counts[&EntityKind::Region];
        let of_lines = lines::from_regions(&regions.entities, region_counts, &lines.entities);
        let sums = self.counts.entry(EntityKind::Line).or_default();
        for (sum, of_regions) in sums.iter_mut().zip(of_lines) {
            // A panic can leave a region before this line, which only the line's own count shows.
            if let Some(count) = of_regions {
                *sum = count.min(*sum);
            }
        }
    }

    /// The files that have measured lines.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.by_file(EntityKind::Line, |_| true).into_keys()
    }

    /// The files that have lines of code, whether they count or are left out.
    pub fn all_files(&self) -> BTreeSet<&str> {
        let places = self.measured(EntityKind::Line).flat_map(|line| &line.entity.place);
        places.map(|place| &*place.path).collect()
    }

    /// The entities that count, in source order. There are none of a kind that the store lacks.
    pub(super) fn items(&self, kind: EntityKind) -> impl Iterator<Item = Item<'_>> {
        self.measured(kind).filter(move |item| self.exclusions.cause(kind, item.index).is_none())
    }

    /// What would be among the [`Self::items`], had it not been left out.
    pub(super) fn excluded(&self, kind: EntityKind) -> impl Iterator<Item = (Cause, Item<'_>)> {
        self.measured(kind)
            .filter_map(move |item| Some((self.exclusions.cause(kind, item.index)?, item)))
    }

    /// The entities of the measured packages, whether they count or are left out.
    fn measured(&self, kind: EntityKind) -> impl Iterator<Item = Item<'_>> {
        let entities = self.coverage.get(&kind).into_iter().flat_map(|coverage| &coverage.entities);
        let items = entities.zip(self.counts.get(&kind).into_iter().flatten()).enumerate();
        let items = items.map(move |(index, (entity, &count))| Item {
            index,
            entity,
            standing: self.scope.standing(kind, index),
            count,
        });
        items.filter(|item| item.standing != ScopeStatus::Unmeasured)
    }

    /// For each entity of a kind, its standing if it is among the [`Self::items`].
    pub(super) fn standings(&self, kind: EntityKind) -> Vec<Option<ScopeStatus>> {
        let mut standings = vec![None; self.coverage[&kind].entities.len()];
        for item in self.items(kind) {
            standings[item.index] = Some(item.standing);
        }
        standings
    }

    /// The items that have a place and that are `wanted`, by file and in order of line.
    pub(super) fn by_file(
        &self,
        kind: EntityKind,
        wanted: impl Fn(ScopeStatus) -> bool,
    ) -> BTreeMap<&str, Vec<(&Place, Item<'_>)>> {
        let items = self.items(kind).filter(|item| wanted(item.standing));
        let items: Vec<_> =
            items.filter_map(|item| Some((item.entity.place.as_ref()?, item))).collect();
        let mut files = BTreeMap::<_, Vec<_>>::new();
        for run in items.chunk_by(|(a, _), (b, _)| a.path == b.path) {
            let (place, _) = run[0];
            files.entry(&*place.path).or_default().extend(run);
        }
        for items in files.values_mut() {
            items.sort_by_key(|(place, _)| place.span);
        }
        files
    }

    /// The figures of each group that `group_of` makes of the files.
    pub(super) fn grouped<'s>(
        &'s self,
        group_of: impl Fn(&'s str) -> Option<&'s str>,
    ) -> BTreeMap<&'s str, ByKind> {
        let zero = Figures::new(self.scope.name.is_some());
        let zeros: ByKind = self.coverage.keys().map(|&kind| (kind, zero)).collect();
        let mut groups = BTreeMap::<_, ByKind>::new();
        for &kind in self.coverage.keys() {
            for (path, items) in self.by_file(kind, |_| true) {
                let Some(group) = group_of(path) else { continue };
                let by_kind = groups.entry(group).or_insert_with(|| zeros.clone());
                let figures = by_kind.entry(kind).or_default();
                for (_, item) in items {
                    figures.add(item.standing, item.count > 0);
                }
            }
        }
        groups
    }

    pub(super) fn figures(&self, is_covered: impl Fn(Item<'_>) -> bool) -> ByKind {
        let of_kind = |&kind| {
            let mut figures = Figures::new(self.scope.name.is_some());
            for item in self.items(kind) {
                figures.add(item.standing, is_covered(item));
            }
            (kind, figures)
        };
        self.coverage.keys().map(of_kind).collect()
    }

    /// The figures of each set of tests, at a cost that follows what those tests execute.
    pub(super) fn figures_of(&self, sets: &[Vec<TestId>]) -> Vec<ByKind> {
        let mut by_set = vec![self.figures(|_| false); sets.len()];
        for (&kind, coverage) in &self.coverage {
            let standings = self.standings(kind);
            // The last set that has covered each entity, so that a set counts an entity once.
            let mut last_set = vec![usize::MAX; standings.len()];
            for (set, (tests, figures)) in sets.iter().zip(&mut by_set).enumerate() {
                let figures = figures.entry(kind).or_default();
                let spectra = tests.iter().filter_map(|&test| coverage.spectrum(test));
                for entity in spectra.flat_map(|spectrum| spectrum.entities()) {
                    let is_new = last_set[entity.index()] != set;
                    last_set[entity.index()] = set;
                    if is_new && let Some(standing) = standings[entity.index()] {
                        figures.cover(standing);
                    }
                }
            }
        }
        by_set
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
