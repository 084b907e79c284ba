//! Estimating wall time: each test goes to the thread that is free first, as in nextest.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// When each of a run's threads is busy. Times are whole microseconds, so that sums are exact.
pub struct Schedule {
    threads: usize,
    /// When each thread that has had a test is free again.
    busy_until: BinaryHeap<Reverse<u64>>,
    /// No test starts before this.
    earliest: u64,
    end: u64,
}

impl Schedule {
    pub fn new(threads: usize) -> Self {
        Self { threads, busy_until: BinaryHeap::new(), earliest: 0, end: 0 }
    }

    /// Whether a test that is added next ends within `limit` seconds of the start.
    pub fn fits(&self, seconds: f64, limit: f64) -> bool {
        self.end_of(seconds) <= micros(limit)
    }

    pub fn add(&mut self, seconds: f64) {
        let end = self.end_of(seconds);
        if self.busy_until.len() == self.threads {
            self.busy_until.pop();
        }
        self.busy_until.push(Reverse(end));
        self.end = self.end.max(end);
    }

    /// Lets every test end, then `seconds` more pass.
    pub fn pause(&mut self, seconds: f64) {
        self.busy_until.clear();
        self.earliest = self.end.saturating_add(micros(seconds));
    }

    pub fn end(&self) -> f64 {
        self.end as f64 / 1e6
    }

    /// When a test that is added next would end.
    fn end_of(&self, seconds: f64) -> u64 {
        let start = match self.busy_until.peek() {
            Some(&Reverse(first_free)) if self.busy_until.len() == self.threads => first_free,
            _ => self.earliest,
        };
        start.saturating_add(micros(seconds))
    }
}

/// How long tests with these durations take, if they start in this order.
pub fn wall_time(durations: impl Iterator<Item = f64>, threads: usize) -> f64 {
    let mut schedule = Schedule::new(threads);
    for seconds in durations {
        schedule.add(seconds);
    }
    schedule.end()
}

fn micros(seconds: f64) -> u64 {
    (seconds * 1e6).round() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_test_goes_to_the_thread_that_is_free_first() {
        let mut schedule = Schedule::new(2);
        [3.0, 1.0, 1.0].into_iter().for_each(|seconds| schedule.add(seconds));
        assert_eq!(schedule.end(), 3.0);
        assert!(schedule.fits(1.0, 3.0) && !schedule.fits(1.1, 3.0));
        schedule.pause(0.5);
        schedule.add(1.0);
        assert_eq!(schedule.end(), 4.5);
    }
}
