//! What a build read, as the compiler and the build scripts have told cargo, and as we have seen.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::reading::Used;
use super::side_file;

/// The extension of a file beside a crate's dep-info, or beside a build script's `OUT_DIR`. It lists the
/// files and the variables that the compiler or the script was seen to use.
pub const SEEN: &str = "seen";
/// A file beside a build script's `OUT_DIR`, which holds the directory of the script's package.
pub const PACKAGE: &str = "package";

/// The files and variables that a build depends on. A relative path starts at the workspace root.
#[derive(Default)]
pub struct Inputs {
    /// Files and directories whose change makes cargo rebuild.
    pub files: BTreeSet<PathBuf>,
    /// The files among those that a build script has named with `rerun-if-changed`. In a directory that
    /// is so named, cargo ignores no file.
    pub named: BTreeSet<PathBuf>,
    /// What procedural macros and build scripts were seen to read. Cargo may know nothing of it.
    pub untold: BTreeSet<PathBuf>,
    pub variables: BTreeSet<String>,
    /// The variables that macros and build scripts were seen to read. They are in [`Self::variables`] too.
    pub untold_variables: BTreeSet<String>,
    /// See [`Used::is_assumed`].
    pub is_untold_assumed: bool,
    /// The inputs of each build script, by its `OUT_DIR`. A script's untold files and variables are only
    /// here, and not in the fields above.
    pub scripts: BTreeMap<PathBuf, Inputs>,
    /// Whether there may be more inputs than these, which we could not see.
    pub is_partial: bool,
    /// A [`SEEN`] file that cannot be read. The other fields then lack what it listed.
    pub damaged: Option<PathBuf>,
}

impl Inputs {
    /// The inputs of all that has been built in these profile directories, for this request or another.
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
            for file in folders.iter().flat_map(|folder| entries(folder)) {
                inputs.add(&file);
            }
        }
        inputs
    }

    fn add_run_of_script(&mut self, out_dir: PathBuf) {
        let script = Self::of_script(&out_dir);
        self.files.extend(script.files.iter().cloned());
        self.named.extend(script.named.iter().cloned());
        self.variables.extend(script.variables.iter().cloned());
        self.damaged = self.damaged.take().or(script.damaged.clone());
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
                // An unreadable file gives no source, from which callers tell that the inputs are unknown.
                let bytes = fs_err::read(file).unwrap_or_default();
                for line in String::from_utf8_lossy(&bytes).lines() {
                    self.add_dep_info(line);
                }
            }
            Some(SEEN) => {
                let Some(Used { files, variables, is_assumed }) = side_file::load(file) else {
                    // A crate without procedural macros has no such file.
                    if file.exists() {
                        self.damaged = Some(file.to_owned());
                    }
                    return;
                };
                self.is_untold_assumed |= is_assumed;
                self.untold.extend(files);
                self.variables.extend(variables.clone());
                self.untold_variables.extend(variables);
            }
            _ => {}
        }
    }

    /// Reads one line of rustc's dep-info. Each input has a line `PATH:` or `# env-dep:NAME=VALUE`.
    /// <https://doc.rust-lang.org/rustc/command-line-arguments.html#--emit-specifies-the-types-of-output-files-to-generate>
    fn add_dep_info(&mut self, line: &str) {
        if let Some(variable) = line.strip_prefix("# env-dep:") {
            let name = variable.split_once('=').map_or(variable, |(name, _)| name);
            self.variables.insert(name.to_owned());
        } else if let Some(path) = line.strip_suffix(':') {
            self.files.insert(path.replace("\\ ", " ").into());
        }
    }

    /// Reads what a build script has printed.
    /// <https://doc.rust-lang.org/cargo/reference/build-scripts.html#change-detection>
    fn add_script(&mut self, output: &str, package: Option<&Path>) {
        let lines = output.lines().filter_map(|line| line.trim().strip_prefix("cargo:"));
        let mut names_inputs = false;
        for (key, value) in lines.filter_map(|line| line.trim_start_matches(':').split_once('=')) {
            match key {
                "rerun-if-changed" => {
                    if let Some(package) = package {
                        self.files.insert(package.join(value));
                        self.named.insert(package.join(value));
                    }
                }
                "rerun-if-env-changed" => {
                    self.variables.insert(value.to_owned());
                }
                _ => continue,
            }
            names_inputs = true;
        }
        // If a script names no input, cargo reruns it when any file in its package has changed.
        if !names_inputs && let Some(package) = package {
            self.files.insert(package.to_owned());
        }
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
    fn a_damaged_list_of_what_was_read_is_not_taken_for_an_empty_one() {
        let profile = tempfile::tempdir().unwrap();
        let unit = profile.path().join("build/a-0123");
        fs_err::create_dir_all(&unit).unwrap();
        fs_err::write(unit.join("output"), "").unwrap();
        let damaged = || Inputs::read([profile.path().to_owned()]).damaged;
        assert_eq!(damaged(), None);

        let seen = seen_of_script(&unit.join("out"));
        side_file::save(&seen, &Used::default()).unwrap();
        assert_eq!(damaged(), None);
        fs_err::write(&seen, "").unwrap();
        assert_eq!(damaged(), Some(seen));
    }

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
