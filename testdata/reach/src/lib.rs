//! Each way in which Rust hides a call. No entry reaches a function with `never` in its name.

pub mod debug;
pub mod given;
pub mod open;

use std::fmt;
use std::future::Future;
use std::task::{Context, Poll, Waker};

pub trait Shape {
    fn area(&self) -> u32;
}

struct Square(u32);

impl Shape for Square {
    fn area(&self) -> u32 {
        self.0 * self.0
    }
}

pub struct NeverBuilt;

impl Shape for NeverBuilt {
    fn area(&self) -> u32 {
        0
    }
}

impl fmt::Display for Square {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)
    }
}

impl Drop for Square {
    fn drop(&mut self) {
        dropped();
    }
}

fn dropped() {}

fn apply<F: Fn(u32) -> u32>(values: &[u32], f: F) -> u32 {
    values.iter().map(|value| f(*value)).sum()
}

fn in_closure(n: u32) -> u32 {
    n + 1
}

fn in_table(n: u32) -> u32 {
    n + 2
}

static TABLE: [fn(u32) -> u32; 1] = [in_table];

#[inline(always)]
fn inlined(n: u32) -> u32 {
    behind_inlined(n)
}

fn behind_inlined(n: u32) -> u32 {
    n + 3
}

fn compare(a: &u32, b: &u32) -> std::cmp::Ordering {
    b.cmp(a)
}

fn on_thread() -> u32 {
    4
}

fn initial() -> u32 {
    5
}

thread_local!(static LOCAL: u32 = initial());

async fn awaited() -> u32 {
    6
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    match std::pin::pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => value,
        Poll::Pending => unreachable!(),
    }
}

macro_rules! constant {
    ($name:ident) => {
        fn $name() -> u32 {
            7
        }
    };
}
constant!(from_macro);

pub fn run(n: u32) -> u32 {
    #[allow(dead_code)]
    fn never_nested() -> u32 {
        0
    }
    let shape: Box<dyn Shape> = Box::new(Square(n));
    let mut values = vec![shape.area(), Square(n).to_string().len() as u32];
    values.sort_by(compare);
    let hidden = apply(&values, |value| in_closure(value)) + TABLE[0](n) + inlined(n);
    let elsewhere = std::thread::spawn(on_thread).join().unwrap() + LOCAL.with(|local| *local);
    if n == 99 {
        return rare();
    }
    debug::dump(n);
    hidden + elsewhere + block_on(async { awaited().await }) + from_macro() + shared()
}

fn rare() -> u32 {
    99
}

pub fn shared() -> u32 {
    8
}

fn only_for_dump(n: u32) -> u32 {
    n
}

pub fn never_run(values: &[u32]) -> u32 {
    apply(values, |value| never_applied(value)) + shared()
}

fn never_applied(n: u32) -> u32 {
    n
}
