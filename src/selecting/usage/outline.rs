//! A file as functions, and each function as a row of marks that formatting leaves alone.
//!
//! A mark is a word, a literal, a `?`, or a brace that rustfmt never adds or removes. Counts
//! are kept by mark, so they do not depend on where the lines break.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use proc_macro2::{Delimiter, LineColumn, TokenStream, TokenTree};

use super::calls::Calls;
use crate::llvm::symbol;
use crate::model::{Entity, Position, Span};
use crate::selecting::syntax::{self, is_punct, is_word};
use crate::text;

/// The name of the one function of a file whose source is not at hand.
pub const BY_LINE: &str = "(lines)";

/// Words that come before an item's keyword, or between that and its name.
const QUALIFIERS: [&str; 7] = ["pub", "unsafe", "async", "extern", "default", "mut", "auto"];

/// The compiler's own attributes of functions and `impl`s, which leave the code as it is written.
const INERT_ATTRIBUTES: [&str; 15] = [
    "doc",
    "inline",
    "cold",
    "must_use",
    "track_caller",
    "deprecated",
    "no_mangle",
    "unsafe",
    "cfg",
    "allow",
    "expect",
    "warn",
    "deny",
    "clippy",
    "rustfmt",
];

#[derive(Default)]
pub struct MarkedFile {
    /// Code outside any function, as in a macro or a `static`, counts as one for each item.
    pub functions: Vec<SourceFunction>,
    /// In source order.
    pub marks: Vec<Mark>,
    /// Whether each mark is a whole line.
    is_by_line: bool,
}

#[derive(Default)]
pub struct SourceFunction {
    /// Its path within the file, which is unique there.
    pub key: String,
    pub name: String,
    /// The type whose `impl` holds it, or the trait that does.
    pub owner: Option<String>,
    /// The trait that its `impl` implements.
    pub implemented: Option<String>,
    /// The `N` of the `{impl#N}` that holds it, unless a macro or a `cfg` may have changed that.
    pub impl_number: Option<u32>,
    pub may_be_generic: bool,
    pub calls: Calls,
    /// A digest of its marks without its name, so that renaming it keeps the digest.
    pub digest: String,
    pub is_test: bool,
    /// If an attribute may be a macro, the lines from the attributes to the start of the body. The
    /// macro can make the function seem to start on any of them.
    pub rewritten_head: Option<RangeInclusive<u32>>,
    /// Its marks, as positions in [`MarkedFile::marks`].
    pub marks: Vec<usize>,
}

pub struct Mark {
    pub at: Position,
    pub function: usize,
    /// Its position among its function's marks.
    pub offset: usize,
    pub text: Box<str>,
}

impl MarkedFile {
    /// Source that is not made of Rust's tokens has no functions.
    pub fn of_source(source: &str) -> Self {
        let lines = source.lines().collect();
        let mut walk = MarkWalk { lines, is_test: false, outline: Self::default() };
        walk.items(source.parse().unwrap_or_default(), &Enclosure::default());
        walk.outline.finish()
    }

    /// For a file of which only this many lines are known.
    pub fn of_lines(lines: u32) -> Self {
        let mut outline = Self { is_by_line: true, ..Self::default() };
        outline
            .functions
            .push(SourceFunction { key: BY_LINE.to_owned(), ..SourceFunction::default() });
        for line in 1..=lines {
            outline.mark(Position { line, column: 0 }, 0, "");
        }
        outline
    }

