//! Following recorders where the system refuses a filter.
//!
//! Without a filter no call is stopped, so a recorder that needs us increments one word in the journal and
//! waits on another. The kernel also does not say when a test's last process has ended, so the recorders
//! report each process.

#![expect(unsafe_code, reason = "the words are in memory that other processes share")]

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

use super::entries;
use crate::platform::call::{Call, CallSink};
use crate::platform::journal::{self, Entry};
use crate::platform::shim::layout;
use crate::platform::system::has_ended;

/// How often we ask whether the test has ended.
const INTERVAL: Duration = Duration::from_millis(20);

/// Returns once the test's processes have gone, or `ended` says that the run has.
pub fn follow(ended: &impl AsFd, mut sink: impl CallSink) {
    sink.see(Call::Alone);
    if try_follow(ended, &mut sink).is_err() {
        sink.see(Call::Hidden(journal::UNREADABLE));
    }
    sink.finish();
}

fn try_follow(ended: &impl AsFd, sink: &mut impl CallSink) -> io::Result<()> {
    let header = Header::map(&sink.journal())?;
    let mut journal = entries::open(&sink.journal())?;
    let mut processes = BTreeSet::new();
    let mut catch_up = |processes: &mut BTreeSet<u32>| {
        journal.read(entries::tell, &mut |call| match call {
            Call::HasProcess(process) => {
                processes.insert(process);
            }
            call => sink.see(call),
        })
    };
    loop {
        let asked = header.word(layout::ASKED).load(Ordering::SeqCst);
        // A process reports its child before it ends. So we check for ended processes first and read the
        // journal after, or we could miss a child.
        processes.retain(|&process| has_ended(process as i32) != Some(true));
        let is_over = is_closed(ended);
        catch_up(&mut processes)?;
        if is_over || processes.is_empty() {
            return Ok(());
        }
        header.answer(asked);
        header.wait_while_asked(asked);
    }
}

fn is_closed(pipe: &impl AsFd) -> bool {
    let no_wait = Default::default();
    poll(&mut [PollFd::new(pipe, PollFlags::IN)], Some(&no_wait)) == Ok(1)
}

/// The start of a journal, in memory.
struct Header(*mut libc::c_void);

impl Header {
    fn map(journal: &Path) -> io::Result<Self> {
        let file = fs_err::OpenOptions::new().read(true).write(true).open(journal)?;
        let rights = libc::PROT_READ | libc::PROT_WRITE;
        let anywhere = std::ptr::null_mut();
        let length = layout::FIRST_ENTRY;
        // SAFETY: the mapping is new, and the shim has made the file longer than it.
        let address =
            unsafe { libc::mmap(anywhere, length, rights, libc::MAP_SHARED, file.as_raw_fd(), 0) };
        if address == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Self(address))
    }

    fn word(&self, offset: usize) -> &AtomicU32 {
        // SAFETY: the layout's words are aligned and within the mapping, and all use them atomically.
        unsafe { AtomicU32::from_ptr(self.0.byte_add(offset).cast()) }
    }

    /// Wakes the recorders that made the first `asked` requests.
    /// <https://man7.org/linux/man-pages/man2/futex.2.html>
    fn answer(&self, asked: u32) {
        let answered = self.word(layout::ANSWERED);
        if answered.fetch_max(asked, Ordering::SeqCst) < asked {
            // SAFETY: the kernel uses the word's address only to find those who wait on it.
            unsafe { libc::syscall(libc::SYS_futex, answered, libc::FUTEX_WAKE, i32::MAX) };
        }
    }

    /// Waits until a recorder makes a request beyond the first `asked`, or for [`INTERVAL`] at most.
    fn wait_while_asked(&self, asked: u32) {
        let limit = libc::timespec { tv_sec: 0, tv_nsec: INTERVAL.subsec_nanos().into() };
        let word = self.word(layout::ASKED);
        // SAFETY: the kernel only reads the word and the limit.
        unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAIT, asked, &limit) };
    }
}

impl Drop for Header {
    fn drop(&mut self) {
        // A daemon that outlives the run must not wait for us.
        self.answer(layout::NEVER_AGAIN);
        // SAFETY: no word is borrowed any more.
        unsafe { libc::munmap(self.0, layout::FIRST_ENTRY) };
    }
}

/// Runs a compiler or a build script, and then tells what the probes in it have logged.
pub fn run_logged(command: &mut Command, see: &mut dyn FnMut(Call)) -> io::Result<ExitStatus> {
    let log = tempfile::NamedTempFile::new()?;
    let status = command.env(layout::LOG_VARIABLE.trim_end_matches('\0'), log.path()).status()?;
    see(Call::Alone);
    let logged = fs_err::read(log.path())?;
    for (&kind, text) in logged.split(|&byte| byte == 0).filter_map(<[u8]>::split_first) {
        let entry = Entry { kind, found: layout::FOUND_UNKNOWN, process: 0, text };
        if entries::tell(&entry, see).is_err() {
            see(Call::Hidden(journal::UNREADABLE));
        }
    }
    Ok(status)
}
