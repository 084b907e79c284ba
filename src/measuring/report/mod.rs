//! `report`: traditional and relevant coverage, in every format.
//!
//! A [`Measurement`] says what counts. A [`Report`] has the figures, and is the JSON format.
//! `sections` makes tables of it, which the text, Markdown and the [`page`] all show.

pub mod builds;
mod changed;
pub mod exclusion;
mod figures;
pub mod formats;
mod gaps;
pub mod gates;
mod markers;
mod measurement;
pub mod page;
mod real_use;
mod sections;
pub mod why;

use std::collections::BTreeMap;

use changed::Changed;
use exclusion::Cause;
use figures::ByKind;
use gaps::{Missed, Thin};
pub use measurement::Measurement;
use real_use::{RealUse, Untested};
pub use sections::Detail;
use serde::Serialize;

use crate::model::{EntityKind, TestId};
use crate::selecting::budget::Plan;
use crate::selecting::usage::AppliedUsage;
use crate::text;
use crate::text::printable;
use crate::toolchain::diff::Diff;

/// What a report tells beside the measurement.
pub struct ReportContext<'a> {
    /// Notes about the store, which come before the notes of the report itself.
    pub notes: Vec<String>,
    pub diff: Option<&'a Diff>,
    pub usage: Option<&'a AppliedUsage<'a>>,
    /// The flags of each build that is counted.
    pub builds: Vec<String>,
    /// The packages of which no figure can be given.
    pub not_measured: Vec<String>,
}

/// The figures. Serialized, it is the JSON format.
#[derive(Serialize)]
pub struct Report<'a> {
    scope: Option<&'a str>,
    pub entity: EntityKind,
    tests: usize,
    builds: Vec<String>,
    pub totals: ByKind,
    pub changed: Option<Changed<'a>>,
    /// How many entities of each kind are left out.
    excluded: BTreeMap<Cause, BTreeMap<EntityKind, usize>>,
    not_measured: Vec<String>,
    packages: Vec<PackageFigures<'a>>,
    files: Vec<FileFigures<'a>>,
    partitions: Vec<PartitionFigures<'a>>,
    missed: Vec<Missed<'a>>,
    partly_run: Vec<Missed<'a>>,
    doubtful: Vec<Missed<'a>>,
    real_use: Option<RealUse>,
    used_but_untested: Vec<Untested<'a>>,
    thinly_tested: Vec<Thin>,
    notes: Vec<String>,
    #[serde(skip)]
    measurement: &'a Measurement<'a>,
}

#[derive(Serialize)]
struct PackageFigures<'a> {
    name: &'a str,
    coverage: ByKind,
}

#[derive(Serialize)]
struct FileFigures<'a> {
    path: &'a str,
    package: Option<&'a str>,
    coverage: ByKind,
}

#[derive(Serialize)]
struct PartitionFigures<'a> {
    name: &'a str,
    usage: f64,
    tests: usize,
    /// Its share of the tests.
    effort: f64,
    coverage: ByKind,
}

impl<'a> Report<'a> {
    pub fn new(measurement: &'a Measurement<'a>, context: ReportContext<'a>) -> Self {
        let Measurement { plan, scope, packages, .. } = *measurement;
        let ReportContext { mut notes, diff, usage, builds, not_measured } = context;
        let files = measurement.grouped(Some).into_iter().map(|(path, coverage)| FileFigures {
            path,
            package: packages.name_of(path),
            coverage,
        });
        let by_package = measurement.grouped(|path| packages.name_of(path));
        notes.extend(scope.notes.iter().chain(&measurement.exclusions.notes).cloned());
        notes.extend(notes_on_tests(plan));
        let (real_use, untested) = usage.map(|usage| real_use::find(measurement, usage)).unzip();
        Self {
            scope: scope.name.as_deref(),
            entity: plan.coverage.kind,
            tests: plan.candidates.len(),
            builds,
            totals: measurement.figures(|item| item.count > 0),
            changed: diff.map(|diff| Changed::new(measurement, diff)),
            excluded: excluded(measurement),
            not_measured,
            packages: by_package
                .into_iter()
                .map(|(name, coverage)| PackageFigures { name, coverage })
                .collect(),
            files: files.collect(),
            partitions: partitions(measurement),
            missed: gaps::missed(measurement),
            partly_run: gaps::partly_run(measurement),
            doubtful: gaps::doubtful(measurement),
            real_use,
            used_but_untested: untested.unwrap_or_default(),
            thinly_tested: gaps::thinly_tested(measurement, usage),
            notes,
            measurement,
        }
    }

    /// How much code is left out, in lines if the store has them: `3 lines by path; 1 line by …`.
    pub fn left_out(&self) -> Option<String> {
        let parts = self.excluded.iter().filter_map(|(cause, kinds)| {
            let (kind, &count) =
                kinds.get_key_value(&EntityKind::Line).or(kinds.last_key_value())?;
            Some(format!("{} {}", text::count(count, kind), cause.phrase()))
        });
        let parts: Vec<String> = parts.collect();
        (!parts.is_empty()).then(|| parts.join("; "))
    }

    /// A title such as `Coverage of scope gui by 4 tests in 2 builds`. `quoted` formats the scope's
    /// name, which is the user's text.
    fn title(&self, quoted: impl Fn(&str) -> String) -> String {
        let mut title = "Coverage".to_owned();
        if let Some(name) = self.scope {
            title += &format!(" of scope {}", quoted(name));
        }
        title += &format!(" by {}", text::count(self.tests, "test"));
        if self.builds.len() > 1 {
            title += &format!(" in {} builds", self.builds.len());
        }
        title
    }
}

fn excluded(measurement: &Measurement<'_>) -> BTreeMap<Cause, BTreeMap<EntityKind, usize>> {
    let mut excluded = BTreeMap::<_, BTreeMap<_, _>>::new();
    for &kind in measurement.coverage.keys() {
        for (cause, _) in measurement.excluded(kind) {
            *excluded.entry(cause).or_default().entry(kind).or_default() += 1;
        }
    }
    excluded
}

fn partitions<'a>(measurement: &Measurement<'a>) -> Vec<PartitionFigures<'a>> {
    let plan = measurement.plan;
    let members = plan.profile.members(plan.candidates.iter().copied());
    let partitions =
        plan.profile.partitions.iter().zip(&members).zip(measurement.figures_of(&members));
    let partitions = partitions.map(|((partition, tests), coverage)| PartitionFigures {
        name: &partition.name,
        usage: partition.usage,
        tests: tests.len(),
        effort: tests.len() as f64 / plan.candidates.len().max(1) as f64,
        coverage,
    });
    partitions.collect()
}

/// Notes on the tests that make the figures less reliable: those of unknown coverage, and those
/// that failed.
pub fn notes_on_tests(plan: &Plan) -> impl Iterator<Item = String> {
    let note = |applies: &dyn Fn(TestId) -> bool, what: &str| {
        let tests = plan.candidates.iter().filter(|&&test| applies(test));
        let names: Vec<_> = tests.map(|&test| &plan.suite[test].name).collect();
        let count = text::count(names.len(), "test");
        (!names.is_empty()).then(|| format!("{what} {count}:{}", text::some_of(names)))
    };
    let unknown = note(&|test| plan.coverage.spectrum(test).is_none(), "coverage is unknown for");
    let failed = note(&|test| plan.suite[test].failed(), "the figures count the failed runs of");
    unknown.into_iter().chain(failed)
}
