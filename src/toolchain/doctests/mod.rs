//! Doctests as tests of nextest's.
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
use records::{COMPILED, Compiled, KEEPER, ORDERS, Orders, RUSTDOC, STAND_IN, executable};

use super::cargo_config::CargoConfig;
use super::inputs::Inputs;
use super::process::{self, Stdout};
use super::workspace::{Workspace, doctest_binary};
use super::wrapper::Instrumentation;
use super::{git, linker, paths, side_file};
use crate::error::{Error, Exit, Result};
use crate::model::{BuildSpec, digest};
use crate::{platform, text};

/// The first release in which rustdoc lets another program run the doctests.
const OLDEST_RUST: u32 = 88;

/// The doctests of a build.
#[derive(Default)]
pub struct Doctests {
    pub programs: Vec<Utf8PathBuf>,
    /// What compiling them has read in the repository. Folders and missing files are `untold`.
    pub inputs: Inputs,
    stand_ins: Vec<RustTestBinarySummary>,
}

/// `None` unless this process was started by one of our names.
pub fn main(own_name: &OsStr, args: &[OsString]) -> Option<Result<Exit>> {
    let path = Path::new(own_name);
    match path.file_stem()?.to_str()? {
        RUSTDOC => Some(compile::main(path, args)),
        KEEPER => Some(compile::keep(path, args)),
        STAND_IN => Some(stand_in::main(path.parent()?, args)),
        _ => None,
    }
}

/// Whether a function is a doctest's own. Its place is then given as that of the documentation.
pub fn is_test_code(symbol: &str) -> bool {
    crate::llvm::symbol::is_defined_in(symbol, "rust_out")
}

impl Doctests {
    /// Compiles those that are not up to date, into directories under `home`.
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
            let Some((id, own)) =
                member.targets.iter().find_map(|target| doctest_binary(member, target))
            else {
                continue;
            };
            let directory = home.join(member.name.as_str());
            doctests.stand_ins.push(RustTestBinarySummary {
                binary_id: id,
                binary_name: own.name,
                package_id: member.id.to_string(),
                kind: RustTestBinaryKind::new(own.kind),
                binary_path: directory.join(executable(STAND_IN)),
                build_platform: own.platform,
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
        let orders = Orders {
            top: git::top(&root).unwrap_or(&root).into(),
            target_dir: paths::canonical(workspace.target_dir()).into(),
            rustdoc: config.rustdoc(),
            flags: instrumentation.map(Instrumentation::doctest_flags).unwrap_or_default(),
            // What rustdoc reads is seen only on Linux, and without that the prints would not be enough.
            linking: instrumentation
                .filter(|_| platform::HAS_ALL_PROBES)
                .and_then(|build| build.linking(scratch)),
            directories,
            jobs: jobs.and_then(|jobs| jobs.parse().ok()).unwrap_or(cores),
        };
        let mut command = process::cargo();
        workspace.options.apply(command.args(["test", "--doc"]));
        command.args(workspace.package_flags(&build.packages));
        command.args(build.compilation.cargo_flags()?).args(jobs.map(|jobs| format!("-j{jobs}")));
        instrumentation.map_or(Ok(()), |build| build.apply(&mut command, scratch))?;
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
            let compiled: Compiled =
                side_file::load(directory.join(COMPILED).as_ref()).ok_or_else(failed)?;
            link(directory.as_ref(), STAND_IN)?;
            linker::mark_empty(stand_in.binary_path.as_ref())?;
            doctests.programs.extend(compiled.programs.iter().map(|name| directory.join(name)));
            let read = compiled.read.into_keys().map(|path| path.canonicalize().unwrap_or(path));
            read.filter(|path| orders.is_source(path)).for_each(|path| doctests.add_input(path));
        }
        Ok(doctests)
    }

    fn add_input(&mut self, path: PathBuf) {
        // Rustdoc does not say which variables a doctest compiles in, so we take all that it may.
        let text = fs_err::read_to_string(&path).unwrap_or_default();
        let named = text.split("env!(").skip(1).filter_map(|rest| rest.split('"').nth(1));
        let named =
            named.filter(|name| !name.starts_with("CARGO") && text::words(name).eq([*name]));
        self.inputs.variables.extend(named.map(str::to_owned));
        let inputs = &mut self.inputs;
        if path.is_file() { &mut inputs.files } else { &mut inputs.untold }.insert(path);
    }

    /// Adds the stand-ins to what nextest and cargo have said of a build. nextest refuses a filterset
    /// that names a binary for which cargo has no target.
    pub(super) fn introduce(
        &self,
        binaries: &mut BinaryListSummary,
        [of_nextest, of_cargo]: [&mut Vec<u8>; 2],
    ) -> serde_json::Result<()> {
        use serde_json::{Value, from_slice, json, to_vec};
        let (mut listed, mut metadata): (Value, Value) =
            (from_slice(of_nextest)?, from_slice(of_cargo)?);
        for own in &self.stand_ins {
            binaries.rust_binaries.insert(own.binary_id.clone(), own.clone());
            listed["rust-binaries"][own.binary_id.as_str()] = json!(own);
            let target = json!({
                "name": own.binary_name, "kind": ["test"], "crate_types": ["bin"], "src_path": "",
            });
            let mut packages = metadata["packages"].as_array_mut().into_iter().flatten();
            let package = packages.find(|package| package["id"] == own.package_id.as_str());
            let targets = package.and_then(|package| package["targets"].as_array_mut());
            targets.into_iter().for_each(|targets| targets.push(target.clone()));
        }
        (*of_nextest, *of_cargo) = (to_vec(&listed)?, to_vec(&metadata)?);
        Ok(())
    }
}

/// Gives this program another name.
fn link(directory: &Path, name: &str) -> Result<PathBuf> {
    let own = process::own_executable()?;
    let path = directory.join(executable(name));
    if !fs_err::read_link(&path).is_ok_and(|target| target == own) {
        let _ = fs_err::remove_file(&path);
        platform::link_program(own.as_ref(), &path)
            .or_else(|_| fs_err::copy(own, &path).map(drop))?;
    }
    Ok(path)
}
