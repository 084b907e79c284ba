//! `cargo covrel`. One binary plays three roles: the cargo subcommand, the rustc wrapper that
//! instruments a build, and the shim that starts each instrumented test.

mod assess;
mod changes;
mod collect;
mod commands;
mod config;
mod console;
mod coupling;
mod driver;
mod error;
mod evaluate;
mod filterset;
mod ir;
mod llvm;
mod model;
mod report;
mod scope;
mod selection;
mod store;
mod strategy;
mod symbolic;
mod syntax;
#[cfg(test)]
mod testing;
mod text;
mod toolchain;

use std::ffi::OsString;
use std::process::ExitCode;

use toolchain::{process, shim, wrapper};

fn main() -> ExitCode {
    let args: Vec<OsString> = std::env::args_os().skip(1).collect();
    let result = if args.first().is_some_and(|arg| arg == shim::ROLE) {
        shim::main(&args[1..])
    } else if args.first().is_some_and(|arg| arg == process::TIED_ROLE) {
        process::become_tied(&args[1..])
    } else if let Some(plan) = std::env::var_os(wrapper::PLAN_VARIABLE) {
        wrapper::main(plan.as_ref(), &args)
    } else {
        commands::main(args)
    };
    result.unwrap_or_else(|error| error.report()).into()
}
