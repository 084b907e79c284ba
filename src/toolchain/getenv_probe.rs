//! No module of ours: the user's compiler makes an object file of this, which the linker puts in
//! front of `getenv`. It looks for a file named after the variable, where the observer sees that.

#![no_std]

#[cfg(not(for_macros))]
mod unwind_probe;

use core::ffi::{c_char, c_int};

extern "C" {
    fn __real_getenv(name: *const c_char) -> *mut c_char;
    fn __errno_location() -> *mut c_int;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn snprintf(into: *mut c_char, size: usize, format: *const c_char, ...) -> c_int;
}

/// # Safety
///
/// As for `getenv`.
#[no_mangle]
pub unsafe extern "C" fn __wrap_getenv(name: *const c_char) -> *mut c_char {
    let (mut path, errno) = ([0 as c_char; 256], *__errno_location());
    snprintf(path.as_mut_ptr(), path.len(), b"/proc/covrel/%s\0".as_ptr().cast(), name);
    // There is no such file, so there is nothing to close.
    open(path.as_ptr(), 0);
    *__errno_location() = errno;
    __real_getenv(name)
}
