//! The logs of passes. Each is a row of segments. A run adds a segment with what it has learned,
//! and now and then all are compacted into one, without the records that are no longer needed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use rustc_hash::FxHashSet;

use super::parts::{self, Parts};
use super::{StoreError, collections};
use crate::passes::log::{Log, Logs, RecordTag};
use crate::passes::retention::{self, StillNeeded};
use crate::passes::writer::LogWriter;

/// This prefix is followed by a test binary's id, a line break, and the segment's number.
pub const LOG: &str = "log/";
/// This part lists the commits that are remembered, the latest first.
const COMMITS: &str = "commits";
/// This prefix is followed by a commit. The part has the tags of the passes that held there.
const COMMIT: &str = "commit/";

const COMMITS_KEPT: usize = 5;
const MOST_SEGMENTS: usize = 16;

pub fn prefix_of(binary: &str) -> String {
    format!("{LOG}{binary}\n")
}

/// The ids of the test binaries that have a log.
pub fn binaries(parts: &Parts) -> BTreeSet<String> {
    let names = parts.names_under(LOG).into_iter();
    names.filter_map(|name| Some(name.rsplit_once('\n')?.0.to_owned())).collect()
}

pub fn read_all(parts: &Parts) -> Result<Logs, StoreError> {
    let mut logs = Logs::new();
    for binary in binaries(parts) {
        let log = read(parts, &binary)?.log;
        logs.insert(binary, log);
    }
    Ok(logs)
}

/// One binary's segments, put together.
#[derive(Default)]
pub struct Segments {
    pub log: Log,
    count: usize,
    /// How many records the first segment has.
    records_in_first: usize,
}

pub fn read(parts: &Parts, binary: &str) -> Result<Segments, StoreError> {
    let prefix = prefix_of(binary);
    let mut segments = Segments::default();
    for number in parts.names_under(&prefix) {
        segments.log.append(parts.get(&format!("{prefix}{number}"))?.unwrap_or_default());
        if segments.count == 0 {
            segments.records_in_first = segments.log.records().len();
        }
        segments.count += 1;
    }
    if !segments.log.is_consistent() {
        return Err(StoreError::damaged(format!("the log of `{binary}` is malformed")));
    }
    Ok(segments)
}

/// Adds the records that the store lacks. The collections must be up to date by now, as compacting
/// keeps the records that they point to.
pub fn add(parts: &mut Parts, new: &Logs) -> Result<(), StoreError> {
    for (binary, addition) in new {
        let Segments { log, count, records_in_first } = read(parts, binary)?;
        let extent = log.extent();
        let mut writer = LogWriter::new(log);
        writer.join(addition);
        let log = writer.finish();
        let segment = log.since(extent);
        if segment.records().is_empty() {
            continue;
        }
        // Segments are compressed apart, so a whole run's worth of them doubles the size of the log.
        let has_grown = log.records().len() - records_in_first > log.by_test().len();
        if count > 0 && (count >= MOST_SEGMENTS || has_grown) {
            compact(parts, binary, &log)?;
        } else {
            parts.put(format!("{}{count:04}", prefix_of(binary)), parts::postcard(&segment));
        }
    }
    Ok(())
}

/// Removes the logs of the binaries that no collection has, that were not just `used`, and that
/// have no recent record.
pub fn prune_unused(parts: &mut Parts, used: &Logs) -> Result<(), StoreError> {
    let mut unused = binaries(parts);
    unused.retain(|binary| !used.contains_key(binary));
    for entry in collections::entries(parts)? {
        for binary in parts.names_under(&(entry.prefix() + collections::TESTS)) {
            unused.remove(binary);
        }
    }
    for binary in unused {
        let log = read(parts, &binary)?.log;
        if !log.records().iter().any(|record| retention::is_recent(record, now())) {
            parts.replace_under(&prefix_of(&binary), BTreeMap::new());
        }
    }
    Ok(())
}

/// Rewrites a log as one segment, without the old records that no collection and no commit needs.
fn compact(parts: &mut Parts, binary: &str, log: &Log) -> Result<(), StoreError> {
    let mut needs =
        StillNeeded { records: FxHashSet::default(), tests: FxHashSet::default(), now: now() };
    for entry in collections::entries(parts)? {
        for test in collections::tests(parts, &entry, binary)? {
            let tag = test.measured.map(|measured| RecordTag::new(&test.name.test, measured.run));
            needs.records.extend(tag);
            needs.tests.insert(test.name.test);
        }
    }
    for commit in commits(parts)? {
        needs.records.extend(held_at(parts, &commit)?.into_iter().flatten());
    }
    let segment = parts::postcard(&retention::prune(log, &needs));
    parts.replace_under(&prefix_of(binary), [("0000".to_owned(), segment)].into());
    Ok(())
}

/// The present time, in milliseconds since 1970.
pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

fn commits(parts: &Parts) -> Result<Vec<String>, StoreError> {
    Ok(parts.get(COMMITS)?.unwrap_or_default())
}

/// The passes that held when git had `commit` checked out, if that is remembered.
pub fn held_at(parts: &Parts, commit: &str) -> Result<Option<BTreeSet<RecordTag>>, StoreError> {
    parts.get(&format!("{COMMIT}{commit}"))
}

/// Notes the passes that hold at a commit. Other builds may have been recorded there, so this adds
/// to what is remembered.
pub fn remember_commit(
    parts: &mut Parts,
    commit: &str,
    held: &BTreeSet<RecordTag>,
) -> Result<(), StoreError> {
    let mut tags = held_at(parts, commit)?.unwrap_or_default();
    tags.extend(held);
    parts.put(format!("{COMMIT}{commit}"), parts::postcard(&tags));
    let mut commits = commits(parts)?;
    commits.retain(|known| known != commit);
    commits.insert(0, commit.to_owned());
    for forgotten in commits.split_off(commits.len().min(COMMITS_KEPT)) {
        parts.remove(&format!("{COMMIT}{forgotten}"));
    }
    parts.put(COMMITS.to_owned(), parts::postcard(&commits));
    Ok(())
}