    /// For a file of which only these functions are known. A closure's lines go to its function.
    pub fn of_entities(functions: &[&Entity]) -> Self {
        let mut outline = Self { is_by_line: true, ..Self::default() };
        let mut owners = BTreeMap::new();
        for entity in functions {
            let Some(place) = &entity.place else { continue };
            let path = entity.paths().next().unwrap_or_default();
            let is_closure = symbol::outside_closures(path) != path;
            if is_closure {
                continue;
            }
            owners.extend(place.span.lines().map(|line| (line, outline.functions.len())));
            let (owner, implemented) = symbol::implementation(path).unzip();
            let parent_type =
                path.rsplit("::").nth(1).filter(|parent| parent.starts_with(char::is_uppercase));
            outline.functions.push(SourceFunction {
                key: path.to_owned(),
                name: symbol::last_segment(path).to_owned(),
                owner: owner.or(parent_type).map(str::to_owned),
                implemented: implemented.map(str::to_owned),
                may_be_generic: true,
                ..SourceFunction::default()
            });
        }
        for (line, function) in owners {
            outline.mark(Position { line, column: 0 }, function, "");
        }
        outline.finish()
    }

    /// The marks in a span. One that has none, such as `()`, goes with the mark before it.
    pub fn marks_in(&self, span: Span) -> std::ops::Range<usize> {
        let marks_before =
            |position: Position| self.marks.partition_point(|mark| mark.at < position);
        let Span { mut start, mut end } = span;
        // The column 0 stands for a whole line.
        if self.is_by_line || start.column == 0 {
            start.column = 0;
            end = Position { line: end.line.saturating_add(1), column: 0 };
        }
        let first = marks_before(start);
        let end = marks_before(end);
        if first < end {
            return first..end;
        }
        // The mark before will do only if its function goes on after the span.
        if !self.is_by_line
            && let Some(previous) = first.checked_sub(1)
            && let Some(&last) = self.functions[self.marks[previous].function].marks.last()
            && last >= first
        {
            return previous..first;
        }
        first..first
    }

    /// The function that holds the first mark of a span.
    pub fn function_at(&self, span: Span) -> Option<usize> {
        self.marks_in(span).next().map(|mark| self.marks[mark].function)
    }

    pub fn first_line(&self, function: usize) -> Option<u32> {
        self.functions[function].marks.first().map(|&mark| self.marks[mark].at.line)
    }

    fn mark(&mut self, at: Position, function: usize, text: &str) {
        let of_function = &mut self.functions[function].marks;
        let offset = of_function.len();
        of_function.push(self.marks.len());
        self.marks.push(Mark { at, function, offset, text: text.into() });
    }

    /// Gives each function its digest, and numbers those that share a key.
    fn finish(mut self) -> Self {
        let mut seen = BTreeMap::<String, usize>::new();
        for function in &mut self.functions {
            let texts: Vec<&str> = function
                .marks
                .iter()
                .map(|&mark| &*self.marks[mark].text)
                .map(|text| if text == function.name { "" } else { text })
                .collect();
            function.digest = text::digest(texts.join(" "))[..8].to_owned();
            let earlier = seen.entry(function.key.clone()).or_default();
            *earlier += 1;
            if *earlier > 1 {
                function.key += &format!(" #{earlier}");
            }
        }
        self
    }
}

/// A function's key, less the number that tells it from others of the same path.
pub fn unnumbered(key: &str) -> &str {
    key.split(" #").next().unwrap_or(key)
}

/// What the items of a block are in: a module, a trait, an `impl` or a function.
#[derive(Clone, Default)]
struct Enclosure {
    prefix: String,
    owner: Option<String>,
    implemented: Option<String>,
    impl_number: Option<u32>,
    may_be_generic: bool,
}

impl Enclosure {
    /// `head` has the words of the `impl` that are outside all brackets.
    fn of_impl(
        outer: &Self,
        item: &[TokenTree],
        head: &[&str],
        next_impl: &mut Option<u32>,
    ) -> Self {
        let head = head.split(|word| *word == "where").next().unwrap_or_default();
        let implemented = head.windows(2).find(|pair| pair[1] == "for").map(|pair| pair[0]);
        let owner = head.last().copied().filter(|word| *word != "for");
        let type_name = owner.unwrap_or("_");
        let prefix = match implemented {
            Some(implemented) => format!("{}<{type_name} as {implemented}>::", outer.prefix),
            None => format!("{}{type_name}::", outer.prefix),
        };
        // rustc numbers the `impl`s that are written out in their order, and then those that
        // derives and other macros make. One that `cfg` leaves out has no number.
        if attributes(item).any(|name| name == "cfg" || !is_inert(&name)) {
            *next_impl = None;
        }
        let impl_number = *next_impl;
        *next_impl = impl_number.map(|number| number + 1);
        Self {
            prefix,
            owner: owner.map(str::to_owned),
            implemented: implemented.map(str::to_owned),
            impl_number,
            may_be_generic: item.iter().any(|token| is_punct(token, '<')),
        }
    }
}

