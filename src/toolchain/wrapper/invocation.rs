//! One call of the wrapper by cargo. Throughout, `rustc` is the compiler's path followed by its arguments.
//!
//! Cargo's variables say which crate is being compiled:
//! <https://doc.rust-lang.org/cargo/reference/environment-variables.html#environment-variables-cargo-sets-for-crates>

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use camino::{Utf8Path, Utf8PathBuf};

use super::plan::{Comparable, Plan};
use crate::error::{Error, Exit, Result};
use crate::llvm::code::PathPrefixes;
use crate::platform::HAS_ALL_PROBES;
use crate::text;
use crate::toolchain::probe::Host;
use crate::toolchain::skipping::RustcCall;
use crate::toolchain::{arguments, build_script, git, inputs, macro_inputs, paths, process};

/// Runs the compiler, instrumented if the plan says so.
pub fn main(plan_file: &Path, rustc: &[OsString]) -> Result<Exit> {
    let plan: Plan =
        serde_json::from_slice(&fs_err::read(plan_file)?).map_err(Error::unfinished)?;
    if build_script::is_within() {
        // We are in the place of a script that was declined. See `platform::write_idle_program`.
        if rustc.is_empty() {
            return Ok(Exit::Success);
        }
        // What a build script compiles is no test, and may be for a platform without a profile runtime.
        return process::replace_with(through_user_wrapper(&plan, rustc.to_vec())?);
    }
    let rustc = &arguments::with_default_backend(rustc)[..];
    let scratch = plan_file.parent().unwrap_or(plan_file);

    if let Some(comparable) = &plan.comparable
        && let Some(call) = RustcCall::new(rustc, &plan.orders, plan.target_dir.as_ref(), scratch)
    {
        return compile_for_comparison(&plan, comparable, call, rustc, scratch);
    }
    let mut command = compiler_command(&plan, rustc)?;
    instrument_if_measured(&mut command, &plan, rustc);
    note_package_of_out_dir(&plan)?;
    process::replace_with(command)
}

/// Declines or compiles one crate of a build whose code is compared with another's.
fn compile_for_comparison(
    plan: &Plan,
    comparable: &Comparable,
    call: RustcCall<'_>,
    rustc: &[OsString],
    scratch: &Path,
) -> Result<Exit> {
    let is_local = is_local_package(comparable);
    if is_local {
        build_script::assume_inputs_if_unwatched(&comparable.root, plan.target_dir.as_ref())?;
    }
    if let Some(code) = call.decline()? {
        std::process::exit(code);
    }

    let mut command = compiler_command(plan, rustc)?;
    let watches_build_script = is_local && HAS_ALL_PROBES;
    if let Some(host) = probe_host(rustc)
        && (host != Host::BuildScript || watches_build_script)
    {
        let expectation = plan.orders.expectation_for(rustc, scratch);
        comparable.linking(scratch).intercept(&mut command, rustc, host, expectation)?;
    }
    instrument_if_measured(&mut command, plan, rustc);
    note_package_of_out_dir(plan)?;

    if !is_local {
        call.note()?;
        return process::replace_with(command);
    }
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let words: Vec<OsString> = words.map(Into::into).collect();
    let compile = || compile_local_crate(comparable, command, rustc);
    let code = call.compile(&words, &PathPrefixes::new(&comparable.roots), compile)?;
    std::process::exit(code)
}

/// Cargo's call of the compiler, adapted to the purpose of the build but not yet instrumented.
fn compiler_command(plan: &Plan, rustc: &[OsString]) -> Result<Command> {
    let words = if !is_product(rustc) {
        rustc.to_vec()
    } else if let Some(comparable) = &plan.comparable {
        with_stable_symbols(comparable, rustc)
    } else if plan.is_for_call_graph {
        for_call_graph(rustc)
    } else {
        rustc.to_vec()
    };
    through_user_wrapper(plan, words)
}

fn through_user_wrapper(plan: &Plan, rustc: Vec<OsString>) -> Result<Command> {
    process::command(plan.user_wrapper.iter().map(OsString::from).chain(rustc))
}

