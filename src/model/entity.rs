//! Entities: the functions, lines, regions and branches that tests execute.
//!
//! An entity's name holds all that is known of it, so names alone carry entities through the store
//! and through JSON Lines.

use std::fmt::{self, Display};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

super::index_type! {
    /// A position in [`Coverage::entities`](super::Coverage::entities).
    EntityId
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum EntityKind {
    Function,
    Line,
    Region,
    Branch,
    /// A function of test code. These tell which tests an edit touches, and count for nothing else.
    #[value(skip)]
    #[serde(rename = "test function")]
    TestFunction,
}

impl Display for EntityKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Function => "function",
            Self::Line => "line",
            Self::Region => "region",
            Self::Branch => "branch",
            Self::TestFunction => "test function",
        })
    }
}

/// Lines and columns count from 1, columns in bytes, as in LLVM's coverage maps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

/// Source text from `start` up to `end`. Column 0 stands for a whole line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Span {
    pub start: Position,
    pub end: Position,
}

impl Span {
    pub fn new([start_line, start_column, end_line, end_column]: [u32; 4]) -> Self {
        Self {
            start: Position { line: start_line, column: start_column },
            end: Position { line: end_line, column: end_column },
        }
    }

    pub fn line(line: u32) -> Self {
        Self::new([line, 0, line, 0])
    }

    pub fn lines(&self) -> std::ops::RangeInclusive<u32> {
        self.start.line..=self.end.line
    }

    pub fn contains(&self, position: Position) -> bool {
        self.start <= position && position < self.end
    }

    fn parse(text: &str) -> Option<Self> {
        let numbers: Option<Vec<u32>> = text.split([':', '-']).map(|n| n.parse().ok()).collect();
        let span = match numbers?[..] {
            [line] => Self::line(line),
            [start_line, start_column, end_line, end_column] => {
                Self::new([start_line, start_column, end_line, end_column])
            }
            _ => return None,
        };
        // Only the spelling that we write counts, so that every name survives being read.
        (span.to_string() == text).then_some(span)
    }
}

impl Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { start, end } = self;
        if *self == Self::line(start.line) {
            write!(f, "{}", start.line)
        } else {
            write!(f, "{}:{}-{}:{}", start.line, start.column, end.line, end.column)
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// The file's path from the workspace root, with forward slashes.
    pub path: Arc<str>,
    pub span: Span,
}

impl Place {
    /// Whether it lies in a function, after the function's first token.
    pub fn is_within(&self, function: &Self) -> bool {
        function.path == self.path
            && function.span.start < self.span.start
            && self.span.end <= function.span.end
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.path, self.span)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Entity {
    /// Imported entities may have a name and no place.
    pub place: Option<Place>,
    /// A function's paths, a branch's `true` or `false`, or the whole name if there is no place.
    pub label: Box<str>,
}

impl Entity {
    /// Separates the paths of functions that share their source, as a macro's expansions do.
    pub const PATH_SEPARATOR: &str = " | ";

    pub fn new(place: Place, label: &str) -> Self {
        Self { place: Some(place), label: label.into() }
    }

    /// The inverse of `Display`, for any text.
    pub fn from_name(name: &str) -> Self {
        // A path can have colons too, so we take the first that a span follows.
        let located = name.match_indices(':').find_map(|(colon, _)| {
            let rest = &name[colon + 1..];
            let (span, label) = match rest.split_once(' ') {
                Some((span, label)) if !label.is_empty() => (span, label),
                _ => (rest, ""),
            };
            Some(Self::new(Place { span: Span::parse(span)?, path: name[..colon].into() }, label))
        });
        located.unwrap_or_else(|| Self { place: None, label: name.into() })
    }

    /// The entity without what differs between builds. A function's label and its end depend on
    /// which instances are compiled.
    pub fn identity(&self, kind: EntityKind) -> Self {
        let mut entity = self.clone();
        if let (EntityKind::Function, Some(place)) = (kind, &mut entity.place) {
            place.span.end = place.span.start;
            entity.label = "".into();
        }
        entity
    }

    /// The paths of a function.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.label.split(Self::PATH_SEPARATOR)
    }
}

impl Display for Entity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.place, &*self.label) {
            (None, label) => f.write_str(label),
            (Some(place), "") => place.fmt(f),
            (Some(place), label) => write!(f, "{place} {label}"),
        }
    }
}

impl Serialize for Entity {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Entity {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::from_name(&String::deserialize(deserializer)?))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_name_gives_path_span_and_label() {
        let entity = Entity::from_name("my dir/a:b.rs:4:1-9:2 <a::B as c::D>::e");
        let place = entity.place.unwrap();
        assert_eq!((&*place.path, place.span), ("my dir/a:b.rs", Span::new([4, 1, 9, 2])));
        assert_eq!(&*entity.label, "<a::B as c::D>::e");
        assert_eq!(Entity::from_name("src/lib.rs:7").place.unwrap().span, Span::line(7));
        assert_eq!(Entity::from_name("line-112").place, None);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]
        #[test]
        fn any_name_survives(name in "[a0-2:+ é-]{0,14}") {
            prop_assert_eq!(Entity::from_name(&name).to_string(), name);
        }
    }
}
