//! Each test calls `step` a different number of times.

pub fn step() {}

pub fn steps(count: usize) {
    (0..count).for_each(|_| step());
}
