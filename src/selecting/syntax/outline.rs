//! Finding the test code and the module declarations in one source file.
//!
//! This works on tokens, not on a syntax tree, so it also sees inside macros such as `proptest!`
//! and `cfg_if!`, and new syntax cannot stop it.

use camino::Utf8PathBuf;
use proc_macro2::{Delimiter, TokenStream, TokenTree};
use serde::{Deserialize, Serialize};

use super::{Lines, arguments, is_punct, is_word};
use crate::model::{Declaration, Span};
use crate::text::isolated;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outline {
    pub test_spans: Vec<Span>,
    pub modules: Vec<Declaration>,
}

/// Text that is not made of Rust's tokens has an empty outline.
pub fn outline(source: &str) -> Outline {
    let mut scanner = Scanner { lines: Lines::new(source), outline: Outline::default() };
    isolated(|| {
        if let Ok(tokens) = source.parse() {
            scanner.scan(tokens, &Utf8PathBuf::new(), false);
        }
    });
    scanner.outline
}

struct Scanner<'a> {
    lines: Lines<'a>,
    outline: Outline,
}

impl Scanner<'_> {
    /// `within` is the directory that the inline modules around these tokens add to a `mod name;`.
    fn scan(&mut self, tokens: TokenStream, within: &Utf8PathBuf, mut in_test: bool) {
        let tokens: Vec<TokenTree> = tokens.into_iter().collect();
        // Where the last item with a test attribute ends.
        let mut test_until = 0;
        // The `#[path]` attributes that wait for their module.
        let mut paths = Vec::new();
        for (index, token) in tokens.iter().enumerate() {
            let is_test = in_test || index < test_until;
            match &tokens[index..] {
                [hash, TokenTree::Group(attribute), item @ ..] if is_punct(hash, '#') => {
                    paths.extend(path_attributes(attribute.stream()));
                    if !is_test && marks_test(attribute.stream()) {
                        test_until = index + 2 + item_length(item);
                        self.add_span(token, &tokens[test_until - 1]);
                    }
                }
                [hash, bang, TokenTree::Group(attribute), ..]
                    if is_punct(hash, '#')
                        && is_punct(bang, '!')
                        && !is_test
                        && marks_test(attribute.stream()) =>
                {
                    in_test = true;
                    self.add_span(token, &tokens[tokens.len() - 1]);
                }
                [keyword, TokenTree::Ident(name), end, ..]
                    if is_word(keyword, "mod") && is_punct(end, ';') =>
                {
                    let name = file_stem(name);
                    let paths = std::mem::take(&mut paths);
                    self.outline.modules.push(Declaration {
                        within: within.clone(),
                        name,
                        paths,
                        is_test,
                    });
                }
                [TokenTree::Group(group), ..] => {
                    let within = match &tokens[..index] {
                        [.., keyword, TokenTree::Ident(name)] if is_word(keyword, "mod") => {
                            within.join(paths.drain(..).next().unwrap_or_else(|| file_stem(name)))
                        }
                        _ => within.clone(),
                    };
                    self.scan(group.stream(), &within, is_test);
                }
                _ => {}
            }
        }
    }

    fn add_span(&mut self, first: &TokenTree, last: &TokenTree) {
        self.outline.test_spans.push(self.lines.span(first.span(), last.span()));
    }
}

/// How many of `tokens` belong to the item, statement, field or arm that they start with.
pub(super) fn item_length(tokens: &[TokenTree]) -> usize {
    const ITEM_KEYWORDS: [&str; 8] =
        ["fn", "impl", "struct", "enum", "trait", "type", "static", "const"];
    // Commas inside generics and `where` clauses are not in a group of their own.
    let mut is_item = false;
    let mut is_binding = false;
    for (index, token) in tokens.iter().enumerate() {
        let is_block =
            matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace);
        let continues =
            is_binding || tokens.get(index + 1).is_some_and(|next| is_word(next, "else"));
        if is_punct(token, ';')
            || (is_punct(token, ',') && !is_item && !is_binding)
            || (is_block && !continues)
        {
            return index + 1;
        }
        // `fn(u8)` is a type and `const { 1 }` an expression. Only a name makes either an item.
        let is_named =
            tokens.get(index + 1).is_some_and(|next| !matches!(next, TokenTree::Group(_)));
        if is_named && ITEM_KEYWORDS.iter().any(|word| is_word(token, word)) {
            is_item = true;
        }
        if index == 0 && is_word(token, "let") {
            is_binding = true;
        }
    }
    tokens.len()
}

