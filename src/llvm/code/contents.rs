//! Which items of the source a program has code of.

use serde::{Deserialize, Serialize};

use crate::model::outline::{ItemPath, Word};

#[derive(Default, Serialize, Deserialize)]
pub struct Contents {
    /// The functions that the linker keeps, and all those that the program's own crate has
    /// compiled.
    pub functions: Vec<CompiledFunction>,
    /// Whether there is a function whose symbol we cannot read.
    pub has_unknown_function: bool,
}

#[derive(Serialize, Deserialize)]
pub struct CompiledFunction {
    /// The crate that it is written in.
    pub library: Word,
    pub path: ItemPath,
    /// The digest of the function's name, as in [`Part::Function`](crate::model::Part). It is
    /// `None` if the function has no counters.
    pub counted_as: Option<u64>,
    /// Whether the program's own crate has compiled it.
    pub is_compiled_by_program: bool,
}
