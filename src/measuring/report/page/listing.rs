//! The data behind the page's source view: each file's text, and who runs each of its lines.

use std::collections::BTreeMap;
use std::fmt::Write;

use base64::Engine;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::PageContext;
use crate::llvm::symbol;
use crate::measuring::report::gaps::Missed;
use crate::measuring::report::measurement::{Item, Items};
use crate::measuring::report::{Measurement, Report};
use crate::model::scope::ScopeStatus;
use crate::model::{EntityKind, Place};
use crate::toolchain::filterset;

#[derive(Serialize)]
pub struct SourceListing<'a> {
    commands: Vec<ListedCommand<'a>>,
    /// Each binary's id, and a filterset for it.
    binaries: Vec<(&'a str, String)>,
    /// Each test's position in `binaries`, its name, and a regex for the name if that differs.
    tests: Vec<(usize, &'a str, Option<String>)>,
    pub files: Vec<ListedFile<'a>>,
}

/// See [`TestCommand`](super::TestCommand).
#[derive(Serialize)]
struct ListedCommand<'a> {
    start: &'a str,
    /// The positions in [`SourceListing::tests`] of the tests that its build does not have.
    lacks: Vec<usize>,
}

/// One file of the source view. The page's script reads these fields by their names.
#[derive(Serialize)]
pub struct ListedFile<'a> {
    #[serde(skip)]
    pub path: &'a str,
    pub name: String,
    /// The file's text, or `None` if it cannot be read.
    source: Option<&'a str>,
    /// Each measured line's number, state and count, and its position in `runs`.
    lines: Vec<(u32, &'static str, u64, usize)>,
    /// Within lines that ran, the parts that no test runs. Each is a line and two offsets in it, in
    /// UTF-16 code units as JavaScript counts them.
    parts: Vec<(u32, usize, usize)>,
    /// The first line of each range in the table of code that no test runs.
    gaps: Vec<u32>,
    /// The same for the table of changed lines that no test runs.
    changed_gaps: Vec<u32>,
    changed: Vec<u32>,
    /// The lines that the scope neither reaches nor rules out.
    unknown: Vec<u32>,
    doubtful: Vec<u32>,
    excluded: Vec<u32>,
    /// The ways to write each function's name, with its first line and its calls.
    functions: Vec<(Vec<String>, u32, u64)>,
    /// How many tests each item of `runs` has.
    tests: Vec<usize>,
    /// A JSON array, deflated and in base64, which the page opens only when the file is shown.
    /// Each item lists tests, as pairs of the gap since the test before and a count. Most lines
    /// share theirs with others.
    runs: String,
}

impl<'a> SourceListing<'a> {
    pub fn new(report: &'a Report<'_>, context: &'a PageContext<'_>) -> Self {
        let plan = report.measurement.plan;
        let names: Vec<_> = plan.candidates.iter().map(|&test| &plan.suite[test].name).collect();
        let mut binaries = Vec::new();
        let mut tests = Vec::new();
        for names in names.chunk_by(|a, b| a.binary == b.binary) {
            for name in names {
                let regex = filterset::regex_for(&name.test);
                let regex = (regex != name.test).then_some(regex);
                tests.push((binaries.len(), name.test.as_str(), regex));
            }
            binaries.push((names[0].binary.as_str(), filterset::binary_of(names[0])));
        }
        let commands = context.commands.iter().map(|command| {
            let lacks = (0..names.len()).filter(|&test| command.lacks.contains(names[test]));
            ListedCommand { start: &command.start, lacks: lacks.collect() }
        });
        Self { commands: commands.collect(), binaries, tests, files: list_files(report, context) }
    }

    /// JSON in which no text can end the `script` element that holds it.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self)
            .expect("it has no map, and so no key that is no string")
            .replace('<', "\\u003c")
    }
}

fn list_files<'a>(report: &'a Report<'_>, context: &'a PageContext<'_>) -> Vec<ListedFile<'a>> {
    let measurement = report.measurement;
    let runs = runs_by_line(measurement);
    let functions = measurement.by_file(EntityKind::Function, |_| true);
    let regions = measurement.by_file(EntityKind::Region, |_| true);
    let mut doubtful = all_lines(&report.doubtful);
    let mut excluded = excluded_lines(measurement);
    let mut gaps = first_lines(&report.missed);
    let mut changed_gaps =
        report.changed.as_ref().map(|changed| first_lines(&changed.gaps)).unwrap_or_default();

    let mut files = Vec::new();
    for (path, items) in measurement.by_file(EntityKind::Line, |_| true) {
        let mut distinct_runs = Vec::new();
        let mut positions = FxHashMap::default();
        let mut lines = Vec::new();
        let mut changed = Vec::new();
        let mut unknown = Vec::new();
        for (place, line) in &items {
            let number = place.span.start.line;
            let position = *positions.entry(&runs[line.index]).or_insert_with_key(|list| {
                distinct_runs.push(list.trim_end_matches(','));
                distinct_runs.len() - 1
            });
            lines.push((number, state(line), line.count, position));
            if report.changed.as_ref().is_some_and(|changed| changed.diff.has(path, number)) {
                changed.push(number);
            }
            if line.standing == ScopeStatus::Unknown {
                unknown.push(number);
            }
        }
        let json = format!("[[{}]]", distinct_runs.join("],["));
        let deflated = miniz_oxide::deflate::compress_to_vec_zlib(json.as_bytes(), 6);
        let source = context.sources.get(path).map(String::as_str);
        let parts = match (source, regions.get(path)) {
            (Some(source), Some(regions)) => parts(source, regions, &items),
            _ => Vec::new(),
        };
        files.push(ListedFile {
            path,
            name: measurement.packages.shown(path),
            source,
            lines,
            parts,
            gaps: gaps.remove(path).unwrap_or_default(),
            changed_gaps: changed_gaps.remove(path).unwrap_or_default(),
            changed,
            unknown,
            doubtful: doubtful.remove(path).unwrap_or_default(),
            excluded: excluded.remove(path).unwrap_or_default(),
            functions: functions.get(path).map(|functions| findable(functions)).unwrap_or_default(),
            tests: distinct_runs
                .iter()
                .map(|list| list.split_terminator(',').count() / 2)
                .collect(),
            runs: base64::prelude::BASE64_STANDARD.encode(deflated),
        });
    }
    files
}

