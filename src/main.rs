//! `cargo covrel`. Beside the cargo subcommand, this binary plays the programs that it has others
//! start: the rustc wrapper, the linker, rustdoc, the test shim, the observer and the watchdog.

mod commands;
mod config;
mod error;
mod events;
mod limits;
mod llvm;
mod measuring;
mod model;
mod passes;
mod pipeline;
mod platform;
mod probing;
mod selecting;
mod store;
#[cfg(test)]
mod testing;
mod text;
mod toolchain;

use std::ffi::OsString;
use std::process::ExitCode;

use platform::watchdog;
use toolchain::{build_script, doctests, linker, observer, shim, wrapper};

fn main() -> ExitCode {
    let mut words = std::env::args_os();
    let (name, args): (_, Vec<OsString>) = (words.next().unwrap_or_default(), words.collect());
    let result = match args.first().and_then(|role| role.to_str()) {
        Some(shim::ROLE) => return platform::shim::main(&args[1..]),
        Some(observer::ROLE) => observer::main(&args[1..]),
        Some(platform::LINGER_ROLE) => {
            platform::linger().map(|()| error::Exit::Success).map_err(Into::into)
        }
        Some(build_script::ROLE) => build_script::main(&args[1..]),
        Some(watchdog::ROLE) => watchdog::main(&args[1..]),
        _ => (linker::main(&name, &args)).or_else(|| doctests::main(&name, &args)).unwrap_or_else(
            || match std::env::var_os(wrapper::PLAN_VARIABLE) {
                Some(plan) => wrapper::main(plan.as_ref(), &args),
                None => commands::main(args),
            },
        ),
    };
    watchdog::dismiss();
    result.unwrap_or_else(|error| commands::reporter::fail(&error)).into()
}
