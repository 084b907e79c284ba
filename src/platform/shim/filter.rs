//! Has the kernel stop this process and its descendants at each system call that names a file, until
//! the observer has taken note. No call is changed or refused. See seccomp_unotify(2).

#![expect(
    unsafe_code,
    reason = "no crate installs a filter with a listener, but through libseccomp"
)]

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::path::Path;

use libc::{c_long, sock_filter};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

/// `AUDIT_ARCH_X86_64` or `AUDIT_ARCH_AARCH64`.
const ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };

/// `observe/calls.rs` says what each means.
const CALLS: &[c_long] = &[
    libc::SYS_openat,
    libc::SYS_openat2,
    libc::SYS_newfstatat,
    libc::SYS_statx,
    libc::SYS_faccessat,
    libc::SYS_faccessat2,
    libc::SYS_readlinkat,
    libc::SYS_execve,
    libc::SYS_execveat,
    libc::SYS_chdir,
    libc::SYS_mkdirat,
    libc::SYS_unlinkat,
    libc::SYS_symlinkat,
    libc::SYS_linkat,
    libc::SYS_renameat2,
    libc::SYS_seccomp,
    libc::SYS_io_uring_setup,
    libc::SYS_open_by_handle_at,
    libc::SYS_chroot,
    libc::SYS_pivot_root,
    libc::SYS_mount,
    libc::SYS_setns,
];
#[cfg(target_arch = "x86_64")]
const OLDER_CALLS: &[c_long] = &[
    libc::SYS_open,
    libc::SYS_creat,
    libc::SYS_stat,
    libc::SYS_lstat,
    libc::SYS_access,
    libc::SYS_readlink,
    libc::SYS_mkdir,
    libc::SYS_rmdir,
    libc::SYS_unlink,
    libc::SYS_symlink,
    libc::SYS_link,
    libc::SYS_rename,
    libc::SYS_renameat,
];
/// `renameat`, which libc does not name here.
#[cfg(target_arch = "aarch64")]
const OLDER_CALLS: &[c_long] = &[38];

/// Sends the observer at `socket` the listener, under `name`.
pub fn watch(socket: &Path, name: &str) -> io::Result<()> {
    // With a filter and no observer every such call would fail, so this comes first.
    let channel = UnixDatagram::unbound()?;
    channel.connect(socket)?;
    let listener = install(&all_calls())?;
    let (mut space, listeners) =
        ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [listener.as_fd()]);
    let mut attached = SendAncillaryBuffer::new(&mut space);
    attached.push(SendAncillaryMessage::ScmRights(&listeners));
    sendmsg(&channel, &[IoSlice::new(name.as_bytes())], &mut attached, SendFlags::empty())?;
    Ok(())
}

pub fn all_calls() -> Vec<c_long> {
    [CALLS, OLDER_CALLS].concat()
}

/// Stops this thread, and all that it starts, at these calls.
pub fn install(calls: &[c_long]) -> io::Result<OwnedFd> {
    load(calls).or_else(|error| {
        // Only root may filter a process that could gain rights.
        // SAFETY: this option takes only numbers.
        let renounce = || unsafe { libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1u64, 0u64, 0u64, 0u64) };
        if error.raw_os_error() == Some(libc::EACCES) && renounce() == 0 {
            load(calls)
        } else {
            Err(error)
        }
    })
}

fn load(calls: &[c_long]) -> io::Result<OwnedFd> {
    let mut code = program(calls);
    let program = libc::sock_fprog { len: code.len() as u16, filter: code.as_mut_ptr() };
    let with = |flags: libc::c_ulong| {
        // Without the last flag, older kernels would slow the test against speculative execution.
        let flags =
            flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // SAFETY: `program` and its code outlive the call, which returns a descriptor that is ours.
        match unsafe {
            libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
        } {
            ..0 => Err(io::Error::last_os_error()),
            listener => Ok(unsafe { OwnedFd::from_raw_fd(listener as i32) }),
        }
    };
    // From Linux 5.19, a signal need not interrupt a call that the observer is looking at.
    with(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| with(0))
}

/// Classic BPF over `seccomp_data`: the call's number, its architecture, and from byte 16 its arguments.
fn program(calls: &[c_long]) -> Vec<sock_filter> {
    let step = |code: u32, k: u32, jt: usize, jf: usize| sock_filter {
        code: code as u16,
        jt: jt as u8,
        jf: jf as u8,
        k,
    };
    let load = |offset| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0, 0);
    let jump = |test, k, yes, no| step(libc::BPF_JMP | test | libc::BPF_K, k, yes, no);
    let [notify, allow] = [libc::SECCOMP_RET_USER_NOTIF, libc::SECCOMP_RET_ALLOW]
        .map(|verdict| step(libc::BPF_RET | libc::BPF_K, verdict, 0, 0));

    // Calls of another architecture or ABI are all reported, as we cannot tell what they are.
    let mut code = vec![load(4), jump(libc::BPF_JEQ, ARCHITECTURE, 1, 0), notify, load(0)];
    code.extend([jump(libc::BPF_JGE, 0x4000_0000, 0, 1), notify]);
    // With `AT_EMPTY_PATH` and a descriptor, these ask about a file whose opening was seen.
    let asking = [(libc::SYS_newfstatat, 3), (libc::SYS_statx, 2)];
    for (call, flags) in asking.into_iter().filter(|(call, _)| calls.contains(call)) {
        code.extend([jump(libc::BPF_JEQ, call as u32, 0, 6), load(16)]);
        code.extend([jump(libc::BPF_JEQ, libc::AT_FDCWD as u32, 3, 0), load(16 + 8 * flags)]);
        code.extend([jump(libc::BPF_JSET, libc::AT_EMPTY_PATH as u32, 0, 1), allow, notify]);
    }
    let tests = (1..=calls.len()).rev().zip(calls);
    code.extend(tests.map(|(to_end, &call)| jump(libc::BPF_JEQ, call as u32, to_end, 0)));
    code.extend([allow, notify]);
    code
}
