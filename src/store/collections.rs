//! The parts that make up the collections, and which collection gives way to which.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::parts::{self, Parts};
use super::{StoreError, matrix};
use crate::model::{
    Binary, Collection, EntityKind, Label, Measured, Outcome, SourceTree, Suite, Test, TestKind,
    TestName,
};
use crate::passes::inventory::Inventory;
use crate::{events, limits};

/// This part lists the [`Entry`] of each collection, the latest first.
pub const INDEX: &str = "collections";

// The names of a collection's parts, after its prefix.
pub const OUTLINE: &str = "outline";
pub const SOURCE: &str = "source";
pub const STAMP: &str = "stamp";
/// How long each test binary took to compile. Shards go by this and not by the witnesses, which
/// each shard changes.
pub const BUILD_SECONDS: &str = "build-seconds";
// These two prefixes are followed by a test binary's id.
pub const TESTS: &str = "tests/";
pub const CHECK: &str = "check/";
// These two prefixes are followed by a file's path.
pub const TEXT: &str = "text/";
pub const ENTITIES: &str = "entities/";

/// Where a new collection stands among the others, of which commands prefer the latest.
#[derive(Clone, Copy, PartialEq)]
pub enum Rank {
    /// It comes first.
    Latest,
    /// It only brings another up to date, and takes that one's place.
    Renewal,
}

/// A collection in the store's index.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    /// A new collection takes over the number of one that it replaces, and so its unchanged parts.
    number: usize,
    pub label: Label,
}

impl Entry {
    pub fn prefix(&self) -> String {
        format!("collection/{}/", self.number)
    }
}

/// What a collection has beside its tests and its spectra.
#[derive(Serialize, Deserialize)]
pub struct CollectionHeader {
    pub binaries: BTreeMap<nextest_metadata::RustBinaryId, Binary>,
    pub packages: BTreeMap<String, Vec<String>>,
    pub kinds: Vec<EntityKind>,
    /// Whether its spectra are in a [`matrix`] of its own, and not in the log.
    pub has_matrix: bool,
}

#[derive(Serialize, Deserialize)]
struct TestRow {
    kind: TestKind,
    name: String,
    seconds: Option<f64>,
    outcome: Option<Outcome>,
    measured: Option<Measured>,
}

/// A collection's parts, by their names after its prefix.
pub struct Packed {
    label: Label,
    parts: BTreeMap<String, Vec<u8>>,
}

impl Packed {
    pub fn of_parts(label: Label, parts: BTreeMap<String, Vec<u8>>) -> Self {
        Self { label, parts }
    }

    pub fn with_build_seconds(mut self, seconds: &BTreeMap<String, f64>) -> Self {
        self.parts.insert(BUILD_SECONDS.to_owned(), parts::postcard(seconds));
        self
    }

    pub fn of_inventory(inventory: &Inventory) -> Self {
        let Inventory { origin, suite, source, layout, stamp, checks } = inventory;
        let has_branches = origin.request().is_some_and(|request| request.measures.branch);
        let mut kinds = vec![EntityKind::Function, EntityKind::Line, EntityKind::Region];
        if has_branches {
            kinds.push(EntityKind::Branch);
        }
        kinds.push(EntityKind::TestFunction);

        let mut parts = common_parts(suite, Some(source), kinds, false);
        parts.insert(STAMP.to_owned(), parts::postcard(stamp));
        for (binary, check) in checks {
            parts.insert(format!("{CHECK}{binary}"), parts::postcard(check));
        }
        for (path, entities) in layout.files() {
            parts.insert(format!("{ENTITIES}{path}"), parts::postcard(entities));
        }
        Self { label: Label::new(origin, suite), parts }
    }

    /// Packs spectra that no run of ours has recorded as they are: imported ones, or a sum of
    /// builds.
    pub fn of_matrix(collection: &Collection) -> Self {
        let Collection { origin, suite, coverage, source } = collection;
        let kinds = coverage.iter().map(|coverage| coverage.kind).collect();
        let mut parts = common_parts(suite, source.as_ref(), kinds, true);
        parts.extend(coverage.iter().flat_map(matrix::pack));
        Self { label: Label::new(origin, suite), parts }
    }
}

