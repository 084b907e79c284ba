//! The proof by libraries, once the edited ones have been compiled.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::rc::Rc;
use std::sync::Arc;

use super::blueprint::Blueprint;
use super::compiled::Compiled;
use super::inputs::InputReader;
use super::standing::{Standing, Standings};
use crate::error::Result;
use crate::events;
use crate::model::State;
use crate::model::outline::{Outline, Word};
use crate::passes::Present;
use crate::passes::proofs::libraries::{ChangedNames, Edits, Unbounded, are_edits_in_functions};
use crate::passes::proofs::{BinaryCode, ContentId, Input, LibraryUse, Proof, Witness, Witnesses};
use crate::toolchain::secret;

/// An edited item in a binary: what that [provides](BinaryCode::provides), then the item's outline and its
/// position there.
type EditedItem = (Option<State>, ContentId, usize);

/// One library, from an outline of a witness to what it is now.
struct Change {
    library: OsString,
    edits: Result<Edits, Unbounded>,
    has_same_macros: bool,
    /// Whether all edits are to functions.
    is_in_functions: bool,
}

/// Compares the outlines of witnesses with the libraries as they are now. Many binaries share a library, so
/// each outline is read once and each change worked out once.
struct Comparer<'a> {
    blueprint: &'a Blueprint,
    compiled: &'a mut Compiled,
    reader: InputReader<'a>,
    learned: &'a mut Witnesses,
    outlines: BTreeMap<ContentId, Option<Rc<Outline>>>,
    changes: BTreeMap<(ContentId, ChangedNames), Option<Rc<Change>>>,
}

/// Decides on each root that awaits its libraries.
pub fn prove_by_libraries(
    blueprint: &Blueprint,
    standings: &mut Standings,
    compiled: &mut Compiled,
    present: &mut Present,
) -> Result<()> {
    let Standings { all, learned, with_edited_functions, has_edit_outside_functions, .. } =
        standings;
    let reader = InputReader::new(blueprint, present);
    let mut comparer = Comparer {
        blueprint,
        compiled,
        reader,
        learned,
        outlines: BTreeMap::new(),
        changes: BTreeMap::new(),
    };
    // The roots that no edit reaches.
    let mut spared = Vec::new();
    // The edited items that some binary is going to link.
    let mut compiled_edits = BTreeSet::<EditedItem>::new();
    for (position, root) in blueprint.graph.roots.iter().enumerate() {
        let Standing::AwaitsLibraries(witness) = all[position].clone() else { continue };
        // A build script may have written to the source.
        if !comparer.reader.hold(&witness.own_inputs) {
            all[position] = Standing::UNKNOWN;
            continue;
        }
        let Some(changes) = comparer.changes_under(&witness)? else {
            events::debug(format!("building {}: a build script or an outline differs", root.id));
            all[position] = Standing::comparable(blueprint, root, &witness);
            continue;
        };
        if changes.iter().all(|change| change.is_in_functions) {
            with_edited_functions.insert(position);
        } else {
            *has_edit_outside_functions = true;
        }
        let has_same_words = changes.iter().all(|change| change.has_same_macros);
        all[position] =
            Standing::Unproved { comparable: Some(Arc::clone(&witness)), has_same_words };
        match objection(&witness, &changes) {
            Some(reason) => {
                events::debug(format!("building {}: {reason}", root.id));
                compiled_edits.extend(linked_edits(&witness, &changes));
            }
            None => spared.push((position, witness, changes)),
        }
    }

    // An edited function can call a C function that does not exist, and only a link shows that error.
    // One link shows it for all binaries that provide the same symbols, so the quickest of them is built.
    spared.sort_by(|(_, a, _), (_, b, _)| a.seconds.total_cmp(&b.seconds));
    for (position, witness, changes) in spared {
        let edits = linked_edits(&witness, &changes);
        let has_foreign_calls = witness.code.as_ref().is_some_and(|code| code.has_foreign_calls);
        if has_foreign_calls && !edits.is_subset(&compiled_edits) {
            let id = &blueprint.graph.roots[position].id;
            events::debug(format!("building {id}: no other binary shows that an edit still links"));
            compiled_edits.extend(edits);
        } else if let Some(carried) = comparer.carry(&witness, &changes) {
            all[position] = Standing::Proved(Proof::Libraries, Arc::new(carried));
        }
    }
    Ok(())
}

