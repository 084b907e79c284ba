//! What the build's directory holds after a call of cargo, by the wrapper's notes.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::blueprint::Blueprint;
use super::inputs::{self, InputReader};
use crate::measuring::collect::built::Built;
use crate::model::outline::Survey;
use crate::model::{Component, CrateKind};
use crate::passes::proofs::{ComponentState, ContentId, Input, Witnesses};
use crate::platform;
use crate::toolchain::inputs::Inputs;
use crate::toolchain::skipping::{self, Note};
use crate::toolchain::unit_graph::{Root, RootKind};
use crate::toolchain::{linker, secret};

pub struct Compiled {
    /// The notes on each component, also from other builds in the same directory. Those can only add inputs.
    components: BTreeMap<Component, Vec<Note>>,
    /// The libraries that this build uses, by the names of their outputs.
    current: BTreeMap<OsString, (Component, Note)>,
    /// The `OUT_DIR`s that this build uses, by their packages.
    out_dirs: BTreeMap<String, BTreeSet<PathBuf>>,
    /// Each test binary and example that is there, by its id.
    pub(super) roots: BTreeMap<String, Note>,
    // These three are caches, for the methods of the same names.
    surveys: BTreeMap<OsString, Option<Arc<Survey>>>,
    outlines: BTreeMap<OsString, ContentId>,
    states: BTreeMap<Component, Option<ContentId>>,
}

impl Compiled {
    pub fn read(blueprint: &Blueprint, built: &Built) -> Self {
        let build_dir = blueprint.build_dir.as_std_path();
        let package_of = |note: &Note| blueprint.graph.package_in(&note.package).map(str::to_owned);
        let mut components = BTreeMap::<Component, Vec<Note>>::new();
        let mut by_output = BTreeMap::new();
        for note in Note::of_components(build_dir) {
            let Some((package, kind)) = package_of(&note).zip(note.kind) else { continue };
            let component = Component { package, kind };
            by_output.insert(note.output.clone(), (component.clone(), note.clone()));
            components.entry(component).or_default().push(note);
        }

        let roots = notes_of_roots(blueprint, built);
        let binaries = built.build.test_binaries();

        // The directory has the libraries of many builds. Those of this one are found by following the
        // dependencies of its roots.
        let mut current = BTreeMap::new();
        let mut out_dirs = BTreeMap::<String, BTreeSet<PathBuf>>::new();
        let declined = skipping::declined(&built.scratch.path);
        // An example may be left from an earlier build, if cargo was not asked for it now.
        let listed =
            roots.iter().filter(|(id, _)| built.is_unfiltered || binaries.contains_key(*id));
        let mut pending: Vec<&Note> = listed.map(|(_, note)| note).chain(&declined).collect();
        while let Some(note) = pending.pop() {
            if let Some((package, out_dir)) = package_of(note).zip(note.out_dir.clone()) {
                out_dirs.entry(package).or_default().insert(out_dir);
            }
            for library in note.dependencies.iter().filter_map(|output| by_output.get(output)) {
                let (_, of_library) = library;
                let is_new = current.insert(name_of(&of_library.output), library.clone()).is_none();
                if is_new {
                    pending.push(of_library);
                }
            }
        }
        Self {
            components,
            current,
            out_dirs,
            roots,
            surveys: BTreeMap::new(),
            outlines: BTreeMap::new(),
            states: BTreeMap::new(),
        }
    }

    /// A library of this build, by the name of its output.
    pub(super) fn library(&self, name: &OsString) -> Option<&Component> {
        self.current.get(name).map(|(component, _)| component)
    }

    pub(super) fn survey(&mut self, library: &OsString) -> Option<Arc<Survey>> {
        let load = || {
            let (_, note) = self.current.get(library)?;
            note.survey().map(Arc::new)
        };
        self.surveys.entry(library.clone()).or_insert_with(load).clone()
    }

    /// The library that an outline is of, if this build has just one such.
    pub(super) fn variant(&self, variant: &str) -> Option<OsString> {
        let mut found = self.current.iter().filter(|(_, (_, note))| note.variant == variant);
        let (name, _) = found.next()?;
        let is_the_only_one = found.next().is_none();
        is_the_only_one.then(|| name.clone())
    }

