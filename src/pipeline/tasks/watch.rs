//! `watch`: `run --changed`, again and again.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant, SystemTime};

use super::select::Selection;
use crate::error::{Exit, Result};
use crate::events::{self, Event};
use crate::model::Confidence;
use crate::passes::log;
use crate::pipeline::choice::Preference;
use crate::pipeline::load::{self, Lookup};
use crate::pipeline::summary::RunSummary;
use crate::pipeline::{Project, ProjectLocation, RunMode, RunSettings};
use crate::selecting::changes::Lookout;
use crate::toolchain::cancel;
use crate::toolchain::self_check;

/// The least time between two looks at the files. If a look is slow, we pause for ten times as
/// long.
const INTERVAL: Duration = Duration::from_millis(30);

#[derive(Clone, Copy, PartialEq)]
pub enum KeyPress {
    Run(RunMode),
    Quit,
}

/// Why a wait has ended.
enum Wake {
    Saved(Vec<String>),
    Pressed(KeyPress),
}

struct WatchLoop<'a> {
    lookout: Lookout,
    keys: &'a Receiver<KeyPress>,
    /// The files that we and the tests are known to write. A change to one cancels no run.
    written: BTreeSet<PathBuf>,
    /// Changes that did not cancel the run: those to `written` files, and saves that cannot affect
    /// it. They count once the run has ended, unless it has made them itself.
    deferred: Vec<String>,
}

/// Runs the affected tests after each save, until the user quits. Returns the exit code of the last
/// run that was not cancelled.
pub fn watch(
    location: &ProjectLocation,
    selection: Selection,
    settings: RunSettings,
    keys: &Receiver<KeyPress>,
) -> Result<Exit> {
    // A save can change the manifests or covrel.toml, so nothing of a project is kept between runs.
    let project = || Project::new(location.clone());
    let config_files = location.config.iter().chain(&selection.suite_options.runner.config_file);
    let lookout = Lookout::new(project().workspace()?, config_files);
    let output_files = output_files();
    let mut watch =
        WatchLoop { lookout, keys, written: output_files.clone(), deferred: Vec::new() };
    let mut mode = RunMode::Chosen;
    let mut exit = Exit::Success;
    // When there is nothing else to do, we run the tests that `--confidence` has passed over.
    let mut is_catching_up = false;
    loop {
        let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let settings = RunSettings { mode, ..settings.clone() };
        let mut chosen = selection.clone();
        if is_catching_up {
            chosen.confidence = Some(Confidence::CERTAINTY);
        }
        self_check::forget_outcome();
        let (result, interruption) =
            watch.run_until_woken(|| super::run::run(&project(), chosen, settings));

        let written = match &result {
            Ok(summary) => &summary.outcome.written | &output_files,
            Err(_) => watch.written.clone(),
        };
        watch.written.extend(written.iter().cloned());
        let tests_left = match &result {
            Ok(RunSummary { assurance: Some(assurance), .. }) => assurance.tests_left,
            _ => 0,
        };
        let is_behind = selection.confidence.is_some() && !is_catching_up && tests_left > 0;
        if interruption.is_none() {
            watch.lookout.is_wary = result.is_err();
            exit = announce(result);
        }

        // If this fails, so has the run, and the files that counted before still do.
        events::survive("learn which files the tests read", watch.learn(&project(), &selection));
        let saved = watch.saves_during_run(started, &written);
        let wake = match interruption {
            None if !saved.is_empty() => Some(Wake::Saved(saved)),
            interruption => interruption,
        };
        is_catching_up = is_behind && wake.is_none();
        if is_catching_up {
            events::emit(Event::CatchingUp { tests: tests_left });
            continue;
        }
        let wake = wake.or_else(|| {
            events::emit(Event::Watching);
            watch.wait(false, || false)
        });
        match wake {
            Some(Wake::Saved(paths)) => {
                mode = RunMode::Chosen;
                events::emit(Event::Woken { changed: &paths });
            }
            Some(Wake::Pressed(KeyPress::Run(requested))) => {
                mode = requested;
                events::emit(Event::Woken { changed: &[] });
            }
            Some(Wake::Pressed(KeyPress::Quit)) | None => return Ok(exit),
        }
    }
}

