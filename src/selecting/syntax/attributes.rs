//! What a file's attributes mean for a report: where `#[coverage(off)]` holds, or tarpaulin's
//! `#[cfg(not(tarpaulin_include))]`.

use std::collections::BTreeMap;

use proc_macro2::{TokenStream, TokenTree};

use super::outline::item_length;
use super::{Lines, arguments, is_punct, is_word};
use crate::model::{Position, Span};
use crate::text::isolated;

#[derive(Default)]
pub struct Attributes {
    /// Each position at which coverage is switched, in source order, with whether it is off from
    /// there.
    switches: Vec<(Position, bool)>,
    /// For each name in a `mod name;`, whether coverage is off in all its declarations.
    pub modules: BTreeMap<String, bool>,
    /// The literals, names and doc comments, in source order. All other words are in plain
    /// comments.
    words: Vec<Span>,
}

impl Attributes {
    /// `is_off` comes from the module that declares the file. Text that is not made of Rust's
    /// tokens has no attributes.
    pub fn of(source: &str, is_off: bool) -> Self {
        let found = Self { switches: vec![(Span::line(0).start, is_off)], ..Self::default() };
        let mut scanner = Scanner { lines: Lines::new(source), found };
        isolated(|| {
            if let Ok(tokens) = source.parse::<TokenStream>() {
                scanner.scan(&tokens.into_iter().collect::<Vec<_>>(), is_off);
            }
        });
        scanner.found.words.sort();
        scanner.found
    }

    pub fn is_off(&self, position: Position) -> bool {
        let passed = self.switches.partition_point(|(from, _)| *from <= position);
        self.switches[..passed].last().is_some_and(|(_, is_off)| *is_off)
    }

    /// Whether coverage is off anywhere on a line.
    pub fn is_off_on(&self, line: u32) -> bool {
        let first = self.switches.partition_point(|(from, _)| from.line < line);
        let mut on_line = self.switches[first..].iter().take_while(|(from, _)| from.line == line);
        self.is_off(Span::line(line).start) || on_line.any(|(_, is_off)| *is_off)
    }

    /// Whether a word that starts here is in a comment that is no doc comment.
    pub fn is_in_comment(&self, position: Position) -> bool {
        let begun = self.words.partition_point(|word| word.start <= position);
        !self.words[..begun].last().is_some_and(|word| word.contains(position))
    }
}

struct Scanner<'a> {
    lines: Lines<'a>,
    found: Attributes,
}

impl Scanner<'_> {
    /// `around` is whether coverage is off in what holds these tokens.
    fn scan(&mut self, mut tokens: &[TokenTree], around: bool) {
        let Some(last) = tokens.last() else { return };
        let mut is_off = around;
        while let [token, rest @ ..] = tokens {
            match tokens {
                // An outer attribute holds for the item that follows it.
                [hash, TokenTree::Group(attribute), after @ ..] if is_punct(hash, '#') => {
                    if let Some(inside) = turns_off(&unconditional(attribute.stream())) {
                        let (item, after) = after.split_at(item_length(after));
                        let Span { start, end } = self.span(hash, item.last().unwrap_or(hash));
                        self.found.switches.push((start, inside));
                        self.scan(item, inside);
                        self.found.switches.push((end, is_off));
                        tokens = after;
                        continue;
                    }
                }
                // An inner attribute holds to the end of the block.
                [hash, bang, TokenTree::Group(attribute), ..]
                    if is_punct(hash, '#') && is_punct(bang, '!') =>
                {
                    if let Some(inside) = turns_off(&unconditional(attribute.stream())) {
                        is_off = inside;
                        self.found.switches.push((self.span(hash, hash).start, is_off));
                    }
                }
                [keyword, TokenTree::Ident(name), end, ..]
                    if is_word(keyword, "mod") && is_punct(end, ';') =>
                {
                    let name = name.to_string().trim_start_matches("r#").to_owned();
                    *self.found.modules.entry(name).or_insert(true) &= is_off;
                }
                [TokenTree::Group(group), ..] => {
                    let inside: Vec<_> = group.stream().into_iter().collect();
                    self.scan(&inside, is_off);
                }
                [TokenTree::Punct(_), ..] => {}
                _ => self.found.words.push(self.span(token, token)),
            }
            tokens = rest;
        }
        if is_off != around {
            self.found.switches.push((self.span(last, last).end, around));
        }
    }

    fn span(&self, first: &TokenTree, last: &TokenTree) -> Span {
        self.lines.span(first.span(), last.span())
    }
}

