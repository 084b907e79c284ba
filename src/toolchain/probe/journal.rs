//! A part of the recorder: adding entries to the journal that all processes of a test share.
//!
//! It takes no lock, so it works in a signal handler, and after a fork or another process's kill.

use core::ptr::{copy_nonoverlapping, null_mut};
use core::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU8};

use super::layout;

pub const GETPID: usize = 39;

/// Null in a program that no test has started.
pub static mut JOURNAL: *mut u8 = null_mut();
pub static mut PROCESS: u32 = 0;
/// See [`layout::IS_ALONE`].
pub static mut IS_ALONE: bool = false;

pub unsafe fn word(offset: usize) -> &'static AtomicU32 {
    &*JOURNAL.add(offset).cast()
}

/// Whether many threads could each add a few entries.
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
        // The size claims the place, so a reader can step over an entry that is never completed.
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

/// The test then counts as one that was not watched.
pub unsafe fn lose_call() {
    word(layout::HAS_LOST_CALL).store(1, SeqCst);
}

/// Makes a system call that the filter lets through. An error comes back as its negative number.
pub unsafe fn unstopped(number: usize, arguments: [usize; 5]) -> isize {
    system_call(number, arguments, layout::NOTED)
}

/// Waits until the observer has read the journal, as it does at every stop.
pub unsafe fn wait_for_observer() {
    const ACCESS: usize = 21;
    const EINTR: isize = 4;
    if IS_ALONE {
        return ask_observer();
    }
    while system_call(ACCESS, [b"/\0".as_ptr() as usize, 0, 0, 0, 0], 0) == -EINTR {}
}

unsafe fn ask_observer() {
    const FUTEX: usize = 202;
    const WAIT: usize = 0;
    const WAKE: usize = 1;
    const ETIMEDOUT: isize = 110;
    /// A `timespec`. An observer that has been killed must not hang the test.
    static PATIENCE: [i64; 2] = [20, 0];

    let asked = word(layout::ASKED);
    let answered = word(layout::ANSWERED);
    let address = |word: &AtomicU32| word as *const AtomicU32 as usize;
    let turn = asked.fetch_add(1, SeqCst) + 1;
    unstopped(FUTEX, [address(asked), WAKE, 1, 0, 0]);
    loop {
        let last = answered.load(SeqCst);
        if last >= turn {
            return;
        }
        if unstopped(FUTEX, [address(answered), WAIT, last as usize, PATIENCE.as_ptr() as usize, 0]) == -ETIMEDOUT {
            return give_up_on_observer();
        }
    }
}

pub unsafe fn give_up_on_observer() {
    lose_call();
    word(layout::ANSWERED).store(layout::NEVER_AGAIN, SeqCst);
}

unsafe fn system_call(number: usize, [a, b, c, d, e]: [usize; 5], sixth: u64) -> isize {
    let result;
    // The sixth must not stay in its register, where a later call with fewer arguments would have it.
    core::arch::asm!(
        "syscall",
        "xor r9d, r9d",
        inlateout("rax") number => result,
        in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") e,
        inlateout("r9") sixth => _,
        lateout("rcx") _, lateout("r11") _,
        options(nostack),
    );
    result
}
