//! The report as one HTML page.

mod curves;
mod listing;

use std::collections::{BTreeMap, BTreeSet};

use listing::SourceListing;
use maud::{Markup, PreEscaped, html};

use super::Report;
use super::gaps::Missed;
use super::sections::{self, Section};
use crate::model::TestName;
use crate::text;
use crate::text::html;

/// A longer table starts folded.
const ROWS_UNFOLDED: usize = 25;
/// The partitions that get bars.
const BARS: usize = 15;

/// The files are joined into one JavaScript module, so each can use the names of those before it.
const SCRIPT: &str = concat!(
    include_str!("data.js"),
    include_str!("highlight.js"),
    include_str!("panel.js"),
    include_str!("viewer.js"),
    include_str!("search.js"),
);

const TERMS: [(&str, &str); 8] = [
    (
        "Runs, tests",
        "Beside each line: how often it ran in all, and how many tests ran it. The panel lists \
         those tests, each with its own runs.",
    ),
    (
        "Region",
        "A stretch of code that runs as a whole, such as one arm of a match or the error path of a \
         ?. A line can hold several.",
    ),
    (
        "Run in part",
        "A line that ran, with a region that no test runs. The source underlines that region.",
    ),
    (
        "In doubt",
        "A test may or may not have run these lines before it panicked or exited, and no other test \
         runs them.",
    ),
    (
        "Scope, relevant coverage",
        "A scope is the code that one use of the software can reach. Relevant coverage counts only \
         that code; traditional coverage counts all. Code that is perhaps out of scope was neither \
         reached nor ruled out, and counts as in scope.",
    ),
    (
        "Partition",
        "A group of tests that stands for one kind of use. Unless covrel.toml says otherwise, each \
         top-level module of tests is one.",
    ),
    (
        "Usage, effort",
        "Usage is a share of real use, and effort is a share of the tests. Code is thinly tested \
         if its usage is at least twice its effort.",
    ),
    ("Strategy", "A way to put the tests in order, chosen with --strategy. The default is risk."),
];

/// What the page needs beside the figures.
pub struct PageContext<'a> {
    /// The name of the workspace.
    pub name: String,
    /// One for each build that the report counts.
    pub commands: Vec<TestCommand<'a>>,
    /// The text of each file that can be read.
    pub sources: BTreeMap<&'a str, String>,
}

/// How to run tests of one build.
pub struct TestCommand<'a> {
    /// The start of a command for a POSIX shell. The page adds a filterset for the tests.
    pub start: String,
    /// The tests that only the report's other builds have.
    pub lacks: &'a BTreeSet<TestName>,
}

/// The name of each file in the source view, by its path.
struct SourceLinks<'a>(BTreeMap<&'a str, &'a str>);

impl SourceLinks<'_> {
    /// `text`, as a link if the source view has the file. The script reads `#NAME:LINE`.
    fn to(&self, path: &str, line: Option<u32>, text: &str) -> Markup {
        let Some(name) = self.0.get(path) else { return html! { (text) } };
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        html! { a href={ "#" (html::for_address(name)) (line) } { (text) } }
    }
}

pub fn render(report: &Report<'_>, context: &PageContext<'_>) -> String {
    let listing = SourceListing::new(report, context);
    let links = SourceLinks(listing.files.iter().map(|file| (file.path, &*file.name)).collect());
    let body = html! {
        (headline(report, &links))
        p.muted { (report.title(str::to_owned)) ". " (report.remarks(str::to_owned).join(" ")) }
        (table(&report.totals_section(), &links))
        @for note in &report.notes { pre.note { (html::with_code(note)) } }
        @if !listing.files.is_empty() { (source_view(report)) }
        @for section in report.changes().iter().chain(&report.details()) {
            details open[section.rows.len() <= ROWS_UNFOLDED] {
                summary {
                    h2 { (section.title) } " "
                    span.muted { (text::count(section.rows.len(), "row")) }
                }
                (table(section, &links))
            }
        }
        h2 { "Usage beside test effort" }
        (bars(report))
        h2 { "Strategies" }
        (curves::render(report))
        (html::terms(&TERMS))
        @if !listing.files.is_empty() {
            script #data type="application/json" { (PreEscaped(listing.to_json())) }
            script type="module" { (PreEscaped(SCRIPT)) }
        }
    };
    let name = &context.name;
    let percent = report.totals[&report.entity].headline().percent();
    let scope = report.scope.map(|name| format!(" in scope {name}")).unwrap_or_default();
    let title = format!("{name}: {percent} of {} covered{scope}", sections::plural(report.entity));
    html::page(&title, include_str!("page.css"), body)
}

