//! The state of something that a test or a build depends on, in a form that gives no secret away.

use serde::{Deserialize, Serialize};

use super::Key;

/// The digest of what is not there.
pub const MISSING: u64 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum State {
    /// There was no such file, variable or function.
    Missing,
    /// A digest of something that anyone with the repository can know.
    Plain(#[serde(with = "postcard::fixint::le")] u64),
    /// A digest of something private, sealed with the user's key.
    Sealed(#[serde(with = "postcard::fixint::le")] u64),
    /// It changed while the test ran, so nothing tells what the test met. This never holds.
    Unsettled,
}

impl State {
    /// The state of the subject `name`, whose contents have this `digest`.
    pub fn new(name: &str, digest: u64, is_private: bool, key: &Key) -> Self {
        match digest {
            MISSING => Self::Missing,
            _ if is_private => Self::Sealed(key.seal(name, digest)),
            _ => Self::Plain(digest),
        }
    }

    /// Whether the subject `name` is still in this state, now that its contents have this `digest`.
    /// A file that was sealed before git came to track it is the same file.
    pub fn holds(self, name: &str, digest: u64, key: &Key) -> bool {
        self == Self::new(name, digest, matches!(self, Self::Sealed(_)), key)
    }

    /// Whether two states of one subject are sure to stand for different contents.
    pub fn contradicts(self, other: Self) -> bool {
        match (self, other) {
            (Self::Unsettled, _) | (_, Self::Unsettled) => false,
            (Self::Plain(_), Self::Sealed(_)) | (Self::Sealed(_), Self::Plain(_)) => false,
            _ => self != other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sealed_state_holds_only_for_the_same_value_and_key() {
        let key = Key::from_secret(b"ours");
        let state = State::new("PIN", 4711, true, &key);
        assert!(state.holds("PIN", 4711, &key));
        assert!(!state.holds("PIN", 4712, &key));
        assert!(!state.holds("PIN", MISSING, &key));
        assert!(!state.holds("PIN", 4711, &Key::from_secret(b"theirs")));
        assert!(!State::Unsettled.holds("PIN", MISSING, &key));
    }

    #[test]
    fn that_something_is_missing_needs_no_key() {
        let state = State::new("PIN", MISSING, true, &Key::from_secret(b"ours"));
        assert!(state.holds("PIN", MISSING, &Key::from_secret(b"theirs")));
    }
}
