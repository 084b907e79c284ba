//! The report as tables for people, and those tables as text and as Markdown.

use std::fmt::Display;
use std::io::{self, Write};

use super::gaps::Missed;
use super::{ByKind, Report, printable};
use crate::model::EntityKind;
use crate::report::table::Table;
use crate::text;

/// A partition's row is the widest: its name, three figures, and two for each kind of entity.
const COLUMNS: usize = 12;
/// The list is in order of need, so its end is of little use.
const THIN_SHOWN: usize = 15;
/// A CI job's summary has a limit on its size.
const MARKDOWN_ROWS: usize = 300;

pub(super) struct Section {
    pub title: String,
    /// As in [`Table::new`]. The columns that are not right-aligned hold the user's text.
    pub headings: Vec<String>,
    pub rows: Vec<Row>,
}

pub(super) struct Row {
    pub cells: Vec<String>,
    /// The file and the line that it is about.
    pub target: Option<(String, Option<u32>)>,
}

impl Section {
    fn new(title: impl Display, headings: &[&str]) -> Self {
        let headings = headings.iter().map(ToString::to_string).collect();
        Self { title: title.to_string(), headings, rows: Vec::new() }
    }

    fn push(&mut self, cells: Vec<String>, target: Option<(&str, Option<u32>)>) {
        self.rows.push(Row { cells, target: target.map(|(path, line)| (path.to_owned(), line)) });
    }
}

impl Report<'_> {
    pub(super) fn totals_section(&self) -> Section {
        let title = format!("{} by {}", self.title(), text::count(self.tests, "test"));
        let mut section = match self.scope {
            Some(_) => Section::new(title, &["entity", ">traditional", ">", ">relevant", ">"]),
            None => Section::new(title, &["entity", ">covered", ">"]),
        };
        let has_range = self.totals.values().any(|figures| figures.range().is_some());
        section
            .headings
            .extend([">unknown", ">range"].iter().filter(|_| has_range).map(ToString::to_string));
        for (&kind, figures) in &self.totals {
            let mut cells = vec![plural(kind)];
            for share in [figures.traditional].into_iter().chain(figures.relevant) {
                cells.extend([share.percent(), format!("{} of {}", share.covered, share.total)]);
            }
            if has_range {
                let range = figures.range().map(|ends| ends.map(|end| end.percent()).join(" to "));
                cells.extend([figures.unknown.total.to_string(), range.unwrap_or_default()]);
            }
            section.push(cells, None);
        }
        section
    }

    pub(super) fn packages_section(&self) -> Section {
        let mut section = self.coverage_section("By package", &["package"]);
        for package in &self.packages {
            section.push(with_figures(vec![package.name.to_owned()], &package.coverage), None);
        }
        section
    }

    pub(super) fn files_section(&self) -> Section {
        let mut section = self.coverage_section("By file", &["file"]);
        for file in &self.files {
            let shown = self.measurement.packages.shown(file.path);
            section.push(with_figures(vec![shown], &file.coverage), Some((file.path, None)));
        }
        section
    }

    pub(super) fn partitions_section(&self) -> Section {
        let mut section =
            self.coverage_section("By partition", &["partition", ">usage", ">effort", ">tests"]);
        for partition in &self.partitions {
            let [usage, effort] = [partition.usage, partition.effort].map(text::percent);
            let cells = vec![partition.name.to_owned(), usage, effort, partition.tests.to_string()];
            section.push(with_figures(cells, &partition.coverage), None);
        }
        section
    }

    pub(super) fn missed_section(&self) -> Section {
        let title =
            if self.scope.is_some() { "In scope, and run by no test" } else { "Run by no test" };
        self.ranges_section(title, &self.missed)
    }

    pub(super) fn partly_run_section(&self) -> Section {
        let title = format!("Run in part: lines with a {} that no test runs", self.entity);
        self.ranges_section(&title, &self.partly_run)
    }

    fn ranges_section(&self, title: &str, ranges: &[Missed<'_>]) -> Section {
        let mut section = Section::new(title, &["lines", "function"]);
        for missed in ranges {
            let path = self.measurement.packages.shown(missed.path);
            let lines = match missed.first_line.zip(missed.last_line) {
                Some((first, last)) if first < last => format!("{path}:{first}-{last}"),
                Some((only, _)) => format!("{path}:{only}"),
                None => path,
            };
            let cells = vec![lines, missed.function.unwrap_or_default().to_owned()];
            section.push(cells, Some((missed.path, missed.first_line)));
        }
        section
    }

    pub(super) fn thin_section(&self) -> Section {
        let title = match self.thinly_tested.len() {
            ..=THIN_SHOWN => "Much used, but thinly tested".to_owned(),
            all => format!("Much used, but thinly tested: the first {THIN_SHOWN} of {all}"),
        };
        let mut section = Section::new(title, &["place", ">usage", ">effort", ">tests", "name"]);
        for thin in self.thinly_tested.iter().take(THIN_SHOWN) {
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
            section.headings.extend(self.scope.map(|_| ">relevant".to_owned()));
        }
        section
    }

    fn details(&self) -> impl Iterator<Item = Section> {
        let all = [
            self.packages_section(),
            self.files_section(),
            self.partitions_section(),
            self.partly_run_section(),
            self.missed_section(),
            self.thin_section(),
        ];
        all.into_iter().filter(|section| !section.rows.is_empty())
    }
}

