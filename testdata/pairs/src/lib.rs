//! One coupling of each kind. A comment names each line that tests/it/assess.rs expects in a pair.

pub mod back;
pub mod front;
