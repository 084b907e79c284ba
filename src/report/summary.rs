//! The summaries on stderr: what a collection holds, and what a selection keeps of it.

use camino::Utf8Path;
use serde::Serialize;

use super::table::Table;
use crate::model::{Budget, Collection, EntityKind, TestId, Urgency};
use crate::selection::Plan;
use crate::strategy::Pick;
use crate::{console, text};

/// More rows would push the totals off the screen.
const PARTITIONS_SHOWN: usize = 12;

#[derive(Serialize)]
pub struct Summary<'a> {
    tests_selected: usize,
    tests_total: usize,
    seconds_selected: Option<f64>,
    seconds_total: Option<f64>,
    entities_selected: usize,
    entities_covered: usize,
    entities_total: usize,
    partitions: Vec<PartitionShare<'a>>,
    /// Tests that are new or that edits affect, and that the budget left out.
    tests_affected_left_out: usize,
    #[serde(skip)]
    plan: &'a Plan,
}

#[derive(Serialize)]
struct PartitionShare<'a> {
    name: &'a str,
    usage: f64,
    tests_selected: usize,
    tests_total: usize,
}

impl<'a> Summary<'a> {
    pub fn new(plan: &'a Plan, picks: &[Pick]) -> Self {
        let (selected, all) = (picks.iter().map(|pick| pick.test), plan.candidates.iter().copied());
        let members = plan
            .profile
            .members(selected.clone())
            .into_iter()
            .zip(plan.profile.members(all.clone()));
        let partitions =
            plan.profile.partitions.iter().zip(members).filter(|(_, (_, all))| !all.is_empty());
        let partitions = partitions.map(|(partition, (selected, all))| PartitionShare {
            name: &partition.name,
            usage: partition.usage,
            tests_selected: selected.len(),
            tests_total: all.len(),
        });
        let is_affected = |test: &TestId| {
            plan.urgency[test.index()].is_some_and(|urgency| urgency != Urgency::LastFailed)
        };
        let seconds_selected = plan.wall_time(selected.clone());
        // A long test that starts last makes even a subset end later than the suite by name.
        let seconds_total = plan.wall_time(all.clone()).zip(seconds_selected);
        Self {
            tests_selected: selected.len(),
            tests_total: all.len(),
            seconds_selected,
            seconds_total: seconds_total.map(|(total, selected)| total.max(selected)),
            entities_selected: plan.coverage.count_covered(selected.clone()),
            entities_covered: plan.coverage.count_covered(all.clone()),
            entities_total: plan.coverage.entities.len(),
            partitions: partitions.collect(),
            tests_affected_left_out: all.filter(is_affected).count()
                - selected.filter(is_affected).count(),
            plan,
        }
    }

    /// Prints the summary on stderr.
    pub fn print(&self) {
        let Self { plan, tests_selected, tests_total, entities_selected, entities_covered, .. } =
            *self;
        let tests = text::count(tests_total, "test");
        console::status(
            "Selected",
            format!(
                "{tests_selected} of {tests} ({}) by {}",
                share(tests_selected, tests_total),
                plan.strategy
            ),
        );
        if let (Some(selected), Some(total)) = (self.seconds_selected, self.seconds_total) {
            let (selected, total) = (text::duration(selected), text::duration(total));
            console::status(
                "Time",
                format!("about {selected} of {total}, on {}", text::count(plan.threads, "thread")),
            );
        }
        let (entities, kept) = (
            text::count(entities_covered, plan.coverage.kind),
            share(entities_selected, entities_covered),
        );
        console::status(
            "Coverage",
            format!("{entities_selected} of the {entities} that the suite covers ({kept})"),
        );
        if !self.partitions.is_empty() {
            console::detail(&self.partition_table());
        }
        self.warn();
    }

    fn partition_table(&self) -> String {
        let mut partitions: Vec<_> = self.partitions.iter().collect();
        partitions.sort_by(|a, b| b.usage.total_cmp(&a.usage));
        let mut table = Table::new(["partition", ">usage", ">share", ">tests"]);
        let mut row = |name: &str, rows: &[&PartitionShare<'_>]| {
            let selected = rows.iter().map(|row| row.tests_selected).sum();
            let tests =
                format!("{selected} of {}", rows.iter().map(|row| row.tests_total).sum::<usize>());
            let usage = text::percent(rows.iter().map(|row| row.usage).sum());
            table.row([&name, &usage, &share(selected, self.tests_selected), &tests]);
        };
        let shown = if partitions.len() > PARTITIONS_SHOWN {
            PARTITIONS_SHOWN - 1
        } else {
            partitions.len()
        };
        let (shown, rest) = partitions.split_at(shown);
        shown.iter().for_each(|partition| row(partition.name, &[partition]));
        if !rest.is_empty() {
            row(&format!("({} more)", rest.len()), rest);
        }
        table.to_string()
    }

    fn warn(&self) {
        let plan = self.plan;
        if let (Budget::Time(limit), Some(seconds)) = (plan.budget, &plan.seconds) {
            let slow: Vec<_> = plan
                .eligible()
                .filter(|test| seconds[test.index()] > limit.as_secs_f64())
                .collect();
            if !slow.is_empty() {
                let (count, names) = (
                    text::count(slow.len(), "test"),
                    slow.iter().map(|&test| &plan.suite[test].name),
                );
                console::warn(format!(
                    "{count} would each take more than the whole budget:{}",
                    text::some_of(names)
                ));
            }
        }
        if self.tests_total > 0 && self.entities_covered == 0 {
            console::warn(
                "no test executes measured code, so coverage cannot tell the tests apart",
            );
        }
        if self.tests_affected_left_out > 0 && plan.shard.is_none() {
            let count = text::count(self.tests_affected_left_out, "test");
            console::warn(format!(
                "the budget leaves out {count} that the edits add or can affect"
            ));
        }
        if self.tests_selected == 0 {
            console::warn("the selection is empty");
        }
    }
}

/// Says on stderr what has been written to the store at `path`.
pub fn print_stored(collection: &Collection, path: &Utf8Path) {
    let Collection { suite, coverage, .. } = collection;
    let shown = coverage.iter().filter(|coverage| coverage.kind != EntityKind::TestFunction);
    let covered = shown.map(|coverage| {
        let all = text::count(coverage.entities.len(), coverage.kind);
        format!("{} of {all}", coverage.count_covered(suite.ids()))
    });
    console::status("Covered", covered.collect::<Vec<_>>().join(", "));
    console::status("Stored", format!("{} in {path}", text::count(suite.tests.len(), "test")));
    let missing = collection.origin.missing_shards();
    if !missing.is_empty() {
        console::note(format!(
            "the store does not have these shards yet:{}",
            text::some_of(missing)
        ));
    }
}

fn share(part: usize, whole: usize) -> String {
    text::percent(part as f64 / whole.max(1) as f64)
}
