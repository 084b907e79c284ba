//! A crate that is not measured, so its functions have no counters.

pub static LIMITS: [u32; 3] = [10, 20, 30];
pub static NESTED: &[&str] = &["first", "second"];
pub static mut SCRATCH: [u8; 40] = [0; 40];
pub const SCALE: u32 = 12;

pub fn outer(x: u32) -> u32 {
    inner(x) + 1
}

fn inner(x: u32) -> u32 {
    x * 3
}

pub fn generic<T: Into<u64>>(x: T) -> u64 {
    x.into() + 41
}

#[inline(always)]
pub fn inlined(x: u32) -> u32 {
    x ^ 0x55
}

pub fn even(n: u32) -> bool {
    n == 0 || odd(n - 1)
}

fn odd(n: u32) -> bool {
    n != 0 && even(n - 1)
}

pub trait Shape {
    fn area(&self) -> u32;
    fn corners(&self) -> u32 {
        4
    }
}

pub struct Square(pub u32);

impl Shape for Square {
    fn area(&self) -> u32 {
        self.0 * self.0
    }
}

pub struct Guard(pub String);

impl Drop for Guard {
    fn drop(&mut self) {
        std::hint::black_box(77_u8);
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Colour {
    Red = 1,
    Green = 2,
}

#[repr(C)]
pub struct Record {
    pub tag: u8,
    pub value: u32,
}

#[repr(align(16))]
pub struct Aligned(pub [u8; 64]);
pub static ALIGNED: Aligned = Aligned([9; 64]);

#[unsafe(no_mangle)]
pub extern "C" fn exported(x: u32) -> u32 {
    x + 500
}
