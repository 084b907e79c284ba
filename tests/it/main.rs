//! The binary as users run it, with the real cargo, nextest and llvm-cov.

mod assess;
mod changes;
mod collect;
mod config;
mod evaluate;
mod explore;
mod help;
mod html;
#[cfg(target_os = "linux")]
mod interruptions;
mod llvm_cov;
mod manual;
#[cfg(target_os = "linux")]
mod processes;
mod report;
mod run;
mod scope;
mod select;
mod shards;
mod store;
mod support;
#[cfg(unix)]
mod workspaces;