struct MarkWalk<'a> {
    lines: Vec<&'a str>,
    /// Whether the item that is being read is test code.
    is_test: bool,
    outline: MarkedFile,
}

impl MarkWalk<'_> {
    /// Reads the items of a file, a module, a trait or an `impl`.
    fn items(&mut self, stream: TokenStream, holder: &Enclosure) {
        let tokens: Vec<_> = stream.into_iter().collect();
        let mut next = 0;
        let mut next_impl = Some(0);
        while next < tokens.len() {
            let rest = &tokens[next..];
            let is_in_test = self.is_test;
            let mut attributes =
                rest.iter().take_while(|token| !matches!(token, TokenTree::Ident(_)));
            self.is_test |= attributes.any(marks_test);
            next += self.item(rest, holder, &mut next_impl);
            self.is_test = is_in_test;
        }
    }

    /// Reads a group within `function`, which gets all marks but those of nested functions.
    fn code(&mut self, stream: TokenStream, holder: &Enclosure, function: usize) {
        let tokens: Vec<_> = stream.into_iter().collect();
        let mut next = 0;
        while next < tokens.len() {
            let rest = &tokens[next..];
            // rustfmt sorts and merges imports, so they have no marks. `use<'a>` is a bound.
            let is_import =
                is_word(&rest[0], "use") && !rest.get(1).is_some_and(|token| is_punct(token, '<'));
            if is_import {
                next += rest.iter().position(|token| is_punct(token, ';')).unwrap_or(0) + 1;
            } else if let Some(length) = self.function(rest, holder) {
                next += length;
            } else {
                self.outline.functions[function].calls.see(&tokens, next);
                self.token(&tokens[..=next], holder, function);
                next += 1;
            }
        }
    }

    /// Reads the item that `tokens` start with, and returns its length. `next_impl` is the number
    /// that the module's next `impl` has.
    fn item(
        &mut self,
        tokens: &[TokenTree],
        holder: &Enclosure,
        next_impl: &mut Option<u32>,
    ) -> usize {
        let length = tokens.iter().position(ends_item).map_or(tokens.len(), |end| end + 1);
        let item = &tokens[..length];
        let start = item.iter().position(|token| is_word(token, "fn"));
        let next = self.outline.functions.len();
        if let Some(start) = start
            && let Some(length) = self.function(&tokens[start..], holder)
        {
            if attributes(&item[..start]).any(|name| !is_inert(&name)) {
                let line_of = |index: usize| tokens[index].span().start().line as u32;
                let head = line_of(0)..=line_of(start + length - 1);
                self.outline.functions[next].rewritten_head = Some(head);
            }
            return start + length;
        }
        let words = outer_words(item);
        let named = |name: &str| format!("{}{name}::", holder.prefix);
        let inner = match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            [] | ["use", ..] => return length,
            ["mod", name] => Enclosure { prefix: named(name), ..Enclosure::default() },
            ["trait", name, ..] => Enclosure {
                prefix: named(name),
                owner: Some(name.to_owned()),
                may_be_generic: true,
                ..Enclosure::default()
            },
            ["impl", ref head @ ..] => Enclosure::of_impl(holder, item, head, next_impl),
            // Any other item, such as a `static` or a macro, counts as a function without a name.
            ref words => {
                let key = format!("{}{}", holder.prefix, words[..words.len().min(2)].join(" "));
                let holder = Enclosure { prefix: format!("{key}::"), ..Enclosure::default() };
                let function = self.open(SourceFunction { key, ..SourceFunction::default() });
                // The attributes before it hold its documentation.
                let first = item.iter().position(|token| matches!(token, TokenTree::Ident(_)));
                for last in first.unwrap_or(0)..length {
                    self.token(&item[..=last], &holder, function);
                }
                return length;
            }
        };
        if let Some(TokenTree::Group(body)) = item.last() {
            self.items(body.stream(), &inner);
        }
        length
    }

    /// If `tokens` start with a function that has a body, reads it and returns its length.
    fn function(&mut self, tokens: &[TokenTree], holder: &Enclosure) -> Option<usize> {
        let name = match tokens {
            [keyword, ..] if !is_word(keyword, "fn") => return None,
            [_, TokenTree::Ident(name), ..] => name,
            [_, dollar, TokenTree::Ident(name), ..] if is_punct(dollar, '$') => name,
            _ => return None,
        };
        let end = tokens.iter().position(ends_item).filter(|&end| !is_punct(&tokens[end], ';'))?;
        let name = name.to_string().trim_start_matches("r#").to_owned();
        let key = format!("{}{name}", holder.prefix);
        let inner = Enclosure { prefix: format!("{key}::"), ..Enclosure::default() };
        let function = self.open(SourceFunction {
            key,
            name,
            owner: holder.owner.clone(),
            implemented: holder.implemented.clone(),
            impl_number: holder.impl_number,
            may_be_generic: holder.may_be_generic || has_generics(&tokens[2..]),
            ..SourceFunction::default()
        });
        for last in 0..=end {
            self.token(&tokens[..=last], &inner, function);
        }
        Some(end + 1)
    }

    fn open(&mut self, function: SourceFunction) -> usize {
        self.outline.functions.push(SourceFunction { is_test: self.is_test, ..function });
        self.outline.functions.len() - 1
    }

    /// Marks the last of `tokens`.
    fn token(&mut self, tokens: &[TokenTree], holder: &Enclosure, function: usize) {
        match tokens {
            // An attribute or a doc comment is not run.
            [.., hash, TokenTree::Group(group)]
                if is_punct(hash, '#') && group.delimiter() == Delimiter::Bracket => {}
            [before @ .., TokenTree::Group(group)] => {
                // rustfmt adds and removes the braces of a match arm, a closure and a macro's call.
                let is_optional = match before {
                    [.., equals, arrow] if is_punct(equals, '=') && is_punct(arrow, '>') => {
                        !group.stream().is_empty()
                    }
                    _ => before
                        .last()
                        .is_some_and(|token| is_punct(token, '|') || is_punct(token, '!')),
                };
                let is_block = group.delimiter() == Delimiter::Brace && !is_optional;
                if is_block {
                    self.mark(group.span_open().start(), function, "{");
                }
                self.code(group.stream(), holder, function);
                if is_block {
                    self.mark(group.span_close().start(), function, "}");
                }
            }
            [.., TokenTree::Punct(punct)] if punct.as_char() != '?' => {}
            [.., token] => {
                // A string that goes on over several lines may be indented anew.
                let text = token.to_string();
                let text = text.lines().next().unwrap_or_default().trim_start_matches("r#");
                self.mark(token.span().start(), function, text);
            }
            [] => {}
        }
    }

    fn mark(&mut self, LineColumn { line, column }: LineColumn, function: usize, text: &str) {
        let written = self.lines.get(line.wrapping_sub(1)).copied().unwrap_or_default();
        let bytes = match written.get(..column) {
            Some(start) if start.is_ascii() => column,
            _ => written.chars().take(column).map(char::len_utf8).sum(),
        };
        self.outline.mark(Position { line: line as u32, column: bytes as u32 + 1 }, function, text);
    }
}

