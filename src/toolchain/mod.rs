//! The only code that starts other programs.

pub mod archive;
pub mod cargo_config;
pub mod driver;
pub mod git;
mod junit;
pub mod llvm_tools;
pub mod mutants;
pub mod nextest;
pub mod nextest_config;
mod priority;
pub mod process;
pub mod scratch;
pub mod shim;
pub mod unlinked;
#[cfg(target_os = "linux")]
pub mod watchdog;
pub mod workload;
pub mod workspace;
pub mod wrapper;
