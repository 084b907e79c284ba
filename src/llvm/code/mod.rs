//! Fingerprints of compiled code, from the object files that a linker gets.
//!
//! rustc lets the linker move each function and constant by itself, so every call and every address
//! that is taken is a relocation. [`layout`] reads those from ELF, Mach-O or COFF. [`object`] turns
//! them into a graph whose nodes are free of addresses, lines, checkout paths and crate hashes.
//! [`graph`] joins one program's graphs.

mod abilities;
mod constants;
mod contents;
mod graph;
mod instructions;
mod layout;
mod linked;
mod object;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub use constants::Roots;
pub use contents::{CompiledFunction, Contents};
pub use graph::Graph;
pub use linked::{LinkedFile, imports_of_archive};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::home::Home;
use crate::model::Abilities;

/// The code of a library, or of a program apart from its libraries.
#[derive(Default, Serialize, Deserialize)]
pub struct Unit {
    nodes: Vec<Node>,
    /// Those of each node in turn, in the order of its relocations.
    edges: Vec<Edge>,
    /// What other object files can refer to, by the digest of its symbol.
    exports: Vec<(u64, u32)>,
    /// The hash in profiles of each function that has counters, and its node.
    counted: Vec<(u64, u32)>,
    /// The entries of the test harness, under the digest of each string that may be their name.
    tests: Vec<(u64, u32)>,
    /// Each of those with all that was blanked in it, in case no harness refers to it.
    unblanked: Vec<(u64, u32)>,
    /// What can run though nothing refers to it.
    roots: Vec<u32>,
    /// Those of them that the linker gathers into a list, by the digest of its name. Each counts,
    /// though another is the same.
    gathered: Vec<(u64, u32)>,
    /// The exports of C objects. Which of several the linker takes depends on weakness and order.
    rivals: Vec<(u64, u32)>,
    /// Where in the source its functions are written, but for the standard library's.
    homes: Vec<(Home, u32)>,
    /// Each use of a symbol that is not Rust's and that the object lacks, by the symbol's digest.
    imports: Vec<(u64, u32)>,
    /// Those symbols.
    import_names: BTreeSet<String>,
    /// Whether one of its objects could not be taken apart.
    has_unread_code: bool,
    /// The sum of the digests of the symbols that it defines for C, once for each definition.
    provides: u64,
    /// The symbols of the nodes in turn, to explain with.
    symbols: String,
    /// Of what could not be taken apart. It counts for every test.
    opaque: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Node {
    /// Of its bytes, and the names of what it refers to.
    #[serde(with = "postcard::fixint::le")]
    own: u64,
    /// Of its name without crate hashes; 0 if it has none.
    name: u64,
    edges_end: u32,
    symbol_end: u32,
    abilities: Abilities,
    /// Those that its callers do not get through it.
    withheld: Abilities,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Edge {
    Node(u32),
    Symbol(#[serde(with = "postcard::fixint::le")] u64),
}

impl Unit {
    /// Adds something whose every change is to count for all of the program.
    pub fn add_opaque(&mut self, bytes: &[u8]) {
        self.opaque = self.opaque.wrapping_add(crate::model::digest(bytes));
    }
}

fn mix(state: u64, value: u64) -> u64 {
    xxh3_64_with_seed(&value.to_le_bytes(), state)
}

/// A symbol's name without crate hashes. The compiler's own constants have none that lasts.
fn lasting_name(symbol: &str) -> Option<String> {
    let made_up = [".L", "anon.", "alloc_", "vtable.", "str.", "switch.table.", "GCC_except"];
    if symbol.is_empty() || made_up.iter().any(|prefix| symbol.starts_with(prefix)) {
        return None;
    }
    let symbol = symbol.split_once(".llvm.").map_or(symbol, |(symbol, _)| symbol);
    let name = format!("{:#}", rustc_demangle::demangle(symbol));
    // Its instances are all alike, and are named after the length of a template, which can hold the
    // path of the checkout.
    const FORMAT_ARGS: &str = "<core::fmt::Arguments>::new::<";
    Some(if name.starts_with(FORMAT_ARGS) { format!("{FORMAT_ARGS}_>") } else { name })
}
