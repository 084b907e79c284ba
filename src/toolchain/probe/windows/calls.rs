//! A part of the recorder: what each function of Windows that std calls does to files, variables,
//! programs and sockets. <https://learn.microsoft.com/en-us/windows/win32/api/>

#![allow(non_upper_case_globals)]

use core::ffi::{c_char, c_int, CStr};
use core::slice;

use super::imports::IS_REPLACING;
use super::paths::{self, announce, lstrlenW, Handle, Path, Wide};
use super::{journal, layout, polled};

extern "system" {
    fn GetFileType(file: Handle) -> u32;
    fn getsockname(socket: usize, into: *mut u8, size: *mut c_int) -> c_int;
}

/// The start of `OBJECT_ATTRIBUTES`.
#[repr(C)]
pub struct Object {
    _size: u32,
    folder: Handle,
    name: *const CountedText,
}

/// `UNICODE_STRING`.
#[repr(C)]
struct CountedText {
    bytes: u16,
    _capacity: u16,
    units: Wide,
}

/// `FILE_RENAME_INFO`.
#[repr(C)]
struct Renaming {
    _flags: u32,
    folder: Handle,
    bytes: u32,
    units: [u16; 0],
}

/// The start of `PROCESS_INFORMATION`.
#[repr(C)]
pub struct Child {
    _handles: [Handle; 2],
    process: u32,
}

stand_in! {
    __wrap_CreateFileW, CreateFileW(
        path: Wide, access: u32, sharing: u32, security: usize, how: u32, flags: u32, model: Handle
    ) -> Handle, announce(opening(access, Opening::of_win32(how, flags)), path);
    __wrap_NtCreateFile, NtCreateFile(
        file: usize, access: u32, object: *const Object, status: usize, size: usize, attributes: u32, sharing: u32,
        how: u32, options: u32, extended: usize, length: u32
    ) -> i32, announce_object(opening(access, Opening::of_nt(how, options)), &*object);
    __wrap_NtOpenFile, NtOpenFile(
        file: usize, access: u32, object: *const Object, status: usize, sharing: u32, options: u32
    ) -> i32, announce_object(opening(access, Opening::of_nt(1, options)), &*object);
    __wrap_SetFileInformationByHandle, SetFileInformationByHandle(
        file: Handle, class: c_int, information: *const u8, size: u32
    ) -> c_int, announce_change(file, class, information);

    // A pattern can match any name in its folder, so this counts as listing the folder.
    __wrap_FindFirstFileExW, FindFirstFileExW(
        pattern: Wide, level: c_int, into: usize, search: c_int, filter: usize, flags: u32
    ) -> Handle, if let Some(path) = Path::of_name(pattern) { path.folder().announce(layout::READ) };
    __wrap_GetFileAttributesW, GetFileAttributesW(path: Wide) -> u32, announce(layout::LOOK, path);
    __wrap_SetFileAttributesW, SetFileAttributesW(path: Wide, attributes: u32) -> c_int, announce(layout::ALTER, path);
    __wrap_SetCurrentDirectoryW, SetCurrentDirectoryW(path: Wide) -> c_int, announce(layout::CHECK, path);
    __wrap_CreateDirectoryW, CreateDirectoryW(path: Wide, security: usize) -> c_int, announce(layout::CREATE, path);
    __wrap_RemoveDirectoryW, RemoveDirectoryW(path: Wide) -> c_int, announce(layout::REMOVE, path);
    __wrap_DeleteFileW, DeleteFileW(path: Wide) -> c_int, announce(layout::REMOVE, path);
    __wrap_MoveFileExW, MoveFileExW(from: Wide, to: Wide, flags: u32) -> c_int, {
        announce(layout::MOVE, from);
        announce(layout::MOVE_OVER, to);
    };
    __wrap_CopyFileExW, CopyFileExW(from: Wide, to: Wide, progress: usize, data: usize, cancel: usize, flags: u32) -> c_int, {
        const FAIL_IF_EXISTS: u32 = 1;
        announce(layout::READ, from);
        announce(if flags & FAIL_IF_EXISTS == 0 { layout::REPLACE } else { layout::CREATE }, to);
    };
    __wrap_CreateHardLinkW, CreateHardLinkW(new: Wide, old: Wide, security: usize) -> c_int, {
        announce(layout::UPDATE, old);
        announce(layout::CREATE_LINK, new);
    };
    __wrap_CreateSymbolicLinkW, CreateSymbolicLinkW(new: Wide, to: Wide, flags: u32) -> u8,
        announce(layout::CREATE_LINK, new);

    // std never calls this function, but the profile runtime opens its file with it.
    __wrap_CreateFileA, CreateFileA(
        path: *const c_char, access: u32, sharing: u32, security: usize, how: u32, flags: u32, model: Handle
    ) -> Handle, if !polled::see_profile(text(path)) { polled::note(layout::INVOKES, b"CreateFileA") };

    __wrap_GetEnvironmentVariableW, GetEnvironmentVariableW(name: Wide, into: usize, size: u32) -> u32, note_variable(name);

    __wrap_CreateProcessW, CreateProcessW(
        program: Wide, line: usize, security: usize, of_thread: usize, inherits: c_int, flags: u32, variables: usize,
        folder: Wide, startup: usize, child: *const Child
    ) -> c_int, announce(layout::CHECK, folder), |has_started| note_child(program, child, has_started != 0);

    __wrap_bind, bind(socket: usize, address: usize, size: c_int) -> c_int, (), |error| if error == 0 {
        note_own_address(socket)
    };
    __wrap_connect, connect(socket: usize, address: *const u8, size: c_int) -> c_int,
        polled::note_address(layout::CONTACTS, address, size);
    __wrap_sendto, sendto(socket: usize, data: usize, length: c_int, flags: c_int, to: *const u8, size: c_int) -> c_int,
        polled::note_address(layout::CONTACTS, to, size);

    __wrap_getaddrinfo, getaddrinfo(host: usize, service: usize, hints: usize, into: usize) -> c_int,
        polled::note(layout::INVOKES, b"getaddrinfo");
    __wrap_GetUserProfileDirectoryW, GetUserProfileDirectoryW(token: Handle, into: usize, size: usize) -> c_int,
        polled::note(layout::INVOKES, b"GetUserProfileDirectoryW");
    __wrap_LoadLibraryA, LoadLibraryA(name: *const c_char) -> usize, polled::note(layout::INVOKES, text(name));
    __wrap_GetProcAddress, GetProcAddress(library: usize, name: *const c_char) -> usize, note_lookup(name);
}

