//! The imports that decide which macro a dependent gets when it calls one by a path in this library.

use std::collections::BTreeSet;

use crate::model::outline::{Item, ItemKind, Word};

/// One name or glob of a `use`, with the words of its path.
pub type Import = (Item, Vec<Word>);

/// A digest of each `pub use`, each glob, and each other import that their paths can lead through. In
/// `use old as backend; pub use backend::get;` both count.
pub fn digest(mut imports: Vec<Import>) -> u64 {
    let mut sum = 0;
    let mut steps = BTreeSet::<Word>::new();
    loop {
        let counts = |(item, _): &mut Import| {
            let is_glob = item.kind == ItemKind::Declaration;
            item.is_public() || is_glob || steps.contains(&item.name)
        };
        let found: Vec<_> = imports.extract_if(.., counts).collect();
        if found.is_empty() {
            return sum;
        }
        for (item, path) in found {
            sum = sum.wrapping_add(item.header);
            steps.extend(path);
        }
    }
}
