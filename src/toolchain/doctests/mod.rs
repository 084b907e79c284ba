//! Runs doctests under nextest.
//!
//! Cargo and rustdoc compile them as `cargo test --doc` does, but we keep each program where rustdoc
//! would run it. nextest then gets a stand-in for a test binary, which lists them and starts one. So
//! they are ordered, watched, retried and reported as any other test is.

mod compile;
mod log;
mod records;
mod stand_in;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use camino::{Utf8Path, Utf8PathBuf};
use nextest_metadata::{BinaryListSummary, RustTestBinaryKind, RustTestBinarySummary};
use records::{
    COMPILED, CompiledDoctests, KEEPER, ORDERS, RUSTDOC, RustdocOrders, STAND_IN, executable,
};

use super::cargo_config::CargoConfig;
use super::inputs::Inputs;
use super::process::{self, Stdout};
use super::workspace::{Workspace, doctest_binary};
use super::wrapper::Instrumentation;
use super::{git, linker, paths, side_file};
use crate::error::{Error, Exit, Result};
use crate::model::{BuildSpec, digest};
use crate::{platform, text};

/// The minor version of the first Rust release in which rustdoc lets another program run the doctests.
const OLDEST_RUST: u32 = 88;

/// The doctests of a build.
#[derive(Default)]
pub struct Doctests {
    pub programs: Vec<Utf8PathBuf>,
    /// What rustdoc read in the repository to compile them. Folders and missing files are in `untold`.
    pub inputs: Inputs,
    stand_ins: Vec<RustTestBinarySummary>,
}

/// Acts as rustdoc, the keeper or the stand-in, if this process was started by one of those names.
pub fn main(own_name: &OsStr, args: &[OsString]) -> Option<Result<Exit>> {
    let path = Path::new(own_name);
    match path.file_stem()?.to_str()? {
        RUSTDOC => Some(compile::main(path, args)),
        KEEPER => Some(compile::keep(path, args)),
        STAND_IN => Some(stand_in::main(path.parent()?, args)),
        _ => None,
    }
}

/// Whether a function is defined in a doctest, which rustdoc compiles as the crate `rust_out`. Coverage
/// places such a function in the documentation.
pub fn is_test_code(symbol: &str) -> bool {
    crate::llvm::symbol::is_defined_in(symbol, "rust_out")
}

impl Doctests {
    /// Compiles the doctests that are not up to date, into directories under `home`.
    pub(super) fn build(
        workspace: &Workspace,
        (build, jobs): (&BuildSpec, Option<&str>),
        instrumentation: Option<&Instrumentation>,
        (home, scratch): (&Utf8Path, &Utf8Path),
    ) -> Result<Self> {
        let home = home.join(format!("doctests-{:x}", digest(build.compilation.shown().concat())));
        let mut doctests = Self::default();
        let mut directories = BTreeMap::new();
        let members = workspace.members().iter();
        for member in members.filter(|member| build.packages.contains(member.name.as_str())) {
            let Some((id, binary)) =
                member.targets.iter().find_map(|target| doctest_binary(member, target))
            else {
                continue;
            };
            let directory = home.join(member.name.as_str());
            doctests.stand_ins.push(RustTestBinarySummary {
                binary_id: id,
                binary_name: binary.name,
                package_id: member.id.to_string(),
                kind: RustTestBinaryKind::new(binary.kind),
                binary_path: directory.join(executable(STAND_IN)),
                build_platform: binary.platform,
            });
            directories.insert(member.name.to_string(), directory.into_std_path_buf());
        }
        if directories.is_empty() {
            return Ok(doctests);
        }

        let config = CargoConfig::with(&build.compilation)?;
        if config.rust_minor().is_some_and(|minor| minor < OLDEST_RUST) {
            return Err(Error::usage(format!("doctests need Rust 1.{OLDEST_RUST} or later"))
                .hint("leave out `--doctests`, and run them with `cargo test --doc`"));
        }
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let root = paths::canonical(workspace.root());
        let orders = RustdocOrders {
            top: git::top(&root).unwrap_or(&root).into(),
            target_dir: paths::canonical(workspace.target_dir()).into(),
            rustdoc: config.rustdoc(),
            flags: instrumentation.map(Instrumentation::doctest_flags).unwrap_or_default(),
            // Only on Linux do we see which files rustdoc reads. Elsewhere prints alone could miss an edit.
            linking: instrumentation
                .filter(|_| platform::HAS_ALL_PROBES)
                .and_then(|instrumentation| instrumentation.linking(scratch)),
            directories,
            jobs: jobs.and_then(|jobs| jobs.parse().ok()).unwrap_or(cores),
        };
        let mut command = process::cargo();
        workspace.options.apply(command.args(["test", "--doc"]));
        command.args(workspace.package_flags(&build.packages));
        command.args(build.compilation.cargo_flags()?).args(jobs.map(|jobs| format!("-j{jobs}")));
        if let Some(instrumentation) = instrumentation {
            instrumentation.apply(&mut command, scratch)?;
        }
        link(scratch.as_ref(), KEEPER)?;
        command.env("RUSTDOC", link(scratch.as_ref(), RUSTDOC)?);
        command.env(ORDERS, serde_json::to_string(&orders).map_err(Error::unfinished)?);
        let failed = || {
            Error::new(Exit::BuildFailed, "the doctests could not be built")
                .hint("mend what is reported above, then run this command again")
        };
        if !process::relayed(&mut command, Stdout::Relayed)?.status.success() {
            return Err(failed());
        }
        for stand_in in doctests.stand_ins.clone() {
            let directory = stand_in.binary_path.with_file_name("");
            let compiled: CompiledDoctests =
                side_file::load(directory.join(COMPILED).as_ref()).ok_or_else(failed)?;
            link(directory.as_ref(), STAND_IN)?;
            linker::mark_empty(stand_in.binary_path.as_ref())?;
            doctests.programs.extend(compiled.programs.iter().map(|name| directory.join(name)));
            doctests.inputs.is_partial |= compiled.read.is_partial;
            for path in compiled.read.stamps.into_keys() {
                let path = path.canonicalize().unwrap_or(path);
                if orders.is_source(&path) {
                    doctests.add_input(path);
                }
            }
        }
        Ok(doctests)
    }

