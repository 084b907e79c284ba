//! The source that spectra describe, by content, and what its having changed means for a test.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Key;
use crate::text::{self, PathSet};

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

/// The files of a workspace at one moment, by their paths from its root, with forward slashes. The
/// fields that serde skips are known only for a tree that this command has read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SourceTree {
    /// When it was read, in seconds since 1970.
    pub read_at: u64,
    /// The same time, exactly.
    #[serde(skip)]
    pub scanned_at: Duration,
    /// A digest of the compiler's version and flags.
    pub toolchain: String,
    /// The digest of every file that could bear on a test.
    pub hashes: BTreeMap<String, String>,
    /// The [meaning](Self::meaning) of each file whose text has been withheld.
    #[serde(default)]
    pub meanings: BTreeMap<String, String>,
    /// The text of the Rust and TOML files, as they are read.
    #[serde(skip)]
    pub texts: BTreeMap<String, String>,
    /// The files that git tracks.
    #[serde(skip)]
    pub tracked: Arc<BTreeSet<String>>,
    /// Whether the compiler's flags come from a variable or an untracked file.
    #[serde(skip)]
    pub has_private_flags: bool,
}

impl SourceTree {
    /// A digest of the files and the compiler. It can confirm a guess at a private file.
    pub fn digest(&self) -> String {
        let mut digest =
            text::digest(serde_json::json!((&self.toolchain, &self.hashes)).to_string());
        digest.truncate(16);
        digest
    }

    /// The [`Self::digest`] in a form that may be stored and shown.
    pub fn version(&self, key: &Key) -> String {
        if self.has_private_part() {
            Self::sealed_version(&self.digest(), key)
        } else {
            self.digest()
        }
    }

    pub fn sealed_version(digest: &str, key: &Key) -> String {
        format!("{:016x}", key.seal("a version of the source", super::digest(digest)))
    }

    /// Whether a file or a folder may hold a secret: git tracks nothing at that path. Cargo's own
    /// files do not count, as libraries often keep the lock file out of git.
    pub fn is_private(&self, path: &str) -> bool {
        let folder = if path.is_empty() { String::new() } else { format!("{path}/") };
        let next_tracked = self.tracked.range(folder.clone()..).next();
        let is_tracked = self.tracked.contains(path)
            || next_tracked.is_some_and(|file| file.starts_with(&folder));
        let is_cargo_file = matches!(path.rsplit('/').next(), Some("Cargo.toml" | "Cargo.lock"));
        !is_tracked && !is_cargo_file
    }

    pub fn has_private_part(&self) -> bool {
        self.has_private_flags || self.hashes.keys().any(|path| self.is_private(path))
    }

    /// The files that these paths or globs name.
    pub fn named_by(&self, patterns: &[String]) -> impl Iterator<Item = &String> {
        let sets: Vec<PathSet> = patterns.iter().map(|pattern| PathSet::of(pattern)).collect();
        self.hashes.keys().filter(move |path| sets.iter().any(|set| set.is_match(path)))
    }

    /// A digest of the names and contents of the files that these paths or globs name.
    pub fn digest_of(&self, patterns: &[String]) -> u64 {
        let files = self.named_by(patterns).map(|path| format!("{path} {}\n", self.hashes[path]));
        super::digest(files.collect::<String>())
    }

    /// Makes the tree fit to be stored or sent. Only the files that are `kept` keep their text, as any
    /// other can hold a secret. The digests of the private ones among those others are sealed.
    pub fn seal(&mut self, kept: impl Fn(&str) -> bool, key: &Key) {
        let others: Vec<String> = self.hashes.keys().filter(|path| !kept(path)).cloned().collect();
        for path in others {
            if let Some(meaning) = self.meaning(&path) {
                self.meanings.insert(path.clone(), meaning);
            }
            if self.is_private(&path) {
                let digests = [self.hashes.get_mut(&path), self.meanings.get_mut(&path)];
                for digest in digests.into_iter().flatten().filter(|digest| !Key::is_sealed(digest))
                {
                    *digest = key.seal_text(&path, digest);
                }
            }
        }
        self.texts.retain(|path, _| kept(path));
        if self.has_private_flags && !Key::is_sealed(&self.toolchain) {
            self.toolchain = key.seal_text("", &self.toolchain);
        }
    }

    /// Leaves only digests of the texts.
    pub fn withhold_texts(&mut self) {
        let meanings =
            self.texts.keys().filter_map(|path| Some((path.clone(), self.meaning(path)?)));
        self.meanings.extend(meanings.collect::<Vec<_>>());
        self.texts.clear();
    }

    /// Undoes the sealing of each digest that is that of the same thing in the `present` tree.
    pub fn unseal(&mut self, present: &Self, key: &Key) {
        let unseal = |name: &str, digest: &mut String, plain: &dyn Fn() -> Option<String>| {
            if Key::is_sealed(digest)
                && let Some(plain) = plain().filter(|plain| key.seal_text(name, plain) == *digest)
            {
                *digest = plain;
            }
        };
        for (path, digest) in &mut self.hashes {
            unseal(path, digest, &|| present.hashes.get(path).cloned());
        }
        for (path, digest) in &mut self.meanings {
            unseal(path, digest, &|| present.meaning(path));
        }
        unseal("", &mut self.toolchain, &|| Some(present.toolchain.clone()));
    }

    /// A digest of what a Rust or TOML file says to the build: free of line endings, and for TOML
    /// of comments, layout and the keys of a manifest that change no compiled code.
    pub fn meaning(&self, path: &str) -> Option<String> {
        let Some(text) = self.texts.get(path) else { return self.meanings.get(path).cloned() };
        let settings = if path.ends_with(".rs") { None } else { settings(path, text) };
        Some(text::digest(settings.as_ref().unwrap_or(text)))
    }

    /// Takes the withheld texts from `other`, where it has the same files.
    pub fn restore_from(&mut self, other: &Self) {
        let is_same = |path: &String, meaning: &String| {
            self.hashes.get(path) == other.hashes.get(path)
                || other.meaning(path).as_ref() == Some(meaning)
        };
        for (path, meaning) in &self.meanings {
            if let Some(text) = other.texts.get(path)
                && is_same(path, meaning)
            {
                self.texts.insert(path.clone(), text.clone());
            }
        }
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

    /// Why a build of this source may not be a build of `other`, if it may not. Both are sealed. Files
    /// that only one has are taken for output, unless they are code.
    pub fn mismatch(&self, other: &Self) -> Option<String> {
        let counts = |path: &&str| match (self.meaning(path), other.meaning(path)) {
            (None, None) => {
                let both = self.hashes.get(*path).zip(other.hashes.get(*path));
                both.is_some_and(|(a, b)| Key::tells_apart(a, b))
            }
            (Some(a), Some(b)) => Key::tells_apart(&a, &b),
            _ => path.ends_with(".rs"),
        };
        if let Some(path) = self.paths_that_differ(other).into_iter().find(counts) {
            return Some(format!("`{path}` differs"));
        }
        Key::tells_apart(&self.toolchain, &other.toolchain)
            .then(|| "the compilers or their flags differ".to_owned())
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
    /// It depends on something that has changed. The levels are as for `RunsEdit`.
    Affected(u8, u8),
}

impl Urgency {
    /// The urgency of an affected test that has not been ranked yet.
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
