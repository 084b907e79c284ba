//! One function for each way in which code can depend on something. edits.toml changes each.

extern crate dependency;

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use dependency::{Colour, Guard, Record, Shape, Square};

static COUNTER: AtomicU32 = AtomicU32::new(5);
static ZEROED: AtomicU32 = AtomicU32::new(0);
static TABLE: [u8; 6] = [1, 2, 3, 4, 0, 0];
static INTO_TABLE: &u8 = &TABLE[1];
static HANDLERS: [fn(u32) -> u32; 2] = [dependency::outer, double];
static DATA: [&str; 2] = [env!("CARGO_MANIFEST_DIR"), "other"];
thread_local!(static LOCAL: Cell<u32> = const { Cell::new(7) });
thread_local!(static LAZY: String = String::from("lazy"));

macro_rules! bump {
    ($x:expr) => {
        $x + 9
    };
}

/// Adds.
pub fn add(a: u32, b: u32) -> u32 {
    // The sum.
    a + b
}

pub fn double(x: u32) -> u32 { x * 2 }
pub fn triple(x: u32) -> u32 { x * 3 + 0 }
pub fn compare(a: u32, b: u32) -> bool { a < b }
pub fn wide() -> u64 { 0x1234_5678_9abc_def0 }
pub fn huge() -> u128 { std::hint::black_box(1 << 100) }
pub fn float(x: f64) -> f64 { x * 1.2345678 }
pub fn single(x: f32) -> f32 { x + 0.1 }
pub fn text() -> &'static str { "a text of some length" }
pub fn four() -> &'static str { "four" }
pub fn sixteen() -> &'static str { "sixteen letters!" }
pub fn bytes() -> &'static [u8] { b"ends in zeros\0\0" }
pub fn c_string() -> &'static std::ffi::CStr { c"for C" }
pub fn array(i: usize) -> u16 { [100, 200, 300, 400, 500, 600, 700, 800, 900][i] }
pub fn greet(name: &str) -> String { format!("hello {name:>4}!") }
pub fn refuse(x: u32) { assert!(x < 100, "too large") }
pub fn calls(x: u32) -> u32 { double(x) }
pub fn nested(a: u32, b: u32) -> u32 { add(a, b) }
pub fn counter() -> u32 { COUNTER.fetch_add(1, Ordering::Relaxed) }
pub fn zeroed() -> u32 { ZEROED.load(Ordering::SeqCst) }
pub fn table(i: usize) -> u8 { TABLE[i] }
pub fn pointed() -> u8 { *INTO_TABLE }
pub fn handler(i: usize) -> u32 { HANDLERS[i](1) }
pub fn local() -> u32 { LOCAL.get() }
pub fn lazy() -> usize { LAZY.with(|text| text.len()) }
pub fn expands(x: u32) -> u32 { bump!(x) }
pub fn closure(all: &[u32]) -> u32 { all.iter().map(|x| x + 11).sum() }
pub fn largest<T: Ord>(a: T, b: T) -> T { if a > b { a } else { b } }
pub async fn later(x: u32) -> u32 { x + 13 }
pub fn limit(i: usize) -> u32 { dependency::LIMITS[i] }
pub fn word(i: usize) -> &'static str { dependency::NESTED[i] }
pub fn scratch() -> *mut [u8] { &raw mut dependency::SCRATCH }
pub fn aligned() -> *const u8 { dependency::ALIGNED.0.as_ptr() }
pub fn scaled(x: u32) -> u32 { x * dependency::SCALE }
pub fn deep(x: u32) -> u32 { dependency::outer(x) }
pub fn instance(x: u8) -> u64 { dependency::generic(x) }
pub fn inlines(x: u32) -> u32 { dependency::inlined(x) }
pub fn parity(n: u32) -> bool { dependency::even(n) }
pub fn shape() -> Box<dyn Shape> { Box::new(Square(2)) }
pub fn number() -> u8 { std::hint::black_box(Colour::Green) as u8 }
pub fn shown(colour: Colour) -> String { format!("{colour:?}") }
pub fn field(record: &Record) -> u32 { record.value }
pub fn caught(x: u32) -> bool { std::panic::catch_unwind(|| refuse(x + 17)).is_err() }
pub fn pushes(all: &mut Vec<u32>) { all.push(1) }

pub fn guarded(x: u32) -> u32 {
    let _guard = Guard(String::new());
    triple(x)
}

pub fn switch(x: u8) -> u32 {
    match x {
        0 => double(1),
        1 => triple(2),
        2 => 19,
        3 => add(4, 4),
        4 => 23,
        5 => 29,
        _ => 0,
    }
}

pub fn foreign(x: f64) -> f64 {
    unsafe extern "C" {
        safe fn cos(x: f64) -> f64;
        safe fn sin(x: f64) -> f64;
    }
    cos(x)
}

pub fn joined() -> PathBuf { Path::new(env!("CARGO_MANIFEST_DIR")).join("n.txt") }
pub fn concatenated() -> PathBuf { PathBuf::from(concat!(env!("CARGO_MANIFEST_DIR"), "/m.txt")) }
pub fn template(name: &str) -> String { format!("{}/{name:>4}.txt", env!("CARGO_MANIFEST_DIR")) }
pub fn plain_template(name: &str) -> String { format!("{}/{name}", env!("CARGO_MANIFEST_DIR")) }
pub fn in_a_static() -> &'static str { DATA[0] }

extern "C" fn before_main() {
    std::hint::black_box(dependency::generic(3_u16));
}

#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
static CONSTRUCTOR: extern "C" fn() = before_main;

#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = "registry"))]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__registry"))]
#[cfg_attr(windows, unsafe(link_section = ".registry$b"))]
static REGISTERED: u32 = 61;