/// Every line of each range, by file.
fn all_lines<'a>(ranges: &[Missed<'a>]) -> BTreeMap<&'a str, Vec<u32>> {
    let mut files = BTreeMap::<_, Vec<_>>::new();
    for range in ranges {
        if let (Some(first), Some(last)) = (range.first_line, range.last_line) {
            files.entry(range.path).or_default().extend(first..=last);
        }
    }
    files
}

/// The lines that the report leaves out, by file.
fn excluded_lines<'a>(measurement: &'a Measurement<'_>) -> BTreeMap<&'a str, Vec<u32>> {
    let mut files = BTreeMap::<_, Vec<_>>::new();
    for place in measurement.excluded(EntityKind::Line).flat_map(|(_, line)| &line.entity.place) {
        files.entry(&*place.path).or_default().push(place.span.start.line);
    }
    files
}

/// The line on which each range starts, by file.
fn first_lines<'a>(ranges: &[Missed<'a>]) -> BTreeMap<&'a str, Vec<u32>> {
    let mut files = BTreeMap::<_, Vec<_>>::new();
    for range in ranges {
        files.entry(range.path).or_default().extend(range.first_line);
    }
    files
}

/// See [`ListedFile::functions`]. The names are those that `who` takes.
fn findable(functions: &Items<'_>) -> Vec<(Vec<String>, u32, u64)> {
    let mut findable = Vec::new();
    for (place, function) in functions {
        for path in function.entity.paths().filter(|path| !path.contains("{closure")) {
            findable.push((symbol::spellings(path), place.span.start.line, function.count));
        }
    }
    findable
}

/// For each line, its item of [`ListedFile::runs`], without brackets and with a trailing comma.
fn runs_by_line(measurement: &Measurement<'_>) -> Vec<String> {
    let Some(coverage) = measurement.coverage.get(&EntityKind::Line) else { return Vec::new() };
    let mut runs = vec![(0, String::new()); coverage.entities.len()];
    for (position, &test) in measurement.plan.candidates.iter().enumerate() {
        let spectrum = coverage.spectrum(test);
        for (line, count) in spectrum.into_iter().flat_map(|spectrum| spectrum.counts()) {
            let (last, text) = &mut runs[line.index()];
            write!(text, "{},{count},", position - *last).expect("a string takes any text");
            *last = position;
        }
    }
    runs.into_iter().map(|(_, text)| text).collect()
}

/// See [`ListedFile::parts`].
fn parts(source: &str, regions: &Items<'_>, lines: &Items<'_>) -> Vec<(u32, usize, usize)> {
    let texts: Vec<&str> = source.lines().collect();
    let mut parts = Vec::new();
    for (Place { span, .. }, _) in regions.iter().filter(|(_, region)| region.is_missed()) {
        let first = lines.partition_point(|(place, _)| place.span.start.line < span.start.line);
        let lines_that_ran = lines[first..]
            .iter()
            .take_while(|(place, _)| place.span.start.line <= span.end.line)
            .filter(|(_, item)| item.count > 0)
            .map(|(place, _)| place.span.start.line);
        for line in lines_that_ran {
            let Some(text) = texts.get((line as usize).wrapping_sub(1)) else { continue };
            let offset = |column: u32| {
                text[..text.floor_char_boundary(column.saturating_sub(1) as usize)]
                    .encode_utf16()
                    .count()
            };
            let start = if line == span.start.line { span.start.column } else { 1 };
            let end = if line == span.end.line { span.end.column } else { u32::MAX };
            // A region can be empty, as that of an `else` which is not written.
            parts.push((line, offset(start).min(offset(end).saturating_sub(1)), offset(end)));
        }
    }
    parts
}

fn state(line: &Item<'_>) -> &'static str {
    match (line.standing, line.count) {
        (ScopeStatus::Outside | ScopeStatus::Unmeasured, _) => "outside",
        (ScopeStatus::Inside | ScopeStatus::Unknown, 1..) => "covered",
        (ScopeStatus::Inside | ScopeStatus::Unknown, 0) => "missed",
    }
}
