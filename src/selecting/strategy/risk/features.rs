//! The features of tests: the places where `risk` supposes that a fault may hide.
//!
//! Features that the same tests have cannot fail apart, so only the first of them is kept.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::model::Spectrum;
use crate::selecting::strategy::holders::keys;

/// An entity has a feature in each of these lanes. The first is that it ran.
pub const RAN: usize = 0;
/// It ran at least 2, 4 and 16 times.
pub const REPEATED: Range<usize> = 1..4;
/// It ran more often than the entity before it, and than the one after it. A branch lies between.
pub const TURNED: Range<usize> = 4..6;
pub const LANES: usize = 6;
/// How often an entity must run to have the feature of each lane.
const TIMES: [u8; LANES] = [1, 2, 4, 16, 1, 1];

/// How likely a fault is in a feature, where one in an entity that ran has 1.
const REPEATED_WEIGHT: f32 = 2.0;
const TURNED_WEIGHT: f32 = 0.125;

/// A row of [`Features::weights`] and which of its lanes a test has, packed as the high and the low
/// bits.
#[derive(Clone, Copy)]
pub struct RowMask(u32);

impl RowMask {
    fn new(row: u32, lanes: u8) -> Self {
        let shifted = row.checked_mul(1 << LANES).expect("fewer than 2^26 entities run");
        Self(shifted | u32::from(lanes))
    }

    /// Keeps only those lanes that are also in `mask`.
    fn restricted_to(self, mask: u8) -> Self {
        Self(self.0 & (u32::MAX << LANES | u32::from(mask)))
    }

    pub fn row(self) -> usize {
        self.0 as usize >> LANES
    }

    /// A bit for each lane.
    pub fn mask(self) -> usize {
        self.0 as usize % (1 << LANES)
    }

    pub fn lanes(self) -> impl Iterator<Item = usize> {
        lanes(self.mask() as u8)
    }
}

pub struct Features {
    /// A row for each entity that has a feature that is kept. The other features weigh nothing.
    pub weights: Vec<[f32; LANES]>,
    /// The same rows, with each entity counted by its learned chance, if there is one.
    pub used: Option<Vec<[f32; LANES]>>,
    /// The features of each test, in ascending order of row.
    pub held: Vec<Box<[RowMask]>>,
}

impl Features {
    pub fn of(spectra: &[&Spectrum], entities: usize, chances: Option<&[f32]>) -> Self {
        // A feature's signature is the sum of the keys of its tests. This loop is hot, so it
        // multiplies by the feature's bit where it could branch.
        let mut signatures = vec![[0u64; LANES]; entities];
        for (spectrum, key) in spectra.iter().zip(keys()) {
            visit(spectrum, |entity, mask| {
                for (lane, signature) in signatures[entity].iter_mut().enumerate() {
                    *signature = signature.wrapping_add(key * u64::from(mask >> lane & 1));
                }
            });
        }
        let mut weights = merged_weights(&signatures, |_, _| 1.0);
        let used = chances.map(|chances| {
            let weights_in_use =
                merged_weights(&signatures, |entity, lane| repeated(chances[entity], lane));
            weights_in_use
                .into_iter()
                .zip(&weights)
                .filter(|(_, row)| **row != [0.0; LANES])
                .map(|(used, _)| used)
                .collect()
        });
        drop(signatures);

        // Rows without weight are dropped, so each entity needs its new row and the lanes that are
        // kept.
        let mut kept = Vec::with_capacity(entities);
        let mut next_row = 0;
        for row in &weights {
            let mask = mask(row.map(|weight| weight > 0.0));
            kept.push(RowMask::new(next_row, mask));
            if mask != 0 {
                next_row += 1;
            }
        }
        weights.retain(|row| *row != [0.0; LANES]);

        let mut list = Vec::new();
        let held = spectra.iter().map(|spectrum| {
            list.clear();
            visit(spectrum, |entity, mask| {
                let held = kept[entity].restricted_to(mask);
                if held.mask() != 0 {
                    list.push(held);
                }
            });
            list.as_slice().into()
        });
        Self { weights, used, held: held.collect() }
    }
}

