//! What one part of the usage says of each entity.

use rustc_hash::FxHashMap;

use super::code::{Code, FunctionId};
use super::file::{RecordingKind, UsagePart};
use super::follow::{FollowedCounts, UsageDrift};
use super::outline::{BY_LINE, Mark};
use crate::model::{Entity, EntityKind, Place};

/// What a recording says of how often one entity runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Evidence<'a> {
    /// The entity ran this often.
    Counted(u64),
    /// Its function ran this often, but we do not know which parts: it was sampled, or has been
    /// edited.
    Within(FunctionId<'a>, u64),
    /// Its function is new, and the code that calls it ran this often.
    Called(u64),
    /// No sample shows the entity, or it is new and nothing calls it by name.
    Unknown,
}

impl Evidence<'_> {
    /// How often it or its function was seen to run.
    pub fn observed(self) -> u64 {
        match self {
            Self::Counted(count) | Self::Within(_, count) => count,
            Self::Called(_) | Self::Unknown => 0,
        }
    }
}

/// One part of a usage, followed into the code as it is now.
pub struct FollowedPart<'a> {
    pub recorded: &'a UsagePart,
    code: &'a Code,
    followed: FollowedCounts<'a>,
    /// For each new function, how often its callers ran.
    called: FxHashMap<FunctionId<'a>, u64>,
}

impl<'a> FollowedPart<'a> {
    pub fn new(part: &'a UsagePart, code: &'a Code) -> Self {
        let followed = FollowedCounts::new(part, code);
        // Samples do not tell new code from code that is rarely seen.
        let called = match part.kind {
            RecordingKind::Counted => followed.by_callers(code),
            RecordingKind::Sampled => FxHashMap::default(),
        };
        Self { recorded: part, code, followed, called }
    }

    pub fn drift(&self) -> UsageDrift {
        self.followed.drift
    }

    /// What the part says of each of these entities.
    pub fn on(&self, kind: EntityKind, entities: &[Entity]) -> Vec<Evidence<'a>> {
        let of = |entity: &Entity| self.on_place(kind, entity.place.as_ref()?);
        entities.iter().map(|entity| of(entity).unwrap_or(Evidence::Unknown)).collect()
    }

    fn on_place(&self, kind: EntityKind, Place { path, span }: &Place) -> Option<Evidence<'a>> {
        if let Some(lines) = self.recorded.files.get(&**path).and_then(|file| file.get(BY_LINE)) {
            return Some(Evidence::Counted(lines.at((span.start.line as usize).checked_sub(1)?)));
        }
        let (path, outline) = self.code.files.get_key_value(&**path)?;
        let of_mark = |mark: &Mark| {
            let id = FunctionId { path, index: mark.function };
            let Some(counts) = self.followed.functions.get(&id) else {
                return self.called.get(&id).map(|&count| Evidence::Called(count));
            };
            // A function that never ran has a count of 0 everywhere, however it was edited.
            let is_exact = self.recorded.kind == RecordingKind::Counted
                && (counts.digest == outline.functions[mark.function].digest || !counts.is_used());
            Some(if is_exact {
                Evidence::Counted(counts.at(mark.offset))
            } else {
                Evidence::Within(id, counts.entry())
            })
        };
        let in_span = outline.marks_in(*span);
        let first = in_span.start;
        let marks = &outline.marks[in_span];
        match kind {
            // A comment or a lone bracket has borrowed its mark. It ran if the code around it did.
            EntityKind::Line if marks.first()?.at.line != span.start.line => {
                let around = outline.marks[first..].iter().take(2);
                around.filter_map(of_mark).min_by_key(|evidence| evidence.observed())
            }
            EntityKind::Line => {
                marks.iter().filter_map(of_mark).max_by_key(|evidence| evidence.observed())
            }
            // Anything else is entered at its start. In lcov, a `{` has the count of its condition.
            _ => marks.iter().find(|mark| &*mark.text != "{").or(marks.first()).and_then(of_mark),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::selecting::usage::learn::learn;
    use crate::selecting::usage::recording::Recording;

    #[test]
    fn a_block_that_never_ran_has_no_count_from_its_condition() {
        let source =
            "fn a() {\n    if b() {\n        // Why.\n        c();\n    }\n    // Then.\n}";
        let code = Code::of_app(&[("a.rs", source)]);
        let lcov = "SF:a.rs\nDA:1,5\nDA:2,5\nDA:3,0\nDA:4,0\nDA:5,5\nDA:7,5\nend_of_record";
        let recording = Recording::parse("r".into(), lcov.into()).unwrap();
        let part = learn(&recording, &code).ok().unwrap().part;
        let counts = |kind, places: &str| {
            let entity = |span| Entity::from_name(&format!("a.rs:{span}"));
            let entities: Vec<_> = places.split(' ').map(entity).collect();
            let evidence = FollowedPart::new(&part, &code).on(kind, &entities);
            evidence.into_iter().map(Evidence::observed).collect::<Vec<_>>()
        };
        assert_eq!(counts(EntityKind::Line, "2 3 4 6"), [5, 0, 0, 5]);
        assert_eq!(counts(EntityKind::Region, "2:8-2:11 2:12-5:6"), [5, 0]);
    }
}
