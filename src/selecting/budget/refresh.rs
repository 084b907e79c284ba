//! Bringing a stored suite up to date with the tests that exist now.

use std::collections::BTreeMap;

use crate::model::{Coverage, Suite, Urgency};

/// For each test of the refreshed suite.
pub struct Refreshed {
    pub urgency: Vec<Option<Urgency>>,
    /// It is new, or an edit can affect it.
    pub affected: Vec<bool>,
    /// It was stored, and is not among the listed tests.
    pub is_gone: Vec<bool>,
}

impl Refreshed {
    /// A test that is new to the collection, or that failed last time, may still have a pass that holds.
    pub fn keep_only(&mut self, taken: &[bool]) {
        for (test, _) in taken.iter().enumerate().filter(|(_, is_taken)| !**is_taken) {
            self.urgency[test] = None;
            self.affected[test] = false;
        }
    }
}

/// Adds the `listed` tests that `suite` lacks, with unknown coverage. `impact` is for each stored
/// test; without a listing, the tests are as they were.
pub fn refresh(
    suite: &mut Suite,
    coverage: &mut Coverage,
    impact: Vec<Option<Urgency>>,
    listed: Option<Suite>,
) -> Refreshed {
    let mut impact = impact;
    let mut is_gone = vec![false; suite.tests.len()];
    if let Some(listed) = listed {
        let stored = suite.tests.drain(..).zip(coverage.spectra.drain(..)).zip(impact.drain(..));
        let mut rows: BTreeMap<_, _> = stored
            .map(|((test, spectrum), impact)| (test.name.clone(), (test, spectrum, impact, true)))
            .collect();
        for test in listed.tests {
            rows.entry(test.name.clone()).or_insert((test, None, Some(Urgency::New), false)).3 =
                false;
        }
        (suite.tests, coverage.spectra, impact, is_gone) = rows.into_values().collect();
        suite.binaries.extend(listed.binaries);
        suite.packages.extend(listed.packages);
    }
    let urgency = suite.tests.iter().zip(&impact).map(|(test, &impact)| {
        impact.into_iter().chain(test.failed().then_some(Urgency::LastFailed)).min()
    });
    Refreshed {
        urgency: urgency.collect(),
        affected: impact.iter().map(Option::is_some).collect(),
        is_gone,
    }
}
