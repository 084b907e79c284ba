//! Evidence from SanitizerCoverage: the blocks that a call ran on its own thread, in order, each as
//! the `u32` that the parent chose for it.

use std::cell::Cell;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};

/// A longer trace is cut off.
const LONGEST: usize = 1 << 20;

static GUARDS: AtomicPtr<u32> = AtomicPtr::new(std::ptr::null_mut());
/// For each guard, its block's address and whether that block starts a function.
static TABLE: AtomicPtr<[usize; 2]> = AtomicPtr::new(std::ptr::null_mut());
static BLOCKS: AtomicUsize = AtomicUsize::new(0);
static mut TRACE: [u32; LONGEST] = [0; LONGEST];

thread_local! {
    /// Where the next block goes. Past the end unless this thread is in the call.
    static NEXT: Cell<usize> = const { Cell::new(usize::MAX) };
}

#[no_mangle]
extern "C" fn __sanitizer_cov_trace_pc_guard_init(first: *mut u32, end: *mut u32) {
    GUARDS.store(first, Relaxed);
    BLOCKS.store((end as usize - first as usize) / 4, Relaxed);
}

#[no_mangle]
extern "C" fn __sanitizer_cov_pcs_init(first: *mut [usize; 2], _end: *mut [usize; 2]) {
    TABLE.store(first, Relaxed);
}

#[no_mangle]
extern "C" fn __sanitizer_cov_trace_pc_guard(guard: &u32) {
    if *guard != 0 {
        record(*guard);
    }
}

fn record(number: u32) {
    if NEXT.get() < LONGEST {
        // SAFETY: only the thread that makes the call gets here.
        unsafe { TRACE[NEXT.get()] = number };
        NEXT.set(NEXT.get() + 1);
    }
}

/// A panic leaves a block halfway, which nothing else would show if it is then caught.
pub fn panicked() {
    record(0);
}

/// An `i64` for each block: 0, or if it starts a function, its distance from `covrel_call_begins`.
pub fn layout(out: &mut Vec<u8>) {
    for block in 0..BLOCKS.load(Relaxed) {
        // SAFETY: the table has a row for each guard.
        let [address, flags] = unsafe { *TABLE.load(Relaxed).add(block) };
        let distance = address as i64 - crate::covrel_call_begins as *const () as i64;
        out.extend_from_slice(&if flags & 1 == 1 { distance } else { 0 }.to_le_bytes());
    }
}

pub fn filter(numbers: &[u8]) {
    for block in 0..BLOCKS.load(Relaxed) {
        let number = u32::from_le_bytes(crate::bytes(numbers, 4 * block));
        // SAFETY: the guard exists, and no call is running.
        unsafe { GUARDS.load(Relaxed).add(block).write(number) };
    }
}

pub fn begin() {
    NEXT.set(0);
}

/// A trace that was cut off ends in 0.
pub fn end(out: &mut Vec<u8>) {
    let len = NEXT.replace(usize::MAX);
    // SAFETY: recording has stopped.
    out.extend((0..len).flat_map(|at| unsafe { TRACE[at] }.to_le_bytes()));
    if len == LONGEST {
        out.extend([0; 4]);
    }
}
