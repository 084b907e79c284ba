//! What work has to tell while it goes on. Work emits events and never prints: the one listener,
//! `commands/reporter`, decides which are shown, and in which words.

use std::fmt::Display;
use std::process::Command;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use camino::Utf8Path;

use crate::error::Error;
use crate::model::scope::Scope;
use crate::model::{Covered, Summary};

/// The name of the debug log, in the directory that [`Event::Located`] gives.
pub const DEBUG_LOG: &str = "debug.log";

pub enum Event<'a> {
    /// A result may be worse than it looks.
    Warning(&'a str),
    /// Why a command does more than was asked, or something else.
    Note(&'a str),
    /// For the debug log alone. It must not hold the value of a variable.
    Debug(&'a str),
    /// The debug log belongs in this directory.
    Located(&'a Utf8Path),
    StageEnded {
        stage: Stage,
        took: Duration,
    },
    Spawning(&'a Command),
    /// All that a child printed, if that was held back and the child has failed.
    ChildFailed(&'a [u8]),
    /// For another command in the same workspace.
    Waiting,
    /// A command's result in one line, for those who do not read its output.
    Concluded {
        verb: &'a str,
        message: &'a str,
    },

    BuildingTests,
    Collecting {
        due: usize,
        kept: usize,
    },
    /// Comes every few seconds.
    Collected {
        done: usize,
        due: usize,
    },
    Decoded {
        tests: usize,
        took: Duration,
    },
    Stored {
        tests: usize,
        covered: &'a [Covered],
        store: &'a Utf8Path,
    },
    /// The source has been held against the store's.
    Compared {
        collected_at: u64,
        files: usize,
        affected: usize,
        new: usize,
        /// Only the source was compared, not what it compiles to.
        is_estimate: bool,
    },
    /// A run has ended, and the next waits for a save.
    Watching,
    /// `watch` is idle, and runs what `--confidence` has passed over.
    CatchingUp {
        tests: usize,
    },
    /// By a key, if nothing has changed.
    Woken {
        changed: &'a [String],
    },
    /// One of several runs could not finish.
    Failed(&'a Error),
    Selected(&'a Summary),
    Batch {
        number: usize,
        tests: usize,
    },
    MutantsSampled {
        chosen: usize,
        all: usize,
        tested: usize,
    },
    Replaying {
        strategies: usize,
        faults: usize,
    },

    BuildingCallGraph,
    CallsRead {
        functions: usize,
        took: Duration,
    },
    RunningWorkload(&'a [String]),
    Scoped(&'a Scope),

    BuildingDriver {
        purpose: &'a str,
    },
    Exploring {
        operations: usize,
        limit: Duration,
    },
    Explored {
        operation: &'a str,
        regions: usize,
        interpreted: usize,
        native: usize,
    },
    PairsFound {
        pairs: usize,
        components: usize,
    },
    Sampling {
        inputs: usize,
    },
    Evolving {
        sets: usize,
    },
    /// The figures are those of the generation's fittest set.
    Generation {
        number: usize,
        last: usize,
        covered: usize,
        pairs: usize,
        checks_failed: usize,
    },
}

#[derive(Clone, Copy)]
pub enum Stage {
    Load,
    Refresh,
    /// These four are steps of other stages.
    Build,
    List,
    Verdict,
    Catalog,
    Plan,
    Execute,
    Record,
}

/// How cargo, nextest and their like are to print, since they do that themselves.
#[derive(Clone, Copy, Default)]
pub struct ChildOutput {
    pub has_color: bool,
    pub is_quiet: bool,
}

pub trait Listener: Send + Sync {
    fn hear(&self, event: Event<'_>);

    fn child_output(&self) -> ChildOutput;
}

static LISTENER: OnceLock<Box<dyn Listener>> = OnceLock::new();

/// A process has one listener: the first. Until then, as in unit tests, events go unheard.
pub fn listen(listener: impl Listener + 'static) {
    LISTENER.get_or_init(|| Box::new(listener));
}

pub fn emit(event: Event<'_>) {
    if let Some(listener) = LISTENER.get() {
        listener.hear(event);
    }
}

pub fn warn(message: impl Display) {
    emit(Event::Warning(&message.to_string()));
}

pub fn note(message: impl Display) {
    emit(Event::Note(&message.to_string()));
}

pub fn debug(message: impl Display) {
    emit(Event::Debug(&message.to_string()));
}

/// For an error that only costs time, or takes more tests: the debug log says what `attempt` failed.
pub fn survive<T>(attempt: impl Display, result: Result<T, impl Display>) -> Option<T> {
    result.inspect_err(|error| debug(format!("could not {attempt}: {error}"))).ok()
}

pub fn conclude(verb: &str, message: impl Display) {
    emit(Event::Concluded { verb, message: &message.to_string() });
}

pub fn child_output() -> ChildOutput {
    LISTENER.get().map(|listener| listener.child_output()).unwrap_or_default()
}

/// Tells a stage's time when it is dropped, however the stage ends.
pub struct Timer(Stage, Instant);

impl Stage {
    pub fn start(self) -> Timer {
        Timer(self, Instant::now())
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        emit(Event::StageEnded { stage: self.0, took: self.1.elapsed() });
    }
}
