//! Probes: small object files that the linker puts into the user's programs. The other files of this
//! folder are their source, which the user's own compiler compiles.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::{Object, ObjectSymbol};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Exit, Result};
use crate::model::digest;
use crate::platform::{System, imports};
use crate::toolchain::process;

const BUILD_TIME: &str = include_str!("build_time.rs");

macro_rules! with_texts {
    ($($file:literal),*) => { [$(($file, include_str!($file))),*] };
}

const SOURCES: &[(&str, &str)] = &with_texts![
    "build_time.rs",
    "journal.rs",
    "linux/alone.rs",
    "linux/files.rs",
    "linux/kernel.rs",
    "linux/sockets.rs",
    "linux/start.rs",
    "linux/unwinding.rs",
    "linux/variables.rs",
    "macos.rs",
    "polled.rs",
    "precede.rs",
    "program.rs",
    "windows/calls.rs",
    "windows/imports.rs",
    "windows/paths.rs",
    "windows/start.rs"
];
const LAYOUT: (&str, &str) = ("layout.rs", include_str!("../../platform/shim/layout.rs"));

/// Whether the probe for macros and build scripts stands in for this function of the C library.
pub fn is_logged(function: &str) -> bool {
    let mut after_prefixes = BUILD_TIME.split("__wrap_").skip(1);
    after_prefixes
        .any(|rest| rest.strip_prefix(function).is_some_and(|rest| rest.starts_with(['(', ','])))
}

/// What a probe is linked into.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Host {
    /// A test binary, or a program that tests can start.
    Program,
    Macro,
    BuildScript,
}

#[derive(Serialize, Deserialize)]
pub struct Probe {
    system: System,
    host: Host,
    object: PathBuf,
    /// The system's functions whose calls the probe intercepts.
    wrapped: Vec<String>,
}

impl Probe {
    /// Compiles the probe, unless `cache` has it. Without a `target`, it is compiled for the compiler's host.
    pub fn new(
        system: System,
        host: Host,
        compiler: &str,
        target: Option<&str>,
        cache: &Path,
    ) -> Result<Self> {
        let object = cache.join(format!("probe-{:x}.o", digest(format!("{target:?} {host:?}"))));
        if !object.exists() {
            let mut rustc = Command::new(compiler);
            rustc.args(target.map(|target| format!("--target={target}")));
            compile(rustc, system, host, &object)?;
        }

        let bytes = fs_err::read(&object)?;
        let file = object::File::parse(&bytes[..]).map_err(Error::unfinished)?;
        // Mach-O puts an underscore before each name.
        let mark = if system == System::MacOs { "___real_" } else { "__wrap_" };
        let names = file.symbols().filter_map(|symbol| symbol.name().ok()?.strip_prefix(mark));
        Ok(Self { system, host, wrapped: names.map(str::to_owned).collect(), object })
    }

    /// The arguments that make the linker put this probe into a program.
    pub fn arguments(&self) -> Vec<OsString> {
        let flag = match (self.system, self.host) {
            (System::Linux, _) => {
                let wraps = self.wrapped.iter().map(|function| format!(",--wrap={function}"));
                Some(format!("-Wl{}", wraps.collect::<String>()))
            }
            (System::MacOs, Host::Program) => Some("-Wl,-e,___wrap_main".to_owned()),
            _ => None,
        };
        let mut arguments = vec![OsString::from(&self.object)];
        arguments.extend(flag.map(OsString::from));
        arguments
    }

    /// Whether the probe intercepts this function of the system, or it is harmless to miss its calls.
    pub fn knows(&self, function: &str) -> bool {
        self.wrapped.iter().any(|wrapped| wrapped == function)
            || imports::is_harmless(self.system, function)
    }

    /// Like [`Self::knows`], for a call that the standard library makes.
    pub fn knows_in_std(&self, function: &str) -> bool {
        self.knows(function) || imports::is_harmless_in_std(self.system, function)
    }

    /// Whether the probe notes calls on files, and on Linux can install the filter.
    pub fn has_recorder(&self) -> bool {
        match self.system {
            System::Linux => self.wrapped.iter().any(|function| function == "open64"),
            _ => !self.wrapped.is_empty(),
        }
    }
}

