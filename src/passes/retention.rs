//! Which old records are dropped from a log. Losing one only ever makes a test run.

use std::time::Duration;

use rustc_hash::FxHashSet;

use super::log::{Log, Record, RecordId, RecordTag};
use super::writer::LogWriter;

/// Each test keeps this many of its latest passes.
pub const PASSES_KEPT: usize = 8;
/// Failures are counted apart, so that a long search for a bug pushes out no pass.
pub const FAILURES_KEPT: usize = 2;
/// A test that no stored build has keeps its records this long after its last run.
pub const GRACE: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// What the rest of the store still needs of a log.
pub struct StillNeeded {
    /// The records whose spectra a collection shows, and those that held at a remembered commit.
    pub records: FxHashSet<RecordTag>,
    /// The tests that a stored build has.
    pub tests: FxHashSet<String>,
    /// Milliseconds since 1970.
    pub now: u64,
}

/// `now` is in milliseconds since 1970.
pub fn is_recent(record: &Record, now: u64) -> bool {
    Duration::from_millis(now.saturating_sub(record.occasion.at)) < GRACE
}

/// Returns the log without its old records, and without the facts that only those have.
pub fn prune(log: &Log, needs: &StillNeeded) -> Log {
    let mut tests: Vec<_> = log.by_test().into_iter().collect();
    // The records of one test are much alike, and compress best side by side.
    tests.sort();
    let mut kept = Vec::new();
    for (test, latest_first) in tests {
        if is_recent(log.record(latest_first[0]), needs.now) || needs.tests.contains(test) {
            kept.extend(records_to_keep(log, &latest_first, needs).into_iter().rev());
        }
    }

    let is_kept: FxHashSet<_> = kept.iter().map(|record| (record.run, &record.test)).collect();
    let failures = log.records.iter().filter(|record| record.is_failure());
    let lost = failures.filter(|record| !is_kept.contains(&(record.run, &record.test)));
    let horizon = lost.map(|record| record.occasion.at).fold(log.horizon, u64::max);

    let mut writer = LogWriter::default();
    writer.copy(log, &kept);
    Log { horizon, ..writer.finish() }
}

fn records_to_keep(log: &Log, latest_first: &[RecordId], needs: &StillNeeded) -> Vec<Record> {
    let mut kept = Vec::new();
    let mut passes = 0;
    let mut failures = 0;
    for (position, &id) in latest_first.iter().enumerate() {
        let record = log.record(id);
        let is_valid_pass =
            record.is_pass() && log.successor(id, &latest_first[..position]).is_none();
        let is_among_latest = if is_valid_pass {
            passes += 1;
            passes <= PASSES_KEPT
        } else if record.is_failure() {
            failures += 1;
            failures <= FAILURES_KEPT
        } else {
            false
        };
        if is_among_latest || needs.records.contains(&record.tag()) {
            // The failure that has cancelled a pass may be dropped first, which must not revive the pass.
            let is_retired = !is_valid_pass && !record.is_failure();
            kept.push(Record { is_retired, ..record.clone() });
        }
    }
    kept
}
