//! What commands add to the store.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::collections::{self, Entry, Packed, Rank};
use super::parts::Parts;
use super::stored::Stored;
use super::{Store, StoreError, history, logs, witnesses};
use crate::error::Result;
use crate::model::{BuildSpec, Collection, History, Occasion, Test, TestResult};
use crate::passes::inventory::Inventory;
use crate::passes::log::{Logs, RecordTag};
use crate::passes::proofs::Witnesses;

/// What a command has learned on an instrumented build.
pub struct Update {
    pub inventory: Inventory,
    /// The records of the tests that ran.
    pub records: Logs,
    /// The same runs, for the history.
    pub runs: History,
    /// The passes that hold on the inventory's source. `--since` asks for them, if that is a commit.
    pub held: BTreeSet<RecordTag>,
    pub witnesses: Witnesses,
}

impl Store {
    /// Writes a collection and its records. Returns the collection as the store then has it.
    pub fn write(&self, update: &Update, rank: Rank) -> Result<Stored> {
        let (parts, entry) = self.transact(|parts| put(parts, update, rank))?;
        self.attach(Stored::new(self, Arc::new(parts), entry))
    }

    /// Returns what [`Self::write`] would, for a store that cannot be written.
    pub fn preview(&self, update: &Update) -> Result<Stored> {
        let mut parts = self.read(&|_| true)?;
        let entry = self.attach(put(&mut parts, update, Rank::Renewal))?;
        self.attach(Stored::new(self, Arc::new(parts), entry))
    }

    /// Like [`Self::write`], for what `combine` makes of the stored collection of `build`, with no
    /// other write in between.
    pub fn write_combined(
        &self,
        build: &BuildSpec,
        combine: impl FnOnce(Option<Inventory>) -> Result<Update>,
    ) -> Result<Stored> {
        // An error of `combine` is not the store's, so it passes through as a value.
        let (parts, entry) = self.transact(|parts| {
            let earlier = match of_build(parts, build)?.into_iter().next() {
                Some(entry) => Stored::new(self, Arc::new(parts.clone()), entry)?.inventory(),
                None => Ok(None),
            };
            match earlier.and_then(combine) {
                Ok(update) => put(parts, &update, Rank::Latest).map(Ok),
                Err(refusal) => Ok(Err(refusal)),
            }
        })?;
        self.attach(Stored::new(self, Arc::new(parts), entry?))
    }

    /// Imported spectra replace every collection. The passes and the history stay.
    pub fn import(&self, collection: &Collection) -> Result<Stored> {
        let packed = Packed::of_matrix(collection);
        let (parts, entry) =
            self.transact(|parts| collections::put(parts, packed, Rank::Latest))?;
        self.attach(Stored::new(self, Arc::new(parts), entry))
    }

    /// Keeps the results of a run on the ordinary build with the collections of `build`, and the records
    /// of its `failures` in the log.
    pub fn record(
        &self,
        build: &BuildSpec,
        results: &[TestResult],
        occasion: &Occasion,
        failures: &Logs,
    ) -> Result<()> {
        self.change(|parts| {
            put_results(parts, build, results)?;
            logs::add(parts, failures)?;
            history::add(parts, &build.compilation, &History::of(results, occasion), |_| true)
        })
    }

    /// Like [`Self::write`], but no collection gets more than the outcomes and durations of `results`.
    pub fn write_passes(&self, update: &Update, results: &[TestResult]) -> Result<()> {
        let build = update.inventory.origin.request().cloned().unwrap_or_default().build;
        self.change(|parts| {
            put_results(parts, &build, results)?;
            logs::add(parts, &update.records)?;
            witnesses::add(parts, &update.witnesses)?;
            history::add(parts, &build.compilation, &update.runs, |_| true)
        })
    }

    /// Gives a collection other `tests`, which point to other records of the log. If another command has
    /// replaced the collection since it was loaded, that one stays as it is.
    pub fn write_tests(&self, stored: &Stored, tests: &[Test]) -> Result<()> {
        self.change(|parts| {
            if parts.digest_under(&stored.entry.prefix()) == stored.digest() {
                collections::put_tests(parts, &stored.entry, tests);
            }
            Ok(())
        })
    }
}

/// Gives the tests of each collection of `build` their latest outcomes and durations.
fn put_results(
    parts: &mut Parts,
    build: &BuildSpec,
    results: &[TestResult],
) -> Result<(), StoreError> {
    let binaries: BTreeSet<_> = results.iter().map(|result| &result.name.binary).collect();
    for entry in of_build(parts, build)? {
        let mut tests = Vec::new();
        for binary in &binaries {
            tests.extend(collections::tests(parts, &entry, binary.as_str())?);
        }
        for result in results {
            if let Ok(index) = tests.binary_search_by(|test| test.name.cmp(&result.name)) {
                tests[index].seconds = result.seconds;
                tests[index].outcome = Some(result.outcome);
            }
        }
        collections::put_tests(parts, &entry, &tests);
    }
    Ok(())
}

fn of_build(parts: &Parts, build: &BuildSpec) -> Result<Vec<Entry>, StoreError> {
    let mut entries = collections::entries(parts)?;
    entries.retain(|entry| {
        entry.label.origin.request().is_some_and(|request| request.build == *build)
    });
    Ok(entries)
}

fn put(parts: &mut Parts, update: &Update, rank: Rank) -> Result<Entry, StoreError> {
    let Update { inventory, records, runs, held, witnesses } = update;
    witnesses::add(parts, witnesses)?;
    let timed = witnesses::latest(parts)?.into_iter();
    let seconds = timed.map(|(root, witness)| (root, witness.seconds)).collect();
    let packed = Packed::of_inventory(inventory).with_build_seconds(&seconds);
    let entry = collections::put(parts, packed, rank)?;
    // The records come after the collection and the commit, which say what compacting must keep.
    if let Some(commit) = &inventory.stamp.commit {
        logs::remember_commit(parts, commit, held)?;
    }
    logs::add(parts, records)?;
    logs::prune_unused(parts, records)?;

    let binaries = &inventory.suite.binaries;
    if !binaries.is_empty() {
        witnesses::retain(parts, |root| {
            // The id of an example's or a library's root has a word after that of its target.
            let target = root.split(' ').next().unwrap_or(root);
            binaries.contains_key(&target.into())
        });
    }
    put_history(parts, inventory, runs)?;
    Ok(entry)
}

/// Adds the runs, and forgets the tests and the builds that no collection has any more.
fn put_history(parts: &mut Parts, inventory: &Inventory, runs: &History) -> Result<(), StoreError> {
    let Inventory { origin, suite, .. } = inventory;
    let entries = collections::entries(parts)?;
    if let Some(request) = origin.request() {
        let binaries: BTreeSet<_> = runs.0.keys().map(|test| test.binary.as_str()).collect();
        let mut stored_tests = BTreeSet::new();
        for binary in binaries {
            for entry in &entries {
                let tests = collections::tests(parts, entry, binary)?;
                stored_tests.extend(tests.into_iter().map(|test| test.name));
            }
        }
        // Other shards may be still to come.
        let is_partial = origin.is_partial(suite);
        let is_kept = |test: &_| is_partial || stored_tests.contains(test);
        history::add(parts, &request.build.compilation, runs, is_kept)?;
    }
    let requests = entries.iter().filter_map(|entry| entry.label.origin.request());
    history::keep_only(parts, requests.map(|request| &request.build.compilation));
    Ok(())
}
