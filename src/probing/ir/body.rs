//! The names inside a function: its locals, and the labels of its blocks.

use rustc_hash::FxHashMap;

use super::Result;
use super::cursor::Cursor;
use super::value::Scope;

/// A position in a function's blocks. The entry is the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BlockId(pub u32);

impl BlockId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The names that the instructions of one function can use.
pub(super) struct Body<'m, 't> {
    pub scope: Scope<'m, 't>,
    pub labels: FxHashMap<&'t str, BlockId>,
}

impl<'t> Body<'_, 't> {
    /// A block's name, past any comma and keywords before it.
    pub(super) fn label(&self, cursor: &mut Cursor<'t>) -> Result<BlockId> {
        cursor.eat(",");
        while !cursor.word().is_empty() {}
        // Only the entry can be without a label.
        Ok(self.labels.get(cursor.name('%')?).copied().unwrap_or(BlockId(0)))
    }
}
