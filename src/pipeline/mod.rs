//! The stages that every command walks, each from a plain request to plain data:
//!
//! | stage | gives |
//! |---|---|
//! | [`load`] | the stored collection that answers the request, or what is missing |
//! | [`refresh`] | spectra that are as fresh as the command needs, and the verdict on each test |
//! | [`plan`] | all that decides a selection |
//! | [`execute`] | the results of running tests, with spectra if they are measured |
//! | [`record`] | the store, with those results |
//!
//! [`tasks`] has one walk over them for each command. docs/architecture.md follows one.

mod account;
mod audit;
mod cargo_args;
mod choice;
mod compare;
mod estimate;
mod execute;
mod folders;
mod forecast;
mod load;
mod packages;
mod plan;
mod project;
mod record;
mod refresh;
mod scope;
mod shards;
mod since;
mod suite_options;
mod summary;
mod suspects;
pub mod tasks;
mod terms;
mod usage;

pub use cargo_args::CargoArgs;
pub use compare::Changes;
pub use execute::{RunMode, RunSettings};
pub use packages::PackageChoice;
pub use plan::{CountingOptions, PlanOutput};
pub use project::{Project, ProjectLocation};
pub use suite_options::{RunnerChoice, SuiteOptions};
pub use usage::UsageChoice;