/// The words of an item's head that are outside all brackets.
fn outer_words(item: &[TokenTree]) -> Vec<String> {
    let mut words = Vec::new();
    let mut depth = 0;
    let mut previous = ' ';
    for token in item {
        match token {
            TokenTree::Punct(_) if is_punct(token, '<') => depth += 1,
            TokenTree::Punct(_) if is_punct(token, '>') && previous != '-' => depth -= 1,
            TokenTree::Ident(word) if depth == 0 && previous != '\'' => {
                words.push(word.to_string())
            }
            _ => {}
        }
        previous = if let TokenTree::Punct(punct) = token { punct.as_char() } else { ' ' };
    }
    words.retain(|word| !QUALIFIERS.contains(&word.as_str()));
    words
}

/// The first word of each outer attribute that `item` starts with.
fn attributes(item: &[TokenTree]) -> impl Iterator<Item = String> {
    let head = item.iter().take_while(|token| !matches!(token, TokenTree::Ident(_)));
    head.zip(item.iter().skip(1)).filter_map(|pair| match pair {
        (hash, TokenTree::Group(body)) if is_punct(hash, '#') => {
            body.stream().into_iter().next().map(|word| word.to_string())
        }
        _ => None,
    })
}

fn is_inert(attribute: &str) -> bool {
    INERT_ATTRIBUTES.contains(&attribute)
}

