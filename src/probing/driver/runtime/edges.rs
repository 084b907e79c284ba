//! Telling which calls did something new, by SanitizerCoverage's count of each edge.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};
use std::sync::Mutex;

use crate::{lock, refusals, wire, DETAIL};

/// Takes the place of the status of a call that was refused something.
const REFUSED: u8 = u8::MAX;
/// How many counters are skipped at once if none has counted.
const CHUNK: usize = 64;

static FIRST: AtomicPtr<u8> = AtomicPtr::new(std::ptr::NonNull::dangling().as_ptr());
static LEN: AtomicUsize = AtomicUsize::new(0);
/// For each edge, a bit for each magnitude that its count has had.
static MAGNITUDES: Mutex<Vec<u8>> = Mutex::new(Vec::new());
/// How many edges have been taken.
static KNOWN: AtomicUsize = AtomicUsize::new(0);
/// The status of each failure, and the place of a panic.
static FAILURES: Mutex<BTreeSet<(u8, Vec<u8>)>> = Mutex::new(BTreeSet::new());

#[no_mangle]
extern "C" fn __sanitizer_cov_8bit_counters_init(first: *mut u8, end: *mut u8) {
    FIRST.store(first, Relaxed);
    LEN.store(end as usize - first as usize, Relaxed);
}

/// `statuses` makes each call as it is asked for it. Returns the detail of the reply to
/// [`wire::SIFT`], and adds the edges of each call to `routes`.
pub fn sift(statuses: impl Iterator<Item = u8>, mut routes: Option<&mut Vec<u8>>) -> Vec<u8> {
    let mut magnitudes = lock(&MAGNITUDES);
    let mut news = Vec::new();
    magnitudes.resize(LEN.load(Relaxed), 0);
    let mut refused = refusals::count();
    for (position, mut status) in (0_u32..).zip(statuses) {
        let refused_before = std::mem::replace(&mut refused, refusals::count());
        if refused != refused_before {
            status = REFUSED;
        }
        // SAFETY: this is the counters' section, and the slice is dropped before the next call.
        let counts =
            unsafe { std::slice::from_raw_parts_mut(FIRST.load(Relaxed), magnitudes.len()) };
        if let Some(routes) = &mut routes {
            add_route(if status == wire::PASSED { counts } else { &[] }, routes);
        }
        let new_magnitudes = match status {
            wire::OUTSIDE => 0,
            wire::PASSED => note(counts, &mut magnitudes),
            // What only a failing call has run is still to be reached by one that passes.
            _ => {
                let mut place = std::mem::take(&mut *lock(&DETAIL));
                // Not every refusal is counted here, and one must not hide a bug at the same place.
                let text = String::from_utf8_lossy(&place);
                if text.contains("PermissionDenied") || text.contains("Permission denied") {
                    status = REFUSED;
                }
                place.truncate(place.windows(2).position(|two| two == b": ").unwrap_or(0));
                lock(&FAILURES).insert((status, place)).into()
            }
        };
        if new_magnitudes != 0 {
            let known = magnitudes.iter().filter(|&&seen| seen != 0).count();
            let has_new_edge = KNOWN.swap(known, Relaxed) < known;
            let edges = counts.iter().filter(|&&count| count != 0).count() as u32;
            news.extend(
                [position, edges, has_new_edge.into()].into_iter().flat_map(u32::to_le_bytes),
            );
        }
        counts.fill(0);
    }
    news
}

/// See [`wire::SIFT_WITH_ROUTES`].
fn add_route(counts: &[u8], routes: &mut Vec<u8>) {
    let start = routes.len();
    routes.extend([0; 4]);
    for (first, counts) in (0_u32..).step_by(CHUNK).zip(counts.chunks(CHUNK)) {
        if is_all_zero(counts) {
            continue;
        }
        for (edge, _) in (first..).zip(counts).filter(|(_, &count)| count != 0) {
            routes.extend(edge.to_le_bytes());
        }
    }
    let edges = ((routes.len() - start) / 4 - 1) as u32;
    routes[start..start + 4].copy_from_slice(&edges.to_le_bytes());
}

/// Most chunks are all zero, and a whole one is tested in a few vector instructions.
fn is_all_zero(counts: &[u8]) -> bool {
    <&[u8; CHUNK]>::try_from(counts).is_ok_and(|chunk| chunk.iter().fold(0, |any, n| any | n) == 0)
}

/// Returns the bits of the magnitudes that were new.
fn note(counts: &[u8], magnitudes: &mut [u8]) -> u8 {
    let mut new = 0;
    // This has no branch, so that it is compiled to vector instructions.
    let magnitude = |count: u8| {
        let above = |least: u8, bit: u8| if count >= least { bit } else { 0 };
        let bits = above(1, 1) | above(2, 2) | above(3, 4) | above(4, 8);
        let bits = bits | above(8, 16) | above(16, 32) | above(32, 64) | above(128, 128);
        bits ^ (bits >> 1)
    };
    for (counts, seen) in counts.chunks(CHUNK).zip(magnitudes.chunks_mut(CHUNK)) {
        if is_all_zero(counts) {
            continue;
        }
        for (&count, seen) in counts.iter().zip(seen) {
            new |= magnitude(count) & !*seen;
            *seen |= magnitude(count);
        }
    }
    new
}
