//! Code that the search cannot finish with. Some input, or some use, reaches each line marked
//! `possible`, only a run that panics reaches one marked `panics`, and only a release build one
//! marked `released`.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub static CALLS: AtomicU64 = AtomicU64::new(0);

pub fn stateful() -> bool {
    if CALLS.fetch_add(1, Relaxed) == 1 << 40 {
        return true; // possible
    }
    false
}

pub trait Counted {
    fn count(&self) -> bool;
}

impl Counted for String {
    fn count(&self) -> bool {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        if COUNT.fetch_add(1, Relaxed) == 1 << 40 {
            return true; // possible
        }
        false
    }
}

static mut HANDLER: Option<fn() -> bool> = None;

fn handler() -> bool {
    true // possible
}

pub fn fire() -> bool {
    unsafe { HANDLER }.is_some_and(|handler| handler())
}

pub fn register() {
    unsafe { HANDLER = Some(handler) };
}

pub fn arguments() -> bool {
    if std::env::args().nth(1).is_some() {
        return true; // possible
    }
    false
}

pub fn decided(x: u8) -> bool {
    if x / 2 > 127 {
        return true; // never
    }
    false
}

pub fn is_warm() -> bool {
    static WARM: AtomicU64 = AtomicU64::new(0);
    WARM.swap(1, Relaxed) == 1
}

pub fn lazy() -> u8 {
    static VALUE: std::sync::OnceLock<u8> = std::sync::OnceLock::new();
    *VALUE.get_or_init(|| 7)
}

pub fn address() -> *const AtomicU64 {
    &CALLS
}

pub fn day() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / 86_400
}

pub fn foreign(x: u64) -> u8 {
    if std::process::id() == 0 {
        return 0;
    }
    if x == 0x1234_5678_9abc {
        return 1; // fuzzed
    }
    if x.wrapping_mul(0x9e37_79b9_7f4a_7c15) == 1 {
        return 2; // possible
    }
    3
}

pub fn environment() -> bool {
    if std::env::var_os("OBSTACLES_MODE").is_some() {
        return true; // possible
    }
    false
}

pub fn hashed(x: u8) -> bool {
    let map: HashMap<u8, u8> = (0..2).map(|key| (key, key)).collect();
    if x == 9 && map.keys().next() == Some(&1) {
        return true; // possible
    }
    false
}

pub fn factors(a: u32, b: u32) -> bool {
    if u64::from(a) * u64::from(b) == 3_221_225_473 * 4_026_531_853 {
        return true; // possible
    }
    false
}

pub fn long(n: u32) -> bool {
    let mut sum = 0_u32;
    for step in 0..n.min(20_000) {
        sum = sum.wrapping_add(step);
    }
    if n.wrapping_mul(0x9e37_79b1) == sum.wrapping_add(1 << 31) {
        return true; // possible
    }
    false
}

pub fn recovers(x: u8) -> u8 {
    let risky = move || {
        let half = 100 / x;
        half + 1 // found
    };
    match std::panic::catch_unwind(risky) {
        Ok(value) => value,
        Err(_) => {
            0 // panics
        }
    }
}

pub fn fails(x: i32) -> i32 {
    if x == 7777 {
        let message = "unlucky"; // panics
        panic!("{message}");
    }
    if x == -5 {
        std::panic::resume_unwind(Box::new(()));
    }
    x + 1
}

pub fn ends(x: u8) {
    if x == 3 {
        std::process::abort();
    }
    while x == 4 {
        std::thread::yield_now();
    }
}

pub fn halve(x: u32) -> u32 {
    x / 2 + u32::from(x == 123_456)
}

pub fn wraps(x: u8) -> u8 {
    let next = x + 1;
    if next < x {
        return after_wrapping();
    }
    if !cfg!(debug_assertions) {
        return 2; // released
    }
    next
}

fn after_wrapping() -> u8 {
    1 // released
}

pub fn roomy(bytes: Vec<u8>) -> bool {
    if bytes.capacity() > bytes.len() {
        return true; // possible
    }
    false
}

// An obstacle leaves unknown each line that `follows` it, and none that stands `apart`.
pub fn confined(x: u8, callback: fn() -> u8) -> u8 {
    if x / 2 > 127 {
        return 1; // apart
    }
    if x > 100 {
        return helper(x);
    }
    let mut sum = 0;
    while std::env::var_os("OBSTACLES_MODE").is_some() {
        if sum > 9 {
            panic!(); // follows
        }
        sum += callback(); // follows
    }
    sum
}

pub fn called_back() -> u8 {
    1 // follows
}

fn helper(x: u8) -> u8 {
    if x < 50 {
        return 1; // apart
    }
    2
}

pub fn looked_up(x: u8) -> u8 {
    let mut map = HashMap::from([(1, 10), (2, 20)]);
    *map.entry(x).or_default() += 1;
    match map.get(&2) {
        Some(21) => 1,
        Some(20) => 2,
        _ => 3, // apart
    }
}

pub fn unused() -> u8 {
    0 // never
}

#[test]
fn nothing_is_tested() {}
