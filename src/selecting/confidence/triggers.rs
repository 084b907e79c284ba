//! The conditions under which a fault in an edit may show, and how likely each is to be the one.
//!
//! The constants are fitted to seeded faults in three crates. `bench/confidence.py` measures them.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::bits::Bits;
use super::edits::Edit;
use crate::model::{Coverage, EntityId, Suite, TestId, TestName};

/// An edit keeps its likeliest triggers, so that choosing stays quick.
const MOST_TRIGGERS: usize = 512;
/// At this many lines from the edit, code counts half as much as next to it.
const HALF_DISTANCE: f64 = 10.0;
/// With learned usage, what no use runs weighs this much, and what every use runs 1 more.
const UNUSED_WEIGHT: f64 = 0.25;

/// The kinds of trigger. Only a test that runs the edit can meet one, except for `RunsFunction`.
#[derive(Clone, Copy)]
enum TriggerKind {
    /// The test runs a certain edited region.
    Runs,
    /// It does so at least a certain number of times.
    Repeats,
    /// It runs a certain region near the edit.
    RunsNeighbour,
    /// It does so at least a certain number of times.
    RepeatsNeighbour,
    /// It does not run a certain region near the edit.
    SkipsNeighbour,
    /// It runs a region more often than the one next to it, and so takes a branch both ways.
    Branches,
    /// It is in a certain module, whose tests check much the same things.
    InModule,
    /// It is among those that run least code, and so look closest at what they do run.
    IsSmall,
    /// It runs another part of the edited function. A new `match` arm, say, takes over from the last.
    RunsFunction,
}

const KINDS: usize = TriggerKind::RunsFunction as usize + 1;
/// How often a fault's trigger is of each kind, in the order of [`TriggerKind`].
const KIND_WEIGHTS: [f64; KINDS] = [1.0, 0.1, 0.15, 0.06, 0.06, 0.3, 0.05, 0.05, 0.2];

/// Among the tests that meet a fault's trigger, each fails at some rate. That rate has a beta
/// distribution with these parameters: often nearly all fail, and sometimes very few.
#[derive(Clone, Copy)]
pub struct FailureRate {
    pub alpha: f64,
    pub beta: f64,
}

const WITH_REGIONS: FailureRate = FailureRate { alpha: 0.45, beta: 0.3 };
/// Without regions the trigger is hardly ever among those that we list, and failures seem rarer.
const WITHOUT_REGIONS: FailureRate = FailureRate { alpha: 0.15, beta: 0.25 };

/// All that the chance of catching a fault in one edit depends on.
#[derive(Clone)]
pub struct EditModel {
    /// The tests that can catch it, in ascending order.
    pub tests: Vec<TestId>,
    /// For each of those tests, the triggers that it meets.
    pub(super) met: Vec<Bits>,
    /// The triggers, whose chances add up to 1.
    pub(super) triggers: Vec<Trigger>,
    pub(super) rate: FailureRate,
}

#[derive(Clone)]
pub(super) struct Trigger {
    pub chance: f64,
    /// How many tests meet it.
    pub tests: usize,
}

/// Makes the models of some edits, from one reading of the spectra.
pub struct Modeller<'a> {
    suite: &'a Suite,
    coverage: &'a Coverage,
    /// For each entity, the chance that one use executes it, if that was learned.
    usage: Option<&'a [f32]>,
    /// For each entity near an edit, the tests that run it, with their counts.
    columns: Vec<Vec<(TestId, u32)>>,
}

impl<'a> Modeller<'a> {
    /// Only `tests` take part. They must be in ascending order.
    pub fn new(
        suite: &'a Suite,
        coverage: &'a Coverage,
        usage: Option<&'a [f32]>,
        tests: &[TestId],
        edits: &[Edit],
    ) -> Self {
        let mut is_needed = vec![false; coverage.entities.len()];
        for edit in edits {
            for entity in edit.near.iter().map(|(entity, _)| entity).chain(&edit.function) {
                is_needed[entity.index()] = true;
            }
        }
        // Spectra are sorted by entity, so each is read only as far as the last one that is needed.
        let end = is_needed.iter().rposition(|&is_needed| is_needed).map_or(0, |last| last + 1);
        let mut columns = vec![Vec::new(); coverage.entities.len()];
        for &test in tests {
            let Some(spectrum) = coverage.spectrum(test) else { continue };
            for (entity, count) in spectrum.counts().take_while(|(entity, _)| entity.index() < end)
            {
                if is_needed[entity.index()] {
                    columns[entity.index()].push((test, count.try_into().unwrap_or(u32::MAX)));
                }
            }
        }
        Self { suite, coverage, usage, columns }
    }

