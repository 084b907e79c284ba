//! A test's count spectrum, packed to one or two bytes for each entity that it executes.
//!
//! Entities come in ascending order. Each is a LEB128 number: the gap since the entity before it,
//! doubled, plus one if a new count follows. Neighbours mostly share their count. If there are
//! [`Caveat`]s, a count of zero follows, and then each of them after the gap to its entity. These
//! bytes are part of the store's format.

use std::collections::BTreeSet;

use super::{Caveat, EntityId, leb128};

const END_OF_COUNTS: [u8; 2] = [1, 0];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spectrum {
    packed: Box<[u8]>,
    /// How many of those bytes hold counts.
    counts_size: usize,
    len: usize,
}

impl Spectrum {
    /// Packs counts that come in ascending order of entity. Zero counts are left out.
    pub fn new(counts: impl IntoIterator<Item = (EntityId, u64)>) -> Self {
        Self::with_caveats(counts, Vec::new())
    }

    /// The caveats can come in any order.
    pub fn with_caveats(
        counts: impl IntoIterator<Item = (EntityId, u64)>,
        mut caveats: Vec<(EntityId, Caveat)>,
    ) -> Self {
        let mut packed = Vec::new();
        let mut len = 0;
        let mut next = 0;
        let mut previous = 1;
        for (entity, count) in counts.into_iter().filter(|&(_, count)| count > 0) {
            let gap = entity.index().checked_sub(next).expect("entities are in ascending order");
            leb128::write(&mut packed, (gap as u64) << 1 | u64::from(count != previous));
            if count != previous {
                leb128::write(&mut packed, count);
            }
            next = entity.index() + 1;
            previous = count;
            len += 1;
        }
        let counts_size = packed.len();
        if !caveats.is_empty() {
            packed.extend(END_OF_COUNTS);
        }
        caveats.sort();
        let mut last = 0;
        for (entity, caveat) in caveats {
            leb128::write(&mut packed, (entity.index() - last) as u64);
            caveat.write(&mut packed);
            last = entity.index();
        }
        Self { packed: packed.into(), counts_size, len }
    }

    /// Checks bytes that [`Self::as_bytes`] gave, for a list of `entities` entities.
    pub fn from_bytes(packed: &[u8], entities: usize) -> Option<Self> {
        let mut rest = packed;
        let mut next = 0u64;
        let mut len = 0;
        while !rest.is_empty() && !rest.starts_with(&END_OF_COUNTS) {
            let head = leb128::read(&mut rest)?;
            next = next.checked_add((head >> 1) + 1).filter(|&next| next <= entities as u64)?;
            if head & 1 == 1 && leb128::read(&mut rest)? == 0 {
                return None;
            }
            len += 1;
        }
        let counts_size = packed.len() - rest.len();
        if rest == END_OF_COUNTS {
            return None;
        }
        let mut caveats = rest.get(END_OF_COUNTS.len()..).unwrap_or_default();
        let mut last = 0u64;
        while !caveats.is_empty() {
            let gap = leb128::read(&mut caveats)?;
            last = last.checked_add(gap).filter(|&last| last < entities as u64)?;
            Caveat::read(&mut caveats)?;
        }
        Some(Self { packed: packed.into(), counts_size, len })
    }

    /// The same spectrum with other numbers for its entities. An entity that gets none is left out.
    pub fn renumbered(&self, mut new_id: impl FnMut(EntityId) -> Option<EntityId>) -> Self {
        let mut counts = Vec::with_capacity(self.len);
        counts.extend(self.counts().filter_map(|(old, count)| Some((new_id(old)?, count))));
        let caveats = self.caveats().filter_map(|(old, caveat)| Some((new_id(old)?, caveat)));
        Self::with_caveats(summed(counts), caveats.collect())
    }

    /// Adds up several runs of one test. What one of them proves is in no doubt.
    pub fn sum(runs: &[Self]) -> Self {
        let mut caveats: Vec<_> = runs.iter().flat_map(Self::caveats).collect();
        if !caveats.is_empty() {
            let proven: BTreeSet<EntityId> = runs.iter().flat_map(Self::proven).collect();
            caveats.retain(|(entity, caveat)| *caveat != Caveat::Doubt || !proven.contains(entity));
        }
        Self::with_caveats(summed(runs.iter().flat_map(Self::counts).collect()), caveats)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.packed
    }

    /// How many entities the test executes.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Each executed entity with its count, in ascending order of entity.
    pub fn counts(&self) -> impl Iterator<Item = (EntityId, u64)> {
        let mut rest = &self.packed[..self.counts_size];
        let mut next = 0;
        let mut count = 1;
        std::iter::from_fn(move || {
            let head = leb128::read(&mut rest)?;
            if head & 1 == 1 {
                count = leb128::read(&mut rest)?;
            }
            next += (head >> 1) as usize + 1;
            Some((EntityId::new(next - 1), count))
        })
    }

