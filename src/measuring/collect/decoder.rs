//! Decoding what each test has left while other tests run, so that few profiles are on disk at once.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use camino::{Utf8Path, Utf8PathBuf};

use super::reader::Reader;
use super::unwinding::Unwinding;
use crate::error::Result;
use crate::events::{self, Event};
use crate::llvm::catalog::{Catalog, Tally};
use crate::model::{SourceTree, Spectrum, TestName};
use crate::passes::Present;
use crate::passes::fact::FactSet;
use crate::passes::finder::{FactFinder, Observations};
use crate::toolchain::observer::Seen;
use crate::toolchain::shim::Attempt;

const SWEEP_INTERVAL: Duration = Duration::from_millis(50);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

/// What one attempt at a test has executed and used.
pub struct Decoded {
    attempt: u32,
    /// A spectrum for each kind of entity, or the reason that there are none.
    pub spectra: Result<Vec<Spectrum>, String>,
    pub facts: FactSet,
    /// The programs of the build that it has started.
    pub programs: Vec<Utf8PathBuf>,
    pub starts_other_build: bool,
    /// See [`Seen::is_disturbed`].
    pub is_disturbed: bool,
    /// See [`Seen::was_woken`].
    pub was_woken: bool,
}

pub struct Decoder<'a> {
    attempts: &'a Utf8Path,
    reader: &'a Reader,
    catalog: &'a Catalog,
    tally: Tally<'a>,
    unwinding: Unwinding<'a>,
    finder: &'a mut FactFinder,
    present: &'a mut Present,
    decoded: BTreeMap<TestName, Decoded>,
    /// Time spent between profiles on disk and spectra in memory.
    busy: Duration,
}

impl<'a> Decoder<'a> {
    pub fn new(
        attempts: &'a Utf8Path,
        reader: &'a Reader,
        catalog: &'a Catalog,
        source: &'a SourceTree,
        finder: &'a mut FactFinder,
        present: &'a mut Present,
    ) -> Self {
        let tally = catalog.tally();
        let decoded = BTreeMap::new();
        let busy = Duration::ZERO;
        let unwinding = Unwinding::new(catalog, source);
        Self { attempts, reader, catalog, tally, unwinding, finder, present, decoded, busy }
    }

    /// Calls `run`, and returns its result with each test's last attempt. Progress is told if the
    /// number of tests that are `due` is given.
    pub fn during<T>(
        mut self,
        due: Option<usize>,
        run: impl FnOnce() -> Result<T>,
    ) -> Result<(T, BTreeMap<TestName, Decoded>)> {
        let (running, ended) = mpsc::channel::<()>();
        let decode = move || {
            let mut reported = Instant::now();
            while ended.recv_timeout(SWEEP_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                self.sweep(Attempt::is_finished)?;
                if let Some(due) = due.filter(|_| reported.elapsed() > PROGRESS_INTERVAL) {
                    events::emit(Event::Collected { done: self.decoded.len(), due });
                    reported = Instant::now();
                }
            }
            self.sweep(|_| true).map(|()| self)
        };
        std::thread::scope(|scope| {
            let decoder = scope.spawn(decode);
            let result = run();
            drop(running);
            let decoder = decoder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            let result = result?;
            let Self { decoded, busy, .. } = decoder?;
            if due.is_some() {
                events::emit(Event::Decoded { tests: decoded.len(), took: busy });
            }
            Ok((result, decoded))
        })
    }

    fn sweep(&mut self, is_ready: impl Fn(&Attempt) -> bool) -> Result<()> {
        for attempt in Attempt::all(self.attempts)?.into_iter().filter(is_ready) {
            if let Some((test, number)) = attempt.label()
                && self.decoded.get(&test).is_none_or(|earlier| earlier.attempt < number)
            {
                let decoded = self.decode(&attempt, &test, number)?;
                self.decoded.insert(test, decoded);
            }
            attempt.remove();
        }
        Ok(())
    }

    /// Whether it starts what cargo has built for the user, and does not build that itself.
    fn starts_other_build(&self, seen: &Seen) -> bool {
        let Present { files, programs, .. } = &*self.present;
        let is_ours = |file: &Path| {
            programs.as_ref().is_some_and(|programs| file.starts_with(&programs.directory))
        };
        let started = || seen.programs.keys();
        started().any(|file| file.starts_with(&files.target_dir) && !is_ours(file))
            && !started().any(|file| file.ends_with("cargo"))
    }

    fn started_programs(&self, seen: &Seen) -> Vec<Utf8PathBuf> {
        let Some(programs) = &self.present.programs else { return Vec::new() };
        let names = seen.programs.keys().filter_map(|file| programs.name_of(file));
        names.map(|name| programs.path_of(&name)).collect()
    }

    fn decode(&mut self, attempt: &Attempt, test: &TestName, number: u32) -> Result<Decoded> {
        let profiles = attempt.profiles()?;
        let started = Instant::now();
        let mut executed = Vec::new();
        let prints = self
            .present
            .programs
            .as_mut()
            .and_then(|programs| programs.prints(test.binary.as_str()));
        let has_probe = prints.is_some_and(|prints| prints.has_probe);
        let panicking = self.unwinding.tell(&mut self.tally, attempt, test, has_probe);
        let read = self.reader.counters(&profiles, |key, counters| {
            if counters.iter().any(|&count| count > 0) {
                executed.push(key.name_hash);
            }
            self.tally.add(key, counters)
        });
        // An attempt that ran none of the user's code has no profile to read.
        let read = read.or_else(|error| if attempt.was_idle() { Ok(()) } else { Err(error) });
        let spectra = self.tally.take();
        self.busy += started.elapsed();

        let seen = &attempt.seen();
        let executed = read.is_ok().then_some(&executed[..]);
        let catalog = self.catalog;
        let place_of = &|hash| catalog.any_function_named(hash);
        let panicking = panicking.as_deref();
        let observed =
            Observations { test, executed, panicking, place_of, seen, started: attempt.started };
        Ok(Decoded {
            attempt: number,
            spectra: read.map(|()| spectra).map_err(|error| error.to_string()),
            facts: self.finder.facts(self.present, &observed).into_iter().collect(),
            programs: self.started_programs(seen),
            starts_other_build: self.starts_other_build(seen),
            is_disturbed: seen.is_disturbed,
            was_woken: seen.was_woken,
        })
    }
}
