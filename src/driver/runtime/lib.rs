//! The fixed part of the driver that `cargo covrel` generates: it takes batches of inputs from the
//! socket that is its stdin, calls an operation on each, and replies. It is a crate of its own so
//! that it is never instrumented. Nothing here is compiled into `cargo covrel` itself.

mod evidence;
mod wire;

use std::fmt::Debug;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::panic;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use wire::{CHECK_FAILED, OUTSIDE, PASSED};

/// Takes a buffer of the operation's length, and returns a status.
pub type Entry = unsafe extern "C-unwind" fn(*const u8) -> u8;

static ASK: AtomicU8 = AtomicU8::new(wire::RUN);
static PHASE: AtomicU8 = AtomicU8::new(BEFORE_CALL);
/// The result's text, or the derived values.
static DETAIL: Mutex<Vec<u8>> = Mutex::new(Vec::new());
static EVIDENCE: Mutex<Vec<u8>> = Mutex::new(Vec::new());
static PANIC: Mutex<String> = Mutex::new(String::new());

const BEFORE_CALL: u8 = 0;
const IN_CALL: u8 = 1;
const AFTER_CALL: u8 = 2;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn serve(entries: &[Entry]) {
    let mut socket = take_stdin();
    panic::set_hook(Box::new(|info| {
        evidence::panicked();
        *lock(&PANIC) = info.to_string().replacen(":\n", ": ", 1);
    }));
    let mut reply = Vec::new();
    let mut request = Vec::new();
    let mut send = |mut socket: &File, status: u8| {
        reply.clear();
        let (detail, evidence) = (&mut *lock(&DETAIL), &mut *lock(&EVIDENCE));
        for word in [status.into(), detail.len(), evidence.len()] {
            reply.extend_from_slice(&(word as u32).to_le_bytes());
        }
        reply.append(detail);
        reply.append(evidence);
        socket.write_all(&reply).expect("the parent listens");
    };
    evidence::layout(&mut lock(&EVIDENCE));
    send(&socket, PASSED);
    let mut header = [0; 16];
    while socket.read_exact(&mut header).is_ok() {
        let [ask, operation, count, len] =
            [0, 4, 8, 12].map(|at| u32::from_le_bytes(bytes(&header, at)) as usize);
        request.resize(count * len, 0);
        socket.read_exact(&mut request).expect("a request is whole");
        if ask as u8 == wire::FILTER {
            evidence::filter(&request);
            continue;
        }
        ASK.store(ask as u8, Relaxed);
        // Each reply is sent at once, so that a crash is blamed on the right input.
        for index in 0..count {
            send(&socket, run(entries[operation], &request[index * len..][..len]));
        }
    }
}

fn run(entry: Entry, input: &[u8]) -> u8 {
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
    evidence::begin();
}

#[no_mangle]
#[inline(never)]
pub extern "C" fn covrel_call_ends() {
    evidence::end(&mut lock(&EVIDENCE));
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
