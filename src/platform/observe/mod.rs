//! Watching what tests do to files, on Linux. The shim puts a filter on each test, and sends its
//! listener here.
//!
//! The observer is a process between us and nextest. It must be an ancestor of the tests to read
//! their memory, and must outlive us: without it, their calls would fail as they clean up.

mod calls;
mod listener;

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use listener::Listener;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};

use super::shim::filter;
use super::{Call, Interest, Witness};

/// The first argument that tells `main` to call [`linger`].
pub const LINGER_ROLE: &str = "__linger";

/// Linux 5.8 is the first to say when the last process under a filter has gone.
pub fn is_possible() -> bool {
    let system = rustix::system::uname();
    let release = system.release().to_string_lossy();
    let mut numbers = release.split(['.', '-']).map(|number| number.parse().unwrap_or(0));
    (numbers.next(), numbers.next()) >= (Some(5u32), Some(8))
}

/// Runs `command` to its end, and returns its exit code. `witness` is called with the name of each
/// attempt that the shim announces at `socket`.
pub fn observe<W: Witness>(
    socket: &Path,
    command: &mut Command,
    witness: impl Fn(&str) -> W + Sync,
) -> io::Result<i32> {
    // If there is no socket, the shim says why and the tests run all the same.
    let channel = UnixDatagram::bind(socket).or_else(|_| UnixDatagram::unbound())?;
    let (ended, running) = io::pipe()?;
    let mut child = command.spawn()?;
    listener::ignore_signals();
    let (ended, witness) = (&ended, &witness);
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while is_readable(&channel, ended) {
                let Ok(Some((name, listener))) = receive(&channel) else { continue };
                scope.spawn(move || follow(Listener::new(listener), ended, witness(&name)));
            }
        });
        let status = child.wait();
        drop(running);
        status.map(exit_code)
    })
}

/// Runs one command under a filter of its own, or without if the system refuses that.
pub fn observe_one(
    command: &mut Command,
    interest: Interest,
    mut see: impl FnMut(Call),
) -> io::Result<i32> {
    let calls = match interest {
        Interest::Contents => calls::READING.to_vec(),
        Interest::Everything => filter::all_calls(),
    };
    let ((ended, running), (sender, receiver)) = (io::pipe()?, std::sync::mpsc::channel());
    std::thread::scope(|scope| {
        let starter = scope.spawn(move || {
            let _ = sender.send(is_possible().then(|| filter::install(&calls)));
            (command.status(), running).0
        });
        let listener = receiver.recv().ok().flatten().and_then(Result::ok).map(Listener::new);
        listener.iter().for_each(|listener| decode(listener, &ended, &mut see));
        let status = starter.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        listener.into_iter().for_each(release);
        status.map(exit_code)
    })
}

fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}

/// Waits. False once nothing more can come from `source`, or `ended` says so.
fn is_readable(source: &impl AsFd, ended: &impl AsFd) -> bool {
    let mut both = [PollFd::new(source, PollFlags::IN), PollFd::new(ended, PollFlags::IN)];
    while poll(&mut both, None).is_err() {}
    both[0].revents().contains(PollFlags::IN) && both[1].revents().is_empty()
}

fn receive(channel: &UnixDatagram) -> io::Result<Option<(String, OwnedFd)>> {
    let (mut name, mut space) =
        ([0; 64], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    let length = recvmsg(
        channel,
        &mut [IoSliceMut::new(&mut name)],
        &mut attached,
        RecvFlags::CMSG_CLOEXEC,
    )?
    .bytes;
    let listener = attached.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    Ok(listener.map(|listener| (String::from_utf8_lossy(&name[..length]).into_owned(), listener)))
}

fn follow(listener: Listener, ended: &impl AsFd, mut witness: impl Witness) {
    decode(&listener, ended, &mut |call| witness.see(call));
    witness.finish();
    release(listener);
}

fn decode(listener: &Listener, ended: &impl AsFd, see: &mut dyn FnMut(Call)) {
    let mut expected = None;
    serve(listener, ended, |stop| {
        // Stops are numbered in turn, so a gap is one that a signal has ended before we came to it.
        if expected.replace(stop.id.wrapping_add(1)).is_some_and(|id| id != stop.id) {
            see(Call::Interrupted);
        }
        calls::decode(stop, see)
    });
}

fn release(listener: Listener) {
    let mut own = [PollFd::new(&listener.0, PollFlags::IN)];
    let _ = poll(&mut own, Some(&Default::default()));
    if !own[0].revents().contains(PollFlags::HUP) {
        // The test has left a process running, which must be able to go on.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("covrel-observer").arg(LINGER_ROLE).env_clear().current_dir("/");
        command.stdin(listener.0).stdout(Stdio::null()).stderr(Stdio::null());
        let _ = command.spawn();
    }
}

fn serve(listener: &Listener, ended: &impl AsFd, mut see: impl FnMut(&listener::Stop)) {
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
    serve(&Listener::new(io::stdin().as_fd().try_clone_to_owned()?), &never, |_| ());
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
                if let Call::Names { path, how: Use::Read | Use::Look, .. } = call {
                    names.extend(
                        ["read", "looked", "linked"].iter().find(|own| path.ends_with(own)),
                    );
                }
            });
            assert_eq!(code.unwrap(), 0);
            Vec::from_iter(names)
        };
        for name in ["read", "looked", "linked"] {
            fs_err::write(folder.path().join(name), "").unwrap();
        }
        assert_eq!(seen(Interest::Contents), ["linked", "read"]);
        assert_eq!(seen(Interest::Everything), ["linked", "looked", "read"]);
    }
}