fn instrument_if_measured(command: &mut Command, plan: &Plan, rustc: &[OsString]) {
    let Some(crate_name) = measured_crate(plan, rustc) else { return };
    command.args(&plan.flags);
    if plan.comparable.is_some() && HAS_ALL_PROBES {
        command.args(flags_for_panics(rustc));
    }
    // The coverage map must have the real paths.
    let has = |flag| rustc.iter().any(|word| word.to_string_lossy().starts_with(flag));
    if plan.has_remap_scope && has("--remap-path-prefix") && !has("--remap-path-scope") {
        command.arg("--remap-path-scope=macro,debuginfo,diagnostics");
    }
    // A linker drops the codegen units that nothing uses, and their code would go uncounted.
    if is_package_among(&plan.untested_dirs) {
        command.arg("-Ccodegen-units=1");
    }
    // A crate's name in this variable allows unstable flags for that crate alone.
    let is_unstable = plan.flags.iter().any(|flag| flag.starts_with("-Z"));
    if is_unstable && env::var_os("RUSTC_BOOTSTRAP").is_none_or(|value| value != "1") {
        command.env("RUSTC_BOOTSTRAP", crate_name);
    }
}

/// Writes down which package a build script's output belongs to, because cargo's files do not say.
fn note_package_of_out_dir(plan: &Plan) -> Result<()> {
    let Some(out_dir) = env::var_os("OUT_DIR") else { return Ok(()) };
    let Some(package_dir) = env::var_os("CARGO_MANIFEST_DIR") else { return Ok(()) };
    let note = Path::new(&out_dir).with_file_name(inputs::PACKAGE);
    if note.starts_with(&plan.target_dir) {
        fs_err::write(note, package_dir.as_encoded_bytes())?;
    }
    Ok(())
}

/// Runs the compiler, watching what procedural macros read, and returns its exit code.
fn compile_local_crate(
    comparable: &Comparable,
    mut command: Command,
    rustc: &[OsString],
) -> Result<i32> {
    if !macro_inputs::may_have_macros(rustc) {
        let status = command.status().map_err(|error| process::not_started(&command, &error))?;
        return Ok(status.code().unwrap_or(1));
    }
    let root = paths::canonical(&comparable.root);
    let top = git::top(&root).unwrap_or(&root);
    macro_inputs::compile(command, rustc, top.as_ref(), comparable.build_dir())
}

/// Whether the package being compiled is the user's, and not one that cargo has downloaded.
fn is_local_package(comparable: &Comparable) -> bool {
    let Some(directory) = env::var_os("CARGO_MANIFEST_DIR") else { return false };
    let is_in = |home| is_downloaded(directory.as_ref(), home, comparable.root.as_ref());
    !comparable.cargo_home().map(Path::new).is_some_and(is_in)
}

/// Whether a package lies where cargo keeps its downloads. The workspace at `root` can be anywhere in
/// cargo's `home`, even among those. <https://doc.rust-lang.org/cargo/guide/cargo-home.html#directories>
fn is_downloaded(package: &Path, home: &Path, root: &Path) -> bool {
    ["registry", "git"].map(|name| home.join(name)).iter().any(|downloads| {
        let is_member = root.starts_with(downloads) && package.starts_with(root);
        package.starts_with(downloads) && !is_member
    })
}

/// Replaces cargo's `-C metadata` with [`crate_identity`]. Cargo's value changes with any version or
/// dependency, and every symbol and `TypeId` of the crate changes with it.
/// <https://doc.rust-lang.org/rustc/codegen-options/index.html#metadata>
fn with_stable_symbols(comparable: &Comparable, rustc: &[OsString]) -> Vec<OsString> {
    let identity = crate_identity(comparable, rustc);
    let words = rustc.iter().map(|word| match word.to_str() {
        Some(word) if word.starts_with("metadata=") => format!("metadata={identity}").into(),
        _ => word.clone(),
    });
    words.chain(comparable.flags().into_iter().map(OsString::from)).collect()
}

/// A digest that tells the crate from all others in a program, and survives edits to manifests.
///
/// Features are no part of it, or a new one would change every `TypeId`. No program has one package
/// twice with different features.
fn crate_identity(comparable: &Comparable, rustc: &[OsString]) -> String {
    const KEYS: [&str; 3] = ["--crate-name", "--crate-type", "--target"];
    const PROFILE_OPTIONS: [&str; 3] = ["opt-level=", "panic=", "debuginfo="];

    let directory = Utf8PathBuf::from(env::var("CARGO_MANIFEST_DIR").unwrap_or_default());
    let words: Vec<_> = rustc.iter().filter_map(|word| word.to_str()).collect();
    let in_cargo_home = comparable.cargo_home().and_then(|home| directory.strip_prefix(home).ok());
    let (place, source) = match in_cargo_home {
        // A package from a registry or from git has its version in its path.
        Some(path) => (Some(path.to_string()), None),
        None => {
            let source = words.iter().find(|word| word.ends_with(".rs"));
            let source = source.map(|path| path.strip_prefix(directory.as_str()).unwrap_or(path));
            (paths::relative(&directory, &comparable.root), source)
        }
    };

    let mut settings = Vec::new();
    for (previous, word) in words.iter().zip(words.iter().skip(1)) {
        let is_profile = PROFILE_OPTIONS.iter().any(|option| word.starts_with(option));
        if KEYS.contains(previous) || is_profile || *word == "--test" {
            settings.push(*word);
        }
    }
    text::digest(serde_json::json!([place, source, settings]).to_string())
}

