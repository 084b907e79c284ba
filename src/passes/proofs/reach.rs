//! Following edits through one library, by the names that its items mention.
//!
//! An edited body reaches only those who run it. An item that is new, gone or has another header reaches
//! those who mention its name: only there can a name resolve otherwise, or a type or a value differ.
//!
//! Code can have a value of a type that it never names, but only from something that it does name, such
//! as a function that returns it or a struct that holds it. So whatever has a changed type in its header
//! counts as changed too. Where no name leads on, as from a trait, the edit may reach everyone.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::outline::{Item, ItemKind, ItemPath, Mentions, Module, Outline, Survey, Word};

/// Names that may mean something else than they did.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChangedNames {
    all: BTreeSet<Word>,
    /// Those of types and constants. They count anywhere in a header, and not only in its expressions.
    for_types: BTreeSet<Word>,
}

impl ChangedNames {
    pub fn add(&mut self, other: &Self) {
        self.all.extend(&other.all);
        self.for_types.extend(&other.for_types);
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn any_among(&self, words: &[Word]) -> bool {
        !self.is_empty() && words.iter().any(|word| self.all.contains(word))
    }

    fn insert(&mut self, name: Word, is_for_types: bool) {
        self.all.insert(name);
        if is_for_types {
            self.for_types.insert(name);
        }
    }

    fn any_for_types_among(&self, words: &[Word]) -> bool {
        words.iter().any(|word| self.for_types.contains(word))
    }
}

/// Why the edits may reach every dependent.
pub type Unbounded = &'static str;

pub(super) struct ChangedImports<'a> {
    added: Vec<&'a Item>,
    removed: Vec<&'a Item>,
}

impl ChangedImports<'_> {
    pub fn all(&self) -> impl Iterator<Item = &Item> {
        self.added.iter().chain(&self.removed).copied()
    }

    /// Whether a module has gained one import and lost another.
    pub fn has_both_in(&self, module: ItemPath) -> bool {
        let has_any = |imports: &[&Item]| imports.iter().any(|import| import.module == module);
        has_any(&self.added) && has_any(&self.removed)
    }
}

/// What the edits have been found to reach so far.
pub(super) struct Reach<'a> {
    survey: &'a Survey,
    /// The names that have changed within the library.
    names: ChangedNames,
    /// Those of them that a dependent can see.
    pub exported: ChangedNames,
    /// The items that may compile to other code.
    pub paths: FxHashSet<ItemPath>,
    /// The positions of the generic functions whose own bodies were edited.
    generics: Vec<usize>,
    /// For each item of the survey, whether its header has changed or means something else now.
    has_other_header: Vec<bool>,
}

impl<'a> Reach<'a> {
    pub fn new(survey: &'a Survey, names: ChangedNames) -> Self {
        Self {
            survey,
            names,
            exported: ChangedNames::default(),
            paths: FxHashSet::default(),
            generics: Vec::new(),
            has_other_header: vec![false; survey.outline.items.len()],
        }
    }

    /// Takes in the items that were edited, added or removed. Returns those that are imports.
    pub fn compare<'o>(&mut self, then: &'o Outline, now: &'o Outline) -> ChangedImports<'o> {
        // A header's digest covers the name and the place, so items with equal headers are the same item.
        let mut unmatched = FxHashMap::<u64, Vec<&Item>>::default();
        for item in then.items.iter().rev() {
            unmatched.entry(item.header).or_default().push(item);
        }
        let mut added = Vec::new();
        for (position, item) in now.items.iter().enumerate() {
            match unmatched.get_mut(&item.header).and_then(Vec::pop) {
                Some(earlier) if earlier.body == item.body => {}
                Some(_) => {
                    self.paths.insert(item.path);
                    if item.is_generic {
                        self.generics.push(position);
                    }
                    if self.survey.mentions[position].may_fail_in_instance {
                        self.export_with_renames(item.name);
                    }
                }
                None => {
                    self.has_other_header[position] = true;
                    added.push(item);
                }
            }
        }
        let mut removed: Vec<&Item> = unmatched.into_values().flatten().collect();
        for (these, those) in [(&added, &removed), (&removed, &added)] {
            for item in these.iter().filter(|item| has_no_counterpart(item, those)) {
                self.names.insert(Word::glob(), false);
                if self.is_exported(item) {
                    self.exported.insert(Word::glob(), false);
                }
            }
        }
        let mut changed: Vec<&Item> = added.iter().chain(&removed).copied().collect();
        changed.retain(|item| item.kind != ItemKind::Import);
        // Types come first, as their methods are then covered by them.
        changed.sort_by_key(|item| item.kind != ItemKind::Type && item.part_of().is_none());
        for item in changed {
            self.change(item);
        }
        added.retain(|item| item.kind == ItemKind::Import);
        removed.retain(|item| item.kind == ItemKind::Import);
        ChangedImports { added, removed }
    }

