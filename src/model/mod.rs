//! Plain data: tests, entities, spectra, partitions and budgets. Nothing here does I/O.

mod access;
mod budget;
mod call_site;
mod caveat;
mod collection;
mod compilation;
mod component;
mod confidence;
mod coverage;
mod declaration;
mod entity;
mod expectation;
mod history;
mod key;
pub mod leb128;
pub mod lines;
mod moves;
pub mod operation;
pub mod outline;
mod partition;
mod prints;
mod request;
pub mod scope;
pub mod settings;
mod shard;
mod source;
mod spectrum;
mod state;
mod suite;
mod summary;

pub use access::Access;
pub use budget::Budget;
pub use call_site::{CallKind, CallSite, Loop};
pub use caveat::{Caveat, Stop};
pub use collection::{Collection, Covered, Label, Origin, PARCEL_ENDING, is_store};
pub use compilation::{Compilation, Features, without_secrets};
pub use component::{Component, CrateKind};
pub use confidence::{Confidence, EditedLines};
pub use coverage::Coverage;
pub use declaration::Declaration;
pub use entity::{Entity, EntityId, EntityKind, Place, Position, Span};
pub use expectation::Expectation;
pub use history::{Continuity, History, PastRun, TestResult};
pub use key::Key;
pub use moves::Moves;
pub use partition::{Partition, PartitionId, Profile};
pub use prints::{Abilities, Part, Print, Prints, digest};
pub use request::{BuildSpec, Measures, Request, Target, TestFilter};
pub use shard::{Shard, Shards};
pub use source::{SourceTree, Urgency};
pub use spectrum::Spectrum;
pub use state::{MISSING, State};
pub use suite::{
    Binary, Measured, Occasion, Outcome, RunId, Suite, Test, TestId, TestKind, TestName,
};
pub use summary::{PartitionShare, Summary};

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
pub(crate) use index_type;