fn plural(kind: EntityKind) -> String {
    text::count(0, kind).replacen("0 ", "", 1)
}

fn with_figures(mut cells: Vec<String>, coverage: &ByKind) -> Vec<String> {
    let shares = coverage.values().flat_map(|f| [f.traditional].into_iter().chain(f.relevant));
    cells.extend(shares.map(|share| share.percent()));
    cells
}

/// The totals come last, where a terminal leaves them in sight.
pub fn write_text(out: &mut dyn Write, report: &Report<'_>) -> io::Result<()> {
    fn padded(cells: &[String]) -> [&str; COLUMNS] {
        std::array::from_fn(|column| cells.get(column).map_or("", String::as_str))
    }
    for (index, section) in report.details().chain([report.totals_section()]).enumerate() {
        let mut table = Table::new(padded(&section.headings));
        for row in &section.rows {
            table.row(padded(&row.cells).each_ref().map(|cell| cell as &dyn Display));
        }
        write!(out, "{}{}\n{table}", if index > 0 { "\n" } else { "" }, printable(&section.title))?;
    }
    Ok(())
}

pub fn write_markdown(out: &mut dyn Write, report: &Report<'_>) -> io::Result<()> {
    let scope = report.scope.map(|name| format!(" of scope {}", code(name))).unwrap_or_default();
    writeln!(out, "## Coverage{scope} by {}\n", text::count(report.tests, "test"))?;
    markdown_table(out, &report.totals_section())?;
    for note in &report.notes {
        // An indented block is shown as it is.
        note.lines().try_for_each(|line| writeln!(out, "    {}", printable(line)))?;
        writeln!(out)?;
    }
    for section in report.details() {
        writeln!(out, "<details><summary>{}</summary>\n", section.title)?;
        markdown_table(out, &section)?;
        writeln!(out, "</details>\n")?;
    }
    Ok(())
}

fn markdown_table(out: &mut dyn Write, Section { headings, rows, .. }: &Section) -> io::Result<()> {
    let mut line = |cells: Vec<String>| writeln!(out, "| {} |", cells.join(" | "));
    line(headings.iter().map(|heading| heading.trim_start_matches('>').to_owned()).collect())?;
    let rule = |heading: &String| if heading.starts_with('>') { "--:" } else { "---" }.to_owned();
    line(headings.iter().map(rule).collect())?;
    for row in rows.iter().take(MARKDOWN_ROWS) {
        let cells = row.cells.iter().zip(headings).map(|(cell, heading)| {
            if heading.starts_with('>') { cell.clone() } else { code(cell).replace('|', "\\|") }
        });
        line(cells.collect())?;
    }
    if rows.len() > MARKDOWN_ROWS {
        line(vec![format!("and {} more", rows.len() - MARKDOWN_ROWS)])?;
    }
    writeln!(out)
}

/// A code span that no backtick in the text can end.
fn code(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, gap) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    if text.is_empty() {
        String::new()
    } else {
        format!("{fence}{gap}{}{gap}{fence}", printable(text))
    }
}
