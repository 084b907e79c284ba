//! A word for what a call returned. `(&&&Shown(&result)).classify()` finds the first of these
//! traits that fits.

use std::fmt::{self, Debug, Write};
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::Relaxed;

use crate::{ASK, DETAIL, Shown, lock, wire};

const LONGEST_WORD: usize = 40;

fn is_asked() -> bool {
    ASK.load(Relaxed) == wire::OBSERVE
}

fn say(word: &str) {
    *lock(&DETAIL) = word.into();
}

pub trait ByVariant {
    fn classify(&self);
}

impl<T, E> ByVariant for &&Shown<'_, Result<T, E>> {
    fn classify(&self) {
        if is_asked() {
            say(if self.0.is_ok() { "Ok" } else { "Err" });
        }
    }
}

impl<T> ByVariant for &&Shown<'_, Option<T>> {
    fn classify(&self) {
        if is_asked() {
            say(if self.0.is_some() { "Some" } else { "None" });
        }
    }
}

pub trait ByText {
    fn classify(&self);
}

impl<T: Debug> ByText for &Shown<'_, T> {
    fn classify(&self) {
        if is_asked() {
            let mut start = Start(String::new());
            let _ = panic::catch_unwind(AssertUnwindSafe(|| write!(start, "{:?}", self.0)));
            say(&start.0);
        }
    }
}

/// Takes a name such as a variant's, or else the start of the text, and then ends the formatting.
struct Start(String);

impl Write for Start {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for letter in text.chars() {
            let is_in_name = letter.is_alphanumeric() || letter == '_';
            if self.0.starts_with(char::is_alphabetic) && !is_in_name {
                return Err(fmt::Error);
            }
            if self.0.len() >= LONGEST_WORD {
                self.0.push('…');
                return Err(fmt::Error);
            }
            self.0.push(letter);
        }
        Ok(())
    }
}

pub trait Unknown {
    fn classify(&self) {}
}

impl<T> Unknown for Shown<'_, T> {}
