//! The states of a build's inputs: recording them, and comparing recorded ones with what is there now.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use camino::{Utf8Path, Utf8PathBuf};

use super::blueprint::Blueprint;
use crate::model::{Access, MISSING, State, digest};
use crate::passes::Present;
use crate::passes::proofs::{ContentId, Input, InputStates, Witness};
use crate::text;
use crate::toolchain::inputs::{Inputs, script_output};
use crate::toolchain::{git, paths, secret};

pub struct InputReader<'a> {
    blueprint: &'a Blueprint,
    pub present: &'a mut Present,
    /// See [`Self::changed_in`].
    changed: BTreeMap<ContentId, Vec<&'a Input>>,
}

impl<'a> InputReader<'a> {
    pub fn new(blueprint: &'a Blueprint, present: &'a mut Present) -> Self {
        Self { blueprint, present, changed: BTreeMap::new() }
    }

    /// Whether each input is still in its recorded state.
    pub fn hold(&mut self, states: &InputStates) -> bool {
        states.iter().all(|(input, state)| self.holds(input, *state))
    }

    pub fn has_same_components(&mut self, witness: &Witness) -> bool {
        witness.components.iter().all(|used| self.changed_in(used.state).is_empty())
    }

    /// Whether all that has changed in a witness's components shows in outlines, or in what a build
    /// script gives.
    pub fn outlines_can_tell(&mut self, witness: &Witness) -> bool {
        witness.components.iter().all(|used| {
            self.changed_in(used.state).iter().all(|input| match input {
                Input::ScriptOutput(_) => true,
                Input::Native(_) => false,
                _ => !used.is_hidden,
            })
        })
    }

    /// Those inputs of a stored component that have changed.
    pub fn changed_in(&mut self, component: ContentId) -> &[&'a Input] {
        if !self.changed.contains_key(&component) {
            let inputs = &self.blueprint.known.components[&component].inputs;
            let changed = inputs.iter().filter(|(input, state)| !self.holds(input, **state));
            let changed = changed.map(|(input, _)| input).collect();
            self.changed.insert(component, changed);
        }
        &self.changed[&component]
    }

    fn holds(&mut self, input: &Input, state: State) -> bool {
        let digest = match input {
            Input::File(path) | Input::Native(path) => {
                self.present.files.digest(path.as_ref(), Access::Opened)
            }
            Input::Variable(name) => return self.present.variable_state(name) == state,
            Input::Package(folder) => self.package_digest(folder),
            Input::ScriptOutput(out_dir) => self.output_digest(out_dir),
        };
        state.holds(input.path().unwrap_or_default(), digest, secret::key())
    }

    /// The present state of each input. `None` if one was written since the source was read, as the build may
    /// then have met either state.
    pub fn states(&mut self, inputs: impl IntoIterator<Item = Input>) -> Option<InputStates> {
        let states = inputs.into_iter().map(|input| {
            let state = self.state(&input);
            (state != State::Unsettled).then_some((input, state))
        });
        states.collect()
    }

    fn state(&mut self, input: &Input) -> State {
        let source = self.present.source();
        match input {
            Input::File(path) | Input::Native(path) => {
                let exists = self.present.files.root.join(path).symlink_metadata().is_ok();
                if exists {
                    self.present.input_state(path, source.scanned_at)
                } else {
                    State::Missing
                }
            }
            Input::Variable(name) => self.present.variable_state(name),
            Input::Package(folder) => {
                let digest = self.package_digest(folder);
                State::new("", digest, source.has_private_part(), secret::key())
            }
            Input::ScriptOutput(out_dir) => {
                let is_private = self.present.privacy.has_private_input;
                match self.output_digest(out_dir) {
                    MISSING => State::Unsettled,
                    digest => State::new("", digest, is_private, secret::key()),
                }
            }
        }
    }

    fn package_digest(&self, folder: &str) -> u64 {
        let files = self.present.source().hashes.iter();
        let within = files.filter(|(path, _)| Utf8Path::new(path).starts_with(folder));
        digest(within.map(|(path, hash)| format!("{path} {hash}\n")).collect::<String>())
    }

