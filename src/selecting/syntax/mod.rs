//! Reading Rust source: its test code and modules, and its tokens.

mod attributes;
mod call_site;
mod outline;
mod tokens;

pub use attributes::Attributes;
pub use call_site::call_site;
pub use outline::{Outline, marks_test, outline};
use proc_macro2::{LineColumn, TokenStream, TokenTree};
pub use tokens::{Token, tokens};

use crate::model::{Position, Span};

/// The text of the one file that is being read, to turn its tokens' places into ours.
struct Lines<'a>(Vec<&'a str>);

impl<'a> Lines<'a> {
    fn new(source: &'a str) -> Self {
        Self(source.lines().collect())
    }

    /// proc-macro2 counts columns in characters from 0. We count them in bytes from 1, as coverage
    /// maps do.
    fn span(&self, first: proc_macro2::Span, last: proc_macro2::Span) -> Span {
        let position = |LineColumn { line, column }| {
            let text = self.0.get(line - 1).copied().unwrap_or_default();
            let bytes: usize = text.chars().take(column).map(char::len_utf8).sum();
            Position { line: line as u32, column: bytes as u32 + 1 }
        };
        Span { start: position(first.start()), end: position(last.end()) }
    }
}

/// Splits a list at its commas.
fn arguments(list: TokenStream) -> Vec<Vec<TokenTree>> {
    let tokens: Vec<TokenTree> = list.into_iter().collect();
    let parts = tokens.split(|token| is_punct(token, ','));
    parts.filter(|part| !part.is_empty()).map(<[_]>::to_vec).collect()
}

pub fn is_punct(token: &TokenTree, wanted: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == wanted)
}

pub fn is_word(token: &TokenTree, wanted: &str) -> bool {
    matches!(token, TokenTree::Ident(word) if word == wanted)
}
