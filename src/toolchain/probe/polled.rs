//! What the recorders for macOS and Windows share. They never have a kernel's watcher, and their observer
//! polls the journal every millisecond, as neither system lets it wait on a word in a file.

use core::ffi::c_int;
use core::sync::atomic::Ordering::SeqCst;

use super::journal::{self, JOURNAL, PROCESS};
use super::layout;

extern "C" {
    fn atexit(function: unsafe extern "C" fn()) -> c_int;
}

const PROFILE_ENDING: [u8; 8] = *b".profraw";
const AF_INET: u8 = 2;

/// Whether the profile runtime has opened its file.
static mut HAS_PROFILE: bool = false;

pub unsafe fn is_on() -> bool {
    !JOURNAL.is_null()
}

pub unsafe fn note(kind: u8, text: &[u8]) {
    journal::add_or_lose(kind, layout::FOUND_UNKNOWN, text.as_ptr(), text.len());
}

/// Reports a process that has just mapped its journal. `started_as` is the name under which its parent
/// has noted it.
pub unsafe fn begin(process: u32, program: &[u8], started_as: &[u8]) {
    PROCESS = process;
    if cfg!(for_macro) {
        return;
    }
    journal::note_process(process);
    let is_first = journal::word(layout::SOCKET).swap(0, SeqCst) != 0;
    if !is_first {
        note(layout::BEGINS, started_as);
    }
    note(layout::START, program);
    note(layout::RECORDING, b"");
    // Exit handlers run in reverse order. The profile runtime registers its handler later, so ours runs
    // after the profile is written.
    atexit(note_counts);
}

/// Reports that the program has written its counts. One that is killed never gets here.
unsafe extern "C" fn note_counts() {
    if HAS_PROFILE {
        note(layout::HAS_WRITTEN_COUNTS, b"");
    }
}

/// Call this for each file that is being opened. Returns whether it is the program's profile.
pub unsafe fn see_profile(path: &[u8]) -> bool {
    let is_profile = path.ends_with(&PROFILE_ENDING);
    HAS_PROFILE |= is_profile;
    is_profile
}

/// What is at a path before a call, without following a link there.
pub struct Entry {
    pub is_link: bool,
    pub is_folder: bool,
    /// Seconds and nanoseconds since 1970.
    pub changed: (i64, i64),
}

/// See [`layout::ENTRY_FOUND`]. Where a link leads is for the observer to find out.
fn found(entry: Option<&Entry>, is_missing: bool) -> u8 {
    match entry {
        Some(entry) if !entry.is_link => layout::FOUND_SOMETHING,
        None if is_missing => layout::FOUND_NOTHING,
        _ => layout::FOUND_UNKNOWN,
    }
}

/// Notes a call that is about to be made. If it changes a file from before the test, this waits for the
/// observer to save the file's state.
pub unsafe fn announce(kind: u8, path: &[u8], entry: Option<Entry>, is_missing: bool, sleep: unsafe fn()) {
    journal::add_or_lose(kind, found(entry.as_ref(), is_missing), path.as_ptr(), path.len());
    let Some(entry) = entry.filter(|_| matches!(kind, layout::UPDATE..=layout::MOVE_OVER | layout::ALTER)) else {
        return;
    };
    let [seconds, nanoseconds] = *JOURNAL.add(layout::STARTED).cast::<[i64; 2]>();
    // Paths that were noted earlier may lead through this link or folder, so the observer must resolve them
    // first. Also, an old folder that has just been emptied has a new date.
    let changes_paths = entry.is_link || entry.is_folder && kind >= layout::REMOVE;
    if entry.changed < (seconds, nanoseconds) || changes_paths {
        wait_for_observer(sleep);
    }
}

/// `sleep` takes a millisecond or more.
unsafe fn wait_for_observer(sleep: unsafe fn()) {
    /// An observer that has been killed must not hang the test.
    const PATIENCE: u32 = 10_000;
    let turn = journal::word(layout::ASKED).fetch_add(1, SeqCst) + 1;
    for _ in 0..PATIENCE {
        if journal::word(layout::ANSWERED).load(SeqCst) >= turn {
            return;
        }
        sleep();
    }
    journal::give_up_on_observer();
}

/// Notes a `sockaddr` in an entry of this `kind`. An address that is not IPv4 or IPv6 can name a file,
/// which we do not follow here.
pub unsafe fn note_address(kind: u8, address: *const u8, size: c_int) {
    /// The size of a `sockaddr_storage`.
    const LONGEST: c_int = 128;
    if address.is_null() || size < 2 {
        return;
    }
    // On macOS the first byte is a length.
    let (family, inet6) = if cfg!(windows) { (*address, 23) } else { (*address.add(1), 30) };
    if kind == layout::CONTACTS || family == AF_INET || family == inet6 {
        journal::add_or_lose(kind, 0, address, size.min(LONGEST) as usize);
    } else {
        note(layout::INVOKES, b"bind");
    }
}
