//! A part of the recorder: its own system calls, and waiting for the observer.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;

use super::journal::{give_up_on_observer, word};
use super::layout;

pub const GETPID: usize = 39;

/// See [`layout::IS_ALONE`].
pub static mut IS_ALONE: bool = false;

/// Makes a system call that the filter lets through. An error comes back as its negative number.
pub unsafe fn unstopped(number: usize, arguments: [usize; 5]) -> isize {
    system_call(number, arguments, layout::NOTED)
}

/// Waits until the observer has read the journal. It does that whenever a call is stopped, so any
/// harmless call that the filter stops will do.
pub unsafe fn wait_for_observer() {
    const ACCESS: usize = 21;
    const EINTR: isize = 4;
    if IS_ALONE {
        return ask_observer();
    }
    while system_call(ACCESS, [b"/\0".as_ptr() as usize, 0, 0, 0, 0], 0) == -EINTR {}
}

/// Without a filter, wakes the observer and waits for its answer on words in the journal.
/// <https://man7.org/linux/man-pages/man2/futex.2.html>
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

unsafe fn system_call(number: usize, [a, b, c, d, e]: [usize; 5], sixth: u64) -> isize {
    let result;
    // The sixth argument is cleared afterwards. Otherwise a later call with fewer arguments would still
    // have our mark in that register, and the filter would let it through.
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