fn common_parts(
    suite: &Suite,
    source: Option<&SourceTree>,
    kinds: Vec<EntityKind>,
    has_matrix: bool,
) -> BTreeMap<String, Vec<u8>> {
    let binaries = suite.binaries.clone();
    let outline =
        CollectionHeader { binaries, packages: suite.packages.clone(), kinds, has_matrix };
    let mut parts: BTreeMap<_, _> = test_parts(&suite.tests).collect();
    parts.insert(OUTLINE.to_owned(), parts::json(&outline));
    if let Some(source) = source {
        parts.insert(SOURCE.to_owned(), parts::json(source));
        for (path, text) in &source.texts {
            parts.insert(format!("{TEXT}{path}"), text.clone().into_bytes());
        }
    }
    parts
}

fn test_parts(tests: &[Test]) -> impl Iterator<Item = (String, Vec<u8>)> {
    tests.chunk_by(|a, b| a.name.binary == b.name.binary).map(|tests| {
        let rows = tests.iter().map(|test| TestRow {
            kind: test.name.kind,
            name: test.name.test.clone(),
            seconds: test.seconds,
            outcome: test.outcome,
            measured: test.measured.clone(),
        });
        (format!("{TESTS}{}", tests[0].name.binary), parts::postcard(&rows.collect::<Vec<_>>()))
    })
}

/// The tests of one binary in a collection, if it has that binary.
pub fn tests(parts: &Parts, entry: &Entry, binary: &str) -> Result<Vec<Test>, StoreError> {
    let rows: Option<Vec<TestRow>> = parts.get(&format!("{}{TESTS}{binary}", entry.prefix()))?;
    let tests = rows.into_iter().flatten().map(|row| Test {
        name: TestName { binary: binary.into(), kind: row.kind, test: row.name },
        seconds: row.seconds,
        outcome: row.outcome,
        measured: row.measured,
    });
    Ok(tests.collect())
}

/// Replaces the tests of some binaries. `tests` must be all that the collection has of each.
pub fn put_tests(parts: &mut Parts, entry: &Entry, tests: &[Test]) {
    for (name, bytes) in test_parts(tests) {
        parts.put(entry.prefix() + &name, bytes);
    }
}

/// The store's collections, the latest first.
pub fn entries(parts: &Parts) -> Result<Vec<Entry>, StoreError> {
    Ok(parts.get_json(INDEX)?.unwrap_or_default())
}

/// Adds a collection, in place of those that it [replaces](Label::replaces).
pub fn put(parts: &mut Parts, packed: Packed, rank: Rank) -> Result<Entry, StoreError> {
    let mut entries = entries(parts)?;
    let is_replaced = |entry: &Entry| packed.label.replaces(&entry.label);
    let position = match rank {
        Rank::Latest => 0,
        Rank::Renewal => entries.iter().position(is_replaced).unwrap_or(0),
    };
    let mut dropped: Vec<Entry> = entries.extract_if(.., |entry| is_replaced(entry)).collect();
    if entries.len() >= limits::COLLECTIONS {
        dropped.push(make_room(&mut entries));
    }

    // Taking over a dropped collection's number leaves its unchanged parts where they are.
    let next_number = entries.iter().map(|entry| entry.number + 1).max().unwrap_or(0);
    let number = dropped.first().map_or(next_number, |entry| entry.number);
    for entry in dropped.iter().skip(1) {
        parts.replace_under(&entry.prefix(), BTreeMap::new());
    }
    let entry = Entry { number, label: packed.label };
    parts.replace_under(&entry.prefix(), packed.parts);
    entries.insert(position.min(entries.len()), entry.clone());
    parts.put(INDEX.to_owned(), parts::json(&entries));
    Ok(entry)
}

/// Like [`put`], but replaces none: an older store has already made that choice.
pub fn put_beside(parts: &mut Parts, packed: Packed) -> Result<(), StoreError> {
    let mut entries = entries(parts)?;
    let entry = Entry { number: entries.len(), label: packed.label };
    parts.replace_under(&entry.prefix(), packed.parts);
    entries.insert(0, entry);
    parts.put(INDEX.to_owned(), parts::json(&entries));
    Ok(())
}

/// Takes out the oldest collection that nobody asked for by name, or else the oldest.
fn make_room(entries: &mut Vec<Entry>) -> Entry {
    let on_demand = entries.iter().rposition(|entry| entry.label.origin.is_on_demand());
    let entry = entries.remove(on_demand.unwrap_or(entries.len() - 1));
    let Label { origin, members } = &entry.label;
    let flags = origin.request().map(|request| request.build.shown(members)).unwrap_or_default();
    let limit = limits::COLLECTIONS;
    events::note(format!("a store holds {limit} builds, so that of `{flags}` makes room"));
    entry
}
