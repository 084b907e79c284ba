//! Keeping a signal from failing a call that is only waiting for us.
//!
//! If a signal arrives before we have received a stopped call, the call fails with `EINTR`, unless the
//! handler has `SA_RESTART`. dash's handler for `SIGCHLD` lacks that flag, so `[ -f FILE ]` could be wrongly
//! false. We therefore trace each process that installs such a handler, and have the kernel restart the call.
//! Other processes are not traced, and pay nothing. See "Interaction with SA_RESTART signal handlers" in
//! <https://man7.org/linux/man-pages/man2/seccomp_unotify.2.html>.

#![expect(unsafe_code, reason = "rustix has no ptrace")]

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};

use super::listener::{Stop, read_memory};
use super::process::{has_handler, status_field};

/// Many programs handle these signals, Python among them, and few ever get one, so they are not worth tracing
/// for. If one does interrupt a stopped call, the test is rerun unwatched.
const TERMINATING_SIGNALS: [i32; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];

/// A call, by its number and its first arguments.
type Signature = (i64, [u64; 3]);

/// Guards the processes under one filter.
#[derive(Clone, Default)]
pub struct Guard(Arc<Mutex<Traced>>);

#[derive(Default)]
struct Traced {
    /// Each traced thread, with the call that we last resumed, if a signal could interrupt that call even
    /// without us.
    threads: BTreeMap<u32, Option<Signature>>,
    has_unguarded_process: bool,
    has_woken_thread: bool,
}

impl Guard {
    fn lock(&self) -> MutexGuard<'_, Traced> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether a signal may have failed a call that it has interrupted.
    pub fn has_unguarded_process(&self) -> bool {
        self.lock().has_unguarded_process
    }

    /// See [`Call::Woken`](crate::platform::Call::Woken).
    pub fn has_woken_thread(&self) -> bool {
        self.lock().has_woken_thread
    }

    pub fn is_tracing(&self) -> bool {
        !self.lock().threads.is_empty()
    }

    /// Handles a stop at `rt_sigaction`. If the new handler would interrupt calls, we start tracing.
    pub fn see_handler(&self, stop: &Stop) {
        // The kernel's `struct sigaction` starts with the handler and the flags.
        let mut action = [[0; 8]; 2];
        let is_read = read_memory(stop.pid, stop.data.args[1], action.as_flattened_mut()).is_ok();
        let [handler, flags] = action.map(u64::from_ne_bytes);
        let interrupts = handler > libc::SIG_IGN as u64 && flags & libc::SA_RESTART as u64 == 0;
        if (interrupts || !is_read) && !self.lock().threads.contains_key(&stop.pid) {
            let signal = stop.data.args[0] as i32;
            let is_traced = !TERMINATING_SIGNALS.contains(&signal) && self.trace(stop.pid);
            self.lock().has_unguarded_process |= !is_traced;
        }
    }

    /// Handles any other stop. `can_block` is called only for a thread that is traced.
    pub fn see_call(&self, stop: &Stop, can_block: impl FnOnce() -> bool) {
        if let Some(last) = self.lock().threads.get_mut(&stop.pid) {
            let [first, second, third, ..] = stop.data.args;
            *last = can_block().then_some((stop.data.nr.into(), [first, second, third]));
        }
    }

    fn trace(&self, thread: u32) -> bool {
        // If we traced a child of our own, our `waitpid` would take its exit code from the thread that started it.
        let is_our_child = status_field(thread, "PPid:") == Some(std::process::id() as i32);
        if is_our_child || !cfg!(target_arch = "x86_64") {
            return false;
        }
        let (sender, receiver) = mpsc::channel();
        let guard = self.clone();
        // Only the thread that has attached may go on to trace. It ends with the last of its tracees.
        let tracer = std::thread::Builder::new().spawn(move || {
            let _ = sender.send(guard.attach(thread));
            guard.follow();
        });
        tracer.is_ok() && receiver.recv() == Ok(true)
    }

    /// Attaches to all threads of a process, and to those and the children that it starts later.
    fn attach(&self, thread: u32) -> bool {
        let options = libc::PTRACE_O_TRACECLONE
            | libc::PTRACE_O_TRACEFORK
            | libc::PTRACE_O_TRACEVFORK
            | libc::PTRACE_O_TRACEEXEC;
        let mut tried = BTreeSet::new();
        loop {
            let tasks = fs_err::read_dir(format!("/proc/{thread}/task")).into_iter().flatten();
            let tasks = tasks.filter_map(|task| task.ok()?.file_name().to_str()?.parse().ok());
            let new: Vec<u32> = tasks.filter(|task| tried.insert(*task)).collect();
            if new.is_empty() {
                return self.lock().threads.contains_key(&thread);
            }
            for task in new {
                if ptrace(libc::PTRACE_SEIZE as _, task, options as usize) {
                    self.lock().threads.insert(task, None);
                }
            }
        }
    }

