//! Where the source was edited. That ranks the tests which the [verdict](crate::passes::verdict) takes,
//! explains why, and stands in for a build where a command makes none.

mod diff;
mod impact;
mod lookout;
mod rank;

pub use diff::{LenientHunks, hunks};
pub use impact::{Cause, Impact, describe};
pub use lookout::Lookout;
pub use rank::{edited_entities, edited_words};