/// Where the next test would do the most.
fn headline(report: &Report<'_>, links: &SourceLinks<'_>) -> Markup {
    let changed = report.changed.as_ref().map_or(&[][..], |changed| &changed.gaps);
    let longest = |ranges| Missed::worst_first(ranges).first().copied();
    let firsts = [
        (longest(changed), "the longest stretch of changed code that no test runs"),
        (
            report.used_but_untested.first().map(|untested| &untested.range),
            "the most used code that no test runs",
        ),
        (longest(&report.missed), "the longest stretch that no test runs"),
        (longest(&report.partly_run), "which tests run only in part"),
    ];
    let next = firsts.into_iter().find_map(|(range, why)| Some((range?, why)));
    html! {
        p.headline { @match next {
            Some((range, why)) => {
                "Next, write a test for "
                (links.to(range.path, range.first_line, &report.place_of(range)))
                @if let Some(function) = range.function { " in " code { (function) } }
                ", " (why) "."
            }
            None if report.totals[&report.entity].headline().total == 0 => {
                "No code is left to measure. Check the flags and what is left out."
            }
            None => "Tests run all the code that counts. To keep it so, give CI --fail-under 100.",
        } }
    }
}

fn table(Section { headings, rows, .. }: &Section, links: &SourceLinks<'_>) -> Markup {
    html! {
        div.wide { table.sortable {
            thead { tr {
                @for heading in headings {
                    th.number[heading.starts_with('>')] scope="col" {
                        (heading.trim_start_matches('>'))
                    }
                }
            } }
            tbody { @for row in rows {
                tr { @for (column, (cell, heading)) in row.cells.iter().zip(headings).enumerate() {
                    td.number[heading.starts_with('>')] {
                        @match &row.target {
                            Some((path, line)) if column == 0 => (links.to(path, *line, cell)),
                            _ => (cell),
                        }
                    }
                } }
            } }
        } }
    }
}

/// The empty frame of the source view, which the script fills.
fn source_view(report: &Report<'_>) -> Markup {
    let has_unknown = report.totals.values().any(|figures| figures.unknown.total > 0);
    let find = "Find a file, a function or FILE:LINE";
    let has_changed_gaps = report.changed.as_ref().is_some_and(|changed| !changed.gaps.is_empty());
    html! {
        h2 #source { "Source" }
        noscript { p { "The source view needs JavaScript." } }
        div.bar {
            label { "File " select #file {} }
            div.finder {
                input #search type="search" placeholder=(find) aria-label=(find) autocomplete="off";
                ul #found aria-live="polite" {}
            }
            button #previous title="Key: p" { "Previous miss" }
            button #next title="Key: n" { "Next miss" }
            @if has_changed_gaps {
                label { input #only-changed type="checkbox" checked; "Only changed lines" }
            }
        }
        div.bar {
            span.key.covered { "covered" }
            span.key.partial { mark { "run in part" } }
            span.key.missed { "missed" }
            @if has_unknown { span.key.unknown { "perhaps out of scope" } }
            @if report.scope.is_some() { span.key.outside { "out of scope" } }
            @if !report.excluded.is_empty() { span.key.excluded { "left out" } }
            @if !report.doubtful.is_empty() { span.key.doubtful { "in doubt" } }
            @if report.changed.is_some() { span.key.changed { "changed" } }
            span.muted {
                kbd { "↑" } kbd { "↓" } " line, "
                kbd { "n" } kbd { "p" } " miss, "
                kbd { "/" } " find"
            }
        }
        div.viewer {
            div #gutter title="How often the line ran, and how many tests ran it" {
                " line  runs tests"
            }
            div #lines role="listbox" tabindex="0" aria-label="Source lines" {}
            aside tabindex="0" aria-label="Tests that run the chosen line" {
                p #chosen aria-live="polite" {}
                p #remark .muted {}
                div #runners {
                    div.bar {
                        button #copy-command { "Copy command" }
                        button #copy-filter { "Copy filterset" }
                        span #copied .muted role="status" {}
                    }
                    textarea #command readonly rows="3" aria-label="A command that runs them" {}
                    table { thead { tr { th.number { "runs" } th { "test" } } } tbody #tests {} }
                    button #more hidden {}
                }
            }
        }
    }
}

fn bars(report: &Report<'_>) -> Markup {
    let partitions = report.partitions_by_usage();
    let shown = &partitions[..partitions.len().min(BARS)];
    let shares = shown.iter().flat_map(|partition| [partition.usage, partition.effort]);
    let longest = shares.fold(f64::MIN_POSITIVE, f64::max);
    let bar = |kind: &str, share: f64| {
        html! {
            div {
                span class=(kind) style=(format!("width: {:.1}%", 50.0 * share / longest)) {}
                (text::percent(share)) " " (kind)
            }
        }
    };
    html! {
        p.muted {
            "Usage is a partition's share of real use, and effort is its share of the tests."
            @if shown.len() < partitions.len() { " These are the " (BARS) " most used." }
        }
        dl.bars { @for partition in shown {
            dt { (partition.name) }
            dd { (bar("usage", partition.usage)) (bar("effort", partition.effort)) }
        } }
    }
}
