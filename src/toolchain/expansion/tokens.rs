//! What a run of tokens mentions, and its digest. We parse no expression, as those of expanded macros
//! use syntax that only the compiler knows.

use std::hash::{Hash, Hasher};

use proc_macro2::{Delimiter, Group, Spacing, Span, TokenStream, TokenTree};
use syn::ext::IdentExt;
use xxhash_rust::xxh3::Xxh3Default;

use crate::model::outline::Word;

/// With any other attribute, code may run though nothing names it, as by `no_mangle`.
const HARMLESS_ATTRIBUTES: [&str; 21] = [
    "allow",
    "automatically_derived",
    "cfg",
    "cfg_attr",
    "clippy",
    "cold",
    "coverage",
    "deny",
    "deprecated",
    "doc",
    "expect",
    "forbid",
    "inline",
    "must_use",
    "non_exhaustive",
    "repr",
    "rustc_box",
    "rustfmt",
    "thread_local",
    "track_caller",
    "warn",
];

/// An item that starts with one of these has an effect outside the body that contains it.
const REACHING_KEYWORDS: [&str; 4] = ["impl", "extern", "asm", "global_asm"];

#[derive(Default)]
pub struct Scan {
    /// Every identifier. This list and the next are sorted.
    pub words: Vec<Word>,
    /// Those of a declaration's words that are in an expression, such as the length of an array.
    pub in_expressions: Vec<Word>,
    /// Whether it has an `impl`, a foreign item, or an attribute that is not known to be harmless.
    pub reaches_outside: bool,
    pub const_blocks: Vec<Group>,
    pub has_method_call: bool,
    /// Whether it has a `use` with a `*`.
    pub has_glob_import: bool,
}

impl Scan {
    pub fn of(tokens: impl IntoIterator<Item = TokenTree>) -> Self {
        let mut scan = Self::default();
        scan.add(tokens, false);
        for words in [&mut scan.words, &mut scan.in_expressions] {
            words.sort_unstable();
            words.dedup();
        }
        scan
    }

    pub fn has(&self, word: &str) -> bool {
        self.words.binary_search(&Word::new(word)).is_ok()
    }

    fn add(&mut self, tokens: impl IntoIterator<Item = TokenTree>, is_expression: bool) {
        let tokens: Vec<TokenTree> = tokens.into_iter().collect();
        // In a declaration, `;` comes before the length of an array, and `=` before a value.
        let mut has_begun_value = false;
        for (position, token) in tokens.iter().enumerate() {
            let is_expression = is_expression || has_begun_value;
            let following = &tokens[position + 1..];
            match token {
                TokenTree::Group(group) => {
                    self.add_group(group, &tokens[..position], is_expression);
                }
                TokenTree::Ident(identifier) => {
                    let text = identifier.unraw().to_string();
                    self.reaches_outside |= REACHING_KEYWORDS.contains(&text.as_str());
                    if text == "use" && has_star(following.iter().cloned()) {
                        self.has_glob_import = true;
                        self.words.extend((!starts_with_std(following)).then(Word::glob));
                    }
                    self.words.push(Word::new(&text));
                    if is_expression {
                        self.in_expressions.push(Word::new(&text));
                    }
                }
                TokenTree::Punct(mark) => {
                    has_begun_value |= matches!(mark.as_char(), ';' | '=');
                    self.has_method_call |= mark.as_char() == '.' && starts_with_call(following);
                }
                TokenTree::Literal(_) => {}
            }
        }
    }

    fn add_group(&mut self, group: &Group, before: &[TokenTree], is_expression: bool) {
        let previous = before.last();
        let follows = |mark| previous.is_some_and(|token| is_mark(token, mark));
        let is_block = group.delimiter() == Delimiter::Brace;
        let is_inner_attribute =
            matches!(before, [.., hash, bang] if is_mark(hash, '#') && is_mark(bang, '!'));
        if group.delimiter() == Delimiter::Bracket && (follows('#') || is_inner_attribute) {
            let name = group.stream().into_iter().next().map(|name| name.to_string());
            self.reaches_outside |= !name.is_some_and(|name| HARMLESS_ATTRIBUTES.contains(&&*name));
        }
        if is_block && matches!(previous, Some(TokenTree::Ident(word)) if word == "const") {
            self.const_blocks.push(group.clone());
        }
        let is_generic_argument = is_block && (follows('<') || follows(','));
        self.add(group.stream(), is_expression || is_generic_argument);
    }
}

/// Whether the tokens start with `name(` or `name::`.
fn starts_with_call(tokens: &[TokenTree]) -> bool {
    match tokens {
        [TokenTree::Ident(_), TokenTree::Group(group), ..] => {
            group.delimiter() == Delimiter::Parenthesis
        }
        [TokenTree::Ident(_), next, ..] => is_mark(next, ':'),
        _ => false,
    }
}

/// Whether the tokens start with a path in the standard library.
fn starts_with_std(tokens: &[TokenTree]) -> bool {
    let first = tokens.iter().find(|token| !is_mark(token, ':'));
    matches!(first, Some(TokenTree::Ident(name)) if name == "std" || name == "core")
}

