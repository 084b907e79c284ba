//! The fixed part of the driver that `cargo covrel` generates: it takes batches of inputs from the
//! socket that is its stdin, calls an operation on each, and replies. It is a crate of its own so
//! that it is never instrumented. Nothing here is compiled into `cargo covrel` itself.

#[cfg(feature = "counters")]
mod counters;
#[cfg(feature = "edges")]
mod edges;
mod refusals;
pub mod returned;
mod threads;
#[cfg(feature = "trace")]
mod trace;
mod wire;

use std::fmt::Debug;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::panic;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use wire::{CHECK_FAILED, OUTSIDE, PASSED};

/// Takes a buffer of the operation's length, and returns a status.
pub type Entry = unsafe extern "C-unwind" fn(*const u8) -> u8;

static ASK: AtomicU8 = AtomicU8::new(wire::RUN);
static PHASE: AtomicU8 = AtomicU8::new(BEFORE_CALL);
/// The result's text, or the derived values.
static DETAIL: Mutex<Vec<u8>> = Mutex::new(Vec::new());
static TRACE: Mutex<Vec<u8>> = Mutex::new(Vec::new());
static COUNTERS: Mutex<Vec<u8>> = Mutex::new(Vec::new());
static PANIC: Mutex<String> = Mutex::new(String::new());

const BEFORE_CALL: u8 = 0;
const IN_CALL: u8 = 1;
const AFTER_CALL: u8 = 2;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Each entry comes with the bytes that it may allocate, and the microseconds for which its threads
/// are waited for.
pub fn serve(entries: &[(Entry, u64, u64)]) {
    let mut socket = take_stdin();
    refusals::watch();
    threads::MAKES_CALLS.set(true);
    panic::set_hook(Box::new(|info| {
        #[cfg(feature = "trace")]
        trace::panicked();
        let message = info.to_string().replacen(":\n", ": ", 1);
        if threads::MAKES_CALLS.get() {
            *lock(&PANIC) = message;
        } else {
            threads::panicked(message);
        }
    }));
    let mut reply = Vec::new();
    let mut request = Vec::new();
    let mut send = |mut socket: &File, status: u8| {
        reply.clear();
        let detail = &mut *lock(&DETAIL);
        let trace = &mut *lock(&TRACE);
        let counters = &mut *lock(&COUNTERS);
        let refusals = refusals::count() as usize;
        for word in [status.into(), refusals, detail.len(), trace.len(), counters.len()] {
            reply.extend_from_slice(&(word as u32).to_le_bytes());
        }
        reply.append(detail);
        reply.append(trace);
        reply.append(counters);
        socket.write_all(&reply).expect("the parent listens");
    };
    #[cfg(feature = "trace")]
    trace::layout(&mut lock(&TRACE));
    #[cfg(feature = "counters")]
    counters::layout(&mut lock(&COUNTERS));
    send(&socket, PASSED);
    let mut header = [0; 16];
    while socket.read_exact(&mut header).is_ok() {
        let [ask, operation, count, len] =
            [0, 4, 8, 12].map(|at| u32::from_le_bytes(bytes(&header, at)) as usize);
        request.resize(count * len, 0);
        socket.read_exact(&mut request).expect("a request is whole");
        #[cfg(feature = "trace")]
        if ask as u8 == wire::FILTER {
            trace::filter(&request);
            continue;
        }
        ASK.store(ask as u8, Relaxed);
        let (entry, memory, patience) = entries[operation];
        let patience = Duration::from_micros(patience);
        limit_memory(memory);
        #[cfg(feature = "edges")]
        if matches!(ask as u8, wire::SIFT | wire::SIFT_WITH_ROUTES) {
            let inputs = (0..count).map(|index| &request[index * len..][..len]);
            let statuses = inputs.map(|input| run(entry, input, patience));
            let mut routes = (ask as u8 == wire::SIFT_WITH_ROUTES).then(Vec::new);
            *lock(&DETAIL) = edges::sift(statuses, routes.as_mut());
            *lock(&TRACE) = routes.unwrap_or_default();
            send(&socket, PASSED);
            continue;
        }
        // Each reply is sent at once, so that a crash is blamed on the right input.
        for index in 0..count {
            send(&socket, run(entry, &request[index * len..][..len], patience));
        }
    }
}

fn run(entry: Entry, input: &[u8], patience: Duration) -> u8 {
    let status = run_on_this_thread(entry, input);
    let Some(mut message) = threads::settle(patience) else { return status };
    if PHASE.load(Relaxed) == BEFORE_CALL {
        return status;
    }
    // If this thread has panicked too, that is most likely from joining the other.
    if status != wire::PANICKED {
        message += wire::IN_ANOTHER_THREAD;
    }
    *lock(&DETAIL) = message.into_bytes();
    wire::PANICKED
}

