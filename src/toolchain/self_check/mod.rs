//! The self-check. We rely on much that is not guaranteed: cargo's dep-info, libtest's table, the linker's
//! arguments, the C library and the kernel. So on each new machine we edit a tiny crate, and check that
//! `--changed` selects the tests that it must.

mod outcome;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use outcome::{Outcome, forget_outcome, outcome};
use serde::{Deserialize, Serialize};

use super::{process, secret, side_file};
use crate::error::{Error, Exit, Result};
use crate::model::digest;
use crate::{events, platform};

/// Set for the commands of a self-check, which must not start another.
const VARIABLE: &str = "COVREL_IN_SELF_CHECK";

const MANIFEST: &str = r#"
[package]
name = "self-check"
version = "0.0.0"
edition = "2021"
[lib]
path = "lib.rs"
[workspace]
"#;
const SOURCE: &str = include_str!("subject.rs");
/// The build script, which on purpose does not tell cargo of the file that it reads.
const SCRIPT: &str = r#"fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    println!("cargo:rustc-env=FROM_SCRIPT={}", std::fs::read_to_string("scripts.txt").unwrap());
}"#;
const DATA: [&str; 5] = ["included.txt", "read.txt", "measured.txt", "childs.txt", "by-c.txt"];
const SCRIPTS_DATA: &str = "scripts.txt";

/// Each test of the crate, and the kind of edit that must select it. There are two rounds, because the
/// edits of the second would also select some tests of the first, which would then prove nothing.
const ROUNDS: [&[(&str, &str)]; 2] = [
    &[
        ("inclusion", "files that are compiled in"),
        ("file", "files that tests read"),
        ("metadata", "sizes of files"),
        ("child", "files that other programs read"),
        ("foreign_function", "files that C code reads"),
    ],
    &[
        ("script", "files that build scripts read"),
        ("code", "compiled code"),
        ("declaration", "attributes of tests"),
        ("variable", "variables"),
    ],
];
/// A test that no edit affects.
const IDLE: &str = "idle";
/// A test that starts another program, and that no edit of the first round affects.
const STARTER: &str = "starter";
/// These tests get past the recorder as [`STARTER`] does, so they are selected whenever that is.
const PAST_RECORDER: [&str; 2] = ["child", "foreign_function"];

/// Replacing one of these programs calls for a new check.
const TOOLS: [&str; 6] = ["cargo-nextest", "cc", "clang", "ld", "ld.lld", "mold"];
const LINKER_VARIABLES: [&str; 2] = ["RUSTC", "LD_PRELOAD"];

#[derive(Clone, Serialize, Deserialize)]
pub struct Findings {
    pub observations: Vec<Observation>,
    /// Why a test that no edit affects is selected. It is empty if that test is skipped.
    pub takes_all_because: Vec<String>,
    /// Why an unaffected test that starts another program is selected, if only such tests are.
    pub takes_some_because: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Observation {
    pub of: String,
    /// Whether an edit of this kind selected its test.
    pub is_noticed: bool,
    /// Whether any other edit would have selected that test too.
    pub is_only_covered: bool,
}

impl Findings {
    pub fn missed(&self) -> Vec<&str> {
        let missed = self.observations.iter().filter(|observation| !observation.is_noticed);
        missed.map(|observation| observation.of.as_str()).collect()
    }
}

/// Returns the cached findings for this machine, or else runs the check. `toolchain` is a digest of the
/// compiler, its flags and its linker.
fn remembered_or_run(toolchain: &str) -> Result<Findings> {
    match cache_file(toolchain).and_then(|file| side_file::load(&file)) {
        Some(findings) => Ok(findings),
        None => run(toolchain),
    }
}

/// Runs the check, and caches its findings. A check that cannot run is tried again by the next command.
pub fn run(toolchain: &str) -> Result<Findings> {
    events::debug("running the self-check");
    let folder = tempfile::tempdir()?;
    let findings = Subject(folder.path()).check()?;
    if let Some(file) = cache_file(toolchain) {
        events::survive("remember the self-check", save(&file, &findings));
    }
    Ok(findings)
}

fn save(file: &Path, findings: &Findings) -> Result<()> {
    fs_err::create_dir_all(file.with_file_name(""))?;
    side_file::save(file, findings)
}

/// The file in the user's state directory that caches the findings. Its name is a digest of all that they
/// depend on.
fn cache_file(toolchain: &str) -> Option<PathBuf> {
    let folders: Vec<PathBuf> = std::env::split_paths(&std::env::var_os("PATH")?).collect();
    let on_path = |name: &str| {
        let name = format!("{name}{}", std::env::consts::EXE_SUFFIX);
        folders.iter().map(|folder| folder.join(&name)).find(|file| file.is_file())
    };
    let programs = TOOLS.map(on_path).into_iter().chain([std::env::current_exe().ok()]);
    let versions: Vec<_> = programs.map(|file| platform::file_version(&file?)).collect();
    let variables = LINKER_VARIABLES.map(std::env::var_os);
    let inputs = (toolchain, versions, variables, platform::system_version());
    let name = secret::key().seal("a self-check", digest(format!("{inputs:?}")));
    Some(secret::state_directory()?.join("checks").join(format!("{name:016x}")))
}

/// The folder of the tiny crate.
struct Subject<'a>(&'a Path);

