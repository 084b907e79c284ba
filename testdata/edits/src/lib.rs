//! Each test of this crate depends on one thing, in a different way.

pub mod limits;
pub mod shapes;
mod words;

pub use words::{greeting, shout};

pub fn add(a: u32, b: u32) -> u32 {
    a + b
}

pub fn sign(x: i32) -> i32 {
    if x < 0 {
        return -1;
    }
    1
}

macro_rules! squared {
    ($x:expr) => {
        $x * $x
    };
}

pub fn square(x: u32) -> u32 {
    squared!(x)
}

macro_rules! constant {
    ($name:ident = $value:expr) => {
        pub fn $name() -> u32 {
            $value
        }
    };
}

constant!(seven = 7);

pub fn answer() -> u32 {
    derive::answer!()
}