unsafe fn text<'a>(text: *const c_char) -> &'a [u8] {
    if text.is_null() {
        b""
    } else {
        CStr::from_ptr(text).to_bytes()
    }
}

/// What a call asks for beside its rights of access.
struct Opening {
    /// The kind of entry, if the call's way of creating the file decides that alone.
    kind: Option<u8>,
    may_create: bool,
    follows_link: bool,
    deletes: bool,
}

impl Opening {
    fn of_win32(how: u32, flags: u32) -> Self {
        const CREATE_NEW: u32 = 1;
        const CREATE_ALWAYS: u32 = 2;
        const OPEN_EXISTING: u32 = 3;
        const OPEN_ALWAYS: u32 = 4;
        const DELETE_ON_CLOSE: u32 = 0x0400_0000;
        let kind = match how {
            CREATE_NEW => Some(layout::CREATE),
            CREATE_ALWAYS => Some(layout::REPLACE),
            OPEN_EXISTING | OPEN_ALWAYS => None,
            _ => Some(layout::UPDATE),
        };
        let follows_link = flags & OPEN_REPARSE_POINT == 0;
        Self { kind, may_create: how == OPEN_ALWAYS, follows_link, deletes: flags & DELETE_ON_CLOSE != 0 }
    }

    fn of_nt(how: u32, options: u32) -> Self {
        const OPEN: u32 = 1;
        const CREATE: u32 = 2;
        const DELETE_ON_CLOSE: u32 = 0x1000;
        let kind = match how {
            OPEN => None,
            CREATE => Some(layout::CREATE),
            _ => Some(layout::UPDATE),
        };
        let follows_link = options & OPEN_REPARSE_POINT == 0;
        Self { kind, may_create: false, follows_link, deletes: options & DELETE_ON_CLOSE != 0 }
    }
}

/// The Win32 and the NT functions use the same bit for this flag.
const OPEN_REPARSE_POINT: u32 = 0x0020_0000;

