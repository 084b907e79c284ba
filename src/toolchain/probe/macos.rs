//! The recorder for macOS on AArch64.
//!
//! Apple's linker has no `--wrap`, but takes a symbol from an object file before one from a library. So
//! this defines the functions of libSystem that std calls, and asks the loader for the real ones. Only the
//! program's own calls come here, as libraries are bound to libSystem by its name.
//! <https://github.com/apple-oss-distributions/ld64/blob/main/doc/man/man1/ld-classic.1>, at "Two-level namespace".

#![allow(non_upper_case_globals)]

use core::ffi::{c_char, c_int, c_uint, CStr};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::AtomicUsize;

use super::journal::{self, JOURNAL, PROCESS};
use super::layout;
use super::polled::{self, Entry};

type Text = *const c_char;

/// From `fcntl.h` and `syslimits.h` in <https://github.com/apple-oss-distributions/xnu/tree/main/bsd/sys>.
const HERE: c_int = -2;
const NOFOLLOW: c_int = 0x20;
const PATH_MAX: usize = 1024;

extern "C" {
    fn __error() -> *mut c_int;
    fn _NSGetExecutablePath(into: *mut u8, size: *mut u32) -> c_int;
    fn _dyld_get_image_header(number: u32) -> *const [u32; 4];
    fn _dyld_get_image_name(number: u32) -> Text;
    fn _dyld_image_count() -> u32;
    fn close(file: c_int) -> c_int;
    fn dlsym(library: isize, name: Text) -> usize;
    fn fcntl(file: c_int, command: c_int, ...) -> c_int;
    fn getcwd(into: *mut u8, size: usize) -> *mut u8;
    fn getpid() -> c_int;
    fn getsockname(socket: c_int, into: *mut u8, size: *mut u32) -> c_int;
    fn mmap(address: usize, size: usize, rights: c_int, flags: c_int, file: c_int, offset: i64) -> isize;
    fn usleep(microseconds: c_uint) -> c_int;
}

/// Looks up libSystem's function `name`, and caches its address in `known`. `name` ends in a zero.
unsafe fn real(known: &AtomicUsize, name: &str) -> usize {
    const RTLD_NEXT: isize = -1;
    if known.load(Relaxed) == 0 {
        known.store(dlsym(RTLD_NEXT, name.as_ptr().cast()), Relaxed);
    }
    known.load(Relaxed)
}

unsafe fn if_recording(note: impl FnOnce()) {
    if polled::is_on() {
        let errno = *__error();
        note();
        *__error() = errno;
    }
}

/// For each function, defines one of that name. It does `$before`, calls the one that `$real` calls, and does
/// `$after` with its result. The names that start with `__real_` tell `Probe` which functions these are.
macro_rules! stand_in {
    ($($symbol:literal, $real:ident($($name:ident: $type:ty),*) -> $result:ty,
       $before:expr $(, |$outcome:ident| $after:expr)?;)*) => {$(
        unsafe fn $real($($name: $type),*) -> $result {
            #[export_name = concat!("__real_", $symbol)]
            static KNOWN: AtomicUsize = AtomicUsize::new(0);
            let function = real(&KNOWN, concat!($symbol, "\0"));
            core::mem::transmute::<usize, unsafe extern "C" fn($($type),*) -> $result>(function)($($name),*)
        }

        const _: () = {
            #[export_name = $symbol]
            unsafe extern "C" fn ours($($name: $type),*) -> $result {
                if_recording(|| $before);
                let result = $real($($name),*);
                $(
                    let $outcome = result;
                    if_recording(|| $after);
                )?
                result
            }
        };
    )*};
}

