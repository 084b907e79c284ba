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

/// The variable that holds the [`RustdocOrders`], as JSON.
pub const ORDERS: &str = "COVREL_DOCTESTS";
/// The file in a library's directory that holds its [`CompiledDoctests`].
pub const COMPILED: &str = "compiled";

#[derive(Serialize, Deserialize)]
pub struct RustdocOrders {
    pub rustdoc: PathBuf,
    pub flags: Vec<String>,
    pub linking: Option<Linking>,
    /// The directory for the compiled doctests of each package that has any, by the package's name.
    pub directories: BTreeMap<String, PathBuf>,
    pub jobs: usize,
    /// The top of the repository, and cargo's target directory.
    pub top: PathBuf,
    pub target_dir: PathBuf,
}

impl RustdocOrders {
    pub fn is_source(&self, path: &Path) -> bool {
        path.starts_with(&self.top) && !path.starts_with(&self.target_dir)
    }
}

/// One library's doctests.
#[derive(Default, Serialize, Deserialize)]
pub struct CompiledDoctests {
    /// Maps our name for each doctest to rustdoc's.
    pub labels: BTreeMap<String, String>,
    pub programs: Vec<String>,
    /// A digest of rustdoc's arguments and variables. The doctests are rebuilt when it changes.
    pub call: u64,
    /// The doctests are also rebuilt when one of these files changes.
    pub read: Reads,
}

/// What rustdoc was seen to read.
#[derive(Default, Serialize, Deserialize)]
pub struct Reads {
    /// The stamp of each file that it has read or missed, and of each folder that it has listed.
    pub stamps: BTreeMap<PathBuf, u64>,
    /// Whether the watcher has lost sight of it, so that it may have read more.
    pub is_partial: bool,
}

/// How to run one doctest. The test reads this file and so depends on it, which is why it must not
/// contain line numbers.
#[derive(Serialize, Deserialize)]
pub enum Script {
    Start {
        program: String,
        variables: Vec<(String, String)>,
        must_fail: bool,
    },
    /// There is nothing to run, as the doctest is `no_run` or `compile_fail`.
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
