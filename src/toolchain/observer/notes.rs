//! The observer's notes on one attempt at a test: its files, programs, variables and services.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustc_hash::FxHashSet;

use super::bounds::{Bounds, Place, is_under};
use super::bypasses::Bypasses;
use super::files::FileNotes;
use super::seen::Seen;
use crate::platform::shim::JOURNAL;
use crate::platform::{
    Address, Call, CallSink, HAS_CONTINUOUS_PROFILES, SYSTEM, Source, System, Use,
};
use crate::toolchain::secret;

/// The file with the [`Seen`] of an attempt. It appears in the attempt's directory once its last process
/// has ended.
pub const SEEN: &str = "seen";

/// libtest reads these variables to find the terminal, which would make every test depend on them. So we
/// forget the reads that come before that of [`HARNESS_IS_READY`].
pub const TERMINAL: [&str; 4] = ["TERM", "TERMINFO", "TERMINFO_DIRS", "HOME"];
/// libtest reads this variable after it has found the terminal, and before it starts the test.
const HARNESS_IS_READY: &str = "RUST_TEST_THREADS";

pub struct Notes<'a> {
    bounds: &'a Bounds,
    directory: PathBuf,
    seen: Seen,
    files: FileNotes<'a>,
    /// The programs whose counts may not be in a profile yet, by the id of their first thread.
    uncounted: BTreeMap<u32, PathBuf>,
    /// The first threads of the programs from which no recorder has reported yet.
    unrecorded: FxHashSet<u32>,
    /// Whether the test's own binary is running. A recorder may tell of that before any call is stopped.
    has_begun: bool,
    has_recorder: bool,
    /// The variables that the first program read before its `main`. `None` until `main` has begun.
    early_variables: Option<BTreeSet<String>>,
    /// The TCP sockets that were bound, but do not listen yet. See [`Call::Binds`].
    binding: BTreeMap<(u32, i32), Address>,
    served: FxHashSet<Address>,
    contacted: FxHashSet<Address>,
    bypasses: Bypasses,
}

impl<'a> Notes<'a> {
    pub fn new(bounds: &'a Bounds, attempt: &str) -> Self {
        let directory = bounds.attempts.join(attempt);
        // We may hear of the test late, so we take its start from the directory, which the shim made just
        // before it.
        let made = directory.metadata().and_then(|folder| folder.modified());
        let started = made.ok().and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
        // The shim names an attempt after its process.
        let process = attempt.split('-').next().and_then(|number| number.parse().ok());
        Self {
            bounds,
            directory,
            seen: Seen::default(),
            files: FileNotes::new(bounds, started.unwrap_or_default(), process.unwrap_or_default()),
            uncounted: BTreeMap::new(),
            unrecorded: FxHashSet::default(),
            has_begun: false,
            has_recorder: false,
            early_variables: None,
            binding: BTreeMap::new(),
            served: FxHashSet::default(),
            contacted: FxHashSet::default(),
            bypasses: Bypasses::default(),
        }
    }

    fn see_path(&mut self, thread: u32, path: PathBuf, how: Use, source: Source) {
        if is_under(&path, &self.bounds.attempts) {
            // Once a program has opened its profile, each count goes straight to that file.
            if HAS_CONTINUOUS_PROFILES && path.extension().is_some_and(|end| end == "profraw") {
                self.see_counts(thread);
            }
            return;
        }
        // The profile runtime makes each directory on the way to its file.
        if how == Use::Create && self.bounds.attempts.starts_with(&path) {
            return;
        }
        if how == Use::Start {
            let interpreter = interpreter_of(&path);
            // A search along PATH tries many that are not there.
            if let Ok(program) = dunce::canonicalize(interpreter.as_ref().unwrap_or(&path)) {
                self.see_start(thread, program);
            }
            if let Some(interpreter) = interpreter {
                self.files.note(thread, interpreter, how, source);
            }
        }
        self.files.note(thread, path, how, source);
    }

    fn see_start(&mut self, thread: u32, program: PathBuf) {
        self.seen.has_children |= self.has_begun;
        self.has_begun = true;

        // The process may be replacing an earlier program, which now can no longer report anything.
        let replaces_unrecorded = !self.unrecorded.insert(thread);
        self.seen.reads_any_variable |= replaces_unrecorded;
        if let Some(replaced) = self.uncounted.insert(thread, program) {
            self.seen.programs.insert(replaced, false);
        }
    }

    fn see_counts(&mut self, thread: u32) {
        if let Some(program) = self.uncounted.remove(&thread) {
            self.seen.programs.entry(program).or_insert(true);
        }
    }

    fn see_variable(&mut self, name: String) {
        let is_ready = name == HARNESS_IS_READY;
        if self.seen.variables.insert(name) && is_ready {
            let of_terminal = TERMINAL.iter().filter_map(|name| self.seen.variables.take(*name));
            self.seen.variables_of_harness = of_terminal.collect();
            self.seen.variables.extend(self.early_variables.iter().flatten().cloned());
        }
    }

    fn see_server(&mut self, address: Address) {
        let Address::Path(path) = address else {
            self.served.insert(address);
            return;
        };
        // `bind` fails if the path is taken, and the test then serves nothing there.
        if let Some(folder) = path.parent().and_then(|folder| folder.canonicalize().ok())
            && let Some(name) = path.file_name()
            && !path.exists()
        {
            self.served.insert(Address::Path(folder.join(name)));
        }
        self.files.note(0, path, Use::Create, Source::Watcher);
    }

