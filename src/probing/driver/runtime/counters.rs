//! Evidence from `-Cinstrument-coverage`: each counter that a call moved, as a `u32` index and a
//! `u64` count.

extern "C" {
    fn __llvm_profile_begin_counters() -> *mut u64;
    fn __llvm_profile_end_counters() -> *mut u64;
    fn __llvm_profile_get_size_for_buffer() -> u64;
    fn __llvm_profile_write_buffer(buffer: *mut u8) -> i32;
}

fn counters() -> &'static mut [u64] {
    // SAFETY: the two pointers bound the counters' section. Each slice is dropped before any
    // instrumented code runs on this thread.
    unsafe {
        let first = __llvm_profile_begin_counters();
        let len = __llvm_profile_end_counters().offset_from(first);
        std::slice::from_raw_parts_mut(first, len as usize)
    }
}

/// A raw profile in which each counter holds its own index plus one.
pub fn layout(out: &mut Vec<u8>) {
    counters().iter_mut().zip(1..).for_each(|(counter, number)| *counter = number);
    // SAFETY: the buffer has the size that the profiler asks for.
    unsafe {
        out.resize(__llvm_profile_get_size_for_buffer() as usize, 0);
        __llvm_profile_write_buffer(out.as_mut_ptr());
    }
}

pub fn begin() {
    let counters = counters();
    // SAFETY: the range is the slice's own. Unoptimized, `fill` would take far longer.
    unsafe { counters.as_mut_ptr().write_bytes(0, counters.len()) };
}

pub fn end(out: &mut Vec<u8>) {
    // Most counters are 0, and `==` on slices is fast even when this crate is not optimized.
    const ZEROS: [u64; 32] = [0; 32];
    for (number, chunk) in counters().chunks(ZEROS.len()).enumerate() {
        let mut at = if *chunk == ZEROS { chunk.len() } else { 0 };
        while at < chunk.len() {
            if chunk[at] != 0 {
                out.extend_from_slice(&((number * ZEROS.len() + at) as u32).to_le_bytes());
                out.extend_from_slice(&chunk[at].to_le_bytes());
            }
            at += 1;
        }
    }
}
