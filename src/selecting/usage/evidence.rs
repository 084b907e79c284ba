//! What one part of the usage says of each entity.

use rustc_hash::FxHashMap;

use super::code::{Code, FunctionId};
use super::file::{Kind, Part};
use super::follow::{Drift, Followed};
use super::outline::{BY_LINE, Mark};
use crate::model::{Entity, EntityKind, Place};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Evidence<'a> {
    /// It ran this often.
    Counted(u64),
    /// Its function ran, but which of that is not known: it was sampled, or has been edited.
    Within(FunctionId<'a>, u64),
    /// Its function is new, and the code that calls that ran this often.
    Called(u64),
    /// No sample shows it, or it is new and nothing names it.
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

/// A part, followed into the code.
pub struct Witness<'a> {
    pub part: &'a Part,
    code: &'a Code,
    followed: Followed<'a>,
    called: FxHashMap<FunctionId<'a>, u64>,
}

impl<'a> Witness<'a> {
    pub fn new(part: &'a Part, code: &'a Code) -> Self {
        let followed = Followed::new(part, code);
        // Samples do not tell new code from code that is rarely seen.
        let called = (part.kind == Kind::Counted).then(|| followed.by_callers(code));
        Self { part, code, followed, called: called.unwrap_or_default() }
    }

    pub fn drift(&self) -> Drift {
        self.followed.drift
    }

    pub fn on(&self, kind: EntityKind, entities: &[Entity]) -> Vec<Evidence<'a>> {
        let of = |entity: &Entity| self.on_place(kind, entity.place.as_ref()?);
        entities.iter().map(|entity| of(entity).unwrap_or(Evidence::Unknown)).collect()
    }

    fn on_place(&self, kind: EntityKind, Place { path, span }: &Place) -> Option<Evidence<'a>> {
        if let Some(lines) = self.part.files.get(&**path).and_then(|file| file.get(BY_LINE)) {
            return Some(Evidence::Counted(lines.at((span.start.line as usize).checked_sub(1)?)));
        }
        let (path, outline) = self.code.files.get_key_value(&**path)?;
        let of_mark = |mark: &Mark| {
            let id = (path.as_str(), mark.function);
            let Some(counts) = self.followed.functions.get(&id) else {
                return self.called.get(&id).map(|&count| Evidence::Called(count));
            };
            let is_exact = self.part.kind == Kind::Counted
                && (counts.digest == outline.functions[mark.function].digest || !counts.is_used());
            Some(match is_exact {
                true => Evidence::Counted(counts.at(mark.offset)),
                false => Evidence::Within(id, counts.entry()),
            })
        };
        let own = outline.marks_in(*span);
        let first = own.start;
        let marks = &outline.marks[own];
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
            let entities = places.split(' ').map(|span| Entity::from_name(&format!("a.rs:{span}")));
            let evidence = Witness::new(&part, &code).on(kind, &Vec::from_iter(entities));
            evidence.into_iter().map(Evidence::observed).collect::<Vec<_>>()
        };
        assert_eq!(counts(EntityKind::Line, "2 3 4 6"), [5, 0, 0, 5]);
        assert_eq!(counts(EntityKind::Region, "2:8-2:11 2:12-5:6"), [5, 0]);
    }
}
