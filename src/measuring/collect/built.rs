//! Building with instrumentation, such that the programs are those of the source that was read.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use super::build_inputs::BuildInputs;
use super::last_build::{LastBuild, value_digests};
use crate::error::Result;
use crate::events::{self, Event, Stage};
use crate::model::{Moves, Prints, Request, SourceTree};
use crate::passes::fact::State;
use crate::passes::inventory::BuildStamp;
use crate::passes::{Present, inputs};
use crate::text;
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::linker::Linking;
use crate::toolchain::nextest::{Build, NextestOptions};
use crate::toolchain::scratch::Scratch;
use crate::toolchain::skipping::{self, Orders};
use crate::toolchain::workspace::Workspace;
use crate::toolchain::wrapper::{Instrumentation, Purpose};
use crate::toolchain::{git, linker, secret};

pub struct Built {
    pub build: Build,
    /// The source, with all else that the build has read.
    pub source: SourceTree,
    pub stamp: BuildStamp,
    pub cargo_config: CargoConfig,
    /// The prints of programs that were built on another machine.
    pub prints: BTreeMap<String, Prints>,
    pub linking: Option<Linking>,
    /// From where the programs were built to here.
    pub moves: Moves,
    pub scratch: Scratch,
    /// Whether cargo was asked for every target of the request.
    pub is_unfiltered: bool,
    /// How long cargo took.
    pub seconds: f64,
}

pub fn instrumentation(
    workspace: &Workspace,
    request: &Request,
    config: &CargoConfig,
) -> Result<Instrumentation> {
    let purpose = Purpose::Counts { branch: request.measures.branch };
    Ok(Instrumentation::new(workspace, &workspace.reused(&request.measures)?, config, purpose))
}

impl Built {
    /// Without `orders`, it builds everything.
    pub fn new(
        workspace: &Workspace,
        request: &Request,
        nextest: &NextestOptions,
        mut source: SourceTree,
        orders: Option<Orders>,
    ) -> Result<Self> {
        let compilation = &request.build.compilation;
        let cargo_config = CargoConfig::with(compilation)?;
        let instrumentation = instrumentation(workspace, request, &cargo_config)?
            .with_orders(orders.unwrap_or_default());
        let scratch = Scratch::claim(workspace, &instrumentation.target_dir)?;
        let notes = LastBuild::path(&instrumentation, compilation);
        let kept: Option<LastBuild> = secret::load(notes.as_ref());
        let is_unreadable = kept.is_none() && notes.exists();
        let mut last = kept.unwrap_or_default();
        inputs::add_files(&mut source, workspace, &last.inputs)?;

        // Cargo goes by dates and by what it was told. Where that would keep stale code, we remove it.
        let reason_to_clean = if is_unreadable {
            Some("the notes on the last build were made with another key".to_owned())
        } else {
            last.misleads_cargo(workspace, &source, &cargo_config)
        };
        if let Some(reason) = reason_to_clean {
            events::note(format!("{reason}, so the workspace is built afresh"));
            instrumentation.clean(workspace, compilation, &cargo_config, &scratch.path)?;
            // If this build fails, nothing says what its macros have read.
            last.untold.values_mut().for_each(|state| *state = State::Unsettled);
            last.untold_variables.values_mut().for_each(|digest| *digest = u64::MAX);
        }
        last.rerun_scripts(workspace, &cargo_config)?;
        // The notes are also saved before the build, as one that fails has compiled some of these files.
        last.started = source.scanned_at;
        last.hashes = source.hashes.clone();
        secret::save(notes.as_ref(), &last)?;

        events::emit(Event::BuildingTests);
        let started = Instant::now();
        let (build, commit) = std::thread::scope(|scope| {
            let _timer = Stage::Build.start();
            let commit = scope.spawn(|| git::clean_commit(workspace.root(), &source));
            let cargo =
                || Build::new(workspace, request, nextest, Some(&instrumentation), &scratch.path);
            let build = link_what_is_owed(cargo, instrumentation.orders());
            (build, commit.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        let build = build?;
        let seconds = started.elapsed().as_secs_f64();
        let complaints = text::some_of(skipping::complaints(&scratch.path));
        if !complaints.is_empty() {
            events::note(format!(
                "we cannot read what this compiler prints for these crates, so more is built after \
                 an edit:{complaints}"
            ));
        }

        let read = BuildInputs::find(workspace, &build, compilation, &cargo_config)?;
        // The build may have written the lock file, so it is read again.
        source.hashes.remove("Cargo.lock");
        let files = read.files.iter().map(String::as_str).chain(["Cargo.lock"]);
        inputs::add_files(&mut source, workspace, files)?;
        let source = Arc::new(source);
        let mut present = Present::new(workspace, &source, &nextest.config);
        let stamp = BuildStamp { commit, ..read.stamp(&mut present, &source, &cargo_config) };
        drop(present);

        last.hashes = source.hashes.clone();
        last.untold = read.untold.iter().map(|path| (path.clone(), stamp.untold[path])).collect();
        last.untold_variables = value_digests(&read.untold_variables, &cargo_config);
        last.scripts = read.script_inputs(&stamp, &cargo_config);
        last.inputs = read.files;
        secret::save(notes.as_ref(), &last)?;
        Ok(Self {
            build,
            source: Arc::unwrap_or_clone(source),
            stamp,
            cargo_config,
            prints: BTreeMap::new(),
            linking: instrumentation.linking(&scratch.path),
            moves: Moves::default(),
            is_unfiltered: instrumentation.orders().targets.is_empty(),
            seconds,
            scratch,
        })
    }
}

/// Runs `cargo`. An earlier build may have left a binary unlinked that is needed now, and cargo takes that
/// one for fresh. It is then removed, and cargo runs again.
fn link_what_is_owed(cargo: impl Fn() -> Result<Build>, orders: &Orders) -> Result<Build> {
    let build = cargo()?;
    let mut owed = build.test_binaries();
    owed.retain(|id, path| {
        let path = path.as_std_path();
        linker::is_unlinked(path) && !orders.allow_unlinked(id, || linker::prints(path))
    });
    if owed.is_empty() {
        return Ok(build);
    }
    owed.values().try_for_each(fs_err::remove_file)?;
    cargo()
}
