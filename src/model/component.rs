//! The pieces that test binaries are built from.

use serde::{Deserialize, Serialize};

/// The crates of one kind in one package.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Component {
    /// A local package's directory, from the workspace root; or else a name, a version and a source.
    pub package: String,
    pub kind: CrateKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum CrateKind {
    /// A library or a procedural macro.
    Library,
    BuildScript,
    Programs,
}
