//! A part of the probe that is linked into tests. It notes the calls that will never return, because
//! a panic unwinds them or the program ends within them.
//!
//! A note is `KIND ADDRESS...\0PROGRAM\0`, with the innermost call first. Addresses are in hex, and
//! count from the program's first byte. `!` follows that of the frame which catches the panic.
//! `llvm/stack.rs` reads the notes.

use core::ffi::{c_char, c_int, c_void, CStr};
use core::ptr::{addr_of, addr_of_mut, null};

/// Names of files in an attempt's directory. They must match those in `shim.rs`.
const LABEL: &CStr = name(b"test\0");
const NOTES: &CStr = name(b"unfinished\0");
const LOST: &CStr = name(b"unfinished-lost\0");

const PANIC: u8 = b'p';
const EXIT: u8 = b'e';

const PATH_MAX: usize = 4096;
const EINTR: c_int = 4;
/// `O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC`.
const APPENDING: c_int = 0o1 | 0o100 | 0o2000 | 0o2000000;
const RLIMIT_FSIZE: c_int = 1;
const SS_ONSTACK: c_int = 1;
const URC_NO_REASON: c_int = 0;
const URC_NORMAL_STOP: c_int = 4;

#[repr(C)]
struct Bytes(*const c_char, usize);

#[repr(C)]
struct SignalStack(usize, c_int, usize);

type Visitor = unsafe extern "C" fn(*mut c_void, *mut Note) -> c_int;

extern "C" {
    static __ehdr_start: u8;
    fn getenv(name: *const u8) -> *const u8;
    fn __real_abort() -> !;
    fn __real_exit(code: c_int) -> !;
    fn __errno_location() -> *mut c_int;
    fn _Unwind_Backtrace(visit: Visitor, note: *mut Note) -> c_int;
    fn _Unwind_GetIPInfo(frame: *mut c_void, is_exact: *mut c_int) -> usize;
    fn _Unwind_GetLanguageSpecificData(frame: *mut c_void) -> *const u8;
    fn _Unwind_GetRegionStart(frame: *mut c_void) -> usize;
    fn access(path: *const c_char, mode: c_int) -> c_int;
    fn close(file: c_int) -> c_int;
    fn getrlimit(resource: c_int, limits: *mut [u64; 2]) -> c_int;
    fn mkdir(path: *const c_char, mode: u32) -> c_int;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn readlink(path: *const c_char, into: *mut c_char, size: usize) -> isize;
    fn sigaltstack(new: *const SignalStack, old: *mut SignalStack) -> c_int;
    fn snprintf(into: *mut c_char, size: usize, format: *const c_char, ...) -> c_int;
    fn strrchr(text: *const c_char, wanted: c_int) -> *const c_char;
    fn writev(file: c_int, parts: *const Bytes, count: c_int) -> isize;
}

extern "C-unwind" {
    fn __real__Unwind_RaiseException(exception: *mut c_void) -> c_int;
}

const fn name(bytes: &[u8]) -> &CStr {
    unsafe { CStr::from_bytes_with_nul_unchecked(bytes) }
}

// These are static, as a thread that panics may have little stack left.
static mut LABEL_PATH: [c_char; PATH_MAX] = [0; PATH_MAX];
static mut NOTES_PATH: [c_char; PATH_MAX] = [0; PATH_MAX];
static mut LOST_PATH: [c_char; PATH_MAX] = [0; PATH_MAX];
static mut PROGRAM: [c_char; PATH_MAX] = [0; PATH_MAX];

#[used]
#[link_section = ".init_array"]
static AT_START: unsafe extern "C" fn() = find_paths;

/// Runs before the test can change its variables, and makes no system call.
unsafe extern "C" fn find_paths() {
    let profile = getenv(b"LLVM_PROFILE_FILE\0".as_ptr()).cast::<c_char>();
    let slash = if profile.is_null() { null() } else { strrchr(profile, b'/'.into()) };
    if slash.is_null() {
        return;
    }
    let length = slash.offset_from(profile) as c_int;
    let beside_profile = |path: *mut [c_char; PATH_MAX], file: &CStr| {
        let format = name(b"%.*s/%s\0").as_ptr();
        snprintf(path.cast(), PATH_MAX, format, length, profile, file.as_ptr());
    };
    beside_profile(addr_of_mut!(LABEL_PATH), LABEL);
    beside_profile(addr_of_mut!(NOTES_PATH), NOTES);
    beside_profile(addr_of_mut!(LOST_PATH), LOST);
}

/// Every panic that unwinds starts here, whatever the hook, and so does `resume_unwind`.
#[no_mangle]
pub unsafe extern "C-unwind" fn __wrap__Unwind_RaiseException(exception: *mut c_void) -> c_int {
    note_stack(PANIC, true);
    __real__Unwind_RaiseException(exception)
}

/// A panic that cannot unwind ends here.
#[no_mangle]
pub unsafe extern "C" fn __wrap_abort() -> ! {
    note_stack(PANIC, false);
    __real_abort()
}

#[no_mangle]
pub unsafe extern "C" fn __wrap_exit(code: c_int) -> ! {
    note_stack(EXIT, false);
    __real_exit(code)
}

#[repr(C)]
struct Note {
    text: [c_char; 1024],
    length: usize,
    program_length: usize,
    file: c_int,
    can_be_caught: bool,
    is_written: bool,
}