/// <https://learn.microsoft.com/en-us/windows/win32/fileio/file-access-rights-constants>
fn opening(access: u32, opening: Opening) -> u8 {
    /// `GENERIC_ALL` and `MAXIMUM_ALLOWED`.
    const ANY: u32 = 0x1200_0000;
    /// `GENERIC_READ`, `GENERIC_EXECUTE`, `FILE_EXECUTE` and `FILE_READ_DATA`, which also lists a folder.
    const READING: u32 = ANY | 0xa000_0021;
    /// `GENERIC_WRITE`, and writing or appending data, attributes, the owner or the rights.
    const WRITING: u32 = ANY | 0x400c_0116;
    let reads = access & READING != 0;
    match opening.kind {
        Some(kind) => kind,
        None if opening.may_create && !reads => layout::APPEND,
        None if opening.may_create || opening.deletes || access & WRITING != 0 => layout::UPDATE,
        None if reads => layout::READ,
        None if opening.follows_link => layout::LOOK,
        None => layout::LOOK_AT_LINK,
    }
}

unsafe fn announce_object(kind: u8, object: &Object) {
    const DISK: u32 = 1;
    let name = match object.name.as_ref() {
        Some(name) if name.bytes > 0 => slice::from_raw_parts(name.units, usize::from(name.bytes) / 2),
        _ => &[],
    };
    // std opens the other end of a pipe in this way.
    if name.is_empty() && GetFileType(object.folder) != DISK {
        return;
    }
    if let Some(path) = Path::of_counted(object.folder, name) {
        path.announce(kind);
    }
}

/// Reports a rename, a removal or a truncation through a handle. Any other change needs write access,
/// which was noted when the file was opened.
unsafe fn announce_change(file: Handle, class: c_int, information: *const u8) {
    const RENAME: c_int = 3;
    const DISPOSITION: c_int = 4;
    const ALLOCATION: c_int = 5;
    const END_OF_FILE: c_int = 6;
    const DISPOSITION_EX: c_int = 21;
    const RENAME_EX: c_int = 22;
    let kind = match class {
        RENAME | RENAME_EX => layout::MOVE,
        DISPOSITION | DISPOSITION_EX => layout::REMOVE,
        // `File::create` empties a file only after it has opened it.
        ALLOCATION | END_OF_FILE if information.cast::<i64>().read_unaligned() == 0 => layout::REPLACE,
        _ => return,
    };
    if let Some(path) = Path::of_file(file) {
        path.announce(kind);
    }
    if kind == layout::MOVE {
        let renaming = information.cast::<Renaming>();
        let units = core::ptr::addr_of!((*renaming).units).cast();
        let name = slice::from_raw_parts(units, (*renaming).bytes as usize / 2);
        if let Some(path) = Path::of_counted((*renaming).folder, name) {
            announce(layout::MOVE_OVER, path.as_ptr());
        }
    }
}

unsafe fn note_variable(name: Wide) {
    let length = lstrlenW(name) as usize;
    if length > 0 {
        let name = slice::from_raw_parts(name, length);
        paths::with_utf8(name, |name| journal::note_variable(name.as_ptr(), name.len()));
    }
}

/// Spells a process id in letters, as the name under which a parent and its child both report the child.
/// Windows has no `exec`, so a report with this id can only come from the child itself.
pub fn name_of(process: u32) -> [u8; 8] {
    let mut digits = [0; 8];
    for (at, digit) in digits.iter_mut().enumerate() {
        *digit = b'a' + (process >> (4 * at) & 0xf) as u8;
    }
    digits
}

unsafe fn note_child(program: Wide, child: *const Child, has_started: bool) {
    // Without a path, Windows has searched for the program, and we do not know where.
    if program.is_null() {
        journal::lose_call();
    }
    if has_started {
        journal::note_process((*child).process);
        polled::note(layout::SPAWNS, &name_of((*child).process));
    } else {
        announce(layout::READ, program);
    }
}

unsafe fn note_own_address(socket: usize) {
    let mut address = [0; 128];
    let mut size = address.len() as c_int;
    if getsockname(socket, address.as_mut_ptr(), &mut size) == 0 {
        polled::note_address(layout::HAS_ADDRESS, address.as_ptr(), size);
    }
}

unsafe fn note_lookup(name: *const c_char) {
    if !IS_REPLACING {
        let is_number = (name as usize) >> 16 == 0;
        polled::note(layout::INVOKES, if is_number { b"GetProcAddress" } else { text(name) });
    }
}