    /// Adds a library's outline to `learned`.
    pub(super) fn outline(
        &mut self,
        library: &OsString,
        is_private: bool,
        learned: &mut Witnesses,
    ) -> Option<ContentId> {
        if !self.outlines.contains_key(library) {
            let plain = &self.survey(library)?.outline;
            let outline = if is_private { plain.sealed(secret::key()) } else { plain.clone() };
            let id = ContentId::of(&outline);
            learned.outlines.insert(id, Arc::new(outline));
            self.outlines.insert(library.clone(), id);
        }
        Some(self.outlines[library])
    }

    pub(super) fn uses_out_dir(&self, package: &str, out_dir: &Path) -> bool {
        self.out_dirs.get(package).is_some_and(|all| all.contains(out_dir))
    }

    /// Adds what a component was built from to `learned`. `None` if that is not known.
    pub(super) fn state(
        &mut self,
        blueprint: &Blueprint,
        component: &Component,
        reader: &mut InputReader<'_>,
        learned: &mut Witnesses,
    ) -> Option<ContentId> {
        if !self.states.contains_key(component) {
            let inputs = self.inputs(blueprint, component, reader);
            let id = inputs.and_then(|inputs| reader.states(inputs)).map(|inputs| {
                let state = ComponentState { component: component.clone(), inputs };
                let id = ContentId::of(&state);
                learned.components.insert(id, Arc::new(state));
                id
            });
            self.states.insert(component.clone(), id);
        }
        self.states[component]
    }

    /// A downloaded crate's files cannot change, so only its variables count.
    fn inputs(
        &self,
        blueprint: &Blueprint,
        component: &Component,
        reader: &InputReader<'_>,
    ) -> Option<BTreeSet<Input>> {
        let is_local = blueprint.graph.is_local(&component.package);
        let mut inputs = BTreeSet::new();
        for note in self.components.get(component)? {
            let read = note.inputs();
            if !is_local {
                inputs.extend(inputs::variables(&read));
                continue;
            }
            if read.files.is_empty() {
                // Every crate has a source file, so we have not understood the dep-info.
                return None;
            }
            inputs.extend(reader.of_crate(&read));
            inputs.extend(reader.of_linker(&note.native_paths));
        }
        if component.kind != CrateKind::BuildScript {
            return Some(inputs);
        }

        let current = self.out_dirs.get(&component.package).into_iter().flatten();
        let library = Component { kind: CrateKind::Library, ..component.clone() };
        let others = self.components.get(&library).into_iter().flatten();
        for out_dir in current.clone().chain(others.flat_map(|note| &note.out_dir)) {
            let told = Inputs::of_script(out_dir);
            if is_local {
                inputs.extend(reader.of_script(&told));
            } else {
                inputs.extend(inputs::variables(&told));
            }
        }
        if is_local {
            for out_dir in current {
                let within = out_dir.strip_prefix(&blueprint.build_dir).ok()?;
                inputs.insert(Input::ScriptOutput(within.to_str()?.to_owned()));
            }
        }
        Some(inputs)
    }
}

/// The wrapper's note on each test binary and example that is there, by the root's id.
fn notes_of_roots(blueprint: &Blueprint, built: &Built) -> BTreeMap<String, Note> {
    let binaries = built.build.test_binaries();
    let output_of = |root: &Root| match root.kind {
        RootKind::TestBinary => binaries.get(&root.id).map(Into::into),
        RootKind::Program => {
            let name = root.target.name.as_deref()?;
            let mut folders = built.build.profile_directories().into_iter();
            folders.find_map(|folder| linker::linked_path(&folder.join("examples").join(name)))
        }
        RootKind::Libraries => None,
    };
    let notes = blueprint.graph.roots.iter().filter_map(|root| {
        let note = Note::of_root(blueprint.build_dir.as_std_path(), &output_of(root)?)?;
        // The examples of two packages can have one name.
        let is_there =
            platform::program_file(&note.output).exists() && note.package == root.package;
        is_there.then(|| (root.id.clone(), note))
    });
    notes.collect()
}

pub(super) fn name_of(output: &Path) -> OsString {
    output.file_name().unwrap_or_default().to_owned()
}
