//! Choosing the roots that the next call of cargo compiles, and those that it also links.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Prover;
use crate::measuring::collect::witnessing::Standing;
use crate::model::TestName;
use crate::passes::fact::Subject;
use crate::passes::log::Logs;

impl Prover {
    /// Has the next build compile these test binaries, so that there is a verdict on their tests.
    pub fn want<'a>(&mut self, binaries: impl IntoIterator<Item = &'a str>) {
        let positions = self.positions_of(binaries);
        self.wanted.compiled.extend(positions);
    }

    /// Has the next build link these test binaries, as their tests are to run.
    pub fn want_linked<'a>(&mut self, binaries: impl IntoIterator<Item = &'a str>) {
        let positions = self.positions_of(binaries);
        self.wanted.compiled.extend(&positions);
        self.wanted.linked.extend(positions);
    }

    /// Has the next build compile every root that is [waiting](Self::waiting).
    pub fn want_the_rest(&mut self) {
        self.wanted.compiled.extend(self.waiting_positions());
    }

    /// Has the next build compile each root that its inputs do not prove.
    pub fn want_everything_unproved(&mut self) {
        let unproved: Vec<usize> = self
            .positions()
            .filter(|&position| !self.standing(position).is_proved())
            .filter(|position| !self.of_other_shards.contains(position))
            .collect();
        self.wanted.compiled.extend(unproved);
    }

    /// A test is *entangled* if it uses another part of the build, as when it starts an example. No proof
    /// covers that, so its binary is linked, and all programs are built.
    ///
    /// Returns the entangled tests in `logs`, or none if all that they need was wanted already.
    pub fn want_entangled(&mut self, logs: &Logs) -> BTreeSet<TestName> {
        let blueprint = Arc::clone(&self.blueprint);
        let wanted_before = self.wanted.clone();
        let mut tests = BTreeSet::new();
        for root in &blueprint.graph.roots {
            let Some(log) = logs.get(&root.id) else { continue };
            let is_entangling = |subject: &Subject| blueprint.is_entangled(root, subject);
            let used: Vec<&Subject> =
                log.subjects().iter().filter(|subject| is_entangling(subject)).collect();
            if used.is_empty() {
                continue;
            }
            self.wanted.has_all_programs = true;
            self.want_linked(used.iter().filter_map(|subject| subject.compiled_in()));
            self.want_linked([root.id.as_str()]);
            for record in log.records() {
                if log.facts_of(record).any(|(subject, _)| is_entangling(subject)) {
                    tests.insert(TestName::new(&root.id, &record.test));
                }
            }
        }
        if self.wanted == wanted_before { BTreeSet::new() } else { tests }
    }

    /// Links the binaries of those `tests` that failed the last time, if cargo must be called anyway.
    /// Such a test is likely to run again, and one call of cargo is quicker than two.
    pub fn expect_to_run<'a>(&mut self, tests: impl IntoIterator<Item = &'a TestName>) {
        if self.standings.all.iter().all(Standing::is_proved) {
            return;
        }
        let binaries: Vec<&str> = tests
            .into_iter()
            .filter(|test| self.has_failed_on_witness(test) == Some(true))
            .map(|test| test.binary.as_str())
            .collect();
        self.want_linked(binaries);
    }

    /// Whether a test's last run was a failure, on the code of its binary's witness. `None` if there is no
    /// such run or witness, or if another shard has the test.
    fn has_failed_on_witness(&self, test: &TestName) -> Option<bool> {
        let binary = test.binary.as_str();
        let position = self.position(binary)?;
        if self.of_other_shards.contains(&position) {
            return None;
        }
        let check = &self.standings.witness(&self.blueprint, position)?.check;
        let log = self.logs.get(binary)?;
        let last = log.records().iter().rfind(|record| record.test == test.test)?;
        let is_on_that_code = check.records.contains(&last.key())
            && !log.facts_of(last).any(|(subject, state)| check.is_broken(subject, state));
        Some(last.is_failure() && is_on_that_code)
    }

    /// Names the roots that this shard never builds for a verdict.
    pub fn leave_to_other_shards(&mut self, is_theirs: impl Fn(&str) -> bool) {
        self.of_other_shards =
            self.positions().filter(|&position| is_theirs(self.id(position))).collect();
    }

    /// The roots that must be compiled and have been put off, each with the seconds that it takes.
    pub fn waiting(&self) -> Vec<(&str, f64)> {
        self.waiting_positions()
            .into_iter()
            .map(|position| (self.id(position), self.seconds(position)))
            .collect()
    }

    pub(super) fn waiting_positions(&self) -> Vec<usize> {
        self.unwanted_positions()
            .filter(|&position| self.standing(position).must_be_compiled())
            .collect()
    }

    /// This shard's roots that the next build leaves out.
    pub(super) fn unwanted_positions(&self) -> impl Iterator<Item = usize> {
        self.positions().filter(|position| {
            !self.wanted.compiled.contains(position) && !self.of_other_shards.contains(position)
        })
    }

    fn positions_of<'a>(&self, binaries: impl IntoIterator<Item = &'a str>) -> Vec<usize> {
        binaries.into_iter().filter_map(|binary| self.position(binary)).collect()
    }
}
