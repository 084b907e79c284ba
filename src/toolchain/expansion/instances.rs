//! Which functions can fail to compile in one instance, as through `const { assert!(N > 0) }`. The compiler
//! reports that in the crate that makes the instance, even for a call in a dead branch.
//! <https://doc.rust-lang.org/reference/expressions/block-expr.html#const-blocks>

use rustc_hash::FxHashSet;

use crate::model::outline::{Item, Mentions, Word};

/// Extends [`Mentions::may_fail_in_instance`] from the functions that have such a constant to the generic
/// and inline ones that name them, at any depth.
pub fn mark_callers_of_failing(items: &[Item], mentions: &mut [Mentions]) {
    let mut failing = FxHashSet::<Word>::default();
    loop {
        let known = failing.len();
        for (item, mentions) in items.iter().zip(&mut *mentions) {
            let mut words = mentions.body.iter().chain(&mentions.header);
            let passes_it_on = item.is_instantiated || item.kind.is_import();
            mentions.may_fail_in_instance |=
                passes_it_on && known > 0 && words.any(|word| failing.contains(word));
            if mentions.may_fail_in_instance {
                failing.insert(item.name);
            }
        }
        if failing.len() == known {
            return;
        }
    }
}
