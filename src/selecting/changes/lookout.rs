//! Notices saves. It polls the files' dates, and then compares contents, so that writing a file as
//! it was does not count as a save.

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

/// These files change a run, though no build and no test reads them.
const SETTINGS: [&str; 4] =
    [".config/nextest.toml", ".cargo/config.toml", ".cargo/config", "covrel.toml"];

/// What a file's metadata says of its last write, or `None` if it does not exist.
type Stamp = Option<(Option<FileStamp>, Option<SystemTime>, u64)>;

/// Watches the files that *count*: those whose change can affect a test.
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
    /// The paths of the `[[inputs]]` rules.
    rules: Vec<PathSet>,
    /// The files that are known to count, even if git ignores them or they are outside the
    /// workspace.
    known: BTreeSet<(String, Access)>,
    /// The stamp of each file that counts, and of each folder in which a new file would.
    stamps: Vec<(PathBuf, Stamp)>,
    /// The digest of each file that counts, as of the last look.
    states: BTreeMap<(String, Access), u64>,
}

impl Lookout {
    /// `named` are the files of settings that flags name.
    pub fn new<'a>(workspace: &Workspace, named: impl Iterator<Item = &'a Utf8PathBuf>) -> Self {
        let paths = Paths::new(workspace);
        let mut trees: BTreeSet<String> = workspace
            .members()
            .iter()
            .flat_map(|member| &member.dependencies)
            .filter_map(|dependency| paths.relative(dependency.path.as_ref()?))
            .filter(|path| path.starts_with(".."))
            .collect();
        // The empty path is the workspace root.
        trees.insert(String::new());
        let named = named.filter_map(|file| paths.relative(&canonical(file)));
        let settings = named.chain(SETTINGS.map(str::to_owned)).collect();
        let mut lookout = Self {
            is_wary: false,
            trees,
            settings,
            paths,
            files: Files::new(workspace),
            build: BuildStamp::default(),
            rules: Vec::new(),
            known: BTreeSet::new(),
            stamps: Vec::new(),
            states: BTreeMap::new(),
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

    /// Like [`Self::look`], but keeps only the files that were written since a run `started`. After
    /// [`Self::learn`], files that have only just come to count would otherwise seem changed.
    pub fn look_since(&mut self, started: Duration) -> Vec<String> {
        let mut changed = self.look();
        changed.retain(|path| {
            // A file that is missing was removed when its folder was last written.
            let path = self.paths.root.join(path);
            let file = path.ancestors().find_map(|ancestor| ancestor.symlink_metadata().ok());
            file.is_some_and(|file| is_written_since(&file, started))
        });
        changed
    }

    /// Whether any stamp has changed. This is quick, and says when [`Self::look`] is worth its
    /// time.
    pub fn has_stirred(&self) -> bool {
        self.stamps.iter().any(|(path, known)| stamp(path) != *known)
    }

    /// The files that have changed since the last look.
    pub fn look(&mut self) -> Vec<String> {
        let (watched, folders) = self.find_what_counts();
        // Stamps are taken before digests, so that a write in between stirs the next poll.
        let mut stamped = folders;
        stamped.extend(watched.iter().map(|(path, _)| self.paths.root.join(path).into()));
        self.stamps = stamped.into_iter().map(|path| (path.clone(), stamp(&path))).collect();

        let before = std::mem::take(&mut self.states);
        let mut changed = BTreeSet::new();
        for (path, access) in watched {
            let state = self.files.digest(path.as_ref(), access);
            let key = (path, access);
            if before.get(&key) != Some(&state) {
                changed.insert(key.0.clone());
            }
            self.states.insert(key, state);
        }
        // A file that has only ceased to count has not changed.
        for key @ (path, _) in before.keys() {
            if !self.states.contains_key(key) && !self.paths.root.join(path).exists() {
                changed.insert(path.clone());
            }
        }
        changed.into_iter().collect()
    }

    /// Returns the files that count now, and the folders in which a new file would.
    fn find_what_counts(&self) -> (BTreeSet<(String, Access)>, BTreeSet<PathBuf>) {
        let packages =
            self.trees.iter().map(|tree| Tree::under(&self.paths, tree, Ignoring::AsGit));
        let named = self.rules.iter().flat_map(PathSet::starts);
        let named = named.map(|start| Tree::under(&self.paths, start, Ignoring::Within));
        let counts = |path: &String| {
            self.is_wary
                || self.build.depends_on(path)
                || self.rules.iter().any(|rule| rule.is_match(path))
        };
        let mut files = self.known.clone();
        files.extend(self.settings.iter().map(|path| (path.clone(), Access::Opened)));
        let mut folders = BTreeSet::new();
        for tree in packages.chain(named) {
            files.extend(tree.files.into_keys().filter(counts).map(|path| (path, Access::Opened)));
            folders.extend(tree.folders);
        }
        (files, folders)
    }

    /// Whether `path` is one of the files in `written`, or the folder of one.
    pub fn is_among(&self, path: &str, written: &BTreeSet<PathBuf>) -> bool {
        let path = self.paths.root.as_std_path().join(path);
        let path = dunce::canonicalize(&path).unwrap_or(path);
        written.iter().any(|file| path.starts_with(file) || file.parent() == Some(&path))
    }
}

fn stamp(path: &Path) -> Stamp {
    let file = path.metadata().ok()?;
    Some((platform::file_stamp(&file), file.modified().ok(), file.len()))
}
