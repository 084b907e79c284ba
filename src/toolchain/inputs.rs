//! What a build read, as the compiler and the build scripts have told cargo, and as we have seen.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::reading::Used;
use super::side_file;

/// Beside a crate's dep-info, or a build script's `OUT_DIR`: the files and the variables that the
/// compiler or the script was seen to use.
pub const SEEN: &str = "seen";
/// Beside a build script's `OUT_DIR`: the directory of its package.
pub const PACKAGE: &str = "package";

/// A relative path starts at the workspace root.
#[derive(Default)]
pub struct Inputs {
    /// Files and directories whose change makes cargo build again.
    pub files: BTreeSet<PathBuf>,
    /// Those of them that a build script has named. In a directory, cargo then ignores nothing.
    pub named: BTreeSet<PathBuf>,
    /// What procedural macros and build scripts were seen to read. Cargo may know nothing of it.
    pub untold: BTreeSet<PathBuf>,
    pub variables: BTreeSet<String>,
    /// The same for variables. They are among the others too.
    pub untold_variables: BTreeSet<String>,
    /// See [`Used::is_assumed`].
    pub is_untold_assumed: bool,
    /// Those of each build script, by its `OUT_DIR`. They are not among the last two of the whole build.
    pub scripts: BTreeMap<PathBuf, Inputs>,
}

impl Inputs {
    /// Of all that has been built under these directories of profiles, for this request or another.
    pub fn read(profiles: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut inputs = Self::default();
        for profile in profiles {
            let mut folders = vec![profile.join("deps"), profile.join("examples")];
            // A unit's folder is `PACKAGE-HASH`, or in cargo's new layout `PACKAGE/HASH`.
            for package in entries(&profile.join("build")) {
                let units = entries(&package).into_iter().filter(|unit| is_hash(unit));
                for unit in units.chain([package.clone()]) {
                    let out_dir = unit.join("out");
                    if script_output(&out_dir).exists() {
                        inputs.add_run_of_script(out_dir);
                    } else {
                        folders.extend([out_dir, unit]);
                    }
                }
            }
            folders.iter().flat_map(|folder| entries(folder)).for_each(|file| inputs.add(&file));
        }
        inputs
    }

    fn add_run_of_script(&mut self, out_dir: PathBuf) {
        let script = Self::of_script(&out_dir);
        self.files.extend(script.files.iter().cloned());
        self.named.extend(script.named.iter().cloned());
        self.variables.extend(script.variables.iter().cloned());
        self.scripts.insert(out_dir, script);
    }

    pub fn of_crate(dep_info: &Path) -> Self {
        let mut inputs = Self::default();
        inputs.add(dep_info);
        inputs.add(&dep_info.with_extension(SEEN));
        inputs
    }

    /// What a build script has told cargo or was seen to read, given its `OUT_DIR`.
    pub fn of_script(out_dir: &Path) -> Self {
        let mut inputs = Self::default();
        if let Ok(output) = fs_err::read(script_output(out_dir)) {
            let package = fs_err::read_to_string(out_dir.with_file_name(PACKAGE)).ok();
            inputs.add_script(&String::from_utf8_lossy(&output), package.as_deref().map(Path::new));
        }
        inputs.add(&seen_of_script(out_dir));
        inputs
    }

    fn add(&mut self, file: &Path) {
        match file.extension().and_then(|extension| extension.to_str()) {
            Some("d") => {
                // Whoever finds no source among the inputs knows that we have not understood them.
                let bytes = fs_err::read(file).unwrap_or_default();
                String::from_utf8_lossy(&bytes).lines().for_each(|line| self.add_dep_info(line));
            }
            Some(SEEN) => {
                let Used { files, variables, is_assumed } =
                    side_file::load(file).unwrap_or_default();
                self.is_untold_assumed |= is_assumed;
                self.untold.extend(files);
                self.variables.extend(variables.clone());
                self.untold_variables.extend(variables);
            }
            _ => {}
        }
    }

    fn add_dep_info(&mut self, line: &str) {
        match (line.strip_prefix("# env-dep:"), line.strip_suffix(':')) {
            (Some(rest), _) => self.variables.extend(rest.split('=').next().map(str::to_owned)),
            (_, Some(path)) => _ = self.files.insert(path.replace("\\ ", " ").into()),
            _ => {}
        }
    }

    fn add_script(&mut self, output: &str, package: Option<&Path>) {
        let lines = output.lines().filter_map(|line| line.trim().strip_prefix("cargo:"));
        let mut names_inputs = false;
        for (key, value) in lines.filter_map(|line| line.trim_start_matches(':').split_once('=')) {
            match key {
                "rerun-if-changed" => {
                    let path = package.map(|package| package.join(value));
                    self.files.extend(path.clone());
                    self.named.extend(path);
                }
                "rerun-if-env-changed" => _ = self.variables.insert(value.to_owned()),
                _ => continue,
            }
            names_inputs = true;
        }
        // Cargo runs such a script again when anything in its package has changed.
        self.files.extend(package.filter(|_| !names_inputs).map(Path::to_owned));
    }
}

/// The file in which cargo keeps what the build script with this `OUT_DIR` has printed.
pub fn script_output(out_dir: &Path) -> PathBuf {
    let in_new_layout = out_dir.with_file_name("run").join("stdout");
    if in_new_layout.exists() { in_new_layout } else { out_dir.with_file_name("output") }
}

pub fn seen_of_script(out_dir: &Path) -> PathBuf {
    out_dir.with_file_name("script").with_extension(SEEN)
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs_err::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn is_hash(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().iter().all(u8::is_ascii_hexdigit))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_that_names_no_input_depends_on_all_of_its_package() {
        let files = |output| {
            let mut inputs = Inputs::default();
            inputs.add_script(output, Some("/p".as_ref()));
            inputs.files.into_iter().collect::<Vec<_>>()
        };
        assert_eq!(files("cargo:rustc-env=A=b"), [Path::new("/p")]);
        assert_eq!(
            files("cargo::rerun-if-changed=a.c\ncargo:rerun-if-changed=/b"),
            ["/b", "/p/a.c"].map(Path::new)
        );
        assert!(files("cargo:rerun-if-env-changed=CC").is_empty());
    }
}
