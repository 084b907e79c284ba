//! A part of the recorder: it replaces the C library's most used functions on files. It notes each call,
//! and then makes the system call in a way that the kernel's watcher does not stop.
//!
//! Whatever it does not handle goes to the real function, and so to the kernel's watcher or to [`stop_at`].

use core::ffi::{c_char, c_int, c_uint, c_void};
use core::mem::MaybeUninit;
use core::ptr::{addr_of, addr_of_mut, copy_nonoverlapping, null_mut};

use super::journal::{self, JOURNAL};
use super::kernel::{self, unstopped, IS_ALONE};
use super::layout;

// System call numbers on x86-64.
// https://github.com/torvalds/linux/blob/v6.17/arch/x86/entry/syscalls/syscall_64.tbl
const GETCWD: usize = 79;
const READLINK: usize = 89;
const OPENAT: usize = 257;
const MKDIRAT: usize = 258;
const NEWFSTATAT: usize = 262;
const UNLINKAT: usize = 263;
const RENAMEAT: usize = 264;
const READLINKAT: usize = 267;
const FACCESSAT: usize = 269;
const STATX: usize = 332;

/// `AT_FDCWD`.
pub const HERE: c_int = -100;
const NOFOLLOW: c_int = 0x100;
const REMOVEDIR: c_int = 0x200;
const ENOENT: isize = 2;
const EEXIST: isize = 17;
/// A longer path goes to the watcher. This buffer is on the stack, which a signal handler has little of.
const LONGEST: usize = 1024;

type Text = *const c_char;

pub static mut IS_ON: bool = false;

extern "C" {
    static __ehdr_start: u8;
    static _end: u8;
    fn __errno_location() -> *mut c_int;
    fn close(file: c_int) -> c_int;
    fn fdopendir(file: c_int) -> *mut c_void;
    fn strlen(text: Text) -> usize;
    fn strncmp(a: Text, b: Text, length: usize) -> c_int;

    fn __real_open(path: Text, flags: c_int, ...) -> c_int;
    fn __real_open64(path: Text, flags: c_int, ...) -> c_int;
    fn __real_openat(folder: c_int, path: Text, flags: c_int, ...) -> c_int;
    fn __real_openat64(folder: c_int, path: Text, flags: c_int, ...) -> c_int;
    fn __real_opendir(path: Text) -> *mut c_void;
    fn __real_stat64(path: Text, into: usize) -> c_int;
    fn __real_lstat64(path: Text, into: usize) -> c_int;
    fn __real_statx(folder: c_int, path: Text, flags: c_int, mask: c_uint, into: usize) -> c_int;
    fn __real_access(path: Text, mode: c_int) -> c_int;
    fn __real_readlink(path: Text, into: usize, size: usize) -> isize;
    fn __real_mkdir(path: Text, mode: c_uint) -> c_int;
    fn __real_rmdir(path: Text) -> c_int;
    fn __real_unlink(path: Text) -> c_int;
    fn __real_unlinkat(folder: c_int, path: Text, flags: c_int) -> c_int;
    fn __real_rename(from: Text, to: Text) -> c_int;
}

/// A path as the call gives it (`folder` and `path`), and as an absolute path (`whole`).
struct Name {
    folder: c_int,
    path: Text,
    whole: MaybeUninit<[u8; LONGEST]>,
    length: usize,
}

/// Whether we may make the system call instead of calling `real`. We may not if the program defines that
/// function itself, as it can then do anything.
pub unsafe fn can_stand_in(real: *const ()) -> bool {
    let in_program = addr_of!(__ehdr_start) as usize..addr_of!(_end) as usize;
    IS_ON && journal::has_room() && !in_program.contains(&(real as usize))
}

impl Name {
    fn new(folder: c_int, path: Text) -> Self {
        Self { folder, path, whole: MaybeUninit::uninit(), length: 0 }
    }

    /// Works out the absolute path. Returns false if the call must be left to the watcher.
    unsafe fn locate(&mut self) -> bool {
        let whole = self.whole.as_ptr().cast::<c_char>();
        let starts = |with: &[u8]| strncmp(whole, with.as_ptr().cast(), with.len()) == 0;
        // Where these lead depends on the process, so the observer must look while it is stopped.
        self.write_whole() && !starts(b"/proc/") && !starts(b"/dev/fd/")
    }

    /// Returns false if there is no path, or no room for it.
    unsafe fn write_whole(&mut self) -> bool {
        if self.path.is_null() || *self.path == 0 {
            return false;
        }
        let whole = self.whole.as_mut_ptr().cast::<u8>();
        let start = if *self.path == b'/' as c_char { 0 } else { self.write_folder(whole) };
        let length = strlen(self.path);
        if start < 0 || start as usize + length >= LONGEST {
            return false;
        }
        copy_nonoverlapping(self.path.cast(), whole.offset(start), length + 1);
        self.length = start as usize + length;
        *whole == b'/'
    }