    /// The tests that run one of these entities of an edit, in ascending order.
    pub fn running<'e>(&self, entities: impl IntoIterator<Item = &'e EntityId>) -> Vec<TestId> {
        let mut runs_one = vec![false; self.suite.tests.len()];
        for &(test, _) in entities.into_iter().flat_map(|entity| &self.columns[entity.index()]) {
            runs_one[test.index()] = true;
        }
        self.suite.ids().filter(|test| runs_one[test.index()]).collect()
    }

    /// Models one edit. Returns `None` if no test can catch a fault in it.
    pub fn model(&self, edit: &Edit) -> Option<EditModel> {
        let tests = self.running(edit.edited.iter().chain(&edit.function));
        if tests.is_empty() {
            return None;
        }
        // If no test runs the edited regions, the edit may still change which way the function goes.
        let is_run = |entity: &EntityId| !self.columns[entity.index()].is_empty();
        let edited = if edit.edited.iter().any(is_run) { &edit.edited } else { &edit.function };
        let mut positions = vec![None; self.suite.tests.len()];
        for (position, test) in tests.iter().enumerate() {
            positions[test.index()] = Some(position);
        }
        let counts_of = |entity: EntityId| {
            let mut counts = vec![0; tests.len()];
            for &(test, count) in &self.columns[entity.index()] {
                if let Some(position) = positions[test.index()] {
                    counts[position] = count;
                }
            }
            counts
        };

        let reaching = self.running(edited);
        let reaches = Bits::matching(&tests, |test| reaching.binary_search(&test).is_ok());
        let mut list = TriggerList::new(reaches);
        for &entity in edited {
            let counts = counts_of(entity);
            let weight = self.weight_in_use(entity);
            list.add(TriggerKind::Runs, weight, Bits::matching(&counts, |count| count > 0));
            for least in [2, 4, 8, 16, 64, 256] {
                list.add(
                    TriggerKind::Repeats,
                    weight,
                    Bits::matching(&counts, |count| count >= least),
                );
            }
        }
        let mut previous: Option<Vec<u32>> = None;
        for &(entity, distance) in &edit.near {
            let counts = counts_of(entity);
            let weight = self.weight_in_use(entity) / (1.0 + f64::from(distance) / HALF_DISTANCE);
            if edited.binary_search(&entity).is_err() {
                list.add_neighbour(weight, &counts);
            }
            list.add(
                TriggerKind::SkipsNeighbour,
                weight,
                Bits::matching(&counts, |count| count == 0),
            );
            if let Some(previous) = &previous {
                list.add_branches(weight, previous, &counts);
            }
            previous = Some(counts);
        }
        for &entity in &edit.function {
            let running = Bits::matching(&counts_of(entity), |count| count > 0);
            list.add(TriggerKind::RunsFunction, self.weight_in_use(entity), running);
        }
        self.add_habits(&mut list, &tests);
        Some(list.finish(tests, WITH_REGIONS))
    }

    /// Models a function that has compiled to other code, where we know only which `tests` have run
    /// it.
    pub fn model_without_regions(&self, tests: Vec<TestId>) -> EditModel {
        let every_test = Bits::matching(&tests, |_| true);
        let mut list = TriggerList::new(every_test.clone());
        list.add(TriggerKind::Runs, 1.0, every_test);
        self.add_habits(&mut list, &tests);
        list.finish(tests, WITHOUT_REGIONS)
    }

    /// Adds the triggers that are about what a test checks, rather than what it runs.
    fn add_habits(&self, list: &mut TriggerList, tests: &[TestId]) {
        let mut modules = BTreeMap::new();
        for (position, &test) in tests.iter().enumerate() {
            let module = modules.entry(module_of(&self.suite[test].name));
            module.or_insert_with(|| Bits::with_room(tests.len())).insert(position);
        }
        for members in modules.into_values() {
            list.add(TriggerKind::InModule, 1.0, members);
        }

        let size =
            |&test: &TestId| self.coverage.spectrum(test).map_or(0, |spectrum| spectrum.len());
        let sizes: Vec<usize> = tests.iter().map(size).collect();
        let mut ascending: Vec<usize> = list.reaches.iter().map(|test| sizes[test]).collect();
        ascending.sort_unstable();
        // There is a trigger for the smallest test, one for the smallest two, four, and so on.
        let counts = std::iter::successors(Some(1), |count| Some(count * 2));
        for count in counts.take_while(|&count| count < ascending.len()) {
            let smallest = Bits::matching(&sizes, |size| size <= ascending[count - 1]);
            list.add(TriggerKind::IsSmall, 1.0, smallest);
        }
    }

    fn weight_in_use(&self, entity: EntityId) -> f64 {
        self.usage.map_or(1.0, |chances| UNUSED_WEIGHT + f64::from(chances[entity.index()]))
    }
}

