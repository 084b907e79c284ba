//! Summing a selection up, with what the user should know of it.

use super::Plan;
use crate::events::{self, Event};
use crate::model::{Budget, PartitionShare, Summary, TestId, Urgency};
use crate::selecting::strategy::Pick;
use crate::text;

impl Plan {
    pub fn summary(&self, picks: &[Pick]) -> Summary {
        let selected = picks.iter().map(|pick| pick.test);
        let candidates = self.candidates.iter().copied();
        let is_affected = |test: &TestId| {
            self.urgency[test.index()].is_some_and(|urgency| urgency != Urgency::LastFailed)
        };
        let seconds_selected = self.wall_time(selected.clone());
        // A long test that starts last makes even a subset end later than the suite by name.
        let seconds_total = self.wall_time(candidates.clone()).zip(seconds_selected);
        Summary {
            tests_selected: selected.len(),
            tests_total: candidates.len(),
            seconds_selected,
            seconds_total: seconds_total.map(|(total, selected)| total.max(selected)),
            entities_selected: self.coverage.count_covered(selected.clone()),
            entities_covered: self.coverage.count_covered(candidates.clone()),
            entities_total: self.coverage.entities.len(),
            partitions: self.partition_shares(picks),
            tests_affected_left_out: candidates.filter(is_affected).count()
                - selected.filter(is_affected).count(),
            strategy: match self.by_confidence() {
                Some(_) => "confidence".to_owned(),
                None => self.strategy.to_string(),
            },
            threads: self.threads,
            entity: self.coverage.kind,
            has_profile: self.profile.is_given,
        }
    }

    /// How many tests are picked from each partition that has any candidate.
    fn partition_shares(&self, picks: &[Pick]) -> Vec<PartitionShare> {
        let selected = self.profile.members(picks.iter().map(|pick| pick.test));
        let candidates = self.profile.members(self.candidates.iter().copied());
        self.profile
            .partitions
            .iter()
            .enumerate()
            .filter(|&(index, _)| !candidates[index].is_empty())
            .map(|(index, partition)| PartitionShare {
                name: partition.name.clone(),
                usage: partition.usage,
                tests_selected: selected[index].len(),
                tests_total: candidates[index].len(),
            })
            .collect()
    }

    /// Says what confidence a selection reaches, if it stops before all affected tests are taken.
    pub fn tell_assurance(&self, picks: &[Pick]) {
        if let Some(assurance) = self.assurance(picks.iter().map(|pick| pick.test)) {
            assurance.tell();
        }
    }

    /// Emits the summary of a selection, and warns of what it leaves out.
    pub fn announce(&self, summary: &Summary) {
        events::emit(Event::Selected(summary));
        if let (Budget::Time(limit), Some(seconds)) = (self.budget, &self.seconds) {
            let slow = self.eligible().filter(|test| seconds[test.index()] > limit.as_secs_f64());
            let names: Vec<_> = slow.map(|test| &self.suite[test].name).collect();
            if !names.is_empty() {
                let count = text::count(names.len(), "test");
                let names = text::some_of(names);
                events::warn(format!("{count} would each take more than the whole budget:{names}"));
            }
        }
        if summary.tests_total > 0 && summary.entities_covered == 0 {
            events::warn("no test executes measured code, so coverage cannot tell the tests apart");
        }
        let is_by_budget = self.budget != Budget::Everything && self.shard.is_none();
        if summary.tests_affected_left_out > 0 && is_by_budget {
            let count = text::count(summary.tests_affected_left_out, "test");
            events::warn(format!("the budget leaves out {count} that the edits add or can affect"));
        }
        if summary.tests_selected == 0 {
            if self.allowed.is_some() && self.eligible().next().is_none() {
                events::note("no test is affected, so the selection is empty");
            } else if self.by_confidence().is_none() {
                events::warn("the selection is empty");
            }
        }
    }
}
