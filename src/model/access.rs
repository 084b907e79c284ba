//! What a test has asked about a file.

use serde::{Deserialize, Serialize};

/// Each kind of access has an answer of its own, so a test that only checks for a file does not
/// depend on its contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Access {
    /// A file's contents, but not a directory's. Starting a program counts as this.
    LookedAt,
    /// A file's contents, or the names in a directory.
    Opened,
    /// Whether it is there, whether it is a file or a directory, and where a link leads.
    Kind,
    /// What its owner may do with it.
    Permissions,
    /// All of its mode, and its size.
    Metadata,
    /// When it was last written.
    Date,
    /// Whether a file can be written there, which is the same if there is none yet.
    Written,
    /// All of its mode, which a file keeps when it is written afresh.
    Mode,
}

impl Access {
    pub const ALL: [Self; 8] = [
        Self::LookedAt,
        Self::Opened,
        Self::Kind,
        Self::Permissions,
        Self::Metadata,
        Self::Date,
        Self::Written,
        Self::Mode,
    ];
}
