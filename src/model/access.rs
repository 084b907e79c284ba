//! How a test has used a file.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Access {
    /// A file's contents count even so, as its size and its date stand for them.
    LookedAt,
    /// A directory's names count too.
    Opened,
}
