//! A part of the recorder: what it does before the program's constructors run.

use core::ffi::{c_char, c_int};
use core::ptr::null;

use super::journal::JOURNAL;
use super::paths::{self, Handle, Wide};
use super::{calls, imports, layout, polled};

extern "system" {
    fn CloseHandle(handle: Handle) -> c_int;
    fn CreateFileMappingA(file: Handle, security: usize, rights: u32, high: u32, low: u32, name: *const c_char) -> Handle;
    fn CreateFileW(path: Wide, access: u32, sharing: u32, security: usize, how: u32, flags: u32, model: Handle) -> Handle;
    fn GetCurrentProcessId() -> u32;
    fn GetEnvironmentVariableW(name: Wide, into: *mut u16, size: u32) -> u32;
    fn MapViewOfFile(mapping: Handle, access: u32, high: u32, low: u32, size: usize) -> *mut u8;
}

/// The C runtime calls those in `.CRT$XI…` first, and then the constructors in `.CRT$XC…`, each in the
/// order of their sections' names. <https://learn.microsoft.com/en-us/cpp/c-runtime-library/crt-initialization>
#[used]
#[link_section = ".CRT$XIB"]
static AT_START: unsafe extern "C" fn() -> c_int = start;

#[used]
#[link_section = ".CRT$XCY"]
static BEFORE_MAIN: unsafe extern "C" fn() = reach_main;

/// This must return 0, or the C runtime ends the program.
unsafe extern "C" fn start() -> c_int {
    imports::keeping_error(|| {
        JOURNAL = map_journal();
        if polled::is_on() {
            let process = GetCurrentProcessId();
            paths::with_module(0, |program| polled::begin(process, program, &calls::name_of(process)));
            imports::replace(calls::stand_ins().as_ref());
        }
    });
    0
}

unsafe extern "C" fn reach_main() {
    if polled::is_on() {
        polled::note(layout::REACHES_MAIN, b"");
    }
}

/// Null in a program that no test has started.
unsafe fn map_journal() -> *mut u8 {
    const READ_AND_WRITE: u32 = 0xc000_0000;
    const SHARE_ALL: u32 = 7;
    const OPEN_EXISTING: u32 = 3;
    const INVALID: Handle = usize::MAX;
    const PAGE_READWRITE: u32 = 4;
    const FILE_MAP_WRITE: u32 = 2;
    const LONGEST: usize = 1024;

    let mut name = [0; layout::VARIABLE.len() + 1];
    for (unit, byte) in name.iter_mut().zip(layout::VARIABLE.bytes()) {
        *unit = byte.into();
    }
    // It stays empty if the variable is missing or too long.
    let mut path = [0; LONGEST];
    GetEnvironmentVariableW(name.as_ptr(), path.as_mut_ptr(), LONGEST as u32);
    let file = CreateFileW(path.as_ptr(), READ_AND_WRITE, SHARE_ALL, 0, OPEN_EXISTING, 0, 0);
    if file == INVALID {
        return core::ptr::null_mut();
    }
    let mapping = CreateFileMappingA(file, 0, PAGE_READWRITE, 0, 0, null());
    let address = MapViewOfFile(mapping, FILE_MAP_WRITE, 0, 0, layout::BYTES);
    CloseHandle(mapping);
    CloseHandle(file);
    address
}