stand_in! {
    // A variadic argument is on the stack, where a ninth would be.
    // <https://developer.apple.com/documentation/xcode/writing-arm64-code-for-apple-platforms>
    "open", open(path: Text, flags: c_int, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, mode: usize) -> c_int,
    {
        polled::see_profile(text(path));
        announce(opening(flags), HERE, path);
    };
    "openat", openat(folder: c_int, path: Text, flags: c_int, a: usize, b: usize, c: usize, d: usize, e: usize, mode: usize) -> c_int,
        announce(opening(flags), folder, path);
    "opendir", opendir(path: Text) -> usize, announce(layout::READ, HERE, path);
    "stat", stat(path: Text, into: usize) -> c_int, announce(layout::LOOK, HERE, path);
    "lstat", lstat(path: Text, into: *mut [i64; 18]) -> c_int, announce(layout::LOOK_AT_LINK, HERE, path);
    "fstatat", fstatat(folder: c_int, path: Text, into: usize, flags: c_int) -> c_int,
        announce(if flags & NOFOLLOW == 0 { layout::LOOK } else { layout::LOOK_AT_LINK }, folder, path);
    "readlink", readlink(path: Text, into: usize, size: usize) -> isize, announce(layout::READ_LINK, HERE, path);
    "realpath$DARWIN_EXTSN", realpath(path: Text, into: usize) -> usize, announce(layout::CHECK, HERE, path);
    "chdir", chdir(path: Text) -> c_int, announce(layout::CHECK, HERE, path);
    "chmod", chmod(path: Text, mode: u16) -> c_int, announce(layout::ALTER, HERE, path);
    "chown", chown(path: Text, user: c_uint, group: c_uint) -> c_int, announce(layout::ALTER, HERE, path);
    "lchown", lchown(path: Text, user: c_uint, group: c_uint) -> c_int, announce(layout::ALTER, HERE, path);
    "setattrlist", setattrlist(path: Text, list: usize, values: usize, size: usize, options: c_uint) -> c_int,
        announce(layout::ALTER, HERE, path);
    "mkdir", mkdir(path: Text, mode: u16) -> c_int, announce(layout::CREATE, HERE, path);
    "mkfifo", mkfifo(path: Text, mode: u16) -> c_int, announce(layout::CREATE, HERE, path);
    "fclonefileat", fclonefileat(from: c_int, folder: c_int, path: Text, flags: u32) -> c_int,
        announce(layout::CREATE, folder, path);
    "symlink", symlink(to: Text, path: Text) -> c_int, announce(layout::CREATE_LINK, HERE, path);
    "linkat", linkat(folder: c_int, path: Text, new_folder: c_int, new: Text, flags: c_int) -> c_int, {
        announce(layout::UPDATE, folder, path);
        announce(layout::CREATE_LINK, new_folder, new);
    };
    "rename", rename(from: Text, to: Text) -> c_int, {
        announce(layout::MOVE, HERE, from);
        announce(layout::MOVE_OVER, HERE, to);
    };
    "rmdir", rmdir(path: Text) -> c_int, announce(layout::REMOVE, HERE, path);
    "unlink", unlink(path: Text) -> c_int, announce(layout::REMOVE, HERE, path);
    "unlinkat", unlinkat(folder: c_int, path: Text, flags: c_int) -> c_int, announce(layout::REMOVE, folder, path);

    "getenv", getenv(name: Text) -> Text, journal::note_variable(name.cast(), text(name).len());

    "fork", fork() -> c_int, (), |child| match child {
        0 => begin_copy(),
        1.. => journal::note_process(child as u32),
        _ => {}
    };
    "execvp", execvp(path: Text, words: usize) -> c_int, polled::note(layout::SPAWNS, text(path));
    "posix_spawnp", posix_spawnp(child: *mut c_int, path: Text, actions: usize, attributes: usize, words: usize, variables: usize) -> c_int,
        polled::note(layout::SPAWNS, text(path)), |error| if error == 0 && !child.is_null() {
            journal::note_process(*child as u32)
        };

    "bind", bind(socket: c_int, address: *const u8, size: u32) -> c_int, (), |error| note_binding(socket, address, size, error);
    "connect", connect(socket: c_int, address: *const u8, size: u32) -> c_int,
        polled::note_address(layout::CONTACTS, address, size as c_int);
    "sendto", sendto(socket: c_int, data: usize, length: usize, flags: c_int, to: *const u8, size: u32) -> isize,
        polled::note_address(layout::CONTACTS, to, size as c_int);

    "chroot", chroot(path: Text) -> c_int, polled::note(layout::INVOKES, b"chroot");
    "dlopen", dlopen(path: Text, flags: c_int) -> usize, polled::note(layout::INVOKES, b"dlopen");
    "getaddrinfo", getaddrinfo(a: usize, b: usize, c: usize, d: usize) -> c_int, polled::note(layout::INVOKES, b"getaddrinfo");
    "getpwuid_r", getpwuid_r(a: c_uint, b: usize, c: usize, d: usize, e: usize) -> c_int,
        polled::note(layout::INVOKES, b"getpwuid_r");
}

/// The linker keeps constructors in the order of its input files, and the probe is the first of those.
#[used]
#[link_section = "__DATA,__mod_init_func,mod_init_funcs"]
static AT_START: unsafe extern "C" fn() = start;

unsafe extern "C" fn start() {
    const READ_AND_WRITE: c_int = 2;
    const SHARED: c_int = 1;
    let mut name = [0; layout::VARIABLE.len() + 1];
    core::ptr::copy_nonoverlapping(layout::VARIABLE.as_ptr(), name.as_mut_ptr(), layout::VARIABLE.len());
    let path = getenv(name.as_ptr().cast());
    let file = if path.is_null() { -1 } else { open(path, READ_AND_WRITE, 0, 0, 0, 0, 0, 0, 0) };
    if file < 0 {
        return;
    }
    let address = mmap(0, layout::BYTES, 3, SHARED, file, 0);
    close(file);
    if address == -1 {
        return;
    }
    JOURNAL = address as *mut u8;
    if cfg!(for_macro) {
        return;
    }

    with_program(|program, given| polled::begin(getpid() as u32, program, given));
    // The parent may have had libSystem change the working directory, which no recorder sees.
    announce(layout::CHECK, HERE, b".\0".as_ptr().cast());
    for number in 0.._dyld_image_count() {
        let library = text(_dyld_get_image_name(number));
        if !library.starts_with(b"/usr/lib/") && !library.starts_with(b"/System/") && !is_program(number) {
            polled::note(layout::LOADS, library);
        }
    }
}

