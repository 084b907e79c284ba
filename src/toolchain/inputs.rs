//! What a build read, as the compiler and the build scripts have told cargo, and as we have seen.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::side_file;

/// Cargo's directories in that of a profile, and how far down in each its records are.
const RECORDS: [(&str, usize); 3] = [("deps", 1), ("examples", 1), ("build", 2)];
/// Beside a crate's dep-info: the files and the variables that the compiler was seen to use.
pub const SEEN_BY_COMPILER: &str = "seen";
/// Beside a build script's `OUT_DIR`: the directory of its package.
pub const PACKAGE: &str = "package";

/// A relative path starts at the workspace root.
#[derive(Default)]
pub struct Inputs {
    /// Files and directories whose change makes cargo build again.
    pub files: BTreeSet<PathBuf>,
    /// Those of them that a build script has named. In a directory, cargo then ignores nothing.
    pub named: BTreeSet<PathBuf>,
    /// What the compiler has read in crates that may use procedural macros. Cargo may know nothing of it.
    pub untold: BTreeSet<PathBuf>,
    pub variables: BTreeSet<String>,
    /// Those of them that a procedural macro has asked for. Cargo may know nothing of these either.
    pub untold_variables: BTreeSet<String>,
}

impl Inputs {
    /// Of all that has been built under these directories of profiles, for this request or another.
    pub fn read(profiles: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut inputs = Self::default();
        for profile in profiles {
            for (name, depth) in RECORDS {
                let mut walk = ignore::WalkBuilder::new(profile.join(name));
                let files = walk.standard_filters(false).max_depth(Some(depth)).build().flatten();
                files.for_each(|file| inputs.add(file.path()));
            }
        }
        inputs
    }

    pub fn of_crate(dep_info: &Path) -> Self {
        let mut inputs = Self::default();
        inputs.add(dep_info);
        inputs.add(&dep_info.with_extension(SEEN_BY_COMPILER));
        inputs
    }

    /// What a build script has told cargo, given its `OUT_DIR`.
    pub fn of_script(out_dir: &Path) -> Self {
        let mut inputs = Self::default();
        inputs.add(&script_output(out_dir));
        inputs
    }

    fn add(&mut self, file: &Path) {
        let text = || fs_err::read_to_string(file).unwrap_or_default();
        match file.extension().and_then(|extension| extension.to_str()) {
            Some("d") => text().lines().for_each(|line| self.add_dep_info(line)),
            Some(SEEN_BY_COMPILER) => {
                let (files, variables): (Vec<PathBuf>, Vec<String>) =
                    side_file::load(file).unwrap_or_default();
                self.untold.extend(files);
                self.variables.extend(variables.clone());
                self.untold_variables.extend(variables);
            }
            None if file.ends_with("output") => {
                let package = fs_err::read_to_string(file.with_file_name(PACKAGE)).ok();
                self.add_script(&text(), package.as_deref().map(Path::new));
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
    out_dir.with_file_name("output")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_that_names_no_input_depends_on_all_of_its_package() {
        let files = |output| {
            let mut inputs = Inputs::default();
            inputs.add_script(output, Some("/p".as_ref()));
            Vec::from_iter(inputs.files.iter().map(|path| path.display().to_string()))
        };
        assert_eq!(files("cargo:rustc-env=A=b"), ["/p"]);
        assert_eq!(
            files("cargo::rerun-if-changed=a.c\ncargo:rerun-if-changed=/b"),
            ["/b", "/p/a.c"]
        );
        assert!(files("cargo:rerun-if-env-changed=CC").is_empty());
    }
}