impl Subject<'_> {
    fn check(&self) -> Result<Findings> {
        self.write("Cargo.toml", MANIFEST)?;
        self.write("lib.rs", SOURCE)?;
        self.write("build.rs", SCRIPT)?;
        self.write(SCRIPTS_DATA, "1")?;
        DATA.iter().try_for_each(|file| self.write(file, "1"))?;
        self.covrel(&["collect"], "1")?;

        // The first round edits only the data files.
        DATA.iter().try_for_each(|file| self.write(file, "22"))?;
        let first = self.taken("1")?;
        let takes_some = first.contains(STARTER) && !first.contains(IDLE);
        let takes_some_because = if takes_some { self.reasons(STARTER, "1")? } else { Vec::new() };

        // The second undoes that, and edits the script's input, the source and the variable.
        self.write(SCRIPTS_DATA, "22")?;
        DATA.iter().try_for_each(|file| self.write(file, "1"))?;
        let edited =
            SOURCE.replace("1 /* code */", "2").replace("\"1\" /* declaration */", "\"2\"");
        self.write("lib.rs", &edited)?;
        let second = self.taken("2")?;

        let takes_all = first.contains(IDLE) || second.contains(IDLE);
        let takes_all_because = if takes_all { self.reasons(IDLE, "2")? } else { Vec::new() };
        let mut observations = Vec::new();
        for (round, taken) in ROUNDS.iter().zip([first, second]) {
            observations.extend(round.iter().map(|&(test, of)| Observation {
                of: of.to_owned(),
                is_noticed: taken.contains(test),
                is_only_covered: taken.contains(IDLE)
                    || (takes_some && PAST_RECORDER.contains(&test)),
            }));
        }
        Ok(Findings { observations, takes_all_because, takes_some_because })
    }

    fn write(&self, file: &str, text: &str) -> Result<()> {
        Ok(fs_err::write(self.0.join(file), text)?)
    }

    /// The names of the tests that `--changed` selects, with `SELF_CHECK_VARIABLE` set to `variable`.
    fn taken(&self, variable: &str) -> Result<BTreeSet<String>> {
        let list = self.covrel(&["select", "--changed", "--format=list"], variable)?;
        Ok(list.lines().filter_map(|line| Some(line.split_once(' ')?.1.to_owned())).collect())
    }

    fn reasons(&self, test: &str, variable: &str) -> Result<Vec<String>> {
        let json = self.covrel(&["why", test, "--format=json"], variable)?;
        let json: serde_json::Value = serde_json::from_str(&json).map_err(Error::unfinished)?;
        let reasons = json["tests"][0]["reasons"].as_array().into_iter().flatten();
        Ok(reasons.filter_map(|reason| Some(reason["why"].as_str()?.to_owned())).collect())
    }

    /// Runs covrel on the crate. It starts in the user's directory, to get their toolchain and cargo configuration.
    fn covrel(&self, arguments: &[&str], variable: &str) -> Result<String> {
        let mut command = Command::new(process::own_executable()?);
        command.args(arguments).arg("--manifest-path").arg(self.0.join("Cargo.toml"));
        let is_set_by_nextest =
            |name: &std::ffi::OsString| name.to_string_lossy().starts_with("NEXTEST_");
        for name in std::env::vars_os().map(|(name, _)| name).filter(is_set_by_nextest) {
            command.env_remove(name);
        }
        command.env_remove("COVREL_PASSES");
        command.env(VARIABLE, "1").env("SELF_CHECK_VARIABLE", variable);
        // A wrapper such as sccache would cache this throwaway crate, and plays no part in what we check.
        command.env("RUSTC_WRAPPER", "").env("CARGO_TARGET_DIR", self.0.join("target"));
        let output = process::stdout(&mut command, "the self-check", Exit::Unfinished)?;
        Ok(String::from_utf8_lossy(&output).into_owned())
    }
}
