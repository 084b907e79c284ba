//! What a count alone does not say of a test that left calls unfinished, as a panic does.

use super::{Span, leb128};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Caveat {
    /// Whatever the count, the test may or may not have executed the entity.
    Doubt,
    Stop(Stop),
}

/// Times that a region of several lines was entered, and left before its last line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stop {
    /// How many of the region's lines ran.
    pub lines_run: u32,
    /// The region's last line less its first.
    pub height: u32,
    /// Whether the other lines are known not to have run.
    pub is_exact: bool,
    pub times: u64,
}

impl Stop {
    /// Adapts the stop to the region as it is now. A new comment in the region moves its lines, and
    /// is no reason to run the test again, but only its first line is then known to have run.
    pub fn fitted_to(self, region: Span) -> Self {
        if region.end.line - region.start.line == self.height {
            self
        } else {
            Self { lines_run: 1, is_exact: false, ..self }
        }
    }
}

impl Caveat {
    /// These bytes are part of the store's format.
    pub(super) fn write(self, packed: &mut Vec<u8>) {
        match self {
            Self::Doubt => packed.push(0),
            Self::Stop(Stop { lines_run, height, is_exact, times }) => {
                packed.push(if is_exact { 2 } else { 1 });
                for number in [lines_run.into(), height.into(), times] {
                    leb128::write(packed, number);
                }
            }
        }
    }

    pub(super) fn read(packed: &mut &[u8]) -> Option<Self> {
        match *packed.split_off_first()? {
            0 => Some(Self::Doubt),
            tag @ (1 | 2) => Some(Self::Stop(Stop {
                lines_run: leb128::read(packed)?.try_into().ok()?,
                height: leb128::read(packed)?.try_into().ok()?,
                is_exact: tag == 2,
                times: leb128::read(packed)?,
            })),
            _ => None,
        }
    }
}
