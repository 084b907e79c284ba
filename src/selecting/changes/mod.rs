//! What has changed, and which tests that can affect.
//!
//! Each test has [evidence](crate::model::Evidence): the code that it ran and the files that it read
//! when it last passed. It is affected if any of that is different in the [`Present`]. The source's
//! [diff] only ranks the affected tests, and stands in where a command builds nothing.

mod carry;
mod diff;
mod digests;
mod files;
mod impact;
mod layout;
mod lookout;
mod present;
mod rank;
mod scan;

pub use carry::{Entities, Renumbering};
pub use diff::hunks;
pub use files::{Files, MISSING, is_written_since};
pub use impact::{Cause, Impact, InputRule, describe};
pub use layout::Paths;
pub use lookout::Lookout;
pub use present::Present;
pub use rank::{edited_entities, edited_words};
pub use scan::{add_files, add_named, scan, scan_again, with_older_files};
