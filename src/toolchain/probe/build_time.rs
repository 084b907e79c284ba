//! No module of ours: the probe that is linked into procedural macros and build scripts. They run
//! under the kernel's watcher alone, so it turns their questions into calls at which that stops.

#![no_std]

use core::ffi::{c_char, c_int};

type Text = *const c_char;

extern "C" {
    fn __real_getenv(name: Text) -> Text;
    fn __errno_location() -> *mut c_int;
    fn openat(folder: c_int, path: Text, flags: c_int, ...) -> c_int;
    fn snprintf(into: *mut c_char, size: usize, format: Text, ...) -> c_int;
}

const HERE: c_int = -100;

/// Looks for a file that is named after the variable.
#[no_mangle]
pub unsafe extern "C" fn __wrap_getenv(name: Text) -> Text {
    let mut path = [0 as c_char; 256];
    let errno = *__errno_location();
    snprintf(path.as_mut_ptr(), path.len(), b"/proc/covrel/%s\0".as_ptr().cast(), name);
    // There is no such file, so there is nothing to close.
    openat(HERE, path.as_ptr(), 0);
    *__errno_location() = errno;
    __real_getenv(name)
}

/// The compiler is stopped only where it opens a file, as it looks at many more.
#[cfg(all(not(for_script), target_env = "gnu"))]
mod looks {
    use super::*;

    extern "C" {
        fn __real_statx(folder: c_int, path: Text, flags: c_int, mask: u32, into: usize) -> c_int;
        fn __real_stat64(path: Text, into: usize) -> c_int;
        fn close(file: c_int) -> c_int;
    }

    unsafe fn show(folder: c_int, path: Text) {
        /// `O_PATH | O_CLOEXEC`.
        const ONLY_THE_PATH: c_int = 0o10000000 | 0o2000000;
        let errno = *__errno_location();
        if !path.is_null() && *path != 0 {
            close(openat(folder, path, ONLY_THE_PATH));
        }
        *__errno_location() = errno;
    }

    #[no_mangle]
    pub unsafe extern "C" fn __wrap_statx(folder: c_int, path: Text, flags: c_int, mask: u32, into: usize) -> c_int {
        show(folder, path);
        __real_statx(folder, path, flags, mask, into)
    }

    #[no_mangle]
    pub unsafe extern "C" fn __wrap_stat64(path: Text, into: usize) -> c_int {
        show(HERE, path);
        __real_stat64(path, into)
    }
}

/// Cargo has no wrapper for build scripts, so a script hands itself to ours. See `build_script.rs`.
#[cfg(for_script)]
mod script {
    use super::*;

    extern "C" {
        fn execv(program: Text, arguments: *const Text) -> c_int;
        fn readlink(path: Text, into: *mut c_char, size: usize) -> isize;
    }

    #[used]
    #[link_section = ".init_array"]
    static AT_START: unsafe extern "C" fn() = start;

    unsafe extern "C" fn start() {
        let watcher = __real_getenv(b"COVREL_SCRIPT_WATCHER\0".as_ptr().cast());
        let mut script = [0 as c_char; 4096];
        let link = b"/proc/self/exe\0".as_ptr().cast();
        if !watcher.is_null() && readlink(link, script.as_mut_ptr(), script.len() - 1) > 0 {
            let role = b"__script\0".as_ptr().cast();
            execv(watcher, [watcher, role, script.as_ptr(), core::ptr::null()].as_ptr());
        }
    }
}
