//! Taking the nearest parcels of some folders into the store.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::parcel::{Flaw, Parcel, ParcelId, Piece};
use super::{
    COLLECTION, Folders, LABEL, Likeness, Listing, NAMED, RECORDS, TEXTS, WITNESS, choice,
};
use crate::error::Result;
use crate::model::{Label, Origin, SourceTree};
use crate::passes::inventory::BuildStamp;
use crate::passes::log::{Log, Logs};
use crate::passes::proofs::Witness;
use crate::passes::writer::LogWriter;
use crate::store::collections::{self, Packed};
use crate::store::parts::{self, Parts};
use crate::store::{Fault, Store, logs, witnesses};
use crate::toolchain::secret;
use crate::{events, text};

pub const TAKEN_IN: &str = "taken-in/folders";

/// What the store has had from the parcels that were there when it last looked.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TakenIn {
    pub whole: BTreeSet<ParcelId>,
    failures: BTreeSet<ParcelId>,
    /// The files that a warning has named.
    named: BTreeSet<ParcelId>,
}

impl TakenIn {
    pub(super) fn add_own(parts: &mut Parts, id: ParcelId) -> Result<(), Fault> {
        let mut taken: Self = parts.get(TAKEN_IN)?.unwrap_or_default();
        taken.whole.insert(id);
        taken.failures.insert(id);
        parts.put(TAKEN_IN.to_owned(), parts::postcard(&taken));
        Ok(())
    }
}

/// The source as git has it at a commit, if the repository has that commit.
pub type SourceAt<'a> = &'a dyn Fn(&str) -> Option<SourceTree>;

/// What has been read, and is to go into the store.
#[derive(Default)]
struct Delivery {
    logs: BTreeMap<String, LogWriter>,
    /// For each root, the nearest first.
    witnesses: BTreeMap<String, Vec<Arc<Witness>>>,
    /// The parts that those name.
    named: BTreeMap<String, Vec<u8>>,
    /// By name and id.
    seen: BTreeSet<(String, u64)>,
}

struct Reader<'a> {
    listing: &'a Listing,
    /// For each parcel that has been checked, what is wrong with it.
    checked: BTreeMap<ParcelId, Option<Flaw>>,
}

impl Store {
    /// `present` is the source now. A parcel has no texts, so they come from there or from git.
    pub fn take_from(
        &self,
        folders: &Folders,
        likeness: &Likeness,
        present: &SourceTree,
        source_at: SourceAt<'_>,
    ) -> Result<()> {
        let listing = Listing::of(folders.all())?;
        let known = self.read(&|name| name == TAKEN_IN || name == collections::INDEX)?;
        let before: TakenIn = self.attach(known.get(TAKEN_IN))?.unwrap_or_default();
        let mut taken = before.clone();
        let mut reader = Reader { listing: &listing, checked: BTreeMap::new() };
        let (nearest, with_collection) = reader.choose(likeness, &taken);

        let mut delivery = Delivery::default();
        for parcel in nearest.into_iter().filter(|parcel| !before.whole.contains(&parcel.id)) {
            // A file that it lacks may be on its way, so we try again next time.
            if reader.read_whole(parcel, &mut delivery) {
                taken.whole.insert(parcel.id);
            }
        }
        for parcel in listing.parcels.iter().filter(|one| !before.failures.contains(&one.id)) {
            let Some(block) = parcel.head.failures else { continue };
            match parcel.decode::<Logs>(block) {
                Ok(logs) => {
                    logs.into_iter().for_each(|(binary, log)| delivery.add_log(binary, &log));
                    taken.failures.insert(parcel.id);
                }
                Err(flaw) => drop(reader.checked.insert(parcel.id, Some(flaw))),
            }
        }
        let entries = self.attach(collections::entries(&known))?;
        let collection = with_collection.and_then(|parcel| {
            let pieces = parcel.pieces().ok()?;
            let label = reader.label(parcel, &pieces)?;
            let is_needed = entries.iter().all(|entry| is_apart(&label, &entry.label));
            is_needed.then(|| reader.collection(parcel, &pieces, label, present, source_at))?
        });
        reader.name_unusable(&mut taken);

        if taken == before && collection.is_none() && delivery.seen.is_empty() {
            return Ok(());
        }
        let mut listed: BTreeSet<ParcelId> = listing.parcels.iter().map(|one| one.id).collect();
        listed.extend(listing.unusable.iter().map(|(id, ..)| *id));
        for ids in [&mut taken.whole, &mut taken.failures, &mut taken.named] {
            ids.retain(|id| listed.contains(id));
        }
        let write = |parts: &mut Parts| {
            parts.put(TAKEN_IN.to_owned(), parts::postcard(&taken));
            if let Some(packed) = collection {
                collections::put(parts, packed, collections::Rank::Latest)?;
            }
            delivery.put(parts)
        };
        self.transact(write).map(drop)
    }
}

/// Whether a store that has the `known` collection gains by the other, and loses nothing.
fn is_apart(other: &Label, known: &Label) -> bool {
    let both = other.origin.request().zip(known.origin.request());
    !other.replaces(known) && both.is_some_and(|(other, known)| known.lacks(other).is_some())
}

impl Delivery {
    fn add_log(&mut self, binary: String, log: &Log) {
        if log.is_consistent() {
            self.logs.entry(binary).or_default().join(log);
        }
    }

    fn put(self, parts: &mut Parts) -> Result<(), Fault> {
        let logs = self.logs.into_iter().map(|(binary, writer)| (binary, writer.finish()));
        let logs: Logs = logs.collect();
        logs::add(parts, &logs)?;
        witnesses::add_foreign(parts, &self.witnesses, self.named, &logs)
    }
}