/// Whether a function has type parameters, from the tokens after its name.
fn has_generics(tokens: &[TokenTree]) -> bool {
    match tokens.first() {
        Some(TokenTree::Group(parameters)) => {
            parameters.stream().into_iter().any(|token| is_word(&token, "impl"))
        }
        _ => true,
    }
}

fn marks_test(attribute: &TokenTree) -> bool {
    matches!(attribute, TokenTree::Group(group) if syntax::marks_test(group.stream()))
}

fn ends_item(token: &TokenTree) -> bool {
    is_punct(token, ';')
        || matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digests(source: &str) -> Vec<String> {
        MarkedFile::of_source(source)
            .functions
            .into_iter()
            .map(|function| function.digest)
            .collect()
    }

    #[test]
    fn functions_are_keyed_by_what_holds_them() {
        let outline = MarkedFile::of_source(
            "use a::{b, c}; pub const fn free() { fn inner() {} }
             impl<'a, F: Fn() -> u8> fmt::Display for &'a mut Wide<F> where F: Send { fn fmt() {} }
             mod deep { impl T { fn a() {} #[cfg(x)] fn a() {} } trait U: V { fn b(); fn c() {} } }
             macro_rules! make { ($n:ident) => { fn $n() {} } }
             static HOOK: fn(u8) = |_| ();",
        );
        let keys: Vec<_> = outline.functions.iter().map(|function| &*function.key).collect();
        let expected = "free,free::inner,<Wide as Display>::fmt,deep::T::a,deep::T::a #2,\
                        deep::U::fn b,deep::U::c,macro_rules make,macro_rules make::n,static HOOK";
        assert_eq!(keys.join(","), expected);
    }

    #[test]
    fn a_digest_outlives_formatting_and_renaming_but_no_edit() {
        let wide = "fn f(a: u8) { use b::{y, x}; match a { 1 => g(|x| x + 1, (a)), _ => return } }";
        let narrow = "/// Doc.\nfn renamed(\na: u8,\n) {\nuse b::{x, y};\n// Why.\nmatch a {\n\
                      1 => {\ng(|x| { x + 1 }, a,)\n}\n_ => { return; }\n}\n}";
        assert_eq!(digests(wide), digests(narrow));
        assert_ne!(digests(wide), digests(&wide.replace("x + 1", "x + 2")));
    }

    #[test]
    fn a_span_without_marks_goes_with_the_one_before() {
        let outline = MarkedFile::of_source("fn é() {\n    é(\n    );\n}\n\n");
        let texts = |span| -> String {
            outline.marks[outline.marks_in(span)].iter().map(|mark| &*mark.text).collect()
        };
        assert_eq!(texts(Span::new([1, 4, 1, 6])), "é");
        assert_eq!([1, 3, 4, 5].map(|line| texts(Span::line(line))), ["fné{", "é", "}", ""]);
    }
}
