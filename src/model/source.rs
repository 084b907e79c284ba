//! The source that spectra describe, by content, and what its having changed means for a test.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::text;

/// Keys of a manifest, or of its `package` or `workspace` table, that change no compiled code.
const INERT_KEYS: [&str; 9] = [
    "metadata",
    "lints",
    "badges",
    "keywords",
    "categories",
    "documentation",
    "publish",
    "include",
    "exclude",
];

/// Paths are relative to the workspace root, with forward slashes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SourceTree {
    /// When it was read, in seconds since 1970.
    pub read_at: u64,
    /// The same, exactly, for a tree that this command has read.
    #[serde(skip)]
    pub scanned_at: Duration,
    /// A digest of the compiler's version and flags.
    pub toolchain: String,
    /// Of every file that could bear on a test.
    pub hashes: BTreeMap<String, String>,
    /// See [`Self::meaning`]. For the files whose text has been withheld.
    #[serde(default)]
    pub meanings: BTreeMap<String, String>,
    /// The text of the Rust and TOML files, as they are read.
    #[serde(skip)]
    pub texts: BTreeMap<String, String>,
}

impl SourceTree {
    /// Equal for two trees if their files and compilers are.
    pub fn version(&self) -> String {
        let mut digest =
            text::digest(serde_json::json!((&self.toolchain, &self.hashes)).to_string());
        digest.truncate(16);
        digest
    }

    /// The same, as a fact has it.
    pub fn state(&self) -> u64 {
        super::digest(self.version())
    }

    /// A digest of what a Rust or TOML file says to the build: free of line endings, and for TOML
    /// of comments, layout and the keys of a manifest that change no compiled code.
    pub fn meaning(&self, path: &str) -> Option<String> {
        let Some(text) = self.texts.get(path) else { return self.meanings.get(path).cloned() };
        let settings = (!path.ends_with(".rs")).then(|| settings(path, text)).flatten();
        Some(text::digest(settings.as_ref().unwrap_or(text)))
    }

    /// Leaves only digests of the files that are not `kept`, as any file can hold a secret.
    pub fn withhold(&mut self, kept: impl Fn(&str) -> bool) {
        let others = Vec::from_iter(self.texts.keys().filter(|path| !kept(path)).cloned());
        for path in others {
            self.meanings.extend(self.meaning(&path).map(|meaning| (path.clone(), meaning)));
            self.texts.remove(&path);
        }
    }

    /// Takes the withheld texts from `other`, where it has the same files.
    pub fn restore_from(&mut self, other: &Self) {
        let is_same = |path: &String, meaning: &String| {
            self.hashes.get(path) == other.hashes.get(path)
                || other.meaning(path).as_ref() == Some(meaning)
        };
        let same = self.meanings.iter().filter(|(path, meaning)| is_same(path, meaning));
        let texts =
            same.filter_map(|(path, _)| Some((path.clone(), other.texts.get(path)?.clone())));
        self.texts.extend(Vec::from_iter(texts));
        self.meanings.retain(|path, _| !self.texts.contains_key(path));
    }

    /// The files that were edited, added or removed between this version and `other`.
    pub fn paths_that_differ<'a>(&'a self, other: &'a Self) -> Vec<&'a str> {
        let added = other.hashes.keys().filter(|path| !self.hashes.contains_key(*path));
        let edited =
            self.hashes.iter().filter(|&(path, hash)| other.hashes.get(path) != Some(hash));
        let mut paths: Vec<_> =
            edited.map(|(path, _)| path).chain(added).map(String::as_str).collect();
        paths.sort_unstable();
        paths
    }

    /// Why a build of this source may not be a build of `other`, if it may not. Files that only one
    /// has are taken for output, unless they are code.
    pub fn mismatch(&self, other: &Self) -> Option<String> {
        let counts = |path: &&str| match (self.meaning(path), other.meaning(path)) {
            (None, None) => self.hashes.contains_key(*path) && other.hashes.contains_key(*path),
            (Some(a), Some(b)) => a != b,
            _ => path.ends_with(".rs"),
        };
        let path = self.paths_that_differ(other).into_iter().find(counts);
        let compilers = || {
            (self.toolchain != other.toolchain)
                .then(|| "the compilers or their flags differ".to_owned())
        };
        path.map(|path| format!("`{path}` differs")).or_else(compilers)
    }
}

/// What a TOML file sets, in one spelling.
fn settings(path: &str, text: &str) -> Option<String> {
    let mut table: toml::Table = toml::from_str(text).ok()?;
    if path.ends_with("Cargo.toml") {
        table.retain(|key, _| !INERT_KEYS.contains(&key));
        for (_, section) in
            table.iter_mut().filter(|(key, _)| *key == "package" || *key == "workspace")
        {
            section.as_table_mut()?.retain(|key, _| !INERT_KEYS.contains(&key));
        }
    }
    let mut value = serde_json::to_value(table).ok()?;
    value.sort_all_objects();
    Some(value.to_string())
}

/// Why a test should run ahead of the others. The most urgent sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    New,
    Edited,
    LastFailed,
    /// It executes the very code that was edited. The lower the first level, the fewer others do; the
    /// lower the second, the more its name has in common with that code.
    RunsEdit(u8, u8),
    Affected(u8, u8),
}

impl Urgency {
    /// Before it has been ranked.
    pub const AFFECTED: Self = Self::Affected(u8::MAX, u8::MAX);
}

impl Display for Urgency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::New => "is new",
            Self::Edited => "was edited",
            Self::LastFailed => "failed last time",
            Self::RunsEdit(..) => "runs edited lines",
            Self::Affected(..) => "depends on edits",
        })
    }
}
