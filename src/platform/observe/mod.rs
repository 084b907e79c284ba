//! The kernel's watcher, on Linux. Each test gets a filter whose listener is sent here. It stops the calls
//! that no recorder has noted, and at each stop we first read what the recorders have. If the system
//! refuses the filter, the recorders are [`alone`].
//!
//! The observer is a process between covrel and nextest. It must be an ancestor of the tests to read their
//! memory. It must also outlive covrel, or the tests' calls would fail while they clean up.

mod alone;
mod calls;
mod entries;
mod listener;
mod process;
mod signals;
mod sockets;

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use listener::{Listener, Stop};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use signals::Guard;

use super::call::{Call, CallSink, Interest};
use super::journal;
use super::shim::filter;

/// The first argument that tells `main` to call [`linger`].
pub const LINGER_ROLE: &str = "__linger";

/// Runs `command` to its end, and returns its exit code. `sink` is called with the name of each
/// attempt that the shim announces at `socket`.
pub fn observe<W: CallSink>(
    socket: &Path,
    command: &mut Command,
    sink: impl Fn(&str) -> W + Sync,
) -> io::Result<i32> {
    // If there is no socket, the shim says why and the tests run all the same.
    let channel = UnixDatagram::bind(socket).or_else(|_| UnixDatagram::unbound())?;
    // Dropping `running` closes the pipe, which tells every thread that the command has ended.
    let (ended, running) = io::pipe()?;
    let mut child = command.spawn()?;
    listener::ignore_signals();
    let ended = &ended;
    let sink = &sink;
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while is_readable(&channel, ended) {
                let Ok((name, listener)) = receive(&channel) else { continue };
                scope.spawn(move || match listener {
                    Some(listener) => follow(Listener::new(listener), ended, sink(&name)),
                    None => alone::follow(ended, sink(&name)),
                });
            }
        });
        let status = child.wait();
        drop(running);
        status.map(exit_code)
    })
}

/// Runs one command under a filter of its own, or with only its probes if the system refuses that.
pub fn observe_one(
    command: &mut Command,
    interest: Interest,
    mut see: impl FnMut(Call),
) -> io::Result<i32> {
    let calls = match interest {
        Interest::Contents => calls::READING.to_vec(),
        Interest::Files => filter::on_files(),
        Interest::FilesOfAnyProgram => [&filter::on_files(), filter::ON_SIGNALS].concat(),
    };
    let (ended, running) = io::pipe()?;
    let (sender, receiver) = std::sync::mpsc::channel();
    let filtered = &mut *command;
    let status = std::thread::scope(|scope| {
        // A filter applies to the thread that installs it and cannot be removed, so we use a new thread.
        let starter = scope.spawn(move || {
            let listener = filter::install(&calls).ok()?;
            let _ = sender.send(Listener::new(listener));
            let status = filtered.status();
            drop(running);
            Some(status)
        });
        let listener = receiver.recv().ok();
        if let Some(listener) = &listener {
            decode(listener, &ended, &mut see, |_| ());
        }
        let status = starter.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        if let Some(listener) = listener {
            release(listener);
        }
        status
    });
    let status = match status {
        Some(status) => status?,
        None => alone::run_logged(command, &mut see)?,
    };
    Ok(exit_code(status))
}

fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}

/// Waits until `source` can be read. Returns false once it is closed, or the pipe `ended` is.
fn is_readable(source: &impl AsFd, ended: &impl AsFd) -> bool {
    let mut both = [PollFd::new(source, PollFlags::IN), PollFd::new(ended, PollFlags::IN)];
    while poll(&mut both, None).is_err() {}
    both[0].revents().contains(PollFlags::IN) && both[1].revents().is_empty()
}

/// Receives the name of an attempt, and its listener if it has a filter.
fn receive(channel: &UnixDatagram) -> io::Result<(String, Option<OwnedFd>)> {
    let mut name = [0; 64];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    let mut buffers = [IoSliceMut::new(&mut name)];
    let length = recvmsg(channel, &mut buffers, &mut attached, RecvFlags::CMSG_CLOEXEC)?.bytes;
    let listener = attached.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    Ok((String::from_utf8_lossy(&name[..length]).into_owned(), listener))
}