/// Whether a `*` comes before the end of the statement.
fn has_star(tokens: impl IntoIterator<Item = TokenTree>) -> bool {
    let mut statement = tokens.into_iter().take_while(|token| !is_mark(token, ';'));
    statement.any(|token| match token {
        TokenTree::Group(group) => has_star(group.stream()),
        token => is_mark(&token, '*'),
    })
}

/// Whether evaluating a constant can fail. One that only compares sizes, or names another, cannot.
pub fn can_fail(tokens: impl IntoIterator<Item = TokenTree>) -> bool {
    let mut is_in_harmless_call = false;
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(word) => {
            is_in_harmless_call |=
                ["size_of", "align_of", "needs_drop"].iter().any(|harmless| word == harmless);
            false
        }
        TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => {
            can_fail(group.stream())
        }
        TokenTree::Group(group) if group.delimiter() == Delimiter::Bracket => !is_in_harmless_call,
        TokenTree::Group(_) => {
            // Parentheses end the harmless call. Any others may be those of a call that panics.
            let is_other_call = !is_in_harmless_call;
            is_in_harmless_call = false;
            is_other_call
        }
        TokenTree::Punct(mark) => {
            let is_shift = matches!(mark.as_char(), '<' | '>') && mark.spacing() == Spacing::Joint;
            "+-*/%".contains(mark.as_char()) || (is_shift && !is_in_harmless_call)
        }
        TokenTree::Literal(_) => false,
    })
}

pub fn words(tokens: TokenStream) -> Vec<Word> {
    Scan::of(tokens).words
}

pub fn is_mark(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Docs {
    Kept,
    Dropped,
}

/// `place` is a digest of where the tokens stand.
pub fn digest(place: u64, tokens: &[TokenTree], docs: Docs) -> u64 {
    let mut hasher = Xxh3Default::new();
    place.hash(&mut hasher);
    for token in tokens {
        if let TokenTree::Group(group) = token {
            hygiene(group.span(), group.span()).hash(&mut hasher);
        }
    }
    hash_tokens(tokens, docs, &mut hasher);
    hasher.finish()
}

fn hash_tokens(mut tokens: &[TokenTree], docs: Docs, hasher: &mut Xxh3Default) {
    while let Some((token, after)) = tokens.split_first() {
        tokens = match after_doc_comment(tokens).filter(|_| docs == Docs::Dropped) {
            Some(after_comment) => after_comment,
            None => {
                hash_token(token, docs, hasher);
                after
            }
        };
    }
}

fn hash_token(token: &TokenTree, docs: Docs, hasher: &mut Xxh3Default) {
    match token {
        TokenTree::Group(group) => {
            (group.delimiter() as u8).hash(hasher);
            hash_tokens(&group.stream().into_iter().collect::<Vec<_>>(), docs, hasher);
            // This marks the end of the group, so that `(a) b` differs from `(a b)`.
            "".hash(hasher);
        }
        // `a & &b` is not `a && b`.
        TokenTree::Punct(mark) => (mark.as_char(), mark.spacing() as u8).hash(hasher),
        word => word.to_string().hash(hasher),
    }
}

/// The rest, if the tokens start with `#[doc = …]` or `#![doc = …]`.
pub fn after_doc_comment(tokens: &[TokenTree]) -> Option<&[TokenTree]> {
    let rest = match tokens {
        [hash, bang, rest @ ..] if is_mark(hash, '#') && is_mark(bang, '!') => rest,
        [hash, rest @ ..] if is_mark(hash, '#') => rest,
        _ => return None,
    };
    let [TokenTree::Group(attribute), rest @ ..] = rest else { return None };
    let inside: Vec<TokenTree> = attribute.stream().into_iter().collect();
    let [TokenTree::Ident(name), equals, ..] = &inside[..] else { return None };
    (name == "doc" && is_mark(equals, '=')).then_some(rest)
}

/// A digest of which identifiers can refer to each other, in the text from `first` to `last`.
///
/// A macro's `x` and its caller's `x` differ only in a comment that rustc prints: `x /* NAME#CONTEXT */`.
/// Contexts are numbered through the whole crate, so an edit elsewhere shifts them. We therefore hash them
/// by their order of appearance in this text, which must hold the variables' declarations too.
pub fn hygiene(first: Span, last: Span) -> u64 {
    let text = first.join(last).and_then(|span| span.source_text()).unwrap_or_default();
    let mut hasher = Xxh3Default::new();
    let mut contexts = Vec::new();
    for (at, opening) in text.match_indices("/*") {
        let mark = text[at + opening.len()..].split_whitespace().next();
        let Some((name, context)) = mark.and_then(|mark| mark.split_once('#')) else { continue };
        if name.parse::<u32>().is_err() || text[..at].trim_end().ends_with("[doc") {
            continue;
        }
        let known = contexts.iter().position(|&known| known == context);
        known.hash(&mut hasher);
        if known.is_none() {
            contexts.push(context);
        }
    }
    hasher.finish()
}
