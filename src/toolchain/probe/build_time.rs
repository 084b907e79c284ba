//! The probe that is linked into procedural macros and build scripts. This is not a module of covrel:
//! the user's rustc compiles it as a crate of its own.
//!
//! Under the kernel's watcher, it turns each lookup of a file or a variable into a system call that the
//! watcher stops. Without a watcher, it appends the lookups to the log that `layout.rs` describes.

#![no_std]

mod layout;
#[macro_use]
mod precede;

use core::ffi::{c_char, c_int};
use core::ptr::null;

type Text = *const c_char;

extern "C" {
    fn __real_getenv(name: Text) -> Text;
    fn __real_openat(folder: c_int, path: Text, flags: c_int, ...) -> c_int;
    fn __real_readlink(path: Text, into: *mut c_char, size: usize) -> isize;
    fn __errno_location() -> *mut c_int;
    fn close(file: c_int) -> c_int;
    fn dladdr(address: *const (), into: *mut [Text; 4]) -> c_int;
    fn dprintf(file: c_int, format: Text, ...) -> c_int;
    fn snprintf(into: *mut c_char, size: usize, format: Text, ...) -> c_int;
}

/// `AT_FDCWD`.
const HERE: c_int = -100;
const PATH_MAX: usize = 4096;

/// The descriptor of the log. It is negative under the kernel's watcher, where there is no log.
static mut LOG: c_int = -1;

const fn text(bytes: &[u8]) -> Text {
    bytes.as_ptr().cast()
}

#[used]
#[link_section = ".init_array"]
static AT_START: unsafe extern "C" fn() = start;

unsafe extern "C" fn start() {
    /// `O_WRONLY | O_APPEND | O_CLOEXEC`.
    const APPENDING: c_int = 0o1 | 0o2000 | 0o2000000;
    #[cfg(for_script)]
    script::hand_over();
    let log = __real_getenv(text(layout::LOG_VARIABLE.as_bytes()));
    if !log.is_null() {
        LOG = __real_openat(HERE, log, APPENDING);
        // The observer checks this file's imports for functions that can get past us.
        let mut found = [null(); 4];
        dladdr(start as *const (), &mut found);
        log_call(layout::LOADS, HERE, found[0]);
    }
}

/// Appends an entry to the log, if there is one. A relative `path` is resolved against `folder`.
unsafe fn log_call(kind: u8, folder: c_int, path: Text) {
    if LOG < 0 || path.is_null() || *path == 0 {
        return;
    }
    let errno = *__errno_location();
    let mut start = [0 as c_char; PATH_MAX];
    if *path != b'/' as c_char && kind != layout::INVOKES {
        let format = if folder == HERE { text(b"/proc/self/cwd\0") } else { text(b"/proc/self/fd/%d\0") };
        let mut link = [0 as c_char; 32];
        snprintf(link.as_mut_ptr(), link.len(), format, folder);
        __real_readlink(link.as_ptr(), start.as_mut_ptr(), PATH_MAX - 1);
    }
    let slash = if start[0] == 0 { text(b"\0") } else { text(b"/\0") };
    dprintf(LOG, text(b"%c%s%s%s%c\0"), c_int::from(kind), start.as_ptr(), slash, path, 0);
    *__errno_location() = errno;
}

/// Shows a path to the kernel's watcher by opening it. The watcher stops the compiler only where it opens
/// a file, because it looks at many more.
unsafe fn show(folder: c_int, path: Text) {
    /// `O_PATH | O_CLOEXEC`.
    const ONLY_THE_PATH: c_int = 0o10000000 | 0o2000000;
    let errno = *__errno_location();
    if LOG < 0 && !path.is_null() && *path != 0 {
        close(__real_openat(folder, path, ONLY_THE_PATH));
    }
    *__errno_location() = errno;
}

