//! An input's `pattern`: a regular expression, to draw text from and to hold text against.

use std::ops::RangeInclusive;

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use regex_automata::hybrid::dfa::DFA;
use regex_automata::nfa::thompson;
use regex_automata::{Anchored, Input, MatchKind};
use regex_syntax::ast::{self, Ast, ClassSet, ClassSetItem};
use regex_syntax::hir::translate::TranslatorBuilder;
use regex_syntax::hir::{Class, Hir, HirKind};

/// How many repeats beyond the fewest a draw takes at most, where the pattern sets no limit.
const MOST_REPEATS: u32 = 8;
/// The driver holds the automaton as code.
const MOST_STATES: usize = 4096;

#[derive(Clone, Debug)]
pub struct Pattern {
    hir: Hir,
    /// An automaton that accepts the whole texts that match. It starts in the first state.
    pub states: Vec<State>,
}

#[derive(Clone, Debug)]
pub struct State {
    pub accepts: bool,
    /// The state that each range of bytes leads to. Other bytes lead to no match.
    pub next: Vec<(RangeInclusive<u8>, usize)>,
}

impl Pattern {
    /// Compiles a pattern. An error is a phrase for the user.
    pub fn new(source: &str, is_unicode: bool) -> Result<Self, String> {
        let mut ast =
            ast::parse::Parser::new().parse(source).map_err(|error| error.kind().to_string())?;
        narrow_to_ascii(&mut ast);
        let mut translator = TranslatorBuilder::new().unicode(is_unicode).utf8(is_unicode).build();
        let hir = translator.translate(source, &ast).map_err(|error| error.kind().to_string())?;
        if hir.properties().look_set().contains_word() {
            return Err("word boundaries cannot be drawn".to_owned());
        }
        let states = automaton(&hir).ok_or("it is too large")?;
        if !states.iter().any(|state| state.accepts) {
            return Err("it matches nothing".to_owned());
        }
        Ok(Self { hir, states })
    }

    /// The fewest bytes in a match, and the most if there is a limit.
    pub fn lengths(&self) -> (usize, Option<usize>) {
        let properties = self.hir.properties();
        (properties.minimum_len().unwrap_or(0), properties.maximum_len())
    }

    /// Draws a text that matches. Each alternative, count of repeats and member of a class is as
    /// likely as the next.
    pub fn draw(&self, random: &mut ChaCha8Rng) -> Vec<u8> {
        let mut text = Vec::new();
        draw(&self.hir, random, &mut text);
        text
    }
}

fn draw(hir: &Hir, random: &mut ChaCha8Rng, text: &mut Vec<u8>) {
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => {}
        HirKind::Literal(literal) => text.extend_from_slice(&literal.0),
        HirKind::Class(Class::Bytes(class)) => {
            let ranges =
                class.ranges().iter().map(|range| (range.start().into(), range.end().into()));
            text.extend(member(ranges, random).map(|byte| byte as u8));
        }
        HirKind::Class(Class::Unicode(class)) => {
            let ranges = class
                .ranges()
                .iter()
                .map(|range| (u32::from(range.start()), u32::from(range.end())));
            // `.` and `[^,]` are nearly all unassigned characters, which nobody means.
            let is_open = class.ranges().last().is_some_and(|last| last.end() == char::MAX);
            let printable = ranges.clone().map(|(low, high)| (low.max(0x20), high.min(0x7e)));
            let printable = printable.filter(|(low, high)| is_open && low <= high);
            let code = member(printable, random).or_else(|| member(ranges, random));
            let first = class.ranges().first().map(|first| first.start());
            let letter = code.and_then(char::from_u32).or(first);
            text.extend(letter.map(String::from).unwrap_or_default().into_bytes());
        }
        HirKind::Repetition(repetition) => {
            let most = repetition.max.unwrap_or(repetition.min + MOST_REPEATS);
            for _ in 0..random.random_range(repetition.min..=most) {
                draw(&repetition.sub, random, text);
            }
        }
        HirKind::Capture(group) => draw(&group.sub, random, text),
        HirKind::Concat(parts) => parts.iter().for_each(|part| draw(part, random, text)),
        HirKind::Alternation(options) => {
            if let Some(option) = options.choose(random) {
                draw(option, random, text);
            }
        }
    }
}

/// Draws one number from these inclusive ranges, if there are any.
fn member(
    ranges: impl Iterator<Item = (u32, u32)> + Clone,
    random: &mut ChaCha8Rng,
) -> Option<u32> {
    let count: u32 = ranges.clone().map(|(low, high)| high - low + 1).sum();
    let mut offset = random.random_range(0..count.max(1));
    for (low, high) in ranges {
        if offset <= high - low {
            return Some(low + offset);
        }
        offset -= high - low + 1;
    }
    None
}

