//! The source that spectra describe, by content, and what its having changed means for a test.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// Paths are relative to the workspace root, with forward slashes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Source {
    /// When it was read, in seconds since 1970.
    pub read_at: u64,
    /// The compiler's version, and its flags from the environment.
    pub toolchain: String,
    /// Of every file that could bear on a test.
    pub hashes: BTreeMap<String, String>,
    /// The text of the Rust files and manifests.
    #[serde(skip)]
    pub texts: BTreeMap<String, String>,
}

impl Source {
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
        let counts = |path: &&str| match (self.texts.get(*path), other.texts.get(*path)) {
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

/// Why a test should run ahead of the others. The most urgent sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    New,
    Edited,
    LastFailed,
    /// It executes the very lines that were edited.
    RunsEdit,
    Affected,
}

impl Display for Urgency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::New => "is new",
            Self::Edited => "was edited",
            Self::LastFailed => "failed last time",
            Self::RunsEdit => "runs edited lines",
            Self::Affected => "depends on edits",
        })
    }
}
