//! A test's count spectrum, packed to one or two bytes for each entity that it executes.
//!
//! Entities come in ascending order. Each is a LEB128 number: the gap since the entity before it,
//! doubled, plus one if a new count follows. Neighbours mostly share their count. These bytes are
//! part of the store's format.

use super::{EntityId, leb128};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spectrum {
    packed: Box<[u8]>,
    len: usize,
}

impl Spectrum {
    /// Packs counts that come in ascending order of entity. Zero counts are left out.
    pub fn new(counts: impl IntoIterator<Item = (EntityId, u64)>) -> Self {
        let (mut packed, mut len) = (Vec::new(), 0);
        let (mut next, mut previous) = (0, 1);
        for (entity, count) in counts.into_iter().filter(|&(_, count)| count > 0) {
            let gap = entity.index().checked_sub(next).expect("entities are in ascending order");
            leb128::write(&mut packed, (gap as u64) << 1 | u64::from(count != previous));
            if count != previous {
                leb128::write(&mut packed, count);
            }
            (next, previous, len) = (entity.index() + 1, count, len + 1);
        }
        Self { packed: packed.into(), len }
    }

    /// Checks bytes that [`Self::as_bytes`] gave, for a list of `entities` entities.
    pub fn from_bytes(packed: &[u8], entities: usize) -> Option<Self> {
        let (mut rest, mut next, mut len) = (packed, 0u64, 0);
        while !rest.is_empty() {
            let head = leb128::read(&mut rest)?;
            next = next.checked_add((head >> 1) + 1).filter(|&next| next <= entities as u64)?;
            if head & 1 == 1 && leb128::read(&mut rest)? == 0 {
                return None;
            }
            len += 1;
        }
        Some(Self { packed: packed.into(), len })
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
        let (mut rest, mut next, mut count) = (&*self.packed, 0, 1);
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

    pub fn count(&self, wanted: EntityId) -> u64 {
        let found = self.counts().find(|&(entity, _)| entity >= wanted);
        found.filter(|&(entity, _)| entity == wanted).map_or(0, |(_, count)| count)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_packing_is_the_stored_format() {
        let counts = [(0, 1), (1, 1), (3, 300), (100, 300)];
        let spectrum = Spectrum::new(counts.map(|(entity, count)| (EntityId::new(entity), count)));
        assert_eq!(spectrum.as_bytes(), [0, 0, 3, 0xac, 2, 0xc0, 1]);
        assert_eq!([2, 3].map(|entity| spectrum.count(EntityId::new(entity))), [0, 300]);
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
            }
        }
    }
}
