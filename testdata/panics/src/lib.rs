//! A line that ends in `// N` runs that many times. `?` marks a line that is in doubt.

use std::hint::black_box as note;
use std::panic::{catch_unwind, resume_unwind};

fn check(x: u32) -> u32 {
    assert!(x < 10);
    x
}

pub fn branches(x: u32) -> u32 {
    if x < 5 {
        note(1); // 0
    } else {
        note(2); // 1
    }
    let y = check(x); // 1
    if y > 5 {
        y * 2 // 0
    } else {
        y + 1 // 0
    }
} // 0

pub fn block(x: u32) {
    if x > 5 {
        note(1); // 1
        check(x); // 1
        note(2); // 0
    }
}

pub fn arguments(x: u32) {
    check(
        // Both arguments run before the call.
        note(x) // 1
            + note(1), // 1
    );
    note(2); // 0
}

pub fn rounds() {
    for x in 8..20 {
        if x % 2 == 0 {
            note(1); // 2
        } else {
            note(2); // 1
        }
        check(x); // 3
        note(3); // 2
    }
    note(4); // 0
}

pub fn twice(x: u32) {
    if x == 0 {
        note(1); // 1
        return;
    }
    if x > 5 {
        check(x); // 1
        note(2); // 0
    } else {
        note(3); // 1
    }
    note(4); // 1
}

pub fn catches() {
    let caught = catch_unwind(|| {
        note(1); // 1
        rethrows(); // 1
        note(2); // 0
    });
    note(caught.is_err()); // 1
}

#[inline(always)]
fn rethrows() {
    let payload = catch_unwind(|| check(10)).unwrap_err(); // 1
    (|| -> u32 { resume_unwind(payload) })(); // 1
    note(1); // 0
}

pub fn joins() {
    let thread = std::thread::spawn(|| {
        let byte = [1, 2][note(2)]; // 1
        note(byte); // 0
    });
    note(thread.join().is_err()); // 1
}

#[allow(unconditional_recursion)]
pub fn recurses(depth: u32) {
    if depth == 0 {
        check(10); // 1
    }
    recurses(depth - 1); // 500
    note(1); // 0
}

pub fn aborts() {
    note(1); // 1
    end(true); // 1
    note(2); // 0
}

pub fn exits() {
    note(1); // 1
    end(false); // 1
    note(2); // 1?
}

fn end(abruptly: bool) {
    if abruptly {
        std::process::abort();
    }
    std::process::exit(0);
}