    fn see_contact(&mut self, address: Address) {
        match address {
            // If there is no socket, that is all that the test learns.
            Address::Path(path) => {
                self.contacted.extend(path.canonicalize().ok().map(Address::Path));
                self.files.note(0, path, Use::Check, Source::Watcher);
            }
            // glibc does this to sort the addresses of a name, and sends nothing.
            Address::Internet(address) if address.port() == 0 && address.ip().is_loopback() => {}
            address => {
                self.contacted.insert(address);
            }
        }
    }

    /// Describes a service that the test has contacted but not started. The description has no address,
    /// because that can be private.
    fn service(&self) -> Option<&'static str> {
        let is_local = |host: IpAddr| host.is_loopback() || host.is_unspecified();
        let ports = self.served.iter().filter_map(|address| match address {
            Address::Internet(address) => Some(address.port()),
            _ => None,
        });
        let ports: FxHashSet<u16> = ports.collect();
        let others = self.contacted.difference(&self.served).filter_map(|address| match address {
            Address::Internet(address) if !is_local(address.ip()) => Some("another machine"),
            Address::Internet(address) if ports.contains(&address.port()) => None,
            Address::Internet(_) => Some("a port of this machine"),
            Address::Path(_) | Address::Other(_) => Some("a local socket"),
        });
        others.min()
    }
}

impl CallSink for Notes<'_> {
    fn journal(&self) -> PathBuf {
        self.directory.join(JOURNAL)
    }

    fn see(&mut self, call: Call) {
        match call {
            Call::Names { thread, path, how, source } => self.see_path(thread, path, how, source),
            Call::Records { process } => {
                self.has_begun = true;
                self.has_recorder = true;
                self.unrecorded.remove(&process);
            }
            Call::HasWrittenCounts { process } => self.see_counts(process),
            Call::ReachesMain => {
                self.early_variables.get_or_insert_with(|| self.seen.variables.clone());
            }
            Call::ReadsVariable(name) => self.see_variable(name),
            Call::ReadsAnyVariable => self.seen.reads_any_variable = true,
            Call::Serves(address) => self.see_server(address),
            Call::Binds { socket, address } => {
                self.binding.insert(socket, address);
            }
            Call::Listens { socket } => self.served.extend(self.binding.remove(&socket)),
            Call::Contacts(address) => self.see_contact(address),
            Call::Alone => self.seen.has_only_recorders = true,
            Call::HasProcess(_) => {}
            Call::Spawns(program) => self.bypasses.see_spawn(program),
            Call::Begins(program) => self.bypasses.see_beginning(program),
            Call::Loads(library) => self.bypasses.see_library(&library),
            Call::Invokes(function) => self.bypasses.see_invocation(&function),
            Call::Hidden(reason) => self.seen.hidden = Some(reason.to_owned()),
            Call::Woken => self.seen.was_woken = true,
            Call::Disturbed => self.seen.is_disturbed = true,
        }
    }

    fn finish(self) {
        let service = self.service().map(str::to_owned);
        let Self { bounds, directory, mut seen, files, uncounted, bypasses, .. } = self;
        seen.service = service;
        if let Some(reason) = bypasses.reason() {
            seen.hidden = Some(reason);
            // A program that has not told of itself can show where it has panicked.
            seen.has_children = true;
        }
        seen.programs.extend(uncounted.into_values().map(|program| (program, false)));
        seen.reads_any_variable |= !self.has_recorder || !self.unrecorded.is_empty();
        seen.has_children |= !self.has_begun;
        files.finish(&mut seen);
        adjust_variables(&mut seen, bounds);

        // The file has unsealed digests of private files, so it is saved as a secret. If it is missing, the
        // test counts as one that was not watched.
        let path = directory.join(SEEN);
        if secret::save(&path, &seen).is_err() {
            let hidden = Some("they use a file whose name is not UTF-8".to_owned());
            let _ = secret::save(&path, &Seen { hidden, service: seen.service, ..Seen::default() });
        }
    }
}

/// Adds the variables that the loader reads before any recorder runs. Also drops `TMPDIR` unless the test
/// has found something in that folder, because each CI job may have a different one.
fn adjust_variables(seen: &mut Seen, bounds: &Bounds) {
    let found = || seen.files.iter().filter(|(_, file)| file.existed()).map(|(path, _)| path);
    let is_library = |path: &PathBuf| {
        path.file_name().is_some_and(|name| name.to_string_lossy().contains(".so"))
    };
    let is_temporary = |path: &PathBuf| {
        bounds.temporary.first().is_some_and(|folder| is_under(path, folder))
            && bounds.place(path) == Place::Scratch
            && !is_under(path, &bounds.target_dir)
    };
    let has_library = found().any(is_library);
    if !found().any(is_temporary) {
        seen.variables.remove("TMPDIR");
    } else if SYSTEM == System::Windows {
        // Windows reads these for the program.
        seen.variables.extend(["TEMP", "TMP"].map(str::to_owned));
    }
    seen.variables.insert("LD_PRELOAD".to_owned());
    if has_library {
        seen.variables.insert("LD_LIBRARY_PATH".to_owned());
    }
}

/// The program that a script's `#!` line names. Linux reads only the first 256 bytes for that.
/// <https://man7.org/linux/man-pages/man2/execve.2.html>
fn interpreter_of(script: &Path) -> Option<PathBuf> {
    if !script.is_file() {
        return None;
    }
    let mut file = fs_err::File::open(script).ok()?;
    let mut head = [0; 256];
    let length = file.read(&mut head).ok()?;
    let line = String::from_utf8_lossy(head[..length].strip_prefix(b"#!")?);
    line.split_whitespace().next().map(PathBuf::from).filter(|path| path.is_absolute())
}
