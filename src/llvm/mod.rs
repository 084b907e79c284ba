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

/// Joins a function's counters to its mapping. Each instance of a generic function has its own.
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
    /// Sound data in a format that LLVM's own tools may know.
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

/// LLVM's hash for names: the first half of their MD5.
fn hash(bytes: &[u8]) -> u64 {
    use md5::Digest;
    u128::from_le_bytes(md5::Md5::digest(bytes).into()) as u64
}
