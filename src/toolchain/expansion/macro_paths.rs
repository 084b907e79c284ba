//! The imports that decide which macro a dependent gets when it calls one by a path in this library.

use std::collections::BTreeSet;

use crate::model::outline::{Item, ItemKind, Word};

#[derive(Default)]
pub struct MacroPaths {
    /// Each name or glob of a `use`, with the words of its path.
    imports: Vec<(Item, Vec<Word>)>,
}

impl MacroPaths {
    pub fn add_import(&mut self, import: (Item, Vec<Word>)) {
        self.imports.push(import);
    }

    /// A digest of each `pub use`, each glob, and each other import that their paths can lead through. In
    /// `use old as backend; pub use backend::get;` both count.
    pub fn digest(mut self) -> u64 {
        let mut sum = 0;
        let mut steps = BTreeSet::<Word>::new();
        loop {
            let counts = |(item, _): &mut (Item, Vec<Word>)| {
                let is_glob = item.kind == ItemKind::Declaration;
                item.is_public() || is_glob || steps.contains(&item.name)
            };
            let found: Vec<_> = self.imports.extract_if(.., counts).collect();
            if found.is_empty() {
                return sum;
            }
            for (item, path) in found {
                sum = sum.wrapping_add(item.header);
                steps.extend(path);
            }
        }
    }
}
