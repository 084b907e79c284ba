//! Has the kernel stop this process and its descendants at each system call that names a file or an
//! address, until the observer has taken note. No call is changed or refused.
//! <https://man7.org/linux/man-pages/man2/seccomp_unotify.2.html>

#![expect(
    unsafe_code,
    reason = "no crate installs a filter with a listener, but through libseccomp"
)]

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixDatagram;

use libc::{c_long, sock_filter};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

use super::layout::{HANDOVER_FLAGS, NOTED};

/// `AUDIT_ARCH_X86_64` or `AUDIT_ARCH_AARCH64`.
const ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };

/// libc does not name this call on both architectures.
pub const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

/// The system calls that name a file. `observe/calls.rs` says what each means.
const ON_FILES: &[c_long] = &[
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
    libc::SYS_mknodat,
    libc::SYS_unlinkat,
    libc::SYS_symlinkat,
    libc::SYS_linkat,
    libc::SYS_renameat2,
    RENAMEAT,
    libc::SYS_fchmodat,
    libc::SYS_fchmodat2,
    libc::SYS_fchownat,
    libc::SYS_utimensat,
    libc::SYS_truncate,
    libc::SYS_inotify_add_watch,
    libc::SYS_statfs,
    libc::SYS_seccomp,
    libc::SYS_io_uring_setup,
    libc::SYS_open_by_handle_at,
    libc::SYS_chroot,
    libc::SYS_pivot_root,
    libc::SYS_mount,
    libc::SYS_setns,
];
#[cfg(target_arch = "x86_64")]
const OLDER_ON_FILES: &[c_long] = &[
    libc::SYS_open,
    libc::SYS_creat,
    libc::SYS_stat,
    libc::SYS_lstat,
    libc::SYS_access,
    libc::SYS_readlink,
    libc::SYS_mkdir,
    libc::SYS_mknod,
    libc::SYS_rmdir,
    libc::SYS_unlink,
    libc::SYS_symlink,
    libc::SYS_link,
    libc::SYS_rename,
    libc::SYS_chmod,
    libc::SYS_chown,
    libc::SYS_lchown,
];
#[cfg(target_arch = "aarch64")]
const OLDER_ON_FILES: &[c_long] = &[];

/// See `observe/sockets.rs`.
pub const ON_SOCKETS: &[c_long] = &[
    libc::SYS_bind,
    libc::SYS_listen,
    libc::SYS_getsockname,
    libc::SYS_connect,
    libc::SYS_sendto,
    libc::SYS_sendmsg,
    libc::SYS_sendmmsg,
];
/// See `observe/signals.rs`.
pub const ON_SIGNALS: &[c_long] = &[libc::SYS_rt_sigaction, libc::SYS_ptrace];

/// A thread raises these signals itself, so they never arrive while it is stopped.
const OWN_SIGNALS: [i32; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGPIPE];

/// Whether the kernel is Linux 5.8 or later, the first to say when the last process under a filter has ended.
fn is_possible() -> bool {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let mut numbers = release.split(['.', '-']).map(|number| number.parse().unwrap_or(0));
    let version = (numbers.next(), numbers.next());
    version >= (Some(5u32), Some(8))
}

pub fn on_files() -> Vec<c_long> {
    [ON_FILES, OLDER_ON_FILES].concat()
}

/// Every system call at which a test is stopped.
pub fn all_calls() -> Vec<c_long> {
    [&on_files(), ON_SOCKETS, ON_SIGNALS].concat()
}

