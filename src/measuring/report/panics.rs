//! The lines that a panic may have miscounted.
//!
//! The compiler derives most counts on the premise that a function which is entered also returns
//! (rust-lang/rust#78544). So a test that unwinds can miscount any line of a function that it
//! entered, except the first.

use std::collections::BTreeMap;

use super::gaps::{self, Missed};
use super::measurement::Measurement;
use crate::model::{Coverage, Entity, EntityKind, Span, TestId};
use crate::selecting::syntax::Attributes;

/// The functions that expect a panic, by file.
pub struct Expecting<'a>(BTreeMap<&'a str, Vec<Span>>);

impl<'a> Expecting<'a> {
    /// `None` if there are none.
    pub fn find(texts: &'a BTreeMap<String, String>) -> Option<Self> {
        let files = texts.iter().filter(|(_, source)| {
            ["should_panic", "catch_unwind"].iter().any(|word| source.contains(word))
        });
        let files =
            files.map(|(path, source)| (&**path, Attributes::of(source, false).expecting_panic));
        Some(Self(files.collect())).filter(|found| !found.0.is_empty())
    }

    /// The tests that execute one of them.
    pub fn tests(&self, functions: &Coverage) -> impl Iterator<Item = TestId> {
        let expects = |function: &Entity| {
            let place = function.place.as_ref()?;
            let mut spans = self.0.get(&*place.path)?.iter();
            spans.find(|span| span.lines().contains(&place.span.start.line))
        };
        let expects = Vec::from_iter(functions.entities.iter().map(|one| expects(one).is_some()));
        (0..functions.spectra.len()).map(TestId::new).filter(move |&test| {
            let mut executed = functions.spectrum(test).into_iter().flat_map(|all| all.entities());
            executed.any(|function| expects[function.index()])
        })
    }
}

/// The lines of which only tests that unwind could tell whether they ran. `expecting` is sorted.
pub fn doubtful<'a>(measurement: &'a Measurement<'_>, expecting: &[TestId]) -> Vec<Missed<'a>> {
    let Measurement { plan, coverage, .. } = measurement;
    let unwinds =
        |test: &TestId| plan.suite[*test].failed() || expecting.binary_search(test).is_ok();
    let (unwinding, others): (Vec<_>, Vec<_>) = plan.candidates.iter().copied().partition(unwinds);
    let kinds = [EntityKind::Function, EntityKind::Line].map(|kind| coverage.get(&kind));
    let ([Some(functions), Some(lines)], false) = (kinds, unwinding.is_empty()) else {
        return Vec::new();
    };
    let (is_entered, is_certain) = (functions.covered_by(unwinding), lines.covered_by(others));
    let mut bodies = rustc_hash::FxHashSet::default();
    for function in measurement.items(EntityKind::Function).filter(|one| is_entered[one.index]) {
        let Some(place) = &function.entity.place else { continue };
        bodies.extend(place.span.lines().skip(1).map(|line| (&*place.path, line)));
    }
    gaps::unbroken_lines(measurement, |place, line| {
        line.standing.is_in_scope()
            && !is_certain[line.index]
            && bodies.contains(&(&*place.path, place.span.start.line))
    })
}
