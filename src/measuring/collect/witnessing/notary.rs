//! Making a witness of each binary that has been compiled.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::blueprint::Blueprint;
use super::compiled::{self, Compiled};
use super::inputs::InputReader;
use super::standing::{Standing, Standings};
use crate::events;
use crate::llvm::code::Contents;
use crate::measuring::collect::listings::Listing;
use crate::model::outline::{Item, ItemPath, Outline, Word};
use crate::model::{Component, CrateKind, Part, State};
use crate::passes::Present;
use crate::passes::fact::Subject;
use crate::passes::inventory::{BuildStamp, Check, Checks};
use crate::passes::log::{Log, Logs};
use crate::passes::proofs::{
    BinaryCode, ComponentUse, ContentId, Input, LibraryUse, Proof, Witness, Witnesses,
};
use crate::toolchain::skipping::{Note, output_of_library};
use crate::toolchain::unit_graph::{Root, RootKind};
use crate::toolchain::{linker, secret};

/// Holds all that it takes to make witnesses, from the end of a build until the verdicts are known.
pub struct Notary {
    pub blueprint: Arc<Blueprint>,
    pub standings: Standings,
    pub compiled: Compiled,
}

/// What a witness says of a binary's tests.
#[derive(Default)]
struct TestsOfBinary<'a> {
    names: Vec<String>,
    /// What they are listed from, beside the code.
    listing_inputs: Vec<Input>,
    check: Check,
    logs: Vec<&'a Log>,
}

impl Notary {
    /// Updates the standings after cargo has built the roots at these `positions`. A linked test binary
    /// gets its witness later, in [`Self::finish`], and any other root at once.
    pub fn take_in(
        &mut self,
        positions: impl IntoIterator<Item = usize>,
        logs: &Logs,
        present: &mut Present,
    ) {
        let blueprint = Arc::clone(&self.blueprint);
        let mut reader = InputReader::new(&blueprint, present);
        for position in positions {
            let root = &blueprint.graph.roots[position];
            let output = self.compiled.roots.get(&root.id).map(|note| &note.output);
            let is_unlinked = output.is_some_and(|output| linker::is_unlinked(output));
            let tests = match (&self.standings.all[position], root.kind) {
                // Its code is as expected, so it has the tests that it had, and the same facts hold.
                (Standing::Unproved { comparable: Some(earlier), .. }, _) if is_unlinked => {
                    TestsOfBinary {
                        names: earlier.tests.clone(),
                        listing_inputs: earlier.own_inputs.keys().cloned().collect(),
                        check: earlier.check.clone(),
                        logs: logs.get(&root.id).into_iter().collect(),
                    }
                }
                (_, RootKind::TestBinary) => {
                    self.standings.all[position] = Standing::Linked;
                    continue;
                }
                (Standing::Proved(..), _) => continue,
                _ => TestsOfBinary::default(),
            };
            self.standings.all[position] = match self.witness(root, tests, &mut reader) {
                Some(witness) => Standing::Proved(Proof::Code, Arc::new(witness)),
                None if is_unlinked => Standing::UNKNOWN,
                None => Standing::Linked,
            };
        }
    }

    /// The witnesses that the store lacks. `checks` cover the facts of `logs`, and `listings` are by
    /// binary. Notes in `stamp` which binaries have their entities in the new collection, given those that
    /// had them in the `earlier` one.
    pub fn finish(
        &mut self,
        listings: &BTreeMap<String, Listing>,
        checks: &Checks,
        logs: &[&Logs],
        present: &mut Present,
        earlier: &BuildStamp,
        stamp: &mut BuildStamp,
    ) -> Witnesses {
        let blueprint = Arc::clone(&self.blueprint);
        let mut reader = InputReader::new(&blueprint, present);
        let mut all = self.standings.proved_witnesses(&blueprint, checks);
        for root in blueprint.graph.roots.iter().filter(|root| root.kind == RootKind::TestBinary) {
            let Some(listing) = listings.get(&root.id) else {
                // It is not linked. The earlier collection's entities serve if they are of this very witness.
                let id = all.get(&root.id).map(|witness| witness.id().0);
                match id.filter(|id| earlier.included.get(&root.id) == Some(id)) {
                    Some(id) => {
                        stamp.included.insert(root.id.clone(), id);
                    }
                    None => stamp.has_skipped_binaries = true,
                }
                continue;
            };
            let files = listing.files.keys().flat_map(|file| reader.names_of(file));
            let variables = listing.variables.keys().cloned().map(Input::Variable);
            let tests = TestsOfBinary {
                names: listing.tests.clone(),
                listing_inputs: files.map(Input::File).chain(variables).collect(),
                check: checks.get(&root.id).map(Check::without_versions).unwrap_or_default(),
                logs: logs.iter().filter_map(|logs| logs.get(&root.id)).collect(),
            };
            if listing.is_known()
                && let Some(witness) = self.witness(root, tests, &mut reader)
            {
                stamp.included.insert(root.id.clone(), witness.id().0);
                all.insert(root.id.clone(), witness);
            }
        }
        self.standings.unstored(&blueprint, all)
    }

