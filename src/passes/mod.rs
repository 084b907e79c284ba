//! Must this test run?
//!
//! The promise is that a test is left out only if it has passed on the same code, files and settings
//! as it would meet now. Each recorded run of a test adds its [facts](fact) to a [`log`], and the
//! [`verdict`] holds that log against the [`Present`]. Nothing else decides.

pub mod code;
pub mod fact;
pub mod finder;
pub mod inputs;
pub mod inventory;
pub mod judgement;
pub mod log;
mod present;
pub mod privacy;
pub mod proofs;
pub mod retention;
pub mod spectra;
pub mod terms;
pub mod variables;
pub mod verdict;
pub mod writer;

pub use present::Present;
