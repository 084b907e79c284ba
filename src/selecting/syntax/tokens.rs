//! A file's tokens, which are what is left of it without comments, documentation and layout.

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use super::{Lines, is_punct, is_word};
use crate::model::Span;
use crate::text::isolated;

pub struct Token {
    pub text: String,
    pub span: Span,
}

/// The tokens of a file in order, or `None` if it is not Rust.
pub fn tokens(source: &str) -> Option<Vec<Token>> {
    isolated(|| {
        let mut tokens = Vec::new();
        flatten(source.parse().ok()?, &Lines::new(source), &mut tokens);
        Some(tokens)
    })
}

fn flatten(stream: TokenStream, lines: &Lines<'_>, out: &mut Vec<Token>) {
    let token = |text: String, span| Token { text, span: lines.span(span, span) };
    let trees: Vec<_> = stream.into_iter().collect();
    let mut rest = &trees[..];
    while let Some((tree, after)) = rest.split_first() {
        rest = after;
        match (tree, after) {
            // proc-macro2 turns doc comments into `#[doc = ".."]` and `#![doc = ".."]`.
            (_, [body, after @ ..] | [_, body, after @ ..])
                if is_punct(tree, '#') && is_documentation(body) =>
            {
                rest = after
            }
            // rustfmt adds and removes trailing commas.
            (_, []) if is_punct(tree, ',') => {}
            (TokenTree::Group(group), _) => {
                let [open, close] = match group.delimiter() {
                    Delimiter::Parenthesis => ["(", ")"],
                    Delimiter::Bracket => ["[", "]"],
                    Delimiter::Brace | Delimiter::None => ["{", "}"],
                };
                out.push(token(open.to_owned(), group.span_open()));
                flatten(group.stream(), lines, out);
                out.push(token(close.to_owned(), group.span_close()));
            }
            _ => out.push(token(tree.to_string(), tree.span())),
        }
    }
}

fn is_documentation(body: &TokenTree) -> bool {
    matches!(body, TokenTree::Group(body) if body.delimiter() == Delimiter::Bracket
        && body.stream().into_iter().next().is_some_and(|name| is_word(&name, "doc")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(source: &str) -> String {
        tokens(source).unwrap().into_iter().map(|token| token.text).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn comments_documentation_and_trailing_commas_are_no_tokens() {
        let source = "//! A.\n/// B.\n#[test] fn f(\n    a: u8, // C.\n) {}";
        assert_eq!(texts(source), "# [ test ] fn f ( a : u8 ) { }");
        assert!(tokens("fn f( {").is_none());
    }
}
