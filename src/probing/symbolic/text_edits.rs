//! Random edits of text. Parsers read words and numbers, so many edits work on those.

use std::io::Write;
use std::ops::Range;

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

use super::dictionary::Dictionary;

/// What the edits of one input draw on.
pub struct Editor<'a> {
    pub dictionary: &'a Dictionary,
    pub alphabet: Option<&'a [char]>,
    pub is_unicode: bool,
    pub max_len: usize,
    /// The text of another input.
    pub other: &'a [u8],
    pub rng: &'a mut ChaCha8Rng,
}

impl Editor<'_> {
    /// Puts a `piece`, which starts empty, in the place of a part of the text.
    pub fn edit(&mut self, text: &mut Vec<u8>, piece: &mut Vec<u8>) {
        let part = match self.rng.random_range(0..20_u8) {
            0 | 1 => self.stretch(text.len()),
            2..8 => {
                self.letter(piece);
                self.room_for(piece, text)
            }
            8 | 9 => {
                piece.extend(self.dictionary.words.choose(self.rng).into_iter().flatten());
                self.room_for(piece, text)
            }
            10 => {
                piece.extend(&self.other[self.stretch(self.other.len())]);
                self.room_for(piece, text)
            }
            11 => {
                piece.extend(&self.other[self.token(self.other)]);
                self.room_for(piece, text)
            }
            12 => {
                piece.extend(&self.other[self.position(self.other.len())..]);
                self.position(text.len())..text.len()
            }
            13 => {
                piece.extend(&text[self.stretch(text.len())]);
                self.room_for(piece, text)
            }
            14 => {
                let part = self.stretch(text.len());
                let times = 1 << self.rng.random_range(1..6);
                piece.extend(
                    text[part.clone()].iter().cycle().take(self.max_len.min(times * part.len())),
                );
                part
            }
            15 => {
                let part = self.position(text.len());
                let step = [1, 0xff, 1 << self.rng.random_range(0..8)][self.position(2)];
                piece.extend(text.get(part).map(|byte| byte.wrapping_add(step)));
                part..part + piece.len()
            }
            16 if self.rng.random() => return self.resize(text),
            16 => {
                let bytes = self.integer().to_le_bytes();
                piece.extend(&bytes[..1 << self.rng.random_range(0..4)]);
                if self.rng.random() {
                    piece.reverse();
                }
                self.room_for(piece, text)
            }
            _ => self.number(text, piece),
        };
        text.splice(part, piece.drain(..));
    }

    fn position(&mut self, len: usize) -> usize {
        self.rng.random_range(0..=len as u32) as usize
    }

    /// A range within `len`, which is more often short than long.
    fn stretch(&mut self, len: usize) -> Range<usize> {
        let start = self.position(len);
        let longest = 1 << self.rng.random_range(0..6);
        start..len.min(start + 1 + self.position(longest - 1))
    }

    /// A run of letters or of digits, or one other byte.
    fn token(&mut self, text: &[u8]) -> Range<usize> {
        let offset = self.position(text.len().saturating_sub(1));
        match text.get(offset) {
            Some(byte) if byte.is_ascii_digit() => run_around(text, offset, u8::is_ascii_digit),
            Some(byte) if byte.is_ascii_alphabetic() => {
                run_around(text, offset, u8::is_ascii_alphabetic)
            }
            _ => offset..text.len().min(offset + 1),
        }
    }

    /// A piece is put in, added at the end, written over as many bytes, or replaces a token.
    fn room_for(&mut self, piece: &[u8], text: &[u8]) -> Range<usize> {
        let offset = self.position(text.len());
        match self.rng.random_range(0..8_u8) {
            0..3 => offset..offset,
            3 => text.len()..text.len(),
            4..6 => offset..text.len().min(offset + piece.len()),
            _ => self.token(text),
        }
    }

    fn letter(&mut self, piece: &mut Vec<u8>) {
        let letter = match (self.alphabet, self.rng.random_range(0..8_u8)) {
            (Some(alphabet), _) => alphabet.choose(self.rng).copied(),
            (None, 0 | 1) if !self.is_unicode => return piece.push(self.rng.random()),
            (None, 0) => {
                let beyond = 1 << self.rng.random_range(5..=20);
                char::from_u32(self.rng.random_range(0..beyond))
            }
            (None, 1..5) => match self.dictionary.integers.choose(self.rng).copied().unwrap_or(0) {
                known if self.is_unicode => char::from_u32(known as u32),
                known => return piece.push(known as u8),
            },
            (None, _) => Some(self.rng.random_range(' '..='~')),
        };
        piece.extend(letter.unwrap_or(' ').encode_utf8(&mut [0; 4]).bytes());
    }

    /// Draws an integer: one that the code names, or an end of a type, or next to either; or any of
    /// some size.
    fn integer(&mut self) -> i128 {
        let known = self.dictionary.integers.choose(self.rng).copied().unwrap_or(0);
        let near = [0, 0, -1, 1][self.position(3)];
        match self.rng.random_range(0..8_u8) {
            0..3 => known + near,
            3 | 4 => (1 << [7, 8, 15, 16, 31, 32, 63, 64][self.position(7)]) - 1 + near,
            5 => 10_i128.pow(self.rng.random_range(0..21)) + near.min(0),
            6 => self.rng.random_range(0..100),
            _ => (self.rng.random::<u64>() >> self.rng.random_range(0..64)).into(),
        }
    }

    /// Writes a number in decimal, to take the place of one in the text if there is one.
    fn number(&mut self, text: &[u8], piece: &mut Vec<u8>) -> Range<usize> {
        let starts = text.iter().enumerate().filter(|&(offset, byte)| {
            byte.is_ascii_digit() && (offset == 0 || !text[offset - 1].is_ascii_digit())
        });
        let which = self.position(starts.clone().count().saturating_sub(1));
        let part = match starts.clone().nth(which) {
            Some((offset, _)) => run_around(text, offset, u8::is_ascii_digit),
            None => self.token(text),
        };
        let width = if self.rng.random_ratio(1, 4) { part.len() } else { 0 };
        // Writing to a vector cannot fail.
        let _ = write!(piece, "{:0width$}", self.integer().unsigned_abs());
        part
    }

    /// Gives the text a length that the code names. Other edits change a length by little, so they
    /// would not pass a limit on it.
    fn resize(&mut self, text: &mut Vec<u8>) {
        let known = self.dictionary.integers.choose(self.rng).copied().unwrap_or(0);
        let near = usize::try_from(known + self.rng.random_range(0..=1));
        let filler = self.alphabet.into_iter().flatten().find(|letter| letter.is_ascii());
        let len = near.map_or(self.max_len, |near| near.min(self.max_len));
        text.resize(len, filler.map_or(b'a', |&letter| letter as u8));
    }
}

/// The longest range round `offset` whose bytes are all `alike`.
fn run_around(text: &[u8], offset: usize, alike: fn(&u8) -> bool) -> Range<usize> {
    let before = text[..offset].iter().rev().take_while(|byte| alike(byte)).count();
    offset - before..offset + text[offset..].iter().take_while(|byte| alike(byte)).count()
}