/// The files that stdout and stderr are redirected to. If one is in the workspace, our own output
/// must not pass for a save.
fn output_files() -> BTreeSet<PathBuf> {
    ["/dev/stdout", "/dev/stderr"]
        .iter()
        .flat_map(|stream| Path::new(stream).canonicalize())
        .collect()
}

/// Says how a run has ended, and returns its exit code.
fn announce(result: Result<RunSummary>) -> Exit {
    match result {
        Ok(summary) => {
            summary.tell();
            Exit::of_tests(summary.outcome.passed)
        }
        Err(error) => {
            events::emit(Event::Failed(&error));
            error.exit()
        }
    }
}

impl WatchLoop<'_> {
    /// Calls `run` on another thread. If a save or a key comes first, cancels it and returns that
    /// too.
    fn run_until_woken(
        &mut self,
        run: impl FnOnce() -> Result<RunSummary> + Send,
    ) -> (Result<RunSummary>, Option<Wake>) {
        let ending = std::thread::scope(|scope| {
            let thread = scope.spawn(run);
            let wake = self.wait(true, || thread.is_finished());
            if wake.is_some() {
                cancel::cancel();
            }
            let result = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            (result, wake)
        });
        cancel::resume();
        ending
    }

    /// The files that were saved since the run `started`, apart from those that it has `written`
    /// itself.
    fn saves_during_run(&mut self, started: Duration, written: &BTreeSet<PathBuf>) -> Vec<String> {
        let mut saved = self.lookout.look_since(started);
        saved.append(&mut self.deferred);
        saved.retain(|path| !self.lookout.is_among(path, written));
        saved
    }

    /// Waits for a save or a key. Returns `None` if `is_over` comes true first.
    fn wait(&mut self, is_running: bool, is_over: impl Fn() -> bool) -> Option<Wake> {
        let mut pause = INTERVAL;
        let mut is_stirring = false;
        let mut saved = BTreeSet::new();
        loop {
            if cancel::was_signalled() {
                return Some(Wake::Pressed(KeyPress::Quit));
            }
            if let Ok(key) = self.keys.try_recv() {
                return Some(Wake::Pressed(key));
            }
            // An editor, or git, takes several steps over one save, so we wait for a quiet look.
            if !is_stirring && !saved.is_empty() {
                return Some(Wake::Saved(saved.into_iter().collect()));
            }
            if saved.is_empty() && is_over() {
                return None;
            }
            std::thread::sleep(pause);
            let began = Instant::now();
            is_stirring = self.lookout.has_stirred();
            pause = INTERVAL.max(10 * began.elapsed());
            if is_stirring {
                let paths = self.lookout.look();
                let (deferred, changed): (Vec<_>, Vec<_>) =
                    paths.into_iter().partition(|path| is_running && self.can_wait(path));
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

    /// Tells the lookout which files the build and the tests have read, so that only those wake us.
    fn learn(&mut self, project: &Project, selection: &Selection) -> Result<()> {
        let rules = project.config()?.input_paths()?;
        let (_, lookup) = load::load(project, &selection.suite_options, Preference::Default)?;
        let Lookup::Found(stored) = lookup else { return Ok(()) };
        let Some(source) = &stored.source else { return Ok(()) };
        let subjects = log::measured_records(stored.logs()?, &stored.suite.tests)
            .into_iter()
            .flatten()
            .flat_map(|(log, record)| log.facts_of(record))
            .map(|(subject, _)| subject);
        self.lookout.learn(source, stored.stamp()?, subjects, rules);
        Ok(())
    }
}
