//! `llvm-profdata` and `llvm-cov`: the slow way to read profiles, which knows every format.

use std::path::{Path, PathBuf};
use std::process::Command;

use camino::{Utf8Path, Utf8PathBuf};

use super::cargo_config::CargoConfig;
use super::process;
use crate::error::{Error, Exit, Result};

pub struct LlvmTools {
    profdata: PathBuf,
    cov: PathBuf,
}

impl LlvmTools {
    /// Finds the tools whose LLVM is the compiler's, since formats change between versions.
    pub fn find(config: &CargoConfig) -> Result<Self> {
        let version = config.ask_rustc("-vV")?;
        let major = version
            .split_once("LLVM version: ")
            .and_then(|(_, rest)| rest.split('.').next())
            .unwrap_or("");
        let bundled =
            Path::new(config.ask_rustc("--print=target-libdir")?.trim_end()).with_file_name("bin");
        let find = |name: &str, variable| {
            if let Some(tool) = std::env::var_os(variable) {
                return Ok(PathBuf::from(tool));
            }
            let candidates = [bundled.join(name), format!("{name}-{major}").into(), name.into()];
            let found = candidates.into_iter().find(|tool| has_major_version(tool, major));
            found.ok_or_else(|| {
                Error::unfinished(format!("`{name}` for LLVM {major} was not found")).hint(format!(
                    "run `rustup component add llvm-tools`, or set {variable} to its path"
                ))
            })
        };
        Ok(Self {
            profdata: find("llvm-profdata", "LLVM_PROFDATA")?,
            cov: find("llvm-cov", "LLVM_COV")?,
        })
    }

    /// Merges `profiles`, and exports the coverage of `programs` as JSON. Without profiles, every count
    /// is zero. <https://llvm.org/docs/CommandGuide/llvm-cov.html#llvm-cov-export>
    pub fn export(
        &self,
        profiles: &[PathBuf],
        programs: &[Utf8PathBuf],
        scratch: &Utf8Path,
    ) -> Result<Vec<u8>> {
        let merged = scratch.join("merged.profdata");
        let empty = scratch.join("empty.proftext");
        fs_err::write(&empty, "")?;
        let mut merge = Command::new(&self.profdata);
        merge.args(["merge", "-sparse", "-o"]).arg(&merged).arg(empty).args(profiles);
        process::stdout(&mut merge, "llvm-profdata", Exit::Unfinished)?;

        let mut export = Command::new(&self.cov);
        export.args(["export", "--skip-expansions", "--instr-profile"]).arg(merged);
        export.args(programs.iter().flat_map(|program| ["--object", program.as_str()]));
        process::stdout(&mut export, "llvm-cov", Exit::Unfinished)
    }
}

fn has_major_version(tool: &Path, major: &str) -> bool {
    let Ok(output) = process::output(Command::new(tool).arg("--version")) else { return false };
    String::from_utf8_lossy(&output.stdout).contains(&format!("version {major}."))
}
