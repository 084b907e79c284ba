//! What the proofs have shown of the edits to each binary. The order of the waves and the forecast of
//! `--confidence` go by it. No verdict does.

use std::collections::BTreeSet;

use super::Prover;

impl Prover {
    /// Whether a binary's own source has changed, so that it may have new tests.
    pub fn is_edited(&self, binary: &str) -> bool {
        self.position(binary).is_some_and(|position| self.standings.edited.contains(&position))
    }

    /// Whether the compiler has shown that all edits to a binary are to functions of its libraries.
    pub fn has_edits_only_in_library_functions(&self, binary: &str) -> bool {
        let position = self.position(binary);
        position.is_some_and(|position| self.standings.with_edited_functions.contains(&position))
    }

    /// The files that a binary is known to be built from.
    pub fn files_of(&self, binary: &str) -> BTreeSet<&str> {
        self.standings.files(&self.blueprint, self.position(binary))
    }

    /// Whether a file belongs to a library in which the compiler has shown edits to functions alone.
    pub fn has_compared(&self, path: &str) -> bool {
        if self.standings.has_edit_outside_functions {
            return false;
        }
        let roots = self.standings.with_edited_functions.iter().copied();
        self.standings.files(&self.blueprint, roots).contains(path)
    }

    /// Whether each of the `changed` files that a binary is built from is its own source, not a library's,
    /// and passes the test `is_plain`.
    pub fn has_only_own_edits(
        &self,
        binary: &str,
        changed: &[String],
        is_plain: impl Fn(&str) -> bool,
    ) -> bool {
        if self.standings.has_edit_outside_functions {
            return false;
        }
        let Some(position) = self.position(binary) else { return false };
        let Some(witness) = self.standings.witness(&self.blueprint, position) else { return false };
        let files = self.files_of(binary);
        let is_own = |path: &str| witness.own_inputs.keys().any(|input| input.path() == Some(path));
        changed
            .iter()
            .filter(|path| files.contains(path.as_str()))
            .all(|path| is_own(path) && is_plain(path))
    }
}
