//! A part of the recorder: noting each variable that the program asks for.
//!
//! `--wrap` would miss the C library's own calls of `getenv`, as for `TZ` or `PATH`, and those of shared
//! libraries. So we overwrite the start of the function itself with a jump to ours.

use core::ffi::c_int;
use core::ptr::{copy_nonoverlapping, null};

use super::journal;
use super::kernel::unstopped;

extern "C" {
    static mut environ: *const *const u8;
    fn getenv(name: *const u8) -> *const u8;
    fn clearenv() -> c_int;
    fn strlen(text: *const core::ffi::c_char) -> usize;
}

/// Redirects `getenv` to ours. Returns false if it cannot, and the test then depends on every variable.
pub unsafe fn stand_in_for_getenv() -> bool {
    const MPROTECT: usize = 10;
    const READ_AND_RUN: usize = 1 | 4;
    const WRITE: usize = 2;
    /// In the C library, `getenv` lies near `clearenv`. If it does not, something else has replaced it.
    const NEARBY: usize = 1 << 16;

    let entry = getenv as *const () as usize;
    if entry.abs_diff(clearenv as *const () as usize) > NEARBY {
        return false;
    }
    #[repr(C, packed)]
    struct Jump([u8; 6], usize, [u8; 2]);
    // endbr64; movabs rax, ADDRESS; jmp rax
    let jump = Jump([0xf3, 0x0f, 0x1e, 0xfa, 0x48, 0xb8], noting_getenv as *const () as usize, [0xff, 0xe0]);
    let page = entry & !0xfff;
    let protect = |rights| unstopped(MPROTECT, [page, entry + 16 - page, rights, 0, 0]) == 0;
    if !protect(READ_AND_RUN | WRITE) {
        return false;
    }
    copy_nonoverlapping(&jump, entry as *mut Jump, 1);
    protect(READ_AND_RUN);
    true
}

unsafe extern "C" fn noting_getenv(name: *const u8) -> *const u8 {
    let length = strlen(name.cast());
    journal::note_variable(name, length);
    if length == 0 {
        null()
    } else {
        find(environ, name, length)
    }
}

/// The value of a variable, or null.
pub unsafe fn find(mut entries: *const *const u8, name: *const u8, length: usize) -> *const u8 {
    while !entries.is_null() && !(*entries).is_null() {
        let entry = *entries;
        let mut same = 0;
        while same < length && *entry.add(same) == *name.add(same) {
            same += 1;
        }
        if same == length && *entry.add(length) == b'=' {
            return entry.add(length + 1);
        }
        entries = entries.add(1);
    }
    null()
}
