//! Taking the nearest parcels of some folders into the store.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::parcel::{Flaw, Parcel, ParcelId, Piece};
use super::{
    COLLECTION, FolderListing, Folders, LABEL, Likeness, NAMED, RECORDS, TEXTS, WITNESS, choice,
};
use crate::error::Result;
use crate::model::{Label, Origin, SourceTree};
use crate::passes::inventory::BuildStamp;
use crate::passes::log::{Log, Logs};
use crate::passes::proofs::Witness;
use crate::passes::writer::LogWriter;
use crate::store::collections::{self, Packed};
use crate::store::parts::{self, Parts};
use crate::store::{Store, StoreError, logs, witnesses};
use crate::toolchain::secret;
use crate::{events, text};

pub const TAKEN_IN: &str = "taken-in/folders";

/// What the store has had from the parcels that were there when it last looked.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TakenIn {
    /// The parcels whose passes and witnesses it has.
    pub whole: BTreeSet<ParcelId>,
    /// The parcels whose failures it has.
    failures: BTreeSet<ParcelId>,
    /// The files that a warning has named.
    named: BTreeSet<ParcelId>,
}

impl TakenIn {
    /// Notes a parcel that this store has written, and so need not read.
    pub(super) fn add_own(parts: &mut Parts, id: ParcelId) -> Result<(), StoreError> {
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
    /// The witnesses of each root, the nearest first.
    witnesses: BTreeMap<String, Vec<Arc<Witness>>>,
    /// The parts that those witnesses name.
    named: BTreeMap<String, Vec<u8>>,
    /// The name and the id of each piece that has been read.
    seen: BTreeSet<(String, u64)>,
}

struct ParcelReader<'a> {
    listing: &'a FolderListing,
    /// For each parcel that has been checked, what is wrong with it.
    checked: BTreeMap<ParcelId, Option<Flaw>>,
}

impl Store {
    /// Takes in the parcels that are nearest to `likeness`, and the failures of all. A parcel has
    /// no texts, so they come from the `present` source or from git.
    pub fn take_from(
        &self,
        folders: &Folders,
        likeness: &Likeness,
        present: &SourceTree,
        source_at: SourceAt<'_>,
    ) -> Result<()> {
        let listing = FolderListing::of(folders.all())?;
        let known = self.read(&|name| name == TAKEN_IN || name == collections::INDEX)?;
        let before: TakenIn = self.attach(known.get(TAKEN_IN))?.unwrap_or_default();
        let mut taken = before.clone();
        let mut reader = ParcelReader { listing: &listing, checked: BTreeMap::new() };
        let (nearest, with_collection) = reader.choose(likeness, &taken);

        let mut delivery = Delivery::default();
        for parcel in nearest.into_iter().filter(|parcel| !before.whole.contains(&parcel.id)) {
            // A file that it lacks may be on its way, so we try again next time.
            if reader.read_whole(parcel, &mut delivery) {
                taken.whole.insert(parcel.id);
            }
        }
        reader.read_failures(&mut taken, &mut delivery);
        let entries = self.attach(collections::entries(&known))?;
        let collection = with_collection.and_then(|parcel| {
            let pieces = parcel.survive(parcel.pieces())?;
            let label = reader.label(parcel, &pieces)?;
            if !entries.iter().all(|entry| is_apart(&label, &entry.label)) {
                return None;
            }
            reader.collection(parcel, &pieces, label, present, source_at)
        });
        reader.warn_of_unusable(&mut taken);

        if taken == before && collection.is_none() && delivery.seen.is_empty() {
            return Ok(());
        }
        // What has been pruned from the folders need not be remembered.
        let mut listed: BTreeSet<ParcelId> =
            listing.parcels.iter().map(|parcel| parcel.id).collect();
        listed.extend(listing.unusable.iter().map(|(id, ..)| *id));
        for ids in [&mut taken.whole, &mut taken.failures, &mut taken.named] {
            ids.retain(|id| listed.contains(id));
        }
        self.change(|parts| {
            parts.put(TAKEN_IN.to_owned(), parts::postcard(&taken));
            if let Some(packed) = collection {
                collections::put(parts, packed, collections::Rank::Latest)?;
            }
            delivery.put(parts)
        })
    }
}

/// Whether a store that has the `known` collection gains by the `other`, and loses nothing.
fn is_apart(other: &Label, known: &Label) -> bool {
    match (other.origin.request(), known.origin.request()) {
        (Some(offered), Some(stored)) => !other.replaces(known) && stored.lacks(offered).is_some(),
        _ => false,
    }
}

impl Delivery {
    fn add_log(&mut self, binary: String, log: &Log) {
        if log.is_consistent() {
            self.logs.entry(binary).or_default().join(log);
        } else {
            events::debug(format!("ignoring a shared log of `{binary}`, which is malformed"));
        }
    }

