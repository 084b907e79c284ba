//! Following recorders on macOS and Windows, where no kernel's watcher exists.
//!
//! The shim announces each attempt in a file. One thread polls that file, and the journal of each running test.

mod entries;
mod mapping;

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use mapping::Mapping;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::call::{Call, CallSink, Interest};
use super::journal::{self, Journal};
use super::shim::announce::create_journal;
use super::shim::layout;
use super::system::{ending_signal, has_ended};

/// A test waits about this long before it changes a file that it has found.
const INTERVAL: Duration = Duration::from_millis(1);
/// How often we ask whether processes have ended.
const PROCESS_INTERVAL: Duration = Duration::from_millis(20);

const SILENT: &str = "their recorder has not answered";

/// The same name as on Linux. No process has this role here, as only the kernel's watcher outlives a run.
pub const LINGER_ROLE: &str = "__linger";

pub fn linger() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Runs `command` to its end, and returns its exit code. `sink` is called with the name of each
/// attempt that the shim adds to the file `announcements`.
pub fn observe<W: CallSink>(
    announcements: &Path,
    command: &mut Command,
    sink: impl Fn(&str) -> W,
) -> io::Result<i32> {
    fs_err::write(announcements, "")?;
    let mut announcements = BufReader::new(fs_err::File::open(announcements)?);
    // Ctrl-C reaches nextest too. We must survive it, to note the tests that pass before nextest ends.
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::default())?;
    }
    let mut child = command.spawn()?;
    let mut tests: Vec<Test<W>> = Vec::new();
    let mut line = String::new();
    loop {
        let status = child.try_wait()?;
        // A line that is still being written is completed by a later call.
        while announcements.read_line(&mut line)? > 0 && line.ends_with('\n') {
            if let Some((process, name)) = line.trim_end().split_once(' ') {
                tests.extend(Test::start(process.parse().ok(), sink(name)));
            }
            line.clear();
        }
        for test in tests.extract_if(.., |test| !test.follow() || status.is_some()) {
            test.finish();
        }
        match status {
            Some(status) => return Ok(exit_code(status)),
            None => std::thread::sleep(INTERVAL),
        }
    }
}

/// Runs a compiler, and then tells what the recorders in its macros have noted.
pub fn observe_one(
    command: &mut Command,
    _: Interest,
    mut see: impl FnMut(Call),
) -> io::Result<i32> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("journal");
    create_journal(&path, layout::NEVER_AGAIN)?;
    let status = command.env(layout::VARIABLE, &path).status()?;
    let read = Mapping::open(&path).and_then(|it| Journal::new(it).read(entries::tell, &mut see));
    if read.is_err() {
        see(Call::Hidden(journal::UNREADABLE));
    }
    Ok(exit_code(status))
}

fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + ending_signal(status).unwrap_or(0))
}

/// An attempt that is running.
struct Test<W> {
    sink: W,
    journal: Journal<Mapping>,
    /// The test's processes that may still be running.
    processes: BTreeSet<u32>,
    /// When we last checked which of them have ended.
    asked_at: Instant,
    has_recorder: bool,
}

impl<W: CallSink> Test<W> {
    /// `shim` is the process that starts the test or becomes it.
    fn start(shim: Option<u32>, mut sink: W) -> Option<Self> {
        sink.see(Call::Alone);
        let Some((shim, mapping)) = shim.zip(Mapping::open(&sink.journal()).ok()) else {
            sink.see(Call::Hidden(journal::UNREADABLE));
            sink.finish();
            return None;
        };
        Some(Self {
            sink,
            journal: Journal::new(mapping),
            processes: BTreeSet::from([shim]),
            asked_at: Instant::now(),
            has_recorder: false,
        })
    }

    /// Reads what is new, and lets the recorders go on. Returns false once nothing more can come.
    fn follow(&mut self) -> bool {
        let asked = self.journal.storage().word(layout::ASKED).load(Ordering::SeqCst);
        // A process reports its child before it ends. So we check for ended processes first and read the
        // journal after, or we could miss a child.
        if self.asked_at.elapsed() > PROCESS_INTERVAL {
            self.processes.retain(|&process| has_ended(process.cast_signed()) != Some(true));
            self.asked_at = Instant::now();
        }
        let read = self.journal.read(entries::tell, &mut |call| match call {
            Call::HasProcess(process) => drop(self.processes.insert(process)),
            call => {
                self.has_recorder |= matches!(call, Call::Records { .. });
                self.sink.see(call);
            }
        });
        if read.is_err() {
            self.sink.see(Call::Hidden(journal::UNREADABLE));
            return false;
        }
        self.answer(asked);
        !self.processes.is_empty()
    }

    fn answer(&self, asked: u32) {
        self.journal.storage().word(layout::ANSWERED).fetch_max(asked, Ordering::SeqCst);
    }

    fn finish(mut self) {
        // A daemon that outlives the run must not wait for us.
        self.answer(layout::NEVER_AGAIN);
        // On Windows a file cannot be removed while it is mapped.
        drop(self.journal);
        if !self.has_recorder {
            self.sink.see(Call::Hidden(SILENT));
        }
        self.sink.finish();
    }
}
