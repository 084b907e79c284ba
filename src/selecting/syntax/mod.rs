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

/// Reading recurses as deep as the source nests, and each term of a sum is a level. Only the pages
/// that are used take memory.
const STACK_SIZE: usize = 256 << 20;

/// Reads one file's tokens on a thread of its own: with room for generated code, and with an end to
/// proc-macro2's copy of the file, which lasts as long as the thread.
pub fn isolated<T: Send>(read: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        // The name is in the message if even this stack overflows.
        let builder = std::thread::Builder::new().name("reading nested Rust source".to_owned());
        let thread = builder.stack_size(STACK_SIZE).spawn_scoped(scope, read);
        let result = thread.expect("the system has a thread to spare").join();
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// The text of the one file that is being read, to turn its tokens' places into ours.
struct Lines<'a>(Vec<&'a str>);

impl<'a> Lines<'a> {
    fn new(source: &'a str) -> Self {
        Self(source.lines().collect())
    }

    fn span(&self, first: proc_macro2::Span, last: proc_macro2::Span) -> Span {
        let position = |LineColumn { line, column }| {
            let text = self.0.get(line - 1).copied().unwrap_or_default();
            let bytes: usize = text.chars().take(column).map(char::len_utf8).sum();
            Position { line: line as u32, column: bytes as u32 + 1 }
        };
        Span { start: position(first.start()), end: position(last.end()) }
    }
}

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
