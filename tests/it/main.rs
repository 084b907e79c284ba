//! The binary as users run it, with the real cargo, nextest and llvm-cov.

mod collect;
mod config;
mod explore;
mod html;
mod llvm_cov;
mod report;
mod run;
mod scope;
mod select;
mod store;
mod support;
