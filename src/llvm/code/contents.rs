//! Which items of the source a program has code of.

use serde::{Deserialize, Serialize};

use crate::model::outline::{ItemPath, Word};

#[derive(Default, Serialize, Deserialize)]
pub struct Contents {
    /// Those that the linker keeps, and all that the program's own crate has compiled.
    pub functions: Vec<CompiledFunction>,
    /// Whether there is a function whose symbol we cannot read.
    pub has_unknown_function: bool,
}

#[derive(Serialize, Deserialize)]
pub struct CompiledFunction {
    /// The crate that it is written in.
    pub library: Word,
    pub path: ItemPath,
    /// If it has counters: the digest of its name, as in [`Part::Function`](crate::model::Part).
    pub counted_as: Option<u64>,
    /// Whether the program's own crate has compiled it.
    pub is_own: bool,
}
