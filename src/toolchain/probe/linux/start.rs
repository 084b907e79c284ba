//! A part of the recorder: what it does before any other code of the program runs.

use core::ffi::{c_char, c_int, c_void};
use core::ptr::{addr_of, addr_of_mut, null};
use core::sync::atomic::Ordering::Relaxed;

use super::journal::{self, JOURNAL, PROCESS};
use super::kernel::{self, unstopped, GETPID, IS_ALONE};
use super::{alone, files, layout, variables};

const OPEN: usize = 2;
const CLOSE: usize = 3;
const MMAP: usize = 9;
const MADVISE: usize = 28;
const SENDMSG: usize = 46;
const PRCTL: usize = 157;
const SECCOMP: usize = 317;

/// The start of `struct dl_phdr_info`.
#[repr(C)]
struct Library(usize, *const c_char);

type Visitor = unsafe extern "C" fn(*const Library, usize, *mut c_void) -> c_int;

extern "C" {
    fn dl_iterate_phdr(visit: Visitor, data: *mut c_void) -> c_int;
    fn strchr(text: *const c_char, wanted: c_int) -> *const c_char;
    fn strlen(text: *const c_char) -> usize;
    fn getauxval(key: usize) -> *const c_char;
    fn __real_syscall(number: usize, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> isize;
}

extern "C-unwind" {
    fn __real_main(count: c_int, words: usize, environment: usize) -> c_int;
}

/// Functions in this array run before the constructors of shared libraries, and before libc has set `environ`.
#[used]
#[link_section = ".preinit_array"]
static AT_START: unsafe extern "C" fn(c_int, usize, *const *const u8) = start;

unsafe extern "C" fn start(_: c_int, _: usize, environment: *const *const u8) {
    const READ_AND_WRITE: usize = 2;
    const SHARED: usize = 1;
    const RANDOM: usize = 1;
    let path = variables::find(environment, layout::VARIABLE.as_ptr(), layout::VARIABLE.len());
    let file = if path.is_null() { -1 } else { unstopped(OPEN, [path as usize, READ_AND_WRITE, 0, 0, 0]) };
    if file < 0 {
        return;
    }
    let address = __real_syscall(MMAP, 0, layout::BYTES, 3, SHARED, file as usize, 0);
    unstopped(CLOSE, [file as usize, 0, 0, 0, 0]);
    if address == -1 {
        return;
    }
    // Reading ahead would fill many pages with zeros, and most tests need one.
    unstopped(MADVISE, [address as usize, layout::BYTES, RANDOM, 0, 0]);
    JOURNAL = address as *mut u8;
    PROCESS = unstopped(GETPID, [0; 5]) as u32;

    let socket = journal::word(layout::SOCKET).swap(0, Relaxed);
    if socket != 0 {
        start_test(socket as usize);
    } else if journal::word(layout::IS_ALONE).load(Relaxed) != 0 {
        start_child_alone();
    }
    // A preloaded library may stand in for any function, and must get its calls.
    files::IS_ON = variables::find(environment, b"LD_PRELOAD".as_ptr(), 10).is_null();
    if variables::stand_in_for_getenv() {
        journal::add(layout::RECORDING, 0, JOURNAL, 0);
    }
}

/// Installs the filter and contacts the observer. Only the first program of a test does this.
unsafe fn start_test(socket: usize) {
    let listener = install_filter();
    if listener < 0 {
        IS_ALONE = true;
        journal::word(layout::IS_ALONE).store(1, Relaxed);
        journal::note_process(PROCESS);
    }
    dl_iterate_phdr(note_library, JOURNAL.cast());
    if !hand_over(socket, listener) {
        journal::give_up_on_observer();
    } else if IS_ALONE {
        // Otherwise a short test, and the whole run with it, could end before the observer has seen it.
        kernel::wait_for_observer();
    }
}

/// No watcher has seen this program being started, so it reports that itself.
unsafe fn start_child_alone() {
    /// The path that `execve` was given.
    const AT_EXECFN: usize = 31;
    IS_ALONE = true;
    let path = getauxval(AT_EXECFN);
    journal::note_process(PROCESS);
    alone::note_text(layout::BEGINS, path);
    dl_iterate_phdr(note_library, JOURNAL.cast());
    files::stop_at(layout::START, files::HERE, path);
}

#[no_mangle]
pub unsafe extern "C-unwind" fn __wrap_main(count: c_int, words: usize, environment: usize) -> c_int {
    if !JOURNAL.is_null() {
        journal::add(layout::REACHES_MAIN, 0, JOURNAL, 0);
    }
    __real_main(count, words, environment)
}

unsafe extern "C" fn note_library(library: *const Library, _: usize, _: *mut c_void) -> c_int {
    let path = (*library).1;
    // The program itself and the vDSO have no path.
    if !strchr(path, b'/'.into()).is_null() {
        files::note_as_read(path);
        if IS_ALONE {
            alone::note_text(layout::LOADS, path);
        }
    }
    0
}

/// Installs the filter as `platform/shim/filter.rs` does. Returns the listener, or a negated error number.
/// <https://man7.org/linux/man-pages/man2/seccomp.2.html>
unsafe fn install_filter() -> isize {
    const SET_MODE_FILTER: usize = 1;
    const SPEC_ALLOW_AND_NEW_LISTENER: usize = 4 | 8;
    const WAIT_KILLABLE_RECV: usize = 32;
    const SET_NO_NEW_PRIVS: usize = 38;
    const EACCES: isize = 13;
    const EINVAL: isize = 22;

    let length = journal::word(layout::FILTER_LENGTH).load(Relaxed) as usize;
    let program = [length, JOURNAL.add(layout::FILTER) as usize];
    let load = |flags| unstopped(SECCOMP, [SET_MODE_FILTER, flags, addr_of!(program) as usize, 0, 0]);
    let load = || match load(SPEC_ALLOW_AND_NEW_LISTENER | WAIT_KILLABLE_RECV) {
        error if error == -EINVAL => load(SPEC_ALLOW_AND_NEW_LISTENER),
        result => result,
    };
    match load() {
        error if error == -EACCES => {
            unstopped(PRCTL, [SET_NO_NEW_PRIVS, 1, 0, 0, 0]);
            load()
        }
        result => result,
    }
}

/// Sends the attempt's name to the observer, with the listener if there is one. Returns whether it could.
unsafe fn hand_over(socket: usize, listener: isize) -> bool {
    /// A `cmsghdr` of `SOL_SOCKET` and `SCM_RIGHTS`, and one descriptor.
    #[repr(C)]
    struct Rights(usize, c_int, c_int, c_int);

    let name = JOURNAL.add(layout::NAME);
    let text = [name as usize, strlen(name.cast())];
    let mut rights = Rights(20, 1, 1, listener as c_int);
    let (control, size) = if listener < 0 { (null(), 0) } else { (addr_of_mut!(rights).cast_const(), 24) };
    // A `msghdr`.
    let message = [0, 0, addr_of!(text) as usize, 1, control as usize, size, 0];
    let sent = unstopped(SENDMSG, [socket, addr_of!(message) as usize, layout::HANDOVER_FLAGS as usize, 0, 0]);
    unstopped(CLOSE, [socket, 0, 0, 0, 0]);
    unstopped(CLOSE, [listener as usize, 0, 0, 0, 0]);
    sent >= 0
}
