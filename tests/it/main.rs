//! The binary as users run it, with the real cargo, nextest and llvm-cov.

mod assess;
mod collect;
mod config;
mod llvm_cov;
mod run;
mod select;
mod store;
mod support;
