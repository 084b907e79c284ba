//! The report as one HTML page.

use std::collections::BTreeMap;

use clap::ValueEnum;
use maud::{Markup, PreEscaped, html};

use super::Report;
use super::listing::Listing;
use super::sections::Section;
use crate::model::Budget;
use crate::report::html;
use crate::report::plot::{Plot, Series};
use crate::selection::Plan;
use crate::strategy::StrategyName;
use crate::text;

/// A curve has about this many points.
const POINTS: usize = 200;
/// A longer table starts folded.
const ROWS_UNFOLDED: usize = 25;

/// `sources` has the text of each file that can be read.
pub fn render(report: &Report<'_>, sources: &BTreeMap<&str, String>) -> String {
    let listing = Listing::new(report.measurement, sources);
    let files = listing.files.iter().enumerate().map(|(index, file)| (file.path, index)).collect();
    let section = |section: Section| {
        html! {
            @if !section.rows.is_empty() {
                details open[section.rows.len() <= ROWS_UNFOLDED] {
                    summary { h2 { (section.title) } " " span.muted { (text::count(section.rows.len(), "row")) } }
                    (table(&section, &files))
                }
            }
        }
    };
    let body = html! {
        p.muted { "Measured over " (text::count(report.tests, "test")) "." }
        (table(&report.totals_section(), &files))
        @for note in &report.notes { pre.note { (note) } }
        @if !listing.files.is_empty() { (source_view(report)) }
        (section(report.files_section()))
        (section(report.packages_section()))
        (section(report.missed_section()))
        (section(report.partly_run_section()))
        (section(report.thin_section()))
        h2 { "Usage beside test effort" }
        (bars(report))
        (section(report.partitions_section()))
        h2 { "Strategies" }
        (curves(report))
        @if !listing.files.is_empty() {
            script #data type="application/json" { (PreEscaped(listing.to_json())) }
            script { (PreEscaped(include_str!("page.js"))) }
        }
    };
    html::page(&report.title(), include_str!("page.css"), body)
}

/// A row links to the source view if its file is among `files`.
fn table(Section { headings, rows, .. }: &Section, files: &BTreeMap<&str, usize>) -> Markup {
    html! {
        div.wide { table {
            thead { tr {
                @for heading in headings {
                    th.number[heading.starts_with('>')] scope="col" { (heading.trim_start_matches('>')) }
                }
            } }
            tbody { @for row in rows {
                @let link = row.target.as_ref().and_then(|(path, line)| {
                    Some(format!("#file-{}-{}", files.get(path.as_str())?, line.unwrap_or(0)))
                });
                tr { @for (column, (cell, heading)) in row.cells.iter().zip(headings).enumerate() {
                    td.number[heading.starts_with('>')] {
                        @match &link {
                            Some(link) if column == 0 => a href=(link) { (cell) },
                            _ => (cell),
                        }
                    }
                } }
            } }
        } }
    }
}

/// The script fills it.
fn source_view(report: &Report<'_>) -> Markup {
    let has_unknown = report.totals.values().any(|figures| figures.unknown.total > 0);
    html! {
        h2 #source { "Source" }
        noscript { p { "The source view needs JavaScript." } }
        div.bar {
            label { "File " select #file {} }
            span.key.covered { "covered" }
            span.key.missed { "missed" }
            @if has_unknown { span.key.unknown { "missed, perhaps out of scope" } }
            @if report.scope.is_some() { span.key.outside { "out of scope" } }
            span.muted { kbd { "↑" } kbd { "↓" } " choose a line, " kbd { "n" } kbd { "p" } " next and previous miss" }
        }
        div.viewer {
            div #lines role="listbox" tabindex="0" aria-label="Source lines" {}
            aside tabindex="0" aria-label="Tests that run the chosen line" {
                p #chosen aria-live="polite" {}
                table { tbody #tests {} }
                button #more hidden {}
            }
        }
    }
}

fn bars(report: &Report<'_>) -> Markup {
    let shares = report.partitions.iter().flat_map(|partition| [partition.usage, partition.effort]);
    let longest = shares.fold(f64::MIN_POSITIVE, f64::max);
    let bar = |kind: &str, share: f64| {
        html! {
            div { span class=(kind) style=(format!("width: {:.1}%", 70.0 * share / longest)) {} (text::percent(share)) " " (kind) }
        }
    };
    html! {
        p.muted { "Usage is a partition's share of real use, and effort is its share of the tests." }
        dl.bars { @for partition in &report.partitions {
            dt { (partition.name) }
            dd { (bar("usage", partition.usage)) (bar("effort", partition.effort)) }
        } }
    }
}

fn curves(report: &Report<'_>) -> Markup {
    let mut plan = Plan { budget: Budget::Percent(100.0), ..report.measurement.plan.clone() };
    // Without a scope, `relevant` is `greedy-additional`.
    let applies = |strategy: &&StrategyName| match strategy {
        StrategyName::Relevant => report.scope.is_some(),
        StrategyName::Fastest => report.measurement.plan.seconds.is_some(),
        _ => true,
    };
    let series = StrategyName::value_variants().iter().filter(applies).map(|&strategy| {
        plan.strategy = strategy;
        Series { name: strategy.to_string(), points: curve(&plan) }
    });
    let kind = if report.scope.is_some() { "relevant " } else { "" };
    let y_label = format!("{kind}{} coverage, %", report.entity);
    let title = "Coverage against budget";
    Plot { title, x_label: "budget, tests", y_label: &y_label, series: series.collect() }.render()
}

fn curve(plan: &Plan) -> Vec<(f64, f64)> {
    let (picks, total) = (plan.select(), plan.coverage.entities.len());
    let (mut covered, mut count, mut points) = (vec![false; total], 0, vec![(0.0, 0.0)]);
    for (pick, budget) in picks.iter().zip(1usize..) {
        let entities = plan.coverage.spectrum(pick.test).into_iter().flat_map(|all| all.entities());
        count += entities.filter(|id| !std::mem::replace(&mut covered[id.index()], true)).count();
        if budget.is_multiple_of(picks.len().div_ceil(POINTS)) || budget == picks.len() {
            points.push((budget as f64, 100.0 * count as f64 / total.max(1) as f64));
        }
    }
    points
}
