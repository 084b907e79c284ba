//! A part of the recorder: adding entries to the journal that all processes of a test share.
//!
//! It takes no lock, so it works in a signal handler, after a fork, and after another process is killed.

use core::ptr::{copy_nonoverlapping, null_mut};
use core::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicU8};

use super::layout;

/// Where the journal is mapped. It is null in a program that no test has started.
pub static mut JOURNAL: *mut u8 = null_mut();
/// The id of this process, which each entry carries.
pub static mut PROCESS: u32 = 0;

pub unsafe fn word(offset: usize) -> &'static AtomicU32 {
    &*JOURNAL.add(offset).cast()
}

/// Whether there is enough room left for many threads to add a few entries each.
pub unsafe fn has_room() -> bool {
    !JOURNAL.is_null() && (word(layout::TAIL).load(Relaxed) as usize) < layout::BYTES / 16 * 15
}

/// Returns false if there is no room.
pub unsafe fn add(kind: u8, found: u8, text: *const u8, length: usize) -> bool {
    let size = (layout::ENTRY_TEXT + length + 7) / 8 * 8;
    let tail = word(layout::TAIL);
    let entry = loop {
        let at = tail.load(Relaxed);
        if length > u16::MAX as usize || at as usize + size + 8 > layout::BYTES {
            return false;
        }
        // Writing the size claims the place, so a reader can step over an entry that is never completed.
        // Any thread then moves the tail past it, so none has to wait for the one that claimed it.
        let claimed = word(at as usize + layout::ENTRY_SIZE);
        let claim = claimed.compare_exchange(0, size as u32, Relaxed, Relaxed);
        let _ = tail.compare_exchange(at, at + claimed.load(Relaxed), Relaxed, Relaxed);
        if claim.is_ok() {
            break JOURNAL.add(at as usize);
        }
    };
    *entry.add(layout::ENTRY_FOUND) = found;
    *entry.add(layout::ENTRY_TEXT_LENGTH).cast() = length as u16;
    *entry.add(layout::ENTRY_PROCESS).cast() = PROCESS;
    copy_nonoverlapping(text, entry.add(layout::ENTRY_TEXT), length);
    (*entry.add(layout::ENTRY_KIND).cast::<AtomicU8>()).store(kind, Release);
    true
}

pub unsafe fn add_or_lose(kind: u8, found: u8, text: *const u8, length: usize) {
    if !add(kind, found, text, length) {
        lose_call();
    }
}

/// Marks the journal as incomplete. The test then counts as one that was not watched.
pub unsafe fn lose_call() {
    word(layout::HAS_LOST_CALL).store(1, SeqCst);
}

pub unsafe fn give_up_on_observer() {
    lose_call();
    word(layout::ANSWERED).store(layout::NEVER_AGAIN, SeqCst);
}

/// Names a process of the test. The observer follows the test until each such process has ended.
pub unsafe fn note_process(process: u32) {
    add_or_lose(layout::HAS_PROCESS, 0, process.to_ne_bytes().as_ptr(), 4);
}

pub unsafe fn note_variable(name: *const u8, length: usize) {
    if !is_repeat(name, length) && !add(layout::READS_VARIABLE, 0, name, length) {
        word(layout::HAS_OVERFLOWED).store(1, Relaxed);
    }
}

/// Whether this variable has been noted before, so that a loop does not fill the journal. The first calls
/// are always noted, because their order shows which are the harness's and which are the test's.
unsafe fn is_repeat(name: *const u8, length: usize) -> bool {
    const ALWAYS_NOTED: u32 = 64;
    const FREE: AtomicU64 = AtomicU64::new(0);
    static CALLS: AtomicU32 = AtomicU32::new(0);
    static NOTED: [AtomicU64; 256] = [FREE; 256];

    if CALLS.load(Relaxed) < ALWAYS_NOTED {
        CALLS.fetch_add(1, Relaxed);
        return false;
    }
    // FNV-1a.
    let mut hash = 0xcbf2_9ce4_8422_2325u64;
    for at in 0..length {
        hash = (hash ^ *name.add(at) as u64).wrapping_mul(0x100_0000_01b3);
    }
    for step in 0..8 {
        let slot = NOTED.get_unchecked((hash as usize).wrapping_add(step) % 256);
        match slot.compare_exchange(0, hash, Relaxed, Relaxed) {
            Ok(_) => return false,
            Err(known) if known == hash => return true,
            Err(_) => {}
        }
    }
    false
}
