//! The watchdog: a process that ends all that we started, if we are killed before we can.
//!
//! It waits on a pipe that closes when we die. By then our descendants have other parents, and
//! nextest's tests are in process groups of their own, so it knows them by a variable that they
//! inherit. It reads that from /proc, and so works on Linux only.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use rustix::process::{Pid, Signal, kill_process};

use crate::error::{Error, Exit, Result};

/// The first argument that tells `main` to act as the watchdog.
pub const ROLE: &str = "__watchdog";

/// How long a process has to end by itself, once it has been asked to.
const GRACE: Duration = Duration::from_secs(2);
const INTERVAL: Duration = Duration::from_millis(50);

/// The name of the variable is this run's own, so that a run inside another carries both.
static MARK: LazyLock<String> = LazyLock::new(|| {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    format!("COVREL_RUN_{}_{}", std::process::id(), now.as_nanos())
});

static WATCHDOG: Mutex<Option<Child>> = Mutex::new(None);

/// Makes `command`, and all that it starts, end if we are killed.
pub(super) fn watch(command: &mut Command) {
    let mut watchdog = WATCHDOG.lock().unwrap_or_else(PoisonError::into_inner);
    if watchdog.is_none() {
        // Under another name and in another group, it survives the `pkill` or Ctrl-C that ends us.
        // Without /proc it cannot start, and would have nothing to read.
        *watchdog = Command::new("/proc/self/exe")
            .arg0("covrel-watchdog")
            .args([ROLE, &MARK])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .ok();
    }
    command.env(&*MARK, "");
}

/// Ends the watchdog, so that what a finished command has left running on purpose stays.
pub fn dismiss() {
    if let Some(mut watchdog) = WATCHDOG.lock().unwrap_or_else(PoisonError::into_inner).take() {
        let _ = watchdog.kill().and_then(|()| watchdog.wait());
    }
}

pub fn main(args: &[OsString]) -> Result<Exit> {
    let [mark] = args else { return Err(Error::usage("the watchdog is not for direct use")) };
    io::copy(&mut io::stdin(), &mut io::sink())?;
    let entry = [mark.as_encoded_bytes(), b"="].concat();
    let (started, mut ours, mut quiet) = (Instant::now(), BTreeSet::new(), 0);
    // A process shows no environment for a moment as it starts, so one look is not enough.
    while quiet < 3 && started.elapsed() < 2 * GRACE {
        let found = descendants(&entry, &ours)?;
        let (signal, due) = if started.elapsed() > GRACE {
            (Signal::KILL, found.clone())
        } else {
            (Signal::TERM, &found - &ours)
        };
        for process in due.into_iter().filter_map(Pid::from_raw) {
            let _ = kill_process(process, signal);
        }
        (quiet, ours) = (if found.is_empty() { quiet + 1 } else { 0 }, found);
        std::thread::sleep(INTERVAL);
    }
    Ok(Exit::Success)
}

/// The live processes that are `known`, have `entry` in their environment, or descend from one of
/// those. A daemon, such as sccache's server, has left our session, and serves others too.
fn descendants(entry: &[u8], known: &BTreeSet<i32>) -> io::Result<BTreeSet<i32>> {
    let session = Process::read("self").map(|own| own.session);
    let names = fs_err::read_dir("/proc")?.flatten().map(|entry| entry.file_name());
    let mut all: Vec<_> = names.filter_map(|name| Process::read(name.to_str()?)).collect();
    all.retain(|process| Some(process.session) == session);
    let mut found = BTreeSet::new();
    loop {
        let is_ours = |process: &mut Process| {
            known.contains(&process.id) || found.contains(&process.parent) || process.has(entry)
        };
        let more: Vec<_> = all.extract_if(.., is_ours).map(|process| process.id).collect();
        if more.is_empty() {
            return Ok(found);
        }
        found.extend(more);
    }
}

struct Process {
    id: i32,
    parent: i32,
    session: i32,
}

impl Process {
    /// `None` unless `name` is the directory in /proc of a process that has not ended.
    fn read(name: &str) -> Option<Self> {
        let status = fs_err::read(format!("/proc/{name}/stat")).ok()?;
        let status = String::from_utf8_lossy(&status);
        // The program's name, in parentheses, can hold anything.
        let (id, rest) = (status.split_once(' ')?.0, status.rsplit_once(") ")?.1);
        let [state, parent, _group, session, ..] = Vec::from_iter(rest.split(' '))[..] else {
            return None;
        };
        let [id, parent, session] = [id, parent, session].map(|number| number.parse().ok());
        (state != "Z").then_some(Self { id: id?, parent: parent?, session: session? })
    }

    fn has(&self, entry: &[u8]) -> bool {
        let environment = fs_err::read(format!("/proc/{}/environ", self.id)).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|own| own == entry)
    }
}
