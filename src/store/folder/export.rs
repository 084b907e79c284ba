//! Adding a parcel to a folder.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use camino::Utf8PathBuf;

use super::import::{TAKEN_IN, TakenIn};
use super::parcel::{Block, Draft, Head, Parcel, ParcelId, Piece};
use super::{COLLECTION, LABEL, Likeness, Listing, NAMED, RECORDS, TEXTS, WITNESS, choice};
use crate::error::Result;
use crate::events;
use crate::model::{Request, SourceTree, digest};
use crate::passes::log::{Log, Logs, Record, RecordTag};
use crate::passes::spectra::AnchoredSpectra;
use crate::passes::writer::LogWriter;
use crate::store::collections::{self, Entry};
use crate::store::parts::{self, Parts};
use crate::store::{Fault, Store, logs, witnesses};
use crate::toolchain::secret;

/// A piece that is older is written again, so that its parcel can be pruned one day.
const REUSED_FOR: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// What a command has found out. The store has it already.
pub struct Offer<'a> {
    pub request: &'a Request,
    /// As this command has read it.
    pub source: &'a SourceTree,
    /// The passes that hold on it.
    pub held: &'a BTreeSet<RecordTag>,
    /// Those of the tests that have just run.
    pub records: &'a Logs,
}

/// What a piece is made from. Encoding records takes time, so that waits until they are known to be new.
enum Contents<'a> {
    Bytes(Vec<u8>),
    Records(&'a Log, Vec<Record>),
}

/// By the name and the id of each piece.
type Cargo<'a> = BTreeMap<(String, u64), Contents<'a>>;

impl Store {
    /// Adds nothing if the folder has all of it.
    pub fn give_to(&self, folder: &Utf8PathBuf, offer: &Offer<'_>) -> Result<()> {
        let parts = self.read(&|_| true)?;
        let logs = self.attach(logs::read_all(&parts))?;
        let taken: TakenIn = self.attach(parts.get(TAKEN_IN))?.unwrap_or_default();
        let cargo = self.attach(pack(&parts, &logs, offer))?;
        let failures = failures_among(offer.records);

        let likeness = Likeness::new(offer.request, offer.source, secret::key());
        let listing = Listing::of([folder])?;
        let heads: Vec<_> = listing.parcels.iter().map(|one| (one.id, &one.head)).collect();
        let nearest = choice::nearest(&likeness, &heads).into_iter().map(|at| &listing.parcels[at]);
        let nearest: Vec<&Parcel> = nearest.collect();
        let known = known_pieces(&listing, &nearest);
        let is_of_source = |parcel: &&&Parcel| parcel.head.likeness.has_source_of(&likeness);
        let parents = nearest.iter().filter(is_of_source).map(|parcel| parcel.id);
        let parents: Vec<ParcelId> = parents.filter(|id| taken.whole.contains(id)).collect();
        let is_new = |piece: &(String, u64)| !known.contains_key(piece);
        if failures.is_empty() && !cargo.keys().any(is_new) {
            return Ok(());
        }

        let has_collection = cargo.keys().any(|(name, _)| name == LABEL);
        let mut draft = Draft::default();
        let mut pieces = Vec::new();
        for (piece, contents) in cargo {
            let (holder, block) = match (known.get(&piece), contents) {
                (Some(&(holder, block)), _) => (Some(holder), block),
                (None, Contents::Bytes(bytes)) => (None, draft.add(&bytes)),
                (None, Contents::Records(log, records)) => {
                    (None, draft.add(&parts::postcard(&log_of(log, &records))))
                }
            };
            let (name, id) = piece;
            pieces.push(Piece { name, id, holder, block });
        }
        let sources: BTreeSet<ParcelId> = pieces.iter().filter_map(|piece| piece.holder).collect();
        let failures = (!failures.is_empty()).then(|| draft.add(&parts::postcard(&failures)));
        let head = Head {
            // A job whose clock is behind must still come after those that it has read.
            at: nearest.iter().map(|one| one.head.at.saturating_add(1)).fold(logs::now(), u64::max),
            likeness,
            has_collection,
            parents,
            sources: sources.into_iter().collect(),
            failures,
            index: draft.add(&parts::postcard(&pieces)),
        };
        let (id, size) = draft.save(&head, folder)?;
        events::conclude("Shared", format!("{} kB of passes in {folder}", size.div_ceil(1000)));
        self.transact(|parts| TakenIn::add_own(parts, id)).map(drop)
    }
}

fn pack<'a>(parts: &Parts, logs: &'a Logs, offer: &Offer<'_>) -> Result<Cargo<'a>, Fault> {
    let mut cargo = Cargo::new();
    let mut add = |name: String, bytes: Vec<u8>| {
        cargo.insert((name, digest(&bytes)), Contents::Bytes(bytes));
    };
    let mut named = BTreeSet::new();
    for (root, witness) in witnesses::latest(parts)? {
        named.extend(witnesses::parts_named_by(&witness));
        add(format!("{WITNESS}{root}"), parts::postcard(&witness));
    }
    for name in named {
        if let Some(bytes) = parts.bytes(&name)? {
            add(format!("{NAMED}{name}"), bytes.into_owned());
        }
    }

    let mut tags = offer.held.clone();
    tags.extend(offer.records.values().flat_map(Log::records).map(Record::tag));
    let entry = collection_of(parts, offer.request)?;
    let has_spectra = !entry.as_ref().is_some_and(|entry| has_private_code(parts, entry, offer));
    if let Some(entry) = entry.filter(|_| has_spectra) {
        for (name, bytes) in collection_pieces(parts, &entry, offer.source)? {
            add(name, bytes);
        }
        for binary in logs.keys() {
            let tests = collections::tests(parts, &entry, binary)?.into_iter();
            tags.extend(
                tests.filter_map(|test| Some(RecordTag::new(&test.name.test, test.measured?.run))),
            );
        }
    }

    for (binary, log) in logs {
        let mut records = records_to_give(log, &tags);
        if !has_spectra {
            records
                .iter_mut()
                .for_each(|record| record.spectra = Some(AnchoredSpectra::withheld()));
        }
        let names = records.iter().map(|one| (&one.test, one.run, one.is_retired, has_spectra));
        let id = digest(parts::postcard(&names.collect::<Vec<_>>()));
        if !records.is_empty() {
            cargo.insert((format!("{RECORDS}{binary}"), id), Contents::Records(log, records));
        }
    }
    Ok(cargo)
}

