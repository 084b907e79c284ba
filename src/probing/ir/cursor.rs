//! The tokens of LLVM's text.

use std::str::FromStr;

use super::{Result, Unparsed};
use crate::limits;

#[derive(Clone, Copy)]
pub struct Cursor<'t> {
    /// The text that is left, which never starts with white space.
    rest: &'t str,
    /// How many types and constants the one being read is inside.
    depth: usize,
}

fn in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$' | b'-' | b'+')
}

impl<'t> Cursor<'t> {
    pub fn new(text: &'t str) -> Self {
        Self { rest: text.trim_ascii_start(), depth: 0 }
    }

    /// A cursor over the definition of a name that this one has read.
    pub fn follow<'o>(&self, text: &'o str) -> Cursor<'o> {
        Cursor { depth: self.depth, ..Cursor::new(text) }
    }

    /// Reads something that can hold more of its kind, unless that goes too deep for the stack.
    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth >= limits::NESTING {
            return Err(self.unparsed());
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    pub fn rest(&self) -> &'t str {
        self.rest
    }

    pub fn unparsed(&self) -> Unparsed {
        Unparsed(self.rest.lines().next().unwrap_or_default().chars().take(60).collect())
    }

    fn take(&mut self, length: usize) -> &'t str {
        let (taken, rest) = self.rest.split_at(length);
        *self = self.follow(rest);
        taken
    }

    pub fn at(&self, punctuation: &str) -> bool {
        self.rest.starts_with(punctuation)
    }

    pub fn eat(&mut self, punctuation: &str) -> bool {
        let is_next = self.at(punctuation);
        if is_next {
            self.take(punctuation.len());
        }
        is_next
    }

    pub fn expect(&mut self, punctuation: &str) -> Result<()> {
        if self.eat(punctuation) { Ok(()) } else { Err(self.unparsed()) }
    }

    /// The keyword, number or bare name that comes next, or nothing.
    pub fn peek_word(&self) -> &'t str {
        &self.rest[..self.rest.bytes().take_while(|&byte| in_word(byte)).count()]
    }

    pub fn word(&mut self) -> &'t str {
        self.take(self.peek_word().len())
    }

    pub fn eat_word(&mut self, word: &str) -> bool {
        self.peek_word() == word && self.eat(word)
    }

    pub fn number<N: FromStr>(&mut self) -> Result<N> {
        let before = *self;
        self.word().parse().map_err(|_| before.unparsed())
    }

    /// The number behind the next `marker`, wherever that is.
    pub fn number_after<N: FromStr>(&self, marker: &str) -> Option<N> {
        let (_, after) = self.rest.split_once(marker)?;
        Self::new(after).number().ok()
    }

    /// What stands between quotes, with its escapes. A quote inside is always escaped as `\22`.
    pub fn quoted(&mut self) -> Result<&'t str> {
        let inner = self.rest.strip_prefix('"').and_then(|rest| rest.split_once('"'));
        let (inner, rest) = inner.ok_or_else(|| self.unparsed())?;
        *self = self.follow(rest);
        Ok(inner)
    }

    /// A name behind `sigil`, bare or in quotes.
    pub fn name(&mut self, sigil: char) -> Result<&'t str> {
        self.rest = self.rest.strip_prefix(sigil).ok_or_else(|| self.unparsed())?;
        if self.at("\"") { self.quoted() } else { Ok(self.word()) }
    }

    /// Goes to the next comma or closing bracket that is not nested, and returns what it passed.
    pub fn skip_item(&mut self) -> &'t str {
        let mut depth = 0_u32;
        let mut quoted = false;
        let end = self.rest.bytes().position(|byte| {
            match byte {
                b'"' => quoted = !quoted,
                _ if quoted => {}
                b',' | b')' | b']' | b'}' if depth == 0 => return true,
                b'(' | b'[' | b'{' => depth += 1,
                b')' | b']' | b'}' => depth -= 1,
                _ => {}
            }
            false
        });
        self.take(end.unwrap_or(self.rest.len()))
    }

    /// Passes `(…)`, if that comes next.
    pub fn skip_parentheses(&mut self) {
        if self.eat("(") {
            self.skip_item();
            while self.eat(",") {
                self.skip_item();
            }
            self.eat(")");
        }
    }

    /// Reads items with commas between them, up to and including `close`.
    pub fn list<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }
}

/// The bytes of a string, in which `\\` is a backslash and `\XX` is a byte.
pub fn unescape(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    let mut rest = text;
    while let Some((plain, escape)) = rest.split_once('\\') {
        bytes.extend(plain.bytes());
        let byte = escape.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
        bytes.push(byte.unwrap_or(b'\\'));
        rest = escape.get(if byte.is_some() { 2 } else { 1 }..).unwrap_or_default();
    }
    bytes.extend(rest.bytes());
    bytes
}