    /// Takes in an item that has another header, or whose header means something else now.
    fn change(&mut self, item: &Item) {
        if self.has_changed_owner(item) {
            // Whoever uses it has its type. Its own name, which may well be `new`, need not spread.
            self.paths.insert(item.path);
        } else if let Some(owner) = item.part_of() {
            self.paths.insert(item.path);
            // The type's own header mentions this name, so `follow_names` goes on from there.
            self.names.insert(owner, true);
        } else {
            self.change_name(item, item.kind.is_for_types());
        }
    }

    fn has_changed_owner(&self, item: &Item) -> bool {
        item.owner.is_some_and(|owner| self.names.for_types.contains(&owner))
    }

    /// The names of the generic functions whose own bodies were edited. A method of a changed type is
    /// not among them, as whoever calls it mentions a changed name anyway.
    pub fn edited_generics(&self) -> BTreeSet<Word> {
        let items = self.generics.iter().map(|&position| &self.survey.outline.items[position]);
        items.filter(|item| !self.has_changed_owner(item)).map(|item| item.name).collect()
    }

    pub fn has_changed_type_or_constant(&self) -> bool {
        !self.names.for_types.is_empty()
    }

    fn change_name(&mut self, item: &Item, is_for_types: bool) {
        self.paths.insert(item.path);
        self.names.insert(item.name, is_for_types);
        if self.is_exported(item) {
            self.exported.insert(item.name, is_for_types);
        }
    }

    /// Whether a dependent can notice the item's name. One that is not public can still hide a name that a
    /// `pub use …::*` gives, or make it ambiguous. A method cannot.
    fn is_exported(&self, item: &Item) -> bool {
        item.is_public() || item.owner.is_none() && self.survey.reexports_any_glob()
    }

    /// Reaches each dependent that names a function, also by a name that a `use … as …` gives it.
    fn export_with_renames(&mut self, name: Word) {
        let mut names = vec![name];
        let mut next = 0;
        while let Some(&name) = names.get(next) {
            self.exported.insert(name, false);
            for (item, mentions) in self.survey.outline.items.iter().zip(&self.survey.mentions) {
                let is_rename = item.kind.is_import() && mentions.header.contains(&name);
                if is_rename && !names.contains(&item.name) {
                    names.push(item.name);
                }
            }
            next += 1;
        }
    }

    /// A type that is new or gone, here or in a library that this one uses, can hide a trait of the same
    /// name that a glob gives, or reveal one. Method calls under a glob can then mean something else,
    /// though they name neither.
    pub fn follow_globs(&mut self) -> Result<(), Unbounded> {
        if !self.names.all.contains(&Word::glob()) {
            return Ok(());
        }
        let survey = self.survey;
        for (position, mentions) in survey.mentions.iter().enumerate() {
            if mentions.has_method_call && survey.imports_glob(survey.module_of(position)) {
                self.change_by_import(position, false)?;
            }
        }
        Ok(())
    }

    /// This must come before any import or name is followed.
    pub fn is_used_only_by_edits(&self, import: &Item) -> bool {
        let survey = self.survey;
        let modules = survey.modules.iter().filter(|module| module.path == import.module);
        modules.flat_map(|module| module.items.clone()).all(|position| {
            let item = &survey.outline.items[position];
            let Mentions { header, body, .. } = &survey.mentions[position];
            item.kind == ItemKind::Import
                || self.paths.contains(&item.path)
                || !header.contains(&import.name) && !body.contains(&import.name)
        })
    }