/// From the chance that a use runs an entity, the chance that it does so as often as a lane asks:
/// the odds are that many times smaller.
fn repeated(chance: f32, lane: usize) -> f32 {
    chance / (chance + f32::from(TIMES[lane]) * (1.0 - chance))
}

/// Gives the first feature of each signature the weight of all that share it. More code holds more
/// faults, but they are found together, so n entities weigh √n. An entity counts as much in a lane
/// as `share` says.
fn merged_weights(
    signatures: &[[u64; LANES]],
    share: impl Fn(usize, usize) -> f32,
) -> Vec<[f32; LANES]> {
    let mut weights = vec![[0f32; LANES]; signatures.len()];
    let mut firsts: FxHashMap<u64, RowMask> = FxHashMap::default();
    // Lane by lane, so that a feature which stands for code is in the lane `RAN`.
    for lane in 0..LANES {
        for (entity, signatures) in (0..).zip(signatures).filter(|(_, row)| row[lane] != 0) {
            let first =
                *firsts.entry(signatures[lane]).or_insert_with(|| RowMask::new(entity, 1 << lane));
            let weight = &mut weights[first.row()][first.mask().trailing_zeros() as usize];
            let share = share(entity as usize, lane);
            *weight = match lane {
                RAN => *weight + share,
                _ if REPEATED.contains(&lane) => weight.max(REPEATED_WEIGHT * share),
                _ => weight.max(TURNED_WEIGHT * share),
            };
        }
        if lane == RAN {
            for row in &mut weights {
                row[RAN] = row[RAN].sqrt();
            }
        }
    }
    weights
}

/// Calls `each` with every entity of a spectrum, and the mask of its features.
fn visit(spectrum: &Spectrum, mut each: impl FnMut(usize, u8)) {
    let mut counts = spectrum.counts().map(|(entity, count)| (entity.index(), count));
    let mut current = counts.next();
    let mut before = 0;
    while let Some((entity, count)) = current {
        current = counts.next();
        // A spectrum lists only the entities that ran. A neighbour that it lacks has the count 0.
        let after = match current {
            Some((next, count)) if next == entity + 1 => count,
            _ => 0,
        };
        let often = |lane: usize| count >= u64::from(TIMES[lane]);
        let has = [true, often(1), often(2), often(3), count > before, count > after];
        each(entity, mask(has));
        before = if after > 0 { count } else { 0 };
    }
}

fn mask(has: [bool; LANES]) -> u8 {
    has.iter().rev().fold(0, |mask, &has| mask << 1 | u8::from(has))
}

fn lanes(mut mask: u8) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        if mask == 0 {
            return None;
        }
        let lane = mask.trailing_zeros() as usize;
        // This clears the lowest bit that is set.
        mask &= mask - 1;
        Some(lane)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn features_of_the_same_tests_are_merged() {
        let coverage =
            crate::testing::coverage(&[[1, 1, 1, 1, 1, 0], [1, 1, 1, 1, 0, 0], [1, 1, 1, 1, 2, 0]]);
        let spectra: Vec<_> = coverage.spectra.iter().flatten().collect();
        let Features { weights, held, .. } = Features::of(&spectra, 6, None);
        // Four entities always run. Only one test stops after them, and one repeats the fifth.
        assert_eq!(
            weights,
            [
                [2.0, 0.0, 0.0, 0.0, 0.0, 0.0],
                [0.0, 0.0, 0.0, 0.0, 0.0, TURNED_WEIGHT],
                [1.0, REPEATED_WEIGHT, 0.0, 0.0, 0.0, 0.0]
            ]
        );
        let of = |test: usize| held[test].iter().map(|h| (h.row(), h.mask())).collect::<Vec<_>>();
        assert_eq!([0, 1, 2].map(of), [[(0, 1), (2, 1)], [(0, 1), (1, 32)], [(0, 1), (2, 3)]]);
    }
}