    pub fn has_unlinked_binaries(&self) -> bool {
        let mut roots = self.blueprint.graph.roots.iter().zip(&self.standings.all);
        roots.any(|(root, standing)| root.kind == RootKind::TestBinary && !standing.is_linked())
    }

    /// The source files of the binaries that are not linked.
    pub fn files_of_unlinked(&self) -> BTreeSet<&str> {
        let standings = self.standings.all.iter().enumerate();
        let unlinked = standings.filter(|(_, standing)| !standing.is_linked());
        self.standings.files(&self.blueprint, unlinked.map(|(position, _)| position))
    }

    /// Adds the inputs of the binaries that were not built to those that cargo has told of.
    pub fn add_inputs(&self, stamp: &mut BuildStamp, present: &Present) {
        let mut witnesses = Vec::new();
        for standing in &self.standings.all {
            match standing {
                Standing::Proved(_, witness) => witnesses.push(&**witness),
                Standing::Linked => {}
                // It may have tests that we have never seen.
                _ => stamp.is_settled = false,
            }
        }
        for (input, state) in self.standings.inputs(&self.blueprint, witnesses) {
            match input {
                Input::File(path) | Input::Native(path) => {
                    if !(stamp.names(path) && present.source().hashes.contains_key(path)) {
                        stamp.untold.entry(path.clone()).or_insert(*state);
                    }
                }
                Input::Package(folder) => {
                    stamp.files.insert(folder.clone());
                }
                Input::Variable(name) => {
                    stamp.variables.entry(name.clone()).or_insert(*state);
                }
                Input::ScriptOutput(_) => {}
            }
        }
    }

    fn witness(
        &mut self,
        root: &Root,
        tests: TestsOfBinary<'_>,
        reader: &mut InputReader<'_>,
    ) -> Option<Witness> {
        let witness = self.try_witness(root, tests, reader);
        if witness.is_none() {
            events::debug(format!(
                "{} gets no witness, as an input is unknown or unsettled",
                root.id
            ));
        }
        witness
    }

    fn try_witness(
        &mut self,
        root: &Root,
        tests: TestsOfBinary<'_>,
        reader: &mut InputReader<'_>,
    ) -> Option<Witness> {
        let blueprint = Arc::clone(&self.blueprint);
        let note = self.compiled.roots.get(&root.id).cloned();
        let mut own_inputs = tests.listing_inputs.clone();
        if root.kind != RootKind::Libraries {
            let note = note.as_ref()?;
            let read = note.inputs();
            if read.files.is_empty() {
                // Every crate has a source file, so we have not understood the dep-info.
                return None;
            }
            own_inputs.extend(reader.of_crate(&read));
            own_inputs.extend(reader.of_linker(&note.native_paths));
        }
        let units = blueprint.graph.needed_by(root).into_iter();
        let components: BTreeSet<&Component> =
            units.map(|unit| blueprint.graph.component(unit)).collect();
        let mut states = Vec::new();
        for component in components {
            let learned = &mut self.standings.learned;
            let state = self.compiled.state(&blueprint, component, reader, learned)?;
            // The graph says all there is to say of most downloaded crates.
            if !learned.components[&state].inputs.is_empty() {
                states.push((component, state));
            }
        }
        let unhidden = |&(_, state)| ComponentUse { state, is_hidden: false };
        let mut witness = Witness {
            settings: blueprint.settings_of(root),
            dependencies: root.recipe,
            own_inputs: reader.states(own_inputs)?,
            components: states.iter().map(unhidden).collect(),
            tests: tests.names.clone(),
            check: tests.check.clone(),
            code: None,
            seconds: note.as_ref().map_or(0.0, |note| note.seconds),
        };
        // Most binaries of a whole build are as they were, and need not be read again.
        let id = witness.id();
        let mut known = blueprint.witnesses_of(root);
        if let Some(same) = known.find(|known| known.id() == id && known.check == witness.check) {
            return Some(Witness::clone(same));
        }

        let Some(note) = note else { return Some(witness) };
        let mut opaque = BTreeSet::new();
        witness.code = self.code(root, &note, &tests, reader.present, &mut opaque);
        let hidden = blueprint.graph.hidden_from(root, &opaque);
        for (used, (component, _)) in witness.components.iter_mut().zip(states) {
            used.is_hidden = hidden.contains(component);
        }
        self.add_words(root, &note, &mut witness);
        Some(witness)
    }

