//! Spectra that outlive an edit.
//!
//! A spectrum numbers its entities in source order, so one new line renumbers them all. The log
//! numbers them by function instead: "the third region of `calc::parse`". That stays true for as long
//! as the function has the same text, but for comments and layout.

mod layout;
mod slots;
#[cfg(test)]
mod tests;

pub use layout::Layout;
use serde::{Deserialize, Serialize};
pub(super) use slots::Slots;
pub use slots::Translation;

use crate::limits;
use crate::model::EntityKind;

/// The kinds of entity that have counters. Lines follow from regions.
const KINDS: [EntityKind; 4] =
    [EntityKind::Function, EntityKind::Region, EntityKind::Branch, EntityKind::TestFunction];

/// One value for each of [`KINDS`].
type ByKind<T> = [T; KINDS.len()];

fn position_of(kind: EntityKind) -> Option<usize> {
    KINDS.iter().position(|&counted| counted == kind)
}

/// A function, apart from where it stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Anchor {
    /// A digest of its path, or of its text if the path does not tell it from others.
    #[serde(with = "postcard::fixint::le")]
    key: u64,
    /// A digest of its text. Two arms of a `match` can change places, and compile to the same code.
    #[serde(with = "postcard::fixint::le")]
    text: u32,
    /// How many entities it has.
    widths: ByKind<u32>,
}

impl Anchor {
    /// Checks anchors that were read from a file.
    pub(super) fn are_plausible(anchors: &[Self]) -> bool {
        let widths = anchors.iter().flat_map(|anchor| anchor.widths);
        widths.map(u64::from).sum::<u64>() <= limits::ENTITIES as u64 * KINDS.len() as u64
    }
}

/// What one run of a test has executed. The entities of a log's anchors are numbered in turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AnchoredSpectra {
    /// The bytes of a [`Spectrum`](crate::model::Spectrum).
    packed: ByKind<serde_bytes::ByteBuf>,
    /// See [`Layout::measures`]. `None` if some counts were lost before they came here.
    measures: Option<u64>,
}

impl AnchoredSpectra {
    /// For a test that has left counts, which we do not have. A report runs it again.
    pub fn withheld() -> Self {
        Self { packed: ByKind::default(), measures: None }
    }

    /// For spectra that lack the counts of functions that were edited after the run.
    pub fn incomplete(self) -> Self {
        Self { measures: None, ..self }
    }
}