/// Reports the variable as a lookup of the file `/proc/covrel/NAME`, which does not exist.
#[no_mangle]
pub unsafe extern "C" fn __wrap_getenv(name: Text) -> Text {
    let mut path = [0 as c_char; 256];
    snprintf(path.as_mut_ptr(), path.len(), text(b"/proc/covrel/%s\0"), name);
    show(HERE, path.as_ptr());
    log_call(layout::LOOK, HERE, path.as_ptr());
    __real_getenv(name)
}

// On x86-64 and AArch64 Linux, a variadic function gets integer arguments in the same registers as any other.
#[no_mangle]
pub unsafe extern "C" fn __wrap_openat(folder: c_int, path: Text, flags: c_int, mode: u32) -> c_int {
    log_call(layout::opening(flags), folder, path);
    __real_openat(folder, path, flags, mode)
}

#[no_mangle]
pub unsafe extern "C" fn __wrap_readlink(path: Text, into: *mut c_char, size: usize) -> isize {
    log_call(layout::READ_LINK, HERE, path);
    __real_readlink(path, into, size)
}

#[cfg(target_env = "gnu")]
mod glibc {
    use super::*;

    unsafe fn look(folder: c_int, path: Text) {
        if cfg!(not(for_script)) {
            show(folder, path);
        }
        log_call(layout::LOOK, folder, path);
    }

    precede!(__wrap_statx, __real_statx(folder: c_int, path: Text, flags: c_int, mask: u32, into: usize) -> c_int,
        look(folder, path));
    precede!(__wrap_fstatat64, __real_fstatat64(folder: c_int, path: Text, into: usize, flags: c_int) -> c_int,
        look(folder, path));
    precede!(__wrap_stat64, __real_stat64(path: Text, into: usize) -> c_int, look(HERE, path));
    precede!(__wrap_lstat64, __real_lstat64(path: Text, into: usize) -> c_int, look(HERE, path));
    precede!(__wrap_realpath, __real_realpath(path: Text, into: usize) -> usize, log_call(layout::READ_LINK, HERE, path));
    precede!(__wrap_open64, __real_open64(path: Text, flags: c_int, mode: u32) -> c_int,
        log_call(layout::opening(flags), HERE, path));
    precede!(__wrap_opendir, __real_opendir(path: Text) -> usize, log_call(layout::READ, HERE, path));
    precede!(__wrap_mkdir, __real_mkdir(path: Text, mode: u32) -> c_int, log_call(layout::CREATE, HERE, path));
    precede!(__wrap_dlsym, __real_dlsym(library: usize, name: Text) -> usize, log_call(layout::INVOKES, HERE, name));
    precede!(__wrap_syscall, __real_syscall(number: usize, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> isize,
        if !layout::is_harmless_system_call(number) { log_call(layout::INVOKES, HERE, text(b"syscall\0")) });
}

/// Cargo has no wrapper for build scripts, so a script replaces itself with covrel, which then runs it
/// under the watcher. See `build_script.rs`.
#[cfg(for_script)]
mod script {
    use super::*;

    extern "C" {
        fn __real_execv(program: Text, arguments: *const Text) -> c_int;
    }

    pub unsafe fn hand_over() {
        let watcher = __real_getenv(text(b"COVREL_SCRIPT_WATCHER\0"));
        let mut script = [0 as c_char; PATH_MAX];
        let link = text(b"/proc/self/exe\0");
        if !watcher.is_null() && __real_readlink(link, script.as_mut_ptr(), PATH_MAX - 1) > 0 {
            __real_execv(watcher, [watcher, text(b"__script\0"), script.as_ptr(), null()].as_ptr());
        }
    }

    /// The probe imports `execv` itself, so the script's imports do not show whether it calls that too.
    #[no_mangle]
    pub unsafe extern "C" fn __wrap_execv(program: Text, arguments: *const Text) -> c_int {
        log_call(layout::INVOKES, HERE, text(b"execv\0"));
        __real_execv(program, arguments)
    }
}
