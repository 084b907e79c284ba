//! Measuring coverage: what each test executes, which code a use can reach, and the reports.

pub mod collect;
pub mod learn;
pub mod report;
pub mod scope;
pub mod who;