    fn follow(&self) {
        while let Some((thread, status)) = next_event() {
            if !libc::WIFSTOPPED(status) {
                self.lock().threads.remove(&thread);
                continue;
            }
            let blocking = *self.lock().threads.entry(thread).or_default();
            let signal = libc::WSTOPSIG(status);
            let is_job_control = signal != libc::SIGTRAP;
            // The high bits name the ptrace event, and are zero if a signal is about to be delivered.
            // https://man7.org/linux/man-pages/man2/ptrace.2.html
            match status >> 16 {
                0 => {
                    self.lock().has_woken_thread |= !has_handler(thread, signal);
                    restart_if_ours(thread, blocking);
                    ptrace(libc::PTRACE_CONT as _, thread, signal as usize)
                }
                // The new program has no handlers.
                libc::PTRACE_EVENT_EXEC => {
                    self.lock().threads.remove(&thread);
                    ptrace(libc::PTRACE_DETACH as _, thread, 0)
                }
                libc::PTRACE_EVENT_STOP if is_job_control => {
                    ptrace(libc::PTRACE_LISTEN as _, thread, 0)
                }
                _ => ptrace(libc::PTRACE_CONT as _, thread, 0),
            };
        }
    }
}

/// Call this for a thread that is about to get a signal. If the signal has interrupted a call only because we
/// watch, this makes the kernel restart the call. The codes are `ERESTARTSYS`, `ERESTARTNOINTR` and
/// `ERESTARTNOHAND` from <https://github.com/torvalds/linux/blob/v6.17/include/linux/errno.h>.
#[cfg(target_arch = "x86_64")]
fn restart_if_ours(thread: u32, blocking: Option<Signature>) {
    use crate::platform::shim::{filter, layout};
    const RESTART_IF_ASKED_TO: i64 = -512;
    const RESTART_ALWAYS: i64 = -513;
    const RESTART_IF_NO_HANDLER: i64 = -514;

    // SAFETY: it is all numbers, and the kernel fills in just so many.
    let mut registers: libc::user_regs_struct = unsafe { std::mem::zeroed() };
    if !ptrace(libc::PTRACE_GETREGS as _, thread, &raw mut registers as usize) {
        return;
    }
    let call = registers.orig_rax as i64;
    let was_waiting_for_us = || {
        let is_let_through =
            registers.r9 == layout::NOTED || (call == libc::SYS_sendto && registers.r8 == 0);
        filter::all_calls().contains(&call)
            && !is_let_through
            && blocking != Some((call, [registers.rdi, registers.rsi, registers.rdx]))
    };
    let restart = match registers.rax as i64 {
        RESTART_IF_ASKED_TO if was_waiting_for_us() => RESTART_ALWAYS,
        // A signal that is ignored wakes a traced thread, and would end its `epoll_wait`.
        result if call >= 0 && result == -i64::from(libc::EINTR) => RESTART_IF_NO_HANDLER,
        _ => return,
    };
    registers.rax = restart as u64;
    ptrace(libc::PTRACE_SETREGS as _, thread, &raw const registers as usize);
}

#[cfg(not(target_arch = "x86_64"))]
fn restart_if_ours(_: u32, _: Option<Signature>) {}

/// Returns false if the thread has gone, or may not be traced.
fn ptrace(request: libc::c_long, thread: u32, data: usize) -> bool {
    // SAFETY: where `data` is an address, the caller has a whole `user_regs_struct` there.
    unsafe {
        libc::syscall(libc::SYS_ptrace, request, libc::c_long::from(thread), 0usize, data) == 0
    }
}

/// Waits for one of this thread's tracees. `None` once it has no more.
fn next_event() -> Option<(u32, i32)> {
    let mut status = 0;
    loop {
        // SAFETY: the kernel writes only the status.
        match unsafe { libc::waitpid(-1, &mut status, libc::__WALL | libc::__WNOTHREAD) } {
            ..0 if std::io::Error::last_os_error().kind() == std::io::ErrorKind::Interrupted => {}
            thread => return Some((thread.try_into().ok()?, status)),
        }
    }
}
