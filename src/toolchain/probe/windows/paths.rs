//! A part of the recorder: turning the name or handle in a call into the absolute UTF-8 path for the journal.

use core::ffi::c_int;
use core::mem::MaybeUninit;
use core::ptr::{copy_nonoverlapping, null, null_mut};
use core::slice;

use super::imports::GetLastError;
use super::journal;
use super::polled::{self, Entry};

pub type Wide = *const u16;
pub type Handle = usize;

/// A longer text counts as a lost call.
const LONGEST: usize = 1024;
const BACKSLASH: u16 = b'\\' as u16;

/// `WIN32_FILE_ATTRIBUTE_DATA`.
#[derive(Default)]
#[repr(C)]
struct Attributes {
    flags: u32,
    _created_and_read: [u32; 4],
    written: [u32; 2],
    _size: [u32; 2],
}

extern "system" {
    fn GetFileAttributesExW(path: Wide, level: c_int, into: *mut Attributes) -> c_int;
    fn GetFinalPathNameByHandleW(file: Handle, into: *mut u16, size: u32, flags: u32) -> u32;
    fn GetFullPathNameW(path: Wide, size: u32, into: *mut u16, name: *mut *mut u16) -> u32;
    fn GetModuleFileNameW(module: usize, into: *mut u16, size: u32) -> u32;
    fn Sleep(milliseconds: u32);
    fn WideCharToMultiByte(
        page: u32,
        flags: u32,
        text: Wide,
        length: c_int,
        into: *mut u8,
        size: c_int,
        replacement: *const u8,
        is_replaced: *mut c_int,
    ) -> c_int;
    pub fn lstrlenW(text: Wide) -> c_int;
}

/// An absolute path in UTF-16, with a zero at its end.
pub struct Path {
    units: [u16; LONGEST],
    length: usize,
}

impl Path {
    /// `fill` gets a buffer and its size, and returns a length. If that is 0 or too long, the call is lost.
    unsafe fn new(fill: impl FnOnce(*mut u16, u32) -> u32) -> Option<Self> {
        let mut units = [0; LONGEST];
        let length = fill(units.as_mut_ptr(), LONGEST as u32) as usize;
        if length == 0 || length >= LONGEST {
            journal::lose_call();
            return None;
        }
        Some(Self { units, length })
    }

    /// `None` also for an empty name, which no file has.
    pub unsafe fn of_name(name: Wide) -> Option<Self> {
        if name.is_null() || *name == 0 {
            return None;
        }
        Self::new(|into, size| GetFullPathNameW(name, size, into, null_mut()))
    }

    pub unsafe fn of_file(file: Handle) -> Option<Self> {
        Self::new(|into, size| GetFinalPathNameByHandleW(file, into, size, 0))
    }

    /// Joins `name`, which has no zero at its end, to the path of `folder`, unless that handle is 0.
    pub unsafe fn of_counted(folder: Handle, name: &[u16]) -> Option<Self> {
        Self::new(|into, size| {
            let mut start = 0;
            if folder != 0 {
                start = GetFinalPathNameByHandleW(folder, into, size, 0) as usize;
                if start == 0 || start >= LONGEST || name.is_empty() {
                    return start as u32;
                }
                *into.add(start) = BACKSLASH;
                start += 1;
            }
            if start + name.len() < LONGEST {
                copy_nonoverlapping(name.as_ptr(), into.add(start), name.len());
            }
            (start + name.len()) as u32
        })
    }

    pub fn as_ptr(&self) -> Wide {
        self.units.as_ptr()
    }

    pub unsafe fn folder(mut self) -> Self {
        while self.length > 0 && *self.units.get_unchecked(self.length - 1) != BACKSLASH {
            self.length -= 1;
            *self.units.get_unchecked_mut(self.length) = 0;
        }
        self
    }

    /// Reports a call on this path, before it is made.
    pub unsafe fn announce(&self, kind: u8) {
        let (entry, is_missing) = self.look();
        let units = self.units.get_unchecked(..self.length);
        with_utf8(units, |path| polled::announce(kind, path, entry, is_missing, || Sleep(1)));
    }

    /// Returns what is at this path, and whether we know for sure that nothing is.
    unsafe fn look(&self) -> (Option<Entry>, bool) {
        const FILE_NOT_FOUND: u32 = 2;
        const PATH_NOT_FOUND: u32 = 3;
        const FOLDER: u32 = 0x10;
        const REPARSE_POINT: u32 = 0x400;
        /// Dates count steps of 100 nanoseconds from 1601.
        const STEPS: i64 = 10_000_000;
        const SECONDS_TO_1970: i64 = 11_644_473_600;

        // Asking for a pipe's attributes would connect to it.
        if self.is_device() {
            return (None, false);
        }
        let mut file = Attributes::default();
        if GetFileAttributesExW(self.as_ptr(), 0, &mut file) == 0 {
            return (None, matches!(GetLastError(), FILE_NOT_FOUND | PATH_NOT_FOUND));
        }
        let written = i64::from(file.written[1]) << 32 | i64::from(file.written[0]);
        let entry = Entry {
            is_link: file.flags & REPARSE_POINT != 0,
            is_folder: file.flags & FOLDER != 0,
            changed: (written / STEPS - SECONDS_TO_1970, written % STEPS * 100),
        };
        (Some(entry), false)
    }

    /// Whether it starts as `\\.\`, `\\?\` or `\??\` do, and goes on with neither a drive nor `UNC`.
    /// <https://learn.microsoft.com/en-us/windows/win32/fileio/naming-a-file#namespaces>
    fn is_device(&self) -> bool {
        let is = |at: usize, letter: u8| self.units.get(at) == Some(&letter.into());
        let has_namespace = is(0, b'\\') && (is(2, b'.') || is(2, b'?')) && is(3, b'\\');
        has_namespace && !is(5, b':') && !(is(4, b'U') && is(7, b'\\'))
    }
}

pub unsafe fn announce(kind: u8, name: Wide) {
    if let Some(path) = Path::of_name(name) {
        path.announce(kind);
    }
}

/// Calls `take` with the path of a loaded DLL, or with that of the program if `module` is 0.
pub unsafe fn with_module(module: usize, take: impl FnOnce(&[u8])) {
    if let Some(path) = Path::new(|into, size| GetModuleFileNameW(module, into, size)) {
        with_utf8(path.units.get_unchecked(..path.length), take);
    }
}

/// The call is lost if the text is empty, too long or not Unicode.
pub unsafe fn with_utf8(text: &[u16], take: impl FnOnce(&[u8])) {
    const UTF_8: u32 = 65001;
    const REFUSE_INVALID: u32 = 0x80;
    const SIZE: usize = 3 * LONGEST;
    let mut bytes = MaybeUninit::<[u8; SIZE]>::uninit();
    let into = bytes.as_mut_ptr().cast();
    let length = text.len() as c_int;
    match WideCharToMultiByte(UTF_8, REFUSE_INVALID, text.as_ptr(), length, into, SIZE as c_int, null(), null_mut()) {
        0 => journal::lose_call(),
        length => take(slice::from_raw_parts(into, length as usize)),
    }
}