/// Whoever writes `\d` for a date does not mean the digits of every script.
fn narrow_to_ascii(ast: &mut Ast) {
    match ast {
        Ast::ClassPerl(class) => {
            let kind = ClassSet::Item(ascii(class));
            *ast = Ast::class_bracketed(ast::ClassBracketed {
                span: class.span,
                negated: false,
                kind,
            });
        }
        Ast::ClassBracketed(class) => narrow_set(&mut class.kind),
        Ast::Repetition(repetition) => narrow_to_ascii(&mut repetition.ast),
        Ast::Group(group) => narrow_to_ascii(&mut group.ast),
        Ast::Alternation(options) => options.asts.iter_mut().for_each(narrow_to_ascii),
        Ast::Concat(parts) => parts.asts.iter_mut().for_each(narrow_to_ascii),
        _ => {}
    }
}

fn narrow_set(set: &mut ClassSet) {
    match set {
        ClassSet::Item(item) => narrow_item(item),
        ClassSet::BinaryOp(both) => {
            narrow_set(&mut both.lhs);
            narrow_set(&mut both.rhs);
        }
    }
}

fn narrow_item(item: &mut ClassSetItem) {
    match item {
        ClassSetItem::Perl(class) => *item = ascii(class),
        ClassSetItem::Bracketed(class) => narrow_set(&mut class.kind),
        ClassSetItem::Union(union) => union.items.iter_mut().for_each(narrow_item),
        _ => {}
    }
}

fn ascii(class: &ast::ClassPerl) -> ClassSetItem {
    let kind = match class.kind {
        ast::ClassPerlKind::Digit => ast::ClassAsciiKind::Digit,
        ast::ClassPerlKind::Space => ast::ClassAsciiKind::Space,
        ast::ClassPerlKind::Word => ast::ClassAsciiKind::Word,
    };
    ClassSetItem::Ascii(ast::ClassAscii { span: class.span, kind, negated: class.negated })
}

/// Builds the automaton for a pattern. Returns `None` if it is too large.
fn automaton(hir: &Hir) -> Option<Vec<State>> {
    let settings = thompson::Config::new().utf8(false).nfa_size_limit(Some(1 << 24));
    let nfa = thompson::Compiler::new().configure(settings).build_from_hir(hir).ok()?;
    // Clearing the cache would renumber the states.
    let settings = DFA::config().match_kind(MatchKind::All).minimum_cache_clear_count(Some(0));
    let dfa =
        DFA::builder().configure(settings.cache_capacity(1 << 27)).build_from_nfa(nfa).ok()?;
    let cache = &mut dfa.create_cache();
    let start = dfa.start_state_forward(cache, &Input::new("").anchored(Anchored::Yes)).ok()?;
    let mut found = vec![start];
    let mut states = Vec::new();
    let mut numbers = rustc_hash::FxHashMap::default();
    numbers.insert(start, 0);
    while let Some(&state) = found.get(states.len()) {
        let mut next: Vec<(RangeInclusive<u8>, usize)> = Vec::new();
        for byte in 0..=u8::MAX {
            let to = dfa.next_state(cache, state, byte).ok()?;
            if to.is_dead() {
                continue;
            }
            let to = *numbers.entry(to).or_insert_with(|| {
                found.push(to);
                found.len() - 1
            });
            match next.last_mut() {
                Some((bytes, same)) if *same == to && *bytes.end() + 1 == byte => {
                    *bytes = *bytes.start()..=byte;
                }
                _ => next.push((byte..=byte, to)),
            }
        }
        states.push(State { accepts: dfa.next_eoi_state(cache, state).ok()?.is_match(), next });
        if found.len() > MOST_STATES {
            return None;
        }
    }
    Some(states)
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    fn accepts(pattern: &Pattern, text: &[u8]) -> bool {
        let end = text.iter().try_fold(0, |state: usize, byte| {
            pattern.states[state]
                .next
                .iter()
                .find(|(bytes, _)| bytes.contains(byte))
                .map(|way| way.1)
        });
        end.is_some_and(|state| pattern.states[state].accepts)
    }

    #[test]
    fn what_is_drawn_is_accepted_and_near_misses_are_not() {
        let random = &mut ChaCha8Rng::seed_from_u64(0);
        for (source, is_unicode, refused) in [
            (r"^\d{4}-(0[1-9]|1[0-2])$", true, &["2020-13", "2020-011", "٢٠٢٠-01", ""][..]),
            (r"a|ab|abc", true, &["b", "abcd"]),
            (r"[^,\s]+(,\p{Greek}é?)*", true, &[",", "a b", "a,b"]),
            (r"(?i)\xff.[\d_]*", false, &["ÿa", "a"]),
        ] {
            let pattern = Pattern::new(source, is_unicode).unwrap();
            for text in (0..500).map(|_| pattern.draw(random)) {
                assert!(accepts(&pattern, &text), "{source}: {}", text.escape_ascii());
            }
            assert!(!refused.iter().any(|text| accepts(&pattern, text.as_bytes())), "{source}");
        }
    }

    #[test]
    fn a_dot_is_drawn_as_printable_ascii_but_stands_for_any_character() {
        let pattern = Pattern::new(".", true).unwrap();
        let random = &mut ChaCha8Rng::seed_from_u64(0);
        let drawn =
            (0..3000).flat_map(|_| pattern.draw(random)).collect::<std::collections::BTreeSet<_>>();
        assert_eq!(drawn, (b' '..=b'~').collect());
        assert!(accepts(&pattern, "é".as_bytes()));
    }
}
