//! A part of the recorder: the calls that it leaves to the kernel's watcher wherever there is one.
//!
//! Without a watcher, the recorder reports each of these calls to the observer before making it. For
//! some, it can only report that it does not know what they do.

use core::ffi::{c_char, c_int, c_uint};

use super::files::{looking, stop_at, HERE};
use super::journal::{self, note_process, PROCESS};
use super::kernel::{unstopped, GETPID, IS_ALONE};
use super::layout;

type Text = *const c_char;

/// glibc's `posix_spawn_file_actions_t`, and the `__spawn_action` of its `posix/spawn_int.h`.
#[repr(C)]
pub struct Actions {
    _allocated: c_int,
    used: c_int,
    first: *const Action,
}

#[repr(C)]
struct Action {
    tag: c_int,
    path: Text,
    _rest: [usize; 2],
}

extern "C" {
    fn strlen(text: Text) -> usize;
    fn __real_fork() -> c_int;
    fn __real_posix_spawn(child: *mut c_int, path: Text, actions: *const Actions, a: usize, b: usize, c: usize) -> c_int;
    fn __real_posix_spawnp(child: *mut c_int, path: Text, actions: *const Actions, a: usize, b: usize, c: usize) -> c_int;
}

precede!(__wrap_chdir, __real_chdir(path: Text) -> c_int, stop_at(layout::CHECK, HERE, path));
precede!(__wrap_realpath, __real_realpath(path: Text, into: usize) -> usize, stop_at(layout::CHECK, HERE, path));
precede!(__wrap_fstatat64, __real_fstatat64(folder: c_int, path: Text, into: usize, flags: c_int) -> c_int,
    stop_at(looking(flags), folder, path));
precede!(__wrap_chmod, __real_chmod(path: Text, mode: c_uint) -> c_int, stop_at(layout::ALTER, HERE, path));
precede!(__wrap_chown, __real_chown(path: Text, user: c_uint, group: c_uint) -> c_int,
    stop_at(layout::ALTER, HERE, path));
precede!(__wrap_lchown, __real_lchown(path: Text, user: c_uint, group: c_uint) -> c_int,
    stop_at(layout::ALTER, HERE, path));
precede!(__wrap_utimensat, __real_utimensat(folder: c_int, path: Text, dates: usize, flags: c_int) -> c_int,
    stop_at(layout::ALTER, folder, path));
precede!(__wrap_mkfifo, __real_mkfifo(path: Text, mode: c_uint) -> c_int, stop_at(layout::CREATE, HERE, path));
precede!(__wrap_symlink, __real_symlink(to: Text, path: Text) -> c_int, stop_at(layout::CREATE_LINK, HERE, path));
precede!(__wrap_linkat, __real_linkat(folder: c_int, path: Text, new_folder: c_int, new: Text, flags: c_int) -> c_int, {
    stop_at(layout::UPDATE, folder, path);
    stop_at(layout::CREATE_LINK, new_folder, new);
});

precede!(__wrap_execvp, __real_execvp(path: Text, words: usize) -> c_int, note_text(layout::SPAWNS, path));

precede!(__wrap_dlsym, __real_dlsym(library: usize, name: Text) -> usize, note_text(layout::INVOKES, name));
precede!(__wrap_chroot, __real_chroot(path: Text) -> c_int, note_invocation(b"chroot"));
precede!(__wrap_getaddrinfo, __real_getaddrinfo(a: usize, b: usize, c: usize, d: usize) -> c_int,
    note_invocation(b"getaddrinfo"));
precede!(__wrap_getpwuid_r, __real_getpwuid_r(a: c_uint, b: usize, c: usize, d: usize, e: usize) -> c_int,
    note_invocation(b"getpwuid_r"));
// On x86-64, a variadic function gets integer arguments in the same registers as any other.
precede!(__wrap_syscall, __real_syscall(number: usize, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> isize,
    if !layout::is_harmless_system_call(number) { note_invocation(b"syscall") });

unsafe fn note_invocation(function: &[u8]) {
    if IS_ALONE {
        journal::add_or_lose(layout::INVOKES, 0, function.as_ptr(), function.len());
    }
}

pub unsafe fn note_text(kind: u8, text: Text) {
    if IS_ALONE && !text.is_null() {
        journal::add_or_lose(kind, 0, text.cast(), strlen(text));
    }
}

#[no_mangle]
pub unsafe extern "C" fn __wrap_fork() -> c_int {
    let child = __real_fork();
    if IS_ALONE && child == 0 {
        PROCESS = unstopped(GETPID, [0; 5]) as u32;
    } else if IS_ALONE && child > 0 {
        note_process(child as u32);
    }
    child
}

/// Notes the file actions of a `posix_spawn`. The child carries them out within the C library, where no
/// recorder sees them. <https://man7.org/linux/man-pages/man3/posix_spawn.3.html>
unsafe fn note_actions(actions: *const Actions) {
    const CLOSE: c_int = 0;
    const DUPLICATE: c_int = 1;
    const CHANGE_FOLDER: c_int = 3;
    let mut has_moved = false;
    for at in 0..actions.as_ref().map_or(0, |actions| actions.used) {
        let action = &*(*actions).first.offset(at as isize);
        match action.tag {
            CLOSE | DUPLICATE => {}
            CHANGE_FOLDER if !has_moved => {
                stop_at(layout::CHECK, HERE, action.path);
                has_moved = true;
            }
            _ => journal::lose_call(),
        }
    }
}

macro_rules! spawner {
    ($wrapper:ident, $real:ident) => {
        #[no_mangle]
        pub unsafe extern "C" fn $wrapper(
            child: *mut c_int,
            path: Text,
            actions: *const Actions,
            attributes: usize,
            words: usize,
            variables: usize,
        ) -> c_int {
            if IS_ALONE {
                note_actions(actions);
                note_text(layout::SPAWNS, path);
            }
            let error = $real(child, path, actions, attributes, words, variables);
            if IS_ALONE && error == 0 && !child.is_null() {
                note_process(*child as u32);
            }
            error
        }
    };
}

spawner!(__wrap_posix_spawn, __real_posix_spawn);
spawner!(__wrap_posix_spawnp, __real_posix_spawnp);
