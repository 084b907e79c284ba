//! Building with instrumentation, such that the programs are those of the source that was read.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use camino::{Utf8Path, Utf8PathBuf};

use super::last_build::{LastBuild, ScriptInputs, value_digests};
use crate::error::Result;
use crate::events::{self, Event, Stage};
use crate::model::{Compilation, Moves, Prints, Request, SourceTree};
use crate::passes::Present;
use crate::passes::fact::State;
use crate::passes::inputs::{self, Paths};
use crate::passes::inventory::BuildStamp;
use crate::text;
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::inputs::Inputs;
use crate::toolchain::linker::Linking;
use crate::toolchain::nextest::{Build, NextestOptions};
use crate::toolchain::scratch::Scratch;
use crate::toolchain::skipping::{self, Orders};
use crate::toolchain::workspace::Workspace;
use crate::toolchain::wrapper::{Instrumentation, Purpose};
use crate::toolchain::{file_state, git, linker, secret};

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
        let reason = match is_unreadable {
            true => Some("the notes on the last build were made with another key".to_owned()),
            false => last.misleads_cargo(workspace, &source),
        };
        if let Some(reason) = reason {
            events::note(format!("{reason}, so the workspace is built afresh"));
            instrumentation.clean(workspace, compilation, &cargo_config, &scratch.path)?;
            // If this build fails, nothing says what its macros have read.
            last.untold.values_mut().for_each(|state| *state = State::Unsettled);
            last.untold_variables.values_mut().for_each(|digest| *digest = u64::MAX);
        }
        last.rerun_scripts(workspace)?;
        // Written before the build too, as one that fails has compiled some of these files.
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
        // The build may have written this.
        source.hashes.remove("Cargo.lock");
        let files = read.files.iter().map(String::as_str).chain(["Cargo.lock"]);
        inputs::add_files(&mut source, workspace, files)?;
        let source = Arc::new(source);
        let mut present = Present::new(workspace, &source, &nextest.config);
        let stamp = BuildStamp { commit, ..read.stamp(&mut present, &source, &cargo_config) };
        drop(present);

        last.hashes = source.hashes.clone();
        last.untold = read.untold.iter().map(|path| (path.clone(), stamp.untold[path])).collect();
        last.untold_variables = value_digests(&read.untold_variables);
        last.scripts = read.script_inputs(&stamp);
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

/// Cargo takes a binary for fresh that an earlier build has left unlinked.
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

/// What a build has read of the user's, by the names that the store has.
struct BuildInputs {
    /// The files and directories that cargo knows of.
    files: BTreeSet<String>,
    /// Those that macros have read without telling cargo.
    untold: BTreeSet<String>,
    /// Folders in which a new file counts.
    folders: Vec<String>,
    variables: BTreeSet<String>,
    /// Those of them that macros have read without telling cargo.
    untold_variables: BTreeSet<String>,
    /// The files that each build script was seen to read, and all its inputs, by its `OUT_DIR`.
    scripts: BTreeMap<PathBuf, (BTreeSet<String>, Inputs)>,
    /// False if we have not found what the compiler says of its sources.
    are_known: bool,
}

impl BuildInputs {
    fn find(
        workspace: &Workspace,
        build: &Build,
        compilation: &Compilation,
        cargo_config: &CargoConfig,
    ) -> Result<Self> {
        let mut inputs = Inputs::read(build.profile_directories());
        let are_known = build.test_binaries().is_empty()
            || inputs.files.iter().any(|file| file.extension().is_some_and(|end| end == "rs"));
        if !are_known {
            events::debug("no dep-info names a source file, so each command will call cargo");
        }
        let settings = compilation.settings()?.into_iter();
        inputs.files.extend(settings.filter_map(|setting| dunce::canonicalize(setting).ok()));
        let tools: Vec<_> = [cargo_config.home()].into_iter().chain(build.sysroot()).collect();
        let (within, mut folders) = walk(&inputs.named, workspace, &tools);
        let of_doctests = build.doctest_inputs();
        inputs.files.extend(within.into_iter().chain(of_doctests.files.clone()));
        inputs.variables.extend(of_doctests.variables.clone());

        let paths = Paths::new(workspace);
        let local = |path: &PathBuf| local(path, &paths, workspace, &tools);
        folders.extend(of_doctests.untold.iter().filter_map(local));
        let files: BTreeSet<String> = inputs.files.iter().filter_map(local).collect();
        let as_given = |path: &PathBuf| local(path).and(paths.name_of(Utf8Path::from_path(path)?));
        let untold = inputs.untold.iter().filter_map(as_given).filter(|path| !files.contains(path));
        let untold = untold.collect();
        let Inputs { variables, untold_variables, scripts, .. } = inputs;
        let scripts = scripts.into_iter().map(|(out_dir, script)| {
            (out_dir, (script.untold.iter().filter_map(as_given).collect(), script))
        });
        let scripts = scripts.collect();
        Ok(Self { untold, files, folders, variables, untold_variables, scripts, are_known })
    }

