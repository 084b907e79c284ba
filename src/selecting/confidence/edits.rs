//! From edited places in the source to edits in terms of entities.

use std::collections::BTreeMap;

use crate::model::{Coverage, EntityId, EntityKind, Place, Span};

/// Hunks that have no more lines than this between them are one edit.
const GAP: u32 = 2;
/// Code this many lines from an edit still says something of what a test does there.
const NEAR: u32 = 90;

/// One change to the source. The confidence holds for each on its own.
#[derive(Debug, Default, PartialEq)]
pub struct Edit {
    /// The entities that it touches.
    pub edited: Vec<EntityId>,
    /// The entities of the function that it is in, if we know that.
    pub function: Vec<EntityId>,
    /// The entities near it in source order, the edited ones too, each with its distance in lines.
    pub near: Vec<(EntityId, u32)>,
}

/// Finds the entities at a place.
pub struct Locator<'a> {
    kind: EntityKind,
    /// The entities of each file, in source order.
    by_file: BTreeMap<&'a str, Vec<(Span, EntityId)>>,
}

impl<'a> Locator<'a> {
    pub fn new(coverage: &'a Coverage) -> Self {
        let mut by_file = BTreeMap::<&str, Vec<_>>::new();
        for (position, entity) in coverage.entities.iter().enumerate() {
            if let Some(place) = &entity.place {
                by_file.entry(&place.path).or_default().push((place.span, EntityId::new(position)));
            }
        }
        for entities in by_file.values_mut() {
            entities.sort();
        }
        Self { kind: coverage.kind, by_file }
    }

    pub fn paths(&self) -> impl Iterator<Item = &'a str> {
        self.by_file.keys().copied()
    }

    /// The edit of whole lines. A fault in it can only show in tests that run those lines.
    pub fn of_lines(&self, lines: &Place) -> Edit {
        self.edit(&lines.path, &[lines.span], None)
    }

    /// The edits that the `hunks` of a diff amount to, within `functions`. Hunks come in source order.
    /// One that spans several functions is an edit of each.
    pub fn of_hunks(&self, hunks: &[Place], functions: &[Place]) -> Vec<Edit> {
        let mut by_function = BTreeMap::<&Place, Vec<Span>>::new();
        for hunk in hunks {
            let in_file = functions.iter().filter(|function| function.path == hunk.path);
            let touched = in_file.filter(|function| overlaps(function.span, hunk.span));
            let (around, partly): (Vec<&Place>, Vec<&Place>) =
                touched.partition(|function| encloses(function.span, hunk.span));
            // A closure is a function of its own, within another.
            let innermost = around.into_iter().max_by_key(|function| function.span.start);
            for function in innermost.into_iter().chain(partly) {
                let start = hunk.span.start.max(function.span.start);
                let end = hunk.span.end.min(function.span.end);
                by_function.entry(function).or_default().push(Span { start, end });
            }
        }
        let mut edits = Vec::new();
        for (function, spans) in by_function {
            let is_close = |a: &Span, b: &Span| b.start.line <= a.end.line.saturating_add(GAP + 1);
            for group in spans.chunk_by(is_close) {
                edits.push(self.edit(&function.path, group, Some(function.span)));
            }
        }
        edits
    }

    fn edit(&self, path: &str, spans: &[Span], function: Option<Span>) -> Edit {
        let entities = self.by_file.get(path).map_or(&[][..], Vec::as_slice);
        let mut edit = Edit::default();
        for &span in spans {
            edit.edited.extend(self.touched(entities, span));
        }
        edit.edited.sort_unstable();
        edit.edited.dedup();
        for &(span, entity) in entities {
            let distance = spans.iter().map(|&edited| lines_between(edited, span)).min();
            if let Some(distance) = distance
                && distance <= NEAR
            {
                edit.near.push((entity, distance));
            }
            if function.is_some_and(|function| lines_between(function, span) == 0) {
                edit.function.push(entity);
            }
        }
        edit
    }

    fn touched(&self, entities: &[(Span, EntityId)], edited: Span) -> Vec<EntityId> {
        let mut touched: Vec<_> =
            entities.iter().filter(|(span, _)| lines_between(*span, edited) == 0).collect();
        // Keywords and operators can lie between regions. Then the whole line counts.
        if self.kind != EntityKind::Line && touched.iter().any(|(span, _)| overlaps(*span, edited))
        {
            touched.retain(|(span, _)| overlaps(*span, edited));
        }
        touched.into_iter().map(|&(_, entity)| entity).collect()
    }
}

fn overlaps(a: Span, b: Span) -> bool {
    a.start < b.end && b.start < a.end
}

fn encloses(outer: Span, inner: Span) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

/// How many lines apart two spans are. That is 0 if they share a line.
fn lines_between(a: Span, b: Span) -> u32 {
    a.start.line.saturating_sub(b.end.line).max(b.start.line.saturating_sub(a.end.line))
}