    pub fn entities(&self) -> impl Iterator<Item = EntityId> {
        self.counts().map(|(entity, _)| entity)
    }

    /// Each caveat with its entity, in ascending order of entity.
    pub fn caveats(&self) -> impl Iterator<Item = (EntityId, Caveat)> {
        let mut rest =
            self.packed.get(self.counts_size + END_OF_COUNTS.len()..).unwrap_or_default();
        let mut last = 0;
        std::iter::from_fn(move || {
            last += leb128::read(&mut rest)? as usize;
            Some((EntityId::new(last), Caveat::read(&mut rest)?))
        })
    }

    /// The entities that the test may or may not have executed.
    pub fn doubts(&self) -> impl Iterator<Item = EntityId> {
        self.caveats().filter(|(_, caveat)| *caveat == Caveat::Doubt).map(|(entity, _)| entity)
    }

    /// The entities that the test has executed beyond doubt.
    pub fn proven(&self) -> impl Iterator<Item = EntityId> {
        let doubts: BTreeSet<EntityId> = self.doubts().collect();
        self.entities().filter(move |entity| !doubts.contains(entity))
    }

    pub fn count(&self, wanted: EntityId) -> u64 {
        let found = self.counts().find(|&(entity, _)| entity >= wanted);
        found.filter(|&(entity, _)| entity == wanted).map_or(0, |(_, count)| count)
    }
}

/// Sorts counts by entity, and adds up those of the same one.
fn summed(mut counts: Vec<(EntityId, u64)>) -> Vec<(EntityId, u64)> {
    counts.sort();
    counts.dedup_by(|(entity, count), (kept_entity, sum)| {
        let is_same = entity == kept_entity;
        if is_same {
            *sum = sum.saturating_add(*count);
        }
        is_same
    });
    counts
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;

    use super::*;
    use crate::model::Stop;

    #[test]
    fn the_packing_is_the_stored_format() {
        let counts = [(0, 1), (1, 1), (3, 300), (100, 300)];
        let spectrum = Spectrum::new(counts.map(|(entity, count)| (EntityId::new(entity), count)));
        assert_eq!(spectrum.as_bytes(), [0, 0, 3, 0xac, 2, 0xc0, 1]);
        assert_eq!([2, 3].map(|entity| spectrum.count(EntityId::new(entity))), [0, 300]);
    }

    #[test]
    fn caveats_follow_the_counts_and_their_entities() {
        let [one, two, three] = [1, 2, 3].map(EntityId::new);
        let stop = Caveat::Stop(Stop { lines_run: 2, height: 4, is_exact: true, times: 5 });
        let spectrum =
            Spectrum::with_caveats([(one, 1)], vec![(three, Caveat::Doubt), (one, stop)]);
        assert_eq!(spectrum.as_bytes(), [2, 1, 0, 1, 2, 2, 4, 5, 2, 0]);
        assert_eq!(Spectrum::from_bytes(spectrum.as_bytes(), 4).as_ref(), Some(&spectrum));
        assert_eq!(Spectrum::from_bytes(spectrum.as_bytes(), 3), None);

        let moved = spectrum.renumbered(|old| (old == three).then_some(two));
        assert_eq!(moved, Spectrum::with_caveats([], vec![(two, Caveat::Doubt)]));
        let proof = Spectrum::new([(two, 7)]);
        assert_eq!(Spectrum::sum(&[moved, proof.clone()]), proof);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]
        #[test]
        fn counts_survive(counts in btree_map(0..100_000usize, prop_oneof![1..3u64, 1u64..], 0..50)) {
            let counts: Vec<_> = counts.into_iter().map(|(e, n)| (EntityId::new(e), n)).collect();
            let spectrum = Spectrum::new(counts.clone());
            prop_assert_eq!(spectrum.counts().collect::<Vec<_>>(), counts);
            prop_assert_eq!(Spectrum::from_bytes(spectrum.as_bytes(), 100_000), Some(spectrum));
        }

        #[test]
        fn accepted_bytes_stay_in_bounds(bytes in vec(any::<u8>(), 0..12)) {
            if let Some(spectrum) = Spectrum::from_bytes(&bytes, 200) {
                prop_assert_eq!(spectrum.counts().count(), spectrum.len());
                prop_assert!(spectrum.counts().all(|(entity, n)| entity.index() < 200 && n > 0));
                prop_assert!(spectrum.caveats().all(|(entity, _)| entity.index() < 200));
            }
        }
    }
}
