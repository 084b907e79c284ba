//! Tests that fail without any mutation, and so only seem to catch mutants. cargo-mutants misses
//! them under `--baseline=skip`, and in packages that have no mutant.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Coverage, Place, Suite, TestId, TestName};
use crate::toolchain::mutants::{MutantFate, MutantsOut};

/// Removes the broken tests from the catchers of every mutant, and returns them.
pub fn discard(out: &mut MutantsOut, suite: &Suite, coverage: &Coverage) -> BTreeSet<TestName> {
    let catchers: BTreeSet<_> = out.fates.values().flat_map(MutantFate::catchers).collect();
    let is_broken = |name: &&TestName| {
        let fails = |test| suite[test].failed() || fails_in_their_run(test, out, suite, coverage);
        !out.baseline.covers(name.package()) && suite.find(name).is_some_and(fails)
    };
    let broken: BTreeSet<_> = catchers.into_iter().filter(is_broken).cloned().collect();
    for fate in out.fates.values_mut() {
        if let MutantFate::Caught(tests) = fate {
            tests.retain(|test| !broken.contains(test));
            if tests.is_empty() {
                *fate = MutantFate::Missed;
            }
        }
    }
    broken
}

/// Whether a test that passes here fails in cargo-mutants' copy of the workspace. The sign of that
/// is that it fails with every mutant of a package, even in functions that it never runs.
fn fails_in_their_run(test: TestId, out: &MutantsOut, suite: &Suite, coverage: &Coverage) -> bool {
    let mut by_package = BTreeMap::<&str, Vec<_>>::new();
    for (mutant, fate) in &out.fates {
        if let Some(site) = out.sites.get(mutant)
            && matches!(fate, MutantFate::Caught(_) | MutantFate::Missed)
        {
            by_package.entry(&site.package).or_default().push((fate, &site.function));
        }
    }
    by_package.values().any(|mutants| {
        let mut functions = mutants.iter().filter_map(|(_, function)| function.as_ref());
        mutants.iter().all(|(fate, _)| fate.catchers().contains(&suite[test].name))
            && functions.any(|function| never_runs(test, function, coverage))
    })
}

fn never_runs(test: TestId, function: &Place, coverage: &Coverage) -> bool {
    let Some(spectrum) = coverage.spectrum(test) else { return false };
    let is_inside = |place: &Option<Place>| {
        place.as_ref().is_some_and(|place| {
            place.path == function.path && function.span.lines().contains(&place.span.start.line)
        })
    };
    coverage.entities.iter().any(|entity| is_inside(&entity.place))
        && !spectrum.entities().any(|entity| is_inside(&coverage.entities[entity.index()].place))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Span;
    use crate::testing;
    use crate::toolchain::mutants::outcomes::{Baseline, Site};

    /// Each of two mutants, on the lines 1 and 2, is caught by both of two tests.
    fn broken(baseline: Baseline) -> Vec<String> {
        let suite = testing::suite(["a both", "a first"]);
        let mut out = MutantsOut { baseline, ..MutantsOut::default() };
        for line in [1, 2] {
            let catchers = suite.tests.iter().map(|test| test.name.clone()).collect();
            out.fates.insert(line.to_string(), MutantFate::Caught(catchers));
            let function = Some(Place { path: "lib.rs".into(), span: Span::line(line) });
            out.sites.insert(line.to_string(), Site { package: "a".into(), function });
        }
        let broken = discard(&mut out, &suite, &testing::coverage(&[[1, 1], [1, 0]]));
        broken.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn a_test_that_fails_with_mutants_that_it_never_meets_is_broken() {
        assert_eq!(broken(Baseline::default()), ["a first"]);
        // It may depend on a `const fn`, which runs in the compiler.
        assert!(broken(Baseline::Workspace).is_empty());
    }
}
