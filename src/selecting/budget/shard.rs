//! Splitting a selection among machines, so that all end at about the same time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::model::Shard;
use crate::selecting::strategy::Pick;

/// One shard's picks, in their order. Tests are dealt out longest first, each to the shard that has
/// least so far.
pub fn take(picks: Vec<Pick>, seconds: Option<&[f64]>, shard: &Shard) -> Vec<Pick> {
    let micros =
        |pick: &Pick| seconds.map_or(1, |seconds| (seconds[pick.test.index()] * 1e6) as u64);
    let mut longest_first: Vec<_> = picks.iter().enumerate().collect();
    longest_first.sort_by_key(|(_, pick)| Reverse(micros(pick)));
    let mut loads: BinaryHeap<_> =
        (1..=shard.total).map(|number| Reverse((0u64, number))).collect();
    let mut is_ours = vec![false; picks.len()];
    for (rank, pick) in longest_first {
        let mut lightest = loads.peek_mut().expect("there is at least one shard");
        let Reverse((load, number)) = &mut *lightest;
        *load = load.saturating_add(micros(pick));
        is_ours[rank] = *number == shard.number;
    }
    picks.into_iter().zip(is_ours).filter_map(|(pick, is_ours)| is_ours.then_some(pick)).collect()
}