    fn script_inputs(&self, stamp: &BuildStamp) -> BTreeMap<PathBuf, ScriptInputs> {
        let scripts = self.scripts.iter().map(|(out_dir, (files, script))| {
            let files = files.iter().map(|path| (path.clone(), stamp.untold[path])).collect();
            let variables = value_digests(&script.untold_variables);
            (
                out_dir.clone(),
                ScriptInputs { files, variables, is_assumed: script.is_untold_assumed },
            )
        });
        scripts.collect()
    }

    fn stamp(
        &self,
        present: &mut Present,
        source: &SourceTree,
        config: &CargoConfig,
    ) -> BuildStamp {
        let root = present.files.root.clone();
        let mut stamp = BuildStamp {
            files: self.files.iter().filter(|path| !path.ends_with(".rs")).cloned().collect(),
            configuration: Some(State::new("", CargoConfig::digest(), true, secret::key())),
            ..BuildStamp::default()
        };
        let of_scripts = self.scripts.values().flat_map(|(files, _)| files);
        for path in self.untold.iter().chain(&self.folders).chain(of_scripts) {
            let state = match root.join(path).exists() {
                true => present.input_state(path, source.scanned_at),
                false => State::Missing,
            };
            stamp.untold.insert(path.clone(), state);
        }
        let state = |name: &String| (name.clone(), present.variable_state(name));
        stamp.variables.extend(self.variables.iter().map(state));
        let of_cargo = config.variable_names();
        stamp.has_private_input =
            stamp.reads_private_input(source) || !of_cargo.is_disjoint(&self.variables);
        stamp.variables.extend(of_cargo.iter().map(state));
        stamp.is_settled = self.are_known && is_settled(&root, source, &stamp);
        stamp
    }
}

/// The files under those of `named` that are directories of the user's, and all those directories.
fn walk(
    named: &BTreeSet<PathBuf>,
    workspace: &Workspace,
    tools: &[Utf8PathBuf],
) -> (Vec<PathBuf>, Vec<String>) {
    let paths = Paths::new(workspace);
    let mut files = Vec::new();
    let mut folders = Vec::new();
    for top in
        named.iter().filter(|path| path.is_dir() && local(path, &paths, workspace, tools).is_some())
    {
        let target_dir = workspace.target_dir().to_owned();
        let mut walk = ignore::WalkBuilder::new(top);
        walk.standard_filters(false).follow_links(true);
        walk.filter_entry(move |entry| entry.path() != target_dir && entry.file_name() != ".git");
        for path in walk.build().flatten().map(ignore::DirEntry::into_path) {
            match path.is_dir() {
                true => folders.extend(local(&path, &paths, workspace, tools)),
                false => files.push(path),
            }
        }
    }
    (files, folders)
}

/// The store's name for a file, unless it is generated, or cargo's or the compiler's own.
fn local(
    path: &Path,
    paths: &Paths,
    workspace: &Workspace,
    tools: &[Utf8PathBuf],
) -> Option<String> {
    let path = Utf8PathBuf::from(text::name_of(path.as_os_str().as_encoded_bytes()));
    let is_in = |tool: &Utf8PathBuf| path.starts_with(tool) && !workspace.root().starts_with(tool);
    if tools.iter().any(is_in) { None } else { paths.relative(&path) }
}

/// Whether `source` is sure to be all that the build has read, and as it read it.
fn is_settled(root: &Utf8Path, source: &SourceTree, stamp: &BuildStamp) -> bool {
    let is_scanned =
        |input: &String| source.hashes.keys().any(|path| Utf8Path::new(path).starts_with(input));
    let mut inputs =
        source.hashes.keys().filter(|path| *path != "Cargo.lock" && stamp.depends_on(path));
    let is_written = |path: &String| {
        root.join(path)
            .metadata()
            .is_ok_and(|file| file_state::is_written_since(&file, source.scanned_at))
    };
    stamp.files.iter().all(|input| source.hashes.contains_key(input) || is_scanned(input))
        && !inputs.any(is_written)
}