fn compile(mut rustc: Command, system: System, host: Host, object: &Path) -> Result<()> {
    let cache = object.with_file_name("");
    fs_err::create_dir_all(&cache)?;
    let directory = tempfile::tempdir_in(cache)?;
    for (name, text) in SOURCES.iter().chain([&LAYOUT]) {
        let file = directory.path().join(name);
        fs_err::create_dir_all(file.with_file_name(""))?;
        fs_err::write(file, text)?;
    }
    let (root, flags): (_, &[&str]) = match (system, host) {
        (System::Linux, Host::Program) => ("program.rs", &[]),
        (System::Linux, Host::Macro) => ("build_time.rs", &[]),
        (System::Linux, Host::BuildScript) => ("build_time.rs", &["--cfg=for_script"]),
        // These call through pointers, and unwinding from such a call would need symbols of std's.
        (_, Host::Program) => ("program.rs", &["-Cpanic=abort"]),
        (_, _) => ("program.rs", &["-Cpanic=abort", "--cfg=for_macro"]),
    };
    rustc.args(["--edition=2021", "--crate-name=probe", "--crate-type=lib", "--emit=obj"]);
    rustc.args(flags).args(["-O", "--out-dir"]).arg(directory.path());
    rustc.arg(directory.path().join(root));
    process::checked(rustc.output()?, "compiling the probe", Exit::BuildFailed)?;
    // Another crate's wrapper may have been quicker, and on Windows its file cannot be replaced while in use.
    match fs_err::rename(directory.path().join("probe.o"), object) {
        Err(error) if !object.exists() => Err(error.into()),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::llvm::code::imports_of_archive;
    use crate::platform::SYSTEM;

    /// If this fails, no test is skipped on a system without the kernel's watcher. Make the recorder
    /// intercept each new function that takes a path, an address or a program, and add the others to
    /// `platform/imports`.
    fn assert_knows_std(system: System, compiler: &str, target: &str, opener: &str) {
        let cache = tempfile::tempdir().unwrap();
        let probe = Probe::new(system, Host::Program, compiler, Some(target), cache.path());
        let probe = probe.unwrap();
        let mut rustc = Command::new(compiler);
        let folder = rustc.args(["--print=target-libdir", "--target", target]).output().unwrap();
        let files = fs_err::read_dir(String::from_utf8(folder.stdout).unwrap().trim()).unwrap();
        let mut names = BTreeSet::new();
        for file in files.map(|file| file.unwrap().path()) {
            let name = file.file_name().unwrap().to_string_lossy();
            let is_linked =
                ["libstd", "libtest-", "libpanic_"].iter().any(|prefix| name.starts_with(prefix));
            if is_linked && name.ends_with(".rlib") {
                names.extend(imports_of_archive(&fs_err::read(&file).unwrap()).unwrap());
            }
        }
        assert!(probe.has_recorder() && names.contains(opener) && !probe.knows("fopen"));
        names.retain(|name| !probe.knows_in_std(name));
        assert!(names.is_empty(), "{target}: {names:?}");

        // The probe must need no symbol from Rust's own libraries, because LTO can remove those.
        let bytes = fs_err::read(&probe.object).unwrap();
        let file = object::File::parse(&bytes[..]).unwrap();
        let needed = file.symbols().filter(ObjectSymbol::is_undefined);
        for name in needed.map(|symbol| symbol.name().unwrap()) {
            assert!(rustc_demangle::try_demangle(name).is_err(), "{target}: {name}");
        }
    }

    #[test]
    fn the_recorder_knows_each_function_that_the_compilers_libraries_import() {
        match (SYSTEM, std::env::consts::ARCH) {
            (System::Linux, "x86_64") => {
                assert_knows_std(SYSTEM, "rustc", "x86_64-unknown-linux-gnu", "open64");
            }
            (System::MacOs, "aarch64") => assert_knows_std(SYSTEM, "rustc", APPLE, "open"),
            (System::Windows, "x86_64") => assert_knows_std(SYSTEM, "rustc", MSVC, "CreateFileW"),
            _ => {}
        }
    }

    const APPLE: &str = "aarch64-apple-darwin";
    const MSVC: &str = "x86_64-pc-windows-msvc";

    #[test]
    #[ignore = "it takes the standard libraries of other systems, and .ci/run runs it with those"]
    fn the_recorders_of_other_systems_know_each_function_that_std_imports() {
        let compiler = std::env::var("COVREL_CROSS_RUSTC").unwrap_or_else(|_| "rustc".to_owned());
        assert_knows_std(System::MacOs, &compiler, APPLE, "open");
        assert_knows_std(System::Windows, &compiler, MSVC, "CreateFileW");
    }

    #[test]
    fn the_functions_that_count_as_logged_are_those_that_the_linker_wraps() {
        let cache = tempfile::tempdir().unwrap();
        if SYSTEM != System::Linux {
            return;
        }
        let probe = Probe::new(SYSTEM, Host::BuildScript, "rustc", None, cache.path()).unwrap();
        assert_eq!(probe.wrapped.len(), BUILD_TIME.matches("__wrap_").count());
        assert!(probe.wrapped.iter().all(|function| is_logged(function)));
        assert!(!is_logged("open") && !is_logged("posix_spawnp"));
    }
}
