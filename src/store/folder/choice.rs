//! Which parcels are nearest to a job. A poor choice only ever makes tests run.

use std::collections::BTreeSet;

use super::likeness::Likeness;
use super::parcel::{ParcelHead, ParcelId};

/// How many versions of the source are read. A merge is near to its branch and to the main line, so
/// one is not enough.
const SOURCES_READ: usize = 3;
/// Of the nearest source, this many parcels are read even if a later one has read them. Their jobs may
/// have had other variables.
const ALWAYS_READ: usize = 3;
const MOST_READ: usize = 64;

/// The positions of the parcels that are worth reading for a `job`, the nearest first. `heads` must
/// be the latest first.
pub fn nearest(job: &Likeness, heads: &[(ParcelId, &ParcelHead)]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..heads.len()).collect();
    order.sort_by_cached_key(|&position| {
        let (_, head) = heads[position];
        job.distance(&head.likeness)
    });
    let mut sources: Vec<&Likeness> = Vec::new();
    let mut read_by_others = BTreeSet::new();
    let mut chosen = Vec::new();
    for position in order {
        let (id, head) = heads[position];
        if !sources.iter().any(|source| source.has_source_of(&head.likeness)) {
            // What has run on this very source has seen all that its neighbours had to give.
            let has_exact_match = sources.first().is_some_and(|nearest| *nearest == job);
            if sources.len() == SOURCES_READ || has_exact_match {
                continue;
            }
            sources.push(&head.likeness);
        }
        let is_always_read = sources[0].has_source_of(&head.likeness) && chosen.len() < ALWAYS_READ;
        if is_always_read || !read_by_others.contains(&id) {
            chosen.push(position);
        }
        read_by_others.extend(head.parents.iter().copied());
    }
    chosen.truncate(MOST_READ);
    if let Some(position) = best_collection(job, heads)
        && !chosen.contains(&position)
    {
        chosen.push(position);
    }
    chosen
}

/// The position of the parcel whose collection serves a `job` best.
pub fn best_collection(job: &Likeness, heads: &[(ParcelId, &ParcelHead)]) -> Option<usize> {
    heads
        .iter()
        .enumerate()
        .filter(|(_, (_, head))| head.has_collection)
        .min_by_key(|(_, (_, head))| {
            (!head.likeness.has_request_of(job), job.distance(&head.likeness))
        })
        .map(|(position, _)| position)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Key, Request, SourceTree};

    /// A source of ten files, of which these were edited.
    fn likeness(edited: &[usize]) -> Likeness {
        let file = |number| (format!("{number}.rs"), format!("{}", edited.contains(&number)));
        let source = SourceTree { hashes: (0..10).map(file).collect(), ..SourceTree::default() };
        Likeness::new(&Request::default(), &source, &Key::from_secret(b""))
    }

    /// Each parcel has its edits and its parents, and its position is its id.
    fn chosen(wanted: &[usize], parcels: &[(&[usize], &[u128])]) -> Vec<usize> {
        let head = |(edited, parents): &(&[usize], &[u128])| ParcelHead {
            at: 0,
            likeness: likeness(edited),
            has_collection: true,
            parents: parents.iter().copied().map(ParcelId).collect(),
            sources: Vec::new(),
            index: Default::default(),
            failures: None,
        };
        let heads: Vec<ParcelHead> = parcels.iter().map(head).collect();
        nearest(&likeness(wanted), &(0..).map(ParcelId).zip(&heads).collect::<Vec<_>>())
    }

    #[test]
    fn a_merge_reads_its_branch_and_the_main_line_though_others_are_newer() {
        let parcels: [(&[usize], &[u128]); 5] =
            [(&[6, 7, 8], &[]), (&[5, 9], &[]), (&[1], &[]), (&[2], &[]), (&[], &[])];
        assert_eq!(chosen(&[1, 2], &parcels), [2, 3, 4]);
        assert_eq!(chosen(&[2], &parcels), [3]);
    }

    #[test]
    fn all_jobs_that_ran_at_once_are_read_and_few_that_ran_in_turn() {
        assert_eq!(chosen(&[], &[(&[][..], &[][..]); 8]).len(), 8);
        let parents: Vec<[u128; 1]> = (1..=100).map(|earlier| [earlier]).collect();
        let in_turn: Vec<(&[usize], &[u128])> =
            parents.iter().map(|id| (&[][..], &id[..])).collect();
        assert_eq!(chosen(&[], &in_turn), [0, 1, 2]);
    }
}