/// Installs the filter for a test, and sends its listener to the observer under `name`.
pub fn watch(observer: &UnixDatagram, name: &str) -> io::Result<()> {
    let listener = install(&all_calls())?;
    let listeners = [listener.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    attached.push(SendAncillaryMessage::ScmRights(&listeners));
    let flags = SendFlags::from_bits_retain(HANDOVER_FLAGS);
    sendmsg(observer, &[IoSlice::new(name.as_bytes())], &mut attached, flags)?;
    Ok(())
}

/// The filter for a test, for its recorder to install. On a kernel that is too old it is empty, so that
/// installing it fails and the recorder works alone.
pub fn to_bytes() -> Vec<u8> {
    let mut bytes = Vec::new();
    if !is_possible() {
        return bytes;
    }
    for sock_filter { code, jt, jf, k } in program(&all_calls()) {
        bytes.extend(code.to_ne_bytes());
        bytes.extend([jt, jf]);
        bytes.extend(k.to_ne_bytes());
    }
    bytes
}

/// Stops this thread, and all that it starts, at these calls.
pub fn install(calls: &[c_long]) -> io::Result<OwnedFd> {
    if !is_possible() {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let result = load(calls);
    let is_denied = result.as_ref().is_err_and(|error| error.raw_os_error() == Some(libc::EACCES));
    if !is_denied {
        return result;
    }

    // Without `CAP_SYS_ADMIN`, a process must first give up gaining rights, as through a setuid program.
    // https://man7.org/linux/man-pages/man2/seccomp.2.html
    // SAFETY: this option takes only numbers.
    let code = unsafe { libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1u64, 0u64, 0u64, 0u64) };
    if code == 0 { load(calls) } else { result }
}

fn load(calls: &[c_long]) -> io::Result<OwnedFd> {
    let mut code = program(calls);
    let program = libc::sock_fprog { len: code.len() as u16, filter: code.as_mut_ptr() };
    let load_with = |flags: libc::c_ulong| {
        // Without `SPEC_ALLOW`, older kernels would slow the test down to guard against speculative execution.
        let flags =
            flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // SAFETY: `program` and its code outlive the call.
        let listener = unsafe {
            libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
        };
        if listener < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(unsafe { OwnedFd::from_raw_fd(listener as i32) })
    };
    // From Linux 5.19, a signal need not interrupt a call that the observer is looking at.
    load_with(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| load_with(0))
}

const ALLOW: sock_filter = step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW, 0, 0);
const STOP: sock_filter = step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_USER_NOTIF, 0, 0);

const fn step(code: u32, k: u32, jt: usize, jf: usize) -> sock_filter {
    sock_filter { code: code as u16, jt: jt as u8, jf: jf as u8, k }
}

/// Loads a word of `seccomp_data`, which has the call's number at byte 0, its architecture at byte 4, and
/// its arguments from byte 16.
fn load_word(offset: u32) -> sock_filter {
    step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0, 0)
}

fn low_half(argument: u32) -> sock_filter {
    load_word(16 + 8 * argument)
}

fn high_half(argument: u32) -> sock_filter {
    load_word(20 + 8 * argument)
}

/// Skips `then` instructions if the loaded word is `value`, and `otherwise` instructions if it is not.
fn if_equal(value: u32, then: usize, otherwise: usize) -> sock_filter {
    step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, value, then, otherwise)
}

fn allow_if_argument_is(argument: u32, value: u64) -> [sock_filter; 5] {
    let low = value as u32;
    let high = (value >> 32) as u32;
    [low_half(argument), if_equal(low, 0, 3), high_half(argument), if_equal(high, 0, 1), ALLOW]
}

/// Instructions that allow the harmless uses of a call. Any other use falls through to what follows them.
fn exemptions(call: c_long) -> Vec<sock_filter> {
    // With `AT_EMPTY_PATH` and a descriptor, the call asks about a file whose opening was seen.
    let of_open_file = |flags| {
        let test_bits = libc::BPF_JMP | libc::BPF_JSET | libc::BPF_K;
        let has_flag = step(test_bits, libc::AT_EMPTY_PATH as u32, 0, 1);
        vec![low_half(0), if_equal(libc::AT_FDCWD as u32, 3, 0), low_half(flags), has_flag, ALLOW]
    };
    match call {
        libc::SYS_newfstatat => of_open_file(3),
        libc::SYS_statx => of_open_file(2),
        // Without an address, it sends to a peer that `connect` has already shown us.
        libc::SYS_sendto => allow_if_argument_is(4, 0).into(),
        libc::SYS_sendmsg => vec![low_half(2), if_equal(HANDOVER_FLAGS, 0, 1), ALLOW],
        libc::SYS_rt_sigaction => {
            let mut code = vec![low_half(0)];
            code.extend(
                OWN_SIGNALS.iter().flat_map(|&signal| [if_equal(signal as u32, 0, 1), ALLOW]),
            );
            // Without a new action, the call only asks for the current one.
            code.extend(allow_if_argument_is(1, 0));
            code
        }
        _ => Vec::new(),
    }
}

