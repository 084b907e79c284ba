//! The threads that a call starts. A panic in one fails the call, even if nothing joins the thread.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use crate::lock;

/// The wait for a call's threads is never cut to less.
const SHORTEST_WAIT: Duration = Duration::from_millis(1);
/// A scoped thread ends just after its scope, far sooner than the shortest sleep would.
const SPINNING: Duration = Duration::from_micros(200);

/// Whether there is anything in `STARTED` or `PANIC`. Most calls need look no further.
static HAS_NEWS: AtomicBool = AtomicBool::new(false);
/// For each thread that the running call has started, something that the thread holds until it ends.
static STARTED: Mutex<Vec<Weak<()>>> = Mutex::new(Vec::new());
static PANIC: Mutex<Option<String>> = Mutex::new(None);
/// How often a call's threads have outlasted the wait.
static VAIN_WAITS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    pub static MAKES_CALLS: Cell<bool> = const { Cell::new(false) };
    static ALIVE: Cell<Option<Arc<()>>> = const { Cell::new(None) };
}

pub fn panicked(message: String) {
    lock(&PANIC).get_or_insert(message);
    HAS_NEWS.store(true, Relaxed);
}

/// Waits for the threads that were started since the last time, and returns the first panic of any.
pub fn settle(patience: Duration) -> Option<String> {
    if !HAS_NEWS.load(Relaxed) {
        return None;
    }
    // A pool's threads never end. Code that leaves such threads again and again must not crawl.
    let halvings = VAIN_WAITS.load(Relaxed).min(16);
    let patience = (patience / (1 << halvings)).max(SHORTEST_WAIT);
    let started = Instant::now();
    while lock(&STARTED).iter().any(|thread| thread.strong_count() > 0) {
        let waited = started.elapsed();
        if waited >= patience {
            VAIN_WAITS.fetch_add(1, Relaxed);
            break;
        } else if waited < SPINNING {
            std::thread::yield_now();
        } else {
            std::thread::sleep(SPINNING);
        }
    }
    HAS_NEWS.store(false, Relaxed);
    lock(&STARTED).clear();
    lock(&PANIC).take()
}

/// std has no hook for a new thread, so this stands in for the C library's function. In a static
/// program there would be no way to find the real one.
#[cfg(not(target_feature = "crt-static"))]
mod starting {
    use std::ffi::{c_char, c_void};

    use super::*;

    type Pointer = *mut c_void;
    /// `pthread_exit` unwinds through it.
    type Routine = unsafe extern "C-unwind" fn(Pointer) -> Pointer;
    type Create = unsafe extern "C" fn(Pointer, Pointer, Routine, Pointer) -> i32;

    const RTLD_NEXT: isize = -1;

    struct Start {
        routine: Routine,
        argument: Pointer,
        alive: Arc<()>,
    }

    #[no_mangle]
    unsafe extern "C" fn pthread_create(
        thread: Pointer,
        attributes: Pointer,
        routine: Routine,
        argument: Pointer,
    ) -> i32 {
        extern "C" {
            fn dlsym(library: isize, name: *const c_char) -> Option<Create>;
        }
        let create = dlsym(RTLD_NEXT, c"pthread_create".as_ptr()).expect("the C library has it");
        let alive = Arc::new(());
        lock(&STARTED).push(Arc::downgrade(&alive));
        HAS_NEWS.store(true, Relaxed);
        let start = Box::into_raw(Box::new(Start { routine, argument, alive }));
        let code = create(thread, attributes, begin, start.cast());
        if code != 0 {
            drop(Box::from_raw(start));
        }
        code
    }

    unsafe extern "C-unwind" fn begin(start: Pointer) -> Pointer {
        let Start { routine, argument, alive } = *Box::from_raw(start.cast::<Start>());
        ALIVE.set(Some(alive));
        routine(argument)
    }
}
