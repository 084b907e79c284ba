//! The test shim on its own. It starts once for each test, and in a fraction of the time that all
//! of `cargo-covrel` takes, which plays this role too where this program is missing.

#[allow(dead_code, reason = "where tests are not watched, only `cargo-covrel` uses some names")]
#[path = "../platform/shim/mod.rs"]
mod shim;

fn main() -> std::process::ExitCode {
    shim::main(&std::env::args_os().skip(2).collect::<Vec<_>>())
}
