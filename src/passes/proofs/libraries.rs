//! How far the edits to one library reach, from its outlines before and after.
//!
//! An edited body reaches only those who run it. A function or a constant that is new, gone or has
//! another header reaches those who mention its name: only there can a name resolve otherwise, or a type
//! or a value differ. Any other change may reach everyone.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{ItemSet, LibraryUse};
use crate::model::outline::{Item, ItemKind, ItemPath, Mentions, Outline, Survey, Word};

/// Names that may mean something else than they did.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChangedNames {
    all: BTreeSet<Word>,
    /// Those of them that a type can depend on, or that can turn a pattern into something else.
    constants: BTreeSet<Word>,
}

impl ChangedNames {
    pub fn add(&mut self, other: &Self) {
        self.all.extend(&other.all);
        self.constants.extend(&other.constants);
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn any_among(&self, words: &[Word]) -> bool {
        !self.is_empty() && words.iter().any(|word| self.all.contains(word))
    }

    fn insert(&mut self, name: Word, is_constant: bool) {
        self.all.insert(name);
        if is_constant {
            self.constants.insert(name);
        }
    }

    fn has_constant_among(&self, words: &[Word]) -> bool {
        words.iter().any(|word| self.constants.contains(word))
    }
}

/// Why the edits may reach every dependent.
pub type Unbounded = &'static str;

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
            return Err("a type, a trait, an impl, a macro or an export has changed");
        }
        let mut reach = Reach::new(survey, upstream.clone());
        let changed_imports = reach.compare(then, now);
        for import in changed_imports.all() {
            reach.follow_import(import, changed_imports.has_both_in(import.module))?;
        }
        reach.follow_names()?;

        let edited = |&position: &usize| reach.paths.contains(&then.items[position].path);
        let by_path: FxHashMap<ItemPath, usize> =
            then.items.iter().map(|item| item.path).zip(0..).collect();
        let namesakes = |name| (0..then.items.len()).filter(move |&at| then.items[at].name == name);
        Ok(Self {
            generics: reach
                .generics
                .iter()
                .map(|&name| (name, namesakes(name).collect()))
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
        && reach.names.constants.is_empty()
        && changed_imports.all().all(|import| reach.is_used_only_by_edits(import))
}

/// The headers whose changes cannot be followed by a name.
fn surface(outline: &Outline) -> impl Iterator<Item = u64> {
    outline.items.iter().filter(|item| !item.kind.is_named()).map(|item| item.header)
}

struct ChangedImports<'a> {
    added: Vec<&'a Item>,
    removed: Vec<&'a Item>,
}

impl ChangedImports<'_> {
    fn all(&self) -> impl Iterator<Item = &Item> {
        self.added.iter().chain(&self.removed).copied()
    }

    /// Whether a module has gained one import and lost another.
    fn has_both_in(&self, module: ItemPath) -> bool {
        let has_any = |imports: &[&Item]| imports.iter().any(|import| import.module == module);
        has_any(&self.added) && has_any(&self.removed)
    }
}

/// What the edits have been found to reach so far.
struct Reach<'a> {
    survey: &'a Survey,
    /// The names that have changed within the library.
    names: ChangedNames,
    /// Those of them that a dependent can see.
    exported: ChangedNames,
    /// The items that may compile to other code.
    paths: FxHashSet<ItemPath>,
    /// See [`Edits::generics`].
    generics: BTreeSet<Word>,
    /// For each item of the survey, whether its header has changed or means something else now.
    has_other_header: Vec<bool>,
}

impl<'a> Reach<'a> {
    fn new(survey: &'a Survey, names: ChangedNames) -> Self {
        Self {
            survey,
            names,
            exported: ChangedNames::default(),
            paths: FxHashSet::default(),
            generics: BTreeSet::new(),
            has_other_header: vec![false; survey.outline.items.len()],
        }
    }

    /// Takes in the items that were edited, added or removed. Returns those that are imports.
    fn compare<'o>(&mut self, then: &'o Outline, now: &'o Outline) -> ChangedImports<'o> {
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
                        self.generics.insert(item.name);
                    }
                }
                None => {
                    self.has_other_header[position] = true;
                    added.push(item);
                }
            }
        }
        let mut removed: Vec<&Item> = unmatched.into_values().flatten().collect();
        for item in added.iter().chain(&removed).filter(|item| item.kind != ItemKind::Import) {
            self.change_name(item, item.kind == ItemKind::Constant);
        }
        added.retain(|item| item.kind == ItemKind::Import);
        removed.retain(|item| item.kind == ItemKind::Import);
        ChangedImports { added, removed }
    }

    fn change_name(&mut self, item: &Item, is_constant: bool) {
        self.paths.insert(item.path);
        self.names.insert(item.name, is_constant);
        let mut modules = self.survey.modules.iter();
        if item.is_public
            || modules.any(|module| module.path == item.module && module.reexports_glob)
        {
            self.exported.insert(item.name, is_constant);
        }
    }

    /// This must come before any import or name is followed.
    fn is_used_only_by_edits(&self, import: &Item) -> bool {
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
    fn follow_import(&mut self, import: &Item, is_swap: bool) -> Result<(), Unbounded> {
        let survey = self.survey;
        for module in survey.modules.iter().filter(|module| module.path == import.module) {
            if module.reexports_glob {
                return Err("an import has changed in a module that re-exports a glob");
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
            ItemKind::Function if is_in_header => self.change_header(position),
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
        let item = &self.survey.outline.items[position];
        self.has_other_header[position] = true;
        self.change_name(item, item.kind == ItemKind::Constant);
    }

    /// An item whose header mentions a changed name has changed too, and so on.
    fn follow_names(&mut self) -> Result<(), Unbounded> {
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
        let has_constant = self.names.has_constant_among(&mentions.header);
        match item.kind {
            ItemKind::Import | ItemKind::Reexport => {
                if self.names.any_among(&mentions.header) {
                    self.change_name(item, has_constant);
                }
            }
            _ if !has_constant && !self.names.any_among(&mentions.header_code) => {}
            kind if !kind.is_named() => return Err("a declaration depends on a changed name"),
            _ if self.has_other_header[position] => {}
            _ => self.change_header(position),
        }
        Ok(())
    }
}
