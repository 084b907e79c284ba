//! nextest's filterset language: reading it with nextest's own crate, and writing it.

mod matcher;
mod writer;

pub use matcher::{Matcher, Mistake};
pub use writer::{module_of, regex_for, write};
