//! The layout of a journal: the file in which a test's own programs note their calls.
//!
//! The shim makes it, each recorder maps it and adds entries, and the observer reads them. The
//! recorder is compiled by the user's rustc, so this file must compile with an old one, and without std.
//!
//! The constant for a field of the header is its offset in the file. Those that start with `ENTRY_`
//! are offsets in an entry.

// The shim, the recorder and the observer each use only a part. `reason` would need Rust 1.81.
#![allow(dead_code)]

/// The variable that has the journal's path.
pub const VARIABLE: &str = "COVREL_JOURNAL";
/// The file is sparse. Once it is full, calls go to the kernel's watcher.
pub const BYTES: usize = 64 << 20;

/// A `u32`: the offset of the next entry, or of one that is being added.
pub const TAIL: usize = 0;
/// A `u32`: not zero if there was no room to note a variable.
pub const HAS_OVERFLOWED: usize = 4;
/// Two `i64`s: the seconds and nanoseconds from 1970 to the start of the test.
pub const STARTED: usize = 8;
/// A `u32`: if not zero, the first recorder is to install the filter, and to send its listener over
/// the socket with this descriptor. Outside Linux it only tells the first recorder that it is the first.
pub const SOCKET: usize = 24;
/// A `u32`: how many instructions the filter has.
pub const FILTER_LENGTH: usize = 28;
/// A `u32`: not zero if the test has no filter, so that the recorders are all that watches it.
pub const IS_ALONE: usize = 32;
/// A `u32`: not zero if a recorder could not tell of a call.
pub const HAS_LOST_CALL: usize = 36;
/// A `u32`: how often recorders that are alone have asked the observer to read the journal.
pub const ASKED: usize = 40;
/// A `u32`: how many of those requests the observer has met, or [`NEVER_AGAIN`].
pub const ANSWERED: usize = 44;
pub const NEVER_AGAIN: u32 = u32::MAX;
/// The name of the attempt, and a zero.
pub const NAME: usize = 48;
pub const FILTER: usize = 128;
pub const FIRST_ENTRY: usize = 2048;

/// An entry starts with a `u32`: its size, which is a multiple of 8.
pub const ENTRY_SIZE: usize = 0;
/// A byte, which is written last. It is zero until then.
pub const ENTRY_KIND: usize = 4;
/// A byte: whether the path was there before the call.
pub const ENTRY_FOUND: usize = 5;
/// A `u16`.
pub const ENTRY_TEXT_LENGTH: usize = 6;
/// A `u32`.
pub const ENTRY_PROCESS: usize = 8;
pub const ENTRY_TEXT: usize = 12;

pub const FOUND_UNKNOWN: u8 = 0;
pub const FOUND_NOTHING: u8 = 1;
pub const FOUND_SOMETHING: u8 = 2;
/// The call waits for the observer, and has not been made.
pub const FOUND_NOT_YET: u8 = 3;

/// The kinds of entries start here. This one says that a program has started, and will report each
/// variable that it reads.
pub const RECORDING: u8 = 1;
/// The program reads a variable, whose name is the text.
pub const READS_VARIABLE: u8 = 2;
/// The text is a `sockaddr` of the program's own.
pub const HAS_ADDRESS: u8 = 3;
/// The program's constructors have run.
pub const REACHES_MAIN: u8 = 16;
/// Only a recorder without a kernel's watcher writes the next seven kinds. For these two, the text is a
/// `sockaddr`.
pub const BINDS: u8 = 17;
pub const CONTACTS: u8 = 18;
/// The text is the id of one of the test's processes, as a `u32`.
pub const HAS_PROCESS: u8 = 19;
/// The text is a program's path as it was given. The parent reports `SPAWNS`, and the program `BEGINS`.
pub const SPAWNS: u8 = 20;
pub const BEGINS: u8 = 21;
/// The text is the path of a shared library.
pub const LOADS: u8 = 22;
/// The text is the name of a C function whose effect the recorder does not follow.
pub const INVOKES: u8 = 23;
/// Where counters are not kept in the profile itself: the program has written them out.
pub const HAS_WRITTEN_COUNTS: u8 = 27;
/// For the rest, the text is an absolute path, and `Use` says what each means.
pub const CHECK: u8 = 4;
pub const READ_LINK: u8 = 5;
pub const LOOK: u8 = 6;
pub const LOOK_AT_LINK: u8 = 7;
pub const READ: u8 = 8;
pub const CREATE: u8 = 9;
pub const UPDATE: u8 = 10;
pub const APPEND: u8 = 11;
pub const REPLACE: u8 = 12;
pub const REMOVE: u8 = 13;
pub const MOVE: u8 = 14;
pub const MOVE_OVER: u8 = 15;
pub const START: u8 = 24;
pub const ALTER: u8 = 25;
pub const CREATE_LINK: u8 = 26;

/// Without a filter, macros and build scripts append to the log that this variable names, which ends in
/// a zero here. An entry is its kind, its text and a zero.
pub const LOG_VARIABLE: &str = "COVREL_BUILD_LOG\0";

/// The filter lets a call through that has this as its sixth argument. A recorder has noted it.
pub const NOTED: u64 = 0x636f_7672_656c_9d37;
/// The filter lets a `sendmsg` through that has these flags, as the listener is sent with them:
/// `MSG_DONTROUTE | MSG_CONFIRM | MSG_NOSIGNAL`.
pub const HANDOVER_FLAGS: u32 = 0x4 | 0x800 | 0x4000;

/// Whether a call of the C function `syscall` with this number names no file, address or program.
pub const fn is_harmless_system_call(number: usize) -> bool {
    if cfg!(target_arch = "x86_64") {
        // futex, gettid, getrandom, clock_gettime, membarrier, copy_file_range and pidfd_open.
        matches!(number, 202 | 186 | 318 | 228 | 324 | 326 | 434)
    } else {
        matches!(number, 98 | 178 | 278 | 113 | 283 | 285 | 434)
    }
}

/// The kind of entry for a call of `open` with these flags. They are the same on x86-64 and AArch64.
pub const fn opening(flags: i32) -> u8 {
    const WRITING: i32 = 0o1;
    const READING_AND_WRITING: i32 = 0o2;
    const CREATING: i32 = 0o100;
    const EXCLUSIVE: i32 = 0o200;
    const TRUNCATING: i32 = 0o1000;
    const PATH_OR_NAMELESS: i32 = 0o10000000 | 0o20000000;

    let creates = flags & CREATING != 0;
    if flags & PATH_OR_NAMELESS != 0 {
        LOOK
    } else if creates && flags & EXCLUSIVE != 0 {
        CREATE
    } else if creates && flags & TRUNCATING != 0 {
        REPLACE
    } else if creates && flags & WRITING != 0 {
        APPEND
    } else if flags & (WRITING | READING_AND_WRITING | CREATING) != 0 {
        UPDATE
    } else {
        READ
    }
}
