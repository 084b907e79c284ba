//! How many system calls the parent has refused this process and its children. It keeps the number
//! in a file, which is mapped here so that asking costs nothing.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use crate::wire;

/// Null if the calls are not confined.
static COUNT: AtomicPtr<u32> = AtomicPtr::new(std::ptr::null_mut());

pub fn watch() {
    extern "C" {
        fn mmap(
            at: *mut u32,
            len: usize,
            access: i32,
            flags: i32,
            fd: i32,
            from: isize,
        ) -> *mut u32;
    }
    const PROT_READ: i32 = 1;
    const MAP_SHARED: i32 = 1;
    let Some(path) = std::env::var_os(wire::REFUSALS_VARIABLE) else { return };
    let file = File::open(path).expect("the parent has made the file");
    // SAFETY: the kernel chooses the address, so nothing is mapped over.
    let count =
        unsafe { mmap(std::ptr::null_mut(), 4, PROT_READ, MAP_SHARED, file.as_raw_fd(), 0) };
    assert!(count as isize != -1, "cannot map a file in the target directory");
    COUNT.store(count, Relaxed);
}

pub fn count() -> u32 {
    let count = COUNT.load(Relaxed);
    if count.is_null() {
        return 0;
    }
    // SAFETY: the mapping is never undone, and the file never shrinks.
    u32::from_le(unsafe { count.read_volatile() })
}
