//! Readers for LLVM's coverage formats: bytes in, records out.

mod bytes;
pub mod catalog;
pub mod code;
pub mod coverage_map;
pub mod export_json;
mod formula;
pub mod home;
pub mod raw_profile;
pub mod stack;
pub mod symbol;
mod unfinished;

use std::fmt::{self, Display};
use std::sync::Arc;

pub use formula::{Formulas, Term};

use crate::model::Span;

/// Identifies a compiled function in both a profile and a coverage map. Each instance of a generic
/// function has a different key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionKey {
    pub name_hash: u64,
    pub body_hash: u64,
}

/// How the counters of one compiled function translate into counts of source regions.
#[derive(Debug)]
pub struct Mapping {
    pub key: FunctionKey,
    pub symbol: String,
    pub formulas: Formulas,
    /// The first region is the function's entry.
    pub regions: Vec<Region>,
    pub branches: Vec<Branch>,
}

#[derive(Debug)]
pub struct Region {
    /// The path as the compiler saw it.
    pub file: Arc<str>,
    pub span: Span,
    pub count: Term,
}

#[derive(Debug)]
pub struct Branch {
    /// The condition, with the count of its being true.
    pub taken: Region,
    pub not_taken: Term,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Unreadable {
    /// The data is in a format that we do not read, but that LLVM's tools may know.
    Unsupported(String),
    Damaged(String),
}

impl Unreadable {
    fn damaged(reason: impl Display) -> Self {
        Self::Damaged(reason.to_string())
    }
}

impl Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsupported(format) => write!(f, "{format} is unknown to the built-in reader"),
            Self::Damaged(reason) => f.write_str(reason),
        }
    }
}

type Result<T> = std::result::Result<T, Unreadable>;

/// Removes the suffix that ThinLTO adds to a local symbol when it exports it. Profiles know the
/// function by its name without the suffix. See `getGlobalNameForLocal` in
/// <https://github.com/llvm/llvm-project/blob/main/llvm/include/llvm/IR/ModuleSummaryIndex.h>.
fn without_lto_suffix(symbol: &str) -> &str {
    symbol.split_once(".llvm.").map_or(symbol, |(original, _)| original)
}

/// LLVM's hash of a name, which is the first half of its MD5 digest.
fn hash(bytes: &[u8]) -> u64 {
    use md5::Digest;
    u128::from_le_bytes(md5::Md5::digest(bytes).into()) as u64
}
