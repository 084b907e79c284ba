//! An item's tokens without what cannot change its behaviour: comments, documentation, lint levels,
//! and the commas and braces that rustfmt adds and removes. And the names that they mention.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use rustc_hash::FxHashSet;

use super::{arguments, is_punct, is_word};
use crate::text::words;

const INERT_ATTRIBUTES: [&str; 9] =
    ["allow", "warn", "deny", "forbid", "expect", "inline", "must_use", "rustfmt", "clippy"];

/// Derives that neither read documentation nor define new names.
const PLAIN_DERIVES: [&str; 12] = [
    "Clone",
    "Copy",
    "Debug",
    "Default",
    "Eq",
    "Hash",
    "Ord",
    "PartialEq",
    "PartialOrd",
    "Serialize",
    "Deserialize",
    "Error",
];

/// Words after which parentheses make a tuple, so that a lone trailing comma counts.
const BEFORE_TUPLES: [&str; 11] =
    ["return", "break", "in", "let", "match", "mut", "as", "for", "if", "while", "const"];

#[derive(Clone, Debug)]
pub struct Token {
    pub text: String,
    pub line: u32,
}

impl PartialEq for Token {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

#[derive(Clone, Debug, Default)]
pub struct Mentions {
    pub names: FxHashSet<String>,
    /// Those of them that may be evaluated while compiling, where no counter sees it.
    pub at_compile_time: FxHashSet<String>,
    pub strings: Vec<String>,
    /// The paths given to `include!`, `include_str!` and `include_bytes!`.
    pub includes: Vec<String>,
}

/// Whether a derive in these tokens may read documentation, as clap's does, or make up names.
pub fn has_custom_derive(stream: TokenStream) -> bool {
    let tokens: Vec<TokenTree> = stream.into_iter().collect();
    tokens.iter().enumerate().any(|(index, token)| match token {
        TokenTree::Group(list) if index > 0 && is_word(&tokens[index - 1], "derive") => {
            let is_plain = |path: &Vec<TokenTree>| {
                let is_named = |word| path.last().is_some_and(|name| is_word(name, word));
                PLAIN_DERIVES.into_iter().any(is_named)
            };
            !arguments(list.stream()).iter().all(is_plain)
        }
        TokenTree::Group(group) => has_custom_derive(group.stream()),
        _ => false,
    })
}

pub fn significant(stream: TokenStream, keeps_docs: bool) -> Vec<Token> {
    let mut tokens = Vec::new();
    flatten(stream, keeps_docs, false, &mut tokens);
    tokens
}

fn flatten(stream: TokenStream, keeps_docs: bool, may_be_tuple: bool, out: &mut Vec<Token>) {
    let trees = without_inert_attributes(stream, keeps_docs);
    let commas = trees.iter().filter(|tree| is_punct(tree, ',')).count();
    let token = |text: &str, span: proc_macro2::Span| Token {
        text: text.to_owned(),
        line: span.start().line as u32,
    };
    for (index, tree) in trees.iter().enumerate() {
        let (before, next) = (&trees[..index], trees.get(index + 1));
        match tree {
            TokenTree::Group(group) if is_bare_body(before, group, next) => {
                flatten(group.stream(), keeps_docs, false, out);
                // An arm without braces has a comma instead, unless it is the last or ends in one.
                if next.is_some_and(|next| !is_punct(next, ',') && !is_punct(next, ';'))
                    && !ends_in_block(out)
                {
                    out.push(token(",", group.span_close()));
                }
            }
            TokenTree::Group(group) => {
                let (open, close) = match group.delimiter() {
                    Delimiter::Parenthesis | Delimiter::None => ("(", ")"),
                    Delimiter::Brace => ("{", "}"),
                    Delimiter::Bracket => ("[", "]"),
                };
                out.push(token(open, group.span_open()));
                flatten(group.stream(), keeps_docs, open == "(" && !ends_in_callee(before), out);
                out.push(token(close, group.span_close()));
            }
            _ if is_punct(tree, ',') => {
                let is_optional = match next {
                    None => commas > 1 || !may_be_tuple,
                    Some(next) => is_punct(next, '>') || is_block(next) || ends_in_block(out),
                };
                out.extend((!is_optional).then(|| token(",", tree.span())));
            }
            _ => out.push(token(&tree.to_string(), tree.span())),
        }
    }
}

fn without_inert_attributes(stream: TokenStream, keeps_docs: bool) -> Vec<TokenTree> {
    let mut trees: Vec<TokenTree> = Vec::new();
    for tree in stream {
        let marks = match &trees[..] {
            [.., hash] if is_punct(hash, '#') => 1,
            [.., hash, bang] if is_punct(hash, '#') && is_punct(bang, '!') => 2,
            _ => 0,
        };
        let name = match &tree {
            TokenTree::Group(group) if marks > 0 => {
                group.stream().into_iter().next().map(|name| name.to_string())
            }
            _ => None,
        };
        if name
            .is_some_and(|name| INERT_ATTRIBUTES.contains(&&*name) || name == "doc" && !keeps_docs)
        {
            trees.truncate(trees.len() - marks);
        } else {
            trees.push(tree);
        }
    }
    trees
}

/// Whether `group` is the braces around the one expression of a match arm or a closure.
fn is_bare_body(before: &[TokenTree], group: &Group, next: Option<&TokenTree>) -> bool {
    let opens_body = match before {
        [.., equals, arrow] if is_punct(equals, '=') && is_punct(arrow, '>') => true,
        [.., bar] => {
            is_punct(bar, '|') && next.is_none_or(|next| is_punct(next, ',') || is_punct(next, ';'))
        }
        [] => false,
    };
    let is_expression = || {
        !group.stream().is_empty() && !group.stream().into_iter().any(|tree| is_punct(&tree, ';'))
    };
    opens_body && group.delimiter() == Delimiter::Brace && is_expression()
}

fn ends_in_callee(trees: &[TokenTree]) -> bool {
    match trees.last() {
        Some(word @ TokenTree::Ident(_)) => {
            !BEFORE_TUPLES.iter().any(|keyword| is_word(word, keyword))
        }
        Some(bang) if is_punct(bang, '!') => true,
        // Generic arguments, but not `->` or `=>`.
        Some(close) => {
            is_punct(close, '>')
                && !trees
                    .iter()
                    .rev()
                    .nth(1)
                    .is_some_and(|tree| is_punct(tree, '-') || is_punct(tree, '='))
        }
        None => false,
    }
}

fn ends_in_block(tokens: &[Token]) -> bool {
    tokens.last().is_some_and(|token| token.text == "}")
}

fn is_block(tree: &TokenTree) -> bool {
    matches!(tree, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
}

impl Mentions {
    pub fn add(&mut self, tokens: &[Token]) {
        // For each open group: its bracket, and whether the rest of it is evaluated when compiling.
        let mut groups: Vec<(&str, bool)> = Vec::new();
        let mut in_constant = None;
        let text = |index: usize| tokens.get(index).map_or("", |token| token.text.as_str());
        for (index, token) in tokens.iter().enumerate() {
            let previous = |steps| index.checked_sub(steps).map_or("", text);
            match token.text.as_str() {
                open @ ("(" | "[" | "{") => {
                    groups.push((open, open == "{" && in_generics(&tokens[..index])))
                }
                ")" | "]" | "}" => {
                    groups.pop();
                    in_constant = in_constant.filter(|&depth| depth <= groups.len());
                }
                ";" => match groups.last_mut() {
                    Some(("[", is_length)) => *is_length = true,
                    _ => in_constant = in_constant.filter(|&depth| depth < groups.len()),
                },
                "const" | "static" | "enum"
                    if !matches!(previous(1), "'" | "*") && !groups.is_empty() =>
                {
                    in_constant = in_constant.or(Some(groups.len()));
                }
                literal if literal.ends_with(['"', '#']) && literal.len() > 1 => {
                    let string = literal
                        .trim_start_matches(['b', 'c', 'r', '#'])
                        .trim_end_matches('#')
                        .trim_matches('"');
                    if previous(2) == "!" && previous(3).starts_with("include") {
                        self.includes.push(string.to_owned());
                    }
                    // `format!` captures names in braces, and attributes take paths as strings.
                    let captures =
                        string.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
                    let is_path = previous(1) == "=" && !string.contains(' ');
                    self.names.extend(
                        captures
                            .chain(is_path.then_some(string))
                            .flat_map(words)
                            .map(str::to_owned),
                    );
                    self.strings.push(string.to_owned());
                }
                _ => {
                    // A macro's variable is no name of the code around it.
                    let Some(name) = token.name().filter(|_| previous(1) != "$") else { continue };
                    self.names.insert(name.to_owned());
                    if in_constant.is_some() || groups.iter().any(|&(_, is_constant)| is_constant) {
                        self.at_compile_time.insert(name.to_owned());
                    }
                }
            }
        }
    }
}

/// Whether `before` ends inside generic arguments, where braces hold a constant.
fn in_generics(before: &[Token]) -> bool {
    let mut depth = 0;
    let nearby = before.windows(2).rev().take(32).take_while(|pair| pair[1].text != ";");
    nearby.into_iter().any(|pair| {
        let follows_path = pair[0].text == ":" || pair[0].text.starts_with(char::is_uppercase);
        depth += i32::from(pair[1].text == "<" && follows_path) - i32::from(pair[1].text == ">");
        depth > 0
    })
}

impl Token {
    /// The identifier or keyword that this is.
    pub fn name(&self) -> Option<&str> {
        let is_word = self.text.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && !self.text.contains(['"', '\'']);
        is_word.then(|| self.text.trim_start_matches("r#"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tokens(source: &str) -> Vec<Token> {
        significant(source.parse().unwrap(), false)
    }

    #[test]
    fn comments_and_formatting_do_not_count() {
        for (a, b) in [
            (
                "/// Adds.\n#[inline] fn f(a: u8) { g(a) /* why */ }",
                "fn f(\na: u8,\n) { #![allow(x)] g(a,) }",
            ),
            ("match x { A => f(), B => g() }", "match x { A => { f() } B => { g() }, }"),
            ("match x { A => S { a }, B => 1 }", "match x { A => { S { a } } B => 1, }"),
            ("v.map(|x| x + 1); let f = || 2;", "v.map(|x| { x + 1 }); let f = || { 2 };"),
            ("fn f<T>(t: T) where T: A {}", "fn f<T,>(t: T,) where T: A, {}"),
        ] {
            assert_eq!(tokens(a), tokens(b));
        }
    }

    #[test]
    fn small_differences_in_meaning_do() {
        for (a, b) in [
            ("let x = (a,);", "let x = (a);"),
            ("return (a,)", "return (a)"),
            ("f(\"a b\")", "f(\"a  b\")"),
            ("match x { A => { f(); } }", "match x { A => { f() } }"),
            ("#[cfg(unix)] fn f() {}", "fn f() {}"),
        ] {
            assert_ne!(tokens(a), tokens(b));
        }
    }

    #[test]
    fn names_hide_in_strings_and_in_constants() {
        let mut mentions = Mentions::default();
        mentions.add(&tokens(
            r#"fn f() { const A: u8 = zero(); two::<u8, { one() }>([0; three()], "{FOUR:WIDTH$} five", include_str!("a.txt")); }"#,
        ));
        let has = |set: &FxHashSet<String>| {
            ["zero", "one", "two", "three", "FOUR", "WIDTH", "five"].map(|name| set.contains(name))
        };
        assert_eq!(has(&mentions.names), [true, true, true, true, true, true, false]);
        assert_eq!(has(&mentions.at_compile_time), [true, true, false, true, false, false, false]);
        assert_eq!(mentions.includes, ["a.txt"]);
    }
}
