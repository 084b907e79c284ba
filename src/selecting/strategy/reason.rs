//! Why a test stands where it does.

use std::fmt::Display;

use crate::model::EntityKind;
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    UnknownCoverage,
    /// Executes this many entities that no test before it does.
    Adds(usize),
    /// The same, but counted since the start of a later pass over the code.
    AddsAgain {
        entities: usize,
        pass: usize,
    },
    /// Adds nothing, but is the first to run some entity so many times.
    Repeats,
    /// Adds nothing, but is the first to branch between some two entities as it does.
    Turns,
    /// Adds nothing; the least tested code that it executes has been tested this many times.
    Retests(u32),
    Covers(usize),
    /// Chosen in this batch, with this many entities from the least run third.
    RarelyRun {
        batch: usize,
        entities: usize,
    },
    /// Brings the edit that had the lowest confidence to this one.
    RaisesConfidence(f64),
    DrawnByUsage,
    Duration(f64),
    Drawn,
}

impl Reason {
    pub fn describe(self, kind: EntityKind) -> impl Display {
        let entities = |count| text::count(count, kind);
        match self {
            Self::UnknownCoverage => "its coverage is unknown".to_owned(),
            Self::Adds(0) | Self::Covers(0) => "executes no measured code".to_owned(),
            Self::Adds(count) => format!("adds {}", entities(count)),
            Self::AddsAgain { entities: count, pass } => {
                format!("adds {} on pass {pass}", entities(count))
            }
            Self::Repeats => "runs covered code more times over".to_owned(),
            Self::Turns => "takes a new path through covered code".to_owned(),
            Self::Retests(times) => {
                format!("retests code that has had {}", text::count(times as usize, "test"))
            }
            Self::Covers(count) => format!("covers {}", entities(count)),
            Self::RarelyRun { batch, entities: count } => {
                format!("batch {batch}: {} rarely run", entities(count))
            }
            Self::RaisesConfidence(chance) => {
                format!("brings the confidence in an edit to {}", text::percent(chance))
            }
            Self::DrawnByUsage => "drawn by usage".to_owned(),
            Self::Duration(seconds) => format!("takes {}", text::duration(seconds)),
            Self::Drawn => "drawn at random".to_owned(),
        }
    }
}