/// Builds the filter, in classic BPF. It reads no argument of a call that is not in `calls`, so the kernel
/// can cache the answer for those.
///
/// To fill that cache, the kernel runs the filter for every number when it is installed. To keep that
/// quick, the numbers are sorted into groups, and each is compared only with those of its own group.
fn program(calls: &[c_long]) -> Vec<sock_filter> {
    const GROUP: usize = 6;
    // Calls of another architecture or ABI are all reported, as we cannot tell what they are.
    let is_other_abi = step(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 0x4000_0000, 0, 1);
    let mut code = vec![load_word(4), if_equal(ARCHITECTURE, 1, 0), STOP];
    code.extend([load_word(0), is_other_abi, STOP]);

    let mut calls = calls.to_vec();
    calls.sort_unstable();
    let mut comparisons = Vec::new();
    for group in calls.chunks(GROUP) {
        let last = group[group.len() - 1] as u32;
        code.push(step(libc::BPF_JMP | libc::BPF_JGT | libc::BPF_K, last, group.len() + 1, 0));
        for &call in group {
            comparisons.push((code.len(), call));
            code.push(if_equal(call as u32, 0, 0));
        }
        code.push(ALLOW);
    }
    code.push(ALLOW);

    // Each comparison jumps to the call's exemptions, if it has any.
    let stop_unless_noted = [&allow_if_argument_is(5, NOTED)[..], &[STOP]].concat();
    let for_plain_calls = code.len();
    code.extend(&stop_unless_noted);
    for (at, call) in comparisons {
        let exemptions = exemptions(call);
        let target = if exemptions.is_empty() { for_plain_calls } else { code.len() };
        code[at] = if_equal(call as u32, target - at - 1, 0);
        if !exemptions.is_empty() {
            code.extend(exemptions);
            code.extend(&stop_unless_noted);
        }
    }
    code
}

#[cfg(test)]
mod tests {
    use super::super::layout;
    use super::*;

    /// Runs the filter as the kernel does, on a call whose other arguments are all 1.
    fn stops(code: &[sock_filter], number: u32, sixth: u64) -> bool {
        let mut data = [1; 16];
        data[..2].copy_from_slice(&[number, ARCHITECTURE]);
        data[14..].copy_from_slice(&[sixth as u32, (sixth >> 32) as u32]);
        let mut word = 0;
        let mut at = 0;
        loop {
            let sock_filter { code, jt, jf, k } = code[at];
            at += 1;
            let holds = match (u32::from(code) & 7, u32::from(code) & 0xf0) {
                (libc::BPF_RET, _) => return k == STOP.k,
                (libc::BPF_LD, _) => {
                    word = data[k as usize / 4];
                    continue;
                }
                (_, libc::BPF_JEQ) => word == k,
                (_, libc::BPF_JGT) => word > k,
                (_, libc::BPF_JGE) => word >= k,
                _ => word & k != 0,
            };
            at += usize::from(if holds { jt } else { jf });
        }
    }

    #[test]
    fn the_filter_stops_just_its_calls_and_none_that_a_recorder_has_noted() {
        let calls = all_calls();
        let code = program(&calls);
        // This limit also keeps every jump short enough for its one byte.
        assert!(code.len() * 8 <= layout::FIRST_ENTRY - layout::FILTER);
        for number in 0..600 {
            assert_eq!(stops(&code, number, 0), calls.contains(&number.into()), "{number}");
            assert!(!stops(&code, number, NOTED), "{number}");
        }
    }
}
