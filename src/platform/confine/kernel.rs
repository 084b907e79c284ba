//! Thin wrappers around the system calls that confining needs.
//! <https://man7.org/linux/man-pages/man2/seccomp_unotify.2.html>

#![expect(unsafe_code, reason = "no crate wraps these calls, but through libseccomp")]

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use libc::{c_long, sock_filter};
use rustix::event::{PollFd, PollFlags, poll};

/// A system call that waits for our answer.
pub type Stop = libc::seccomp_notif;

/// `SECCOMP_IOCTL_NOTIF_SET_FLAGS`, and its flag that makes a stop a direct switch of threads.
const SET_FLAGS: libc::Ioctl = 0x4008_2104;
const SYNC_WAKE_UP: u64 = 1;

pub struct Listener(OwnedFd);

impl Listener {
    /// Puts this thread, and all that it starts, under a filter. It must have `no_new_privs`.
    pub fn install(code: &[sock_filter]) -> io::Result<Self> {
        let program = libc::sock_fprog { len: code.len() as u16, filter: code.as_ptr().cast_mut() };
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER
            // Keeps a signal from interrupting a call that we are ruling on.
            | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
            // Some kernels would otherwise slow the program down to guard against speculative execution.
            | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // SAFETY: the kernel only reads the program, and returns a descriptor that is ours alone.
        unsafe {
            let mode = libc::SECCOMP_SET_MODE_FILTER;
            let descriptor = checked(libc::syscall(libc::SYS_seccomp, mode, flags, &program))?;
            Ok(Self(OwnedFd::from_raw_fd(descriptor as i32)))
        }
    }

    /// Makes each stop a direct switch to our thread, which is faster. The filter stops this `ioctl` too, so
    /// it must be made by the thread that answers, which is not under the filter.
    pub fn switch_directly(&self) {
        // SAFETY: the request takes a number. Before Linux 6.6 it fails, which only costs time.
        unsafe { libc::ioctl(self.0.as_raw_fd(), SET_FLAGS, SYNC_WAKE_UP) };
    }

    /// Waits for the next stopped call. Returns `None` once no process is under the filter.
    pub fn next(&self) -> Option<Stop> {
        loop {
            let mut waiting = [PollFd::new(&self.0, PollFlags::IN)];
            if poll(&mut waiting, None).is_ok() && waiting[0].revents().contains(PollFlags::HUP) {
                return None;
            }
            if !waiting[0].revents().contains(PollFlags::IN) {
                continue;
            }
            // SAFETY: a stop is all numbers, which must be zero for the kernel to fill them in.
            let mut stop: Stop = unsafe { std::mem::zeroed() };
            // SAFETY: the kernel writes only to `stop`.
            let result = unsafe {
                libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut stop)
            };
            // The request fails if a signal has ended the stop meanwhile.
            if result == 0 {
                return Some(stop);
            }
        }
    }

    pub fn resume(&self, stop: &Stop) {
        self.answer(stop, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
    }

    pub fn fail(&self, stop: &Stop, code: i32) {
        self.answer(stop, -code, 0);
    }

    fn answer(&self, stop: &Stop, error: i32, flags: u32) {
        let response = libc::seccomp_notif_resp { id: stop.id, val: 0, error, flags };
        // SAFETY: the kernel only reads the response. It fails only if the caller has been killed.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &response) };
    }
}

/// Keeps the programs that this thread starts from inheriting our descriptors, because a write to an open
/// file or socket names no path that we could check. The thread gets its own table of descriptors, so that
/// cargo still finds a jobserver. From then on it must close nothing that another thread has opened.
/// <https://man7.org/linux/man-pages/man2/close_range.2.html>
pub fn withhold_descriptors() -> io::Result<()> {
    let flags = libc::CLOSE_RANGE_UNSHARE | libc::CLOSE_RANGE_CLOEXEC;
    // SAFETY: with these flags no descriptor is closed.
    checked(unsafe { libc::syscall(libc::SYS_close_range, 3_u32, u32::MAX, flags) }).map(drop)
}

/// Reads a stopped thread's memory, up to the first page that is not there. Returns the length.
pub fn peek(thread: u32, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
    // SAFETY: only `buffer` is written to, and the other address is the kernel's to check.
    let len = unsafe { libc::process_vm_readv(thread as i32, &local, 1, &remote, 1, 0) };
    checked(len as c_long).map(|len| len as usize)
}

fn checked(result: c_long) -> io::Result<c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