    /// Writes the folder's path, with a slash at its end. Returns the length, or a negated error number.
    unsafe fn write_folder(&self, into: *mut u8) -> isize {
        let length = if self.folder == HERE {
            // The length that the system call returns includes the zero at the end.
            unstopped(GETCWD, [into as usize, LONGEST, 0, 0, 0]) - 1
        } else {
            let mut link = *b"/proc/thread-self/fd/\0\0\0\0\0\0\0\0\0\0\0";
            let digits = link.as_mut_ptr().add(21);
            let mut rest = self.folder as u32;
            for at in (0..=rest.checked_ilog10().unwrap_or(0)).rev() {
                *digits.add(at as usize) = b'0' + (rest % 10) as u8;
                rest /= 10;
            }
            unstopped(READLINK, [link.as_ptr() as usize, into as usize, LONGEST - 1, 0, 0])
        };
        if length < 0 {
            return length;
        }
        *into.offset(length) = b'/';
        length + 1
    }

    unsafe fn note(&self, kind: u8, found: u8) {
        journal::add_or_lose(kind, found, self.whole.as_ptr().cast(), self.length);
    }

    /// Notes a call that is about to change the file. It waits for the observer to save the file's state,
    /// unless the file is missing or has been changed since the test started.
    unsafe fn announce(&self, kind: u8) {
        /// Positions of `st_mode` and `st_ctime` in a `struct stat`, in words of eight bytes.
        const MODE: usize = 3;
        const CHANGED: usize = 13;
        const FOLDER: i64 = 0o040000;
        const LINK: i64 = 0o120000;

        let mut file = [0i64; 18];
        let flags = if kind >= layout::REMOVE { NOFOLLOW } else { 0 };
        let arguments = [self.folder as usize, self.path as usize, addr_of_mut!(file) as usize, flags as usize, 0];
        let result = unstopped(NEWFSTATAT, arguments);
        self.note(kind, found(result));

        let started = *JOURNAL.add(layout::STARTED).cast::<[i64; 2]>();
        let is_old = (file[CHANGED], file[CHANGED + 1]) < (started[0], started[1]);
        let file_type = file[MODE] & 0o170000;
        // Paths that were noted earlier may lead through this link or folder, so the observer must resolve
        // them first. Also, an old folder that has just been emptied has a new date.
        let changes_paths = file_type == LINK || file_type == FOLDER && kind >= layout::REMOVE;
        if result == 0 && (is_old || changes_paths) {
            kernel::wait_for_observer();
        }
    }
}

pub unsafe fn note_as_read(path: Text) {
    let mut name = Name::new(HERE, path);
    if name.locate() {
        name.note(layout::READ, layout::FOUND_SOMETHING);
    }
}

/// Call this before a call that is left to the kernel's watcher. If there is no watcher, this does its
/// job: it holds the call back until the observer has seen it.
#[inline(never)]
pub unsafe fn stop_at(kind: u8, folder: c_int, path: Text) {
    // Without a path, the call is about a file whose opening was seen.
    if !IS_ALONE || path.is_null() || *path == 0 {
        return;
    }
    let mut name = Name::new(folder, path);
    if name.write_whole() {
        name.note(kind, layout::FOUND_NOT_YET);
        kernel::wait_for_observer();
    } else {
        journal::lose_call();
    }
}

fn found(result: isize) -> u8 {
    match result {
        0.. => layout::FOUND_SOMETHING,
        _ if result == -ENOENT => layout::FOUND_NOTHING,
        _ => layout::FOUND_UNKNOWN,
    }
}

/// Turns the result of a system call into that of a C function: on an error, sets `errno` and returns -1.
pub unsafe fn with_errno(result: isize) -> isize {
    if result >= 0 {
        return result;
    }
    *__errno_location() = -result as c_int;
    -1
}

/// Makes and notes the system call `number`, with the arguments `folder`, `path` and `rest`. Returns
/// `None` if the caller must call `real` instead.
unsafe fn noted(real: *const (), kind: u8, number: usize, folder: c_int, path: Text, rest: [usize; 3]) -> Option<isize> {
    let mut name = Name::new(folder, path);
    if !can_stand_in(real) || !name.locate() {
        stop_at(kind, folder, path);
        return None;
    }
    // A call that can change an existing file is noted before it is made, and any other after.
    if kind > layout::CREATE {
        name.announce(kind);
    }
    let result = unstopped(number, [folder as usize, path as usize, rest[0], rest[1], rest[2]]);
    match kind {
        layout::CREATE if result >= 0 => name.note(kind, layout::FOUND_NOTHING),
        layout::CREATE if result == -EEXIST => name.note(kind, layout::FOUND_SOMETHING),
        ..=layout::CREATE => name.note(kind, found(result)),
        _ => {}
    }
    Some(with_errno(result))
}

