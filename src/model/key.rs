//! The secret that keeps a digest from giving its value away.
//!
//! A plain digest of a short value, such as a PIN, can be undone by trying every value. One that is
//! *sealed* with a key says nothing to whoever lacks the key.

/// A digest that [`Key::seal_text`] has made starts with this.
const SEALED: &str = "sealed-";

#[derive(Clone)]
pub struct Key([u8; 32]);

impl Key {
    pub fn from_secret(secret: &[u8]) -> Self {
        Self(blake3::derive_key("cargo-covrel: sealed digests", secret))
    }

    /// Bytes that only the holder of this key can work out, and that differ for each `purpose`.
    pub fn derive(&self, purpose: &str, bytes: &[u8]) -> [u8; 32] {
        let mut hasher = blake3::Hasher::new_keyed(&self.0);
        hasher.update(purpose.as_bytes()).update(&[0]).update(bytes);
        hasher.finalize().into()
    }

    /// Seals a digest. `name` says what it is of, so that equal values under two names do not show.
    pub fn seal(&self, name: &str, digest: u64) -> u64 {
        let [a, b, c, d, e, f, g, h, ..] = self.derive(name, &digest.to_le_bytes());
        u64::from_le_bytes([a, b, c, d, e, f, g, h])
    }

    /// Seals a digest that is kept as text. The result shows which key has sealed it.
    pub fn seal_text(&self, name: &str, digest: &str) -> String {
        format!("{}{:016x}", self.mark(), self.seal(name, super::digest(digest)))
    }

    pub fn is_sealed(digest: &str) -> bool {
        digest.starts_with(SEALED)
    }

    /// Whether two digests as text are sure to be of different contents. If just one is sealed, or
    /// each with a key of its own, nothing tells.
    pub fn tells_apart(a: &str, b: &str) -> bool {
        let mark = |digest| str::rsplit_once(digest, '-').map(|(mark, _)| mark);
        a != b && mark(a) == mark(b)
    }

    fn mark(&self) -> String {
        format!("{SEALED}{:06x}-", self.seal("the key's mark", 0) >> 40)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sealed_digest_depends_on_key_name_and_value() {
        let ours = Key::from_secret(b"ours");
        let sealed = ours.seal("PIN", 4711);
        assert_eq!(sealed, Key::from_secret(b"ours").seal("PIN", 4711));
        assert_ne!(sealed, Key::from_secret(b"theirs").seal("PIN", 4711));
        assert_ne!(sealed, ours.seal("CODE", 4711));
        assert_ne!(sealed, ours.seal("PIN", 4712));
    }

    #[test]
    fn only_digests_under_one_key_can_be_told_apart() {
        let ours = Key::from_secret(b"ours");
        let sealed = ours.seal_text(".env", "a");
        assert!(Key::tells_apart("a", "b"));
        assert!(Key::tells_apart(&sealed, &ours.seal_text(".env", "b")));
        assert!(!Key::tells_apart(&sealed, &Key::from_secret(b"theirs").seal_text(".env", "b")));
        assert!(!Key::tells_apart(&sealed, "b"));
    }
}
