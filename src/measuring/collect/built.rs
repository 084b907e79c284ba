//! Building with instrumentation, such that the programs are those of the source that was read.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::events::{self, Event};
use crate::model::{Access, BuildStamp, Compilation, Moves, Prints, Request, SourceTree, digest};
use crate::selecting::changes::{self, Files, Paths, Present};
use crate::text;
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::git;
use crate::toolchain::inputs::Inputs;
use crate::toolchain::linker::{self, Linking};
use crate::toolchain::nextest::{Build, NextestOptions};
use crate::toolchain::scratch::Scratch;
use crate::toolchain::workspace::Workspace;
use crate::toolchain::wrapper::{Instrumentation, Purpose};

pub struct Built {
    pub build: Build,
    /// With all else that the build has read.
    pub source: SourceTree,
    pub stamp: BuildStamp,
    pub cargo_config: CargoConfig,
    /// Of programs that were built elsewhere.
    pub prints: BTreeMap<String, Prints>,
    pub linking: Option<Linking>,
    /// From where the programs were built to here.
    pub moves: Moves,
    pub scratch: Scratch,
}

/// What the last build in a directory was made from.
#[derive(Default, Serialize, Deserialize)]
struct LastBuild {
    started: Duration,
    hashes: BTreeMap<String, String>,
    /// The states of what macros have read without telling cargo.
    untold: BTreeMap<String, u64>,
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
    pub fn new(
        workspace: &Workspace,
        request: &Request,
        nextest: &NextestOptions,
        mut source: SourceTree,
    ) -> Result<Self> {
        let compilation = &request.build.compilation;
        let cargo_config = CargoConfig::with(compilation)?;
        let instrumentation = instrumentation(workspace, request, &cargo_config)?;
        let scratch = Scratch::claim(workspace, &instrumentation.target_dir)?;
        let notes = LastBuild::path(&instrumentation, compilation);
        let mut last: LastBuild = linker::load(notes.as_ref()).unwrap_or_default();
        changes::add_files(&mut source, workspace, last.hashes.keys())?;
        if let Some(reason) = last.misleads_cargo(workspace, &source) {
            events::note(format!("{reason}, so the workspace is built afresh"));
            instrumentation.clean(workspace, compilation, &cargo_config, &scratch.path)?;
            // If this build fails, nothing says what its macros have read.
            last.untold.values_mut().for_each(|state| *state = u64::MAX);
        }
        // Written before the build too, as one that fails has compiled some of these files.
        (last.started, last.hashes) = (source.scanned_at, source.hashes.clone());
        linker::save(notes.as_ref(), &last)?;

        events::emit(Event::BuildingTests);
        let root = workspace.root();
        let (build, commit) = std::thread::scope(|scope| {
            let commit = scope.spawn(|| git::clean_commit(root, &source));
            let build =
                Build::new(workspace, request, nextest, Some(&instrumentation), &scratch.path);
            (build, commit.join().ok().flatten())
        });
        let build = build?;
        let mut inputs = Inputs::read(build.profile_directories());
        inputs.files.extend(
            compilation
                .settings()?
                .into_iter()
                .filter_map(|own| Path::new(own).canonicalize().ok()),
        );
        let tools = Vec::from_iter([cargo_config.home()].into_iter().chain(build.sysroot()));
        let (within, mut folders) = walk(&inputs.named, workspace, &tools);
        let of_doctests = build.doctest_inputs();
        inputs.files.extend(within.into_iter().chain(of_doctests.files.clone()));
        inputs.variables.extend(of_doctests.variables.clone());
        let paths = Paths::new(workspace);
        folders.extend(
            of_doctests.untold.iter().filter_map(|own| local(own, &paths, workspace, &tools)),
        );
        let (files, untold) = local_inputs(workspace, &inputs, &tools);

        // The build may have written this.
        source.hashes.remove("Cargo.lock");
        changes::add_files(
            &mut source,
            workspace,
            files.iter().map(String::as_str).chain(["Cargo.lock"]),
        )?;
        let mut present = Present::new(workspace, &source, &nextest.config);
        let mut state = |path: &String| match root.join(path).exists() {
            true => present.files.state_at(path.as_ref(), Access::Opened, source.scanned_at),
            false => changes::MISSING,
        };
        let untold = BTreeMap::from_iter(untold.iter().map(|path| (path.clone(), state(path))));
        let folders = Vec::from_iter(folders.iter().map(|path| (path.clone(), state(path))));
        let variables = inputs.variables.into_iter();
        let mut stamp = BuildStamp {
            files: files.into_iter().filter(|path| !path.ends_with(".rs")).collect(),
            variables: variables
                .map(|name| (present.variable(&name), name))
                .map(|(state, name)| (name, state))
                .collect(),
            untold: untold.clone().into_iter().chain(folders).collect(),
            configuration: Some(CargoConfig::digest()),
            is_settled: true,
            commit,
        };
        stamp.is_settled = is_settled(root, &source, &stamp);
        linker::save(notes.as_ref(), &LastBuild { hashes: source.hashes.clone(), untold, ..last })?;
        Ok(Self {
            build,
            source,
            stamp,
            cargo_config,
            prints: BTreeMap::new(),
            linking: instrumentation.linking(&scratch.path),
            moves: Moves::default(),
            scratch,
        })
    }
}

