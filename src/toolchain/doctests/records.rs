//! What the programs that build and run doctests tell each other.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::model::digest;
use crate::toolchain::linker::Linking;

/// The names by which this program plays each part.
pub const RUSTDOC: &str = "covrel-rustdoc";
pub const KEEPER: &str = "covrel-keeper";
pub const STAND_IN: &str = "covrel-doctests";

/// Holds the [`Orders`].
pub const ORDERS: &str = "COVREL_DOCTESTS";
/// In a library's directory: its [`Compiled`].
pub const COMPILED: &str = "compiled";

#[derive(Serialize, Deserialize)]
pub struct Orders {
    pub rustdoc: PathBuf,
    pub flags: Vec<String>,
    pub linking: Option<Linking>,
    /// For the packages that have doctests, where theirs go.
    pub directories: BTreeMap<String, PathBuf>,
    pub jobs: usize,
    /// The top of the repository, and cargo's target directory.
    pub top: PathBuf,
    pub target_dir: PathBuf,
}

impl Orders {
    pub fn is_source(&self, path: &Path) -> bool {
        path.starts_with(&self.top) && !path.starts_with(&self.target_dir)
    }
}

/// One library's doctests.
#[derive(Default, Serialize, Deserialize)]
pub struct Compiled {
    /// Rustdoc's name for each, by ours.
    pub labels: BTreeMap<String, String>,
    pub programs: Vec<String>,
    /// While these are the same, so are the doctests: a digest of the call, and of each file's dates.
    pub call: u64,
    pub read: BTreeMap<PathBuf, u64>,
}

/// What running one doctest takes. It has no line numbers, as it is among the files that the test reads.
#[derive(Serialize, Deserialize)]
pub enum Script {
    Start {
        program: String,
        variables: Vec<(String, String)>,
        must_fail: bool,
    },
    /// Compiling was all: it is `no_run` or `compile_fail`.
    Pass,
    Fail(String),
}

pub fn executable(name: &str) -> String {
    format!("{name}{}", std::env::consts::EXE_SUFFIX)
}

/// The start of the names of a doctest's files.
pub fn stem(name: &str) -> String {
    format!("{:x}", digest(name))
}

pub fn script_of(directory: &Path, name: &str) -> PathBuf {
    directory.join(stem(name)).with_extension("script")
}
