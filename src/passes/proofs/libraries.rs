//! How one library differs from an earlier version, and what that means for a binary which links it.

use rustc_hash::FxHashMap;

use super::reach::Reach;
pub use super::reach::{ChangedNames, Unbounded};
use super::{ItemSet, LibraryUse};
use crate::model::outline::{Item, ItemPath, Outline, Survey, Word};

/// How one library differs from an earlier version of itself.
pub struct Edits {
    /// The changed names that a dependent can mention.
    pub names: ChangedNames,
    /// The items of the earlier outline that may compile to other code, by their positions.
    positions: Vec<usize>,
    /// The name of each generic function whose own body was edited, with the positions of all earlier
    /// items that have this name.
    generics: Vec<(Word, Vec<usize>)>,
    /// For each item of the present outline, the position of an earlier one with its path.
    origins: Vec<Option<usize>>,
}

impl Edits {
    /// `now` is the outline of `survey`, sealed if `then` is. `upstream` are the changed names of the
    /// libraries that this one uses.
    pub fn between(
        then: &Outline,
        now: &Outline,
        survey: &Survey,
        upstream: &ChangedNames,
    ) -> Result<Self, Unbounded> {
        if then.loaded != now.loaded {
            return Err("it uses other crates");
        }
        if !surface(then).eq(surface(now)) {
            return Err("a trait, a macro, an export or an impl for another type has changed");
        }
        let mut reach = Reach::new(survey, upstream.clone());
        let changed_imports = reach.compare(then, now);
        for import in changed_imports.all() {
            reach.follow_import(import, changed_imports.has_both_in(import.module))?;
        }
        reach.follow_globs()?;
        reach.follow_names()?;

        let edited = |&position: &usize| reach.paths.contains(&then.items[position].path);
        let by_path: FxHashMap<ItemPath, usize> =
            then.items.iter().map(|item| item.path).zip(0..).collect();
        let namesakes = |name| (0..then.items.len()).filter(move |&at| then.items[at].name == name);
        Ok(Self {
            generics: reach
                .edited_generics()
                .into_iter()
                .map(|name| (name, namesakes(name).collect()))
                .collect(),
            positions: (0..then.items.len()).filter(edited).collect(),
            origins: now.items.iter().map(|item| by_path.get(&item.path).copied()).collect(),
            names: reach.exported,
        })
    }

    /// The positions of the edited items that are in a set of the earlier outline.
    pub fn among<'a>(&'a self, items: &'a ItemSet) -> impl Iterator<Item = usize> + 'a {
        self.positions.iter().copied().filter(|&position| items.contains(position))
    }

    /// Whether a binary with these `words` names an edited generic function of which it has no code. The
    /// call may be in a dead branch, and the compiler checks that instance all the same.
    pub fn may_have_dead_instance(&self, words: &[Word], linked: &ItemSet) -> bool {
        self.generics.iter().any(|(name, positions)| {
            words.contains(name) && !positions.iter().any(|&position| linked.contains(position))
        })
    }

    /// The sets of a binary that the edits do not reach, over the items of the present outline.
    pub fn carry(&self, used: &LibraryUse) -> (ItemSet, ItemSet) {
        let was_in =
            |set: &ItemSet, origin: &Option<usize>| origin.is_some_and(|at| set.contains(at));
        let linked = self.origins.iter().map(|origin| was_in(&used.linked, origin));
        let watched = self.origins.iter().map(|origin| was_in(&used.watched, origin));
        (linked.collect(), watched.collect())
    }
}

/// Whether only functions were edited, and the imports that they alone mention. This is no proof, as an
/// import can be a trait's, so it only ever guides a choice by confidence.
pub fn are_edits_in_functions(then: &Outline, now: &Outline, survey: &Survey) -> bool {
    let mut reach = Reach::new(survey, ChangedNames::default());
    let changed_imports = reach.compare(then, now);
    then.loaded == now.loaded
        && then.macros == now.macros
        && surface(then).eq(surface(now))
        && !reach.has_changed_type_or_constant()
        && changed_imports.all().all(|import| reach.is_used_only_by_edits(import))
}

/// The headers whose changes cannot be followed by a name.
fn surface(outline: &Outline) -> impl Iterator<Item = u64> {
    let is_followed = |item: &&Item| item.kind.is_named() || item.part_of().is_some();
    outline.items.iter().filter(move |item| !is_followed(item)).map(|item| item.header)
}
