//! Spending a budget, one test at a time.

use super::{Plan, Schedule};
use crate::model::{Budget, Coverage, TestId};

/// What starting nextest once more costs, with the build's metadata reused.
const INVOCATION_SECONDS: f64 = 0.12;

/// What is left of a budget.
pub enum Meter<'a> {
    Tests {
        left: usize,
    },
    Time {
        limit: f64,
        seconds: &'a [f64],
        /// The duration of the shortest eligible test. The budget is spent once that no longer
        /// fits.
        shortest: f64,
        schedule: Schedule,
    },
    Adequate {
        coverage: &'a Coverage,
        /// For each entity, whether the suite covers it and the selection does not yet.
        missing: Vec<bool>,
        /// The missing entities, plus the tests whose coverage is unknown. Nothing can show that
        /// such a test is redundant.
        left: usize,
    },
}

impl<'a> Meter<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let candidates = || plan.eligible();
        match (plan.budget, plan.seconds.as_deref()) {
            (Budget::Time(limit), Some(seconds)) => Self::Time {
                limit: limit.as_secs_f64(),
                seconds,
                shortest: candidates()
                    .map(|test| seconds[test.index()])
                    .fold(f64::INFINITY, f64::min),
                schedule: Schedule::new(plan.threads),
            },
            (Budget::Adequate, _) => {
                let missing = plan.coverage.covered_by(candidates());
                let unknown =
                    candidates().filter(|&test| plan.coverage.spectrum(test).is_none()).count();
                let left = unknown + missing.iter().filter(|&&missing| missing).count();
                // Coverage that tells no test from another is no reason to drop any.
                if left == 0 {
                    Self::Tests { left: usize::MAX }
                } else {
                    Self::Adequate { coverage: &plan.coverage, missing, left }
                }
            }
            (budget, _) => {
                Self::Tests { left: budget.test_limit(plan.candidates.len()).unwrap_or(usize::MAX) }
            }
        }
    }

    pub fn is_spent(&self) -> bool {
        match self {
            Self::Tests { left } | Self::Adequate { left, .. } => *left == 0,
            Self::Time { limit, shortest, schedule, .. } => !schedule.fits(*shortest, *limit),
        }
    }

    pub fn fits(&self, test: TestId) -> bool {
        match self {
            Self::Time { limit, seconds, schedule, .. } => {
                schedule.fits(seconds[test.index()], *limit)
            }
            _ => !self.is_spent(),
        }
    }

    /// Spends a test's cost, and returns whether it fits. After one that does not, a shorter one
    /// still can.
    pub fn admit(&mut self, test: TestId) -> bool {
        if !self.fits(test) {
            return false;
        }
        match self {
            Self::Tests { left } => *left -= 1,
            Self::Time { seconds, schedule, .. } => schedule.add(seconds[test.index()]),
            Self::Adequate { coverage, missing, left } => match coverage.spectrum(test) {
                None => *left -= 1,
                Some(spectrum) => {
                    for entity in spectrum.entities() {
                        if missing[entity.index()] {
                            missing[entity.index()] = false;
                            *left -= 1;
                        }
                    }
                }
            },
        }
        true
    }

    /// Spends the time between two runs of nextest.
    pub fn wait(&mut self) {
        if let Self::Time { schedule, .. } = self {
            schedule.pause(INVOCATION_SECONDS);
        }
    }
}