/// The collection that the command has gone by, unless that lacks shards.
fn collection_of(parts: &Parts, request: &Request) -> Result<Option<Entry>, Fault> {
    let entries = collections::entries(parts)?.into_iter();
    let complete = entries.filter(|entry| entry.label.origin.missing_shards().is_empty());
    let alike = complete.filter_map(|entry| {
        let build = &entry.label.origin.request()?.build;
        let is_other_part = *build != request.build;
        (build.compilation == request.build.compilation).then_some((is_other_part, entry))
    });
    Ok(alike.min_by_key(|(is_other_part, _)| *is_other_part).map(|(_, entry)| entry))
}

/// Spectra come with a short digest of each function's text, which could confirm a guess at a secret
/// in a file that git does not track.
fn has_private_code(parts: &Parts, entry: &Entry, offer: &Offer<'_>) -> bool {
    let source = offer.source;
    let mut files = parts.names_under(&(entry.prefix() + collections::ENTITIES)).into_iter();
    !source.tracked.is_empty()
        && files.any(|path| source.hashes.contains_key(path) && source.is_private(path))
}

fn collection_pieces(
    parts: &Parts,
    entry: &Entry,
    present: &SourceTree,
) -> Result<Vec<(String, Vec<u8>)>, Fault> {
    let prefix = entry.prefix();
    let mut pieces = vec![(LABEL.to_owned(), parts::json(&entry.label))];
    let mut texts = Vec::new();
    for name in parts.names_under(&prefix) {
        if let Some(path) = name.strip_prefix(collections::TEXT) {
            texts.push(path);
            continue;
        }
        let mut bytes = parts.bytes(&format!("{prefix}{name}"))?.unwrap_or_default().into_owned();
        if name == collections::SOURCE {
            // The store keeps a plain digest of each compiled file, as it has the text anyway.
            let mut source: SourceTree = serde_json::from_slice(&bytes).map_err(Fault::damaged)?;
            source.tracked = present.tracked.clone();
            source.seal(|_| false, secret::key());
            bytes = parts::json(&source);
        }
        pieces.push((format!("{COLLECTION}{name}"), bytes));
    }
    pieces.push((TEXTS.to_owned(), parts::postcard(&texts)));
    Ok(pieces)
}

/// Those with these tags, by test and run. A pass that has been cancelled or replaced is there for its
/// spectra alone.
fn records_to_give(log: &Log, tags: &BTreeSet<RecordTag>) -> Vec<Record> {
    let mut records = Vec::new();
    for latest_first in log.by_test().into_values() {
        for (position, &id) in latest_first.iter().enumerate() {
            let record = log.record(id);
            if tags.contains(&record.tag()) {
                let is_replaced =
                    record.is_pass() && log.successor(id, &latest_first[..position]).is_some();
                let is_retired = record.is_retired || is_replaced;
                records.push(Record { is_retired, ..record.clone() });
            }
        }
    }
    records.sort_by(|a, b| (&a.test, a.run).cmp(&(&b.test, b.run)));
    records
}

/// Without their spectra, as every later job reads them.
fn failures_among(logs: &Logs) -> Logs {
    let mut all = Logs::new();
    for (binary, log) in logs {
        let failures = log.records().iter().filter(|record| record.is_failure());
        let failures: Vec<Record> =
            failures.map(|record| Record { spectra: None, ..record.clone() }).collect();
        if !failures.is_empty() {
            all.insert(binary.clone(), log_of(log, &failures));
        }
    }
    all
}

fn log_of(log: &Log, records: &[Record]) -> Log {
    let mut writer = LogWriter::default();
    writer.copy(log, records);
    writer.finish()
}

/// Where the folder has each piece of these parcels, if that is in a recent parcel that is whole.
fn known_pieces(
    listing: &Listing,
    parcels: &[&Parcel],
) -> BTreeMap<(String, u64), (ParcelId, Block)> {
    let is_usable = |id| {
        listing.find(id).is_some_and(|parcel| {
            let age = Duration::from_millis(logs::now().saturating_sub(parcel.head.at));
            age < REUSED_FOR && parcel.verify().is_ok()
        })
    };
    let mut usable = BTreeMap::new();
    let mut known = BTreeMap::new();
    for parcel in parcels {
        if !*usable.entry(parcel.id).or_insert_with(|| is_usable(parcel.id)) {
            continue;
        }
        for piece in parcel.pieces().unwrap_or_default() {
            let holder = piece.holder.unwrap_or(parcel.id);
            if *usable.entry(holder).or_insert_with(|| is_usable(holder)) {
                known.entry((piece.name, piece.id)).or_insert((holder, piece.block));
            }
        }
    }
    known
}