    fn add_input(&mut self, path: PathBuf) {
        // Rustdoc does not say which variables a doctest compiles in, so we take every name that follows
        // `env!(` in the file.
        let text = fs_err::read_to_string(&path).unwrap_or_default();
        let named = text.split("env!(").skip(1).filter_map(|rest| rest.split('"').nth(1));
        let named =
            named.filter(|name| !name.starts_with("CARGO") && text::words(name).eq([*name]));
        self.inputs.variables.extend(named.map(str::to_owned));
        if path.is_file() {
            self.inputs.files.insert(path);
        } else {
            self.inputs.untold.insert(path);
        }
    }

    /// Adds the stand-ins to what nextest and cargo have said of a build. nextest refuses a filterset
    /// that names a binary for which cargo has no target.
    pub(super) fn introduce(
        &self,
        binaries: &mut BinaryListSummary,
        [of_nextest, of_cargo]: [&mut Vec<u8>; 2],
    ) -> serde_json::Result<()> {
        use serde_json::{Value, from_slice, json, to_vec};
        let mut listed: Value = from_slice(of_nextest)?;
        let mut metadata: Value = from_slice(of_cargo)?;
        for stand_in in &self.stand_ins {
            binaries.rust_binaries.insert(stand_in.binary_id.clone(), stand_in.clone());
            listed["rust-binaries"][stand_in.binary_id.as_str()] = json!(stand_in);
            let target = json!({
                "name": stand_in.binary_name, "kind": ["test"], "crate_types": ["bin"], "src_path": "",
            });
            let mut packages = metadata["packages"].as_array_mut().into_iter().flatten();
            let package = packages.find(|package| package["id"] == stand_in.package_id.as_str());
            if let Some(package) = package
                && let Some(targets) = package["targets"].as_array_mut()
            {
                targets.push(target);
            }
        }
        *of_nextest = to_vec(&listed)?;
        *of_cargo = to_vec(&metadata)?;
        Ok(())
    }
}

/// Makes our own executable available as `name` in `directory`, and returns that path.
fn link(directory: &Path, name: &str) -> Result<PathBuf> {
    let program = process::own_executable()?;
    let path = directory.join(executable(name));
    if !fs_err::read_link(&path).is_ok_and(|target| target == program) {
        let _ = fs_err::remove_file(&path);
        if platform::link_program(program.as_ref(), &path).is_err() {
            fs_err::copy(program, &path)?;
        }
    }
    Ok(path)
}
