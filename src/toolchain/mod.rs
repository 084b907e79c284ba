//! The only code that starts cargo, nextest, rustc or LLVM's tools.

pub mod cargo_config;
pub mod driver;
mod junit;
pub mod llvm_tools;
pub mod nextest;
pub mod nextest_config;
mod process;
pub mod shim;
pub mod unlinked;
pub mod workload;
pub mod workspace;
pub mod wrapper;
