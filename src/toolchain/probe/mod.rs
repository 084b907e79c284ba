//! Probes: small object files that the linker puts into the user's programs. The other files of this
//! folder are their source, which the user's own compiler compiles.

use std::path::{Path, PathBuf};
use std::process::Command;

use object::{Object, ObjectSymbol};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Exit, Result};
use crate::model::digest;
use crate::toolchain::process;

const SOURCES: [(&str, &str); 8] = [
    ("build_time.rs", include_str!("build_time.rs")),
    ("program.rs", include_str!("program.rs")),
    ("unwinding.rs", include_str!("unwinding.rs")),
    ("files.rs", include_str!("files.rs")),
    ("journal.rs", include_str!("journal.rs")),
    ("start.rs", include_str!("start.rs")),
    ("variables.rs", include_str!("variables.rs")),
    ("layout.rs", include_str!("../../platform/shim/layout.rs")),
];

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

    /// Whether it notes calls on files, and can install the filter.
    pub fn has_recorder(&self) -> bool {
        self.wrapped.iter().any(|function| function == "open64")
    }
}
