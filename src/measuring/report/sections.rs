//! The report as tables for people. [`Report::details`] lists them for the text, Markdown and the
//! page alike, and each has its worst rows first.

use std::cmp::Reverse;
use std::fmt::Display;

use super::Report;
use super::changed::Changed;
use super::figures::{ByKind, Share};
use super::gaps::Missed;
use super::real_use::Untested;
use crate::model::EntityKind;
use crate::text;

/// How many rows of a section a brief text shows.
const FEW: usize = 5;
/// How many it shows of a section that says where to write a test.
const MANY: usize = 10;

/// How much of the tables the text and Markdown show.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// The totals alone.
    Summary,
    /// As much as fits a screen or two, or a comment.
    Brief,
    /// Like `Brief`, but with all the lines that no test runs.
    MissingLines,
    Full,
}

pub(super) struct Section {
    /// The title never holds the user's text, so it needs no escaping.
    pub title: String,
    /// A column is right-aligned if its heading starts with `>`. The others hold the user's text.
    pub headings: Vec<String>,
    pub rows: Vec<SectionRow>,
    /// How many rows a brief text shows.
    pub brief: usize,
    /// Whether its rows are lines that no test runs.
    pub lists_missed: bool,
}

pub(super) struct SectionRow {
    pub cells: Vec<String>,
    /// The file and the line that it is about.
    pub target: Option<(String, Option<u32>)>,
}

impl Section {
    fn new(title: impl Display, headings: &[&str]) -> Self {
        let headings = headings.iter().map(ToString::to_string).collect();
        Self {
            title: title.to_string(),
            headings,
            rows: Vec::new(),
            brief: FEW,
            lists_missed: false,
        }
    }

    fn push(&mut self, cells: Vec<String>, target: Option<(&str, Option<u32>)>) {
        self.rows
            .push(SectionRow { cells, target: target.map(|(path, line)| (path.to_owned(), line)) });
    }

    /// The rows to show. `brief` is how many fit into a brief report.
    pub fn shown(&self, detail: Detail, brief: usize) -> &[SectionRow] {
        let most = match detail {
            Detail::Summary => 0,
            Detail::Full => usize::MAX,
            Detail::MissingLines if self.lists_missed => usize::MAX,
            Detail::Brief | Detail::MissingLines => brief,
        };
        &self.rows[..most.min(self.rows.len())]
    }

    /// The title, which says so if only the first rows are `shown`.
    pub fn title_for(&self, shown: &[SectionRow]) -> String {
        let total = self.rows.len();
        if shown.len() < total {
            format!("{} (the first {} of {total})", self.title, shown.len())
        } else {
            self.title.clone()
        }
    }
}

