use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::sync::Mutex;

pub static MODE: AtomicI32 = AtomicI32::new(0);
pub static SHARED: Mutex<Tank> = Mutex::new(Tank { level: 0, limit: 0 });

pub struct Tank {
    pub level: i32,
    pub limit: i32,
}

pub fn scale(level: i32, is_big: bool) -> i32 {
    if is_big { // is_big
        let doubled = level * 2; // doubled
        return doubled + level; // tripled
    }
    level - 1 // less
}

pub fn drain(tank: &mut Tank) {
    if tank.level > tank.limit { // compared
        tank.level = 0; // emptied
    }
}

pub fn mode() -> i32 {
    MODE.load(Relaxed) // mode
}

pub trait Shape {
    fn area(&self, size: i32) -> i32;
}

pub struct Circle;
pub struct Square;

impl Shape for Circle {
    fn area(&self, size: i32) -> i32 {
        3 * size // circle
    }
}

impl Shape for Square {
    fn area(&self, size: i32) -> i32 {
        4 * size // square
    }
}

pub fn keep(sum: i32) {
    assert!(sum % 2 == 0, "{sum} is odd"); // kept
}

pub fn report(names: &[&str]) -> Option<String> {
    if names.is_empty() { // counted
        return None; // nothing
    }
    Some(names.concat()) // joined
}

pub fn peek() {
    assert!(SHARED.lock().unwrap().level < 10); // peeked
}
