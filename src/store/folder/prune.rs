//! Removing old parcels from a folder. Losing one only ever makes a test run.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};

use super::parcel::{DRAFT, Parcel, ParcelId};
use super::{FolderListing, files_in};
use crate::error::Result;
use crate::store::logs;
use crate::toolchain::side_file;

/// No job takes this long to write or to copy a file.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Copy)]
pub struct PruneLimits {
    pub age: Option<Duration>,
    pub bytes: Option<u64>,
}

/// How many files there are, and their size.
#[derive(Default)]
pub struct FileTally {
    pub files: usize,
    pub bytes: u64,
}

/// What pruning goes by.
struct PruneCandidate<'a> {
    id: ParcelId,
    age: Duration,
    size: u64,
    has_failures: bool,
    /// See [`ParcelHead::sources`](super::parcel::Head::sources).
    sources: &'a [ParcelId],
}

/// Removes the parcels beyond the `limits`. Returns what is removed, and what is kept. Files that
/// are not ours stay.
pub fn prune(folder: &Utf8PathBuf, limits: PruneLimits) -> Result<[FileTally; 2]> {
    let listing = FolderListing::of([folder])?;
    let now = logs::now();
    let candidates = listing.parcels.iter().map(|Parcel { id, head, size, .. }| PruneCandidate {
        id: *id,
        age: Duration::from_millis(now.saturating_sub(head.at)),
        size: *size,
        has_failures: head.failures.is_some(),
        sources: &head.sources,
    });
    let to_keep = to_keep(&candidates.collect::<Vec<_>>(), limits);

    // A newer release can still use its files, so they go by the age that was asked for.
    let patience = limits.age.unwrap_or(ABANDONED_AFTER).max(ABANDONED_AFTER);
    let mut unusable = files_in(folder)?;
    unusable.retain(|path| path.file_name().is_some_and(|name| name.starts_with(DRAFT)));
    unusable.extend(listing.unusable.iter().map(|(_, path, _)| path.clone()));
    let mut files: Vec<(&Utf8Path, bool)> =
        unusable.iter().map(|path| (&**path, !is_older(path, patience))).collect();
    // The oldest go first, so that a kill leaves no pass without the failure that has cancelled it.
    let parcels = listing.parcels.iter().rev();
    files.extend(parcels.map(|parcel| (&*parcel.path, to_keep.contains(&parcel.id))));

    let mut removed = FileTally::default();
    let mut kept = FileTally::default();
    for (path, is_kept) in files {
        let tally = if is_kept { &mut kept } else { &mut removed };
        tally.files += 1;
        tally.bytes += path.metadata().map_or(0, |file| file.len());
        if !is_kept {
            side_file::remove(path.as_ref())?;
        }
    }
    Ok([removed, kept])
}

fn is_older(path: &Utf8Path, age: Duration) -> bool {
    let modified = path.metadata().and_then(|file| file.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|elapsed| elapsed > age))
}

/// As many of the latest parcels as fit, with those that hold their pieces. A failure stays for as long
/// as any older parcel does, since that may have a pass which it has cancelled.
fn to_keep(latest_first: &[PruneCandidate<'_>], limits: PruneLimits) -> BTreeSet<ParcelId> {
    let positions: BTreeMap<ParcelId, usize> =
        latest_first.iter().map(|candidate| candidate.id).zip(0..).collect();
    let mut kept = BTreeSet::new();
    let mut size = 0;
    // All failures before this position are kept.
    let mut oldest = 0;
    for (position, candidate) in latest_first.iter().enumerate() {
        let sources = candidate.sources.iter().filter_map(|id| positions.get(id).copied());
        let mut needed: BTreeSet<usize> = sources.chain([position]).collect();
        let end = needed.last().map_or(oldest, |&last| last.max(oldest));
        needed.extend((oldest..end).filter(|&between| latest_first[between].has_failures));
        needed.retain(|position| !kept.contains(position));
        size += needed.iter().map(|&position| latest_first[position].size).sum::<u64>();
        if limits.age.is_some_and(|age| candidate.age > age)
            || limits.bytes.is_some_and(|bytes| size > bytes)
        {
            break;
        }
        kept.extend(needed);
        oldest = end;
    }
    kept.into_iter().map(|position| latest_first[position].id).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Five parcels of 10 bytes, a day apart. The latest has pieces in the fourth, and the third a failure.
    fn kept(days: Option<u64>, bytes: Option<u64>) -> Vec<u128> {
        let day = Duration::from_secs(24 * 60 * 60);
        let candidate = |position: u32| PruneCandidate {
            id: ParcelId(position.into()),
            age: day * position,
            size: 10,
            has_failures: position == 2,
            sources: if position == 0 { &[ParcelId(3)] } else { &[] },
        };
        let candidates: Vec<_> = (0..5).map(candidate).collect();
        let limits = PruneLimits { age: days.map(|days| day * days as u32), bytes };
        to_keep(&candidates, limits).into_iter().map(|id| id.0).collect()
    }

    #[test]
    fn a_parcel_keeps_its_pieces_and_the_failures_since_them() {
        assert_eq!(kept(Some(0), None), [0, 2, 3]);
        assert_eq!(kept(Some(9), None), [0, 1, 2, 3, 4]);
        assert_eq!(kept(None, Some(45)), [0, 1, 2, 3]);
        assert_eq!(kept(Some(9), Some(29)), []);
    }
}
