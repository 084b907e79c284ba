//! The watchdog: a process that ends all that we started, if we are killed before we can.
//!
//! It waits on a pipe that closes when we die. By then our descendants have other parents, and
//! nextest's tests are in process groups of their own, so it knows them by a variable that they
//! inherit.
//!
//! Ctrl-C reaches nextest too, which would take a second signal as the order to kill its tests at
//! once. So the pipe goes through a relay in our process group, which writes a byte if it outlives us.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use rustix::process::{Pid, Signal, kill_process};

use super::processes::{self, Process};
use crate::error::{Exit, Result};

/// The first argument that tells `main` to act as the watchdog.
pub const ROLE: &str = "__watchdog";

/// How long a process has to end by itself, once it has been asked to.
const GRACE: Duration = Duration::from_secs(2);
/// The grace after a signal to our whole group. It outlasts the ten seconds that nextest gives its tests.
const GROUP_GRACE: Duration = Duration::from_secs(15);
const INTERVAL: Duration = Duration::from_millis(50);

/// The variable that marks our descendants. Its name is unique to this run, so that the processes of a run
/// inside another carry both marks.
static MARK: LazyLock<String> = LazyLock::new(|| {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    format!("COVREL_RUN_{}_{}", std::process::id(), now.as_nanos())
});

/// The watchdog and the relay, once they are started.
static GUARDS: Mutex<Vec<Child>> = Mutex::new(Vec::new());

/// Makes `command`, and all that it starts, end if we are killed.
pub fn watch(command: &mut Command) {
    let mut guards = GUARDS.lock().unwrap_or_else(PoisonError::into_inner);
    if guards.is_empty() {
        // On Linux without /proc they cannot start, and would have nothing to read.
        let _ = start(&mut guards);
    }
    command.env(&*MARK, "");
}

fn start(guards: &mut Vec<Child>) -> io::Result<()> {
    // On Linux this is still our program once another has been installed in its place.
    let program =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let guard_command = |stdin: Stdio, stdout: Stdio| {
        let mut command = Command::new(&program);
        // Under another name, it survives the `pkill` that ends us.
        command.arg0("covrel-watchdog").arg(ROLE).stdin(stdin).stdout(stdout).stderr(Stdio::null());
        command
    };
    let (reader, writer) = io::pipe()?;
    let relay = guard_command(Stdio::piped(), writer.into()).spawn()?;
    guards.push(relay);
    let group = processes::own_group().to_string();
    let watchdog = guard_command(reader.into(), Stdio::null())
        .args([&MARK, &group])
        .process_group(0)
        .spawn()?;
    // `dismiss` must kill the watchdog first, or it would mistake the relay's death for ours.
    guards.insert(0, watchdog);
    Ok(())
}

/// Ends the watchdog, so that processes live on that a finished command has left running on purpose.
pub fn dismiss() {
    for mut guard in GUARDS.lock().unwrap_or_else(PoisonError::into_inner).drain(..) {
        let _ = guard.kill().and_then(|()| guard.wait());
    }
}

/// Ends all that we have started, as the watchdog would.
pub fn end_children() {
    // This fails only if we cannot list processes, and then there is no way to find them.
    let _ = end_all(format!("{}=", *MARK).as_bytes());
}

/// The watchdog gets the name of the variable and our process group. The relay gets nothing.
pub fn main(args: &[OsString]) -> Result<Exit> {
    let mut relayed = Vec::new();
    io::stdin().read_to_end(&mut relayed)?;
    let [mark, group] = args else {
        io::stdout().write_all(b"\n")?;
        return Ok(Exit::Success);
    };
    let entry = [mark.as_encoded_bytes(), b"="].concat();
    let is_in_group = |process: &Process| *group == *process.group.to_string();
    let started = Instant::now();
    // If the relay wrote nothing, it died with us, so the signal went to our whole group. nextest then got it
    // too, and needs time to end its tests.
    while relayed.is_empty()
        && started.elapsed() < GROUP_GRACE
        && descendants(&entry, &BTreeSet::new())?.iter().any(is_in_group)
    {
        std::thread::sleep(INTERVAL);
    }
    end_all(&entry)
}

fn end_all(entry: &[u8]) -> Result<Exit> {
    let started = Instant::now();
    let mut signalled = BTreeSet::new();
    let mut empty_rounds = 0;
    // A process shows no environment for a moment as it starts, so one look is not enough.
    while empty_rounds < 3 && started.elapsed() < 2 * GRACE {
        let found: BTreeSet<_> =
            descendants(entry, &signalled)?.iter().map(|process| process.id).collect();
        let (signal, due) = if started.elapsed() > GRACE {
            (Signal::KILL, found.clone())
        } else {
            (Signal::TERM, &found - &signalled)
        };
        for process in due.into_iter().filter_map(Pid::from_raw) {
            let _ = kill_process(process, signal);
        }
        empty_rounds = if found.is_empty() { empty_rounds + 1 } else { 0 };
        signalled = found;
        std::thread::sleep(INTERVAL);
    }
    Ok(Exit::Success)
}

/// The live processes that are `known`, have `entry` in their environment, or descend from one of
/// those. A daemon, such as sccache's server, has left our session, and serves others too.
fn descendants(entry: &[u8], known: &BTreeSet<i32>) -> io::Result<Vec<Process>> {
    let mut all = processes::of_session()?;
    let mut found: Vec<Process> = Vec::new();
    loop {
        let is_ours = |process: &mut Process| {
            known.contains(&process.id)
                || found.iter().any(|other| other.id == process.parent)
                || process.has(entry)
        };
        let more: Vec<_> = all.extract_if(.., is_ours).collect();
        if more.is_empty() {
            return Ok(found);
        }
        found.extend(more);
    }
}