    /// Describes a binary's code, if it has prints. Adds each library that has no outline to `opaque`.
    fn code(
        &mut self,
        root: &Root,
        note: &Note,
        tests: &TestsOfBinary<'_>,
        present: &Present,
        opaque: &mut BTreeSet<Component>,
    ) -> Option<BinaryCode> {
        let is_private = present.privacy.has_private_input;
        let prints = linker::prints(&note.output)?;
        let state = |digest| State::new("", digest, is_private, secret::key());
        // Until `libraries` is set at the end, this allows the proof by compiled code and no other.
        let mut code = BinaryCode {
            frame: state(prints.frame()),
            provides: state(prints.provides),
            words: None,
            libraries: None,
            has_foreign_calls: false,
        };
        let (contents, archives) = linker::contents(&note.output)?;
        if !note.keeps_functions_apart || contents.has_unknown_function {
            return Some(code);
        }

        let executed = executed(&root.id, tests);
        let mut libraries = Vec::new();
        let rlibs =
            archives.iter().filter(|file| file.extension().is_some_and(|end| end == "rlib"));
        for rlib in rlibs {
            let name = compiled::name_of(&output_of_library(rlib));
            let Some(component) = self.compiled.library(&name).cloned() else { return Some(code) };
            let is_local = self.blueprint.graph.is_local(&component.package);
            let Some(survey) = is_local.then(|| self.compiled.survey(&name)).flatten() else {
                code.has_foreign_calls = true;
                opaque.insert(component);
                continue;
            };
            if survey.has_unlinked_crate {
                return Some(code);
            }
            code.has_foreign_calls |= survey.has_foreign_items;
            let id = self.compiled.outline(&name, is_private, &mut self.standings.learned)?;
            let used = library_use(id, &survey.outline, &contents, executed.as_ref());
            libraries.push((survey.outline.loaded.len(), used));
        }
        // A library loads more crates than any that it uses, so this puts it after those.
        libraries.sort_by_key(|(loaded, used)| (*loaded, used.outline));
        code.libraries = Some(libraries.into_iter().map(|(_, used)| used).collect());
        Some(code)
    }

    /// Adds the identifiers of the binary's source. They come from its expansion, or else from an earlier
    /// witness whose source and macros were the same.
    fn add_words(&self, root: &Root, note: &Note, witness: &mut Witness) {
        let learned = &self.standings.learned;
        let libraries = witness.libraries().into_iter().flatten();
        let macros: BTreeSet<u64> =
            libraries.map(|used| learned.outlines[&used.outline].macros).collect();
        let others = witness.components.iter().filter(|used| {
            used.is_hidden
                || learned.components[&used.state].component.kind == CrateKind::BuildScript
        });
        let others: Vec<ContentId> = others.map(|used| used.state).collect();
        // All that the binary's expansion depends on.
        let origin = ContentId::of(&(witness.dependencies, &witness.own_inputs, macros, others));
        let words = note.words().or_else(|| {
            let witnesses = self.blueprint.witnesses_of(root);
            let mut earlier = witnesses.filter_map(|earlier| earlier.code.as_ref()?.words.as_ref());
            let (_, words) = earlier.find(|(earlier_origin, _)| *earlier_origin == origin)?;
            Some(words.clone())
        });
        let Some(code) = &mut witness.code else { return };
        if words.as_ref().is_some_and(|words| words.contains(&Word::new("no_link"))) {
            // The linker is not told of such a crate, so we do not know all that it uses.
            code.libraries = None;
        }
        code.words = words.map(|words| (origin, words));
    }
}

/// The functions of a binary that its facts are about, by the digests of their names. `None` if one of
/// its tests depends on all of it, or if any of its code can decide which tests it has.
fn executed(binary: &str, tests: &TestsOfBinary<'_>) -> Option<FxHashSet<u64>> {
    let mut functions = FxHashSet::default();
    for (subject, state) in tests.logs.iter().flat_map(|log| tests.check.holding(log)) {
        match subject {
            _ if subject.compiled_in() != Some(binary) => {}
            Subject::Code { part: Part::Function(name), .. } => {
                functions.insert(*name);
            }
            Subject::Code { part: Part::Whole, .. } => return None,
            // libtest has an entry for each test, so this harness is the user's.
            Subject::Code { part: Part::Test(_), .. } if state == State::Missing => return None,
            _ => {}
        }
    }
    (!functions.is_empty()).then_some(functions)
}

/// Which items of a library a binary has code of, and which of those must not change if it is to be skipped.
fn library_use(
    id: ContentId,
    outline: &Outline,
    contents: &Contents,
    executed: Option<&FxHashSet<u64>>,
) -> LibraryUse {
    let paths: FxHashSet<ItemPath> = outline.items.iter().map(|item| item.path).collect();
    let mut linked = FxHashSet::default();
    let mut watched = FxHashSet::default();
    // A function of the library that its outline lacks shows that we have misread one or the other.
    let mut is_misread = false;
    for function in contents.functions.iter().filter(|function| function.library == outline.name) {
        is_misread |= !function.is_compiled_by_program && !paths.contains(&function.path);
        linked.insert(function.path);
        let may_have_run =
            function.counted_as.zip(executed).is_none_or(|(name, all)| all.contains(&name));
        if may_have_run || function.is_compiled_by_program {
            watched.insert(function.path);
        }
    }
    if is_misread {
        events::debug("a library has a function that its outline lacks, so any edit to it counts");
    }
    let items = || outline.items.iter();
    let is_instance = |item: &Item| item.is_instantiated && linked.contains(&item.path);
    LibraryUse {
        outline: id,
        linked: items().map(|item| linked.contains(&item.path)).collect(),
        watched: items()
            .map(|item| is_misread || watched.contains(&item.path) || is_instance(item))
            .collect(),
    }
}
