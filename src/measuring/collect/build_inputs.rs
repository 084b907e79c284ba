//! Finding what a finished build has read, so that a later command can tell whether it needs another.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use camino::{Utf8Path, Utf8PathBuf};

use super::last_build::{ScriptInputs, value_digests};
use crate::error::{Error, Result};
use crate::model::{Compilation, SourceTree};
use crate::passes::Present;
use crate::passes::fact::State;
use crate::passes::inputs::Paths;
use crate::passes::inventory::BuildStamp;
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::inputs::Inputs;
use crate::toolchain::nextest::Build;
use crate::toolchain::workspace::Workspace;
use crate::toolchain::{file_state, secret};
use crate::{events, text};

/// The user's files and variables that a build has read. Files go by their names in the store.
pub struct BuildInputs {
    /// The files and directories that cargo knows of.
    pub files: BTreeSet<String>,
    /// The files that macros have read without telling cargo.
    pub untold: BTreeSet<String>,
    /// Folders in which a new file counts.
    folders: Vec<String>,
    variables: BTreeSet<String>,
    /// The variables that macros have read without telling cargo.
    pub untold_variables: BTreeSet<String>,
    /// By the script's `OUT_DIR`.
    scripts: BTreeMap<PathBuf, Script>,
    /// False if we have not found what the compiler says of its sources, or have not seen all that rustdoc
    /// has read.
    are_known: bool,
}

struct Script {
    /// The user's files that it was seen to read.
    files: BTreeSet<String>,
    inputs: Inputs,
}

impl BuildInputs {
    pub fn find(
        workspace: &Workspace,
        build: &Build,
        compilation: &Compilation,
        cargo_config: &CargoConfig,
    ) -> Result<Self> {
        let mut inputs = Inputs::read(build.profile_directories());
        if let Some(file) = &inputs.damaged {
            let problem =
                format!("cannot tell what the build has read: `{}` is damaged", file.display());
            return Err(Error::unfinished(problem).hint(
                "remove the `build-…` folder that it is in; the next run builds that again",
            ));
        }
        let is_source = |file: &PathBuf| file.extension().is_some_and(|end| end == "rs");
        let has_dep_info = build.test_binaries().is_empty() || inputs.files.iter().any(is_source);
        if !has_dep_info {
            events::debug("no dep-info names a source file, so each command will call cargo");
        }

        // `--config` can name a file.
        let settings = compilation.settings()?.into_iter();
        inputs.files.extend(settings.filter_map(|setting| dunce::canonicalize(setting).ok()));

        let users = UsersFiles::new(workspace, build, cargo_config);
        let (in_named_folders, mut folders) = users.walk(&inputs.named);
        inputs.files.extend(in_named_folders);

        let of_doctests = build.doctest_inputs();
        inputs.files.extend(of_doctests.files.iter().cloned());
        inputs.variables.extend(of_doctests.variables.iter().cloned());
        folders.extend(of_doctests.untold.iter().filter_map(|path| users.name_of(path)));

        let files = inputs.files.iter().filter_map(|path| users.name_of(path)).collect();
        let untold = &users.names_as_given(&inputs.untold) - &files;
        let scripts = inputs.scripts.into_iter().map(|(out_dir, inputs)| {
            (out_dir, Script { files: users.names_as_given(&inputs.untold), inputs })
        });
        Ok(Self {
            files,
            untold,
            folders,
            variables: inputs.variables,
            untold_variables: inputs.untold_variables,
            scripts: scripts.collect(),
            are_known: has_dep_info && !of_doctests.is_partial,
        })
    }

    /// The state of all that each build script has read, by its `OUT_DIR`.
    pub fn script_inputs(
        &self,
        stamp: &BuildStamp,
        config: &CargoConfig,
    ) -> BTreeMap<PathBuf, ScriptInputs> {
        let states = |script: &Script| ScriptInputs {
            files: script.files.iter().map(|path| (path.clone(), stamp.untold[path])).collect(),
            variables: value_digests(&script.inputs.untold_variables, config),
            is_assumed: script.inputs.is_untold_assumed,
        };
        self.scripts.iter().map(|(out_dir, script)| (out_dir.clone(), states(script))).collect()
    }