unsafe fn note_stack(kind: u8, can_be_caught: bool) {
    let errno = *__errno_location();
    let is_in_test = retried(|| access(addr_of!(LABEL_PATH).cast(), 0) as isize) == 0;
    if is_in_test && !(is_harmless() && write_stack(kind, can_be_caught)) {
        // Making a directory needs neither a free descriptor nor a write, so it works where the note failed.
        retried(|| mkdir(addr_of!(LOST_PATH).cast(), 0o700) as isize);
    }
    *__errno_location() = errno;
}

/// Whether it is safe to write a note. A write past a limit on file sizes would kill the test, and so
/// could a backtrace from the small stack on which a stack overflow is handled.
unsafe fn is_harmless() -> bool {
    let mut limits = [0; 2];
    let mut stack = SignalStack(0, 0, 0);
    getrlimit(RLIMIT_FSIZE, &mut limits);
    sigaltstack(null(), &mut stack);
    limits[0] >= 1 << 30 && stack.1 & SS_ONSTACK == 0
}

unsafe fn write_stack(kind: u8, can_be_caught: bool) -> bool {
    let link = name(b"/proc/self/exe\0").as_ptr();
    let program_length = retried(|| readlink(link, addr_of_mut!(PROGRAM).cast(), PATH_MAX - 1));
    let file = retried(|| open(addr_of!(NOTES_PATH).cast(), APPENDING, 0o600) as isize) as c_int;
    if file < 0 {
        return false;
    }
    let mut note = Note {
        text: [kind as c_char; 1024],
        length: 1,
        program_length: program_length.max(0) as usize,
        file,
        can_be_caught,
        is_written: true,
    };
    _Unwind_Backtrace(add_frame, &mut note);
    flush(&mut note);
    close(file);
    note.is_written
}

unsafe extern "C" fn add_frame(frame: *mut c_void, note: *mut Note) -> c_int {
    const LONGEST_FRAME: usize = 20;
    let note = &mut *note;
    let mut is_exact = 0;
    // A return address lies just past its call.
    let call = _Unwind_GetIPInfo(frame, &mut is_exact).wrapping_sub(usize::from(is_exact == 0));
    let is_last = note.can_be_caught && catches(frame, call);
    if note.length + LONGEST_FRAME > note.text.len() {
        flush(note);
    }
    let format = if is_last { name(b" %zx!\0") } else { name(b" %zx\0") };
    let offset = call.wrapping_sub(addr_of!(__ehdr_start) as usize);
    let end = note.text.as_mut_ptr().add(note.length);
    note.length += snprintf(end, LONGEST_FRAME, format.as_ptr(), offset) as usize;
    if is_last {
        URC_NORMAL_STOP
    } else {
        URC_NO_REASON
    }
}

/// One call appends a whole note, so those of several threads and processes do not mix.
unsafe fn flush(note: &mut Note) {
    let zero = name(b"\0").as_ptr();
    let parts = [
        Bytes(note.text.as_ptr(), note.length),
        Bytes(zero, 1),
        Bytes(addr_of!(PROGRAM).cast(), note.program_length),
        Bytes(zero, 1),
    ];
    let written = retried(|| writev(note.file, parts.as_ptr(), 4));
    note.is_written &= written == (note.length + note.program_length + 2) as isize;
    note.length = 1;
}

/// Repeats a call that fails with `EINTR`. A signal can interrupt any call while it waits for the observer.
unsafe fn retried(call: impl Fn() -> isize) -> isize {
    loop {
        let result = call();
        if result >= 0 || *__errno_location() != EINTR {
            return result;
        }
    }
}

/// Whether unwinding ends in this frame, by the table that std's personality routine goes by:
/// <https://github.com/rust-lang/rust/blob/1.95.0/library/std/src/sys/personality/dwarf/eh.rs>
unsafe fn catches(frame: *mut c_void, call: usize) -> bool {
    const OMITTED: u8 = 0xff;
    const ULEB128: u8 = 0x01;
    let mut table = Table(_Unwind_GetLanguageSpecificData(frame));
    if table.0.is_null() || table.byte() != OMITTED {
        return false;
    }
    if table.byte() != OMITTED {
        table.uleb128();
    }
    let is_uleb128 = table.byte() == ULEB128;
    let field = |table: &mut Table| if is_uleb128 { table.uleb128() } else { table.word() };
    let size = table.uleb128();
    let actions = table.0.add(size);
    let call = call.wrapping_sub(_Unwind_GetRegionStart(frame));
    while table.0 < actions {
        let start = field(&mut table);
        let length = field(&mut table);
        let landing_pad = field(&mut table);
        let action = table.uleb128();
        if call.wrapping_sub(start) < length {
            // An action whose type is zero only cleans up.
            return landing_pad != 0 && action != 0 && *actions.add(action - 1) != 0;
        }
    }
    false
}

struct Table(*const u8);

impl Table {
    unsafe fn byte(&mut self) -> u8 {
        self.0 = self.0.add(1);
        *self.0.sub(1)
    }

    unsafe fn word(&mut self) -> usize {
        self.0 = self.0.add(4);
        self.0.sub(4).cast::<u32>().read_unaligned() as usize
    }

    unsafe fn uleb128(&mut self) -> usize {
        let mut number = 0;
        let mut shift = 0;
        loop {
            let byte = self.byte();
            number |= usize::from(byte & 0x7f).wrapping_shl(shift);
            if byte < 0x80 {
                return number;
            }
            shift += 7;
        }
    }
}
