//! When a test binary that has been compiled need not be linked.

use serde::{Deserialize, Serialize};

use super::{Key, MISSING, Part, Prints, State};

/// The code that a binary's passes rest on. If it compiles to that again, no edit has reached them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Expectation {
    pub parts: Vec<(Part, State)>,
    /// See [`Prints::frame`].
    pub frame: State,
    /// See [`Prints::digest_of`].
    pub runners: u64,
}

impl Expectation {
    pub fn is_met_by(&self, prints: &Prints, key: &Key) -> bool {
        self.frame.holds("", prints.frame(), key)
            && self.parts.iter().all(|(part, state)| {
                state.holds("", prints.digest_of(part, self.runners).unwrap_or(MISSING), key)
            })
    }
}
