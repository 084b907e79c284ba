//! Carrying a spectrum over to a new build, where its entities have other numbers and places.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::model::{Entity, EntityId, EntityKind, Place, Source, Span, Spectrum};
use crate::syntax::{self, Difference};

/// For each old entity of one kind, the new one that is the same code.
pub struct Renumbering(Vec<Option<EntityId>>);

impl Renumbering {
    pub fn new(
        [stored, current]: [&Source; 2],
        kind: EntityKind,
        old: &[Entity],
        new: &[Entity],
    ) -> Self {
        let mut ids = vec![None; old.len()];
        let new_by_file = by_file(new);
        for (path, old_here) in by_file(old) {
            let Some(new_here) = new_by_file.get(path) else { continue };
            let (was, is) = (stored.texts.get(path), current.texts.get(path));
            if was == is {
                // A function's label lists its instances, which edits elsewhere can change.
                let label = |entity: &'_ Entity| {
                    if kind == EntityKind::Branch { entity.label.clone() } else { "".into() }
                };
                let by_place: FxHashMap<_, _> = new_here
                    .iter()
                    .map(|&(place, id)| ((place, label(&new[id.index()])), id))
                    .collect();
                old_here.iter().for_each(|&(place, id)| {
                    ids[id.index()] = by_place.get(&(place, label(&old[id.index()]))).copied()
                });
                continue;
            }
            let [was, is] =
                [was, is].map(|text| text.and_then(|text| syntax::units(text)).unwrap_or_default());
            for difference in syntax::differences(&was, &is) {
                let Difference::Same(before, after) = difference else { continue };
                // The same tokens give the same entities in the same order, wherever they stand.
                let (before, after) =
                    (within(&old_here, was[before].span), within(new_here, is[after].span));
                if before.len() == after.len() {
                    before
                        .into_iter()
                        .zip(after)
                        .for_each(|(old, new)| ids[old.index()] = Some(new));
                }
            }
        }
        Self(ids)
    }

    /// The counts under their new numbers, or `None` if any of their code has changed.
    pub fn apply(&self, spectrum: &Spectrum) -> Option<Vec<(EntityId, u64)>> {
        spectrum.counts().map(|(entity, count)| Some((self.0[entity.index()]?, count))).collect()
    }
}

fn by_file(entities: &[Entity]) -> BTreeMap<&str, Vec<(&Place, EntityId)>> {
    let mut files: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (index, place) in entities
        .iter()
        .enumerate()
        .filter_map(|(index, entity)| Some((index, entity.place.as_ref()?)))
    {
        files.entry(&*place.path).or_default().push((place, EntityId::new(index)));
    }
    files
}

/// `entities` are in source order.
fn within(entities: &[(&Place, EntityId)], span: Span) -> Vec<EntityId> {
    let first = entities.partition_point(|(place, _)| place.span.start < span.start);
    entities[first..]
        .iter()
        .take_while(|(place, _)| span.contains(place.span.start))
        .map(|&(_, id)| id)
        .collect()
}