    /// Records the present state of the inputs.
    pub fn stamp(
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
        let of_scripts = self.scripts.values().flat_map(|script| &script.files);
        for path in self.untold.iter().chain(&self.folders).chain(of_scripts) {
            let state = if root.join(path).exists() {
                present.input_state(path, source.scanned_at)
            } else {
                State::Missing
            };
            stamp.untold.insert(path.clone(), state);
        }

        let with_state = |name: &String| (name.clone(), present.variable_state(name));
        stamp.variables.extend(self.variables.iter().map(with_state));
        // The variables of cargo's `[env]` are added last. They are private only if the build reads one.
        let of_cargo = config.variable_names();
        stamp.has_private_input =
            stamp.reads_private_input(source) || !of_cargo.is_disjoint(&self.variables);
        stamp.variables.extend(of_cargo.iter().map(with_state));
        stamp.is_settled = self.are_known && is_settled(&root, source, &stamp);
        stamp
    }
}

/// Tells the user's files from generated ones, and from cargo's and the compiler's.
struct UsersFiles<'a> {
    workspace: &'a Workspace,
    paths: Paths,
    /// Cargo's home and the toolchain.
    tools: Vec<Utf8PathBuf>,
}

impl<'a> UsersFiles<'a> {
    fn new(workspace: &'a Workspace, build: &Build, config: &CargoConfig) -> Self {
        let mut tools: Vec<_> = [config.home()].into_iter().chain(build.sysroot()).collect();
        // The workspace itself can lie in cargo's home.
        tools.retain(|tool| !workspace.root().starts_with(tool));
        Self { workspace, paths: Paths::new(workspace), tools }
    }

    /// The store's name for a file, if it is the user's.
    fn name_of(&self, path: &Path) -> Option<String> {
        let path = Utf8PathBuf::from(text::name_of(path.as_os_str().as_encoded_bytes()));
        if self.tools.iter().any(|tool| path.starts_with(tool)) {
            return None;
        }
        self.paths.relative(&path)
    }

    /// The names of those `files` that are the user's, with no link on the way resolved.
    fn names_as_given(&self, files: &BTreeSet<PathBuf>) -> BTreeSet<String> {
        files
            .iter()
            .filter(|path| self.name_of(path).is_some())
            .filter_map(|path| self.paths.name_of(Utf8Path::from_path(path)?))
            .collect()
    }

    /// The files and the folders under each path in `named` that is a folder of the user's.
    fn walk(&self, named: &BTreeSet<PathBuf>) -> (Vec<PathBuf>, Vec<String>) {
        let mut files = Vec::new();
        let mut folders = Vec::new();
        for top in named.iter().filter(|path| path.is_dir() && self.name_of(path).is_some()) {
            let target_dir = self.workspace.target_dir().to_owned();
            let mut walk = ignore::WalkBuilder::new(top);
            walk.standard_filters(false).follow_links(true);
            walk.filter_entry(move |entry| {
                entry.path() != target_dir && entry.file_name() != ".git"
            });
            for path in walk.build().flatten().map(ignore::DirEntry::into_path) {
                if path.is_dir() {
                    folders.extend(self.name_of(&path));
                } else {
                    files.push(path);
                }
            }
        }
        (files, folders)
    }
}

/// Whether `source` is sure to be all that the build has read, and as it read it.
fn is_settled(root: &Utf8Path, source: &SourceTree, stamp: &BuildStamp) -> bool {
    let is_scanned = |input: &String| {
        source.hashes.contains_key(input)
            || source.hashes.keys().any(|path| Utf8Path::new(path).starts_with(input))
    };
    let is_written_since_scan = |path: &String| {
        let file = root.join(path).metadata();
        file.is_ok_and(|file| file_state::is_written_since(&file, source.scanned_at))
    };
    let mut inputs =
        source.hashes.keys().filter(|path| *path != "Cargo.lock" && stamp.depends_on(path));
    stamp.files.iter().all(is_scanned) && !inputs.any(is_written_since_scan)
}
