//! Thin wrappers around the system calls for the observer's end of a filter.
//! <https://man7.org/linux/man-pages/man2/seccomp_unotify.2.html>

#![expect(unsafe_code, reason = "no crate wraps these calls, but through libseccomp")]

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;

pub use libc::seccomp_notif as Stop;

/// `SECCOMP_IOCTL_NOTIF_SET_FLAGS`, and its flag that makes a stop a direct switch of threads.
const SET_FLAGS: libc::Ioctl = 0x4008_2104;
const SYNC_WAKE_UP: u64 = 1;

pub struct Listener(pub OwnedFd);

impl Listener {
    pub fn new(descriptor: OwnedFd) -> Self {
        // SAFETY: the request takes a number. Before Linux 6.6 it fails, which only costs time.
        unsafe { libc::ioctl(descriptor.as_raw_fd(), SET_FLAGS, SYNC_WAKE_UP) };
        Self(descriptor)
    }

    /// Takes the next stopped call. Fails if a signal has interrupted that call meanwhile.
    pub fn receive(&self) -> io::Result<Stop> {
        // SAFETY: it is all numbers, which must be zero for the kernel to fill them in.
        let mut stop: Stop = unsafe { std::mem::zeroed() };
        // SAFETY: the kernel writes only to `stop`.
        let result =
            unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut stop) };
        if result == 0 { Ok(stop) } else { Err(io::Error::last_os_error()) }
    }

    /// Lets the call go on as it was made.
    pub fn resume(&self, stop: &Stop) {
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        let answer = libc::seccomp_notif_resp { id: stop.id, val: 0, error: 0, flags };
        // SAFETY: the kernel only reads the answer. It fails only if nobody waits for it any more.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) };
    }
}

/// Fills `buffer` from the memory of a stopped thread.
pub fn read_memory(thread: u32, address: u64, buffer: &mut [u8]) -> io::Result<()> {
    let ours = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let theirs = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
    // SAFETY: the kernel writes only within `buffer`, and checks the other address itself.
    let read = unsafe { libc::process_vm_readv(thread as i32, &ours, 1, &theirs, 1, 0) };
    if read > 0 || buffer.is_empty() {
        return Ok(());
    }
    let error = io::Error::last_os_error();
    if read < 0 && matches!(error.raw_os_error(), Some(libc::EFAULT | libc::ESRCH)) {
        return Err(error);
    }
    // Some kernels lack that call, and some containers refuse it.
    let memory = fs_err::File::open(format!("/proc/{thread}/mem"))?;
    memory.file().read_exact_at(buffer, address)
}

/// Makes this process ignore the usual signals to end. Programs that it starts from now on inherit that.
pub fn ignore_signals() {
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT] {
        // SAFETY: no handler is involved.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
}