/// Whether an attribute's item exists only in tests: `cfg(test)`, `test`, `tokio::test` and so on.
pub fn marks_test(attribute: TokenStream) -> bool {
    const TEST_ATTRIBUTES: [&str; 7] =
        ["test", "bench", "rstest", "test_case", "quickcheck", "proptest", "wasm_bindgen_test"];
    let tokens: Vec<TokenTree> = attribute.into_iter().collect();
    match &tokens[..] {
        [name, TokenTree::Group(condition)] if is_word(name, "cfg") => {
            arguments(condition.stream()).iter().any(|condition| needs_test(condition))
        }
        _ => {
            let path = tokens
                .iter()
                .take_while(|token| matches!(token, TokenTree::Ident(_)) || is_punct(token, ':'));
            path.last().is_some_and(|name| TEST_ATTRIBUTES.iter().any(|word| is_word(name, word)))
        }
    }
}

/// Whether a `cfg` condition is false in every build that is not a test.
fn needs_test(condition: &[TokenTree]) -> bool {
    match condition {
        [name] => is_word(name, "test") || is_word(name, "doctest"),
        [name, TokenTree::Group(parts)] if is_word(name, "any") => {
            arguments(parts.stream()).iter().all(|part| needs_test(part))
        }
        [name, TokenTree::Group(parts)] if is_word(name, "all") => {
            arguments(parts.stream()).iter().any(|part| needs_test(part))
        }
        _ => false,
    }
}

/// The paths that an attribute gives a module: that of `path = ".."`, also within any `cfg_attr`.
fn path_attributes(attribute: TokenStream) -> Vec<String> {
    let paths = arguments(attribute).into_iter().flat_map(|argument| match &argument[..] {
        [name, _, TokenTree::Literal(path)] if is_word(name, "path") => {
            vec![path.to_string().trim_start_matches('r').trim_matches(['#', '"']).to_owned()]
        }
        [name, TokenTree::Group(inner)] if is_word(name, "cfg_attr") => {
            path_attributes(inner.stream())
        }
        _ => Vec::new(),
    });
    paths.collect()
}

fn file_stem(module: &proc_macro2::Ident) -> String {
    module.to_string().trim_start_matches("r#").to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Position;

    /// Checks that each `yes` in `source` is test code, and that no `no` is.
    #[track_caller]
    fn check(source: &str) {
        let spans = outline(source).test_spans;
        for (marker, expected) in [("yes", true), ("no()", false)] {
            for (offset, _) in source.match_indices(marker) {
                let position = Position { line: 1, column: offset as u32 + 1 };
                assert_eq!(
                    spans.iter().any(|span| span.contains(position)),
                    expected,
                    "at {offset} in {source}"
                );
            }
        }
    }

    #[test]
    fn items_that_exist_only_in_tests() {
        check("fn no() {} #[cfg(test)] mod tests { fn yes() {} } fn no() {}");
        check(
            "#[test] #[should_panic] fn a() { yes() } #[tokio::test(x)] async fn b() { yes() } fn no() {}",
        );
        check(
            "#[cfg(all(unix, test))] impl<A, B> T for (A, B) where A: X, B: Y { fn yes() {} } fn no() {}",
        );
        check("#[cfg(any(test, feature = \"x\"))] fn no() {} #[cfg(not(test))] fn no() {}");
        check("mod a { #![cfg(test)] fn yes() {} } #[cfg_attr(test, inline)] fn no() {}");
        check("proptest! { #[test] fn a(x in 0..1) { yes() } } fn no() {}");
        check("const É: &str = \"ééééééééééééééé\"; #[test] fn yes() {} fn no() {}");
    }

    #[test]
    fn statements_fields_and_arms_end_where_they_should() {
        check("fn f() { #[cfg(test)] let a = if x { 1 } else { yes() }; no(); }");
        check("fn f() { #[cfg(test)] if x { yes() } else { yes() } no(); }");
        check("fn f() { match x { #[cfg(test)] A => yes(), B => { no() } } }");
        check("fn f() { S { #[cfg(test)] a: yes(), b: no() } }");
    }

    #[test]
    fn module_declarations_are_found_in_macros_and_inline_modules() {
        let source = r#"mod a { #[cfg(test)] pub mod r#type; } cfg_if! { if x { #[path = "u.rs"] mod b; } }"#;
        let module = |within: &str, name: &str, paths: &[&str], is_test| Declaration {
            within: within.into(),
            name: name.to_owned(),
            paths: paths.iter().map(ToString::to_string).collect(),
            is_test,
        };
        assert_eq!(
            outline(source).modules,
            [module("a", "type", &[], true), module("", "b", &["u.rs"], false)]
        );
    }
}
