//! Comments that leave a line or a block out of a report, as `man geninfo` describes lcov's.

use crate::model::{Position, Span};
use crate::selecting::syntax::Attributes;

/// Every marker holds this, after one of [`TOOLS`].
pub const INFIX: &str = "_EXCL_";
const TOOLS: [&str; 3] = ["COVREL", "LCOV", "GRCOV"];

pub struct Markers<'a> {
    text: Vec<&'a str>,
    /// The lines on which all code is left out.
    code: MarkedLines,
    /// The lines on which only the branches are left out.
    branches: MarkedLines,
    /// The line of each marker that lacks its partner, and so marks nothing.
    pub unpaired: Vec<usize>,
}

#[derive(Clone)]
struct MarkedLines {
    /// This is indexed by line number, so its first item is unused.
    is_marked: Vec<bool>,
    /// The line of a START marker whose STOP has not been seen yet.
    open: Option<usize>,
}

impl MarkedLines {
    fn contains(&self, line: u32) -> bool {
        self.is_marked.get(line as usize) == Some(&true)
    }
}

impl<'a> Markers<'a> {
    pub fn of(source: &'a str, attributes: &Attributes) -> Self {
        let lines: Vec<&str> = source.lines().collect();
        let mut code = MarkedLines { is_marked: vec![false; lines.len() + 1], open: None };
        let mut branches = code.clone();
        let mut unpaired = Vec::new();
        for (text, line) in lines.iter().zip(1..) {
            for (offset, _) in text.match_indices(INFIX) {
                let position = Position { line: line as u32, column: offset as u32 + 1 };
                let has_tool = TOOLS.iter().any(|tool| text[..offset].ends_with(tool));
                if !has_tool || !attributes.is_in_comment(position) {
                    continue;
                }
                let after = &text[offset + INFIX.len()..];
                let word = crate::text::words(after).next().unwrap_or_default();
                let (marks, word) = match word.strip_prefix("BR_") {
                    Some(word) => (&mut branches, word),
                    None => (&mut code, word),
                };
                match (word, marks.open) {
                    ("LINE", _) => marks.is_marked[line] = true,
                    ("START", _) => unpaired.extend(marks.open.replace(line)),
                    ("STOP", None) => unpaired.push(line),
                    ("STOP", Some(first)) => {
                        // Code beside this marker counts. A comment alone would be a missed line.
                        let is_alone =
                            ["//", "/*"].iter().any(|start| text.trim_start().starts_with(start));
                        let end = if is_alone { line + 1 } else { line };
                        marks.is_marked[first..end].fill(true);
                        marks.open = None;
                    }
                    _ => {}
                }
            }
        }
        unpaired.extend(code.open);
        unpaired.extend(branches.open);
        Self { text: lines, code, branches, unpaired }
    }

    /// Whether the code of `span` starts on a marked line. A block's code starts after its brace.
    pub fn has(&self, span: Span) -> bool {
        let is_blank = |line: &u32| {
            let text = self.text.get((*line as usize).wrapping_sub(1)).copied().unwrap_or_default();
            let from = if *line == span.start.line { span.start.column as usize } else { 1 };
            let rest = text.get(from.saturating_sub(1)..).unwrap_or_default();
            matches!(rest.trim(), "" | "{")
        };
        let first = span.lines().take(self.text.len()).find(|line| !is_blank(line));
        self.code.contains(span.start.line) || first.is_some_and(|line| self.code.contains(line))
    }

    pub fn has_branch(&self, span: Span) -> bool {
        self.has(span) || self.branches.contains(span.start.line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn markers(source: &str) -> Markers<'_> {
        Markers::of(source, &Attributes::of(source, false))
    }

    fn marked(source: &str) -> (Vec<u32>, Vec<usize>) {
        let found = markers(source);
        ((1..9).filter(|&line| found.has(Span::line(line))).collect(), found.unpaired)
    }

    #[test]
    fn a_line_or_a_block_is_marked() {
        assert_eq!(marked("a\nb // LCOV_EXCL_LINE: why\nc /*COVREL_EXCL_LINE*/").0, [2, 3]);
        assert_eq!(marked("a\r\n// GRCOV_EXCL_START\r\nb\r\n// GRCOV_EXCL_STOP\r\nc").0, [2, 3, 4]);
        assert_eq!(marked("a // LCOV_EXCL_START\nb\nc // LCOV_EXCL_STOP").0, [1, 2]);
    }

    #[test]
    fn only_a_plain_comment_marks() {
        let source =
            "\"é // LCOV_EXCL_LINE\"\n/// LCOV_EXCL_LINE\nLCOV_EXCL_LINE\n// LCOV_EXCL_LINES";
        assert_eq!(marked(source), (vec![], vec![]));
    }

    #[test]
    fn a_marker_without_its_partner_marks_nothing() {
        assert_eq!(marked("// LCOV_EXCL_STOP\na\n// LCOV_EXCL_START\nb"), (vec![], vec![1, 3]));
    }

    #[test]
    fn a_block_goes_with_its_first_statement_and_branches_can_go_alone() {
        let found = markers("if a {\n    b // LCOV_EXCL_LINE\n}\nif c {} // LCOV_EXCL_BR_LINE");
        assert!(found.has(Span::new([1, 6, 3, 2])) && !found.has(Span::new([1, 4, 1, 5])));
        assert!(found.has_branch(Span::line(4)) && !found.has(Span::line(4)));
    }
}
