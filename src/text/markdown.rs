//! Users' text in Markdown.

use super::for_log;

/// A name, or a line of a note, is cut off after this many characters.
const LONGEST: usize = 300;

/// A code span that no backtick in the text can end.
pub fn code(text: &str) -> String {
    let text = clipped(text);
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest + 1);
    let gap = if longest > 0 { " " } else { "" };
    if text.is_empty() { text } else { format!("{fence}{gap}{text}{gap}{fence}") }
}

pub fn clipped(text: &str) -> String {
    match text.char_indices().nth(LONGEST) {
        Some((end, _)) => for_log(&text[..end]) + "…",
        None => for_log(text),
    }
}
