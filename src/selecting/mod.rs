//! Choosing tests: which an edit can affect, in which order they run, and where a budget ends.

pub mod budget;
pub mod changes;
pub mod confidence;
pub mod draft;
pub mod evaluate;
pub mod filterset;
pub mod history;
pub mod report;
pub mod rules;
pub mod status;
pub mod strategy;
pub mod suspects;
pub mod syntax;
pub mod usage;
pub mod why;