impl LastBuild {
    /// Cargo builds each profile and each platform apart.
    fn path(instrumentation: &Instrumentation, compilation: &Compilation) -> Utf8PathBuf {
        let key = digest(format!("{:?}", (&compilation.profile, &compilation.target)));
        instrumentation.target_dir.join(format!("last-build-{key:x}"))
    }

    /// Why cargo, which goes by dates and by what it is told, would take old programs for fresh.
    fn misleads_cargo(&self, workspace: &Workspace, source: &SourceTree) -> Option<String> {
        let is_old = |path: &str| {
            let modified = workspace.root().join(path).metadata().and_then(|file| file.modified());
            modified.is_ok_and(|modified| modified <= SystemTime::UNIX_EPOCH + self.started)
        };
        let differs = |path: &String, hash| source.hashes.get(path).is_some_and(|now| now != hash);
        if let Some((path, _)) =
            self.hashes.iter().find(|(path, hash)| differs(path, *hash) && is_old(path))
        {
            return Some(format!("`{path}` has changed, but has an old date"));
        }
        let mut files = (!self.untold.is_empty()).then(|| Files::new(workspace))?;
        let mut untold = self.untold.iter();
        let (path, _) =
            untold.find(|(path, state)| files.state(path.as_ref(), Access::Opened) != **state)?;
        Some(format!("`{path}` has changed, and a macro reads it without telling cargo"))
    }
}

/// The files under those of `named` that are directories of the user's, and all those directories.
fn walk(
    named: &BTreeSet<PathBuf>,
    workspace: &Workspace,
    tools: &[Utf8PathBuf],
) -> (Vec<PathBuf>, Vec<String>) {
    let (paths, mut files, mut folders) = (Paths::new(workspace), Vec::new(), Vec::new());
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

/// The user's files and directories among `inputs`, as the store names them: those that cargo knows
/// of, and the others.
fn local_inputs(
    workspace: &Workspace,
    inputs: &Inputs,
    tools: &[Utf8PathBuf],
) -> (BTreeSet<String>, BTreeSet<String>) {
    let paths = Paths::new(workspace);
    let local = |path: &Path| local(path, &paths, workspace, tools);
    let files = BTreeSet::from_iter(inputs.files.iter().filter_map(|path| local(path)));
    let untold = BTreeSet::from_iter(inputs.untold.iter().filter_map(|path| local(path)));
    let untold = &untold - &files;
    (files, untold)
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
            .is_ok_and(|file| changes::is_written_since(&file, source.scanned_at))
    };
    stamp.files.iter().all(|input| source.hashes.contains_key(input) || is_scanned(input))
        && !inputs.any(is_written)
}
