//! Probes: small object files that the linker puts into the user's programs. The other files of this
//! folder are their source, which the user's own compiler compiles.

use std::path::{Path, PathBuf};
use std::process::Command;

use object::{Object, ObjectSymbol};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Exit, Result};
use crate::model::digest;
use crate::platform::imports;
use crate::toolchain::process;

const BUILD_TIME: &str = include_str!("build_time.rs");
const SOURCES: [(&str, &str); 10] = [
    ("alone.rs", include_str!("alone.rs")),
    ("sockets.rs", include_str!("sockets.rs")),
    ("build_time.rs", BUILD_TIME),
    ("program.rs", include_str!("program.rs")),
    ("unwinding.rs", include_str!("unwinding.rs")),
    ("files.rs", include_str!("files.rs")),
    ("journal.rs", include_str!("journal.rs")),
    ("start.rs", include_str!("start.rs")),
    ("variables.rs", include_str!("variables.rs")),
    ("layout.rs", include_str!("../../platform/shim/layout.rs")),
];

/// Whether the probe for macros and build scripts stands in for this function of the C library.
pub fn is_logged(function: &str) -> bool {
    let mut wrappers = BUILD_TIME.split("__wrap_").skip(1);
    wrappers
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
    pub object: PathBuf,
    /// The functions that it stands in front of.
    wrapped: Vec<String>,
}

impl Probe {
    /// It is compiled once, and kept in `cache`.
    pub fn new(host: Host, compiler: &str, target: Option<&str>, cache: &Path) -> Result<Self> {
        let object = cache.join(format!("probe-{:x}.o", digest(format!("{target:?} {host:?}"))));
        if !object.exists() {
            fs_err::create_dir_all(cache)?;
            let directory = tempfile::tempdir_in(cache)?;
            for (name, text) in SOURCES {
                fs_err::write(directory.path().join(name), text)?;
            }
            let root = if host == Host::Program { "program.rs" } else { "build_time.rs" };
            let mut rustc = Command::new(compiler);
            rustc.args(["--edition=2021", "--crate-name=probe", "--crate-type=lib", "--emit=obj"]);
            rustc.args(["-O", "--out-dir"]).arg(directory.path()).arg(directory.path().join(root));
            rustc.args((host == Host::BuildScript).then_some("--cfg=for_script"));
            rustc.args(target.map(|target| format!("--target={target}")));
            process::checked(rustc.output()?, "compiling the probe", Exit::BuildFailed)?;
            fs_err::rename(directory.path().join("probe.o"), &object)?;
        }

        let bytes = fs_err::read(&object)?;
        let file = object::File::parse(&bytes[..]).map_err(Error::unfinished)?;
        let names = file.symbols().filter_map(|symbol| symbol.name().ok()?.strip_prefix("__wrap_"));
        Ok(Self { wrapped: names.map(str::to_owned).collect(), object })
    }

    /// For the linker's driver.
    pub fn flag(&self) -> String {
        let wraps = self.wrapped.iter().map(|function| format!(",--wrap={function}"));
        format!("-Wl{}", wraps.collect::<String>())
    }

    /// Whether a call of this function of the C library cannot get past it.
    pub fn knows(&self, function: &str) -> bool {
        self.wrapped.iter().any(|wrapped| wrapped == function) || imports::is_harmless(function)
    }

    /// Whether it notes calls on files, and can install the filter.
    pub fn has_recorder(&self) -> bool {
        self.wrapped.iter().any(|function| function == "open64")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::llvm::code::imports_of_archive;

    /// If this fails, no test is left out where the recorder is alone. Have it stand in for each new
    /// function that takes a path, an address or a program, and add the others to `platform/imports`.
    #[test]
    fn the_recorder_knows_each_function_that_the_compilers_libraries_import() {
        let cache = tempfile::tempdir().unwrap();
        if std::env::consts::ARCH != "x86_64" || std::env::consts::OS != "linux" {
            return;
        }
        let probe = Probe::new(Host::Program, "rustc", None, cache.path()).unwrap();
        let folder = Command::new("rustc").arg("--print=target-libdir").output().unwrap().stdout;
        let files = fs_err::read_dir(String::from_utf8(folder).unwrap().trim()).unwrap();
        let mut names = std::collections::BTreeSet::new();
        for file in files.map(|file| file.unwrap().path()) {
            let name = file.file_name().unwrap().to_string_lossy();
            let is_linked =
                ["libstd", "libtest-", "libpanic_"].iter().any(|it| name.starts_with(it));
            if is_linked && name.ends_with(".rlib") {
                names.extend(imports_of_archive(&fs_err::read(&file).unwrap()).unwrap());
            }
        }
        assert!(names.contains("open64") && !probe.knows("fopen"));
        names.retain(|name| !probe.knows(name) && !imports::is_std_opt_in(name));
        assert!(names.is_empty(), "{names:?}");
    }

    #[test]
    fn the_functions_that_count_as_logged_are_those_that_the_linker_wraps() {
        let cache = tempfile::tempdir().unwrap();
        if std::env::consts::OS != "linux" {
            return;
        }
        let probe = Probe::new(Host::BuildScript, "rustc", None, cache.path()).unwrap();
        assert_eq!(probe.wrapped.len(), BUILD_TIME.matches("__wrap_").count());
        assert!(probe.wrapped.iter().all(|function| is_logged(function)));
        assert!(!is_logged("open") && !is_logged("posix_spawnp"));
    }
}
