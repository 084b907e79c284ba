//! Adding a parcel to a folder.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use camino::Utf8PathBuf;

use super::import::{TAKEN_IN, TakenIn};
use super::parcel::{Block, Parcel, ParcelDraft, ParcelHead, ParcelId, Piece};
use super::{COLLECTION, FolderListing, LABEL, Likeness, NAMED, RECORDS, TEXTS, WITNESS, choice};
use crate::error::Result;
use crate::events;
use crate::model::{Request, SourceTree, digest};
use crate::passes::log::{Log, Logs, Record, RecordTag};
use crate::passes::spectra::AnchoredSpectra;
use crate::passes::writer::LogWriter;
use crate::store::collections::{self, Entry};
use crate::store::parts::{self, Parts};
use crate::store::{Store, StoreError, logs, witnesses};
use crate::toolchain::secret;

/// A piece that is older is written again, so that its parcel can be pruned one day.
const REUSED_FOR: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// What a command has found out, and can share. The store has it already.
pub struct Offer<'a> {
    pub request: &'a Request,
    /// The source as this command has read it.
    pub source: &'a SourceTree,
    /// The passes that hold on that source.
    pub held: &'a BTreeSet<RecordTag>,
    /// The records of the tests that have just run.
    pub records: &'a Logs,
}

/// What a piece is made from. Encoding records takes time, so that waits until they are known to be new.
enum PieceContents<'a> {
    Bytes(Vec<u8>),
    Records(&'a Log, Vec<Record>),
}

/// The pieces of a parcel to be, by their names and ids.
type NewPieces<'a> = BTreeMap<(String, u64), PieceContents<'a>>;

impl Store {
    /// Adds a parcel to `folder`, unless that has all of it already.
    pub fn give_to(&self, folder: &Utf8PathBuf, offer: &Offer<'_>) -> Result<()> {
        let parts = self.read(&|_| true)?;
        let logs = self.attach(logs::read_all(&parts))?;
        let taken: TakenIn = self.attach(parts.get(TAKEN_IN))?.unwrap_or_default();
        let new_pieces = self.attach(pack(&parts, &logs, offer))?;
        let failures = failures_among(offer.records);

        let likeness = Likeness::new(offer.request, offer.source, secret::key());
        let listing = FolderListing::of([folder])?;
        let heads: Vec<_> =
            listing.parcels.iter().map(|parcel| (parcel.id, &parcel.head)).collect();
        let nearest: Vec<&Parcel> = choice::nearest(&likeness, &heads)
            .into_iter()
            .map(|position| &listing.parcels[position])
            .collect();
        let known = known_pieces(&listing, &nearest);
        if failures.is_empty() && new_pieces.keys().all(|piece| known.contains_key(piece)) {
            return Ok(());
        }

        let parents: Vec<ParcelId> = nearest
            .iter()
            .filter(|parcel| parcel.head.likeness.has_source_of(&likeness))
            .map(|parcel| parcel.id)
            .filter(|id| taken.whole.contains(id))
            .collect();
        let has_collection = new_pieces.keys().any(|(name, _)| name == LABEL);
        let mut draft = ParcelDraft::default();
        let mut pieces = Vec::new();
        for (piece, contents) in new_pieces {
            let (holder, block) = match (known.get(&piece), contents) {
                (Some(&(holder, block)), _) => (Some(holder), block),
                (None, PieceContents::Bytes(bytes)) => (None, draft.add(&bytes)),
                (None, PieceContents::Records(log, records)) => {
                    (None, draft.add(&parts::postcard(&log_of(log, &records))))
                }
            };
            let (name, id) = piece;
            pieces.push(Piece { name, id, holder, block });
        }
        let sources: BTreeSet<ParcelId> = pieces.iter().filter_map(|piece| piece.holder).collect();
        let failures = (!failures.is_empty()).then(|| draft.add(&parts::postcard(&failures)));
        // A job whose clock is behind must still come after those that it has read.
        let after_nearest = nearest.iter().map(|parcel| parcel.head.at.saturating_add(1));
        let head = ParcelHead {
            at: after_nearest.fold(logs::now(), u64::max),
            likeness,
            has_collection,
            parents,
            sources: sources.into_iter().collect(),
            failures,
            index: draft.add(&parts::postcard(&pieces)),
        };
        let (id, size) = draft.save(&head, folder)?;
        events::conclude("Shared", format!("{} kB of passes in {folder}", size.div_ceil(1000)));
        self.change(|parts| TakenIn::add_own(parts, id))
    }
}

