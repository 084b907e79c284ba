//! What a command tells the rustc wrapper about a build. It is passed as a JSON file.

use std::collections::BTreeSet;
use std::path::Path;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use crate::platform::{SYSTEM, System};
use crate::toolchain::cargo_config::CargoConfig;
use crate::toolchain::linker::Linking;
use crate::toolchain::skipping::Orders;

/// With this, the symbol of a generic function's instance names its type arguments.
/// <https://doc.rust-lang.org/rustc/symbol-mangling/v0.html>
pub const V0_MANGLING: &str = "-Csymbol-mangling-version=v0";

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub target_dir: Utf8PathBuf,
    /// The directories of the packages that get [`Self::flags`].
    pub manifest_dirs: BTreeSet<Utf8PathBuf>,
    /// The packages among those whose library has no unit-test binary, which would hold all its code.
    pub untested_dirs: BTreeSet<Utf8PathBuf>,
    pub flags: Vec<String>,
    pub user_wrapper: Option<String>,
    pub is_for_call_graph: bool,
    /// The build has `--target`, so a crate compiled without it only serves the build.
    pub names_target: bool,
    /// Whether the compiler knows `--remap-path-scope`.
    pub has_remap_scope: bool,
    pub comparable: Option<Comparable>,
    pub orders: Orders,
}

/// The settings of a build whose compiled code is to be compared with that of another build.
#[derive(Serialize, Deserialize)]
pub struct Comparable {
    /// The workspace root.
    pub root: Utf8PathBuf,
    /// The build directory, cargo's home and the workspace root. See [`Linking::roots`].
    pub roots: Vec<String>,
    cache: Utf8PathBuf,
    /// Whether the compiler knows `-C relro-level`, and the system has a use for it.
    has_relro: bool,
}

impl Comparable {
    pub fn new(root: &Utf8Path, build_dir: &Utf8Path, config: &CargoConfig) -> Self {
        Self {
            root: root.to_owned(),
            roots: vec![build_dir.to_string(), config.home().to_string(), root.to_string()],
            cache: build_dir.join("code"),
            has_relro: SYSTEM == System::Linux
                && config.rust_minor().is_some_and(|minor| minor >= 79),
        }
    }

    pub fn build_dir(&self) -> &Path {
        self.roots[0].as_ref()
    }

    pub fn cargo_home(&self) -> Option<&str> {
        self.roots.get(1).map(String::as_str)
    }

    pub fn linking(&self, scratch: &Path) -> Linking {
        Linking {
            roots: self.roots.clone(),
            cache: self.cache.clone().into(),
            scratch: scratch.to_owned(),
            uncached_dir: None,
        }
    }

    /// The compiler flags that keep a function's symbol and code the same from build to build.
    pub fn flags(&self) -> Vec<&'static str> {
        let mut flags = vec![V0_MANGLING];
        // With full RELRO, a call to another crate has other bytes than a call within the crate. Which
        // crate holds an instance of a generic function changes with unrelated code.
        // <https://doc.rust-lang.org/rustc/codegen-options/index.html#relro-level>
        if self.has_relro {
            flags.push("-Crelro-level=partial");
        }
        flags
    }
}
