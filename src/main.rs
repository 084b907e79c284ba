//! `cargo covrel`. One binary plays four roles: the cargo subcommand, the rustc wrapper that
//! instruments a build, the shim that starts each instrumented test, and the watchdog.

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
mod limits;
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

#[cfg(target_os = "linux")]
use toolchain::watchdog;
use toolchain::{shim, wrapper};

fn main() -> ExitCode {
    let args: Vec<OsString> = std::env::args_os().skip(1).collect();
    let result = match args.first().and_then(|role| role.to_str()) {
        Some(shim::ROLE) => shim::main(&args[1..]),
        #[cfg(target_os = "linux")]
        Some(watchdog::ROLE) => watchdog::main(&args[1..]),
        _ => match std::env::var_os(wrapper::PLAN_VARIABLE) {
            Some(plan) => wrapper::main(plan.as_ref(), &args),
            None => commands::main(args),
        },
    };
    #[cfg(target_os = "linux")]
    watchdog::dismiss();
    result.unwrap_or_else(|error| error.report()).into()
}