fn follow(listener: Listener, ended: &impl AsFd, mut sink: impl CallSink) {
    let mut journal = entries::open(&sink.journal());
    let mut catch_up = |see: &mut dyn FnMut(Call)| {
        let is_read =
            journal.as_mut().is_ok_and(|journal| journal.read(entries::tell, see).is_ok());
        if !is_read {
            see(Call::Hidden(journal::UNREADABLE));
        }
    };
    decode(&listener, ended, &mut |call| sink.see(call), &mut catch_up);
    catch_up(&mut |call| sink.see(call));
    sink.finish();
    release(listener);
}

/// Reports each stopped call to `see`. Before each, `catch_up` reports what the recorders have noted.
fn decode(
    listener: &Listener,
    ended: &impl AsFd,
    see: &mut dyn FnMut(Call),
    mut catch_up: impl FnMut(&mut dyn FnMut(Call)),
) {
    let guard = Guard::default();
    let mut expected_id = None;
    serve(listener, ended, |stop| {
        catch_up(see);
        // Stops are numbered in turn, so a gap is a call that a signal interrupted before we got to it.
        let has_gap = expected_id.is_some_and(|id| id != stop.id);
        expected_id = Some(stop.id.wrapping_add(1));
        if has_gap && guard.has_unguarded_process() {
            see(Call::Disturbed);
        }
        match libc::c_long::from(stop.data.nr) {
            libc::SYS_rt_sigaction => guard.see_handler(stop),
            // A process can have only one tracer.
            libc::SYS_ptrace if guard.is_tracing() => see(Call::Disturbed),
            libc::SYS_ptrace => {}
            _ => {
                guard.see_call(stop, || can_block(stop));
                calls::decode(stop, see);
            }
        }
    });
    if guard.has_woken_thread() {
        see(Call::Woken);
    }
}

/// Whether a signal could interrupt the call if nobody watched.
fn can_block(stop: &Stop) -> bool {
    let number = libc::c_long::from(stop.data.nr);
    let mut opens_pipe = false;
    if calls::READING.contains(&number) {
        calls::decode(stop, &mut |call| {
            if let Call::Names { path, .. } = call {
                opens_pipe |= path.metadata().is_ok_and(|file| file.file_type().is_fifo());
            }
        });
    }
    opens_pipe || sockets::can_block(stop)
}

/// Closes the listener, or hands it to a new process if some process is still under its filter.
fn release(listener: Listener) {
    let mut polled = [PollFd::new(&listener.0, PollFlags::IN)];
    let _ = poll(&mut polled, Some(&Default::default()));
    if !polled[0].revents().contains(PollFlags::HUP) {
        // The test has left a process running, whose calls would fail if nobody answered them.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("covrel-observer").arg(LINGER_ROLE).env_clear().current_dir("/");
        command.stdin(listener.0).stdout(Stdio::null()).stderr(Stdio::null());
        let _ = command.spawn();
    }
}

fn serve(listener: &Listener, ended: &impl AsFd, mut see: impl FnMut(&Stop)) {
    while is_readable(&listener.0, ended) {
        if let Ok(stop) = listener.receive() {
            see(&stop);
            listener.resume(&stop);
        }
    }
}

/// Lets through the calls of the listener on stdin, until its last process has gone.
pub fn linger() -> io::Result<()> {
    let _ = rustix::process::setsid();
    let (never, _open) = io::pipe()?;
    let listener = Listener::new(io::stdin().as_fd().try_clone_to_owned()?);
    decode(&listener, &never, &mut |_| (), |_| ());
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::platform::Use;

    #[test]
    fn a_command_is_stopped_only_for_what_is_of_interest() {
        let folder = tempfile::tempdir().unwrap();
        let seen = |interest| {
            let mut command = Command::new("sh");
            let script = ": < read; test -e looked; ln -f linked other";
            command.args(["-c", script]).current_dir(&folder);
            let mut names = BTreeSet::<&str>::new();
            let code = observe_one(&mut command, interest, |call| {
                if let Call::Names { path, how: Use::Read | Use::Look | Use::Update, .. } = call {
                    names.extend(
                        ["read", "looked", "linked"].iter().find(|name| path.ends_with(name)),
                    );
                }
            });
            assert_eq!(code.unwrap(), 0);
            names.into_iter().collect::<Vec<_>>()
        };
        for name in ["read", "looked", "linked"] {
            fs_err::write(folder.path().join(name), "").unwrap();
        }
        assert_eq!(seen(Interest::Contents), ["linked", "read"]);
        assert_eq!(seen(Interest::Files), ["linked", "looked", "read"]);
    }
}
