//! Carrying a spectrum over to a new build, where its entities have other numbers and places.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::model::{Entity, EntityId, EntityKind, Place, SourceTree, Spectrum};
use crate::selecting::syntax::{self, Token};

/// The entities of each kind that has counters.
pub type Entities<'a> = BTreeMap<EntityKind, &'a [Entity]>;

/// For each old entity, the new one that stands for the same code.
pub struct Renumbering(BTreeMap<EntityKind, Vec<Option<EntityId>>>);

/// One file's entities of each kind, in source order.
type InFile<'a> = BTreeMap<EntityKind, Vec<(EntityId, &'a Entity, &'a Place)>>;

/// A function, with the entities in it that no function inside it has.
struct Function<'a> {
    label: &'a str,
    tokens: Vec<&'a str>,
    members: BTreeMap<EntityKind, Vec<EntityId>>,
}

impl Renumbering {
    pub fn new([then, now]: [&SourceTree; 2], [old, new]: [&Entities<'_>; 2]) -> Self {
        let mut ids = Self(old.iter().map(|(&kind, all)| (kind, vec![None; all.len()])).collect());
        let new = by_file(new);
        for (path, old) in by_file(old) {
            let Some(new) = new.get(path) else { continue };
            let (was, is) = (then.texts.get(path), now.texts.get(path));
            if then.hashes.get(path) == now.hashes.get(path) || was.is_some() && was == is {
                ids.match_places(&old, new);
            } else if let [Some(was), Some(is)] = [was, is].map(|text| syntax::tokens(text?)) {
                ids.match_functions(functions(&old, &was), functions(new, &is));
            }
        }
        ids
    }

    /// The counts under their new numbers, and whether each of them has one.
    pub fn apply(&self, kind: EntityKind, spectrum: &Spectrum) -> (Spectrum, bool) {
        let ids = &self.0[&kind];
        let counts = spectrum.renumbered(|old| ids[old.index()]);
        let is_whole = counts.len() == spectrum.len();
        (counts, is_whole)
    }

    fn set(&mut self, kind: EntityKind, old: EntityId, new: Option<EntityId>) {
        self.0.entry(kind).and_modify(|ids| ids[old.index()] = new);
    }

    fn match_places(&mut self, old: &InFile<'_>, new: &InFile<'_>) {
        for (&kind, old) in old {
            // A function's label lists its instances, which edits elsewhere can change.
            let is_true = |entity: &Entity| kind == EntityKind::Branch && &*entity.label == "true";
            let new = new.get(&kind).into_iter().flatten();
            let new =
                FxHashMap::from_iter(new.map(|&(id, own, place)| ((place.span, is_true(own)), id)));
            for &(id, own, place) in old {
                self.set(kind, id, new.get(&(place.span, is_true(own))).copied());
            }
        }
    }

    /// Functions of one name that compile to the same code have the same regions in the same order.
    /// Where several have one name, their tokens tell which is which.
    fn match_functions(&mut self, old: Vec<Function<'_>>, new: Vec<Function<'_>>) {
        let mut namesakes: BTreeMap<&str, [Vec<&Function<'_>>; 2]> = BTreeMap::new();
        for (side, all) in [&old, &new].into_iter().enumerate() {
            all.iter().for_each(|own| namesakes.entry(own.label).or_default()[side].push(own));
        }
        for [old, mut new] in namesakes.into_values() {
            let is_alone = old.len() == 1 && new.len() == 1;
            for was in old {
                let twin = new.iter().position(|is| is_alone || is.tokens == was.tokens);
                let Some(is) = twin.map(|at| new.remove(at)) else { continue };
                for (&kind, before) in &was.members {
                    let after = is.members.get(&kind).filter(|after| after.len() == before.len());
                    let pairs = before.iter().zip(after.into_iter().flatten());
                    pairs.for_each(|(&old, &new)| self.set(kind, old, Some(new)));
                }
            }
        }
    }
}

fn by_file<'a>(entities: &Entities<'a>) -> BTreeMap<&'a str, InFile<'a>> {
    let mut files: BTreeMap<_, InFile<'_>> = BTreeMap::new();
    for (&kind, all) in entities {
        for (index, entity) in all.iter().enumerate() {
            let Some(place) = &entity.place else { continue };
            let in_file = files.entry(&*place.path).or_default();
            in_file.entry(kind).or_default().push((EntityId::new(index), entity, place));
        }
    }
    files
}

fn functions<'a>(file: &InFile<'a>, tokens: &'a [Token]) -> Vec<Function<'a>> {
    let is_function =
        |kind: &EntityKind| matches!(kind, EntityKind::Function | EntityKind::TestFunction);
    let heads = file.iter().filter(|(kind, _)| is_function(kind));
    let mut heads =
        Vec::from_iter(heads.flat_map(|(&kind, all)| all.iter().map(move |own| (kind, own))));
    heads.sort_by_key(|(_, (.., place))| place.span.start);
    let mut functions = Vec::from_iter(heads.iter().map(|&(kind, &(id, entity, place))| {
        let from = tokens.partition_point(|token| token.span.start < place.span.start);
        let own = tokens[from..].iter().take_while(|token| token.span.start < place.span.end);
        let tokens = own.map(|token| token.text.as_str()).collect();
        Function { label: &entity.label, tokens, members: [(kind, vec![id])].into() }
    }));
    for (&kind, all) in file.iter().filter(|(kind, _)| !is_function(kind)) {
        for &(id, _, place) in all {
            let start = place.span.start;
            let begun = &heads[..heads.partition_point(|(_, (.., own))| own.span.start <= start)];
            let innermost = begun.iter().rposition(|(_, (.., own))| start < own.span.end);
            innermost
                .into_iter()
                .for_each(|at| functions[at].members.entry(kind).or_default().push(id));
        }
    }
    functions
}
