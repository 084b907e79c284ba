//! Decoding each test's profiles while other tests run, so that few are on disk at once.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use camino::Utf8Path;

use super::catalog::{Catalog, Tally};
use super::reader::Reader;
use crate::error::Result;
use crate::model::{Spectrum, TestName};
use crate::toolchain::shim::Attempt;
use crate::{console, text};

const SWEEP_INTERVAL: Duration = Duration::from_millis(50);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

pub struct Decoded {
    attempt: u32,
    /// One for each kind of entity, or the reason that there are none.
    pub spectra: Result<Vec<Spectrum>, String>,
}

/// Calls `run`, and returns its result with the spectra of each test's last attempt.
pub fn decode_during<T>(
    profiles: &Utf8Path,
    reader: &Reader,
    catalog: &Catalog,
    total: usize,
    run: impl FnOnce() -> Result<T>,
) -> Result<(T, BTreeMap<TestName, Decoded>)> {
    let (running, ended) = mpsc::channel::<()>();
    let mut watcher = Watcher {
        profiles,
        reader,
        tally: catalog.tally(),
        decoded: BTreeMap::new(),
        busy: Duration::ZERO,
    };
    let watch = move || {
        let mut reported = Instant::now();
        while ended.recv_timeout(SWEEP_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            watcher.sweep(Attempt::is_finished)?;
            // On a terminal, nextest draws a progress bar.
            if reported.elapsed() > PROGRESS_INTERVAL && !std::io::stderr().is_terminal() {
                console::status("Progress", format!("{} of {total} tests", watcher.decoded.len()));
                reported = Instant::now();
            }
        }
        watcher.sweep(|_| true).map(|()| watcher)
    };
    std::thread::scope(|scope| {
        let watcher = scope.spawn(watch);
        let result = run();
        drop(running);
        let watcher = watcher.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let (result, Watcher { decoded, busy, .. }) = (result?, watcher?);
        let each = busy.as_secs_f64() * 1000.0 / decoded.len().max(1) as f64;
        console::status(
            "Decoded",
            format!("{}, {each:.3}ms each", text::count(decoded.len(), "test")),
        );
        Ok((result, decoded))
    })
}

struct Watcher<'a> {
    profiles: &'a Utf8Path,
    reader: &'a Reader,
    tally: Tally<'a>,
    decoded: BTreeMap<TestName, Decoded>,
    /// Time spent between profiles on disk and spectra in memory.
    busy: Duration,
}

impl Watcher<'_> {
    fn sweep(&mut self, is_ready: impl Fn(&Attempt) -> bool) -> Result<()> {
        for attempt in Attempt::all(self.profiles)?.into_iter().filter(is_ready) {
            if let Some((test, number)) = attempt.label()
                && self.decoded.get(&test).is_none_or(|earlier| earlier.attempt < number)
            {
                let profiles = attempt.profiles()?;
                let started = Instant::now();
                let read =
                    self.reader.counters(&profiles, |key, counters| self.tally.add(key, counters));
                let spectra = self.tally.take();
                self.busy += started.elapsed();
                let spectra = read.map(|()| spectra).map_err(|error| error.to_string());
                self.decoded.insert(test, Decoded { attempt: number, spectra });
            }
            attempt.remove();
        }
        Ok(())
    }
}
