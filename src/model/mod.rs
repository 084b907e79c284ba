//! Plain data: tests, entities, spectra, partitions and budgets. Nothing here does I/O.

mod budget;
mod coverage;
mod entity;
pub mod operation;
mod partition;
mod request;
pub mod scope;
mod shard;
mod source;
mod spectrum;
mod suite;

pub use budget::Budget;
pub use coverage::{Collection, Coverage, Origin};
pub use entity::{Entity, EntityId, EntityKind, Place, Position, Span};
pub use partition::{Partition, PartitionId, Profile};
pub use request::{Request, Target};
pub use shard::{Shard, Shards};
pub use source::{Source, Urgency};
pub use spectrum::Spectrum;
pub use suite::{Binary, Outcome, Suite, Test, TestId, TestName};

/// Declares a position in one of the model's lists.
macro_rules! index_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u32);

        impl $name {
            pub fn new(index: usize) -> Self {
                Self(u32::try_from(index).expect("lists hold fewer than 2^32 items"))
            }

            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}
use index_type;
