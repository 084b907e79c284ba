//! Cancelling a run from another thread, such that what has passed until then can be recorded.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::error::{Error, Result};
use crate::platform::watchdog;

static IS_CANCELLED: AtomicBool = AtomicBool::new(false);
static WAS_SIGNALLED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// See [`set_bystanders`].
static BYSTANDERS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Makes Ctrl-C cancel the run instead of ending this process. A second Ctrl-C still ends it.
pub fn on_signals() -> Result<()> {
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, WAS_SIGNALLED.clone())?;
        flag::register(signal, WAS_SIGNALLED.clone())?;
    }
    Ok(())
}

pub fn was_signalled() -> bool {
    WAS_SIGNALLED.load(Ordering::SeqCst)
}

/// Ends the build or the tests.
pub fn cancel() {
    IS_CANCELLED.store(true, Ordering::SeqCst);
    watchdog::end_children();
}

/// Undoes [`cancel`], so that the next run can start.
pub fn resume() {
    IS_CANCELLED.store(false, Ordering::SeqCst);
    set_bystanders(BTreeSet::new());
}

/// Names the files that cannot affect what the run is building or testing. Saving one of them need not
/// cancel the run.
pub fn set_bystanders(paths: BTreeSet<String>) {
    *BYSTANDERS.lock().unwrap_or_else(PoisonError::into_inner) = paths;
}

pub fn is_bystander(path: &str) -> bool {
    BYSTANDERS.lock().unwrap_or_else(PoisonError::into_inner).contains(path)
}

pub fn is_cancelled() -> bool {
    IS_CANCELLED.load(Ordering::SeqCst) || was_signalled()
}

/// Fails if the run was cancelled. Call it before a step that takes long.
pub fn check() -> Result<()> {
    if is_cancelled() { Err(Error::unfinished("the run was cancelled")) } else { Ok(()) }
}