    /// A digest of what a build script has told cargo, and of the files in its `OUT_DIR`.
    fn output_digest(&mut self, out_dir: &str) -> u64 {
        let out_dir = self.blueprint.build_dir.join(out_dir);
        let Ok(printed) = fs_err::read(script_output(out_dir.as_ref())) else { return MISSING };
        let printed = self.blueprint.roots.strip(&printed);
        let lines = printed.split(|&byte| byte == b'\n');
        let told = lines.filter(|line| line.trim_ascii_start().starts_with(b"cargo:"));
        let mut sum = digest(told.collect::<Vec<_>>().join(&b'\n'));
        for file in files_under(out_dir.as_ref()).into_iter().filter(|path| !path.is_dir()) {
            let contents = self.present.files.digest(&file, Access::Opened);
            let name = file.strip_prefix(&out_dir).unwrap_or(&file);
            // A sum does not depend on the order in which the files are listed.
            sum = sum.wrapping_add(digest(format!("{name:?} {contents}")));
        }
        sum
    }

    /// What the compiler has read for a crate.
    pub fn of_crate(&self, read: &Inputs) -> Vec<Input> {
        let files = read.files.iter().chain(&read.untold).flat_map(|path| self.names_of(path));
        let with_rivals = files.flat_map(|name| rival_module_file(&name).into_iter().chain([name]));
        with_rivals.map(Input::File).chain(variables(read)).collect()
    }

    /// What a build script has read or named. If it names nothing, that is all of its package.
    pub fn of_script(&self, told: &Inputs) -> Vec<Input> {
        let target_dir = &self.present.files.target_dir;
        // Cargo scans a folder that `rerun-if-changed` names.
        // <https://doc.rust-lang.org/cargo/reference/build-scripts.html#rerun-if-changed>
        let named = told
            .named
            .iter()
            .flat_map(|path| if path.is_dir() { files_under(path) } else { vec![path.clone()] });
        let named = named.filter(|path| !path.starts_with(target_dir));
        let packages = told.files.difference(&told.named).flat_map(|folder| self.names_of(folder));
        let files = named.chain(told.untold.iter().cloned());
        let files = files.flat_map(|path| self.names_of(&path)).map(Input::File);
        files.chain(packages.map(Input::Package)).chain(variables(told)).collect()
    }

    /// The libraries and linker scripts in the repository, among these files and in these folders.
    pub fn of_linker(&self, paths: &[PathBuf]) -> Vec<Input> {
        let root = &self.present.files.root;
        let top = git::top(root).unwrap_or(root);
        let mut files = Vec::new();
        for path in paths.iter().filter(|path| path.starts_with(top)) {
            let entries = fs_err::read_dir(path).into_iter().flatten().flatten();
            files.extend(entries.map(|entry| entry.path()).filter(|file| file.is_file()));
            files.push(path.clone());
        }
        files.retain(|file| file.extension().is_none_or(|extension| extension != "rs"));
        files.iter().flat_map(|file| self.names_of(file)).map(Input::Native).collect()
    }

    /// The names under which a file is an input: its real path, and its path as it was given, since a link
    /// on the way may come to lead elsewhere. A file in our build's directory or in cargo's home has none.
    pub fn names_of(&self, path: &Path) -> Vec<String> {
        let root = &self.present.files.root;
        let given = root.join(text::name_of(path.as_os_str().as_encoded_bytes()));
        let Blueprint { build_dir, home, .. } = self.blueprint;
        if given.starts_with(build_dir) || given.starts_with(home) && !root.starts_with(home) {
            return Vec::new();
        }
        let name = |path: Utf8PathBuf| match path.strip_prefix(root) {
            Ok(within) => within.to_string(),
            Err(_) => self.present.files.name_of(path.as_ref()).unwrap_or(path.into_string()),
        };
        let mut names = vec![name(paths::canonical(&given)), name(given)];
        names.dedup();
        names
    }
}

pub fn variables(read: &Inputs) -> impl Iterator<Item = Input> {
    read.variables.iter().cloned().map(Input::Variable)
}

/// A module is in `x.rs` or in `x/mod.rs`. It is an error if both exist, so the absent one is an input too.
/// <https://doc.rust-lang.org/error_codes/E0761.html>
fn rival_module_file(file: &str) -> Option<String> {
    match file.strip_suffix("/mod.rs") {
        Some(module) => Some(format!("{module}.rs")),
        None => Some(format!("{}/mod.rs", file.strip_suffix(".rs")?)),
    }
}

/// All files and folders in `folder`, and that one itself.
fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).follow_links(true);
    // Cargo marks a target directory with this file. <https://bford.info/cachedir/>
    walk.filter_entry(|entry| {
        entry.file_name() != ".git" && !entry.path().join("CACHEDIR.TAG").exists()
    });
    walk.build().flatten().map(ignore::DirEntry::into_path).collect()
}