    fn put(self, parts: &mut Parts) -> Result<(), StoreError> {
        let logs: Logs =
            self.logs.into_iter().map(|(binary, writer)| (binary, writer.finish())).collect();
        logs::add(parts, &logs)?;
        witnesses::add_foreign(parts, &self.witnesses, self.named, &logs)
    }
}

impl<'a> ParcelReader<'a> {
    /// The nearest parcels that are whole, and the one whose collection serves best.
    fn choose(
        &mut self,
        likeness: &Likeness,
        taken: &TakenIn,
    ) -> (Vec<&'a Parcel>, Option<&'a Parcel>) {
        let mut parcels: Vec<&Parcel> = self.listing.parcels.iter().collect();
        loop {
            let heads: Vec<_> = parcels.iter().map(|parcel| (parcel.id, &parcel.head)).collect();
            let nearest: Vec<&Parcel> = choice::nearest(likeness, &heads)
                .into_iter()
                .map(|position| parcels[position])
                .collect();
            let mut new = nearest.iter().filter(|parcel| !taken.whole.contains(&parcel.id));
            let Some(damaged) = new.find(|parcel| !self.is_whole(parcel)) else {
                let best = choice::best_collection(likeness, &heads);
                return (nearest, best.map(|position| parcels[position]));
            };
            // The damaged one may have stood in for others, so we choose again without it.
            parcels.retain(|parcel| parcel.id != damaged.id);
        }
    }

    fn is_whole(&mut self, parcel: &Parcel) -> bool {
        self.checked.entry(parcel.id).or_insert_with(|| parcel.verify().err()).is_none()
    }

    /// Reads a piece. Returns `None` if the parcel that holds it is gone or damaged.
    fn bytes(&mut self, parcel: &Parcel, piece: &Piece) -> Option<Vec<u8>> {
        let holder = match piece.holder {
            Some(id) => self.listing.find(id)?,
            None => parcel,
        };
        if !self.is_whole(holder) {
            return None;
        }
        holder.survive(holder.read(piece.block))
    }

    fn decode<T: DeserializeOwned>(&mut self, parcel: &Parcel, piece: &Piece) -> Option<T> {
        parcel.survive(postcard::from_bytes(&self.bytes(parcel, piece)?))
    }

    /// Reads the failures of every parcel, however far, whose failures are not yet `taken` in. Any
    /// of them can cancel a pass.
    fn read_failures(&mut self, taken: &mut TakenIn, delivery: &mut Delivery) {
        for parcel in &self.listing.parcels {
            let Some(block) = parcel.head.failures else { continue };
            if taken.failures.contains(&parcel.id) {
                continue;
            }
            match parcel.decode::<Logs>(block) {
                Ok(logs) => {
                    for (binary, log) in logs {
                        delivery.add_log(binary, &log);
                    }
                    taken.failures.insert(parcel.id);
                }
                Err(flaw) => {
                    self.checked.insert(parcel.id, Some(flaw));
                }
            }
        }
    }

    /// Reads a parcel's passes and witnesses. Returns whether all were there.
    fn read_whole(&mut self, parcel: &Parcel, delivery: &mut Delivery) -> bool {
        let Some(pieces) = parcel.survive(parcel.pieces()) else { return false };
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
            if is_read.is_some() {
                delivery.seen.insert(key);
            } else {
                lacking += 1;
            }
        }
        events::debug(format!("read `{}`, which lacks {lacking} pieces", parcel.path));
        lacking == 0
    }

    /// Reads the label of a parcel's collection. No job's flags are to pass on to another, so the
    /// collection counts as made on demand.
    fn label(&mut self, parcel: &Parcel, pieces: &[Piece]) -> Option<Label> {
        let piece = pieces.iter().find(|piece| piece.name == LABEL)?;
        let mut label: Label =
            parcel.survive(serde_json::from_slice(&self.bytes(parcel, piece)?))?;
        let Origin::Collected { on_demand, .. } = &mut label.origin else { return None };
        *on_demand = true;
        Some(label)
    }

    /// Reads a parcel's collection, and gives it back the texts that are at hand.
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
        let mut then: SourceTree =
            parcel.survive(serde_json::from_slice(parts.get(collections::SOURCE)?))?;
        let stamp: BuildStamp =
            parcel.survive(postcard::from_bytes(parts.get(collections::STAMP)?))?;

        // This takes each text that `source` has unchanged, and leaves the other paths in the list.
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

    /// Warns of each file that cannot be used, but only once in the life of the store.
    fn warn_of_unusable(&self, taken: &mut TakenIn) {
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