impl<'a> Reader<'a> {
    /// The nearest parcels that are whole, and the one whose collection serves best.
    fn choose(
        &mut self,
        likeness: &Likeness,
        taken: &TakenIn,
    ) -> (Vec<&'a Parcel>, Option<&'a Parcel>) {
        let mut parcels: Vec<&Parcel> = self.listing.parcels.iter().collect();
        loop {
            let heads: Vec<_> = parcels.iter().map(|parcel| (parcel.id, &parcel.head)).collect();
            let nearest =
                choice::nearest(likeness, &heads).into_iter().map(|position| parcels[position]);
            let nearest: Vec<&Parcel> = nearest.collect();
            let mut new = nearest.iter().filter(|parcel| !taken.whole.contains(&parcel.id));
            match new.find(|parcel| !self.is_whole(parcel)) {
                Some(damaged) => parcels.retain(|parcel| parcel.id != damaged.id),
                None => {
                    return (
                        nearest,
                        choice::best_collection(likeness, &heads).map(|at| parcels[at]),
                    );
                }
            }
        }
    }

    fn is_whole(&mut self, parcel: &Parcel) -> bool {
        self.checked.entry(parcel.id).or_insert_with(|| parcel.verify().err()).is_none()
    }

    /// `None` if the parcel that holds it is gone or damaged.
    fn bytes(&mut self, parcel: &Parcel, piece: &Piece) -> Option<Vec<u8>> {
        let holder = piece.holder.map_or(Some(parcel), |id| self.listing.find(id))?;
        self.is_whole(holder).then(|| holder.read(piece.block).ok())?
    }

    fn decode<T: DeserializeOwned>(&mut self, parcel: &Parcel, piece: &Piece) -> Option<T> {
        postcard::from_bytes(&self.bytes(parcel, piece)?).ok()
    }

    /// Reads its passes and witnesses. Returns whether all were there.
    fn read_whole(&mut self, parcel: &Parcel, delivery: &mut Delivery) -> bool {
        let Ok(pieces) = parcel.pieces() else { return false };
        let mut lacking = 0;
        for piece in pieces {
            let key = (piece.name.clone(), piece.id);
            if delivery.seen.contains(&key) {
                continue;
            }
            let is_read = if let Some(binary) = piece.name.strip_prefix(RECORDS) {
                self.decode(parcel, &piece).map(|log| delivery.add_log(binary.to_owned(), &log))
            } else if let Some(root) = piece.name.strip_prefix(WITNESS) {
                let witnesses = delivery.witnesses.entry(root.to_owned()).or_default();
                self.decode(parcel, &piece).map(|witness| witnesses.push(Arc::new(witness)))
            } else if let Some(name) = piece.name.strip_prefix(NAMED) {
                self.bytes(parcel, &piece).map(|bytes| {
                    delivery.named.insert(name.to_owned(), bytes);
                })
            } else {
                continue;
            };
            match is_read {
                Some(()) => drop(delivery.seen.insert(key)),
                None => lacking += 1,
            }
        }
        events::debug(format!("read `{}`, which lacks {lacking} pieces", parcel.path));
        lacking == 0
    }

    /// No job's flags are to pass on to another, so the collection counts as made on demand.
    fn label(&mut self, parcel: &Parcel, pieces: &[Piece]) -> Option<Label> {
        let piece = pieces.iter().find(|piece| piece.name == LABEL)?;
        let mut label: Label = serde_json::from_slice(&self.bytes(parcel, piece)?).ok()?;
        let Origin::Collected { on_demand, .. } = &mut label.origin else { return None };
        *on_demand = true;
        Some(label)
    }

    fn collection(
        &mut self,
        parcel: &Parcel,
        pieces: &[Piece],
        label: Label,
        present: &SourceTree,
        source_at: SourceAt<'_>,
    ) -> Option<Packed> {
        let mut parts = BTreeMap::new();
        for piece in pieces {
            if let Some(name) = piece.name.strip_prefix(COLLECTION) {
                parts.insert(name.to_owned(), self.bytes(parcel, piece)?);
            }
        }
        let mut paths: Vec<String> =
            self.decode(parcel, pieces.iter().find(|piece| piece.name == TEXTS)?)?;
        let mut then: SourceTree = serde_json::from_slice(parts.get(collections::SOURCE)?).ok()?;
        let stamp: BuildStamp = postcard::from_bytes(parts.get(collections::STAMP)?).ok()?;

        let mut restore = |source: &SourceTree, paths: &mut Vec<String>| {
            then.unseal(source, secret::key());
            paths.retain(|path| {
                let is_same = then.hashes.get(path) == source.hashes.get(path);
                let Some(text) = source.texts.get(path).filter(|_| is_same) else { return true };
                parts.insert(format!("{}{path}", collections::TEXT), text.clone().into_bytes());
                false
            });
        };
        restore(present, &mut paths);
        if !paths.is_empty()
            && let Some(older) = stamp.commit.as_deref().and_then(source_at)
        {
            restore(&older, &mut paths);
        }
        Some(Packed::of_parts(label, parts))
    }

    fn name_unusable(&self, taken: &mut TakenIn) {
        let listed = self.listing.unusable.iter().map(|(id, path, flaw)| (id, path, flaw));
        let checked = self
            .checked
            .iter()
            .filter_map(|(id, flaw)| Some((id, &self.listing.find(*id)?.path, flaw.as_ref()?)));
        let new = listed.chain(checked).filter(|(id, ..)| taken.named.insert(**id));
        let files = text::some_of(new.map(|(_, path, flaw)| format!("{path} {flaw}")));
        if !files.is_empty() {
            events::warn(format!("these files count as no passes, so more tests may run:{files}"));
        }
    }
}