/// Why the edits can reach a binary, if they can. There is one change for each of its libraries.
fn objection(witness: &Witness, changes: &[Rc<Change>]) -> Option<&'static str> {
    let words = witness.code.as_ref().and_then(|code| code.words.as_ref()).map(|(_, words)| words);
    for (used, change) in witness.libraries().into_iter().flatten().zip(changes) {
        let edits = match &change.edits {
            Ok(edits) => edits,
            Err(reason) => return Some(reason),
        };
        if edits.among(&used.watched).next().is_some() {
            return Some("its tests can have run an edited function, or it instantiates one");
        }
        let may_mention_a_name = match words {
            Some(words) => edits.names.any_among(words),
            // We do not know which names the binary has, so it may have any.
            None => !edits.names.is_empty(),
        };
        if may_mention_a_name {
            return Some("it may mention a name that has changed");
        }
        if words.is_some_and(|words| edits.may_have_dead_instance(words, &used.linked)) {
            return Some("it may call an edited generic function in a dead branch");
        }
    }
    None
}

/// The edited items of which a binary has code, whether or not its tests run that.
fn linked_edits(witness: &Witness, changes: &[Rc<Change>]) -> BTreeSet<EditedItem> {
    let provides = witness.code.as_ref().map(|code| code.provides);
    let mut all = BTreeSet::new();
    for (used, change) in witness.libraries().into_iter().flatten().zip(changes) {
        let positions = change.edits.iter().flat_map(|edits| edits.among(&used.linked));
        all.extend(positions.map(|position| (provides, used.outline, position)));
    }
    all
}

impl Comparer<'_> {
    /// A change for each library of the witness. `None` if more may have changed than outlines show.
    fn changes_under(&mut self, witness: &Witness) -> Result<Option<Vec<Rc<Change>>>> {
        if !self.reader.outlines_can_tell(witness) || !self.has_same_script_outputs(witness) {
            return Ok(None);
        }
        let mut changes = Vec::new();
        let mut changed_names = Vec::<(Word, ChangedNames)>::new();
        // A library comes after those that it uses.
        for used in witness.libraries().into_iter().flatten() {
            let Some(then) = self.outline(used.outline)? else { return Ok(None) };
            let mut upstream = ChangedNames::default();
            for (_, names) in changed_names.iter().filter(|(name, _)| then.loaded.contains(name)) {
                upstream.add(names);
            }
            let Some(change) = self.change(used.outline, &then, upstream) else { return Ok(None) };
            changed_names.extend(change.edits.iter().map(|edits| (then.name, edits.names.clone())));
            changes.push(change);
        }
        Ok(Some(changes))
    }

    fn has_same_script_outputs(&mut self, witness: &Witness) -> bool {
        witness.components.iter().all(|used| {
            let state = &self.blueprint.known.components[&used.state];
            let changed = self.reader.changed_in(used.state);
            state.inputs.keys().all(|input| {
                let Input::ScriptOutput(out_dir) = input else { return true };
                let out_dir = self.blueprint.build_dir.join(out_dir);
                !changed.contains(&input)
                    && self.compiled.uses_out_dir(&state.component.package, out_dir.as_ref())
            })
        })
    }

    fn outline(&mut self, id: ContentId) -> Result<Option<Rc<Outline>>> {
        if !self.outlines.contains_key(&id) {
            self.outlines.insert(id, self.blueprint.shelf.outline(id)?.map(Rc::new));
        }
        Ok(self.outlines[&id].clone())
    }

    /// `upstream` are the names that have changed in the libraries which this one uses.
    fn change(
        &mut self,
        id: ContentId,
        then: &Outline,
        upstream: ChangedNames,
    ) -> Option<Rc<Change>> {
        let change = self.changes.entry((id, upstream)).or_insert_with_key(|(_, upstream)| {
            let library = self.compiled.variant(&then.variant)?;
            let survey = self.compiled.survey(&library)?;
            let sealed = then.is_sealed.then(|| survey.outline.sealed(secret::key()));
            let now = sealed.as_ref().unwrap_or(&survey.outline);
            let edits = Edits::between(then, now, &survey, upstream);
            Some(Rc::new(Change {
                library,
                edits,
                has_same_macros: then.macros == now.macros,
                is_in_functions: are_edits_in_functions(then, now, &survey),
            }))
        });
        change.clone()
    }

    /// Carries a witness over to the present source: it is as it would be if the binary were built now. `None` if a file is being written.
    fn carry(&mut self, witness: &Witness, changes: &[Rc<Change>]) -> Option<Witness> {
        let mut carried = witness.clone();
        for used in &mut carried.components {
            let component = &self.blueprint.known.components[&used.state].component;
            used.state =
                self.compiled.state(self.blueprint, component, &mut self.reader, self.learned)?;
        }
        let BinaryCode { libraries, .. } = carried.code.as_mut()?;
        let is_private = self.reader.present.privacy.has_private_input;
        for (used, change) in libraries.iter_mut().flatten().zip(changes) {
            let outline = self.compiled.outline(&change.library, is_private, self.learned)?;
            let (linked, watched) = change.edits.as_ref().ok()?.carry(used);
            *used = LibraryUse { outline, linked, watched };
        }
        Some(carried)
    }
}
