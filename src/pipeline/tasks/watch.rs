//! `watch`: `run --changed`, again and again.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant, SystemTime};

use super::select::Selection;
use crate::error::{Error, Exit, Result};
use crate::events::{self, Event};
use crate::model::Confidence;
use crate::passes::log;
use crate::pipeline::choice::Preference;
use crate::pipeline::load::{self, Held};
use crate::pipeline::{Location, Project, RunSettings, Taking};
use crate::selecting::changes::Lookout;
use crate::toolchain::cancel;

/// Between two looks, unless a look takes more than a tenth of that.
const INTERVAL: Duration = Duration::from_millis(30);

#[derive(Clone, Copy, PartialEq)]
pub enum Key {
    Run(Taking),
    Quit,
}

/// Why a wait has ended.
enum Wake {
    Saved(Vec<String>),
    Pressed(Key),
}

struct Watch<'a> {
    lookout: Lookout,
    keys: &'a Receiver<Key>,
    /// What we and the tests are known to write. A change to that cancels no run.
    written: BTreeSet<PathBuf>,
    /// Such changes, and saves that cannot affect the run. They count once it has ended, unless it has
    /// made them itself.
    deferred: Vec<String>,
}

/// Returns how the last run has ended that was not cancelled.
pub fn watch(
    location: &Location,
    (selection, settings): (Selection, RunSettings),
    keys: &Receiver<Key>,
) -> Result<Exit> {
    let project = || Project::new(location.clone());
    let named = location.config.iter().chain(&selection.wanted.runner.config_file);
    let lookout = Lookout::new(project().workspace()?, named);
    let logs = ["/dev/stdout", "/dev/stderr"].map(|stream| Path::new(stream).canonicalize());
    let logs: BTreeSet<_> = logs.into_iter().flatten().collect();
    let mut watch = Watch { lookout, keys, written: logs.clone(), deferred: Vec::new() };
    let mut taking = Taking::Chosen;
    let mut exit = Exit::Success;
    // Whether the tests that `--confidence` has passed over are to run, as nothing else is.
    let mut is_catching_up = false;
    loop {
        let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let settings = RunSettings { taking, ..settings.clone() };
        let mut chosen = selection.clone();
        if is_catching_up {
            chosen.confidence = Some(Confidence::CERTAINTY);
        }
        let (result, wake) = std::thread::scope(|scope| {
            let run = scope.spawn(|| super::run::run(&project(), chosen, settings));
            let wake = watch.wait(true, || run.is_finished());
            wake.iter().for_each(|_| cancel::cancel());
            (run.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), wake)
        });
        cancel::resume();
        let written = result.as_ref().map_or(watch.written.clone(), |run| &run.ran.written | &logs);
        watch.written.extend(written.clone());
        let assurance = result.as_ref().ok().and_then(|run| run.assurance);
        let tests_left = assurance.map_or(0, |assurance| assurance.tests_left);
        let is_behind = selection.confidence.is_some() && !is_catching_up && tests_left > 0;
        if wake.is_none() {
            watch.lookout.is_wary = result.is_err();
            result.iter().for_each(|run| run.tell());
            let failed = |error: Error| (events::emit(Event::Failed(&error)), error.exit()).1;
            exit = result.map_or_else(failed, |run| Exit::of_tests(run.ran.passed));
        }

        // If this fails, so has the run, and what counted before still does.
        let _ = watch.learn(&project(), &selection);
        let mut saved = watch.lookout.look_since(started);
        saved.append(&mut watch.deferred);
        saved.retain(|path| !watch.lookout.is_among(path, &written));
        let wake = wake.or((!saved.is_empty()).then_some(Wake::Saved(saved)));
        is_catching_up = is_behind && wake.is_none();
        if is_catching_up {
            events::emit(Event::CatchingUp { tests: tests_left });
            continue;
        }
        let wake = wake.or_else(|| {
            events::emit(Event::Watching);
            watch.wait(false, || false)
        });
        let changed;
        (taking, changed) = match wake {
            Some(Wake::Saved(paths)) => (Taking::Chosen, paths),
            Some(Wake::Pressed(Key::Run(taking))) => (taking, Vec::new()),
            Some(Wake::Pressed(Key::Quit)) | None => return Ok(exit),
        };
        events::emit(Event::Woken { changed: &changed });
    }
}

impl Watch<'_> {
    /// `None` once it `is_over`.
    fn wait(&mut self, is_running: bool, is_over: impl Fn() -> bool) -> Option<Wake> {
        let mut pause = INTERVAL;
        let mut is_stirring = false;
        let mut saved = BTreeSet::new();
        loop {
            let key = self.keys.try_recv().ok();
            if let Some(key) = cancel::was_signalled().then_some(Key::Quit).or(key) {
                return Some(Wake::Pressed(key));
            }
            // An editor, or git, takes several steps over one save.
            if !is_stirring && !saved.is_empty() {
                return Some(Wake::Saved(saved.into_iter().collect()));
            } else if saved.is_empty() && is_over() {
                return None;
            }
            std::thread::sleep(pause);
            let began = Instant::now();
            is_stirring = self.lookout.has_stirred();
            pause = INTERVAL.max(10 * began.elapsed());
            if is_stirring {
                let (deferred, changed): (Vec<_>, Vec<_>) = (self.lookout.look().into_iter())
                    .partition(|path| is_running && self.can_wait(path));
                self.deferred.extend(deferred);
                is_stirring = !changed.is_empty();
                saved.extend(changed);
            }
        }
    }

    /// Whether a change to this file should let the run go on.
    fn can_wait(&self, path: &str) -> bool {
        self.lookout.is_among(path, &self.written) || cancel::is_bystander(path)
    }

    fn learn(&mut self, project: &Project, run: &Selection) -> Result<()> {
        let rules = project.config()?.input_paths()?;
        if let (_, Held::Found(stored)) = load::load(project, &run.wanted, Preference::Default)?
            && let Some(source) = &stored.source
        {
            let logs = stored.logs()?;
            let records = log::measured_records(logs, &stored.suite.tests).into_iter().flatten();
            let read = records.flat_map(|(log, record)| log.facts_of(record));
            self.lookout.learn(source, stored.stamp()?, read.map(|(subject, _)| subject), rules);
        }
        Ok(())
    }
}