/// Reports a forked process as a program of its own, as it has its own counts and may never write them.
unsafe fn begin_copy() {
    PROCESS = getpid() as u32;
    with_program(|program, _| polled::note(layout::START, program));
    polled::note(layout::RECORDING, b"");
}

/// Calls `take` with the program's absolute path, and the path that it was started by.
unsafe fn with_program(take: impl FnOnce(&[u8], &[u8])) {
    let mut given = [0; PATH_MAX];
    _NSGetExecutablePath(given.as_mut_ptr(), &mut (PATH_MAX as u32));
    let given = given.as_ptr().cast();
    with_whole(HERE, given, |program| take(text(program), text(given)));
}

unsafe fn is_program(image: u32) -> bool {
    /// The fourth word of a `mach_header` is the type of its file.
    const MH_EXECUTE: u32 = 2;
    _dyld_get_image_header(image).as_ref().map_or(false, |header| header[3] == MH_EXECUTE)
}

/// The linker's `-e` makes this the program's entry point.
#[cfg(not(for_macro))]
#[no_mangle]
unsafe extern "C" fn __wrap_main(count: c_int, words: usize) -> c_int {
    extern "C" {
        fn main(count: c_int, words: usize) -> c_int;
    }
    if_recording(|| polled::note(layout::REACHES_MAIN, b""));
    main(count, words)
}

unsafe fn text<'a>(text: Text) -> &'a [u8] {
    if text.is_null() {
        b""
    } else {
        CStr::from_ptr(text).to_bytes()
    }
}

/// Translates macOS's flags for `open` to Linux's, which [`layout::opening`] takes.
fn opening(flags: c_int) -> u8 {
    const ACCESS: c_int = 3;
    const CREATING: (c_int, c_int) = (0x200, 0o100);
    const TRUNCATING: (c_int, c_int) = (0x400, 0o1000);
    const EXCLUSIVE: (c_int, c_int) = (0x800, 0o200);
    let on_linux = |(ours, theirs): (c_int, c_int)| if flags & ours == 0 { 0 } else { theirs };
    layout::opening(flags & ACCESS | on_linux(CREATING) | on_linux(TRUNCATING) | on_linux(EXCLUSIVE))
}

/// Calls `take` with the absolute path. If that cannot be found, the call counts as lost.
unsafe fn with_whole(folder: c_int, path: Text, take: impl FnOnce(Text)) {
    const F_GETPATH: c_int = 50;
    let name = text(path);
    if name.first() == Some(&b'/') {
        return take(path);
    }
    let mut whole = [0; 2 * PATH_MAX];
    let whole = whole.as_mut_ptr();
    let has_folder = match folder {
        HERE => getcwd(whole, PATH_MAX) != null_mut(),
        _ => fcntl(folder, F_GETPATH, whole) == 0,
    };
    if !has_folder || name.len() >= PATH_MAX {
        return journal::lose_call();
    }
    let end = whole.add(text(whole.cast()).len());
    *end = b'/';
    core::ptr::copy_nonoverlapping(name.as_ptr(), end.add(1), name.len());
    take(whole.cast());
}

/// Reports a call on a path, before it is made.
unsafe fn announce(kind: u8, folder: c_int, path: Text) {
    /// The position of `st_ctimespec` in a `struct stat`, in words of eight bytes. The mode is in the first
    /// word, after a device number of four bytes.
    const CHANGED: usize = 8;
    const FOLDER: i64 = 0o040000;
    const LINK: i64 = 0o120000;
    const ENOENT: c_int = 2;
    if text(path).is_empty() {
        return;
    }
    with_whole(folder, path, |whole| {
        let mut file = [0; 18];
        let exists = lstat(whole, &mut file) == 0;
        let file_type = file[0] >> 32 & 0o170000;
        let changed = (file[CHANGED], file[CHANGED + 1]);
        let entry = exists.then_some(Entry { is_link: file_type == LINK, is_folder: file_type == FOLDER, changed });
        polled::announce(kind, text(whole), entry, *__error() == ENOENT, || _ = usleep(1000));
    });
}

/// Notes the outcome of `bind`. Even if that fails for a Unix socket, the test learns what is at its path.
unsafe fn note_binding(socket: c_int, given: *const u8, size: u32, error: c_int) {
    const AF_UNIX: u8 = 1;
    let mut address = [0; 128];
    let mut length = address.len() as u32;
    if error == 0 && getsockname(socket, address.as_mut_ptr(), &mut length) == 0 {
        polled::note_address(layout::HAS_ADDRESS, address.as_ptr(), length as c_int);
    } else if size >= 2 && !given.is_null() && *given.add(1) == AF_UNIX {
        polled::note(layout::INVOKES, b"bind");
    }
}
