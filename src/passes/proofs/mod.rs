//! Knowing that a test binary's code is as it was, without building it.
//!
//! A [`Witness`] says what a binary was built from, and which facts of its log held in it. There are
//! three ways to prove that they still do. Each is sound alone, and the cheapest that holds decides.

pub mod libraries;
mod reach;
#[cfg(test)]
mod tests;
mod witness;

pub use witness::{
    BinaryCode, ComponentState, ComponentUse, ContentId, Input, InputStates, ItemSet, LibraryUse,
    Witness, Witnesses,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Proof {
    /// Nothing that the binary is built from has changed. That takes no compiler.
    Inputs,
    /// Only local libraries have, and in nothing that the binary compiles against or that its tests
    /// can have run. That takes compiling those libraries.
    Libraries,
    /// It has compiled to the same prints. That takes no linker.
    Code,
}
