//! How sure a user wants to be that a fault in an edit is caught, and the lines that stand for an edit.

use std::str::FromStr;

use serde::Serialize;

use super::{Place, Span};

/// A chance above 0 and up to 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Confidence(f64);

impl Confidence {
    /// No model gives this, so it takes every affected test.
    pub const CERTAINTY: Self = Self(1.0);

    pub fn chance(self) -> f64 {
        self.0
    }

    pub fn is_certainty(self) -> bool {
        self == Self::CERTAINTY
    }
}

impl FromStr for Confidence {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let chance = match text.strip_suffix('%') {
            Some(percent) => percent.trim().parse().map(|percent: f64| percent / 100.0),
            None => text.parse(),
        };
        match chance {
            Ok(chance) if chance > 0.0 && chance <= 1.0 => Ok(Self(chance)),
            _ => Err("give a chance above 0 and up to 1, as in `0.95`, or a share, as in `95%`"),
        }
    }
}

/// A value of `--edited`: `PATH:FIRST-LAST` or `PATH:LINE`.
#[derive(Clone, Debug, PartialEq)]
pub struct EditedLines(pub Place);

impl EditedLines {
    pub fn new(path: &str, first: u32, last: u32) -> Self {
        Self(Place { path: path.into(), span: Span::new([first, 0, last, u32::MAX]) })
    }
}

impl FromStr for EditedLines {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (path, lines) = text.trim().rsplit_once(':')?;
            let (first, last) = lines.split_once('-').unwrap_or((lines, lines));
            let first = first.parse().ok()?;
            let last = last.parse().ok()?;
            let is_valid = !path.is_empty() && (1..=last).contains(&first);
            is_valid.then(|| Self::new(&path.replace('\\', "/"), first, last))
        };
        parse().ok_or("give a file and its lines, counted from 1, as in `src/lib.rs:10-25`")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_confidence_is_a_chance_or_a_share() {
        for right in ["0.95", "95%", " 95 % ", ".95"] {
            assert_eq!(right.parse(), Ok(Confidence(0.95)), "{right}");
        }
        for wrong in ["95", "0", "0%", "-0.5", "101%", "NaN", "inf", "high", ""] {
            assert!(wrong.parse::<Confidence>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn edited_lines_are_a_range_or_one_line() {
        assert_eq!("src\\a:b.rs:3-9".parse(), Ok(EditedLines::new("src/a:b.rs", 3, 9)));
        assert_eq!("a.rs:3".parse(), Ok(EditedLines::new("a.rs", 3, 3)));
        for wrong in ["a.rs", ":3", "a.rs:0-2", "a.rs:9-3", "a.rs:3-"] {
            assert!(wrong.parse::<EditedLines>().is_err(), "{wrong}");
        }
    }
}