/// Gathers all that the store knows of the offer's source: witnesses, the collection and records.
fn pack<'a>(parts: &Parts, logs: &'a Logs, offer: &Offer<'_>) -> Result<NewPieces<'a>, StoreError> {
    let mut pieces = NewPieces::new();
    let mut add = |name: String, bytes: Vec<u8>| {
        pieces.insert((name, digest(&bytes)), PieceContents::Bytes(bytes));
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
    if has_spectra && let Some(entry) = entry {
        for (name, bytes) in collection_pieces(parts, &entry, offer.source)? {
            add(name, bytes);
        }
        // A collection is of no use without the records that hold its spectra.
        for binary in logs.keys() {
            for test in collections::tests(parts, &entry, binary)? {
                tags.extend(
                    test.measured.map(|measured| RecordTag::new(&test.name.test, measured.run)),
                );
            }
        }
    }

    for (binary, log) in logs {
        let mut records = records_to_give(log, &tags);
        if records.is_empty() {
            continue;
        }
        if !has_spectra {
            for record in &mut records {
                record.spectra = Some(AnchoredSpectra::withheld());
            }
        }
        // A record never changes, so these identify the piece without our encoding it.
        let names: Vec<_> = records
            .iter()
            .map(|record| (&record.test, record.run, record.is_retired, has_spectra))
            .collect();
        let id = digest(parts::postcard(&names));
        pieces.insert((format!("{RECORDS}{binary}"), id), PieceContents::Records(log, records));
    }
    Ok(pieces)
}

/// The complete collection of the request's build, or else the latest that is compiled alike.
fn collection_of(parts: &Parts, request: &Request) -> Result<Option<Entry>, StoreError> {
    let mut alike = None;
    for entry in collections::entries(parts)? {
        let origin = &entry.label.origin;
        let Some(Request { build, .. }) = origin.request() else { continue };
        if !origin.missing_shards().is_empty() || build.compilation != request.build.compilation {
            continue;
        }
        if *build == request.build {
            return Ok(Some(entry));
        }
        alike.get_or_insert(entry);
    }
    Ok(alike)
}

/// Whether the collection has code from a file that git does not track. Spectra come with a short
/// digest of each function's text, which could confirm a guess at a secret in such a file.
fn has_private_code(parts: &Parts, entry: &Entry, offer: &Offer<'_>) -> bool {
    let source = offer.source;
    let mut files = parts.names_under(&(entry.prefix() + collections::ENTITIES)).into_iter();
    !source.tracked.is_empty()
        && files.any(|path| source.hashes.contains_key(path) && source.is_private(path))
}

/// The parts of a collection as pieces. Texts are left out, and only their paths are listed.
fn collection_pieces(
    parts: &Parts,
    entry: &Entry,
    present: &SourceTree,
) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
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
            let mut source: SourceTree =
                serde_json::from_slice(&bytes).map_err(StoreError::damaged)?;
            source.tracked = present.tracked.clone();
            source.seal(|_| false, secret::key());
            bytes = parts::json(&source);
        }
        pieces.push((format!("{COLLECTION}{name}"), bytes));
    }
    pieces.push((TEXTS.to_owned(), parts::postcard(&texts)));
    Ok(pieces)
}

/// The records with these tags, sorted by test and run. A pass that has been cancelled or replaced
/// is marked as retired, and is there for its spectra alone.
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

/// The records of failures. They go without their spectra, as every later job reads them.
fn failures_among(logs: &Logs) -> Logs {
    let mut by_binary = Logs::new();
    for (binary, log) in logs {
        let failures: Vec<Record> = log
            .records()
            .iter()
            .filter(|record| record.is_failure())
            .map(|record| Record { spectra: None, ..record.clone() })
            .collect();
        if !failures.is_empty() {
            by_binary.insert(binary.clone(), log_of(log, &failures));
        }
    }
    by_binary
}

fn log_of(log: &Log, records: &[Record]) -> Log {
    let mut writer = LogWriter::default();
    writer.copy(log, records);
    writer.finish()
}

/// Where the folder has each piece of these parcels, if that is in a recent parcel that is whole.
fn known_pieces(
    listing: &FolderListing,
    parcels: &[&Parcel],
) -> BTreeMap<(String, u64), (ParcelId, Block)> {
    // Verifying a parcel reads all of it, so each is verified once.
    let mut usable = BTreeMap::new();
    let mut is_usable = |id| {
        *usable.entry(id).or_insert_with(|| {
            let Some(parcel) = listing.find(id) else { return false };
            let age = Duration::from_millis(logs::now().saturating_sub(parcel.head.at));
            age < REUSED_FOR && parcel.survive(parcel.verify()).is_some()
        })
    };
    let mut known = BTreeMap::new();
    for parcel in parcels {
        if !is_usable(parcel.id) {
            continue;
        }
        for piece in parcel.survive(parcel.pieces()).unwrap_or_default() {
            let holder = piece.holder.unwrap_or(parcel.id);
            if is_usable(holder) {
                known.entry((piece.name, piece.id)).or_insert((holder, piece.block));
            }
        }
    }
    known
}
