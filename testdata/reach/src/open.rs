//! Entries that other callers can take further than the tests do.

use std::hash::{Hash, Hasher};

pub fn by_constant<const FAST: bool>() -> u32 {
    choose::<FAST>()
}

fn choose<const FAST: bool>() -> u32 {
    if FAST { 1 } else { slow() }
}

fn slow() -> u32 {
    2
}

pub trait Format {
    const PADDED: bool;
}

pub struct Plain;

impl Format for Plain {
    const PADDED: bool = false;
}

pub fn by_associated_constant<F: Format>() -> u32 {
    if F::PADDED { padding() } else { 3 }
}

fn padding() -> u32 {
    4
}

struct Sum(u64);

impl Hasher for Sum {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 += bytes.len() as u64;
    }

    fn write_u8(&mut self, byte: u8) {
        self.0 += u64::from(byte);
    }
}

pub fn digest(value: impl Hash) -> u64 {
    let mut sum = Sum(0);
    value.hash(&mut sum);
    sum.0
}

pub struct Token(pub u32);

impl From<u32> for Token {
    fn from(n: u32) -> Self {
        Self(n)
    }
}

pub fn lazily() -> impl Iterator<Item = Token> {
    doubles().map(Into::into)
}

fn doubles() -> impl Iterator<Item = u32> {
    (0..3).map(double)
}

fn double(n: u32) -> u32 {
    n * 2
}
