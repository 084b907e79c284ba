//! Noticing saves. It asks for dates in turn, and then goes by contents, so that a file written as it
//! was is no save.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use camino::Utf8PathBuf;

use crate::model::{Access, SourceTree};
use crate::passes::fact::Subject;
use crate::passes::inputs::{Files, Ignoring, Paths, Tree};
use crate::passes::inventory::BuildStamp;
use crate::platform::{self, FileStamp};
use crate::text::PathSet;
use crate::toolchain::file_state::is_written_since;
use crate::toolchain::paths::canonical;
use crate::toolchain::workspace::Workspace;

/// They change a run, though no build and no test reads them.
const SETTINGS: [&str; 4] =
    [".config/nextest.toml", ".cargo/config.toml", ".cargo/config", "covrel.toml"];

type Stamp = Option<(Option<FileStamp>, Option<SystemTime>, u64)>;

pub struct Lookout {
    /// Whether every file counts. A build that has failed does not say which it lacks.
    pub is_wary: bool,
    paths: Paths,
    /// The workspace, and the members' dependencies that are outside it.
    trees: BTreeSet<String>,
    /// The [`SETTINGS`], and those that flags name.
    settings: Vec<String>,
    files: Files,
    build: BuildStamp,
    /// Those of `[[inputs]]`.
    rules: Vec<PathSet>,
    /// What is known to count, also where git ignores it or it is outside the workspace.
    known: BTreeSet<(String, Access)>,
    /// Those of all that counts, and of each folder in which a new file would.
    stamps: Vec<(PathBuf, Stamp)>,
    states: BTreeMap<(String, Access), u64>,
}

impl Lookout {
    pub fn new<'a>(workspace: &Workspace, named: impl Iterator<Item = &'a Utf8PathBuf>) -> Self {
        let (build, rules, known, stamps, states) = Default::default();
        let paths = Paths::new(workspace);
        let files = Files::new(workspace);
        let dependencies = workspace.members().iter().flat_map(|member| &member.dependencies);
        let homes = dependencies.filter_map(|dependency| paths.relative(dependency.path.as_ref()?));
        let trees = homes.filter(|path| path.starts_with("..")).chain([String::new()]).collect();
        let named = named.filter_map(|file| paths.relative(&canonical(file)));
        let settings = named.chain(SETTINGS.map(str::to_owned)).collect();
        let mut lookout = Self {
            is_wary: false,
            trees,
            settings,
            paths,
            files,
            build,
            rules,
            known,
            stamps,
            states,
        };
        lookout.look();
        lookout
    }

    /// Takes in what the last run has shown to count: what the build and the tests have `read`.
    pub fn learn<'a>(
        &mut self,
        source: &SourceTree,
        build: BuildStamp,
        read: impl Iterator<Item = &'a Subject>,
        rules: Vec<PathSet>,
    ) {
        let built = source.hashes.keys().filter(|path| build.depends_on(path));
        let built = built.chain(build.untold.keys());
        self.known = built.map(|path| (path.clone(), Access::Opened)).collect();
        for subject in read {
            // What the kernel makes up is never saved.
            if let Subject::File { path, access } = subject
                && !["/proc/", "/sys/", "/dev/"].iter().any(|system| path.starts_with(system))
            {
                self.known.insert((path.clone(), *access));
            }
        }
        self.build = build;
        self.rules = rules;
    }

    /// After more has come to count: those of the files that differ that were written since a run `started`.
    pub fn look_since(&mut self, started: Duration) -> Vec<String> {
        let mut changed = self.look();
        changed.retain(|path| {
            // What is not there has gone when its folder was written.
            let path = self.paths.root.join(path);
            let file = path.ancestors().find_map(|ancestor| ancestor.symlink_metadata().ok());
            file.is_some_and(|file| is_written_since(&file, started))
        });
        changed
    }

    /// Quick. If so, [`Self::look`] may find something.
    pub fn has_stirred(&self) -> bool {
        self.stamps.iter().any(|(path, known)| stamp(path) != *known)
    }

    /// The files that have changed since the last look.
    pub fn look(&mut self) -> Vec<String> {
        let packages =
            self.trees.iter().map(|tree| Tree::under(&self.paths, tree, Ignoring::AsGit));
        let named = self.rules.iter().flat_map(PathSet::starts);
        let named = named.map(|start| Tree::under(&self.paths, start, Ignoring::Within));
        let (files, folders): (Vec<_>, Vec<_>) =
            packages.chain(named).map(|tree| (tree.files, tree.folders)).unzip();
        let counts = |path: &String| {
            self.is_wary
                || self.build.depends_on(path)
                || self.rules.iter().any(|rule| rule.is_match(path))
        };
        let found = files
            .into_iter()
            .flat_map(BTreeMap::into_keys)
            .filter(counts)
            .chain(self.settings.iter().cloned());
        let mut all = self.known.clone();
        all.extend(found.map(|path| (path, Access::Opened)));

        let own = all.iter().map(|(path, _)| self.paths.root.join(path).into_std_path_buf());
        let stamped: BTreeSet<_> = own.chain(folders.into_iter().flatten()).collect();
        self.stamps = stamped.into_iter().map(|path| (path.clone(), stamp(&path))).collect();
        let states = all.into_iter().map(|(path, access)| {
            let state = self.files.digest(path.as_ref(), access);
            ((path, access), state)
        });
        let states = states.collect();
        let before = std::mem::replace(&mut self.states, states);
        let is_gone = |(path, _): &&(String, Access)| !self.paths.root.join(path).exists();
        let gone = before.keys().filter(|key| !self.states.contains_key(*key)).filter(is_gone);
        let changed = self.states.iter().filter(|(key, state)| before.get(*key) != Some(state));
        let paths = changed.map(|(key, _)| key).chain(gone).map(|(path, _)| path.clone());
        paths.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Whether `path` is one of the files in `written`, or the folder of one.
    pub fn is_among(&self, path: &str, written: &BTreeSet<PathBuf>) -> bool {
        let path = self.paths.root.as_std_path().join(path);
        let path = path.canonicalize().unwrap_or(path);
        written.iter().any(|file| path.starts_with(file) || file.parent() == Some(&path))
    }
}

fn stamp(path: &Path) -> Stamp {
    let file = path.metadata().ok()?;
    Some((platform::file_stamp(&file), file.modified().ok(), file.len()))
}
