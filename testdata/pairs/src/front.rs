use std::sync::atomic::Ordering::Relaxed;

use crate::back::{self, Circle, Shape, Square, Tank};

pub fn run(x: i32, n: u32) -> i32 {
    parameters(x) + fields(x) + statics(x) + traits(x) + loops(n) + structs(x) + locks(x)
}

fn parameters(x: i32) -> i32 {
    let mut level = 1; // low
    if x > 4 {
        level = 2; // high
    }
    let is_big = x > 4; // big
    let scaled = back::scale(level, is_big);
    let first = scaled + 1; // scaled
    first + scaled
}

fn fields(x: i32) -> i32 {
    let mut tank = Tank { level: x, limit: 5 }; // tank
    back::drain(&mut tank);
    tank.level + 1 // drained
}

fn statics(x: i32) -> i32 {
    back::MODE.store(0, Relaxed); // reset
    if x == 3 {
        back::MODE.store(1, Relaxed); // set
    }
    back::mode() // passed on
}

fn traits(x: i32) -> i32 {
    let shape: &dyn Shape = if x < 2 { &Circle } else { &Square };
    let area = shape.area(x + 1); // size
    area * 2 // area
}

fn loops(n: u32) -> i32 {
    let mut sum = 0; // empty
    for _ in 0..n {
        sum += 2; // added
    }
    back::keep(sum);
    0
}

fn structs(x: i32) -> i32 {
    let mut names = Vec::new(); // names
    if x == 7 {
        names.push("seven"); // pushed
    }
    let Some(report) = back::report(&names) else { return 0 }; // report
    report.len() as i32
}

fn locks(x: i32) -> i32 {
    back::SHARED.lock().unwrap().level = x; // locked
    back::SHARED.lock().unwrap().limit = 1;
    back::peek();
    0
}
