//! From a build's numbering of entities to a log's, and back. In a log, an entity's number is its *slot*.

use std::ops::Range;

use rustc_hash::FxHashMap;
use serde_bytes::ByteBuf;

use super::{Anchor, AnchoredSpectra, ByKind, KINDS, Layout, position_of};
use crate::model::{EntityId, EntityKind, Spectrum};

/// Where the slots of each anchor of a log start.
#[derive(Default)]
pub struct Slots {
    starts: FxHashMap<Anchor, ByKind<u32>>,
    /// For each slot, the position of its anchor.
    owners: ByKind<Vec<u32>>,
}

impl Slots {
    pub fn new(anchors: &[Anchor]) -> Self {
        let mut slots = Self::default();
        for (position, &anchor) in anchors.iter().enumerate() {
            slots.add(anchor, position);
        }
        slots
    }

    fn add(&mut self, anchor: Anchor, position: usize) -> ByKind<u32> {
        let start = self.owners.each_ref().map(|owners| owners.len() as u32);
        for (owners, width) in self.owners.iter_mut().zip(anchor.widths) {
            owners.resize(owners.len() + width as usize, position as u32);
        }
        self.starts.insert(anchor, start);
        start
    }

    /// Adds the anchor to the log's `anchors`, if it is new.
    fn start_of(&mut self, anchors: &mut Vec<Anchor>, anchor: Anchor) -> ByKind<u32> {
        if let Some(&start) = self.starts.get(&anchor) {
            return start;
        }
        anchors.push(anchor);
        self.add(anchor, anchors.len() - 1)
    }

    /// Renumbers spectra over the entities of `layout`.
    pub fn anchor<'a>(
        &mut self,
        anchors: &mut Vec<Anchor>,
        layout: &Layout,
        spectra: impl IntoIterator<Item = (EntityKind, &'a Spectrum)>,
    ) -> AnchoredSpectra {
        let mut packed = ByKind::<ByteBuf>::default();
        for (kind, spectrum) in spectra {
            let Some(kind) = position_of(kind) else { continue };
            let renumbered = spectrum.renumbered(|entity| {
                let &(holder, member) = layout.homes[kind].get(entity.index())?;
                let start = self.start_of(anchors, layout.holders[holder as usize].anchor());
                Some(EntityId::new((start[kind] + member) as usize))
            });
            packed[kind] = ByteBuf::from(renumbered.as_bytes());
        }
        AnchoredSpectra { packed, measures: Some(layout.measures) }
    }

    /// Renumbers spectra of another log. `None` if they are malformed.
    pub fn adopt(
        &mut self,
        anchors: &mut Vec<Anchor>,
        spectra: &AnchoredSpectra,
        their_anchors: &[Anchor],
        theirs: &Self,
    ) -> Option<AnchoredSpectra> {
        let mut packed = ByKind::<ByteBuf>::default();
        for (kind, owners) in theirs.owners.iter().enumerate() {
            // Neighbouring slots mostly have one anchor, and so move by the same distance.
            let mut last_move: Option<(u32, u32)> = None;
            let spectrum = Spectrum::from_bytes(&spectra.packed[kind], owners.len())?;
            let renumbered = spectrum.renumbered(|slot| {
                let owner = owners[slot.index()];
                let distance = match last_move {
                    Some((last_owner, distance)) if last_owner == owner => distance,
                    _ => {
                        let anchor = their_anchors[owner as usize];
                        let start = self.start_of(anchors, anchor)[kind];
                        start.wrapping_sub(theirs.starts[&anchor][kind])
                    }
                };
                last_move = Some((owner, distance));
                Some(EntityId::new((slot.index() as u32).wrapping_add(distance) as usize))
            });
            packed[kind] = ByteBuf::from(renumbered.as_bytes());
        }
        Some(AnchoredSpectra { packed, measures: spectra.measures })
    }
}

/// For each slot of one log, the entity of a build that it stands for.
pub struct Translation {
    /// `None` where the function is gone, or has other regions by now.
    entities: ByKind<Vec<Option<EntityId>>>,
    /// The slots that have no entity, or whose function has another text by now, in ascending order.
    doubtful: ByKind<Vec<Range<usize>>>,
    measures: u64,
}

impl Translation {
    pub(in crate::passes) fn new(anchors: &[Anchor], layout: &Layout) -> Self {
        let mut entities = ByKind::<Vec<Option<EntityId>>>::default();
        let mut doubtful = ByKind::<Vec<Range<usize>>>::default();
        for anchor in anchors {
            let holder = layout.by_key.get(&anchor.key).map(|&at| &layout.holders[at]);
            let is_edited = holder.is_some_and(|holder| holder.text != anchor.text);
            for (kind, entities) in entities.iter_mut().enumerate() {
                let slots = entities.len()..entities.len() + anchor.widths[kind] as usize;
                let members = holder.map(|holder| &holder.members[kind]);
                let members = members.filter(|all| all.len() == slots.len());
                entities.extend(members.into_iter().flatten().copied().map(Some));
                entities.resize(slots.end, None);
                if (members.is_none() || is_edited) && !slots.is_empty() {
                    doubtful[kind].push(slots);
                }
            }
        }
        Self { entities, doubtful, measures: layout.measures }
    }

    /// The counts that have an entity. `None` for lines, and for spectra that are malformed.
    pub fn spectrum(&self, spectra: &AnchoredSpectra, kind: EntityKind) -> Option<Spectrum> {
        let kind = position_of(kind)?;
        let entities = &self.entities[kind];
        let spectrum = Spectrum::from_bytes(&spectra.packed[kind], entities.len())?;
        Some(spectrum.renumbered(|slot| entities[slot.index()]))
    }

    /// Whether the build has an entity for every count, and measures nothing that they lack.
    pub fn fits(&self, spectra: &AnchoredSpectra) -> bool {
        let has_all_entities = |kind: usize| {
            let entities = &self.entities[kind];
            Spectrum::from_bytes(&spectra.packed[kind], entities.len()).is_some_and(|counts| {
                counts.entities().all(|slot| {
                    let doubtful = &self.doubtful[kind];
                    let next = doubtful.partition_point(|slots| slots.end <= slot.index());
                    doubtful.get(next).is_none_or(|slots| !slots.contains(&slot.index()))
                })
            })
        };
        // The tests' own functions only serve to rank.
        let needs_check = |&kind: &usize| {
            !self.doubtful[kind].is_empty() && KINDS[kind] != EntityKind::TestFunction
        };
        spectra.measures == Some(self.measures)
            && (0..KINDS.len()).filter(needs_check).all(has_all_entities)
    }
}