impl Report<'_> {
    /// The sections on all the code that have rows.
    pub(super) fn details(&self) -> Vec<Section> {
        let in_part = format!("Run in part: lines with a {} that no test runs", self.entity);
        let missed = self.scope.map_or("Run by no test", |_| "In scope, and run by no test");
        with_rows([
            self.packages_section(),
            self.files_section(),
            self.partitions_section(),
            self.ranges_section(&in_part, &self.partly_run),
            self.missed_section(missed, &self.missed),
            self.untested_section(),
            self.ranges_section(
                "In doubt: these may or may not have run before a panic or an exit",
                &self.doubtful,
            ),
            self.thin_section(),
        ])
    }

    /// The sections on the changed lines that have rows.
    pub(super) fn changes(&self) -> Vec<Section> {
        let Some(changed) = &self.changed else { return Vec::new() };
        let mut files =
            Section::new("Changed lines by file", &["file", ">missed", ">covered", ">"]);
        for file in worst_first(&changed.files, |file| file.share) {
            let path = self.measurement.packages.shown(file.path);
            let share = file.share;
            let cells = vec![path, share.missed().to_string(), share.percent(), share.to_string()];
            files.push(cells, Some((file.path, Some(file.line_to_review))));
        }
        with_rows([files, self.missed_section("Changed, and run by no test", &changed.gaps)])
    }

    /// Sentences on what the totals leave out or take in. `quoted` is given the user's text.
    pub(super) fn remarks(&self, quoted: impl Fn(&str) -> String) -> Vec<String> {
        let list = |names: &[String]| {
            let shown =
                names.iter().take(MANY).map(|name| quoted(name)).collect::<Vec<_>>().join(", ");
            if names.len() > MANY {
                format!("{shown} and {} more", names.len() - MANY)
            } else {
                shown
            }
        };
        let mut remarks = Vec::new();
        if self.builds.len() > 1 {
            remarks.push(format!("Builds: {}.", list(&self.builds)));
        }
        remarks.extend(self.left_out().map(|parts| format!("Left out: {parts}.")));
        if !self.not_measured.is_empty() {
            let names = list(&self.not_measured);
            remarks.push(format!("Not measured, as proc macros run in the compiler: {names}."));
        }
        if !self.doubtful.is_empty() {
            let lines = text::count(self.doubtful.iter().map(|range| range.size).sum(), "line");
            remarks.push(format!("In doubt after a panic or an exit: {lines}."));
        }
        remarks.extend(self.real_use.iter().map(ToString::to_string));
        if let Some(Changed { since, share, excluded, .. }) = &self.changed {
            let since = quoted(since);
            let percent = share.percent();
            remarks.push(match share.total {
                0 => format!("No line that counts has changed since {since}."),
                _ => format!("Tests run {percent} of the lines changed since {since}: {share}."),
            });
            if *excluded > 0 {
                remarks
                    .push(format!("That leaves out {}.", text::count(*excluded, "changed line")));
            }
        }
        remarks
    }

    pub(super) fn totals_section(&self) -> Section {
        let title = "Totals";
        let mut section = match self.scope {
            Some(_) => Section::new(title, &["entity", ">traditional", ">", ">relevant", ">"]),
            None => Section::new(title, &["entity", ">covered", ">"]),
        };
        let has_range = self.totals.values().any(|figures| figures.range().is_some());
        if has_range {
            section.headings.extend([">unknown".to_owned(), ">range".to_owned()]);
        }
        for (&kind, figures) in &self.totals {
            let mut cells = vec![plural(kind)];
            for share in [figures.traditional].into_iter().chain(figures.relevant) {
                cells.extend([share.percent(), share.to_string()]);
            }
            if has_range {
                let range = figures.range().map(|ends| ends.map(|end| end.percent()).join(" to "));
                cells.extend([figures.unknown.total.to_string(), range.unwrap_or_default()]);
            }
            section.push(cells, None);
        }
        section
    }

    fn packages_section(&self) -> Section {
        let mut section = self.coverage_section("By package", &["package", &self.missed_heading()]);
        // The only package's row would repeat the totals.
        let packages = if self.packages.len() > 1 { &self.packages[..] } else { &[] };
        for package in worst_first(packages, |package| self.headline(&package.coverage)) {
            let missed = self.headline(&package.coverage).missed();
            let cells = vec![package.name.to_owned(), missed.to_string()];
            section.push(with_figures(cells, &package.coverage), None);
        }
        section
    }

    fn files_section(&self) -> Section {
        let mut section = self.coverage_section("By file", &["file", &self.missed_heading()]);
        for file in worst_first(&self.files, |file| self.headline(&file.coverage)) {
            let shown = self.measurement.packages.shown(file.path);
            let cells = vec![shown, self.headline(&file.coverage).missed().to_string()];
            section.push(with_figures(cells, &file.coverage), Some((file.path, None)));
        }
        Section { brief: MANY, ..section }
    }

    fn partitions_section(&self) -> Section {
        let mut section =
            self.coverage_section("By partition", &["partition", ">usage", ">effort", ">tests"]);
        for partition in self.partitions_by_usage() {
            let [usage, effort] = [partition.usage, partition.effort].map(text::percent);
            let cells = vec![partition.name.to_owned(), usage, effort, partition.tests.to_string()];
            section.push(with_figures(cells, &partition.coverage), None);
        }
        section
    }

    pub(super) fn partitions_by_usage(&self) -> Vec<&super::PartitionFigures<'_>> {
        let mut partitions: Vec<_> = self.partitions.iter().collect();
        partitions.sort_by(|a, b| b.usage.total_cmp(&a.usage));
        partitions
    }

    fn missed_section(&self, title: &str, ranges: &[Missed<'_>]) -> Section {
        Section { brief: MANY, lists_missed: true, ..self.ranges_section(title, ranges) }
    }

    fn ranges_section(&self, title: &str, ranges: &[Missed<'_>]) -> Section {
        let mut section = Section::new(title, &["lines", ">count", "function"]);
        let has_unknown = ranges.iter().any(|range| range.scope_unknown);
        if has_unknown {
            section.headings.push("scope".to_owned());
        }
        for range in Missed::worst_first(ranges) {
            let function = range.function.unwrap_or_default().to_owned();
            let mut cells = vec![self.place_of(range), range.size.to_string(), function];
            if has_unknown {
                cells.push(if range.scope_unknown { "unknown" } else { "reached" }.to_owned());
            }
            section.push(cells, Some((range.path, range.first_line)));
        }
        section
    }

    fn untested_section(&self) -> Section {
        let mut section =
            Section::new("Used, but run by no test", &["lines", ">of real use", "function"]);
        for untested @ Untested { range, .. } in &self.used_but_untested {
            let function = range.function.unwrap_or_default().to_owned();
            let cells = vec![self.place_of(range), untested.percent(), function];
            section.push(cells, Some((range.path, range.first_line)));
        }
        Section { brief: MANY, lists_missed: true, ..section }
    }

    /// Where a range is, as in `src/lib.rs:4-7`.
    pub(super) fn place_of(&self, range: &Missed<'_>) -> String {
        let path = self.measurement.packages.shown(range.path);
        match range.first_line.zip(range.last_line) {
            Some((first, last)) if first < last => format!("{path}:{first}-{last}"),
            Some((only, _)) => format!("{path}:{only}"),
            None => path,
        }
    }

    fn thin_section(&self) -> Section {
        let title = "Much used, but thinly tested";
        let mut section = Section::new(title, &["place", ">usage", ">effort", ">tests", "name"]);
        for thin in &self.thinly_tested {
            let target =
                thin.name.place.as_ref().map(|place| (&*place.path, place.span.start.line));
            let place = target
                .map(|(path, line)| format!("{}:{line}", self.measurement.packages.shown(path)));
            let [usage, effort] = [thin.usage, thin.effort].map(text::percent);
            let name = thin.name.paths().next().unwrap_or_default().to_owned();
            let cells =
                vec![place.unwrap_or_default(), usage, effort, thin.tests.to_string(), name];
            section.push(cells, target.map(|(path, line)| (path, Some(line))));
        }
        section
    }

    fn coverage_section(&self, title: &str, headings: &[&str]) -> Section {
        let mut section = Section::new(title, headings);
        for &kind in self.totals.keys() {
            section.headings.push(format!(">{}", plural(kind)));
            if self.scope.is_some() {
                section.headings.push(">relevant".to_owned());
            }
        }
        section
    }

    fn missed_heading(&self) -> String {
        format!(">missed {}", plural(self.entity))
    }

    /// The share that the report leads with.
    fn headline(&self, coverage: &ByKind) -> Share {
        coverage[&self.entity].headline()
    }
}

fn with_rows(sections: impl IntoIterator<Item = Section>) -> Vec<Section> {
    sections.into_iter().filter(|section| !section.rows.is_empty()).collect()
}

/// Sorts `items` so that those with the most missed entities come first.
fn worst_first<T>(items: &[T], share: impl Fn(&T) -> Share) -> Vec<&T> {
    let mut sorted: Vec<_> = items.iter().collect();
    sorted.sort_by_cached_key(|item| Reverse(share(item).missed()));
    sorted
}

pub(super) fn plural(kind: EntityKind) -> String {
    text::count(0, kind).replacen("0 ", "", 1)
}

fn with_figures(mut cells: Vec<String>, coverage: &ByKind) -> Vec<String> {
    for figures in coverage.values() {
        cells.push(figures.traditional.percent());
        cells.extend(figures.relevant.map(Share::percent));
    }
    cells
}