/// The probe notes a panic's calls by their addresses. Their lines are in the debug information,
/// and below `limited` that does not say which function was inlined.
/// <https://doc.rust-lang.org/rustc/codegen-options/index.html#debuginfo>
fn flags_for_panics(rustc: &[OsString]) -> Vec<&'static str> {
    let words = rustc.iter().filter_map(|word| word.to_str());
    let mut levels =
        words.filter_map(|word| word.trim_start_matches("-C").strip_prefix("debuginfo="));
    let has_full_debuginfo = matches!(levels.next_back(), Some("2" | "full"));
    let mut flags = vec!["-Cstrip=none", "-Csplit-debuginfo=off"];
    if !has_full_debuginfo {
        flags.push("-Cdebuginfo=limited");
    }
    flags
}

/// The name of the crate being compiled, if it is to be instrumented.
fn measured_crate(plan: &Plan, rustc: &[OsString]) -> Option<String> {
    let name = env::var("CARGO_CRATE_NAME").ok()?;
    let is_for_host = plan.names_target && !rustc.iter().any(|arg| arg == "--target");
    (is_product(rustc) && !is_for_host && is_package_among(&plan.manifest_dirs)).then_some(name)
}

/// Whether the package being compiled has one of these directories.
fn is_package_among(directories: &BTreeSet<Utf8PathBuf>) -> bool {
    env::var("CARGO_MANIFEST_DIR")
        .is_ok_and(|directory| directories.contains(Utf8Path::new(&directory)))
}

/// Whether cargo is compiling a crate other than a build script or a proc macro.
fn is_product(rustc: &[OsString]) -> bool {
    let has_type = |wanted| rustc.windows(2).any(|pair| pair == ["--crate-type", wanted]);
    // Cargo sets this for its own calls only, not for a build script that probes the compiler.
    let Ok(name) = env::var("CARGO_CRATE_NAME") else { return false };
    !has_type("proc-macro") && !arguments::is_build_script(rustc, &name)
}

/// The kind of crate being compiled, or `None` for a library, which gets no probe.
fn probe_host(rustc: &[OsString]) -> Option<Host> {
    if arguments::after(rustc, "--crate-type") == Some("proc-macro") {
        Some(Host::Macro)
    } else if !is_program(rustc) {
        None
    } else if is_product(rustc) {
        Some(Host::Program)
    } else {
        Some(Host::BuildScript)
    }
}

/// Whether rustc links an executable. For a test binary, cargo passes no `--crate-type`.
fn is_program(rustc: &[OsString]) -> bool {
    arguments::after(rustc, "--crate-type").is_none_or(|kind| kind == "bin")
}

/// Turns optimization off, and has a program's object file written in the program's place.
fn for_call_graph(rustc: &[OsString]) -> Vec<OsString> {
    let setting = |name| arguments::setting(rustc, name);
    let mut words = rustc.to_vec();
    words.push("-Copt-level=0".into());
    // Debug assertions are on by default at level 0, so our level would turn them on.
    // <https://doc.rust-lang.org/rustc/codegen-options/index.html#debug-assertions>
    if setting("opt-level").is_some_and(|level| level != "0")
        && setting("debug-assertions").is_none()
    {
        words.push("-Cdebug-assertions=off".into());
    }
    if let Some(program) = arguments::output(rustc)
        && is_program(rustc)
    {
        words.retain(|word| word != "--emit=dep-info,link");
        // rustc splits the value at commas, which the path above the workspace may hold.
        let relative = env::current_dir().ok().and_then(|cwd| pathdiff::diff_paths(&program, cwd));
        let object_file = relative.unwrap_or(program);
        words.push(format!("--emit=dep-info,obj={}", object_file.display()).into());
        words.push("-Ccodegen-units=1".into());
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workspace_in_cargos_home_is_not_taken_for_a_download() {
        for (package, root, expected) in [
            ("/home/registry/src/a", "/work", true),
            ("/home/git/checkouts/a", "/home", true),
            ("/home/member", "/home", false),
            ("/home/work/member", "/home/work", false),
            ("/home/registry/src/a", "/home/registry/src/a", false),
            ("/home/registry/src/b", "/home/registry/src/a", true),
        ] {
            let found = is_downloaded(package.as_ref(), "/home".as_ref(), root.as_ref());
            assert_eq!(found, expected, "{package} in {root}");
        }
    }
}
