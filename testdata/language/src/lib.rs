//! Ordinary Rust, all of which the interpreter models. A line marked `found` has an input, and one
//! marked `never` has none.

use std::collections::BTreeMap;
use std::fmt::Write;

pub fn bits(x: u32, y: i16) -> u8 {
    if x.rotate_left(7).swap_bytes() == 0xdead_beef {
        return 1; // found
    }
    if x.count_ones() == 3 && x.leading_zeros() == 9 && x.reverse_bits().trailing_zeros() != 9 {
        return 2; // never
    }
    if y.saturating_mul(300) == i16::MIN && y.checked_abs().is_none() {
        return 3; // found
    }
    if (u128::from(x) << 70).wrapping_sub(1) >> 90 == 77 && y % 7 == -3 {
        return 4; // found
    }
    0
}

const WEIGHTS: [u16; 6] = [3, 1, 400, 1, 5, 9];
static NAMES: [&str; 3] = ["north", "east", "up"];

pub fn tables(i: usize, j: u8) -> u8 {
    match WEIGHTS.get(i) {
        Some(400) if NAMES[usize::from(j) % 3].starts_with('e') => 1, // found
        Some(2) => {
            2 // never
        }
        _ => 0,
    }
}

trait Shape {
    fn area(&self) -> u32;
}

struct Square(u8);
struct Dot;
pub struct Receipt(u32);

impl Shape for Square {
    fn area(&self) -> u32 {
        u32::from(self.0).pow(2) // found
    }
}

impl Shape for Dot {
    fn area(&self) -> u32 {
        0 // never
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if self.0 == 10_201 {
            self.0 = 0; // found
        }
    }
}

pub fn objects(side: u8) -> Receipt {
    let shape: Box<dyn Shape> = if side > 200 { Box::new(Dot) } else { Box::new(Square(side)) };
    Receipt(shape.area())
}

pub fn text(line: &str) -> String {
    let mut out = String::new();
    let mut seen = BTreeMap::new();
    for word in line.split(',') {
        *seen.entry(word).or_insert(0) += 1;
        if word.parse::<i8>() == Ok(-42) {
            println!("the answer, negated"); // found
        }
        if word.len() > 3 {
            out.push('!'); // never
        }
    }
    if seen.get("x") == Some(&2) {
        write!(out, "{:>4}", seen.len()).unwrap(); // found
    }
    out
}

pub fn floats(x: f64, y: f32, letter: char, flag: bool) -> u8 {
    if x > 1000.0 {
        return 1; // never
    }
    if x * x == 2.25 {
        return 2; // found
    }
    if (x.sqrt() + f64::from(y) - 31.25).abs() < 1e-4 {
        return 3; // found
    }
    if y.is_nan() && flag && letter == 'ß' {
        return 4; // found
    }
    if y.is_nan() && y.is_sign_negative() {
        return 5; // found
    }
    0
}

pub fn unused() -> u8 {
    0 // never
}

#[test]
fn nothing_is_tested() {}