fn run_on_this_thread(entry: Entry, input: &[u8]) -> u8 {
    PHASE.store(BEFORE_CALL, Relaxed);
    // SAFETY: the parent sends buffers of the length that the entry was generated for.
    let ended = panic::catch_unwind(|| unsafe { entry(input.as_ptr()) });
    match (ended, PHASE.load(Relaxed)) {
        (Ok(status), _) => status,
        (Err(_), BEFORE_CALL) => OUTSIDE,
        (Err(_), phase) => {
            if phase == IN_CALL {
                covrel_call_ends();
            }
            *lock(&DETAIL) = std::mem::take(&mut *lock(&PANIC)).into_bytes();
            wire::PANICKED
        }
    }
}

/// An allocation past the limit fails, which aborts.
fn limit_memory(bytes: u64) {
    extern "C" {
        fn getrlimit(resource: i32, limits: *mut [usize; 2]) -> i32;
        fn setrlimit(resource: i32, limits: *const [usize; 2]) -> i32;
    }
    const RLIMIT_DATA: i32 = 2;
    let mut limits = [0; 2];
    // SAFETY: on a 64-bit system, a soft and a hard limit are two words.
    unsafe {
        if cfg!(target_pointer_width = "64") && getrlimit(RLIMIT_DATA, &mut limits) == 0 {
            setrlimit(RLIMIT_DATA, &[limits[1].min(bytes as usize), limits[1]]);
        }
    }
}

/// Beside a trace, counters are read only when they are asked for.
#[cfg(feature = "counters")]
fn is_counting() -> bool {
    !cfg!(feature = "trace") || ASK.load(Relaxed) == wire::OBSERVE
}

/// Moves the socket out of reach of code that reads stdin.
fn take_stdin() -> File {
    extern "C" {
        fn dup2(from: i32, to: i32) -> i32;
    }
    let socket = std::io::stdin().as_fd().try_clone_to_owned().expect("stdin is open");
    let nothing = File::open("/dev/null").expect("/dev/null exists");
    // SAFETY: both descriptors are open, and nothing holds data that was read from stdin.
    unsafe { dup2(nothing.as_raw_fd(), 0) };
    socket.into()
}

#[no_mangle]
#[inline(never)]
pub extern "C" fn covrel_call_begins() {
    PHASE.store(IN_CALL, Relaxed);
    #[cfg(feature = "counters")]
    if is_counting() {
        counters::begin();
    }
    #[cfg(feature = "trace")]
    trace::begin();
}

#[no_mangle]
#[inline(never)]
pub extern "C" fn covrel_call_ends() {
    #[cfg(feature = "trace")]
    trace::end(&mut lock(&TRACE));
    #[cfg(feature = "counters")]
    if is_counting() {
        counters::end(&mut lock(&COUNTERS));
    }
    PHASE.store(AFTER_CALL, Relaxed);
}

/// Makes the call. All that is measured starts at an instance of this function.
pub fn measure<T>(call: impl FnOnce() -> T) -> T {
    covrel_call_begins();
    let result = call();
    covrel_call_ends();
    result
}

pub fn bytes<const N: usize>(buffer: &[u8], at: usize) -> [u8; N] {
    let mut bytes = [0; N];
    bytes.copy_from_slice(&buffer[at..at + N]);
    bytes
}

/// The text whose length stands at `at`, if that length is allowed.
pub fn text(buffer: &[u8], at: usize, min_len: u32, max_len: u32) -> Option<Vec<u8>> {
    let claimed = u32::from_le_bytes(bytes(buffer, at));
    // Counting up makes each length a branch of its own, and so a constant to an interpreter.
    let mut len = min_len;
    while len != claimed {
        if len == max_len {
            return None;
        }
        len += 1;
    }
    Some(buffer[at + 4..][..len as usize].to_vec())
}

pub fn derives_only() -> bool {
    ASK.load(Relaxed) == wire::DERIVE
}

pub fn derived(bytes: &[u8]) {
    lock(&DETAIL).extend_from_slice(bytes);
}

pub fn derived_text(bytes: &[u8]) {
    derived(&(bytes.len() as u32).to_le_bytes());
    derived(bytes);
}

/// `(&Shown(&result)).describe()` finds [`WithDebug`] if it can, and [`WithoutDebug`] if not.
pub struct Shown<'a, T>(pub &'a T);

pub trait WithDebug {
    fn describe(&self);
}

impl<T: Debug> WithDebug for Shown<'_, T> {
    fn describe(&self) {
        if ASK.load(Relaxed) == wire::DESCRIBE {
            let text = panic::catch_unwind(panic::AssertUnwindSafe(|| format!("{:?}", self.0)));
            *lock(&DETAIL) = text.unwrap_or_default().into_bytes();
        }
    }
}

pub trait WithoutDebug {
    fn describe(&self) {}
}

impl<T> WithoutDebug for &Shown<'_, T> {}