/// Defines `$wrapper`, which makes a system call as [`noted`] does, or else calls `$real`.
macro_rules! stand_in {
    ($wrapper:ident, $real:ident($($name:ident: $type:ty),*) -> $result:ty,
     $kind:expr, $number:expr, $folder:expr, $path:expr, [$($rest:expr),*]) => {
        #[no_mangle]
        pub unsafe extern "C" fn $wrapper($($name: $type),*) -> $result {
            match noted($real as *const (), $kind, $number, $folder, $path, [$($rest as usize),*]) {
                Some(result) => result as $result,
                None => $real($($name),*),
            }
        }
    };
}

pub fn looking(flags: c_int) -> u8 {
    if flags & NOFOLLOW == 0 {
        layout::LOOK
    } else {
        layout::LOOK_AT_LINK
    }
}

// On x86-64, a variadic function gets integer arguments in the same registers as any other.
stand_in!(__wrap_open, __real_open(path: Text, flags: c_int, mode: c_uint) -> c_int,
    layout::opening(flags), OPENAT, HERE, path, [flags, mode, 0]);
stand_in!(__wrap_open64, __real_open64(path: Text, flags: c_int, mode: c_uint) -> c_int,
    layout::opening(flags), OPENAT, HERE, path, [flags, mode, 0]);
stand_in!(__wrap_openat, __real_openat(folder: c_int, path: Text, flags: c_int, mode: c_uint) -> c_int,
    layout::opening(flags), OPENAT, folder, path, [flags, mode, 0]);
stand_in!(__wrap_openat64, __real_openat64(folder: c_int, path: Text, flags: c_int, mode: c_uint) -> c_int,
    layout::opening(flags), OPENAT, folder, path, [flags, mode, 0]);
stand_in!(__wrap_stat64, __real_stat64(path: Text, into: usize) -> c_int,
    layout::LOOK, NEWFSTATAT, HERE, path, [into, 0, 0]);
stand_in!(__wrap_lstat64, __real_lstat64(path: Text, into: usize) -> c_int,
    layout::LOOK_AT_LINK, NEWFSTATAT, HERE, path, [into, NOFOLLOW, 0]);
stand_in!(__wrap_statx, __real_statx(folder: c_int, path: Text, flags: c_int, mask: c_uint, into: usize) -> c_int,
    looking(flags), STATX, folder, path, [flags, mask, into]);
stand_in!(__wrap_access, __real_access(path: Text, mode: c_int) -> c_int,
    layout::CHECK, FACCESSAT, HERE, path, [mode, 0, 0]);
stand_in!(__wrap_readlink, __real_readlink(path: Text, into: usize, size: usize) -> isize,
    layout::READ_LINK, READLINKAT, HERE, path, [into, size, 0]);
stand_in!(__wrap_mkdir, __real_mkdir(path: Text, mode: c_uint) -> c_int,
    layout::CREATE, MKDIRAT, HERE, path, [mode, 0, 0]);
stand_in!(__wrap_rmdir, __real_rmdir(path: Text) -> c_int,
    layout::REMOVE, UNLINKAT, HERE, path, [REMOVEDIR, 0, 0]);
stand_in!(__wrap_unlink, __real_unlink(path: Text) -> c_int,
    layout::REMOVE, UNLINKAT, HERE, path, [0, 0, 0]);
stand_in!(__wrap_unlinkat, __real_unlinkat(folder: c_int, path: Text, flags: c_int) -> c_int,
    layout::REMOVE, UNLINKAT, folder, path, [flags, 0, 0]);

#[no_mangle]
pub unsafe extern "C" fn __wrap_opendir(path: Text) -> *mut c_void {
    /// `O_NONBLOCK | O_DIRECTORY | O_CLOEXEC`, as glibc has it.
    const FLAGS: usize = 0o4000 | 0o200000 | 0o2000000;
    match noted(__real_opendir as *const (), layout::READ, OPENAT, HERE, path, [FLAGS, 0, 0]) {
        None => __real_opendir(path),
        Some(-1) => null_mut(),
        Some(file) => {
            let listing = fdopendir(file as c_int);
            if listing.is_null() {
                close(file as c_int);
            }
            listing
        }
    }
}

#[no_mangle]
pub unsafe extern "C" fn __wrap_rename(from: Text, to: Text) -> c_int {
    let mut old = Name::new(HERE, from);
    let mut new = Name::new(HERE, to);
    if !can_stand_in(__real_rename as *const ()) || !old.locate() || !new.locate() {
        stop_at(layout::MOVE, HERE, from);
        stop_at(layout::MOVE_OVER, HERE, to);
        return __real_rename(from, to);
    }
    old.announce(layout::MOVE);
    new.announce(layout::MOVE_OVER);
    with_errno(unstopped(RENAMEAT, [HERE as usize, from as usize, HERE as usize, to as usize, 0])) as c_int
}
