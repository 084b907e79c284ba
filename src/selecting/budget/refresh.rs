//! Bringing a stored suite up to date with the tests that exist now.

use std::collections::BTreeMap;

use crate::model::{Coverage, Spectrum, Suite, Test, Urgency};

/// What the edits mean for each test of the refreshed suite.
pub struct SuiteChanges {
    pub urgency: Vec<Option<Urgency>>,
    /// Whether the test is new, or an edit can affect it.
    pub affected: Vec<bool>,
    /// Whether the test was stored, and is not among the listed tests.
    pub is_gone: Vec<bool>,
}

impl SuiteChanges {
    /// Counts only the `taken` tests as affected. A test that is new to the collection, or that
    /// failed last time, may still have a pass that holds.
    pub fn keep_only(&mut self, taken: &[bool]) {
        for (test, is_taken) in taken.iter().enumerate() {
            if !is_taken {
                self.urgency[test] = None;
                self.affected[test] = false;
            }
        }
    }
}

/// One test while the stored and the listed tests are merged.
struct MergedTest {
    test: Test,
    spectrum: Option<Spectrum>,
    impact: Option<Urgency>,
    is_gone: bool,
}

/// Adds the `listed` tests that `suite` lacks, with unknown coverage. `impact` has an entry for
/// each stored test. Without a listing, the tests stay as they are.
pub fn refresh(
    suite: &mut Suite,
    coverage: &mut Coverage,
    mut impact: Vec<Option<Urgency>>,
    listed: Option<Suite>,
) -> SuiteChanges {
    let mut is_gone = vec![false; suite.tests.len()];
    if let Some(listed) = listed {
        let mut merged = BTreeMap::new();
        let stored = suite.tests.drain(..).zip(coverage.spectra.drain(..)).zip(impact.drain(..));
        for ((test, spectrum), impact) in stored {
            merged.insert(test.name.clone(), MergedTest { test, spectrum, impact, is_gone: true });
        }
        for test in listed.tests {
            let impact = Some(Urgency::New);
            merged
                .entry(test.name.clone())
                .and_modify(|stored| stored.is_gone = false)
                .or_insert(MergedTest { test, spectrum: None, impact, is_gone: false });
        }
        is_gone.clear();
        for entry in merged.into_values() {
            suite.tests.push(entry.test);
            coverage.spectra.push(entry.spectrum);
            impact.push(entry.impact);
            is_gone.push(entry.is_gone);
        }
        suite.binaries.extend(listed.binaries);
        suite.packages.extend(listed.packages);
    }

    let urgency_of = |(test, &impact): (&Test, &Option<Urgency>)| {
        let by_failure = test.failed().then_some(Urgency::LastFailed);
        [impact, by_failure].into_iter().flatten().min()
    };
    SuiteChanges {
        urgency: suite.tests.iter().zip(&impact).map(urgency_of).collect(),
        affected: impact.iter().map(Option::is_some).collect(),
        is_gone,
    }
}