fn module_of(name: &TestName) -> (&str, &str) {
    (name.binary.as_str(), name.test.rsplit_once("::").map_or("", |(module, _)| module))
}

/// The triggers of an edit so far. Those that the same tests meet cannot be told apart, and are
/// merged.
struct TriggerList {
    /// The tests that run the edit.
    reaches: Bits,
    /// For each set of tests that meets some trigger, the greatest weight of each kind of such
    /// trigger.
    weights: FxHashMap<Bits, [f64; KINDS]>,
}

impl TriggerList {
    fn new(reaches: Bits) -> Self {
        Self { reaches, weights: FxHashMap::default() }
    }

    fn add(&mut self, kind: TriggerKind, weight: f64, mut tests: Bits) {
        if !matches!(kind, TriggerKind::RunsFunction) {
            tests.intersect(&self.reaches);
        }
        if tests.len() > 0 {
            let known = &mut self.weights.entry(tests).or_default()[kind as usize];
            *known = known.max(weight);
        }
    }

    fn add_neighbour(&mut self, weight: f64, counts: &[u32]) {
        self.add(TriggerKind::RunsNeighbour, weight, Bits::matching(counts, |count| count > 0));
        for least in [2, 4, 16] {
            self.add(TriggerKind::RepeatsNeighbour, weight, Bits::matching(counts, |n| n >= least));
        }
    }

    fn add_branches(&mut self, weight: f64, first: &[u32], second: &[u32]) {
        if first == second {
            return;
        }
        let pairs: Vec<(u32, u32)> = first.iter().copied().zip(second.iter().copied()).collect();
        self.add(TriggerKind::Branches, weight, Bits::matching(&pairs, |(a, b)| a > b && b > 0));
        self.add(TriggerKind::Branches, weight, Bits::matching(&pairs, |(a, b)| b > a && a > 0));
    }

    fn finish(self, tests: Vec<TestId>, rate: FailureRate) -> EditModel {
        // Sums of floats depend on their order, and a selection must be the same everywhere.
        let mut weighted: Vec<_> = self.weights.into_iter().collect();
        weighted.sort_by(|(a, _), (b, _)| a.cmp(b));
        // The triggers of one kind share that kind's weight among them.
        let totals: [f64; KINDS] =
            std::array::from_fn(|kind| weighted.iter().map(|(_, weights)| weights[kind]).sum());
        let share = |weights: [f64; KINDS]| -> f64 {
            let kinds = (0..KINDS).filter(|&kind| weights[kind] > 0.0);
            kinds.map(|kind| KIND_WEIGHTS[kind] * weights[kind] / totals[kind]).sum()
        };
        let mut likeliest: Vec<(Bits, f64)> =
            weighted.into_iter().map(|(meeting, weights)| (meeting, share(weights))).collect();
        likeliest.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        // The triggers that stay share the chance of the dropped ones, which were as hard to meet.
        let dropped: f64 = likeliest.iter().skip(MOST_TRIGGERS).map(|(_, weight)| weight).sum();
        likeliest.truncate(MOST_TRIGGERS);
        let extra = dropped / likeliest.len() as f64;
        let total = dropped + likeliest.iter().map(|(_, weight)| weight).sum::<f64>();

        let mut met = vec![Bits::with_room(likeliest.len()); tests.len()];
        let mut triggers = Vec::new();
        for (position, (meeting, weight)) in likeliest.into_iter().enumerate() {
            for test in meeting.iter() {
                met[test].insert(position);
            }
            triggers.push(Trigger { chance: (weight + extra) / total, tests: meeting.len() });
        }
        EditModel { tests, met, triggers, rate }
    }
}
