//! From functions to the regions, branches and lines in them.

use std::collections::BTreeMap;

use crate::model::scope::Entities;
use crate::model::{Entity, EntityKind, Place, lines};

/// For each entity of each kind, whether it belongs to a function that is `chosen`, or to none.
pub fn spread(entities: &Entities, chosen: &[bool]) -> BTreeMap<EntityKind, Vec<bool>> {
    let functions = entities.get(&EntityKind::Function).map_or(&[][..], Vec::as_slice);
    let mut by_kind = BTreeMap::new();
    for (&kind, of_kind) in entities {
        let flags = match kind {
            EntityKind::Function => chosen.to_vec(),
            EntityKind::Line => vec![true; of_kind.len()],
            _ => within(functions, chosen, of_kind),
        };
        by_kind.insert(kind, flags);
    }
    if let Some(regions) = entities.get(&EntityKind::Region)
        && let Some(lines) = entities.get(&EntityKind::Line)
    {
        let flags = lines::from_regions(regions, &by_kind[&EntityKind::Region], lines);
        let flags = flags.into_iter().map(|flag| flag.unwrap_or(true));
        by_kind.insert(EntityKind::Line, flags.collect());
    }
    by_kind
}

/// For each of `parts`, whether it is in a function that is `chosen`, or in none. `functions` and
/// `parts` must be in source order.
fn within(functions: &[Entity], chosen: &[bool], parts: &[Entity]) -> Vec<bool> {
    let mut ahead = functions
        .iter()
        .zip(chosen)
        .filter_map(|(function, &chosen)| Some((function.place.as_ref()?, chosen)))
        .peekable();
    let mut open: Vec<(&Place, bool)> = Vec::new();
    let mut is_chosen = |Place { path, span }: &Place| {
        let has_begun = |(function, _): &(&Place, bool)| {
            (&function.path, function.span.start) <= (path, span.start)
        };
        open.extend(std::iter::from_fn(|| ahead.next_if(has_begun)));
        open.retain(|(function, _)| function.path == *path && function.span.contains(span.start));
        // A nested function hides the one around it, but macros make functions that only overlap.
        let Some(&(inner, _)) = open.last() else { return true };
        open.iter().any(|(function, chosen)| *chosen && function.span.end <= inner.span.end)
    };
    parts.iter().map(|part| part.place.as_ref().is_none_or(&mut is_chosen)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_region_belongs_to_the_innermost_function() {
        let named =
            |names: &[&str]| names.iter().copied().map(Entity::from_name).collect::<Vec<_>>();
        let functions = named(&["a.rs:1:1-9:2 outer", "a.rs:3:5-5:6 inner", "b.rs:1:1-9:2 b"]);
        let regions = named(&[
            "a.rs:1:1-2:9",
            "a.rs:4:1-4:9",
            "a.rs:7:1-9:2",
            "a.rs:20:1-20:2",
            "b.rs:2:1-2:2",
        ]);
        let flags = |chosen: [bool; 3]| within(&functions, &chosen, &regions);
        assert_eq!(flags([true, false, false]), [true, false, true, true, false]);
        assert_eq!(flags([false, true, true]), [false, true, false, true, true]);
    }
}
