//! The binary as users run it, with the real cargo, nextest and llvm-cov.

#[cfg(target_os = "linux")]
mod agreement;
mod assess;
mod builds;
mod changes;
mod collect;
mod confidence;
mod config;
#[cfg(target_os = "linux")]
mod confinement;
mod doctests;
mod evaluate;
mod everyday;
mod explore;
#[cfg(unix)]
mod folders;
mod git_setups;
mod help;
mod html;
mod imports;
#[cfg(target_os = "linux")]
mod interruptions;
#[cfg(target_os = "linux")]
mod learn;
mod llvm_cov;
mod manual;
mod messages;
#[cfg(target_os = "linux")]
mod output_files;
#[cfg(target_os = "linux")]
mod panics;
#[cfg(target_os = "linux")]
mod processes;
mod report;
mod run;
mod scope;
mod secrets;
mod select;
mod shards;
mod snapshots;
mod store;
mod support;
mod usage;
#[cfg(target_os = "linux")]
mod watch;
#[cfg(unix)]
mod workspaces;
