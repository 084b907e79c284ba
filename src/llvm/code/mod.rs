//! Fingerprints of compiled code, from the object files that a linker gets.
//!
//! rustc lets the linker move each function and constant separately, so every call and every address
//! that is taken is a relocation. [`layout`] reads those from ELF, Mach-O or COFF. [`object`] turns
//! them into a graph whose nodes are free of addresses, lines, checkout paths and crate hashes.
//! [`graph`] joins one program's graphs, and computes a *print* for each function that has counters:
//! a digest of its code, and of all the code without counters that it can reach.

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

pub use constants::PathPrefixes;
pub use contents::{CompiledFunction, Contents};
pub use graph::Graph;
pub use linked::{LinkedFile, imports_of_archive};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::home::Home;
use super::without_lto_suffix;
use crate::model::Abilities;

/// The code of a library, or of a program apart from its libraries. Each `u32` in its lists is a
/// position in `nodes`.
#[derive(Default, Serialize, Deserialize)]
pub struct Unit {
    nodes: Vec<Node>,
    /// The edges of all nodes, one node after another, each in the order of its relocations.
    edges: Vec<Edge>,
    /// The nodes that other object files can refer to, by the digest of the symbol.
    exports: Vec<(u64, u32)>,
    /// The functions that have counters, by the hash that profiles know them by.
    counted: Vec<(u64, u32)>,
    /// The constants that look like the test harness's entry for a test. Each is listed under the
    /// digest of every string in it that may be the test's name.
    tests: Vec<(u64, u32)>,
    /// Each of those constants, with a digest that includes its file, lines and columns. That
    /// digest counts if no harness refers to the constant, since it is then the user's data.
    unblanked: Vec<(u64, u32)>,
    /// The nodes that can run even though no other node refers to them.
    roots: Vec<u32>,
    /// The roots that the linker gathers into a list, by the digest of the list's name. Two equal
    /// members both count, as the program can tell how long the list is.
    gathered: Vec<(u64, u32)>,
    /// The exports of C objects. If several define one symbol, the linker's choice depends on their
    /// weakness and order, so a use of the symbol gets an edge to each.
    rivals: Vec<(u64, u32)>,
    /// Where in the source each function is written. Those of the standard library are left out.
    homes: Vec<(Home, u32)>,
    /// Each use of a non-Rust symbol that its object file does not define, by the symbol's digest.
    imports: Vec<(u64, u32)>,
    /// The names of the symbols in `imports`.
    import_names: BTreeSet<String>,
    /// Whether one of the object files could not be parsed.
    has_unread_code: bool,
    /// The sum of the digests of the symbols that the unit defines for C, once for each definition.
    provides: u64,
    /// The symbols of all nodes, one after another. [`Graph::trace`] names functions by them.
    symbols: String,
    /// The sum of the digests of all inputs that are not split into nodes. Every test depends on
    /// it.
    opaque: u64,
}

/// One function, constant or variable.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Node {
    /// The digest of the node's bytes and of the names that it refers to. Unlike a print, it does
    /// not cover the nodes behind its edges.
    #[serde(with = "postcard::fixint::le")]
    local_digest: u64,
    /// The digest of the node's [`lasting_name`], or 0 if it has none.
    name: u64,
    /// Where the node's part of [`Unit::edges`] ends. It starts where the previous node's ends.
    edges_end: u32,
    /// Where the node's part of [`Unit::symbols`] ends.
    symbol_end: u32,
    abilities: Abilities,
    /// The abilities that the node's callers do not inherit from it.
    withheld: Abilities,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Edge {
    /// Leads to a node of the same unit.
    Node(u32),
    /// Leads to whichever node exports the symbol with this digest.
    Symbol(#[serde(with = "postcard::fixint::le")] u64),
}

impl Unit {
    /// Adds an input that is not split into nodes, so that any change to it reruns every test.
    pub fn add_opaque(&mut self, bytes: &[u8]) {
        self.opaque = self.opaque.wrapping_add(crate::model::digest(bytes));
    }
}

/// Adds `value` to a running digest. The result depends on the order of the values.
fn mix(state: u64, value: u64) -> u64 {
    xxh3_64_with_seed(&value.to_le_bytes(), state)
}

/// A symbol's demangled name without crate hashes, which stays the same from build to build.
/// Returns `None` for the labels that the compiler generates, since any edit can renumber them.
fn lasting_name(symbol: &str) -> Option<String> {
    let generated = [".L", "anon.", "alloc_", "vtable.", "str.", "switch.table.", "GCC_except"];
    if symbol.is_empty() || generated.iter().any(|prefix| symbol.starts_with(prefix)) {
        return None;
    }
    let name = format!("{:#}", rustc_demangle::demangle(without_lto_suffix(symbol)));
    // The instances of this function are all alike. Their names have the length of a format
    // template, which can contain the path of the checkout.
    const FORMAT_ARGS: &str = "<core::fmt::Arguments>::new::<";
    Some(if name.starts_with(FORMAT_ARGS) { format!("{FORMAT_ARGS}_>") } else { name })
}