/// The attributes that this one stands for, if the condition of each `cfg_attr` holds.
fn unconditional(attribute: TokenStream) -> Vec<Vec<TokenTree>> {
    let mut attributes = Vec::new();
    for attribute in arguments(attribute) {
        match &attribute[..] {
            [name, TokenTree::Group(inner)] if is_word(name, "cfg_attr") => {
                let guarded = inner.stream().into_iter().skip_while(|token| !is_punct(token, ','));
                attributes.extend(unconditional(guarded.collect()));
            }
            _ => attributes.push(attribute),
        }
    }
    attributes
}

/// Whether the attributes turn coverage off or on, or `None` if none of them is about coverage.
fn turns_off(attributes: &[Vec<TokenTree>]) -> Option<bool> {
    attributes.iter().find_map(|attribute| match &attribute[..] {
        [name, TokenTree::Group(value)] if is_word(name, "coverage") => {
            Some(value.stream().into_iter().any(|word| is_word(&word, "off")))
        }
        [name, TokenTree::Group(condition)] if is_word(name, "cfg") => {
            hides_from_tarpaulin(condition.stream()).then_some(true)
        }
        _ => None,
    })
}

/// Whether one of these conditions of a `cfg` is false wherever tarpaulin measures.
/// <https://github.com/xd009642/tarpaulin#ignoring-code-in-files>
fn hides_from_tarpaulin(conditions: TokenStream) -> bool {
    let is_tarpaulin =
        |token: &TokenTree| is_word(token, "tarpaulin_include") || is_word(token, "tarpaulin");
    arguments(conditions).iter().any(|condition| match &condition[..] {
        [name, TokenTree::Group(inner)] if is_word(name, "not") => {
            inner.stream().into_iter().next().as_ref().is_some_and(is_tarpaulin)
        }
        [name, TokenTree::Group(inner)] if is_word(name, "all") => {
            hides_from_tarpaulin(inner.stream())
        }
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places<'a>(source: &'a str, word: &'a str) -> impl Iterator<Item = Position> + 'a {
        source.match_indices(word).map(|(at, _)| Position { line: 1, column: at as u32 + 1 })
    }

    #[test]
    fn coverage_is_off_to_the_end_of_the_item_unless_it_is_turned_on() {
        for source in [
            "#[cfg_attr(coverage_nightly, coverage(off))] #[inline] pub fn a() { OFF } fn b() { ON }",
            "#[cfg_attr(all(a, b), inline, cfg_attr(c, coverage(off)))] impl<A, B> T for X { OFF } ON",
            "#[coverage(off)] mod a { OFF #[coverage(on)] fn b() { ON } OFF } ON",
            "#[cfg(not(tarpaulin_include))] fn a() { OFF } #[cfg(not(unix))] fn b() { ON }",
            "#[cfg(all(unix, not(tarpaulin)))] impl A { OFF } #[cfg(tarpaulin_include)] fn b() { ON }",
            "mod a { #![cfg(not(tarpaulin_include))] OFF } #[cfg(any(a, not(tarpaulin)))] fn b() { ON }",
            "mod a { #![cfg_attr(x, coverage(off))] fn b() { OFF } } ON",
            "#![cfg_attr(coverage, feature(coverage_attribute))] #[cfg_attr(coverage, inline)] fn a() { ON }",
            "const A: &str = \"é #[coverage(off)]\"; /* #[coverage(off)] */ fn a() { ON }",
        ] {
            let found = Attributes::of(source, false);
            assert!(places(source, "OFF").all(|at| found.is_off(at)), "{source}");
            assert!(places(source, "ON").all(|at| !found.is_off(at)), "{source}");
        }
    }

    #[test]
    fn modules_take_the_setting_around_them() {
        let found = Attributes::of("mod a; #[coverage(on)] pub mod r#b;", true);
        assert_eq!(found.modules, [("a".into(), true), ("b".into(), false)].into());
    }
}