    /// A private import can be named in its module and below. It may also be of a trait, and so change
    /// code that does not name it:
    ///
    /// - `x.name()` can come to mean the trait's method, which may fit at an earlier step of
    ///   [the search](https://doc.rust-lang.org/reference/expressions/method-call-expr.html).
    /// - `Type::name` is an error if two traits fit. So it can change only if one trait takes the place of
    ///   another: because `is_swap` says so, or because the import hides a name that a glob gives.
    ///
    /// A trait is in scope only in its import's own module, and in those below that have a glob.
    pub fn follow_import(&mut self, import: &Item, is_swap: bool) -> Result<(), Unbounded> {
        let survey = self.survey;
        for module in survey.modules.iter().filter(|module| module.path == import.module) {
            if module.reexports_glob {
                return Err("an import has changed in a module that re-exports a glob");
            }
            // A module within can pass the name on, with `pub use super::*`.
            let is_within = |other: &&Module| module.items.contains(&other.items.start);
            if survey.modules.iter().filter(is_within).any(|inner| inner.reexports_glob) {
                self.exported.insert(import.name, true);
                self.exported.insert(Word::glob(), false);
            }
            for position in module.items.clone() {
                let home = survey.module_of(position);
                let mentions = &survey.mentions[position];
                let may_use_trait = survey.imports_glob(home)
                    || home == import.module && (is_swap || mentions.has_method_call);
                let is_in_header = mentions.header.contains(&import.name);
                if may_use_trait || is_in_header || mentions.body.contains(&import.name) {
                    self.change_by_import(position, is_in_header)?;
                }
            }
        }
        Ok(())
    }

    /// `is_in_header` says whether the item's header names the import.
    fn change_by_import(&mut self, position: usize, is_in_header: bool) -> Result<(), Unbounded> {
        let item = &self.survey.outline.items[position];
        match item.kind {
            _ if self.has_other_header[position] => {}
            ItemKind::Transparent | ItemKind::Constant => self.change_header(position),
            ItemKind::Function | ItemKind::Type | ItemKind::Alias if is_in_header => {
                self.change_header(position);
            }
            _ if is_in_header && item.part_of().is_some() => self.change_header(position),
            ItemKind::Function | ItemKind::TraitMethod if !is_in_header => {
                self.paths.insert(item.path);
            }
            ItemKind::Unbounded => return Err("an import has changed near an impl in a body"),
            _ if is_in_header => return Err("a declaration mentions a changed import"),
            _ => {}
        }
        Ok(())
    }

    fn change_header(&mut self, position: usize) {
        self.has_other_header[position] = true;
        self.change(&self.survey.outline.items[position]);
    }

    /// An item whose header mentions a changed name has changed too, and so on.
    pub fn follow_names(&mut self) -> Result<(), Unbounded> {
        let survey = self.survey;
        let items = || survey.outline.items.iter().zip(&survey.mentions);
        let mut known = ChangedNames::default();
        while known != self.names {
            known = self.names.clone();
            for (position, (item, mentions)) in items().enumerate() {
                self.follow_header(position, item, mentions)?;
            }
        }
        let users = items().filter(|(_, mentions)| known.any_among(&mentions.body));
        self.paths.extend(users.map(|(item, _)| item.path));
        Ok(())
    }

    fn follow_header(
        &mut self,
        position: usize,
        item: &Item,
        mentions: &Mentions,
    ) -> Result<(), Unbounded> {
        let mentions_type = self.names.any_for_types_among(&mentions.header);
        if item.kind.is_import() {
            if self.names.any_among(&mentions.header) {
                self.change_name(item, mentions_type);
            }
            return Ok(());
        }
        let has_changed = mentions_type
            || self.has_changed_owner(item)
            || self.names.any_among(&mentions.header_code);
        if has_changed && !item.kind.is_named() && item.part_of().is_none() {
            return Err("a declaration depends on a changed name");
        }
        if has_changed && !self.has_other_header[position] {
            self.change_header(position);
        }
        Ok(())
    }
}

/// Whether `item` is a type, and none of the `others` has its path and its visibility.
fn has_no_counterpart(item: &Item, others: &[&Item]) -> bool {
    let is_type = |item: &Item| matches!(item.kind, ItemKind::Type | ItemKind::Alias);
    let is_counterpart = |other: &&Item| {
        is_type(other) && other.path == item.path && other.visibility == item.visibility
    };
    is_type(item) && !others.iter().any(is_counterpart)
}
