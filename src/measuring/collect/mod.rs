//! Collecting: build with instrumentation, run under nextest, and take down what each test executes
//! and reads.

mod archive;
mod built;
mod earlier;
mod facts;
pub mod reader;
mod recording;
mod session;
pub mod sources;
mod strays;
mod unmeasured;
mod unwinding;
mod watcher;

use std::collections::BTreeSet;
use std::path::PathBuf;

pub use archive::{collect_from_archive, create_archive};
use built::Built;
pub use earlier::Earlier;
pub use reader::ReaderChoice;
pub use recording::Recording;
pub use session::Session;

use crate::error::Result;
use crate::events::{self, Event};
use crate::model::{Collection, History, Request, Shard, SourceTree, TestResult};
use crate::toolchain::nextest::{NextestOptions, Showing};
use crate::toolchain::workspace::Workspace;

#[derive(Clone, Copy, Default)]
pub struct CollectOptions<'a> {
    pub reader: ReaderChoice,
    /// See [`crate::model::Origin::Collected`].
    pub on_demand: bool,
    pub shard: Option<&'a Shard>,
    /// What to keep for the tests that do not run.
    pub earlier: Option<&'a Earlier<'a>>,
    /// Whether every test is due of which nothing fresh is known.
    pub is_whole: bool,
}

pub struct Collected {
    pub collection: Collection,
    /// Those of the tests that ran.
    pub runs: History,
    pub results: Vec<TestResult>,
    /// The files in the repository that they have written.
    pub written: BTreeSet<PathBuf>,
    /// Whether every test that was due to run ran and passed.
    pub passed: bool,
}

pub fn collect(
    workspace: &Workspace,
    request: &Request,
    nextest: &NextestOptions,
    source: SourceTree,
    options: CollectOptions<'_>,
) -> Result<Collected> {
    measure(workspace, Built::new(workspace, request, nextest, source)?, options)
}

fn measure(workspace: &Workspace, built: Built, options: CollectOptions<'_>) -> Result<Collected> {
    let session = Session::list(workspace, built, options.shard)?;
    let options = CollectOptions { is_whole: true, ..options };
    let mut recording = Recording::start(workspace, session, options)?;
    let (due, kept) = recording.due();
    events::emit(Event::Collecting { due: due.len(), kept });
    let passed = due.is_empty() || recording.run(&Vec::from_iter(&due), Showing::Slow)?.passed;
    recording.finish(passed)
}
