//! The numbers that `cargo covrel` and its driver agree on. Both compile this file.
//!
//! A request is four `u32`: what is asked, the operation, the number of buffers and their length.
//! The buffers follow. A reply is five `u32`: the status, the number of refusals so far, and the
//! lengths of the detail, the trace and the counters that follow. A worker starts with one reply,
//! which holds its layouts.

/// Names the file whose `u32` counts the system calls that a confined worker has been refused.
pub const REFUSALS_VARIABLE: &str = "COVREL_REFUSALS";
/// Ends the message of a panic that did not keep the call from returning.
pub const IN_ANOTHER_THREAD: &str = " (in another thread; the call returned)";

pub const RUN: u8 = 0;
pub const DESCRIBE: u8 = 1;
pub const DERIVE: u8 = 2;
/// One buffer, with the `u32` that each block is to be traced as; 0 leaves it out. No reply.
pub const FILTER: u8 = 3;
pub const OBSERVE: u8 = 4;
/// One reply for all buffers. Its detail has three `u32` for each that did something new: its
/// position, the number of edges that it took, and 1 if one of those was new.
pub const SIFT: u8 = 5;
/// The same, with a trace that has for each buffer a `u32` that counts its edges, and then their
/// numbers in ascending order. A call that did not pass has none.
pub const SIFT_WITH_ROUTES: u8 = 6;

pub const PASSED: u8 = 0;
pub const OUTSIDE: u8 = 1;
pub const CHECK_FAILED: u8 = 2;
pub const PANICKED: u8 = 3;
