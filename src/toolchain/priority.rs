//! Fitting an order into nextest's 201 priority levels.
//!
//! Within a level nextest runs tests in the order of their names, so a run of ascending names needs
//! only one level. <https://nexte.st/docs/configuration/test-priorities/>

const HIGHEST: i64 = 100;
const LEVELS: usize = 201;
/// When there are too many runs, the head of the order stays exact and the tail shares these.
const TAIL_LEVELS: usize = 40;

/// Cuts an order into levels, each with its priority.
pub fn priorities<T: Ord>(order: &[T]) -> impl Iterator<Item = (i64, &[T])> {
    let mut levels: Vec<&[T]> = order.chunk_by(|a, b| a < b).collect();
    if levels.len() > LEVELS {
        levels.truncate(LEVELS - TAIL_LEVELS);
        let head_length: usize = levels.iter().map(|level| level.len()).sum();
        let tail = &order[head_length..];
        levels.extend(tail.chunks(tail.len().div_ceil(TAIL_LEVELS)));
    }
    (0..).map(|level| HIGHEST - level).zip(levels)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ascending_runs_share_a_level() {
        let levels: Vec<_> = priorities(&[2, 5, 1, 3, 4, 0]).collect();
        assert_eq!(levels, [(100, &[2, 5][..]), (99, &[1, 3, 4]), (98, &[0])]);
    }

    #[test]
    fn a_long_order_keeps_its_head_exact_and_every_test() {
        let order: Vec<u32> = (0..5000).rev().collect();
        let levels: Vec<_> = priorities(&order).collect();
        assert!(levels.iter().all(|(priority, _)| (-100..=100).contains(priority)));
        assert!(levels[..161].iter().all(|(_, level)| level.len() == 1));
        assert_eq!(levels.iter().flat_map(|(_, level)| level.to_vec()).collect::<Vec<_>>(), order);
    }
}
