//! The binary as users run it, with the real cargo, nextest and llvm-cov.

mod collect;
mod config;
mod explore;
mod llvm_cov;
mod run;
mod select;
mod store;
mod support;
