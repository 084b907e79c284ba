//! The HTML page.

use maud::html;

use super::{EvaluationReport, tables};
use crate::selecting::evaluate::CurvePoint;
use crate::text::html::{page, terms};
use crate::text::plot::{Plot, Series};

const STYLE: &str = "
.scrolls { overflow-x: auto; white-space: nowrap; }
tbody th { font-weight: normal; }
";

const GROWTH: &str = "Across is how many tests have run, in each strategy's order. Up is the \
    chance that a use does not fail, once the faults found so far are mended. Higher is better.";
const FOUND: &str = "Across is how many tests have run. Up is the share of the known faults that \
    they have revealed.";

const TERMS: [(&str, &str); 4] = [
    (
        "Reliability",
        "The chance that a use does not fail. A test stands for its share of its partition's usage, and fails until all of its faults have been found.",
    ),
    (
        "Lateness",
        "How many tests have run when a failing test stops failing, averaged by each one's chance in use.",
    ),
    (
        "APFD and APFDc",
        "The area under the curve of faults found, over tests and over time. The best is nearly 1.",
    ),
    ("Adequate selection", "The tests that run until all that the suite covers is covered."),
];

pub fn render(report: &EvaluationReport) -> String {
    let plot = |title, y_label, reading, value: fn(&CurvePoint) -> f64| {
        let series = report.evaluation.strategies.iter().map(|performance| Series {
            name: performance.strategy.to_string(),
            points: performance
                .curve
                .iter()
                .map(|point| (point.tests as f64, value(point)))
                .collect(),
        });
        Plot { title, x_label: "tests run", y_label, series: series.collect() }.render(reading)
    };
    let body = html! {
        p.headline { (report.conclusion()) }
        p.muted { (report.setting().join(" ")) }
        .plots {
            (plot("Reliability growth", "reliability", GROWTH, |point| point.reliability))
            (plot("Faults found", "% of the faults", FOUND, |point| 100.0 * point.faults_found))
        }
        @for section in tables::sections(report) {
            h2 { (section.title) }
            .scrolls { (section.html) }
        }
        (terms(&TERMS))
    };
    page("Strategies against known faults", STYLE, body)
}
